"""Printing for people and for programs. Data goes to stdout, diagnostics to stderr, and users' text stays text."""

import codecs
import contextlib
import csv
import dataclasses
import datetime
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from decimal import Decimal
from functools import cache
from typing import NoReturn, TextIO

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
        (text := Text.assemble(*line)).highlight_regex(r"[^\S ]", "underline")  # a no-break space is not a space
        out.print(text)
    else:  # styling is slow, so a pipe is spared it
        print("".join(content for content, _ in line), file=out.file, flush=True)


def say(*parts: str | tuple[str, str]) -> None:
    say_lines([parts])


def say_lines(lines: Iterable[Iterable[str | tuple[str, str]]]) -> None:
    if not wants_json():
        for line in lines:
            _print(line)


def confirm(
    lines: Iterable[Iterable[str | tuple[str, str]]], question: str, *, yes: bool, reads_pipe: bool = True
) -> None:
    """Show what is about to be signed, and ask whoever is there, whatever form the result is to take.

    That is the person at the terminal, even if the input comes from elsewhere, and otherwise whoever writes the input.
    With no terminal and no input at all, a script is at work.
    """
    at_terminal = not yes and (sys.stdin.isatty() or (reads_pipe and sys.stderr.isatty()))
    for line in lines if at_terminal or not wants_json() else ():
        _print(line, stderr=wants_json())
    if at_terminal:
        with contextlib.ExitStack() as stack:
            keyboard = sys.stdin if sys.stdin.isatty() else stack.enter_context(open(os.ttyname(sys.stderr.fileno())))
            reply = _reply(question, keyboard) or "no"
    else:
        reply = _reply(question, sys.stdin) if reads_pipe and not yes else ""
    if reply and reply.strip().lower() not in ("y", "yes"):
        fail("nothing was signed" + "; a script can pass --yes" * (not at_terminal), NO, code="rejected")


def _reply(question: str, source: TextIO) -> str:
    """Empty at the end of the input."""
    typer.echo(f"{question} [y/N]: ", nl=not source.isatty(), err=wants_json() or not sys.stdin.isatty())
    return source.readline(1000)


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


def print_csv(rows: Iterable[Iterable[object]]) -> None:
    """As UTF-8, whatever the terminal's encoding. Only numbers go without quotes."""
    writer = csv.writer(codecs.getwriter("utf-8")(sys.stdout.buffer), quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows(rows)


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


_LONG_WORK = 256  # entries; for fewer, a bar would only flicker


@contextlib.contextmanager
def progress_bar(verb: str, total: int | None) -> Iterator[Callable[[int | None, int], object] | None]:
    """At a terminal, what to call with the entries so far, if known, and with how much of `total` is done.

    With no count of entries, that is in bytes.
    """
    if not console(stderr=True).is_terminal:
        yield None
        return
    from rich.progress import Progress

    bar = Progress(console=console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(verb, total=total or None)

    def show(entries: int | None, done: int) -> None:
        place = f"{done / 1e6:,.0f} MB" if entries is None else f"entry {entries:,}"
        bar.update(task, completed=done, description=f"{verb}: {place}")
        if entries is None or entries >= _LONG_WORK:
            bar.start()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
