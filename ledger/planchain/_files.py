"""Writing a file so that a crash leaves either all of it or none, and an error loses nothing."""

import contextlib
import errno
import fcntl
import os
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path


def exists(path: Path) -> bool:
    """For where a wrong no would lose a file. From Python 3.14, `Path.exists` answers no on any error."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def write_whole(path: Path, chunks: Iterable[bytes], *, replace: bool = True, sync: bool = True) -> None:
    """The file is readable by its owner alone. Without `replace`, an existing one raises `FileExistsError`."""
    if replace and exists(path) and not path.is_file():  # renaming over a device or a pipe would destroy it
        raise OSError(errno.EINVAL, "it is not an ordinary file", str(path))
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name[:64]}.")
    try:
        with open(descriptor, "wb") as file:
            file.writelines(chunks)
            if sync:
                file.flush()
                os.fsync(descriptor)
        (os.replace if replace else os.link)(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
    if sync:
        sync_folder(path.parent)


def wait_for_lock(descriptor: int, seconds: float) -> bool:
    """False if it is still another's by then. A blocking `flock` would wait for ever on a stopped process."""
    pause, deadline = 0.00005, time.monotonic() + seconds
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() > deadline:
                return False
        time.sleep(pause)
        pause = min(2 * pause, 0.002)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
