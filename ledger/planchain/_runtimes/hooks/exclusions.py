"""The ways to make each search leave names out. They are only proposals: `rewriting` tries each one out."""

import os
import posixpath
import re
import shlex
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .runtime import Json

_PROGRAM = re.compile(r"(?<![\w.-])(?:[ef]?grep|rg|find|git)(?=[ \t])")
_WORD = re.compile(r"""(?:[ \t]|\\\n)+(?!#|[0-9]+[<>])((?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s;&|<>()`'"\\])+)""", re.S)
_SPECIAL = re.compile(r"[^\w./+=@%-]")
_MANY = 4  # names with one ending, which are then left out by that ending
# Where Gemini CLI accepts an `rg` from.
_SYSTEM_FOLDERS = ("/usr/bin/", "/bin/", "/usr/local/bin/", "/usr/local/Cellar/", "/opt/homebrew/", "/usr/sbin/")


class Name(NamedTuple):
    path: str  # from the folder that is searched
    is_folder: bool


class Proposal(NamedTuple):
    args: Json
    added: str  # as it stands in the call
    words: Sequence[str] = ()  # of a shell line


def for_shell(args: Json, argument: str, names: Sequence[Name]) -> Iterator[Proposal]:
    line = args[argument]
    for program in _PROGRAM.finditer(line):
        # The last filter decides, so ours go after all flags.
        stops = {"find": ("-exec", "-ok"), "git": ()}.get(program[0], ("--",))
        end = program.end()
        while (word := _WORD.match(line, end)) and word[1] not in stops:
            end = word.end()
        for words in _words(program[0], names):
            added = " " + shlex.join(words)
            yield Proposal({**args, argument: line[:end] + added + line[end:]}, added, words)


def for_claude_code(args: Json, names: Sequence[Name]) -> Iterator[Proposal]:
    for globs in _rg_globs(names):
        added = " ".join(globs)
        yield Proposal({**args, "glob": f"{args.get('glob') or ''} {added}".lstrip()}, f"glob: {added}")


def for_gemini(args: Json, names: Sequence[Name], folder: str) -> Iterator[Proposal]:
    """It takes one glob, and gives it to `rg`, or else to `git grep`, or else to `grep`."""
    if args.get("include_pattern"):
        return
    lasts = sorted({_glob(posixpath.basename(name.path)) for name in names})
    globs: list[str] = []
    if os.path.realpath(shutil.which("rg") or "").startswith(_SYSTEM_FOLDERS):
        globs += ("!{" + ",".join(dict(way)) + "}" for way in _by_name(names))
    else:
        if _in_repository(folder):
            start, end = posixpath.commonprefix(lasts), posixpath.commonprefix([last[::-1] for last in lasts])[::-1]
            globs += [f":!*{end}"] * bool(end) + [f":!*{start}*"] * bool(start)
        globs.append(f"*[!{''.join(sorted({last[-1] for last in lasts}))}]")  # `grep` can only be told what to take
    for glob in globs:
        yield Proposal({**args, "include_pattern": glob}, f"include_pattern: {glob}")


def _words(program: str, names: Sequence[Name]) -> Iterator[list[str]]:
    if program == "rg":
        yield from ([word for glob in globs for word in ("-g", glob)] for globs in _rg_globs(names))
        return
    for way in _by_name(names):
        if program == "git":
            yield [f":(exclude,glob)**/{glob}{'/**' * is_folder}" for glob, is_folder in way]
        elif program == "find":
            tests = [("-name", glob) for glob, _ in way] + [("-path", f"*/{glob}/*") for glob, deep in way if deep]
            yield [word for test in tests for word in ("!", *test)]
        else:
            yield [f"--exclude{'-dir' * is_folder}={glob}" for glob, is_folder in way]
    if program == "git":
        yield [f":(exclude,glob){_glob(name.path)}{'/**' * name.is_folder}" for name in names]


def _rg_globs(names: Sequence[Name]) -> Iterator[list[str]]:
    yield from ([f"!{glob}{'/' * is_folder}" for glob, is_folder in way] for way in _by_name(names))
    for start in ("/", "**/"):
        yield [f"!{start}{_glob(name.path)}" for name in names]


def _by_name(names: Sequence[Name]) -> Iterator[list[tuple[str, bool]]]:
    """Globs for last names, each with whether it is for folders. The shorter list comes first."""
    lasts = sorted({(_glob(posixpath.basename(name.path)), name.is_folder) for name in names})
    endings = [(f"*{posixpath.splitext(last)[1]}", is_folder) for last, is_folder in lasts]
    common = {ending for ending, count in Counter(endings).items() if count >= _MANY and ending[0] != "*"}
    if common:
        yield sorted({ending if ending in common else last for last, ending in zip(lasts, endings, strict=True)})
    yield lasts


def _glob(text: str) -> str:
    """The programs differ on escapes, and agree on `?`."""
    return _SPECIAL.sub("?", text)


def _in_repository(folder: str) -> bool:
    parent = os.path.dirname(folder)
    return os.path.exists(os.path.join(folder, ".git")) or (parent != folder and _in_repository(parent))
