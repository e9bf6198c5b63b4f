"""Commands that read a ledger or an export."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from planchain._errors import PlanchainError
from planchain._scratch import Scratch
from planchain._views.history import explanation
from planchain._views.history.call_rows import csv_rows, table_rows
from planchain._views.history.calls import TABLES, Search
from planchain._views.history.conditions import Conditions
from planchain._views.history.entries import counted
from planchain._views.history.report import Labels, Report
from planchain._views.history.selection import period, select
from planchain._views.history.sources import ExportSource
from planchain._views.history.story import Recent, told
from planchain._views.history.story_lines import CALLS_SHOWN, story_lines
from planchain._views.history.terminal import explanation_lines, log_line, report_lines, run_rows, table_lines
from planchain_verifier.log import Invalid

from .inputs import output_file
from .locations import Location
from .output import emit, note, print_csv, say, say_lines, wants_json, warn
from .sources import (
    AgentOption,
    Checkpoints,
    During,
    ExportFile,
    RunOption,
    Since,
    TrustFile,
    Until,
    open_source,
    raise_fault,
    showing_progress,
)

PANEL = "Read a ledger"


def show(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Without it, list the runs.")] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=1, max=10**9, help="How many runs to list.")] = 50,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Tell a run's story: its plans, what the user asked, and what the agent did or was stopped from doing.

    Example: planchain show PR-42
    """
    with open_source(location, export, trust, checkpoint) as source:
        now, assurance = source.now(), {"assurance": source.assurance.status}
        if run is not None:
            story = told(source, run.partition("/")[0], CALLS_SHOWN)
            if run not in story.agents:
                warn(f"{story.run} has no delegate {run!r}")
            lineage, meters = [node.plain(now) for node in story.nodes], [m._asdict() for m in story.meters()]
            events = [event.plain(now) for event in story.events()]
            emit(story.plain(now) | {"lineage": lineage, "story": events, "limits": meters} | assurance)
            say_lines(story_lines(story, now))
            return
        stories = Recent(source, last).stories()
        emit({"runs": [story.plain(now) for story in stories]} | assurance)
        say_lines(table_lines(list(run_rows(stories, now))) if stories else [["No run has started."]])
        if len(stories) == last and stories[-1].root.stamp.index:
            note(f"These are the last {last} runs; --last lists more.")


