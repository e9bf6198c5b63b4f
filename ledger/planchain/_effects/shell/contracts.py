"""What is known about programs: their flags, their subcommands and the way in which they use their operands."""

import posixpath
import tomllib
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

Words = tuple[str, ...]

SYSTEM_FOLDERS = ("", "/bin", "/usr/bin")  # elsewhere, another program may have taken the name
# A released client gathers facts for these contracts alone, so the runs that it begins are read with no others.
_IN_VERSION_1 = """apply_patch applypatch bash cat cp curl dash egrep env fgrep find grep head ln mkdir mv nice nl nohup
rg rm sed sh stdbuf sudo tail tee time timeout touch wc wget xargs zsh"""
_PASSED_DOWN = ("acts", "abbreviates", "negates", "words", "inherits", "parts", "synonyms")


class Flag(NamedTuple):
    names: Words
    role: str
    takes: str = ""  # `=` for a value, `==` for two, and `?` for a value only if it is attached


@dataclass(frozen=True)
class Program:
    """A program, or one of its subcommands."""

    name: str
    acts: str = ""
    runs_code: bool = False  # such as hooks, although its own use of files is known
    rewrites: bool = False  # it may write, or make, the files that it is given
    formats: str = ""  # the extensions of the files that it rewrites beneath a folder
    defaults_here: bool = False  # with no operand, that folder is the current one
    moves: str = ""  # flags whose value is the folder that it runs in
    writes_last: bool = False  # it may write its last operand, as `cp` does
    output: str = ""  # the start of an operand that names a file to write
    recurses: bool = False  # it may read everything beneath its other operands
    new_worktree: int | None = None  # the place of the operand where it puts a worktree
    versioned: bool = False  # a version may follow its name
    same_as: str = ""  # another way to write this program or subcommand

    own_flags: dict[str, Flag] = field(default_factory=dict)
    abbreviates: bool = False  # the start of a long flag stands for it
    negates: bool = False  # each long flag has a `--no-` form
    words: bool = False  # a flag is one word after one dash or two, so letters do not cluster
    counts: bool = False  # `-5` is a flag
    joiner: str = ""  # may stand between a letter and its value
    detached: bool = False  # the value of a letter must be the next word

    equal: dict[str, str] = field(default_factory=dict)  # a flag, and the flags that together mean the same
    # A flag ("" for none), and a subcommand or flag that it means. A `--flag=value` gives way to one that comes first.
    implies: dict[str, str] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)  # the start of an operand, and the flag that it means
    parts: str = ""  # a regex that divides an operand into names
    defaults: int = 0  # operands that it chooses by itself if they are left out
    vague: str = ""  # a regex for an operand that may stand for any other
    synonyms: str = ""  # operands that mean the same, joined by `|`

    paths: tuple[Words, ...] = ((),)  # each way to write this subcommand
    subcommands: dict[str, "Program"] = field(default_factory=dict)
    levels: int = 0  # of subcommands that are not listed
    scripts: bool = False  # any word may name a subcommand
    default: str = ""  # the subcommand that is meant when none of the others is given
    short_subcommands: bool = False  # the start of a subcommand stands for it
    inherits: bool = True  # its flags may also follow a subcommand, and a subcommand's may come before that

    own: int = 0  # operands of a wrapper, before the command that it runs
    assignments: bool = False  # may come before that command
    homeless: bool = False  # that command has another home folder
    posix: bool = False  # a shell that is read only as far as shells agree

    @cached_property
    def flags(self) -> dict[str, Flag]:
        flags = {name: Flag((name,), "information") for name in ("--help", "--version")}
        for name, flag in self.own_flags.items() if self.negates else ():
            if name.startswith("--"):
                opposite = f"--{name[5:]}" if name.startswith("--no-") else f"--no-{name[2:]}"
                flags[opposite] = Flag((opposite,), "touches" if flag.role == "spares" else "plain")
        return flags | self.own_flags

    def flag(self, written: str) -> Flag | None:
        if self.words:
            written = "-" + written.lstrip("-")
        if written in self.flags or not (self.abbreviates and written.startswith("--")):
            return self.flags.get(written)
        meant = {flag for name, flag in self.flags.items() if name.startswith(written)}
        return meant.pop() if len(meant) == 1 else None

    @property
    def takes_scripts(self) -> bool:
        return self.scripts or bool(self.default and self.subcommands[self.default].scripts)

    def has_role(self, *roles: str) -> bool:
        return any(flag.role in roles for flag in self.own_flags.values())

    def spellings(self, operand: str) -> list[str]:
        groups = (group.split("|") for group in self.synonyms.split())
        return next((group for group in groups if operand in group), [operand])

    def unlisted(self, word: str) -> "Program":
        """A subcommand that has no entry of its own."""
        return Program(
            f"{self.name} {word}",
            own_flags=self.own_flags if self.inherits else {},
            paths=tuple((*path, name) for path in self.paths for name in self.spellings(word)),
            levels=max(self.levels - 1, 0),
            **self.passed_down(),
        )

    def passed_down(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in _PASSED_DOWN} | ({"acts": ""} if self.acts == "git" else {})


