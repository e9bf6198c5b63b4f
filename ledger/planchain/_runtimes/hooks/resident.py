"""A process that keeps Planchain imported between hooks. It holds no state: each event opens the ledger anew.

It listens in the ledger's own folder, which every plan closes to the agent, and ends when it has been idle, its
socket has been removed, or the code on disk is no longer what it runs.
"""

import contextlib
import fcntl
import hashlib
import importlib.util
import json
import os
import socket
import sys
import time
from pathlib import Path

from planchain._home import hooks_folder

from .exchange import DEADLINE_SECONDS, READY, Options

# Without -P, a `json.py` that the agent wrote in its workspace would be imported by the hook.
PYTHON_FLAGS = ["-P", "-E"] if sys.flags.ignore_environment else ["-P"]
_PACKAGES = ("planchain", "planchain_verifier", "planchain_schemas")
_IDLE_SECONDS = 900
_POLL_SECONDS = 0.5
# What can change an answer. Hooks that differ in any of these do not share a process.
_VARIABLES = ("PLANCHAIN_", "PYTHON", "PG", "SSL_", "HOME", "XDG_DATA_HOME", "TZ", "CLAUDE_CONFIG_DIR", "CODEX_HOME")


def idle_seconds() -> int:
    text = os.environ.get("PLANCHAIN_HOOK_IDLE") or str(_IDLE_SECONDS)
    if not text.isdecimal():
        raise ValueError(f"PLANCHAIN_HOOK_IDLE must be a whole number of seconds, not {text!r}")
    return int(text)


def private_folder(ledger: str) -> Path:
    """Whoever can listen here can allow any call."""
    status = (folder := hooks_folder(ledger)).stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o077:
        raise PermissionError(f"{folder} is open to other users")
    return folder


def socket_name(ledger: str) -> str:
    variables = [item for item in os.environ.items() if item[0].startswith(_VARIABLES) or "_PROXY" in item[0].upper()]
    identity = [sys.executable, sys.version, __file__, ledger, sorted(variables)]
    with contextlib.suppress(OSError):  # a container that shares the folder sees other files
        identity.append(os.readlink("/proc/self/ns/mnt"))
    return hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:24] + ".sock"


def start(ledger: str) -> None:
    """The next hook judges by itself if this fails."""
    import subprocess

    with contextlib.suppress(OSError):
        folder, name = private_folder(ledger), socket_name(ledger)
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the child inherits it, and holds it for life
            (folder / name).unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                with contextlib.chdir(folder):
                    listener.bind(name)
                listener.listen(128)
                subprocess.Popen(
                    [sys.executable, *PYTHON_FLAGS, "-m", __name__, str(folder / name), str(listener.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    pass_fds=(lock.fileno(), listener.fileno()),
                    start_new_session=True,
                )


def stop(ledger: str) -> None:
    """End every resident process of a ledger, and wait until each has answered what it was asked."""
    for path in hooks_folder(ledger).glob("*.sock.lock"):
        path.with_suffix("").unlink(missing_ok=True)
        deadline = time.monotonic() + DEADLINE_SECONDS
        with open(path) as lock:
            while time.monotonic() < deadline:
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                time.sleep(0.05)


def _installed_code() -> dict[str, int]:
    """When each of our files last changed, and each folder into which a library is installed."""
    paths = list(filter(os.path.exists, sys.path))
    for spec in map(importlib.util.find_spec, _PACKAGES):
        for package in (spec and spec.submodule_search_locations) or ():
            for folder, folders, files in os.walk(package):
                folders[:] = (name for name in folders if name != "__pycache__")
                paths += (f"{folder}/{name}" for name in files)
    try:
        return {path: os.stat(path).st_ctime_ns for path in paths}
    except OSError:  # an upgrade is under way
        return {}


def _serve(path: Path, listener: socket.socket) -> None:
    import threading

    running = _installed_code()
    from .respond import respond

    def answer(connection: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), connection, connection.makefile("rb") as request:
            connection.settimeout(DEADLINE_SECONDS)
            connection.sendall(READY)
            size, *options = json.loads(request.readline())
            if len(event := request.read(size)) == size:
                connection.sendall(json.dumps(respond(Options(*options), event)).encode() + b"\n")

    with listener:
        listener.settimeout(_POLL_SECONDS)
        used = time.time()
        while path.exists() and time.time() - used < idle_seconds():
            with contextlib.suppress(TimeoutError):
                connection = listener.accept()[0]
                if not running or _installed_code() != running:
                    connection.close()  # before READY, so the hook judges by itself
                    break
                threading.Thread(target=answer, args=(connection,)).start()
                used = time.time()
        path.unlink(missing_ok=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), socket.socket(fileno=int(sys.argv[2])))
