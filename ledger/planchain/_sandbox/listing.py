"""Everything beneath a folder, kept up to date between commands, so that none has to wait for a walk."""

import os
import stat
from collections.abc import Iterator
from typing import Literal, NamedTuple

from planchain._effects.limits import MAX_LISTED_NAMES
from planchain._effects.worktrees import upwards
from planchain._errors import PlanchainError

from .inotify import Watcher

Kind = Literal["file", "folder", "link", "socket", "unlisted"]  # the last is a folder that cannot be listed
_KINDS: dict[int, Kind] = {stat.S_IFDIR: "folder", stat.S_IFLNK: "link", stat.S_IFSOCK: "socket"}
_GIT_DATA = ("objects", "refs", "logs", "lfs", "rr-cache")


class Entry(NamedTuple):
    kind: Kind
    version: tuple[int, ...] = ()  # no program can set a file's change time


def entry_at(path: str) -> Entry | None:
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind = _KINDS.get(stat.S_IFMT(status.st_mode), "file")
    return Entry(kind) if kind == "folder" else Entry(kind, (status.st_ino, status.st_size, status.st_ctime_ns))


Changes = dict[str, tuple[Entry | None, Entry | None]]  # by path: what was there, and what is there now


class Listing:
    def __init__(self, root: str) -> None:
        self.root, self._watcher, self._size = root, Watcher(), 0
        self._folders: dict[str, dict[str, Entry]] = {}
        self._inode: int | None = None

    def __iter__(self) -> Iterator[tuple[str, Entry]]:
        return (item for entries in self._folders.values() for item in entries.items())

    @property
    def is_listed(self) -> bool:
        return self.root in self._folders

    def refresh(self) -> Changes:
        changes: Changes = {}
        touched, inode = self._watcher.touched(), os.stat(self.root).st_ino
        if touched is None or inode != self._inode or not self.is_listed:
            self._inode = None
            self._scan(self.root, changes)
            self._inode = inode
        else:
            for path in sorted(touched):
                if os.path.dirname(path) in self._folders:
                    self._update(path, changes)
        return changes

    def close(self) -> None:
        self._watcher.close()

    def _scan(self, folder: str, changes: Changes) -> None:
        self._watcher.watch(folder)  # first, so that nothing happens unseen between the two
        paths = {os.path.join(folder, name) for name in os.listdir(folder)}
        for path in paths.union(self._folders.setdefault(folder, {})):
            self._update(path, changes)

    def _update(self, path: str, changes: Changes) -> None:
        siblings = self._folders[os.path.dirname(path)]
        try:
            now = entry_at(path)
            if now and now.kind == "folder" and not _is_git_data(path):
                self._scan(path, changes)
        except (FileNotFoundError, NotADirectoryError):
            now = None
        except (OSError, RecursionError):
            now = Entry("unlisted")
        if path in self._folders and (now is None or now.kind != "folder"):
            self._forget(path, changes)
        if now != siblings.get(path):
            changes[path] = siblings.get(path), now
            self._size += (now is not None) - (path in siblings)
            if now is None:
                del siblings[path]
            else:
                siblings[path] = now
        if self._size > MAX_LISTED_NAMES:
            self._inode = None
            raise PlanchainError(f"{self.root} holds more than {MAX_LISTED_NAMES:,} names, too many to confine")

    def _forget(self, top: str, changes: Changes) -> None:
        waiting = [top]
        while waiting:
            entries = self._folders.pop(waiting.pop())
            self._size -= len(entries)
            changes.update((path, (entry, None)) for path, entry in entries.items())
            waiting += filter(self._folders.__contains__, entries)


def may_be_unlisted(path: str) -> bool:
    return any(map(_has_name_of_git_data, upwards(path)))


def _is_git_data(folder: str) -> bool:
    """Of `objects`, the top and `info` are listed, where another repository could be joined on."""
    if "/.git/" not in folder or folder.endswith(("/objects", "/objects/info")):
        return False
    data = parent if (parent := os.path.dirname(folder)).endswith("/objects") else folder
    return _has_name_of_git_data(data) and os.path.lexists(f"{os.path.dirname(data)}/HEAD")


def _has_name_of_git_data(folder: str) -> bool:
    parent, name = os.path.split(folder)
    return name in _GIT_DATA and "/.git/" in f"{parent}/" and not parent.endswith(("/worktrees", "/modules"))