def contract_of(program: str, rules_version: int) -> Program | None:
    """By base name, and in any letter case, because some file systems ignore it."""
    name = posixpath.basename(program).lower()
    if rules_version == 1 and name not in _IN_VERSION_1.split():
        return None
    tables = _tables("programs")
    if name not in tables and tables.get(stem := name.rstrip("0123456789."), {}).get("versioned"):
        name = stem
    return _program(name) if name in tables else None


def known_programs() -> list[str]:
    return list(_tables("programs"))


@cache
def _tables(file: str) -> dict[str, dict[str, Any]]:
    tables = tomllib.loads((Path(__file__).parent / f"{file}.toml").read_text(encoding="utf-8"))
    tables = {key: {"flags": {"plain": table}} if isinstance(table, str) else table for key, table in tables.items()}
    for key, table in tables.items():
        if like := tables.get(table.pop("like", "")):
            tables[key] = {**like, **table, "flags": {**like.get("flags", {}), **table.get("flags", {})}}
    return tables


@cache
def _program(name: str) -> Program:
    return _filled(Program(name), _tables("programs")[name])


def _filled(program: Program, table: dict[str, Any]) -> Program:
    settings = {key: value for key, value in table.items() if key not in ("flags", "subcommands")}
    program = replace(program, own_flags=program.own_flags | _flags(table.get("flags", {})), **settings)
    if "subcommands" in table:
        _add_subcommands(program, _tables(f"subcommands/{table['subcommands']}.commands"))
    return program


def _flags(by_role: dict[str, str]) -> dict[str, Flag]:
    flags = {}
    for role, listed in by_role.items():
        for group in listed.split():
            entries = group.split("|")
            names = tuple(entry.rstrip("=?") for entry in entries)
            for name, entry in zip(names, entries, strict=True):
                takes = entry[len(name) :] or role[len(role.rstrip("=?")) :]
                flags[name] = Flag(names, role.rstrip("=?"), takes)
    return flags


def _add_subcommands(root: Program, tables: dict[str, dict[str, Any]]) -> None:
    """A key lists each way to write one subcommand."""
    entries = [([path.split() for path in key.split(", ")], table) for key, table in tables.items()]
    for paths, table in sorted(entries, key=lambda entry: max(map(len, entry[0]))):  # parents first
        places = []
        for *above, name in paths:
            parent = root
            for word in above:
                parent = parent.subcommands[word]
            places.append((parent, name))
        spelt = dict.fromkeys((*path, name) for parent, name in places for path in parent.paths)
        child = _filled(replace(places[0][0].unlisted(places[0][1]), paths=tuple(spelt), levels=0), table)
        for parent, name in places:
            parent.subcommands[name] = child
