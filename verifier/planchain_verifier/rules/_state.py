"""One run's state. Runs share nothing, so each can be judged, exported and audited alone."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, TypeVar, cast

from planchain_schemas.errors import Malformed
from planchain_schemas.model import Model
from planchain_schemas.records import Plan, Reanchor, Record
from planchain_schemas.scope import Grant
from planchain_schemas.stamps import Charge, Stamp, VerdictName

from ..log._errors import Invalid
from ..log._signatures import Signed
from ..log._trust import Trust
from . import _cells as cells
from ._cells import Agent, Delegate, PlanRef, Question, Questions, Spent, StepUse
from ._lineage import CompiledPlan, Lineage

Cell = TypeVar("Cell", bound=Model)
Changes: TypeAlias = dict[str, Model]

SCOPED_KINDS = frozenset(("plan", "refinement", "delegation", "request", "reanchor"))
_NOTHING_SPENT, _UNUSED_STEP = Spent(), StepUse()


class Past(NamedTuple):
    """What later records need to know of an earlier entry."""

    kind: str
    agent: str
    verdict: VerdictName
    charges: tuple[Charge, ...]

    @classmethod
    def of(cls, record: Record, stamp: Stamp) -> "Past":
        return cls(record.kind, record.agent, stamp.verdict, stamp.charges)


class State:
    """Held in memory. A ledger overrides the `load_` methods, to read what it does not hold from its store."""

    def __init__(self, run: str, trust: Trust) -> None:
        self.run, self.trust = run, trust
        self.last: Stamp | None = None
        self.key: bytes | None = None  # of keyed digests; None once erased
        self.cells: dict[str, Model | None] = {}
        self.records: dict[bytes, Signed[Record]] = {}
        self._pasts: dict[bytes, Past] = {}
        self._candidate: CompiledPlan | None = None
        self._compiled_plans: dict[tuple[bytes, ...], CompiledPlan] = {}
        self.lineages: dict[str, Lineage] = {}  # by agent, as last asked for

    def load_cell(self, key: str, kind: type[Cell]) -> Cell | None:
        return None

    def load_record(self, record_id: bytes) -> Signed[Record] | None:
        return None

    def past(self, record_id: bytes) -> Past | None:
        """An earlier entry of this run."""
        return self._pasts.get(record_id)

    def remember(self, signed: Signed[Record], stamp: Stamp) -> None:
        self._pasts[signed.id] = Past.of(signed.record, stamp)

    def advance(self, signed: Signed[Record], stamp: Stamp, changes: Changes) -> None:
        """Take on what `apply` returned."""
        self.last = stamp
        self.cells.update(changes)
        self.remember(signed, stamp)
        if signed.record.kind in SCOPED_KINDS and stamp.verdict != "deny":
            self.records[signed.id] = signed

    def cell(self, key: str, kind: type[Cell]) -> Cell | None:
        if key not in self.cells:
            self.cells[key] = self.load_cell(key, kind)
        return cast("Cell | None", self.cells[key])

    def record(self, record_id: bytes) -> Signed[Record]:
        """An accepted plan, refinement, delegation, request or re-anchoring."""
        if record_id not in self.records:
            if (signed := self.load_record(record_id)) is None:
                raise Invalid("missing_parent", f"record {record_id.hex()[:12]} is not in this run")
            self.records[record_id] = signed
        return self.records[record_id]

    def agent(self, agent_id: str) -> Agent | None:
        return self.cell(cells.agent_key(agent_id), Agent)

    def lineage(self, agent_id: str) -> Lineage:
        key, lineage = cells.agent_key(agent_id), self.lineages.get(agent_id)
        if lineage is not None and lineage.agent is self.cells.get(key):
            return lineage
        if (agent := self.cell(key, Agent)) is None:
            raise Invalid("missing_parent", f"there is no agent {agent_id!r}")
        if lineage is None or lineage.agent != agent:
            lineage = self.lineages[agent_id] = self.lineage_of(agent)
        self.cells[key] = lineage.agent
        return lineage

    def lineage_of(self, agent: Agent) -> Lineage:
        root = cast("Signed[Plan]", self.record(agent.judges[0].plan))
        return Lineage(agent, root, tuple(self._compiled_plan(judge, root.record) for judge in agent.judges))

    def lineage_with(self, lineage: Lineage, grant: Grant) -> Lineage:
        """What an agent's lineage would be after a re-anchoring."""
        agent, root = lineage.agent, cast("Signed[Plan]", self.record(lineage.plans[0].id))
        return Lineage(agent, root, tuple(self._compile(judge, root.record, grant) for judge in agent.judges))

    def candidate(self, signed: Signed[Record], workspace: str, above: Lineage | None) -> CompiledPlan:
        """Compile a plan that is being judged, or raise `Malformed`. The last is kept, as it is soon needed again."""

        def ancestor(plan: bytes) -> Signed[Record]:
            if above is None or all(judging.id != plan for judging in above.plans):
                raise Malformed("a step refers to a plan that does not judge this agent")
            return self.record(plan)

        if self._candidate is None or self._candidate.id != signed.id:
            self._candidate = CompiledPlan(signed, (), workspace, ancestor)
        return self._candidate

    def _compiled_plan(self, judge: PlanRef, root: Plan) -> CompiledPlan:
        key = (judge.plan, *judge.grants)
        if key not in self._compiled_plans:
            ready = self._candidate if self._candidate and key == (self._candidate.id,) else None
            self._compiled_plans[key] = ready or self._compile(judge, root)
        return self._compiled_plans[key]

    def _compile(self, judge: PlanRef, root: Plan, *more: Grant) -> CompiledPlan:
        grants = [cast("Reanchor", self.record(grant).record).grant for grant in judge.grants]
        return CompiledPlan(self.record(judge.plan), [*grants, *more], root.workspace, self.record)

    def branch(self, agent: Agent) -> Iterator[Agent]:
        """The agent, and everything delegated from it."""
        waiting = [agent]
        while waiting:
            yield (member := waiting.pop())
            for position in reversed(range(member.delegates)):
                delegate = self.cell(cells.delegate_key(member.id, position), Delegate)
                found = self.agent(delegate.id) if delegate else None
                if found is None:
                    raise Invalid("missing_parent", f"a delegate of {member.id!r} is missing from the state")
                waiting.append(found)

    def spent(self, plan: bytes) -> Spent:
        return self.cell(cells.spent_key(plan), Spent) or _NOTHING_SPENT

    def step_use(self, key: str) -> StepUse:
        return self.cell(key, StepUse) or _UNUSED_STEP

    def questions(self, agent_id: str, now: int) -> list[Question]:
        questions = self.cell(cells.questions_key(agent_id), Questions)
        return [question for question in questions.items if question.holds(now)] if questions else []

    def is_used(self, key: str) -> bool:
        return self.cell(key, cells.Used) is not None
