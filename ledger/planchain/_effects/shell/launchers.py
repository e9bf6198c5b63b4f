"""Programs that start a command among their words, as `uv run`, `python -m` and `watch` do.

Whoever allows one allows what it starts. Restrictions hold for that command all the same.
"""

import re
from dataclasses import replace
from itertools import takewhile

from planchain._effects.findings import Unreadable
from planchain_schemas.effects import Unknown

from .arguments import first_operands, split
from .contracts import Program
from .invocation import Context, Runner, Site
from .named_files import name_files, use_loosely
from .words import Value, as_word

_AFTER_A_NAME = re.compile(r"(?<=[^/])(\.__main__|[@=\[][^/]*)\Z")  # as in `ruff@0.9`
_SHELL_SYNTAX = re.compile(r"[\s;&|<>$`'\"]")


def launch(program: Program, values: list[Value], site: Site, context: Context, runner: Runner) -> None:
    firsts = first_operands(program, values)
    starts = [start for first in firsts for start in {first, first + program.own} if start < len(values)]
    starts.sort()
    commands = [values[start:] for start in starts]
    own = values[: starts[-1] + 1 + program.own] if starts else values
    for given in split(program, own):
        if given.role in ("module", "inline") and given.value is not None:
            commands = [values[start:] for start in starts if start < given.end]
            commands += [[given.value, *values[given.end :]]] if given.role == "module" else []
            own = values[: given.end] if given.role == "module" else values
            break
    use_loosely(program, own, site, context, runner)
    for first, *rest in commands:
        if program.acts == "launch":
            runner.launch([_AFTER_A_NAME.sub("", first) if isinstance(first, str) else first, *rest], context)
        elif program.acts == "parallel":
            name_files(rest, site, context)
            _repeat(_for_each_input([first, *rest]), context, runner)
        else:
            _repeat([first, *rest], context, runner)
    if program.acts == "parallel" and not commands:
        _for_each_input([])


def _for_each_input(values: list[Value]) -> list[Value]:
    command = list(takewhile(lambda value: not (isinstance(value, str) and value.startswith(":::")), values))
    if not command:
        raise Unreadable("`parallel` would run whatever it is given; name the command")
    return [*(with_input(value, "{}") for value in command), Unknown(text="(the input of parallel)", splits=True)]


def _repeat(command: list[Value], context: Context, runner: Runner) -> None:
    """Some of these programs run the words, and some join them into a line for a shell."""
    context = replace(context, possible=True)
    words = [word if isinstance(word, str) else "$UNKNOWN" for word in map(as_word, command)]
    if not isinstance(command[0], str) or not _SHELL_SYNTAX.search(command[0]):
        run_repeatedly(command, context, runner)
    if any(isinstance(value, str) and _SHELL_SYNTAX.search(value) for value in command):
        with runner.files.changes.overlapping():
            runner.script(" ".join(words), replace(context, vouched=False, repeats=True, builtins=True))


def with_input(value: Value, marker: str) -> Value:
    word = as_word(value)
    if not isinstance(word, str):
        return Unknown(text=word.text, splits=word.splits)
    if marker not in word:
        return word
    return Unknown(text=word[:200], prefix=word.partition(marker)[0], suffix=word.split(marker)[-1])


def run_repeatedly(command: list[Value], context: Context, runner: Runner) -> None:
    with runner.files.changes.overlapping():
        runner.run(command, replace(context, vouched=False, repeats=True, builtins=False, piped=False, heredoc=None))
