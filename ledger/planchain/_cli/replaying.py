"""The command that tries a plan on the calls of the past."""

from pathlib import Path
from typing import Annotated

import typer

from planchain._views.history.selection import period
from planchain._views.replay import replaying
from planchain._views.replay.candidate import Candidate
from planchain._views.replay.terminal import replay_lines

from .locations import Location
from .output import emit, progress_bar, say_lines
from .sources import Checkpoints, During, ExportFile, RunOption, Since, TrustFile, Until, open_source

PANEL = "Write a plan"


def replay(
    candidate: Annotated[Path, typer.Argument(metavar="PLAN", help="The plan file to try.")],
    since: Since = None,
    until: Until = None,
    during: During = None,
    run: RunOption = None,
    plan: Annotated[
        str | None,
        typer.Option(
            metavar="GLOB", help="The goal or file name of the plans that it would replace. Default: its own."
        ),
    ] = None,
    each: Annotated[int, typer.Option(metavar="N", min=0, help="How many calls to list for each rule.")] = 10,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Judge logged calls again under a new plan, and list the verdicts that would change. Nothing is logged.

    Example: planchain replay tighter.yaml --since 7d
    """
    with open_source(location, export, trust, checkpoint) as source:
        if run is not None:
            source.root(run)
        query = period(source, since, until, during)._replace(run=run)
        changes = replaying.replay(source, Candidate(candidate, source.now()), query, plan, each, progress_bar)
        emit(changes.plain() | {"assurance": source.assurance.status})
        say_lines(replay_lines(changes))


commands = [replay]
