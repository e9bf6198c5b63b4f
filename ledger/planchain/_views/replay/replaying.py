"""One replay: which runs it takes, and the pass over their entries. What grows with the log is kept on disk."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from fnmatch import fnmatchcase
from typing import TypeAlias

from planchain._errors import PlanchainError
from planchain._scratch import Scratch
from planchain._views.history.entries import LogEntry
from planchain._views.history.sources import ExportSource, Source
from planchain._writer.stores import Query
from planchain_schemas.records import Plan
from planchain_verifier.auditing import at_entry
from planchain_verifier.rules import shares_state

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
    with Scratch("runs (name PRIMARY KEY, reported, root, chosen, owner) WITHOUT ROWID") as scratch:
        with progress("Reading", None) as show:
            stop = _find_runs(_shown(source.entries(period._replace(kinds=("action",))), show), scratch)
        _keep_runs_of(_chosen_plans(source, candidate, plan), candidate, source, scratch)
        ((changes.runs, changes.other_runs),) = scratch.run(
            "SELECT count(nullif(chosen, 0)), count(nullif(chosen, 1)) FROM runs WHERE reported"
        )
        if not changes.runs:
            return changes
        ((start, owners),) = scratch.run("SELECT min(root), count(DISTINCT owner) FROM runs")
        if candidate.shares_state:
            _check_whole(source, owners)
        shadow = Shadow(candidate, source.trust, scratch)
        query = Query(start=start, stop=stop, run=None if candidate.shares_state else period.run)
        with progress("Replaying", stop - start) as show:
            for entry in _shown(source.entries(query), show, start):
                match scratch.run("SELECT chosen FROM runs WHERE name = ? AND root IS NOT NULL", entry.record.run):
                    case [(1,)]:
                        _follow(shadow, entry, changes if _is_reported(entry, period) else None)
                    case [(0,)]:
                        with at_entry(entry.stamp.index):
                            shadow.follow_as_logged(entry)
        changes.wider_children = shadow.wider_children
    return changes


def _check_whole(source: Source, owners: int) -> None:
    shares = "this plan shares limits or memory among an owner's runs"
    if isinstance(source, ExportSource) and source.run is not None:
        raise PlanchainError(f"{shares}, and this export is of one run; replay it on the whole log")
    if source.trust is None and owners > 1:
        raise PlanchainError(f"{shares}, and only a trust file says which keys are one owner's; give --trust FILE")


def _is_reported(entry: LogEntry, period: Query) -> bool:
    time = entry.stamp.time
    in_time = (period.since is None or time >= period.since) and (period.until is None or time < period.until)
    return in_time and period.run in (None, entry.record.run)


def _find_runs(calls: Iterator[LogEntry], scratch: Scratch) -> int:
    """Returns the number after that of the last call."""
    stop = 0
    for entry in calls:
        scratch.run("INSERT OR IGNORE INTO runs (name, reported, chosen) VALUES (?, 1, 0)", entry.record.run)
        stop = entry.stamp.index + 1
    return stop


def _roots(source: Source) -> Iterator[tuple[LogEntry, Plan]]:
    entries = source.entries(Query(kinds=("plan",)))
    return ((entry, entry.record) for entry in entries if isinstance(entry.record, Plan))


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


def _keep_runs_of(is_chosen: Callable[[Plan], bool], candidate: Candidate, source: Source, scratch: Scratch) -> None:
    """Those to be followed get their `root`.

    What is shared is followed from the start of the log, and in other plans' runs too. A window is no shortcut, since
    whether a call in it was charged turns on the window before.
    """
    for entry, plan in _roots(source):
        chosen = is_chosen(plan) and not plan.starters
        bears = candidate.shares_state and (chosen or shares_state(plan))
        if bears:
            scratch.run("INSERT OR IGNORE INTO runs (name, reported) VALUES (?, 0)", plan.run)
        if chosen or bears:
            found = (entry.stamp.index, chosen, plan.owner(entry.signed.signer), plan.run)
            scratch.run("UPDATE runs SET root = ?, chosen = ?, owner = ? WHERE name = ?", *found)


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
