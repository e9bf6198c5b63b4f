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

Host = Annotated[str, typer.Option(help="The address to listen on.")]
Port = Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")]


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
    except UnicodeError:
        raise PlanchainError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def output_file(path: Path) -> Path:
    """Where to write. The file is put in place by renaming, which would destroy a device, a key or a ledger."""
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise PlanchainError(f"cannot write {path}: name an ordinary file")
    if not path.parent.is_dir():
        raise PlanchainError(f"cannot write {path}: there is no folder {path.parent}")
    real = Path(os.path.realpath(path)) if path.is_symlink() else path
    if re.fullmatch(r"ledger\.(db(-wal|-shm|-journal)?|lock)", real.name):
        raise PlanchainError(f"{path} is named as part of the ledger itself")
    if real.exists():
        with real.open("rb") as file:
            if re.search(rb"(?m)^-----BEGIN [A-Z ]*PRIVATE KEY", file.read(256)):
                raise PlanchainError(f"{path} is a private key, which would be lost; name another file")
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
        raise PlanchainError(f"{what} must be valid JSON: {error}") from None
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


def labels(given: list[str] | None) -> dict[str, str]:
    return pairs("--context", given)
