"""Tells a command's flags from its operands, as getopt does."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from planchain._effects.findings import Findings, Unreadable, shown

from .contracts import Flag, Program, Words
from .words import Found, Unordered, Value, as_word, as_written

_COUNT = re.compile(r"-[0-9]+")
_LETTERS = re.compile(r"[A-Za-z0-9]*")


class Given(NamedTuple):
    """A flag or an operand. The role of an `unknown` flag is not known, nor whether the next word is its value."""

    role: str
    names: Words
    value: Value | None
    end: int  # the place of the next word
    takes: str = ""


@dataclass
class Arguments:
    options: dict[str, list[Value]] = field(default_factory=dict)  # by role
    operands: list[Value] = field(default_factory=list)
    in_order: list[tuple[str, Value]] = field(default_factory=list)  # what `add` was given: a role and a value
    separator: int | None = None  # how many operands come before `--`
    implied: list[str] = field(default_factory=list)  # flags that the command acts as if it had

    def has(self, *roles: str) -> bool:
        return any(role in self.options for role in roles)

    def values(self, role: str) -> list[Value]:
        return self.options.get(role, [])

    def add(self, role: str, value: Value = "") -> None:
        self.options.setdefault(role, []).append(value)
        self.in_order.append((role, value))

    @property
    def spares_files(self) -> bool:
        return self.has("spares") and not self.has("touches")


def split(program: Program, values: list[Value], *, flags_first: bool = False) -> Iterator[Given]:
    """With `flags_first`, the first operand ends the flags."""
    at = 0
    while at < len(values):
        value = values[at]
        at += 1
        if value == "--":
            yield Given("separator", ("--",), None, at)
            break
        flags = _flags_in(program, value, at)
        if flags is None:
            yield Given("uncertain" if may_be_flag(value) else "operand", (), value, at)
            if flags_first:
                break
        for given in flags or ():
            if given.takes.startswith("=") and given.value is None and at + len(given.takes) <= len(values):
                at += len(given.takes)
                yield given._replace(value=values[at - 1], end=at)
            else:
                yield given
    for end, value in enumerate(values[at:], at + 1):
        yield Given("operand", (), value, end)


def may_be_flag(value: Value) -> bool:
    word = as_word(value)
    if isinstance(word, str):
        return word.startswith("-") and word != "-"
    return not isinstance(value, Found) and word.prefix[:1] in ("", "-")


def _flags_in(program: Program, value: Value, end: int) -> list[Given] | None:
    word = as_word(value)
    if not may_be_flag(value):
        return None
    if isinstance(word, str):
        return list(_flags(program, word, end))
    # In `--message="$X"` the flag is written out. In `-m"$X"` it would take the next word if X were empty.
    flags = list(_flags(program, word.prefix, end))
    if flags and flags[-1].takes == "?" and flags[-1].value is None and len(word.prefix) == 2 and not word.splits:
        flags[-1] = flags[-1]._replace(value="")  # `-j"$N"` never takes the next word
    if not flags or not isinstance(start := flags[-1].value, str):
        return None
    return [*flags[:-1], flags[-1]._replace(value=word.model_copy(update={"prefix": start}))]


def _flags(program: Program, text: str, end: int) -> Iterator[Given]:
    name, equals, attached = text.partition("=")
    if len(text) < 2:
        return
    if program.counts and _COUNT.fullmatch(text):
        yield Given("count", (text,), None, end)
    elif text.startswith("--") or text in program.flags or program.words:
        flag = program.flag(name) or Flag((name,), "unknown")
        yield Given(flag.role, flag.names, attached if equals else None, end, flag.takes)
    else:
        yield from _cluster(program, text, end)


def _cluster(program: Program, text: str, end: int) -> Iterator[Given]:
    for letter in dict.fromkeys(text[1:]):  # a letter that comes again adds nothing
        if program.counts and letter in "0123456789":
            yield Given("count", ("-" + letter,), None, end)
            continue
        flag, attached = program.flags.get("-" + letter), text[1:].partition(letter)[2]
        # `head -5c file` counts bytes, and its `c` takes no value. `bash -oxtrace` has a `-c` among its flags.
        if flag is None or (flag.takes and ((program.counts and text[1].isdigit()) or (attached and program.detached))):
            yield from _guesses(program, text, letter + attached, end)
            return
        if flag.takes:
            yield Given(
                flag.role, flag.names, attached.removeprefix(program.joiner) if attached else None, end, flag.takes
            )
            return
        yield Given(flag.role, flag.names, None, end)


def _guesses(program: Program, text: str, rest: str, end: int) -> Iterator[Given]:
    """From an unknown letter on, the rest may be its value or further letters, or the whole word may be one flag."""
    if rest[1:]:
        yield Given("unknown", ("-" + rest[0],), rest[1:], end)
    whole, equals, attached = text.partition("=")
    letters = ("-" + letter for letter in dict.fromkeys(_LETTERS.findall(rest)[0]))
    names = (name for letter in letters for name in (program.flags.get(letter) or Flag((letter,), "")).names)
    yield Given("unknown", tuple(dict.fromkeys((whole, *names))), attached if equals else None, end)


def first_operands(program: Program, values: list[Value]) -> Iterator[int]:
    """Each place where the first operand may stand. There are several after what is not known."""
    may_be_value = False
    for given in split(program, values):
        if not given.names:
            yield given.end - 1
            if given.role == "operand" and not may_be_value:
                return
        may_be_value = given.role == "uncertain" or (given.role == "unknown" and given.value is None)


def sort_arguments(
    program: Program, values: list[Value], findings: Findings, *, flags_first: bool = False
) -> Arguments:
    """For a program whose use of files depends on them all, so what is not known is a fault."""
    arguments = Arguments()
    ended = False
    for given in split(program, values, flags_first=flags_first):
        with findings.attempt():
            if given.role == "separator":
                arguments.separator, ended = len(arguments.operands), True
            elif given.names:
                _check_flag(program, given)
                arguments.add(given.role, "" if given.value is None else given.value)
            elif given.value is not None:
                arguments.operands.append(given.value)
                if not ended:
                    ended = flags_first
                    _check_operand(program, given.value)
    return arguments


def unknown_flag(program: Program, flag: str) -> Unreadable:
    return Unreadable(f"what the flag {shown(flag)} of `{program.name}` does is not known; do without it")


def missing_value(program: Program, flag: str) -> Unreadable:
    return Unreadable(f"the flag {shown(flag)} of `{program.name}` has no value; give it one")


def _check_flag(program: Program, given: Given) -> None:
    if given.role == "unknown":
        raise unknown_flag(program, given.names[0])
    if given.role == "refused":
        flag = shown(given.names[-1])
        raise Unreadable(f"with {flag}, `{program.name}` may use files or programs that are not named; do without it")
    if given.value is not None:
        check_single(given.value)
    elif given.takes.startswith("="):
        raise missing_value(program, given.names[0])


def _check_operand(program: Program, value: Value) -> None:
    word = as_word(value)
    if not isinstance(value, Found) and not isinstance(word, str) and (word.splits or may_be_flag(value)):
        raise Unreadable(
            f"{as_written(value)} is not known until the line runs, and `{program.name}` may take it as a flag "
            "or a file; write it out"
        )


def check_single(value: Value) -> None:
    word = as_word(value)
    if isinstance(value, Unordered) or (not isinstance(word, str) and word.splits):
        raise Unreadable(f"{as_written(value)} comes from a word that may become several; put that word in quotes")
