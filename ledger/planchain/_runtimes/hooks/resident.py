"""A process that keeps Planchain imported, and its ledger open, between hooks. All that it knows is also on disk.

It listens in the ledger's own folder, which every plan closes to the agent, and ends when it has been idle, its
socket has been removed, or the code on disk is no longer what it runs.
"""

import contextlib
import fcntl
import os
import socket
import sys
import time

from planchain._home import hooks_folder
from planchain._relay import check_private, socket_name

from .exchange import DEADLINE_SECONDS, PYTHON_FLAGS

_IDLE_SECONDS = 900
_SERVING = f"{__package__}.serving"


def idle_seconds() -> int:
    text = os.environ.get("PLANCHAIN_HOOK_IDLE") or str(_IDLE_SECONDS)
    if not text.isdecimal():
        raise ValueError(f"PLANCHAIN_HOOK_IDLE must be a whole number of seconds, not {text!r}")
    return int(text)


def start(ledger: str) -> None:
    """Unless one runs. The hook judges by itself if this fails."""
    with contextlib.suppress(OSError):
        folder, name = hooks_folder(ledger), socket_name(dict(os.environb))
        for private in (folder.parent, folder):
            private.mkdir(mode=0o700, parents=True, exist_ok=True)
        check_private(str(folder))
        with open(folder / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the child inherits it, and holds it for life
            import subprocess

            (folder / name).unlink(missing_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                with contextlib.chdir(folder):
                    listener.bind(name)
                listener.listen(128)
                subprocess.Popen(
                    [sys.executable, *PYTHON_FLAGS, "-m", _SERVING, str(folder / name), str(listener.fileno())],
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
