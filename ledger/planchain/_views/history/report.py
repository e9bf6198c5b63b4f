"""Totals by task class and model, in one pass.

A record's labels are its own `context`, then those of its agent's delegation, and so on up to the root plan.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from planchain._writer.stores import Query
from planchain_schemas.records import Action, Approval, Close, Delegation, Outcome, Plan, Reanchor, Revocation, Usage
from planchain_schemas.values import Number, add
from planchain_verifier.auditing import Scratch
from planchain_verifier.explain import printable
from planchain_verifier.rules import Question

from .entries import LogEntry
from .shared_limits import SharedLimits, SharedSteps
from .spilling import RunTable

SHARES_SHOWN = 8


class Labels(NamedTuple):
    task_class: str | None = None
    model: str | None = None

    def under(self, context: dict[str, str] | None) -> "Labels":
        if not context:
            return self
        return Labels(context.get("task_class") or self.task_class, context.get("model") or self.model)

    def fits(self, wanted: "Labels") -> bool:
        return all(label is None or label == own for own, label in zip(self, wanted, strict=True))


class Durations(Counter[int]):
    """Milliseconds. Few are distinct, so a million take little room."""

    def percentile(self, percent: int) -> int | None:
        """By nearest rank."""
        wanted = -(-self.total() * percent // 100)
        for millis in sorted(self):
            if (wanted := wanted - self[millis]) <= 0:
                return millis
        return None

    def plain(self) -> dict[str, int | None]:
        return {"count": self.total(), "p50": self.percentile(50), "p95": self.percentile(95)}


@dataclass
class Totals:
    dispositions: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)  # by verdict
    denials: Counter[str] = field(default_factory=Counter)  # by code
    observed: int = 0  # allowed only because the run observes
    strayed: int = 0  # commands that changed files which were not allowed
    widenings: int = 0
    questions: int = 0
    answers: Counter[str] = field(default_factory=Counter)
    failures: int = 0
    tokens: int = 0
    usd: Number = 0
    latency: Durations = field(default_factory=Durations)  # from a call's decision to its outcome
    waits: Durations = field(default_factory=Durations)  # from a question to its answer

    @property
    def runs(self) -> int:
        return self.dispositions.total()

    def plain(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "dispositions": dict(self.dispositions.most_common()),
            "calls": {verdict: self.calls[verdict] for verdict in ("allow", "ask", "deny")},
            "denials": dict(self.denials.most_common()),
            "observed": self.observed,
            "strayed": self.strayed,
            "widenings": self.widenings,
            "questions": self.questions,
            "approved": self.answers["approved"],
            "rejected": self.answers["rejected"],
            "failures": self.failures,
            "tokens": self.tokens,
            "usd": self.usd,
            "latency_ms": self.latency.plain(),
            "answer_ms": self.waits.plain(),
        }


@dataclass(slots=True)
class _Question:
    labels: Labels
    time: int
    votes: Question
    counted: tuple[str, int] | None = None  # its answer, and how long that took


@dataclass(slots=True)
class _Run:
    agents: dict[str, Labels]
    quorum: int
    shared: SharedSteps
    issued: str | None  # the name of the plan that it was started from
    shares: dict[Labels, Counter[str]] = field(default_factory=dict)  # its part of each figure, in each row
    running: dict[bytes, Labels] = field(default_factory=dict)  # allowed calls with labels of their own
    waiting: dict[bytes, _Question] = field(default_factory=dict)
    disposition: str | None = None

    @property
    def ending(self) -> str:
        return self.disposition or "not closed"


class Report:
    """Of the runs whose root plan is among the entries and fits the query, and of what they did under `wanted`."""

    def __init__(self, entries: Iterable[LogEntry], query: Query, wanted: Labels, scratch: Scratch) -> None:
        self.total, self._query, self._wanted = Totals(), query, wanted
        self.shared = SharedLimits()
        self.issued: Counter[str] = Counter()  # the plans that were signed once, and how many runs each has here
        self._stopped: set[str] = set()  # those of them that were withdrawn with their runs
        self._groups: dict[Labels, Totals] = {}
        self._runs = RunTable[_Run](scratch)
        for entry in entries:
            self._add(entry)
        for name, run in self._runs.items():
            run.disposition = run.disposition or ("revoked" if run.issued in self._stopped else None)
            # A root that names no model, with every call naming one, is no row of its own.
            if (root := run.agents[name]).model or not run.shares:
                self._counting(run, root)
            rows = [self._group(labels) for labels in run.shares if labels.fits(wanted)]
            for totals in (self.total, *rows) if rows else ():
                totals.dispositions[run.ending] += 1

    def shares(self) -> Iterator[tuple[str, dict[Labels, dict[str, Number]]]]:
        """Each run, oldest first, with its part of each figure in each row."""
        for name, run in self._runs.items():
            own: dict[str, Number] = {"runs": 1, f"ended:{run.ending}": 1}
            if shares := {
                labels: {**own, **parts} for labels, parts in run.shares.items() if labels.fits(self._wanted)
            }:
                yield name, shares

    @property
    def groups(self) -> list[tuple[Labels, Totals]]:
        return sorted(self._groups.items(), key=lambda group: [(label is None, label) for label in group[0]])

    def plain(self) -> dict[str, Any]:
        groups = [labels._asdict() | totals.plain() for labels, totals in self.groups]
        shared = [limit.plain() for limit in self.shared.by_name.values()]
        return {"groups": groups, "total": self.total.plain(), "shared": shared}

    def _group(self, labels: Labels) -> Totals:
        return self._groups.get(labels) or self._groups.setdefault(labels, Totals())

    def _counting(self, run: _Run, labels: Labels, figures: Mapping[str, Any] = {}) -> tuple[Totals, ...]:
        run.shares.setdefault(labels, Counter()).update({name: share for name, share in figures.items() if share})
        return (self.total, self._group(labels)) if labels.fits(self._wanted) else ()

    def _is_asked_for(self, root: LogEntry) -> bool:
        query, time = self._query, root.stamp.time
        in_period = (query.since or 0) <= time and (query.until is None or time < query.until)
        return in_period and query.run in (None, root.record.run)

    def _add(self, entry: LogEntry) -> None:
        record, stamp = entry.record, entry.stamp
        if isinstance(record, Plan) and self._is_asked_for(entry):
            self._begin(entry, record)
        if (run := self._runs.get(record.run)) is None:
            if isinstance(record, Revocation) and stamp.verdict == "allow" and record.run in self.issued:
                self._stopped.add(record.run)
            return
        inherited = run.agents.get(record.agent, Labels())
        labels = inherited.under(record.context)
        if run.shared.names and labels.fits(self._wanted):
            for name in self.shared.add(entry, run.shared):
                self._counting(run, labels, {f"full:{name}": 1})
        if stamp.question and stamp.verdict != "ask":
            run.waiting.pop(stamp.question, None)
        if entry.first_question:
            run.waiting[entry.signed.id] = _Question(labels, stamp.time, Question(id=entry.signed.id, time=stamp.time))
        if isinstance(record, Action) or entry.first_question or stamp.code == "widens":
            for totals in self._counting(run, labels, _figures(entry)):
                _count_attempt(totals, entry)
            if stamp.verdict == "allow" and labels != inherited:
                run.running[entry.signed.id] = labels
        elif stamp.verdict == "allow":
            self._add_accepted(entry, run, labels)

    def _begin(self, root: LogEntry, plan: Plan) -> None:
        if plan.starters:
            self.issued[plan.run] = 0
            return
        issued = plan.issued.name if plan.issued else None
        self.issued.update(filter(None, [issued]))
        agents = {plan.run: Labels().under(plan.context)}
        self._runs.add(plan.run, _Run(agents, plan.quorum, self.shared.of(root, plan), issued))

    def _add_accepted(self, entry: LogEntry, run: _Run, labels: Labels) -> None:
        match record := entry.record:
            case Delegation():
                run.agents[f"{record.agent}/{record.name}"] = labels
            case Outcome():
                strayed = int(bool(entry.stamp.strays))
                labels, failures = run.running.pop(record.parent, labels), int(record.ok is False)
                for totals in self._counting(run, labels, {"failures": failures, "strayed": strayed}):
                    totals.strayed += strayed
                    totals.failures += failures
                    totals.latency.update([] if record.duration is None else [record.duration])
            case Usage():
                for totals in self._counting(run, labels, {"tokens": record.tokens, "usd": record.usd}):
                    totals.tokens, totals.usd = totals.tokens + record.tokens, add(totals.usd, record.usd)
            case Approval() if asked := run.waiting.get(record.parent):
                signer, time = entry.signed.signer, entry.stamp.time
                asked.votes = (
                    asked.votes.withdrawn(signer)
                    if record.withdraws
                    else asked.votes.answered(signer, time, run.quorum, approved=record.approved)
                )
                self._settle(run, asked, asked.votes.answer, entry)
            case Reanchor() if asked := run.waiting.pop(record.answers, None):
                self._settle(run, asked, "approved", entry)
            case Close() | Revocation() if record.agent == record.run and run.disposition is None:
                run.disposition = (record.disposition or "closed") if isinstance(record, Close) else "revoked"

    def _settle(self, run: _Run, question: _Question, answer: str | None, entry: LogEntry) -> None:
        """An approval can be withdrawn or overruled until it is used, so a later answer replaces the one counted."""
        before = question.counted
        if answer == (before[0] if before else None):
            return
        question.counted = (answer, entry.stamp.time - question.time) if answer else None
        for totals in self._counting(run, question.labels):
            for counted, change in ((before, -1), (question.counted, 1)):
                if counted:
                    totals.answers[counted[0]] += change
                    totals.waits[counted[1]] += change


def shares(counts: Counter[str], shown: int = SHARES_SHOWN) -> str:
    """A disposition is free text, so there may be as many as runs."""
    common = (+counts).most_common()
    parts = [f"{count:,} {printable(name, 100)}" for name, count in common[:shown]]
    return ", ".join(parts + [f"{sum(count for _, count in common[shown:]):,} other"] * (len(common) > shown))


def _figures(entry: LogEntry) -> dict[str, int]:
    stamp = entry.stamp
    names = ["questions"] * entry.first_question + ["widenings"] * (stamp.code == "widens")
    if isinstance(entry.record, Action):
        names += ["calls", "observed" if stamp.observed else stamp.verdict]
        names += [f"code:{stamp.code}"] * (stamp.verdict == "deny")
    return dict.fromkeys(names, 1)


def _count_attempt(totals: Totals, entry: LogEntry) -> None:
    stamp = entry.stamp
    totals.questions += entry.first_question
    totals.widenings += stamp.code == "widens"
    if isinstance(entry.record, Action):
        totals.calls[stamp.verdict] += 1
        totals.observed += stamp.observed is not None
        if stamp.verdict == "deny":
            totals.denials[stamp.code] += 1
