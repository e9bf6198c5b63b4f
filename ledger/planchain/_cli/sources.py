"""The options that choose what to read of a ledger or an export, and opening it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import IO, Annotated

import typer

from planchain._errors import PlanchainError
from planchain._publishing.backend import reported, sizes_of
from planchain._views.history.sources import ExportSource, LiveSource, Source
from planchain_verifier.log import Trust

from .inputs import read_checkpoints, read_trust
from .locations import open_ledger
from .output import note, progress_bar, warn

ExportFile = Annotated[Path | None, typer.Option("--export", metavar="FILE", help="Read an export, not a ledger.")]
TrustFile = Annotated[Path | None, typer.Option("--trust", metavar="FILE", help="Audit first, under these keys.")]
Checkpoints = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Audit first: the log must extend this checkpoint. Repeatable."),
]
During = Annotated[str | None, typer.Option(metavar="PERIOD", help='Such as "last month", 2030-01 or yesterday.')]
AgentOption = Annotated[str | None, typer.Option(help="An agent's id, such as PR-42/tester, or its name.")]
RunOption = Annotated[str | None, typer.Option("--run", help="Only this run.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2h, yesterday or 2030-01-31 14:00.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="A date alone includes that day.")]


@contextmanager
def open_source(
    location: str | None,
    export: Path | None,
    trust: Path | None,
    checkpoints: list[Path] | None,
    run: str | None = None,
    *,
    for_page: bool = False,
) -> Iterator[Source]:
    """A page states the audit's result, so for one there is always an audit, and a failed one is no reason to stop."""
    if checkpoints and export and not trust:
        raise PlanchainError("--checkpoint needs --trust FILE, whose keys must have signed it")
    keys, notes = read_trust(trust) if trust else None, read_checkpoints(checkpoints)
    with _source(location, export, keys, notes, run, audited=for_page or bool(notes)) as source:
        assurance = source.assurance
        if not for_page:
            raise_fault(source)
        if assurance.status == "unverified":
            warn(assurance.sentence)
        elif assurance.audit:
            note(f"Audit passed. {assurance.sentence}")
            for caveat in assurance.audit.unchecked.values():
                note(f"Not checked: {caveat}")
        yield source


@contextmanager
def _source(
    location: str | None, export: Path | None, trust: Trust | None, notes: list[str], run: str | None, *, audited: bool
) -> Iterator[Source]:
    """What is audited is a private copy, so that nobody can change it between the audit and the reading."""

    if export is not None:
        if location is not None:
            raise PlanchainError("give --ledger or --export, not both")
        with export.open("rb") as file:
            if trust is None and file.seekable():
                yield ExportSource(file, None)
                return
            with TemporaryFile() as copy:
                copyfileobj(file, copy)
                yield _audited(copy, trust, notes, own_keys=False)
        return
    with open_ledger(location) as ledger:
        if trust is None and not audited:
            yield LiveSource(ledger._backend)
            return
        with TemporaryFile() as copy:
            chunks = ledger._backend.export(run, sizes_of(notes, ledger._backend) if run else ())
            with progress_bar("Exporting", None) as bar:
                copy.writelines(reported(chunks, partial(bar, None)) if bar else chunks)
            yield _audited(copy, trust or ledger._backend.trust(), notes, own_keys=trust is None)


def _audited(copy: IO[bytes], trust: Trust | None, notes: list[str], *, own_keys: bool) -> ExportSource:
    with progress_bar("Verifying", copy.tell()) as bar:
        return ExportSource(copy, trust, own_keys=own_keys, checkpoints=notes, verifying=bar)


@contextmanager
def showing_progress(source: Source) -> Iterator[None]:
    """For a command that prints nothing until it has read everything."""
    with progress_bar("Reading", source.assurance.audit.size if source.assurance.audit else None) as bar:
        source.progress = bar and (lambda index: bar(index, index))
        yield


def raise_fault(source: Source) -> None:
    if fault := source.assurance.fault:
        raise PlanchainError(fault.cause) if fault.code == "not_an_export" else fault
