"""Empty folders and files that stand in for absent ones, because only what exists can be mounted."""

import fcntl
import os
import stat
from contextlib import suppress

_MODE = 0o1755  # the sticky bit marks a folder as ours, for other sandboxes and after a crash


class Placeholders:
    """Removing a folder would lift its mount in every sandbox, so each holds a lock and the last one removes it."""

    def __init__(self) -> None:
        self.folders: dict[str, int] = {}
        self._files: dict[str, int] = {}

    def hold_folder(self, path: str) -> None:
        """Also for one that exists, which another sandbox may have made."""
        parent = os.path.dirname(path)
        if not os.path.lexists(parent):
            self.hold_folder(parent)
        while path not in self.folders and os.path.realpath(path) == path:
            with suppress(FileExistsError):
                os.mkdir(path, _MODE)
                os.chmod(path, _MODE)  # not every system's `mkdir` sets that bit
            with suppress(FileNotFoundError):
                if not stat.S_ISDIR(mode := os.lstat(path).st_mode) or mode & (stat.S_ISVTX | 0o002) != stat.S_ISVTX:
                    return
                fcntl.flock(opened := os.open(path, os.O_RDONLY | os.O_NOFOLLOW), fcntl.LOCK_SH)
                if os.fstat(opened).st_nlink:
                    self.folders[path] = opened
                else:
                    os.close(opened)

    def hold_file(self, path: str) -> None:
        if os.path.realpath(path) == path and os.path.isdir(os.path.dirname(path)):
            with suppress(OSError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o666))
                os.utime(path, ns=(0, 0))
                self._files[path] = os.lstat(path).st_ino

    def release(self) -> None:
        for path, inode in self._files.items():
            with suppress(OSError):
                if ((status := os.lstat(path)).st_ino, status.st_mtime_ns) == (inode, 0):
                    os.unlink(path)
        for path, opened in sorted(self.folders.items(), reverse=True):
            with suppress(OSError):
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.listdir(opened):
                    os.fchmod(opened, stat.S_IMODE(os.fstat(opened).st_mode) & ~stat.S_ISVTX)
                else:
                    os.rmdir(path)
            os.close(opened)
        self.folders, self._files = {}, {}
