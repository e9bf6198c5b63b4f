"""Loads the programs' contracts, and sorts a command's arguments by one of them."""

import posixpath
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from planchain._effects.findings import Findings, Unreadable, shown

from .words import Found, Unordered, Value, as_word, as_written

_COUNT = re.compile(r"-[0-9]+")


@dataclass(frozen=True)
class Program:
    name: str
    acts: str
    roles: dict[str, str]  # by flag
    counts: bool = False
    joiner: str = ""
    detached: bool = False
    own: int = 0
    assignments: bool = False
    homeless: bool = False
    posix: bool = False

    def role(self, flag: str) -> str:
        if flag in ("--help", "--version"):
            return "information"
        if flag not in self.roles:
            raise Unreadable(f"what the flag {shown(flag)} of `{self.name}` does is not known; do without it")
        return self.roles[flag]


@dataclass
class Arguments:
    options: dict[str, list[Value]] = field(default_factory=dict)  # by role
    operands: list[Value] = field(default_factory=list)
    in_order: list[tuple[str, Value]] = field(default_factory=list)  # what `add` was given: a role and a value

    def has(self, *roles: str) -> bool:
        return any(role in self.options for role in roles)

    def values(self, role: str) -> list[Value]:
        return self.options.get(role, [])

    def add(self, role: str, value: Value = "") -> None:
        self.options.setdefault(role.rstrip("=?"), []).append(value)
        self.in_order.append((role.rstrip("=?"), value))


@cache
def _programs() -> dict[str, Program]:
    tables = tomllib.loads(Path(__file__).with_name("programs.toml").read_text(encoding="utf-8"))
    programs = {}
    for name, table in tables.items():
        fields = {**tables.get(table.get("like"), {}), **table}
        fields.pop("like", None)
        roles = {flag: role for role, flags in fields.pop("flags", {}).items() for flag in flags.split()}
        programs[name] = Program(name, roles=roles, **fields)
    return programs


def contract_of(program: str) -> Program | None:
    """By base name, and in any letter case, because some file systems ignore it."""
    return _programs().get(posixpath.basename(program).lower())


def sort_arguments(
    program: Program, values: list[Value], findings: Findings, *, flags_first: bool = False
) -> Arguments:
    """As getopt does. With `flags_first`, the first operand ends the flags."""
    arguments = Arguments()
    rest = iter(values)
    for value in rest:
        if value == "--":
            break
        if isinstance(value, str) and value.startswith("-") and value != "-":
            with findings.attempt():
                _read_flags(program, value, rest, arguments)
            continue
        word = as_word(value)
        may_be_flag = not isinstance(word, str) and (word.splits or word.prefix[:1] in ("", "-"))
        if may_be_flag and not isinstance(value, Found):
            findings.refuse(
                f"{as_written(value)} is not known until the line runs, and `{program.name}` may take it as a flag "
                "or a file; write it out"
            )
        arguments.operands.append(value)
        if flags_first:
            break
    arguments.operands += rest
    return arguments


def flag_value(program: Program, flag: str, rest: Iterator[Value]) -> Value:
    value = next(rest, None)
    if value is None:
        raise Unreadable(f"the flag {shown(flag)} of `{program.name}` has no value; give it one")
    check_single(value)
    return value


def check_single(value: Value) -> None:
    word = as_word(value)
    if isinstance(value, Unordered) or (not isinstance(word, str) and word.splits):
        raise Unreadable(f"{as_written(value)} comes from a word that may become several; put that word in quotes")


def _read_flags(program: Program, text: str, rest: Iterator[Value], arguments: Arguments) -> None:
    if program.counts and _COUNT.fullmatch(text):
        arguments.add("count", text[1:])
        return
    if text.startswith("--") or text in program.roles:
        flag, equals, attached = text.partition("=")
        role = program.role(flag)
        arguments.add(role, flag_value(program, flag, rest) if role.endswith("=") and not equals else attached)
        return
    for letter in dict.fromkeys(text[1:]):  # a letter that comes again adds nothing
        flag = "-" + letter
        if program.counts and letter in "0123456789":
            arguments.add("count", letter)
            continue
        role = program.role(flag)
        if role.endswith(("=", "?")):
            attached = text[1:].partition(letter)[2]
            # `head -5c file` counts bytes, and its `c` takes no value. `bash -oxtrace` has a `-c` among its flags.
            if text[1].isdigit() or (attached and program.detached):
                raise Unreadable(f"the flag {shown(text)} of `{program.name}` is not understood; write it as two")
            takes_next = role.endswith("=") and not attached
            value = flag_value(program, flag, rest) if takes_next else attached.removeprefix(program.joiner)
            arguments.add(role, value)
            return
        arguments.options.setdefault(role, [""])
