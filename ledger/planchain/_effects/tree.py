"""Walks a folder on this machine's disk."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import NamedTuple

from planchain_schemas import TooLarge

from .limits import MAX_LISTED_NAMES
from .searches.filters import Entries, Filter


class Walked(NamedTuple):
    """Relative names, in no order."""

    names: list[str]
    links: list[str]  # the symlinks among them


class _Known(NamedTuple):
    entries: dict[str, Entries]
    walks: dict[tuple[str, Filter], Walked]


_known: ContextVar[_Known | None] = ContextVar("known", default=None)


@contextmanager
def one_look() -> Iterator[_Known]:
    """Within this, each folder is listed once. It must not outlast the decision on one call."""
    token = _known.set(known := _known.get() or _Known({}, {}))
    try:
        yield known
    finally:
        _known.reset(token)


def walk(folder: str, by: Filter, tracked: Callable[[str], list[str] | None]) -> Walked:
    """The names that the filter takes. Symlinks are not followed. `tracked` gives a folder's files in git."""
    with one_look() as known:
        if (folder, by) not in known.walks:
            files = tracked(folder) if by.only_tracked else None
            listed = known.entries if files is None else _as_folders(folder.rstrip("/") + "/", files)
            known.walks[folder, by] = _walk(folder, by, listed)
        return known.walks[folder, by]


def _walk(folder: str, by: Filter, listed: dict[str, Entries]) -> Walked:
    walked, parents, seen = Walked([], []), {""}, 0
    waiting = [("", by)]
    while waiting:
        prefix, by = waiting.pop()
        if (path := f"{folder.rstrip('/')}/{prefix}") not in listed:
            listed[path] = _entries(path)
        entries = listed[path]
        if (seen := seen + sum(map(len, entries))) > MAX_LISTED_NAMES:
            raise TooLarge
        if taken := by.take(prefix, entries):
            walked.names.extend([prefix + name for name in taken])
            if entries.links:
                walked.links.extend(prefix + name for name in set(entries.links).intersection(taken))
            parent = prefix[:-1]
            while by.with_parents and parent not in parents:
                parents.add(parent)
                walked.names.append(parent)
                parent = parent.rpartition("/")[0]
        if entries.folders:
            waiting += ((f"{prefix}{name}/", inner) for name in entries.folders if (inner := by.inside(prefix, name)))
    return walked


def file_mode(path: str, *, follow: bool = True) -> int:
    """0 if the tool would find nothing there. `os.path` says the same of a failing disk, which must not allow."""
    try:
        return os.stat(path, follow_symlinks=follow).st_mode
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EACCES, errno.ELOOP, errno.ENAMETOOLONG):
            return 0
        raise


def _as_folders(folder: str, files: list[str]) -> dict[str, Entries]:
    """What listing each folder would give, if only these files were there."""
    listed = {folder: Entries([], [], [])}
    for file in files:
        *parents, name = file.split("/")
        path = folder
        for parent in parents:
            if (inner := f"{path}{parent}/") not in listed:
                listed[path].folders.append(parent)
                listed[inner] = Entries([], [], [])
            path = inner
        listed[path].files.append(name)
    return listed


def _entries(folder: str) -> Entries:
    entries = Entries([], [], [])
    files, folders, links = entries
    with suppress(FileNotFoundError), os.scandir(folder) as found:
        for entry in found:
            (links if entry.is_symlink() else folders if entry.is_dir() else files).append(entry.name)
    return entries
