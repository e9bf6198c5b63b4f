"""The questions that deriving effects asks about files, answered live or from recorded facts.

Every path here is real: its folder has no symlink and no `..`. A question that the live disk cannot answer is left
out of the facts, and both disks then fail in the same words.
"""

import copy
import errno
import os
import re
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from glob import escape
from typing import TypeVar

from planchain_schemas import TooLarge
from planchain_schemas.details import Facts

from .findings import Unreadable, shown
from .git_extras import git_extras
from .git_index import tracked_beneath
from .limits import MAX_LISTED_NAMES, MAX_LISTED_TEXT
from .searches.filters import EVERYTHING, Filter
from .tree import file_mode, walk

_Answer = TypeVar("_Answer")
Names = tuple[str, ...]

NOT_IN_A_PATH = re.compile(r"[\x00\ud800-\udfff]")
_ILL_FORMED_NAME = re.compile(r"/\.{0,2}/|\x00")
# Variables that lead a program to settings which can start another. The hooks' relay lists them too.
_SETTINGS = {
    **dict.fromkeys(("kubectl", "helm"), ("KUBECONFIG", "")),
    **dict.fromkeys(("docker", "docker-compose"), ("DOCKER_CONFIG", "/config.json")),
    "aws": ("AWS_CONFIG_FILE", ""),
    "gh": ("GH_CONFIG_DIR", "/config.yml"),
    "rg": ("RIPGREP_CONFIG_PATH", ""),
}


def fits(name: str, pattern: str) -> bool:
    if name.startswith(".") and not pattern.startswith("."):
        return False
    # `?` is one character or one byte, depending on the shell's locale.
    return fnmatchcase(name, pattern) or (not name.isascii() and fnmatchcase(os.fsencode(name), os.fsencode(pattern)))


class Disk:
    """Answers from recorded facts."""

    def __init__(self, facts: Facts | None) -> None:
        facts = facts or Facts()
        self.directory = facts.directory  # where the call starts, if not in the workspace
        self._resolved = dict(facts.resolved or {})
        self._folders = dict(facts.folders or {})
        self._beneath = dict(facts.beneath or {})
        self._links = dict(facts.links or {})
        self._expanded = dict(facts.expanded or {})
        self._crowded = set(facts.crowded)
        self._counts = facts.counts or {}
        self._confined = facts.confined
        self.relied_on_sandbox = False
        self.lacked_answer = False
        self._candidates = dict(facts.candidates or {})
        self._git_extras = dict(facts.git_extras or {})

    def is_confined(self) -> bool:
        """Ask only where the answer changes the effects. If nothing has asked, they hold outside the sandbox too."""
        self.relied_on_sandbox |= self._confined
        return self._confined

    def target(self, path: str) -> str | None:
        """What the path points to, if it is a symlink."""
        found = self._answer(self._resolved, path)
        if len(found) > 1 or any(not target or NOT_IN_A_PATH.search(target) for target in found):
            raise _unknown(path)
        return found[0] if found else None

    def is_folder(self, path: str) -> bool:
        return self._answer(self._folders, path)

    def beneath(self, folder: str) -> Names:
        """Every relative name under the folder. Symlinks are listed and not followed."""
        return self._names(self._beneath, folder)

    def links(self, folder: str) -> Names:
        """The symlinks among those names."""
        return self._names(self._links, folder)

    def selected(self, folder: str, by: Filter) -> int:
        """How many of those names the filter takes. The facts have them under its key."""
        names = self._names(self._beneath, key := by.key(folder))
        counts = self._counts.get(key, (1,) * len(names))
        if len(counts) != len(names):
            raise _unknown(folder)
        return sum(counts)

    def selected_links(self, folder: str, by: Filter) -> Names:
        return self._names(self._links, by.key(folder))

    def matches(self, folder: str, pattern: str) -> Names:
        """The folder's own entries that fit one segment of a shell glob."""
        names = self._names(self._expanded, _glob(folder, pattern))
        if any("/" in name for name in names):
            raise _unknown(folder)
        return names

    def candidates(self, program: str) -> Names:
        """Where PATH looks for a program, up to the place that has it, and the settings that a variable names."""
        return self._answer(self._candidates, program)

    def git_extras(self, folder: str, workspace: str) -> Names:
        return self._answer(self._git_extras, folder)

    def _names(self, answers: Mapping[str, Names], key: str) -> Names:
        if (key in self._crowded and key not in answers) or len(answers.get(key, ())) > MAX_LISTED_NAMES:
            raise TooLarge(f"{_shown(key)} holds too many names (the limit is {MAX_LISTED_NAMES:,}); name less of it")
        names = self._answer(answers, key)
        if names and _ILL_FORMED_NAME.search(f"/{'/'.join(names)}/"):
            raise _unknown(key)
        return names

    def _answer(self, answers: Mapping[str, _Answer], key: str) -> _Answer:
        if key not in answers:
            self.lacked_answer = True
            raise _unknown(key)
        return answers[key]


