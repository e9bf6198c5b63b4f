"""Tells the model which rule a blocked read or write met. The kernel gives only an error number, so this reads the
command's own complaints, and then asks the verifier about the files that they name.
"""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal

from planchain_verifier.explain import cause, printable

from .levels import ANY_NAME, Level, Levels
from .mounts import Mounts
from .provided import is_within

_ERRORS = (b"ermission denied", b"ead-only file system", b"esource busy", b"o such file", b"peration not permitted")
_CODES = (b"EACCES", b"EROFS", b"EBUSY", b"ENOENT", b"etwork is unreachable", b"ailure in name resolution")
_NO_NETWORK = re.compile("etwork is unreachable|ailure in name resolution")
_OF_A_WRITE = re.compile("ead-only file system|esource busy|peration not permitted|EROFS|EBUSY")
_ABSENT = re.compile("o such file|ENOENT")
_NAME = re.compile(r"'([^']+)'|\"([^\"]+)\"|\u2018([^\u2019]+)\u2019|([^\s'\"\u2018\u2019:,()\[\]]+)")
_MOST_LINES, _MOST_NOTES, _LONGEST_LINE = 50, 5, 2000
_ASK = "If the goal needs it, ask the owner for it."
_NAME_IT = "Name the file in a command of its own, and the user will be asked."


class Complaints:
    """Of one stream."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}
        self._unfinished = b""

    def watch(self, data: bytes) -> None:
        text = self._unfinished + data
        self._unfinished = text[text.rfind(b"\n") + 1 :][-_LONGEST_LINE:]
        for error in (*_ERRORS, *_CODES):
            at = text.find(error)
            while at >= 0 and len(self.lines) < _MOST_LINES:
                end = text.find(b"\n", at) % (len(text) + 1)
                self.lines[os.fsdecode(text[text.rfind(b"\n", 0, at) + 1 : end][-_LONGEST_LINE:])] = None
                at = text.find(error, end)


def explain_blocked(
    lines: Sequence[str], levels: Levels, mounts: Mounts, directories: Sequence[str], *, failed: bool
) -> list[str]:
    notes: dict[str, None] = {}
    for line in lines:
        if _NO_NETWORK.search(line):
            notes["The sandbox's only way out is the proxy in HTTPS_PROXY, to the hosts that the plan allows."] = None
        elif failed or not _ABSENT.search(line):
            paths = _paths(line, mounts, directories)
            notes |= dict.fromkeys(filter(None, (_note(path, line, levels, mounts) for path in paths)))
    return list(notes)[:_MOST_NOTES]


def _paths(line: str, mounts: Mounts, directories: Sequence[str]) -> Iterator[str]:
    """The first word is the program that complains."""
    for found in _NAME.finditer(line):
        name = next(filter(None, found.groups()))
        if found.start() == 0 or "\0" in name:
            continue
        places = [_real(os.path.join(directory, name)) for directory in directories]
        known = [path for path in places if path in mounts] or [path for path in mounts if path.endswith(f"/{name}")]
        if known or found.lastindex != 4 or re.search(r"/\w|\.\w", name):
            yield (known or places)[-1]


def _real(path: str) -> str:
    try:
        return os.path.realpath(path)
    except OSError:
        return os.path.normpath(path)


def _note(path: str, line: str, levels: Levels, mounts: Mounts) -> str | None:
    top, mount = mounts.around(path)
    if is_within(path, "/proc") or is_within(path, "/dev"):
        return None
    writes = bool(_OF_A_WRITE.search(line))
    if mount.level == Level.WRITE:
        if not (writes and path in mounts):
            return None
        return f"The sandbox keeps {_shown(path, levels)} from being moved or removed: it holds restricted files."
    if mount.level == Level.READ and not writes:
        return None
    use: Literal["read", "write"] = "write" if writes else "read"
    start = f"The sandbox blocked `{use} {_shown(path, levels)}`."
    if writes and levels.is_setting(path):
        return f"{start} Git's hooks and settings cannot be changed there. Use `git -c`, or ask the user to do it."
    subjects = (path, top, os.path.join(path, ANY_NAME)) if top != "/" else (path,)
    findings = (levels.access.objection(kind, subject) for subject in subjects for kind in (use, "read"))
    if (finding := next(filter(None, findings), None)) is None:
        return f"{start} Sockets and the system's secrets are hidden from every command."
    advice = "Do without it, or tell the user." if finding.code == "denied" else _ASK
    return f"{start} {cause(finding)} {_NAME_IT if finding.asks else advice}"


def _shown(path: str, levels: Levels) -> str:
    return printable(path.removeprefix(f"{levels.access.lineage.root.workspace}/"), 200)
