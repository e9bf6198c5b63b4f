"""What happened in a run: its lineage, its calls and what it spent, gathered entry by entry."""

from collections import Counter, deque
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

from planchain._writer.stores import Query
from planchain_schemas.records import Action, Approval, Close, Erasure, Outcome, Plan, Reanchor, Revocation
from planchain_schemas.values import Number
from planchain_verifier.explain import cause, describe_counting, printable
from planchain_verifier.rules import limit_uses

from .entries import SHORT_ID, LogEntry, ending, timestamp
from .fold import Fold
from .lineage import KINDS, Node
from .sources import Source


@dataclass(slots=True)
class Moment:
    """One call on a timeline. It holds no argument in full, so its size is bounded."""

    number: int  # among the run's calls
    id: str
    time: int
    agent: str
    verdict: str
    code: str
    observed: str | None
    call: str
    cause: str | None
    sequel: str | None = None  # the outcome, or a person's answer


class Meter(NamedTuple):
    agent: str  # whose plan sets the limit
    name: str
    used: Number
    limit: Number


class Story:
    """Keeps the last `keep` calls, and the last `keep` that were not simply allowed."""

    def __init__(self, root: LogEntry, keep: int = 0) -> None:
        self.root, self.plan, self.run = root, cast("Plan", root.record), root.record.run
        self.fold = Fold(self.run)
        self.nodes: list[Node] = []
        self.calls: Counter[str] = Counter()  # by verdict
        self.marks: list[tuple[str, str]] = []  # each call's agent and verdict; equal pairs are one object
        self.disposition: str | None = None
        self.last_time, self.next_index = root.stamp.time, root.stamp.index
        self.erasures = 0
        self._latest: deque[Moment] = deque(maxlen=keep)
        self._notable: deque[Moment] = deque(maxlen=keep)
        self._pairs: dict[tuple[str, str], tuple[str, str]] = {}
        self._requests: dict[bytes, Node] = {}

    def add(self, entry: LogEntry) -> None:
        record, accepted = entry.record, entry.stamp.verdict != "deny"
        if isinstance(record, Action):
            self._add_call(entry)
        elif record.kind in KINDS:
            self.nodes.append(node := Node.of(entry, self.fold))
            if record.kind == "request" and accepted:
                self._requests[entry.signed.id] = node
        self.fold.advance(entry)
        if accepted:
            self._note(entry)
        self.last_time, self.next_index = entry.stamp.time, entry.stamp.index + 1

    def catch_up(self, source: Source) -> "Story":
        for entry in source.entries(Query(run=self.run, start=self.next_index)):
            self.add(entry)
        return self

    def status(self, now: int) -> str:
        lineage = self.fold.state.lineage(self.run)
        return lineage.agent.ended or ("expired" if lineage.has_expired(now) else "open")

    @property
    def widenings(self) -> int:
        return sum(node.entry.stamp.code == "widens" for node in self.nodes)

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(node.agent for node in self.nodes))

    def timeline(self) -> list[Moment]:
        by_number = {moment.number: moment for moment in (*self._notable, *self._latest)}
        return [by_number[number] for number in sorted(by_number)]

    def meters(self) -> list[Meter]:
        """Every counted limit. One that a re-anchoring raised for one agent alone appears at both heights."""
        state, found = self.fold.state, {}
        for lineage in map(state.lineage, self.agents):
            for plan in lineage.budgeted:
                for name, limit in plan.scope.budget or ():
                    if limit is not None:
                        found[plan.id, name, limit] = Meter(
                            plan.agent, name, getattr(state.spent(plan.id), name), limit
                        )
            for step in lineage.steps:
                for use in limit_uses(state, lineage, step, 0):
                    if use.used is not None:
                        name = f"{step.name}: {use.what or 'calls'}{describe_counting(step.step)}"
                        found[step.plan.id, name, use.limit] = Meter(step.plan.agent, name, use.used, use.limit)
        return list(found.values())

    def plain(self, now: int) -> dict[str, Any]:
        return {
            "run": self.run,
            "goal": self.plan.scope.goal,
            "status": self.status(now),
            "disposition": self.disposition,
            "observing": self.plan.observe,
            "started": timestamp(self.root.stamp.time),
            "latest": timestamp(self.last_time),
            "calls": {verdict: self.calls[verdict] for verdict in ("allow", "ask", "deny")},
            "widenings": self.widenings,
        }

    def _add_call(self, entry: LogEntry) -> None:
        stamp, agent = entry.stamp, entry.record.agent
        self.calls[stamp.verdict] += 1
        if not self._latest.maxlen:
            return
        pair = (agent, "observed" if stamp.observed else stamp.verdict)
        self.marks.append(self._pairs.setdefault(pair, pair))
        notable = pair[1] != "allow"
        finding = self.fold.finding(entry) if notable else None
        why = cause(finding) if finding else None
        if stamp.verdict == "allow" and stamp.question:
            why = f"Used the approval of {stamp.question.hex()[:SHORT_ID]}."
        moment = Moment(
            len(self.marks),
            entry.id,
            stamp.time,
            agent,
            stamp.verdict,
            stamp.code,
            stamp.observed,
            entry.summary(),
            why,
        )
        self._latest.append(moment)
        if notable:
            self._notable.append(moment)

    def _note(self, entry: LogEntry) -> None:
        match record := entry.record:
            case Outcome():
                self._answer(record.parent, ending(record))
            case Approval():
                via = f" via {printable(record.via, 60)}" if record.via else ""
                if question := self.fold.state.question(record.agent, record.parent, entry.stamp.time):
                    votes = f"{len(question.approvers)} of {self.plan.quorum} approvals"
                    self._answer(record.parent, (question.answer or votes) + via)
            case Reanchor():
                self._answer(record.answers, "granted")
            case Close() | Revocation() if record.agent == self.run and self.disposition is None:
                self.disposition = record.disposition if isinstance(record, Close) else "revoked"
            case Erasure():
                self.erasures += 1

    def _answer(self, record_id: bytes, text: str) -> None:
        if request := self._requests.get(record_id):
            request.answer = text
        wanted = record_id.hex()
        for moments in (self._latest, self._notable):
            if moment := next((moment for moment in reversed(moments) if moment.id == wanted), None):
                moment.sequel = text
                return


def told(source: Source, run: str, keep: int = 0) -> Story:
    return Story(source.root(run), keep).catch_up(source)


class Recent:
    """The stories of the `count` runs that started last."""

    def __init__(self, source: Source, count: int) -> None:
        self._source, self._count = source, count
        self._stories: dict[str, Story] = {}
        self._next = min((root.stamp.index for root in source.newest(Query(kinds=("plan",)), count)), default=0)

    def stories(self) -> list[Story]:
        """Newest first. Each call reads only what has been logged since the last."""
        for entry in self._source.entries(Query(start=self._next)):
            if isinstance(entry.record, Plan):
                self._stories[entry.record.run] = Story(entry)
                if len(self._stories) > self._count:
                    del self._stories[next(iter(self._stories))]
            if story := self._stories.get(entry.record.run):
                story.add(entry)
            self._next = entry.stamp.index + 1
        return list(reversed(self._stories.values()))
