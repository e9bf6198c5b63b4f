"""The calls that meet an auditor's conditions, each with who approved it and how it ended.

An answer may be much older than its call, and an outcome later, so they are gathered on disk and joined at the end.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

from planchain._approvals.people import label
from planchain._scratch import Scratch
from planchain._writer.stores import Query
from planchain_schemas.records import Approval, Outcome, Plan, Reanchor
from planchain_verifier.explain import flow
from planchain_verifier.kinds import RuleSet
from planchain_verifier.log import Stored
from planchain_verifier.rules import attempt_of, bind

from .conditions import Conditions
from .entries import LogEntry, timestamp
from .selection import Selection
from .sources import Source

_STORED = ", ".join(Stored._fields)
TABLES = (
    f"calls (number INTEGER PRIMARY KEY, id UNIQUE, run, ending, {_STORED})",
    "runs (name PRIMARY KEY) WITHOUT ROWID",
    f"answers (run, subject, number, {_STORED}, PRIMARY KEY (run, subject, number))",  # of a grant, no subject
)
_ENDINGS = {True: "succeeded", False: "failed", None: "unknown"}


class Signature(NamedTuple):
    """A person's approval of a call, or the owner's grant that covers it."""

    entry: LogEntry
    name: str | None

    @property
    def who(self) -> str:
        person = f" for {flow(self.entry.by, 200)}" if self.entry.by else ""
        return (
            label(self.entry.signed.signer, self.name)
            + person
            + ", by a grant" * (self.entry.record.kind == "reanchor")
        )

    def plain(self) -> dict[str, Any]:
        entry = self.entry
        stated = {"id": entry.id, "kind": entry.record.kind, "time": timestamp(entry.stamp.time)}
        stated |= {"via": entry.record.via} if isinstance(entry.record, Approval) and entry.record.via else {}
        return stated | {"key": entry.signed.signer, "name": self.name, "by": entry.by, "why": entry.why}


class FoundCall(NamedTuple):
    entry: LogEntry
    approvals: list[Signature]
    outcome: str | None
    certain: bool  # false if a value is hidden, or of another type or spelling than the condition's

    def plain(self) -> dict[str, Any]:
        approvals = [approval.plain() for approval in self.approvals]
        return self.entry.plain() | {"approved_by": approvals, "outcome": self.outcome, "certain": self.certain}


class Search:
    """`scratch` must have `TABLES`."""

    def __init__(self, source: Source, selection: Selection, conditions: Conditions, scratch: Scratch) -> None:
        self._source, self._conditions, self._scratch = source, conditions, scratch
        self.erased = 0  # calls that could not be searched
        for entry in selection.read(source):
            if entry.call is None:
                self.erased += 1
            elif conditions.may_fit(entry.call):
                number, run = entry.stamp.index, entry.record.run
                scratch.run(
                    "INSERT INTO calls VALUES (?, ?, ?, NULL, ?, ?, ?, ?)", number, entry.signed.id, run, *entry.stored
                )
                scratch.run("INSERT OR IGNORE INTO runs VALUES (?)", run)
        ((first, last),) = scratch.run("SELECT min(number), max(number) FROM calls")
        if first is not None:
            within = Query(run=selection.query.run, verdict="allow")
            self._gather_answers(within._replace(kinds=("plan", "approval", "reanchor"), stop=last))
            self._gather_outcomes(within._replace(kinds=("outcome",), start=first))

    def found(self) -> Iterator[FoundCall]:
        """It holds no cursor open, since a reader may stop at any row."""
        following, number = f"SELECT number, ending, {_STORED} FROM calls WHERE number > ? ORDER BY number LIMIT 1", -1
        while rows := self._scratch.run(following, number):
            number, ending, *stored = rows[0]
            entry = LogEntry(Stored(*stored))
            people = self._source.people(entry.record.run)
            answers = self._approvals(entry) or self._grants(entry) if entry.stamp.verdict == "allow" else []
            signatures = [Signature(answer, people.name(answer.signed.signer)) for answer in answers]
            yield FoundCall(entry, signatures, ending, bool(entry.call and self._conditions.certainly_fit(entry.call)))

    def _gather_answers(self, query: Query) -> None:
        for entry in self._source.entries(query):
            if self._scratch.run("SELECT 1 FROM runs WHERE name = ?", (record := entry.record).run):
                subject = record.parent if isinstance(record, Approval) else b""
                row = (record.run, subject, entry.stamp.index, *entry.stored)
                self._scratch.run("INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)", *row)

    def _gather_outcomes(self, query: Query) -> None:
        for entry in self._source.entries(query):
            if isinstance(outcome := entry.record, Outcome):
                ending = "undone" if outcome.undone else _ENDINGS[outcome.ok]
                self._scratch.run("UPDATE calls SET ending = ? WHERE id = ?", ending, outcome.parent)

    def _before(self, call: LogEntry, subject: bytes) -> Iterator[LogEntry]:
        earlier = f"SELECT {_STORED} FROM answers WHERE run = ? AND subject = ? AND number < ? ORDER BY number"
        return (
            LogEntry(Stored(*row)) for row in self._scratch.run(earlier, call.record.run, subject, call.stamp.index)
        )

    def _approvals(self, call: LogEntry) -> list[LogEntry]:
        """Those in force when it ran."""
        latest = {it.signed.signer: it for it in self._before(call, call.stamp.question)} if call.stamp.question else {}
        return [entry for entry in latest.values() if isinstance(entry.record, Approval) and entry.record.approved]

    def _grants(self, call: LogEntry) -> list[LogEntry]:
        """Those to the agent or one above it that allow a part of the call, or raise a limit that it counts for."""
        root, *grants = self._before(call, b"")
        return [grant for grant in grants if _covers(grant, call, root)]


def _covers(granted: LogEntry, call: LogEntry, root: LogEntry) -> bool:
    record = granted.record
    if not isinstance(record, Reanchor) or not f"{call.record.agent}/".startswith(f"{record.agent}/"):
        return False
    plan, detail = cast("Plan", root.record), root.details.detail
    grant = bind(record.grant, (detail.params if detail else None) if plan.params else {})
    attempt = attempt_of(call.details)
    effects = (attempt.by_name, *(attempt.reading.effects if attempt.reading else ()))
    raises_limit = any(charge.step in (grant.steps or ()) for charge in call.stamp.charges)
    return raises_limit or any(map(RuleSet(grant.allow, plan.workspace).strict, effects))
