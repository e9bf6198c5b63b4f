"""The files that git tracks, read from its index. The format is that of gitformat-index(5), versions 2 and 3."""

import os
import stat
import struct
from pathlib import Path

from .tree import file_mode
from .worktrees import git_folder, upwards

_BEFORE_FLAGS = 60  # bytes of an entry, with SHA-1
_EXTENDED, _NAME_LENGTH = 0x4000, 0xFFF
_MODE_AND_FLAGS = struct.Struct(">24xL32xH")
_SUBMODULE = 0o160000
_EMPTY = struct.pack(">4sLL", b"DIRC", 2, 0)


def tracked_beneath(folder: str) -> list[str] | None:
    """Their relative names. None where that cannot be told for certain."""
    # git passes over a `.git` that it finds broken, so each one above the folder counts.
    repositories = {top: own_files for top in upwards(folder) if (own_files := git_folder(top))}
    found: dict[str, None] = {}
    for top, own_files in repositories.items():
        start = f"{folder}/".removeprefix(f"{top}/").lower()  # some file systems ignore case
        try:
            names = [name for name, _ in _entries(_index(own_files))]
        except (ValueError, struct.error):
            return None
        if not start.isascii():  # and Unicode forms
            return None
        found.update((name[len(start) :], None) for name in names if name[: len(start)].lower() == start)
    return list(found) if repositories else None


def submodules(own_files: str) -> list[str] | None:
    """The names under which the index holds another repository. None where that cannot be told for certain."""
    try:
        data = _index(own_files)
        if _SUBMODULE.to_bytes(4) not in data:
            return []
        return [name for name, mode in _entries(data) if mode == _SUBMODULE]
    except (ValueError, struct.error):
        return None


def _index(own_files: str) -> bytes:
    if not (mode := file_mode(index := f"{own_files}/index")):
        return _EMPTY
    if not stat.S_ISREG(mode) or any(name.startswith("sharedindex.") for name in os.listdir(own_files)):
        raise ValueError("a split index")
    return Path(index).read_bytes()


def _entries(data: bytes) -> list[tuple[str, int]]:
    """Each name, with its mode."""
    signature, version, count = struct.unpack_from(">4sLL", data)
    if signature != b"DIRC" or version not in (2, 3):
        raise ValueError("another format")
    names, at = [], 12
    for _ in range(count):
        mode, flags = _MODE_AND_FLAGS.unpack_from(data, at)
        start = at + _BEFORE_FLAGS + (4 if flags & _EXTENDED else 2)
        end = data.index(0, start)
        if not 0 < end - start == flags & _NAME_LENGTH or data[end - 1] == ord("/"):
            raise ValueError("a longer hash, or a sparse index")
        names.append((os.fsdecode(data[start:end]), mode))
        at += (end - at + 8) & ~7
    return names
