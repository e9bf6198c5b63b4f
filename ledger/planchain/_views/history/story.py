"""A run, gathered entry by entry: what was asked, declared, done and denied, and under which plans."""

from collections import Counter, deque
from typing import Any, NamedTuple, cast

from planchain._writer.stores import Query
from planchain_schemas.records import Action, Close, Erasure, Outcome, Plan, Revocation
from planchain_schemas.values import Number
from planchain_verifier.auditing import Scratch
from planchain_verifier.explain import describe_counting, printable
from planchain_verifier.log import Trust
from planchain_verifier.rules import filled, limit_uses

from .answers import Answers, Questions
from .entries import LogEntry, describe_params, first_few, timestamp
from .fold import Fold
from .lineage import KINDS, SAID, Narrowing, Node, narrowings
from .names import Names
from .sources import Source
from .timeline import Moment, Timeline

_STOPS = _STARTERS = 20
_TASKS = 8  # of one turn
_PEOPLES = ("plan", "reanchor", "revocation")  # the records of a lineage that a person signs


class Meter(NamedTuple):
    agent: str  # whose plan sets the limit
    name: str
    used: Number | None  # None if each value has a count of its own
    limit: Number
    shared: str | None = None  # then `used` is only this run's part

    @property
    def reading(self) -> str:
        if self.used is None:
            return f"at most {self.limit:,}"
        return f"{self.used:,} of {self.limit:,} used" + " by this run" * bool(self.shared)