class LiveDisk(Disk):
    """Looks each answer up once, records it, and gives it from the record."""

    def __init__(self, directory: str | None = None, *, confined: bool = False, unsettled: bool = False) -> None:
        """`unsettled` is for a repository that a confined process could change before the call uses it."""
        super().__init__(None)
        self.directory, self._confined = directory, confined
        self._risks = ("files that a confined process can change meanwhile",) if unsettled else ()
        self._names_left = MAX_LISTED_NAMES
        self._text_left = MAX_LISTED_TEXT
        self.selections: dict[str, list[str]] = {}  # by the filter's key, in no order

    def unconfined(self) -> "LiveDisk":
        """The same answers, for a call that runs outside the sandbox."""
        disk = copy.copy(self)
        disk._confined = False
        return disk

    def facts(self) -> Facts | None:
        """All but the selections, of which the caller records as much as the plans need."""
        facts = Facts(
            directory=self.directory,
            resolved=self._resolved or None,
            folders=self._folders or None,
            beneath=self._beneath or None,
            links=self._links or None,
            expanded=self._expanded or None,
            crowded=tuple(sorted(self._crowded)),
            confined=self._confined,
            candidates=self._candidates or None,
            git_extras=self._git_extras or None,
        )
        return None if facts == Facts() else facts

    def target(self, path: str) -> str | None:
        self._record(self._resolved, path, lambda: _read_link(path))
        return super().target(path)

    def is_folder(self, path: str) -> bool:
        self._record(self._folders, path, lambda: stat.S_ISDIR(file_mode(path)))
        return super().is_folder(path)

    def beneath(self, folder: str) -> Names:
        self._record(self._beneath, folder, lambda: tuple(sorted(self._select(folder, EVERYTHING))))
        return super().beneath(folder)

    def links(self, folder: str) -> Names:
        self._record(self._links, folder, lambda: self._list_links(folder, EVERYTHING))
        return super().links(folder)

    def selected(self, folder: str, by: Filter) -> int:
        self._record(self.selections, key := by.key(folder), lambda: self._select(folder, by))
        return len(self.selections[key]) if key in self.selections else super().selected(folder, by)

    def selected_links(self, folder: str, by: Filter) -> Names:
        self._record(self._links, by.key(folder), lambda: self._list_links(folder, by))
        return super().selected_links(folder, by)

    def matches(self, folder: str, pattern: str) -> Names:
        self._record(self._expanded, _glob(folder, pattern), lambda: self._match(folder, pattern))
        return super().matches(folder, pattern)

    def candidates(self, program: str) -> Names:
        self._record(self._candidates, program, lambda: _candidates(program))
        return super().candidates(program)

    def git_extras(self, folder: str, workspace: str) -> Names:
        self._record(self._git_extras, folder, lambda: (*map(_exact, git_extras(folder, workspace)), *self._risks))
        return super().git_extras(folder, workspace)

    def _record(self, answers: dict[str, _Answer], key: str, look: Callable[[], _Answer]) -> None:
        if key not in answers and key not in self._crowded:
            try:
                with suppress(OSError, UnicodeError):
                    answers[key] = look()
            except TooLarge:
                self._crowded.add(key)

    def _select(self, folder: str, by: Filter) -> list[str]:
        names = walk(folder, by, tracked_beneath).names
        if not (text := "".join(names)).isascii():
            # A name that is not UTF-8 is only ever matched against patterns, so a replacement character will do.
            names = [name if name.isascii() else os.fsencode(name).decode(errors="replace") for name in names]
            text = "".join(names)
        self._count(len(names), text)
        return names

    def _list_links(self, folder: str, by: Filter) -> Names:
        return self._exactly(walk(folder, by, tracked_beneath).links)

    def _match(self, folder: str, pattern: str) -> Names:
        if pattern == escape(pattern):  # the shell looks a plain name up, and some file systems ignore its case
            return (pattern,) if file_mode(f"{folder}/{pattern}", follow=False) else ()
        if not stat.S_ISDIR(file_mode(folder)):
            return ()
        return self._exactly([_matched(folder, name) for name in os.listdir(folder) if fits(name, pattern)])

    def _exactly(self, names: list[str]) -> Names:
        self._count(len(names), _exact("".join(names)))
        return tuple(sorted(names))

    def _count(self, names: int, text: str) -> None:
        self._names_left -= names
        self._text_left -= len(text.encode())
        if self._names_left < 0 or self._text_left < 0:
            raise TooLarge


def _read_link(path: str) -> Names:
    try:
        return (_exact(os.readlink(path)),)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT, errno.ENOTDIR):
            return ()
        raise


def _candidates(program: str) -> Names:
    """They are relative where PATH's folders are."""
    places = []
    for folder in os.get_exec_path():
        places.append(path := _exact(os.path.join(folder, program)))
        if os.path.isabs(path) and os.access(path, os.X_OK):
            break
    if program in _SETTINGS:
        variable, inside = _SETTINGS[program]
        places += (_exact(path + inside) for path in os.environ.get(variable, "").split(os.pathsep) if path)
    return tuple(places)


def _matched(folder: str, name: str) -> str:
    """A plain file leads nowhere further, so rules need only a name like its own. Facts cannot hold every name."""
    if name.isascii() or not stat.S_ISREG(file_mode(f"{folder}/{name}", follow=False)):
        return _exact(name)
    return os.fsencode(name).decode(errors="replace")


def _exact(name: str) -> str:
    """Raises for a name that is not UTF-8, which facts cannot hold."""
    return name.encode().decode()


def _glob(folder: str, pattern: str) -> str:
    return f"{escape(folder.rstrip('/'))}/{pattern}"


def _unknown(path: str) -> Unreadable:
    return Unreadable(f"what is at or under {_shown(path)} could not be examined; use a path that can be looked up")


def _shown(key: str) -> str:
    return shown(key.rpartition("//")[0] or key)
