"""What a command means, in the form against which the verifier holds restrictions."""

import re
from collections.abc import Iterator
from itertools import pairwise

from planchain_schemas.effects import CommandArgument, Meaning, Unknown, Word

from .arguments import Given, may_be_flag, split
from .contracts import Program, Words
from .routes import SUBCOMMAND, Route, Step, grammar
from .words import Value, as_word

_UNKNOWN_PROGRAM = Program("", abbreviates=True)
_RUNS_A_COMMAND = ("wrap", "xargs", "shell", "launch", "repeat", "parallel")


def unknown_route(values: list[Value]) -> Route:
    return (Step(_UNKNOWN_PROGRAM, values),)


def meanings_of(name: str, route: Route) -> Iterator[Meaning]:
    first, last = route[0].program, route[-1].program
    arguments: list[CommandArgument] = []
    for program, values in route:
        arguments += _passed_on(values) if last is _UNKNOWN_PROGRAM else _arguments(grammar(program, route), values)
    implied, other_paths = _implied(last, arguments)
    paths = (*last.paths, *other_paths)
    meaning = Meaning(
        programs=_names(name, first),
        subcommands=tuple(filter(None, paths)),
        arguments=(*arguments, *implied, *_unnamed(last, route)),
        namesakes=_namesakes(route, paths),
    )
    yield meaning
    for depth, (program, _) in enumerate(route):
        if program.same_as:
            other, *above = program.same_as.split()
            subcommands = tuple(filter(None, ((*above, *path[depth:]) for path in paths)))
            yield meaning.model_copy(update={"programs": (other,), "subcommands": subcommands})


def _names(name: str, program: Program) -> Words:
    """`pip3.12` is also `pip3` and `pip`, and `pip` may be `pip3`."""
    if not program.versioned:
        return (name,)
    major = name.lower().rpartition(program.name)[2].partition(".")[0] or "3"
    return tuple(dict.fromkeys((name, program.name, program.name + major)))


def plain_words(words: tuple[Word, ...], route: Route) -> tuple[Word, ...]:
    """The command without the harmless flags before its subcommand. Empty if it has none, or has others too."""
    (program, before), *rest = route
    if not rest or not before or not all(isinstance(value, str) for value in before):
        return ()
    moved: list[Word] = []
    start = 0
    for given in split(program, before):
        if given.role not in ("harmless", "directory", "trailing"):
            return ()
        moved += words[1 + start : 1 + given.end] if given.role == "trailing" else ()
        start = given.end
    return (words[0], *words[1 + len(before) :], *moved)


def _arguments(program: Program, values: list[Value]) -> Iterator[CommandArgument]:
    is_exact = program.acts not in ("", "any", *_RUNS_A_COMMAND)  # all its flags are known, and it passes none on
    givens = list(split(program, values, flags_first=program.acts in _RUNS_A_COMMAND))
    for place, given in enumerate(givens):
        if not given.names:
            yield from _operand(program, given)
        else:
            following = givens[place + 1] if place + 1 < len(givens) else None
            yield from _flag(program, given, following.value if following and not following.names else None)
        if is_exact or program is _UNKNOWN_PROGRAM:
            continue
        if given.role in ("separator", "module") or (not given.names and program.acts in _RUNS_A_COMMAND):
            yield from _passed_on(values[given.end :])
            return
        if given.names and given.value is values[given.end - 1] and may_be_flag(values[given.end - 1]):
            yield from _arguments(
                program, values[given.end - 1 : given.end]
            )  # help may not say that a value is optional


def _passed_on(values: list[Value]) -> Iterator[CommandArgument]:
    """Words for another program, whose flags are not known."""
    start = 0
    for end in [*(place for place, value in enumerate(values) if value == "--"), len(values)]:
        yield from _arguments(_UNKNOWN_PROGRAM, values[start : end + 1])
        start = end + 1


def _flag(program: Program, given: Given, following: Value | None) -> Iterator[CommandArgument]:
    names, is_unknown = given.names, given.role == "unknown"
    if program.words:
        names = tuple(dashes + name.lstrip("-") for name in names for dashes in ("-", "--"))
    value = following if is_unknown and given.value is None else given.value
    if given.role == "number" and isinstance(value, Unknown) and not value.splits:
        value = None
    flag = CommandArgument(
        names=names,
        value=None if value is None else as_word(value),
        optional=value is not None and not given.takes.startswith("="),
        abbreviated=is_unknown and program.abbreviates and names[0].startswith("--"),
    )
    yield flag
    if given.role == "method" and isinstance(value, str) and value != value.upper():
        yield flag.model_copy(update={"value": value.upper()})


def _operand(program: Program, given: Given) -> Iterator[CommandArgument]:
    word = as_word("" if given.value is None else given.value)
    if isinstance(word, Unknown):  # `-r$X` may be `-rf`, and so `-f`
        yield CommandArgument(value=word.model_copy(update={"prefix": ""}) if word.prefix[:1] == "-" else word)
        word = word.prefix
    else:
        parts = filter(None, re.split(program.parts, word) if program.parts else ())
        names = dict.fromkeys([word, *(name for part in parts for name in program.spellings(part))])
        yield from (CommandArgument(value=name) for name in names)
    if word[:1] in program.marks:
        yield _named(program, program.marks[word[:1]])


def _named(program: Program, flag: str) -> CommandArgument:
    return CommandArgument(names=program.flags[flag].names)


def _implied(program: Program, arguments: list[CommandArgument]) -> tuple[list[CommandArgument], list[Words]]:
    """The flags and subcommands that the given flags amount to."""
    given = {"", *(name for argument in arguments for name in argument.names)}
    meant = [target for flag, target in program.implies.items() if flag in given]
    for flag, together in program.equal.items():
        if flag in given:
            meant += together.split()
        elif given.issuperset(together.split()):
            meant.append(flag)
    flags = []
    for name, _, value in (target.partition("=") for target in meant if target.startswith("-")):
        if not value or name not in given:
            flags.append(CommandArgument(names=program.flags[name].names, value=value or None))
            given.add(name)
    return flags, [(target,) for target in meant if not target.startswith("-")]


def _unnamed(program: Program, route: Route) -> list[CommandArgument]:
    """A bare `git push` may be `git push origin main`. These have a name, so that none is taken for a flag."""
    if not program.defaults:
        return []
    operands = [given.value for given in split(grammar(program, route), route[-1].values) if not given.names]
    vague = any(isinstance(value, str) and re.fullmatch(program.vague, value) for value in operands)
    unknown = CommandArgument(names=("(unnamed)",), value=Unknown(text="(its default)", is_default=True))
    return [unknown] * max(program.defaults - len(operands), vague)


def _namesakes(route: Route, paths: tuple[Words, ...]) -> Words:
    if route[-1].program.acts in _RUNS_A_COMMAND:
        return ()
    words = {value for _, values in route for value in values if isinstance(value, str)}.union(*paths)
    found: set[str] = set()
    for (parent, _), (child, _) in pairwise(route):
        chosen = {name for name, listed in parent.subcommands.items() if listed is child}
        if parent.takes_scripts:
            found |= set(filter(SUBCOMMAND.fullmatch, words)) - {path[-1] for path in child.paths}
        elif chosen:  # an alias or a plugin may do anything with its words
            found |= words.intersection(parent.subcommands) - chosen
    return tuple(sorted(found))
