"""Follows a path one segment at a time, as the kernel does, and also past segments that do not exist yet."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from planchain_schemas import TooLarge

from .changes import Changes
from .disk import NOT_IN_A_PATH, Disk
from .findings import Unreadable, shown
from .limits import MAX_PATH, MAX_SYMLINKS, Meter, Work

# These lead somewhere else in the process that runs the tool than in the one that looks.
_PER_PROCESS = re.compile(r"/proc/(self|thread-self|\d+/(cwd|root|exe|fd|map_files|task))|/dev/(fd|std(in|out|err))")


class Place(NamedTuple):
    real: str
    written: tuple[str, ...] = ()  # other names that lead there

    def child(self, name: str) -> "Place":
        return Place(posixpath.join(self.real, name), tuple(posixpath.join(path, name) for path in self.written))


def tidy(path: str) -> str:
    """Remove `.`, `..` and repeated slashes from an absolute path, without looking at the disk."""
    return posixpath.normpath("/" + path.lstrip("/"))


def absolute(text: str, directory: str) -> str:
    if not text or NOT_IN_A_PATH.search(text):
        raise Unreadable(f"{shown(text)} is no path: it is empty, or has a NUL or an invalid character")
    return _checked_length(posixpath.join(directory, text))


def resolve(path: str, disk: Disk, changes: Changes, meter: Meter, *, follow: bool = True) -> Place:
    """Where an absolute path leads. Without `follow`, a symlink in the last segment is the place itself."""
    names = [tidy(path)]
    waiting = list(_reversed_segments(path))
    real = ""
    followed = 0
    while waiting:
        meter.spend(Work.LOOKUPS)
        segment = waiting.pop()
        if segment == "..":
            real = real.rpartition("/")[0]
            continue
        entry = _checked_length(f"{real}/{segment}")
        meter.spend(Work.TEXT, len(entry))
        if _PER_PROCESS.fullmatch(entry):
            raise Unreadable(f"{shown(path)} depends on the process that opens it; name the file itself")
        if not waiting and not follow:
            real = entry
            break
        target = disk.target(entry)
        changes.check_passage(entry, is_link=target is not None)
        if target is None:
            real = entry
            continue
        followed += 1
        if followed > MAX_SYMLINKS:
            raise Unreadable(f"{shown(path)} leads into a loop of symlinks; name the file itself")
        names.append(tidy("/".join([entry, *reversed(waiting)])))
        waiting.extend(_reversed_segments(_checked_length(target)))
        if target.startswith("/"):
            real = ""
        names.append(tidy("/".join([real, *reversed(waiting)])))
        meter.spend(Work.TEXT, len(names[-2]) + len(names[-1]))
    real = real or "/"
    return Place(real, tuple(name for name in dict.fromkeys(names) if name != real))


def _reversed_segments(path: str) -> Iterator[str]:
    return (segment for segment in reversed(path.split("/")) if segment not in ("", "."))


def _checked_length(path: str) -> str:
    if len(path) > MAX_PATH:
        raise TooLarge(f"the path {shown(path)} is longer than {MAX_PATH} characters")
    return path
