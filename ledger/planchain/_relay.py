"""A hook's whole work while a resident process runs: to hand it the event, and to print its answer.

The command that `install` writes imports this file by itself, without `site` or the package, so it imports only
what is built into Python: `os` or `socket` would take longer than the decision. Users' settings name its folder and
`main`, so those must stay. The runtimes run the tool when a hook crashes, so every failure must end with a reason.
"""

import _blake2
import _signal  # type: ignore[import-not-found]
import _socket
import marshal
import posix
import sys

MAX_EVENT_BYTES = 128 * 2**20
DEADLINE_SECONDS = 50  # Gemini CLI runs the tool when a hook times out, so ours gives up first
READY = b"+"
READY_SECONDS = 5  # a resident process that has just been started is still importing
# What can change an answer. Hooks that differ in any of these do not share a process.
_VARIABLES = (
    *(b"PLANCHAIN_", b"PYTHON", b"PG", b"SSL_", b"HOME", b"PATH", b"XDG_DATA_HOME", b"TZ"),
    *(b"CLAUDE_CONFIG_DIR", b"CODEX_HOME", b"GEMINI_CLI_HOME", b"GEMINI_CLI_SYSTEM"),
    *(b"KUBECONFIG", b"DOCKER_CONFIG", b"AWS_CONFIG_FILE", b"GH_CONFIG_DIR", b"RIPGREP_CONFIG_PATH"),
)


def main() -> None:
    """The arguments are this file's folder, the resident process's, and a `planchain hook` command."""
    package, folder, _, _, *words = sys.argv[1:]
    sys.path.remove(package)
    event, error = b"", None
    try:
        start_deadline()
        event = read_event()
        if reply := ask(folder, words, posix.environ, event):
            posix._exit(deliver(*reply))
    except BaseException as caught:
        error = caught
    import importlib
    import site

    site.main()
    client = importlib.import_module("planchain._runtimes.hooks.client")  # by name, as this is outside the package here
    sys.exit(client.take_over(words, event, error, __file__))


def start_deadline() -> None:
    for number in (_signal.SIGALRM, _signal.SIGTERM, _signal.SIGHUP):
        _signal.signal(number, _give_up)
    _signal.alarm(DEADLINE_SECONDS)


def read_event() -> bytes:
    return b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_EVENT_BYTES + 1)


def ask(folder: str, words: list[str], environment: dict[bytes, bytes], event: bytes) -> tuple[int, str, str] | None:
    """The status, output and error output. None if no resident process has taken the event."""
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        try:
            check_private(folder)
            directory = posix.getcwd()
            connection.settimeout(READY_SECONDS)
            posix.chdir(folder)  # a socket's whole path may be too long for the system
            try:
                connection.connect(socket_name(environment))
            finally:
                posix.chdir(directory)
            if connection.recv(1) != READY:
                return None
        except OSError:
            return None
        # From here on the event may have been judged, so a failure blocks and is never judged a second time.
        connection.settimeout(None)
        send(connection, (words, environment, directory, event, "site" in sys.modules))
        try:
            reply: tuple[int, str, str] = marshal.loads(receive(connection))
        except EOFError:
            raise ConnectionError("its resident process ended without an answer; try again") from None
        return reply
    finally:
        connection.close()


def deliver(status: int, stdout: str, stderr: str) -> int:
    print(stdout, end="", flush=True)
    _signal.alarm(0)
    try:  # noqa: SIM105
        posix.write(2, stderr.encode())
    except OSError:
        pass
    return status


def send(connection: _socket.socket, message: tuple[object, ...]) -> None:
    """Both ends are one user's, and run the same Python."""
    connection.sendall(marshal.dumps(message))  # type: ignore[arg-type]
    connection.shutdown(_socket.SHUT_WR)


def receive(connection: _socket.socket) -> bytes:
    return b"".join(iter(lambda: connection.recv(2**16), b""))


def check_private(folder: str) -> None:
    """Whoever can listen here can allow any call."""
    status = posix.stat(folder)
    if status.st_uid != posix.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")


def socket_name(environment: dict[bytes, bytes]) -> str:
    variables = [item for item in environment.items() if item[0].startswith(_VARIABLES) or b"_PROXY" in item[0].upper()]
    try:  # a container that shares the folder sees other files
        mounts = posix.readlink("/proc/self/ns/mnt")
    except OSError:
        mounts = ""
    identity = [sys.executable, sys.version, sys.flags.ignore_environment, __file__, mounts, sorted(variables)]
    return _blake2.blake2s(ascii(identity).encode(), digest_size=12).hexdigest() + ".sock"


def _give_up(number: int, _: object) -> None:
    """Not an `Exception`, which code on the way up might take for its own."""
    raise SystemExit(
        f"no answer in {DEADLINE_SECONDS} seconds" if number == _signal.SIGALRM else "the hook was stopped"
    )
