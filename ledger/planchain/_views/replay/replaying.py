"""One replay: which runs it takes, and the pass over their entries. What grows with the log is kept on disk."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import TypeAlias

from planchain._errors import PlanchainError
from planchain._scratch import Scratch
from planchain._views.history.entries import LogEntry
from planchain._views.history.sources import Source
from planchain._writer.stores import Query
from planchain_schemas.records import Plan
from planchain_verifier.auditing import at_entry

from .candidate import Candidate
from .changes import Changes
from .reading import Unjudged
from .shadow import Shadow

Show: TypeAlias = Callable[[int, int], object] | None  # takes the entries so far, and how much of the total is done
Progress: TypeAlias = Callable[[str, int | None], AbstractContextManager[Show]]  # takes a verb and that total

_PROGRESS_EVERY = 256  # entries


def replay(
    source: Source, candidate: Candidate, period: Query, plan: str | None, keep: int, progress: Progress
) -> Changes:
    """`period` has the times and the run whose calls are reported. Other calls are judged if they bear on those.

    `plan` is a glob of the goals, file names or issued names of the plans that the candidate would replace.
    """
    changes = Changes(candidate, keep)
    with Scratch("runs (name PRIMARY KEY, reported, root) WITHOUT ROWID") as scratch:
        with progress("Reading", None) as show:
            stop = _find_runs(_shown(source.entries(_bearing_on(period, candidate)), show), period, scratch)
        _keep_runs_of(_chosen_plans(source, candidate, plan), source, scratch, changes)
        ((start, changes.runs),) = scratch.run("SELECT min(root), count(root * nullif(reported, 0)) FROM runs")
        if not changes.runs:
            return changes
        shadow = Shadow(candidate, source.trust, scratch)
        query = Query(start=start, stop=stop, run=period.run if candidate.memory == 0 else None)
        with progress("Replaying", stop - start) as show:
            for entry in _shown(source.entries(query), show, start):
                if scratch.run("SELECT 1 FROM runs WHERE name = ? AND root IS NOT NULL", entry.record.run):
                    _follow(shadow, entry, changes if _is_reported(entry, period) else None)
        changes.wider_children = shadow.wider_children
    return changes


def _bearing_on(period: Query, candidate: Candidate) -> Query:
    memory = candidate.memory
    since = None if period.since is None or memory is None else period.since - memory
    return Query(kinds=("action",), since=since, until=period.until, run=period.run if memory == 0 else None)


def _is_reported(entry: LogEntry, period: Query) -> bool:
    time = entry.stamp.time
    in_time = (period.since is None or time >= period.since) and (period.until is None or time < period.until)
    return in_time and period.run in (None, entry.record.run)


def _find_runs(calls: Iterator[LogEntry], period: Query, scratch: Scratch) -> int:
    """Returns the number after that of the last call."""
    stop = 0
    for entry in calls:
        noting = "INSERT INTO runs VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET reported = reported OR ?2"
        scratch.run(noting, entry.record.run, _is_reported(entry, period))
        stop = entry.stamp.index + 1
    return stop


def _roots(source: Source) -> Iterator[tuple[int, Plan]]:
    entries = source.entries(Query(kinds=("plan",)))
    return ((entry.stamp.index, entry.record) for entry in entries if isinstance(entry.record, Plan))


def _chosen_plans(source: Source, candidate: Candidate, glob: str | None) -> Callable[[Plan], bool]:
    """By default those that have the candidate's goal or file name or, if none has, all."""

    def is_named(plan: Plan) -> bool:
        names = (plan.scope.goal, plan.scope.source, plan.issued.name if plan.issued else None)
        return any(fnmatchcase(name or "", glob or "*") for name in names)

    if glob is None:
        return candidate.resembles if any(candidate.resembles(plan) for _, plan in _roots(source)) else is_named
    if not any(is_named(plan) for _, plan in _roots(source)):
        raise PlanchainError(f"no run's plan has the goal or file name {glob!r}; `planchain show` lists the goals")
    return is_named


def _keep_runs_of(is_chosen: Callable[[Plan], bool], source: Source, scratch: Scratch, changes: Changes) -> None:
    for number, plan in _roots(source):
        if is_chosen(plan):
            scratch.run("UPDATE runs SET root = ? WHERE name = ?", number, plan.run)
    ((changes.other_runs,),) = scratch.run("SELECT count(*) FROM runs WHERE reported AND root IS NULL")


def _follow(shadow: Shadow, entry: LogEntry, changes: Changes | None) -> None:
    try:
        with at_entry(entry.stamp.index):
            judged = shadow.follow(entry)
    except Unjudged as error:
        if changes:
            changes.add_unjudged(str(error))
        return
    if judged and changes:
        changes.add(entry, judged)


def _shown(entries: Iterator[LogEntry], show: Show, start: int = 0) -> Iterator[LogEntry]:
    for count, entry in enumerate(entries, 1):
        if show and count % _PROGRESS_EVERY == 0:
            show(count, entry.stamp.index - start)
        yield entry
