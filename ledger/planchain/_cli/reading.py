"""Commands that read a ledger or an export."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Annotated

import typer

from planchain._errors import PlanchainError
from planchain._views.history import explanation
from planchain._views.history.report import Labels, Report
from planchain._views.history.selection import period, select
from planchain._views.history.sources import ExportSource, LiveSource, Source
from planchain._views.history.story import Recent, told
from planchain._views.history.story_lines import CALLS_SHOWN, story_lines
from planchain._views.history.terminal import explanation_lines, log_line, report_lines, run_rows, table_lines
from planchain_verifier.log import Invalid, Trust

from .inputs import output_file, read_trust
from .locations import Location, open_ledger
from .output import emit, note, progress_bar, say, say_lines, wants_json, warn

PANEL = "Read a ledger"

ExportFile = Annotated[Path | None, typer.Option("--export", metavar="FILE", help="Read an export, not a ledger.")]
TrustFile = Annotated[Path | None, typer.Option("--trust", metavar="FILE", help="Audit first, under these keys.")]
RunOption = Annotated[str | None, typer.Option("--run", help="Only this run.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2h, yesterday or 2030-01-31 14:00.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="A date alone includes that day.")]


def show(
    run: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Without it, list the runs.")] = None,
    last: Annotated[int, typer.Option("--last", "-n", min=1, max=10**9, help="How many runs to list.")] = 50,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
) -> None:
    """Tell a run's story: its plans, what the user asked, and what the agent did or was stopped from doing.

    Example: planchain show PR-42
    """
    with _reading(location, export, trust) as source:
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
    run: RunOption = None,
    agent: Annotated[str | None, typer.Option(help="An agent's id, such as PR-42/tester, or its name.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only calls of this tool.")] = None,
    verdict: Annotated[str | None, typer.Option(help="allow, ask or deny.")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="A kind of record, such as action or refinement.")] = None,
    since: Since = None,
    until: Until = None,
    last: Annotated[int | None, typer.Option("--last", "-n", min=0, max=10**9, help="Only the last N.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new entries.")] = False,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
) -> None:
    """Print the entries, oldest first. With --json, each is one line.

    Example: planchain log --verdict deny --since yesterday
    """
    if follow and (export or trust or until):
        raise PlanchainError("--follow reads a live ledger as it grows, so it takes no --export, --trust or --until")
    with _reading(location, export, trust) as source:
        chosen = select(
            source, run=run, agent=agent, tool=tool, verdict=verdict, kinds=kind or [], since=since, until=until
        )
        if run and not follow:
            source.root(run.partition("/")[0])
        entry = None
        for entry in chosen.follow(source, last) if follow else chosen.read(source, last):
            if wants_json():
                emit(entry.plain())
            else:
                say(*log_line(entry))
        if entry is None:
            note("No entry matches.")


def explain(
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A record's id, or its first 8 digits.")] = None,
    entry: Annotated[int | None, typer.Option(min=0, max=2**62, help="Its number in the log, in place of ID.")] = None,
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
) -> None:
    """Say what a call was, which rule decided it, under whose authority, why, and how it ended.

    Example: planchain explain 3f9a1c07b2e4
    """
    if (id is None) == (entry is None):
        raise PlanchainError("give either an ID or --entry N; `planchain log` lists the ids")
    with _reading(location, export, trust) as source:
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
    location: Location = None,
    export: ExportFile = None,
    trust: TrustFile = None,
) -> None:
    """Total the runs that started in a period, by task class and model, or draw them on a page.

    Example: planchain report --since "7 days ago" --html week.html
    """
    page = html and output_file(html, "page")
    with _reading(location, export, trust, run, for_page=html is not None) as source:
        query, labels = period(source, since, until)._replace(run=run), Labels(task_class, model)
        if run is not None and not source.assurance.fault:
            with suppress(*[Invalid] if page else []):  # the page will show the damage
                source.root(run)
        if page and isinstance(source, ExportSource):
            from planchain._views.pages.report import write_report

            totals = write_report(page, source, query, labels)
            note(f"Wrote {html}.")
            _raise_fault(source)
        else:
            totals = Report(source.entries(query._replace(until=None)), query, labels)
        emit(totals.plain() | {"assurance": source.assurance.status})
        if not html:
            say_lines(report_lines(totals))


def _raise_fault(source: Source) -> None:
    if fault := source.assurance.fault:
        raise PlanchainError(fault.cause) if fault.code == "not_an_export" else fault


def replay(
    candidate: Annotated[Path, typer.Argument(metavar="PLAN", help="The plan file to try.")],
    since: Since = None,
    until: Until = None,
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
) -> None:
    """Judge logged calls again under a new plan, and list the verdicts that would change. Nothing is logged.

    Example: planchain replay tighter.yaml --since 7d
    """
    from planchain._views.replay import replaying
    from planchain._views.replay.candidate import Candidate
    from planchain._views.replay.terminal import replay_lines

    with _reading(location, export, trust) as source:
        if run is not None:
            source.root(run)
        query = period(source, since, until)._replace(run=run)
        changes = replaying.replay(source, Candidate(candidate, source.now()), query, plan, each, progress_bar)
        emit(changes.plain() | {"assurance": source.assurance.status})
        say_lines(replay_lines(changes))


@contextmanager
def _reading(
    location: str | None, export: Path | None, trust: Path | None, run: str | None = None, *, for_page: bool = False
) -> Iterator[Source]:
    """A page states the audit's result, so for one there is always an audit, and a failed one is no reason to stop."""
    with _source(location, export, read_trust(trust) if trust else None, run, audited=for_page) as source:
        assurance = source.assurance
        if not for_page:
            _raise_fault(source)
        if assurance.status == "unverified":
            warn(assurance.sentence)
        elif assurance.audit:
            note(f"Audit passed. {assurance.sentence}")
            for caveat in assurance.audit.unchecked.values():
                note(f"Not checked: {caveat}")
        yield source


@contextmanager
def _source(
    location: str | None, export: Path | None, trust: Trust | None, run: str | None, *, audited: bool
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
                yield ExportSource(copy, trust)
        return
    with open_ledger(location) as ledger:
        if trust is None and not audited:
            yield LiveSource(ledger._backend)
            return
        with TemporaryFile() as copy:
            copy.writelines(ledger._backend.export(run))
            yield ExportSource(copy, trust or ledger._backend.trust(), own_keys=trust is None)


commands = [show, log, explain, report, replay]
