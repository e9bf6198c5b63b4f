"""Whether a confined process runs in a workspace, of any agent or ledger. Its sandbox holds a lock on the folder."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TRIES = 200  # whoever looks at the lock takes it for a moment


@contextmanager
def marked_as_running(workspace: str) -> Iterator[None]:
    with _opened(workspace) as folder:
        for _ in range(_TRIES):
            if _takes(folder, fcntl.LOCK_SH):
                yield
                return
            time.sleep(0.01)
    raise BlockingIOError(f"another program holds a lock on {workspace}")


def has_confined_process(workspace: str) -> bool:
    try:
        with _opened(workspace) as folder:
            return not _takes(folder, fcntl.LOCK_EX)
    except FileNotFoundError:
        return False


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    number = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield number
    finally:
        os.close(number)


def _takes(folder: int, lock: int) -> bool:
    try:
        fcntl.flock(folder, lock | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