class Story:
    """`keep` is that of its `Timeline`."""

    def __init__(self, root: LogEntry, trust: Trust | None, keep: int = 0, scratch: Scratch | None = None) -> None:
        self.root, self.plan, self.run = root, cast("Plan", root.record), root.record.run
        self.params = root.params
        self.goal = filled(self.plan.scope.goal, self.params)
        self.fold, self.names, self.timeline = Fold(self.run, scratch), Names(trust), Timeline(keep)
        self.nodes: list[Node] = []  # the lineage
        self.calls: Counter[str] = Counter()  # by verdict
        self.observed = 0  # allowed only because the run observes
        self.strayed = 0  # commands that changed files which were not allowed
        self.first_words: str | None = None
        self.disposition: str | None = None
        self.last_time, self.next_index = root.stamp.time, root.stamp.index
        self.erasures = 0
        self._questions = Questions(self.fold, self.names)
        self._said: deque[Node] = deque(maxlen=keep)
        self._turn: tuple[Node, ...] = ()

    def add(self, entry: LogEntry) -> None:
        record = entry.record
        self.names.add(entry)
        added = self._add_call(entry) if isinstance(record, Action) else self._add_node(entry)
        self.fold.advance(entry)
        answers = self._questions.add(entry)
        if added and record.kind != "reanchor":
            added.answers = answers
        if entry.stamp.verdict != "deny":
            self._note(entry)
        self.last_time, self.next_index = entry.stamp.time, entry.stamp.index + 1

    def catch_up(self, source: Source) -> "Story":
        for entry in source.entries(Query(run=self.run, start=self.next_index)):
            self.add(entry)
        if not self.fold.plan_stop and (stop := source.plan_stop(self.plan)):
            self.overhear(stop)
        return self

    def overhear(self, entry: LogEntry) -> None:
        """Of other runs' entries, only one can end this run."""
        if entry.stops(self.plan) and not self.fold.plan_stop:
            self.fold.plan_stop = entry

    def status(self, now: int) -> str:
        lineage = self.fold.state.lineage(self.run)
        return lineage.agent.ended or (
            "revoked" if self.fold.plan_stop else "expired" if lineage.has_expired(now) else "open"
        )

    @property
    def parameters(self) -> list[str]:
        return describe_params(self.plan, self.params)

    @property
    def origin(self) -> str | None:
        """Of an issued plan, and of a run that was started from one."""
        if issued := self.plan.issued:
            return f"Started from the plan {issued.name}, which {self.names.of(issued.owner)} signed."
        starters = ", ".join(first_few([*map(self.names.of, self.plan.starters)], _STARTERS))
        return f"Runs may be started from it by {starters}." if starters else None

    def state(self, now: int) -> str:
        """The status in words, with how it ended."""
        status = self.status(now)
        if self.plan.starters:
            return {"closed": "withdrawn", "revoked": "withdrawn, and its runs stopped"}.get(status, "issued")
        status += f" ({printable(self.disposition, 40)})" if status == "closed" and self.disposition else ""
        return status + ", observing" * self.plan.observe

    @property
    def widenings(self) -> int:
        return sum(node.entry.stamp.code == "widens" for node in self.nodes)

    @property
    def agents(self) -> list[str]:
        return list(dict.fromkeys(node.agent for node in self.nodes))

    def events(self) -> list[Moment | Node]:
        """In order: the calls that were kept, the words and tasks around them, and who stopped an agent."""
        moments = self.timeline.moments()
        stops = [node for node in self.nodes if node.entry.record.kind == "revocation"][:_STOPS]
        if (stop := self.fold.plan_stop) and not self.fold.state.lineage(self.run).agent.ended:
            stops.append(Node(stop, signer=self.names.of(stop.signed.signer)))
        nodes = (*(node for moment in moments for node in moment.turn), *self._said, *stops)
        events: dict[int, Moment | Node] = {node.entry.stamp.index: node for node in nodes}
        events.update((moment.index, moment) for moment in moments)
        return [events[index] for index in sorted(events)]

    def answers(self, question: bytes) -> Answers | None:
        """Of a question that is open, or recent."""
        return self._questions.get(question)

    def narrowings(self, node: Node) -> list[Narrowing]:
        """If it is a delegate's present plan: what its ancestors have since taken from it."""
        lineage = self.fold.state.lineage(node.agent)
        if lineage.head.id != node.entry.signed.id or lineage.plans[-1] is lineage.head:
            return []
        return list(narrowings(lineage, {node.entry.signed.id: node for node in self.nodes}))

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
                    name = f"{step.name}: {use.what or 'calls'}{describe_counting(step.step)}"
                    meter = Meter(step.plan.agent, name, use.used, use.limit, step.step.shared)
                    found[step.plan.id, name, use.limit] = meter
        return [meter for meter in found.values() if meter.limit or self.params is not None]  # or else it was erased

    def plain(self, now: int) -> dict[str, Any]:
        return {
            "run": self.run,
            "goal": self.goal,
            "params": self.params,
            "issued": self.plan.issued and self.plan.issued.name,
            "starters": self.plan.starters,
            "status": self.status(now),
            "disposition": self.disposition,
            "observing": self.plan.observe,
            "started": timestamp(self.root.stamp.time),
            "latest": timestamp(self.last_time),
            "calls": {verdict: self.calls[verdict] for verdict in ("allow", "ask", "deny")},
            "observed": self.observed,
            "strayed": self.strayed,
            "widenings": self.widenings,
        }

    def _add_call(self, entry: LogEntry) -> Moment | None:
        stamp = entry.stamp
        self.calls[stamp.verdict] += 1
        self.observed += stamp.observed is not None
        if not self.timeline.keep:
            return None
        finding = self.fold.finding(entry) if stamp.observed or stamp.verdict != "allow" else None
        return self.timeline.add(entry, self._turn, finding, self.fold.lineage(entry))

    def _add_node(self, entry: LogEntry) -> Node | None:
        kind = entry.record.kind
        if kind not in KINDS:
            return None
        node = Node.of(entry, self.fold)
        if kind not in SAID:
            node.signer = self.names.of(entry.signed.signer) if kind in _PEOPLES else None
            self.nodes.append(node)
            return node
        self._said.append(node)
        if not node.refused:
            self._turn = (node,) if kind == "hearing" else (*self._turn[:_TASKS], node)
            self.first_words = self.first_words or entry.heard
        return node

    def _note(self, entry: LogEntry) -> None:
        match record := entry.record:
            case Outcome():
                self.strayed += bool(entry.stamp.strays)
                if moment := self.timeline.get(record.parent):
                    self.timeline.finish(moment, entry, self.plan.workspace)
            case Close() | Revocation() if record.agent == self.run and self.disposition is None:
                self.disposition = filled(record.disposition, self.params) if isinstance(record, Close) else "revoked"
            case Erasure():
                self.erasures += 1


def told(source: Source, run: str, keep: int = 0) -> Story:
    return Story(source.root(run), source.trust, keep).catch_up(source)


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
                self._stories[entry.record.run] = Story(entry, self._source.trust)
                if len(self._stories) > self._count:
                    del self._stories[next(iter(self._stories))]
            if story := self._stories.get(entry.record.run):
                story.add(entry)
            for story in self._stories.values() if entry.record.kind == "revocation" else ():
                story.overhear(entry)
            self._next = entry.stamp.index + 1
        return list(reversed(self._stories.values()))
