"""Words of a restricted command that are almost a program, a subcommand or a flag, and so would restrict nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence

from planchain._effects.shell.contracts import Program, contract_of, known_programs
from planchain_schemas.records import RULES_VERSION
from planchain_schemas.scope import Rule, Scope, ShellRule

from .node import code
from .slips import Slip, restrictions
from .spelling import TRUSTED, Ranked, is_slip, spelled

_LONG_NAME = 6
_LONG_FLAG = 5  # a shorter word may well be a cluster of letters


def command_slips(scope: Scope) -> Iterator[Slip]:
    restricted = [(keys, rule) for keys, rules in restrictions(scope) for rule in _commands(rules)]
    if not restricted:
        return
    programs = Ranked()
    allowed = (name for rule in _commands(scope.allow) for name in _names(rule.words[0]))
    for name in (*allowed, *(name for name in known_programs() if len(name) >= _LONG_NAME)):
        programs.add(name, TRUSTED)
    for keys, rule in restricted:
        for name in _names(rule.words[0]):
            program = contract_of(name, RULES_VERSION)
            found = _of_words([program], rule.words[1:]) if program else ()
            for written, meant, what in dict.fromkeys((*_of_program(name, programs), *found)):
                hint = f"did you mean {code(meant)}? If it is another {what}, write {code('{' + written + '}')}"
                yield Slip(keys, rule.line, written, f"{code(written)} is not a known {what}", hint)


def _of_program(name: str, programs: Ranked) -> Iterator[tuple[str, str, str]]:
    """Many real programs differ at one end, as `pip` and `pipx` do, so only a slip within a long name counts."""
    for meant in () if name in programs.ranks else programs.near(name):
        within = len(meant) >= _LONG_NAME and (name[0], name[-1]) == (meant[0], meant[-1])
        if (within or sorted(name) == sorted(meant)) and name.lower() != meant.lower():
            yield name, meant, "program"


def _of_words(route: list[Program], words: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    last = route[-1]
    if words and last.subcommands and not last.takes_scripts:
        for name in _names(words[0]):
            if name in last.subcommands:
                yield from _of_words([*route, last.subcommands[name]], words[1:])
            elif name.startswith("-"):
                yield from _of_flag(name, route)
            else:
                yield from _nearest(name, last.subcommands, "subcommand")
        return
    for word in words:
        if word == "--" or (last.acts == "launch" and not word.startswith("-")):
            return  # the rest is for another program
        for name in _names(word):
            yield from _of_flag(name, route)


def _of_flag(word: str, route: list[Program]) -> Iterator[tuple[str, str, str]]:
    name = word.partition("=")[0]
    is_known = any(name in program.flags or (program.words and program.flag(name)) for program in route)
    if name.startswith("-") and len(name) >= _LONG_FLAG and not is_known:
        yield from _nearest(name, (flag for program in route for flag in program.flags), "flag")


def _nearest(name: str, known: Iterable[str], what: str) -> list[tuple[str, str, str]]:
    return [(name, meant, what) for meant in known if is_slip(name, meant)][:1]


def _commands(rules: Iterable[Rule]) -> list[ShellRule]:
    return [rule for rule in rules if isinstance(rule, ShellRule)]


def _names(word: str) -> list[str]:
    """Braces around a name say that it is meant as written."""
    return [] if re.search(r"\{[^,]*\}", word) else list(filter(None, spelled(word)))
