"""Finds the subcommand that a command runs. After a word that is not known there may be several candidates."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from planchain._effects.limits import Meter, Work

from .arguments import first_operands
from .contracts import Program
from .words import Value

SUBCOMMAND = re.compile(r"[A-Za-z][\w:-]*")


class Step(NamedTuple):
    """A program or a subcommand, with the words between its name and the next subcommand."""

    program: Program
    values: list[Value]


Route = tuple[Step, ...]


def routes(program: Program, values: list[Value], meter: Meter) -> Iterator[Route]:
    if not (program.subcommands or program.levels or program.scripts):
        yield (Step(program, values),)
        return
    found = may_have_none = False
    for place in first_operands(program, values):
        meter.spend(Work.PIECES, len(values))
        word = values[place]
        if not isinstance(word, str):
            may_have_none = True
        elif program.inherits or not program.default or place == 0:  # `git stash -m drop` drops nothing
            for child in _named(program, word):
                found = True
                yield from (
                    (Step(program, values[:place]), *rest) for rest in routes(child, values[place + 1 :], meter)
                )
    if program.default and not found and not program.takes_scripts:
        found = True
        yield Step(program, []), Step(program.subcommands[program.default], values)
    if may_have_none or not found:
        yield (Step(program, values),)


def grammar(program: Program, route: Route) -> Program:
    """Whose flags the words of this step are."""
    return route[-1].program if program.inherits else program


def _named(program: Program, word: str) -> list[Program]:
    listed = program.subcommands
    if word in listed:
        return [listed[word]]
    if not SUBCOMMAND.fullmatch(word):
        return []
    if program.short_subcommands:
        start = re.sub("[A-Z]", lambda capital: "-" + capital[0].lower(), word)
        if meant := {child.name: child for name, child in listed.items() if name.startswith(start)}:
            return list(meant.values())
    if program.default:  # `pnpm dev` is `pnpm run dev`
        return _named(listed[program.default], word) if program.takes_scripts else []
    child = program.unlisted(word)
    return [replace(child, paths=(*child.paths, (word,)))] if program.scripts else [child]
