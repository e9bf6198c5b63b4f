"""Reading what a person types or pipes in."""

import json
import os
import re
import sys
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from planchain._errors import PlanchainError
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid, Trust, unsafe_read_checkpoint

_STARTS = {
    "answer": rb'\{\s*"format": "planchain answer',
    "backup": rb"SQLite format 3",
    "export": rb"planchain export",
    "page": rb"(?i)<!doctype html",
    "question": rb'\{\s*"format": "planchain question',
    "receipt": rb"[\x80-\xbf]",  # a CBOR array or map, as no text begins
}

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")]
Params = Annotated[
    list[str] | None, typer.Option("--param", metavar="NAME=VALUE", help="The value of one of the plan's `params`.")
]
Subject = Annotated[str | None, typer.Option(metavar="ID", help="Whom the run concerns, for `erase --subject`.")]


def read_trust(path: Path) -> Trust:

    try:
        return Trust.parse(_read_text(path))
    except Malformed as error:
        raise PlanchainError(f"{path}: {error}") from None


def read_checkpoints(paths: list[Path] | None) -> list[str]:
    """A file that is no checkpoint at all is bad input, and must not read as a failed audit."""

    notes = []
    for path in paths or ():
        notes.append(_read_text(path).strip() + "\n")
        try:
            unsafe_read_checkpoint(notes[-1])
        except Invalid as error:
            raise PlanchainError(f"{path} is not a file from `planchain checkpoint`: {error.cause}") from None
    return notes


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        if re.match(_STARTS["export"], error.object):
            raise PlanchainError(f"{path} is an export, where a trust file or a checkpoint belongs") from None
        raise PlanchainError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def output_file(path: Path, kind: str) -> Path:
    """Where to write. Only a file of the same kind is replaced: a slip must not cost a plan, a key or a backup."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise PlanchainError(f"cannot write {path}: name an ordinary file")
    if not path.parent.is_dir():
        raise PlanchainError(f"cannot write {path}: there is no folder {path.parent}")
    real = Path(os.path.realpath(path)) if path.is_symlink() else path
    if re.fullmatch(r"ledger\.(db(-wal|-shm|-journal)?|lock)", real.name):
        raise PlanchainError(f"{path} is named as part of the ledger itself")
    if real.exists():
        with real.open("rb") as file:
            start = file.read(256)
        if start and not re.match(_STARTS[kind], start):
            what = "a private key" if b"PRIVATE KEY" in start else f"no {kind}"
            raise PlanchainError(f"this would overwrite {path}, which is {what}; name another file, or delete it")
    return real


def json_object(source: str, what: str) -> dict[str, Any]:
    """`-` reads standard input. Numbers stay exact, and a repeated key is refused: tools disagree on which wins."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(members := dict(pairs)) < len(pairs):
            raise ValueError("a key appears twice")
        return members

    text = sys.stdin.buffer.read().decode("utf-8-sig") if source == "-" else source
    try:
        value = json.loads(text, parse_float=Decimal, object_pairs_hook=without_repeats)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise PlanchainError(f"""{what} must be valid JSON, such as '{{"order": 7}}': {error}""") from None
    if not isinstance(value, dict):
        raise PlanchainError(f'{what} must be a JSON object, such as {{"order": 7}}')
    return value


def plan_source(source: str) -> str | dict[str, Any]:
    """A plan's file, or the plan itself as JSON."""
    return json_object(source, "the plan") if source == "-" or source.lstrip().startswith("{") else source


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    if odd := [pair for pair in given or () if "=" not in pair]:
        raise PlanchainError(f"{option} takes NAME=VALUE, not {odd[0]!r}")
    return dict(pair.split("=", 1) for pair in given or ())


def param_texts(given: list[str] | None) -> dict[str, str]:
    if len(texts := pairs("--param", given)) < len(given or ()):
        raise PlanchainError("--param gives one parameter twice")
    return texts


def labels(given: list[str] | None) -> dict[str, str]:
    return pairs("--context", given)
