"""Stands in for a confined line in the agent's own shell: it hands its files and signals to the sandbox's process.

It runs as a script before every command, so it imports only what is built into Python, as a hook's relay does.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

NOT_RUN = 126
_PASSED_ON = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGWINCH", "SIGALRM")


def run(folder: str, sandbox: str, ticket: str) -> int:
    """The line's status. Negative where a signal that this process was sent has ended it."""
    if not sandbox.isalnum():
        raise ConnectionError(f"{sandbox!r} does not name a sandbox")
    connection, received = _socket.socket(_socket.AF_UNIX), set()
    umask = posix.umask(0)
    posix.umask(umask)
    variables = (b"=".join(variable) for variable in posix.environ.items())
    request = b"\0".join([ticket.encode(errors="replace"), here := posix.getcwdb(), b"%d" % umask, *variables])

    def pass_on(number: int, _: object) -> None:
        received.add(number)
        connection.send(bytes([number]))

    posix.chdir(folder)  # a socket's whole path may be too long for the system
    try:
        connection.connect(f"{sandbox}.sock")
    finally:
        posix.chdir(here)
    standard = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    connection.sendmsg([len(request).to_bytes(8)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, standard)])
    connection.sendall(request)
    for number in (getattr(_signal, name) for name in _PASSED_ON):
        if _signal.getsignal(number) != _signal.SIG_IGN:
            _signal.signal(number, pass_on)
    if not (status := connection.recv(1)):
        raise ConnectionError("the sandbox's process has ended")
    return 128 - status[0] if status[0] - 128 in received else status[0]


def end_with(status: int) -> None:
    if status < 0:
        _signal.signal(-status, _signal.SIG_DFL)
        posix.kill(posix.getpid(), -status)
    sys.exit(128 - status if status < 0 else status)


if __name__ == "__main__":
    try:
        end_with(run(*[*sys.argv[1:], "", ""][:3]))
    except OSError as error:
        sys.stderr.write(
            f"planchain: the sandbox was not reached ({error}). If the agent's own sandbox is on, it is in the way.\n"
        )
        sys.exit(NOT_RUN)
