"""Builtins that move the shell, run other commands or change how later ones are read."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise

from planchain._effects.findings import Unreadable, shown
from planchain._effects.resolve import absolute, tidy
from planchain_schemas.effects import Word

from .invocation import Context, Outcome, Runner, Site, Spot, union
from .words import ASSIGNMENT, Value, as_word, as_written, known, may_be

# These change where `cd`, `~` and globs lead, what a program with a contract does, or run their value as code.
_STEERING = re.compile(
    r"BASH\w*|CDPATH|CURL_HOME|DIRSTACK|ENV|EXECIGNORE|GLOBIGNORE|GLOBSORT|GREP_OPTIONS|HIST(CMD|FILE)|HOME|IFS|LINENO"
    r"|GIT_(CONFIG\w*|ICASE_PATHSPECS|WORK_TREE)"
    r"|MAILCHECK|OLDPWD|OPTIND|POSIXLY_CORRECT|PROMPT_COMMAND|PS[0-4]|PWD|RIPGREP_CONFIG_PATH|S?RANDOM|SECONDS"
    r"|SHELLOPTS|(SYSTEM_)?WGETRC|ZDOTDIR|_POSIX2_VERSION|cdpath"
)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_HARMLESS_FLAGS = re.compile(r"[-+][aeEuvx]*(o?)")
_HARMLESS_OPTIONS = ("allexport", "errexit", "errtrace", "nounset", "pipefail", "verbose", "xtrace")
_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_NUMBER = re.compile(r"[0-9]{1,9}")
_STORING_FORMAT = re.compile(r"%[^a-zA-Z%]*[hjlLtz]*n")
# They define commands, run text later, or evaluate array subscripts, which may hold substitutions.
_NOT_UNDERSTOOD = """alias bind compgen complete declare dirs enable fc getopts hash history let local logout mapfile
read readarray readonly return shopt trap typeset"""


def check_variables(assignments: Iterable[Word]) -> None:
    for word in assignments:
        _check_name((word if isinstance(word, str) else word.prefix).partition("=")[0].removesuffix("+"))


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise Unreadable(f"{shown(name)} is not a plain variable name; write `NAME=value`")
    if _STEERING.fullmatch(name):
        raise Unreadable(f"setting {name} changes how the rest of the line is read; do without it")


def check_shell_option(value: Value) -> None:
    if value not in _HARMLESS_OPTIONS:
        raise Unreadable(f"the shell option {as_written(value)} may change how the line is read; do without it")


def _cd(values: list[Value], context: Context, runner: Runner) -> Outcome:
    physical = values[:1] == ["-P"]
    values = values[1:] if values[:1] in (["-P"], ["-L"], ["--"]) else values
    target = _directory(values) if values else context.home
    spots = []
    for spot in context.spots:
        text = spot.previous if target == "-" else target
        if text is None:
            raise Unreadable("where this `cd` leads is not known; name the directory")
        for directory in _destinations(text, spot, runner, physical=physical):
            spots.append(Spot(directory, spot.directory, spot.stack))
    return Outcome(union(spots), context.spots)


def _pushd(values: list[Value], context: Context, runner: Runner) -> Outcome:
    target = _directory(values)
    if target.startswith(("+", "-")):
        raise Unreadable("this `pushd` is not understood; name one directory")
    spots = (
        Spot(directory, spot.directory, (*spot.stack, spot.directory))
        for spot in context.spots
        for directory in _destinations(target, spot, runner, physical=False)
    )
    return Outcome(union(spots), context.spots)


def _popd(values: list[Value], context: Context, runner: Runner) -> Outcome:
    if values or not all(spot.stack for spot in context.spots):
        raise Unreadable("where this `popd` leads is not known; use `cd`, or join it to its `pushd` with `&&`")
    spots = (Spot(spot.stack[-1], spot.directory, spot.stack[:-1]) for spot in context.spots)
    return Outcome(union(spots), context.spots)


def _directory(values: list[Value]) -> str:
    text = known(values[0], "the directory") if len(values) == 1 else None
    if text is None or (text.startswith("-") and text != "-"):
        raise Unreadable("this change of directory is not understood; name exactly one directory")
    return text


def _destinations(text: str, spot: Spot, runner: Runner, *, physical: bool) -> list[str]:
    """bash drops `link/..` from the name first, and follows the link only if that fails."""
    files = runner.files
    path = absolute(text, spot.directory)
    real, logical = files.locate(path).real, files.locate(tidy(path)).real
    files.changes.enter(real)
    files.changes.enter(logical)
    return [real] if physical else [tidy(path)] if real == logical else [tidy(path), real]


def _exit(values: list[Value], context: Context, runner: Runner) -> Outcome:
    status = values[0] if len(values) == 1 else None
    is_number = isinstance(status, str) and _NUMBER.fullmatch(status)
    if not (isinstance(status, str) and is_number and int(status) % 256):
        runner.may_have_ended = True
    return Outcome((), ()) if is_number or not values else context.unmoved


def _exec(values: list[Value], context: Context, runner: Runner) -> Outcome:
    if values:
        runner.run(_without_flags("exec", values), replace(context, builtins=False))
        runner.may_have_ended = True
    return context.unmoved


def _command(values: list[Value], context: Context, runner: Runner) -> Outcome:
    if not values or values[0] in ("-v", "-V"):
        return context.unmoved
    return runner.run(_without_flags("command", values), context)


def _without_flags(name: str, values: list[Value]) -> list[Value]:
    if isinstance(values[0], str) and values[0].startswith("-"):
        raise Unreadable(f"what the flag {shown(values[0])} of `{name}` does is not known; do without it")
    return values


def _eval(values: list[Value], context: Context, runner: Runner) -> Outcome:
    if not values:
        return context.unmoved
    return runner.script(" ".join(known(value, "the text") for value in _without_flags("eval", values)), context)


def _source(values: list[Value], context: Context, runner: Runner) -> Outcome:
    """Like an interpreter: whoever allows it allows what the file does."""
    runner.may_have_ended = True
    for value in values and _without_flags("source", values)[:1]:
        for directory in context.directories:
            runner.files.use("read", Site(runner.files, directory).path(value))
        runner.launch(values, context)
    return context.unmoved


def _export(values: list[Value]) -> None:
    for word in map(as_word, values):
        if not isinstance(word, str) and (word.splits or not ASSIGNMENT.match(word.prefix)):
            known(word, "the variable")
        if word not in ("-n", "-p"):
            check_variables([word])


def _unset(values: list[Value]) -> None:
    for value in values:
        if value not in ("-f", "-v"):
            _check_name(known(value, "the variable"))


def _set(values: list[Value]) -> None:
    rest = iter(values)
    for value in rest:
        flags = _HARMLESS_FLAGS.fullmatch(known(value, "the shell option"))
        if not flags or flags[1]:
            check_shell_option(next(rest, "pipefail") if flags else value)


def _test(values: list[Value]) -> None:
    """`-v 'a[$(…)]'` runs the substitution."""
    for word in map(as_word, values):
        if not isinstance(word, str) and word.splits:
            raise Unreadable(f"{shown(word.text)} may become any test, and some run commands; put it in quotes")
    for value, following in pairwise(values):
        if may_be(value, "-v") and "[" in known(following, "the variable"):
            raise Unreadable("testing an array element can run commands; test a plain variable")


def _condition(values: list[Value]) -> None:
    """`[[ a -eq b ]]` evaluates both sides as arithmetic."""
    if values[-1:] != ["]]"]:
        raise Unreadable("this `[[ … ]]` is not understood; use `[ … ]`")
    for index, value in enumerate(values):
        if value in ("-v", "=~"):
            raise Unreadable(f"`[[ … {value} … ]]` is not understood; use `[ … ]` or `grep`")
        sides = [*values[max(index - 1, 0) : index], *values[index + 1 : index + 2]] if value in _COMPARISONS else []
        if not all(_is_number(as_word(side)) for side in sides):
            raise Unreadable(f"`[[ … {value} … ]]` can run commands hidden in its operands; use `[ … ]`")


def _is_number(word: Word) -> bool:
    return _NUMBER.fullmatch(word) is not None if isinstance(word, str) else word.text in ("$?", '"$?"')


def _printf(values: list[Value]) -> None:
    values = values[1:] if values[:1] == ["--"] else values
    if len(values) > 1 or not all(isinstance(word, str) or not word.splits for word in map(as_word, values)):
        template = known(values[0], "the format")
        if template.startswith("-v") or _STORING_FORMAT.search(template):
            raise Unreadable("this `printf` sets a variable; write `NAME=value`")


def _no_flags_but_listing(values: list[Value]) -> None:
    """`wait -p` assigns to a variable, and `jobs -x` runs a command."""
    for value in values:
        word = as_word(value)
        is_job = word.text in ("$!", '"$!"') if not isinstance(word, str) else not word.startswith("-")
        if not is_job and value not in ("-l", "-n"):
            raise Unreadable(f"{as_written(value)} is not understood here; give a job's number or nothing")


def _not_understood(name: str) -> Callable[[list[Value]], None]:
    def refuse(values: list[Value]) -> None:
        raise Unreadable(f"the builtin `{name}` can run or redefine commands; write the commands out without it")

    return refuse


MOVING: dict[str, Callable[[list[Value], Context, Runner], Outcome]] = {
    "cd": _cd,
    "pushd": _pushd,
    "popd": _popd,
    "exit": _exit,
    "exec": _exec,
    "command": _command,
    "builtin": _command,
    "eval": _eval,
    "source": _source,
    ".": _source,
}
CHECKED: dict[str, Callable[[list[Value]], None]] = {
    "export": _export,
    "unset": _unset,
    "set": _set,
    "test": _test,
    "[": _test,
    "[[": _condition,
    "printf": _printf,
    "wait": _no_flags_but_listing,
    "jobs": _no_flags_but_listing,
    **{name: _not_understood(name) for name in _NOT_UNDERSTOOD.split()},
}
