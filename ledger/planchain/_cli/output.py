"""Printing for people and for programs. Data goes to stdout, diagnostics to stderr, and users' text stays text."""

import contextlib
import dataclasses
import datetime
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from typing import NoReturn

import typer
from rich.console import Console
from rich.text import Text

from planchain_verifier.explain import printable

YES, NO, BAD_INPUT, NEEDS_APPROVAL = 0, 1, 2, 3
STATUS = {"allow": YES, "deny": NO, "ask": NEEDS_APPROVAL}

# Each command states its result for people, with `say`, and for programs, with `emit`. `--json` picks which is printed.
AS_JSON = ContextVar("as_json", default=False)
wants_json = AS_JSON.get


@cache
def console(*, stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def _print(parts: Iterable[str | tuple[str, str]], *, stderr: bool = False) -> None:
    """One line from plain or (text, style) parts, with control characters shown as escapes."""
    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    line, out = [(printable(content, len(content)), style) for content, style in styled], console(stderr=stderr)
    if out.is_terminal:
        out.print(Text.assemble(*line))
    else:  # styling is slow, so a pipe is spared it
        print("".join(content for content, _ in line), file=out.file, flush=True)


def say(*parts: str | tuple[str, str]) -> None:
    say_lines([parts])


def say_lines(lines: Iterable[Iterable[str | tuple[str, str]]]) -> None:
    if not wants_json():
        for line in lines:
            _print(line)


def confirm(lines: Iterable[Iterable[str | tuple[str, str]]], question: str, *, yes: bool) -> None:
    """Show what is about to be signed. A person at a terminal is asked, whatever form the result is to take."""
    asks = not yes and sys.stdin.isatty()
    for line in lines if asks or not wants_json() else ():
        _print(line, stderr=wants_json())
    if asks and not typer.confirm(question, err=wants_json()):
        fail("nothing was signed", NO, code="rejected")


def emit(value: object) -> None:
    if wants_json():
        print(to_json(value), flush=True)


def done(message: str, /, **data: object) -> None:
    """The result of a command that has one thing to say."""
    emit(data)
    say(message)


def print_file(content: str, /, **data: object) -> None:
    """A result that is a file's content, and so is printed as UTF-8 whatever the terminal's encoding."""
    emit(data)
    if not wants_json():
        typer.echo(content.encode(), nl=False)


def note(message: str) -> None:
    _print([(message, "dim")], stderr=True)


def warn(message: str) -> None:
    _print([("warning: ", "yellow"), message], stderr=True)


def fail(message: str, status: int, **data: object) -> NoReturn:
    emit({"error": message} | {name: value for name, value in data.items() if value is not None})
    if not wants_json():
        _print([("error: ", "red"), message], stderr=True)
    raise typer.Exit(status)


def to_json(value: object) -> str:
    """One ASCII line. The json module would round a decimal, or quote it."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{json.dumps(str(key))}: {to_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(to_json, value)) + "]"
    if isinstance(value, Decimal):
        return str(value)
    if isinstance(value, datetime.date):
        value = value.isoformat()
    return json.dumps(value.hex() if isinstance(value, bytes) else value).replace("\x7f", "\\u007f")


@contextlib.contextmanager
def progress_bar(size: int) -> Iterator[Callable[[int, int], object] | None]:
    if not console(stderr=True).is_terminal:
        yield None
        return
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("Verifying", total=size or None)
        yield lambda entries, read: bar.update(task, completed=read, description=f"Verifying entry {entries:,}")
