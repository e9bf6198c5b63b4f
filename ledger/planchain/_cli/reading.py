"""Commands that read a ledger or an export."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .output import AsJson, Location, console, print_json, say, text, warn

if TYPE_CHECKING:
    from .._history.sources import Source
    from .._history.terminal import Line

PANEL = "Read a ledger"

ExportFile = Annotated[Path | None, typer.Option("--export", metavar="FILE", help="Read an export, not a ledger.")]
TrustFile = Annotated[Path | None, typer.Option("--trust", metavar="FILE", help="Audit first, under these keys.")]


def show(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Without it, list the runs.")] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=1, max=10**9, help="How many runs to list.")] = 50,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    as_json: AsJson = False,
) -> None:
    """Draw a run's lineage: its goal, what each record dropped, and refused widenings.

    Example: planchain show PR-42
    """
    from .._history.story import newest_stories, told
    from .._history.terminal import run_rows, story_lines, table_lines

    with _reading(location, export, trust) as source:
        now, assurance = source.now(), {"assurance": source.assurance.status}
        if run is not None:
            story = told(source, run.partition("/")[0])
            if run not in story.agents:
                warn(f"{story.run} has no delegate {run!r}")
            if as_json:
                lineage, meters = [node.plain() for node in story.nodes], [m._asdict() for m in story.meters()]
                print_json(story.plain(now) | {"lineage": lineage, "limits": meters} | assurance)
            else:
                _print(story_lines(story, now))
            return
        stories = newest_stories(source, last)
        if as_json:
            print_json({"runs": [story.plain(now) for story in stories]} | assurance)
        else:
            _print(table_lines(list(run_rows(stories, now))) if stories else [["No run has started."]])
        if len(stories) == last and stories[-1].root.stamp.index:
            _note(f"These are the last {last} runs; --last lists more.")


@contextmanager
def _reading(location: str | None, export: Path | None, trust: Path | None) -> Iterator["Source"]:
    from .._history.sources import open_source

    with open_source(location, export, trust) as source:
        if source.assurance.fault:
            raise source.assurance.fault
        if source.assurance.status == "unverified":
            warn(source.assurance.sentence)
        elif source.assurance.audit:
            _note(f"Audit passed. {source.assurance.sentence}")
            for caveat in source.assurance.audit.unchecked.values():
                _note(f"Not checked: {caveat}")
        yield source


def _note(message: str) -> None:
    console(stderr=True).print(text((message, "dim")))


def _print(lines: Iterable["Line"]) -> None:
    for line in lines:
        say(*line)


commands = [show]
