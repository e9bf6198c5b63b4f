"""Writing a file so that a crash leaves either all of it or none, and an error loses nothing."""

import contextlib
import errno
import os
import tempfile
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


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
