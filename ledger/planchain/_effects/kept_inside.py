"""Lines of plain commands that would do outside what confined code has prepared, so that they too run confined.

Confined code writes git's index, objects and branches. While it runs, it can also change a file that has been judged.
"""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from planchain_schemas.effects import Effect, PathEffect, Word
from planchain_verifier.rules import Lineage, alike_paths, effect_objections

from .running import has_confined_process
from .system_programs import system_program
from .tree import file_mode
from .worktrees import upwards

_CHECKS_OUT = ("am", "checkout", "checkout-index", "cherry-pick", "merge", "read-tree", "rebase", "reset", "restore",
               "revert", "sparse-checkout", "stash", "switch")  # fmt: skip
_NEW_BRANCH = {"-b", "-c", "--create", "-q", "--quiet", "-C", "--no-pager"}
_LEAVES_FILES = ("list", "show", "drop", "clear")  # of `git stash`
_FETCHES = ("fetch", "pull", "ls-remote")
_ADDRESS = re.compile(r"(https?|ssh|git)://|[\w.-]+@[\w.-]+:")
_SECONDS = 10


class _Git(NamedTuple):
    subcommand: Sequence[str]
    flags: set[str]
    operands: list[Word | None]


class _NoAnswer(Exception):
    pass


def uses_stored_files(lineage: Lineage, effects: Sequence[Effect]) -> bool:
    """Whether git may put out files that no effect names, or take in one that may not be read."""
    commands = list(_git_commands(effects))
    top = next((it for it in upwards(lineage.root.workspace) if file_mode(f"{it}/.git")), None) if commands else None
    if top is None:
        return False
    names = {command.subcommand[0] for command in commands}
    adds = not names.isdisjoint(("add", "update-index"))
    reads = adds or not names.isdisjoint(("commit", "diff")) or any("--verbose" in it.flags for it in commands)
    try:
        return (
            any(_checks_out(it) or _fetches_from_disk(it, top, "branch" in names) for it in commands)
            or (adds and any(map(_may_change_ignored, effects)))
            or (reads and _holds_secret(lineage, top, untracked=adds))
        )
    except _NoAnswer:
        return True


def may_be_overtaken(lineage: Lineage, effects: Sequence[Effect]) -> bool:
    """Whether a confined process could swap a file or the repository between the check and the use."""
    programs = {effect.part: effect.words[0] for effect in effects if effect.kind == "shell" and effect.words}
    paths = (it for it in effects if isinstance(it, PathEffect) and programs.get(it.part) != "cd")
    if not (any(paths) or any(_git_commands(effects))):
        return False
    return "sleep" in programs.values() or has_confined_process(lineage.root.workspace)


def reaches_a_remote(effects: Sequence[Effect]) -> bool:
    return any(command.subcommand[0] in (*_FETCHES, "push", "clone") for command in _git_commands(effects))


def _git_commands(effects: Sequence[Effect]) -> Iterator[_Git]:
    for meaning in (meaning for effect in effects if effect.kind == "shell" for meaning in effect.meanings):
        if meaning.subcommands and "git" in (os.path.basename(name).lower() for name in meaning.programs):
            flags = {name for argument in meaning.arguments for name in argument.names}
            yield _Git(meaning.subcommands[0], flags, [it.value for it in meaning.arguments if not it.names])


def _checks_out(command: _Git) -> bool:
    name, *rest = command.subcommand
    if name in ("checkout", "switch"):
        return bool(command.operands) or not command.flags <= _NEW_BRANCH
    return name in _CHECKS_OUT and not (name == "stash" and rest and rest[0] in _LEAVES_FILES)


def _fetches_from_disk(command: _Git, top: str, may_set_upstream: bool) -> bool:
    """From a folder that may be hidden, or from the repository's own branches."""
    if command.subcommand[0] not in _FETCHES:
        return False
    if not command.operands:
        if command.subcommand[0] != "pull":
            return False
        upstream = _git(top, "rev-parse", "--symbolic-full-name", "@{upstream}", may_fail=True)
        return may_set_upstream or upstream.startswith("refs/heads/")
    sources = command.operands if "--multiple" in command.flags else command.operands[:1]
    return any(not isinstance(source, str) or _may_be_on_disk(source, top) for source in sources)


def _may_be_on_disk(source: str, top: str) -> bool:
    if _ADDRESS.match(source):
        return False
    is_there = any(file_mode(f"{top}/{source}{ending}") for ending in ("", ".git", ".bundle"))
    return bool(is_there or re.search("[/~]", source)) and source not in _git(top, "remote").splitlines()


def _may_change_ignored(effect: Effect) -> bool:
    return effect.kind == "write" and (effect.beneath is not None or effect.path.lower().endswith("/.gitignore"))


def _holds_secret(lineage: Lineage, top: str, *, untracked: bool) -> bool:
    """Of a tracked one, only what git does not have yet."""
    names = _git(top, "ls-files", "-z", "--cached", *(["--others", "--exclude-standard"] if untracked else []))
    if re.search(r"(^|[\0/])\.\./|(^|\0)/", names):  # git does not check the names in its index
        return True
    paths = [f"{top}/{name}" for name in names.split("\0") if name]
    if not names.isascii():
        paths = [os.fsencode(path).decode(errors="replace") for path in paths]
    secrets = [
        path.removeprefix(f"{top}/")
        for group in alike_paths(lineage, "read", paths, ())
        if any(effect_objections(lineage, PathEffect(kind="read", path=group[0]), needs_grant=False))
        for path in group
    ]
    if not secrets:
        return False
    staged = (entry.partition("\t") for entry in _git(top, "ls-files", "-z", "--stage", "--", *secrets).split("\0"))
    stored = {name: fields.split()[1] for fields, _, name in staged if name}
    return [stored.get(name) for name in secrets] != _git(top, "hash-object", "--no-filters", "--", *secrets).split()


def _git(top: str, *arguments: str, may_fail: bool = False) -> str:
    """With the two ways closed in which a repository's settings could make these start a program."""
    environment = {name: value for name, value in os.environ.items() if name in ("HOME", "XDG_CONFIG_HOME")}
    command = [system_program("git") or os.devnull, "-c", "core.fsmonitor=false", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            cwd=top,
            env=environment | {"GIT_ALLOW_PROTOCOL": "none"},
            timeout=_SECONDS,
            check=not may_fail,
        )
    except (OSError, subprocess.SubprocessError):
        raise _NoAnswer from None
    return os.fsdecode(done.stdout)
