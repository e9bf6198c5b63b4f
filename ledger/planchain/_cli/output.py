"""Printing for people and for programs. Data goes to stdout, diagnostics to stderr, and users' text stays text."""

import dataclasses
import datetime
import json
from collections.abc import Mapping
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from planchain_verifier.explain import printable

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

YES, NO, BAD_INPUT, NEEDS_APPROVAL = 0, 1, 2, 3
STATUS = {"allow": YES, "deny": NO, "ask": NEEDS_APPROVAL}
STYLE = {"allow": "green", "deny": "red", "ask": "yellow"}

# Name the parameter `as_json`, and errors are printed as JSON too.
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Location = Annotated[
    str | None,
    typer.Option(
        "--ledger", metavar="LOCATION", help="A folder or URL. Default: $PLANCHAIN_HOME, else your data folder."
    ),
]


@cache
def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def text(*parts: str | tuple[str, str]) -> "Text":
    """One line from plain or (text, style) parts, with control characters shown as escapes."""
    from rich.text import Text

    styled = ((part, "") if isinstance(part, str) else part for part in parts)
    return Text.assemble(*((printable(content, len(content)), style) for content, style in styled))


def say(*parts: str | tuple[str, str]) -> None:
    console().print(text(*parts))


def warn(message: str) -> None:
    console(stderr=True).print(text(("warning: ", "yellow"), message))


def fail(message: str, status: int, as_json: bool = False, **data: object) -> NoReturn:
    if as_json:
        print_json({"error": message} | {name: value for name, value in data.items() if value is not None})
    else:
        console(stderr=True).print(text(("error: ", "red"), message))
    raise typer.Exit(status)


def print_json(value: object) -> None:
    print(to_json(value), flush=True)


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


def done(message: str, as_json: bool, **data: object) -> None:
    """The result of a command that has one thing to say."""
    if as_json:
        print_json(data)
    else:
        say(message)
