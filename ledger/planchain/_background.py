"""Processes that outlive whoever starts them, one for each socket: the hooks' resident process, and agents' sandboxes.

Each holds the lock beside its socket for life, and ends when the socket is removed.
"""

import contextlib
import fcntl
import os
import socket
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ._relay import DEADLINE_SECONDS, check_private

# Without -P, a `json.py` that the agent wrote in its workspace would be imported.
PYTHON_FLAGS = ["-P", "-E"] if sys.flags.ignore_environment else ["-P"]


def private_folder(folder: Path) -> Path:
    for made in (folder.parent, folder):
        made.mkdir(mode=0o700, parents=True, exist_ok=True)
    check_private(str(folder))
    return folder


def start(address: Path, module: str, *words: str, given: bytes = b"", patience: float = DEADLINE_SECONDS) -> None:
    """Unless it runs. Its socket then takes connections. `given` may be secret, which a command line is not."""
    deadline = time.monotonic() + patience
    with open(f"{address}.lock", "w") as lock:
        while not _take(lock.fileno()):
            if address.exists():
                return
            if time.monotonic() > deadline:
                raise TimeoutError("the one before it has not ended")
            time.sleep(0.02)  # it is starting, or ending
        import subprocess

        address.unlink(missing_ok=True)
        failure = subprocess.run(
            [sys.executable, *PYTHON_FLAGS, "-m", module, address, *words],
            input=given,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",
            pass_fds=[lock.fileno()],
            start_new_session=True,
        ).stderr.decode(errors="replace")
    if not address.exists():
        raise ChildProcessError(failure.strip().rpartition("\n")[2] or "it gave no reason")


@contextlib.contextmanager
def listening(address: Path) -> Iterator[socket.socket]:
    """In the process that `start` made. It goes on as an orphan, so that nobody has to wait for its end."""
    with socket.socket(socket.AF_UNIX) as listener:
        with contextlib.chdir(address.parent):  # the whole path may be too long for the system
            listener.bind(address.name)
        listener.listen(128)
        if os.fork():
            os._exit(0)
        os.dup2(os.open(os.devnull, os.O_RDWR), 2)
        try:
            yield listener
        finally:
            address.unlink(missing_ok=True)


def stop(folder: Path) -> None:
    """End every process that listens in a folder, and wait until each has finished its work."""
    for path in folder.glob("*.sock.lock"):
        path.with_suffix("").unlink(missing_ok=True)
        deadline = time.monotonic() + DEADLINE_SECONDS
        with open(path) as lock:
            while not _take(lock.fileno()) and time.monotonic() < deadline:
                time.sleep(0.02)


def _take(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
