"""Linux's notices of changes in folders, as inotify(7) describes them."""

import ctypes
import os
import struct
from collections.abc import Iterator

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_OVERFLOW, _IGNORED, _ONLY_FOLDER, _NO_FOLLOW = 0x4000, 0x8000, 0x1000000, 0x2000000
_WATCHED = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE | _ONLY_FOLDER | _NO_FOLLOW
_EVENT = struct.Struct("iIII")


class Watcher:
    """Where it cannot watch, as on macOS or past the system's limits, it says that anything may have changed."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        start = getattr(self._libc, "inotify_init1", None)
        self._descriptor: int = start(os.O_NONBLOCK | os.O_CLOEXEC) if start else -1
        self._folders: dict[int, str] = {}

    def watch(self, folder: str) -> None:
        if self._descriptor < 0:
            return
        if (number := self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), _WATCHED)) >= 0:
            self._folders[number] = folder
        elif os.access(folder, os.R_OK) and os.path.isdir(folder) and not os.path.islink(folder):
            self.close()

    def touched(self) -> set[str] | None:
        """The paths that may have changed since the last call. None if any may have."""
        if self._descriptor < 0:
            return None
        paths, overflowed = set(), False
        for number, mask, name in self._events():
            overflowed |= bool(mask & _OVERFLOW)
            if mask & _IGNORED:
                self._folders.pop(number, None)
            elif name and number in self._folders:
                paths.add(os.path.join(self._folders[number], os.fsdecode(name)))
        return None if overflowed else paths

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def _events(self) -> Iterator[tuple[int, int, bytes]]:
        while True:
            try:
                data, at = os.read(self._descriptor, 1 << 16), 0
            except BlockingIOError:
                return
            while at < len(data):
                number, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                yield number, mask, data[at - length : at].rstrip(b"\0")