def log(
    named_run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Only this run, or RUN/DELEGATE.")] = None,
    run: RunOption = None,
    agent: AgentOption = None,
    tool: Annotated[str | None, typer.Option(help="Only calls of this tool.")] = None,
    verdict: Annotated[str | None, typer.Option(help="allow, ask or deny.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="A kind of record, such as action or refinement.")] = None,
    since: Since = None,
    until: Until = None,
    during: During = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, max=10**9, help="Only the last N.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new entries.")] = False,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Print the entries, oldest first. With --json, each is one line.

    Example: planchain log --verdict deny --since yesterday
    """
    if follow and (export or trust or checkpoint or until or during):
        raise PlanchainError(
            "--follow reads a live ledger as it grows, so it takes no --export, --trust, --checkpoint or --until"
        )
    if None not in (named_run, run):
        raise PlanchainError("give RUN or --run, not both")
    run = run if named_run is None else named_run
    with open_source(location, export, trust, checkpoint) as source:
        chosen = select(
            source,
            run=run,
            agent=agent,
            tool=tool,
            verdict=verdict,
            kinds=kind or [],
            since=since,
            until=until,
            during=during,
        )
        if run and not follow:
            source.root(run.partition("/")[0])
        entry = None
        for entry in chosen.follow(source, last) if follow else chosen.read(source, last):
            people = source.people(entry.record.run)
            if wants_json():
                name = people.name(entry.signed.signer)
                emit(entry.plain() | ({"signer_name": name} if name else {}))
            else:
                say(*log_line(entry, people))
        if entry is None:
            note("No entry matches.")


def calls(
    tool: Annotated[str, typer.Argument(metavar="[TOOL]", help="A tool's name, or a glob.")] = "*",
    where: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="Such as 'amount > 100', or ARG=CONSTRAINT as in a plan. Repeatable."),
    ] = None,
    verdict: Annotated[str, typer.Option(help="allow, ask, deny or any.")] = "allow",
    run: RunOption = None,
    agent: AgentOption = None,
    since: Since = None,
    until: Until = None,
    during: During = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV for a spreadsheet.")] = False,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Find calls by their arguments, with who approved each and how it ended. With --json, each is one line.

    Example: planchain calls refund --where 'amount > 100' --during "last month" --csv
    """
    if as_csv and wants_json():
        raise PlanchainError("give --csv or --json, not both")
    conditions, wanted = Conditions(tool, where or []), None if verdict.lower() == "any" else verdict
    with open_source(location, export, trust, checkpoint) as source, Scratch(*TABLES) as scratch:
        chosen = select(
            source,
            run=run,
            agent=agent,
            tool=None,
            verdict=wanted,
            kinds=["action"],
            since=since,
            until=until,
            during=during,
        )
        if run:
            source.root(run.partition("/")[0])
        search = Search(source, chosen, conditions, scratch)
        if as_csv:
            print_csv(csv_rows(search.found(), conditions.arguments))
        elif wants_json():
            for found in search.found():
                emit(found.plain())
        elif len(rows := list(table_rows(search.found()))) > 1:
            say_lines(table_lines(rows))
            if any(row[3].startswith("? ") for row in rows):
                note("A call marked ? may meet the conditions: its value is hidden, or of another type or spelling.")
        else:
            note("No call matches.")
        for name in sorted(conditions.unseen):
            warn(f"no call that was searched has an argument named {name!r}")
        if search.erased:
            warn(f"{counted(search.erased, 'erased call')} of this period could not be searched")


def explain(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A record's id, or its first 8 digits.")] = None,
    entry: Annotated[int | None, typer.Option(min=0, max=2**62, help="Its number in the log, in place of ID.")] = None,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Say what a call was, which rule decided it, under whose authority, why, and how it ended.

    Example: planchain explain 3f9a1c07b2e4
    """
    if (id is None) == (entry is None):
        raise PlanchainError("give either an ID or --entry N; `planchain log` lists the ids")
    if id and id.isdecimal() and len(id) < 8:
        raise PlanchainError(f"{id} is too short for an id; for the entry with that number, give --entry {id}")
    with open_source(location, export, trust, checkpoint) as source:
        found = explanation.explain(source, source.find(id or "") if entry is None else source.at(entry))
        emit(found.plain() | {"assurance": source.assurance.status})
        say_lines(explanation_lines(found))


def report(
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write one self-contained page.")] = None,
    run: RunOption = None,
    task_class: Annotated[str | None, typer.Option("--class", metavar="NAME", help="Only this task class.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Only this model.")] = None,
    since: Since = None,
    until: Until = None,
    during: During = None,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
    checkpoint: Checkpoints = None,
) -> None:
    """Total the runs that started in a period, by task class and model, or draw them on a page.

    Example: planchain report --since "7 days ago" --html week.html
    """
    page = html and output_file(html, "page")
    with open_source(location, export, trust, checkpoint, run, for_page=html is not None) as source:
        query, labels = period(source, since, until, during)._replace(run=run), Labels(task_class, model)
        if run is not None and not source.assurance.fault:
            with suppress(*[Invalid] if page else []):  # the page will show the damage
                source.root(run)
        if page and isinstance(source, ExportSource):
            from planchain._views.pages.report import write_report

            with showing_progress(source):
                totals = write_report(page, source, query, labels)
            note(f"Wrote {html}.")
            raise_fault(source)
        else:
            with Scratch() as scratch, showing_progress(source):
                totals = Report(source.entries(query._replace(until=None)), query, labels, scratch)
        emit(totals.plain() | {"assurance": source.assurance.status})
        if not html:
            say_lines(report_lines(totals))


commands = [show, log, calls, explain, report]
