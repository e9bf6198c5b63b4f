"""One run's state. Runs share only their owner's cells, and a stamp says what it took from those."""

from collections.abc import Callable, Iterator
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast, final

from planchain_schemas.details import Detail, OwnParams
from planchain_schemas.errors import Malformed
from planchain_schemas.model import Model
from planchain_schemas.records import Plan, Reanchor, Record
from planchain_schemas.scope import Grant
from planchain_schemas.stamps import Charge, Stamp, VerdictName

from .._versions import VERSIONS, RulesVersion
from ..kinds._rule_set import RuleSet
from ..log import Absent, Invalid, Signed, Trust
from . import _cells as cells
from ._cells import (
    Agent,
    Declarations,
    Delegate,
    DetailRef,
    PlanRef,
    Question,
    Questions,
    RunMarks,
    Spent,
    StepUse,
    Turn,
)
from ._lineage import CompiledPlan, CompiledTask, Lineage, granting
from ._own_params import own_digest, restored
from ._params import Params

Cell = TypeVar("Cell", bound=Model)
T = TypeVar("T")
Changes: TypeAlias = dict[str, Model]
Cells: TypeAlias = dict[str, Any]  # each a model, or None if it is known to be absent

SCOPED_KINDS = frozenset(("plan", "refinement", "delegation", "request", "reanchor"))
_NOTHING_SPENT, _UNUSED_STEP, _FIRST_TURN, _NO_MARKS = Spent(), StepUse(), Turn(), RunMarks()
_MOST_HELD = 1024


def is_scoped(record: Record, stamp: Stamp) -> bool:
    """Whether later judging needs the record itself."""
    return record.kind in SCOPED_KINDS and stamp.verdict != "deny"


class Past(NamedTuple):
    """What later records need to know of an earlier entry."""

    kind: str
    agent: str
    verdict: VerdictName
    charges: tuple[Charge, ...]
    feeds: tuple[str, ...] = ()
    time: int = 0  # of its charges

    @classmethod
    def of(cls, record: Record, stamp: Stamp) -> "Past":
        return cls(record.kind, record.agent, stamp.verdict, stamp.charges, stamp.feeds, stamp.time)


class Storage:
    """Where one run's state lies when it is not in memory. This one holds nothing."""

    def last_stamp(self) -> Stamp | None:
        return None

    def key(self) -> bytes | None:
        """The key of the run's digests, which lies beside its root plan."""
        return None

    def cell(self, key: str) -> bytes | None:
        return None

    def record(self, record_id: bytes) -> Signed[Record] | None:
        """An accepted plan, refinement, delegation, request or re-anchoring."""
        return None

    def past(self, record_id: bytes) -> Past | None:
        return None

    def detail(self, record_id: bytes) -> Detail | None:
        """Of a hearing, a task, a rejection, or a plan or re-anchoring that has parameters."""
        return None

    def own_params(self, record_id: bytes, digest: bytes) -> OwnParams | None:
        """Those that the record commits to by this digest."""
        return detail.own_params if (detail := self.detail(record_id)) else None

    def index(self, record_id: bytes) -> int | None:
        """An entry's place in the log."""
        return None


@final
class State:
    """What it has not seen itself, it reads from its storage. Whoever owns that storage writes to it.

    Other runs change the cells that they share, so those are remembered only in `shared`, which every state of one
    storage must then be given.
    """

    def __init__(self, run: str, trust: Trust, storage: Storage | None = None, shared: Cells | None = None) -> None:
        self.run, self.trust, self.storage = run, trust, storage or Storage()
        self.cells: Cells = {}
        self._shared = shared
        self.pasts: dict[bytes, Past] = {}
        self.records: dict[bytes, Signed[Record]] = {}
        self.lineages: dict[str, Lineage] = {}  # by agent, as last asked for
        self.trusted_links: set[bytes] = set()  # those that `admit_lineage` has passed under this trust
        # `...` until read. Python 3.11's `cached_property` would hold one lock for all runs while a storage answers.
        self._last: Stamp | EllipsisType | None = ...
        self._key: bytes | EllipsisType | None = ...
        self.trusts_history = False  # for a receipt: that there was a task, and where values came from
        self.is_shown_all = True  # false for a receipt or a chain, where a value that is not shown counts as erased
        self._read: dict[bytes, Any] = {}  # what has been made of details
        self._variant: RulesVersion | None = None
        self._candidate: CompiledPlan | None = None
        self._compiled_plans: dict[tuple[bytes, ...], CompiledPlan] = {}

    @property
    def last(self) -> Stamp | None:
        if self._last is ...:
            self._last = self.storage.last_stamp()
        return self._last

    @property
    def next_seq(self) -> int:
        return 0 if self.last is None else self.last.seq + 1

    @property
    def key(self) -> bytes | None:
        """Of keyed digests; None once erased."""
        if self._key is ...:
            self._key = self.storage.key()
        return self._key

    @key.setter
    def key(self, key: bytes | None) -> None:
        self._key = key

    def advance(self, signed: Signed[Record], stamp: Stamp, changes: Changes, reading: bytes | None = None) -> None:
        """Take on what `apply` returned. A root plan's `reading` is the run's key."""
        self._last = stamp
        for key, cell in changes.items():
            self._keep(key, cell)
        if signed.record.kind == "erasure" or len(self._read) > 2 * _MOST_HELD:
            self._read.clear()
        self.pasts[signed.id] = Past.of(signed.record, stamp)
        if is_scoped(signed.record, stamp):
            self.records[signed.id] = signed
        if signed.record.kind == "plan":
            self.key = reading

    def forget(self) -> None:
        """Read all that can change from the storage again. Records never change, so their compiled plans stay."""
        self.cells.clear()
        self.pasts.clear()
        self.trusted_links.clear()
        self._last = self._key = ...

    def trim(self) -> None:
        """Keep memory bounded, however long the run. The storage must be up to date."""
        if len(self.cells) + len(self.pasts) > _MOST_HELD:
            self.forget()
        if self._shared and len(self._shared) > _MOST_HELD:
            self._shared.clear()

    def read_as(self, version: RulesVersion) -> None:
        """Judge by a variant of the run's rules version from now on."""
        self._variant, self._candidate = version, None
        self.lineages.clear()
        self._compiled_plans.clear()

    def past(self, record_id: bytes) -> Past | None:
        """An earlier entry of this run."""
        return self.pasts.get(record_id) or self.storage.past(record_id)

    def cell(self, key: str, kind: type[Cell]) -> Cell | None:
        cell: Cell | None
        if key in self.cells:
            cell = self.cells[key]
        elif self._shared and key in self._shared:
            cell = self._shared[key]
        else:
            stored = self.storage.cell(key)
            self._keep(key, cell := None if stored is None else kind.from_bytes(stored))
        return cell

    def _keep(self, key: str, cell: Model | None) -> None:
        if cells.home_of(self.run, key) == self.run:
            self.cells[key] = cell
        elif self._shared is not None:
            self._shared[key] = cell

    def read_detail(self, ref: DetailRef, read: Callable[[Detail], T]) -> T | None:
        """What `read` makes of an earlier detail, which is worked out once. None if the run's owner has erased it."""
        if ref.seq < self.turn().erased:
            return None
        if ref.id not in self._read:
            if (detail := self.storage.detail(ref.id)) is None:
                raise Absent(f"the detail of {ref.id.hex()[:12]} is missing")
            self._read[ref.id] = read(detail)
        return cast("T", self._read[ref.id])

    def record(self, record_id: bytes) -> Signed[Record]:
        if record_id not in self.records:
            if (signed := self.storage.record(record_id)) is None:
                raise Invalid("missing_parent", f"record {record_id.hex()[:12]} is not in this run")
            self.records[record_id] = signed
        return self.records[record_id]

    def restored(self, record_id: bytes) -> Signed[Record]:
        """With its own parameters put back, unless they are absent or the root's have been erased."""
        signed = self.record(record_id)
        if (digest := own_digest(signed.record)) is None or self.turn().erased:
            return signed
        if record_id not in self._read:
            if (own := self.storage.own_params(record_id, digest)) is None:
                return signed
            self._read[record_id] = restored(signed, own)
        return cast("Signed[Record]", self._read[record_id])

    def agent(self, agent_id: str) -> Agent | None:
        return self.cell(cells.agent_key(agent_id), Agent)

    def lineage(self, agent_id: str) -> Lineage:
        key, lineage = cells.agent_key(agent_id), self.lineages.get(agent_id)
        if lineage is not None and lineage.turn is not None and lineage.turn is not (turn := self.turn()):
            if lineage.turn == turn:
                lineage.turn = turn  # it was only read again, and the next comparison is the quick one
            else:
                lineage = None
        if lineage is not None and lineage.agent is self.cells.get(key):
            return lineage
        if (agent := self.cell(key, Agent)) is None:
            raise Invalid("missing_parent", f"there is no agent {agent_id!r}")
        if lineage is None or lineage.agent != agent:
            lineage = self.lineages[agent_id] = self.lineage_of(agent)
        self.cells[key] = lineage.agent
        return lineage

    def lineage_of(self, agent: Agent, *more: Grant) -> Lineage:
        """With `more`, what it would be after those re-anchorings."""
        root = cast("Signed[Plan]", self.record(agent.judges[0].plan))
        params, lacks_params = self._params(root)
        plans = tuple(
            self._compile(ref, root.record, params, *more) if more else self._compiled(ref, root.record, params)
            for ref in agent.judges
        )
        version = self._version(root.record)
        turn = self.turn() if version.has_tasks else None
        tasks = tuple(self._tasks(agent, root.record)) if turn and turn.declared else ()
        if self.is_shown_all and any(plan.gaps for plan in plans) and not self.turn().erased:
            lacks_params = True
        return Lineage(agent, root, plans, version, turn, tasks, lacks_params)

    def _params(self, root: Signed[Plan]) -> tuple[Params | None, bool]:
        """The values, and whether they are absent with no erasure so far."""
        if not root.record.params:
            return {}, False
        if root.record.starters:  # each of its runs has values of its own
            return None, False
        try:
            return self.read_detail(DetailRef(id=root.id, seq=0), lambda detail: detail.params), False
        except Absent:
            return None, True

    def task_keys(self, agent: Agent) -> dict[str, str]:
        """By the agent and each agent above it: the cell of its declarations that bind this one."""
        turn, names = self.turn().number if agent.turn is None else agent.turn, agent.id.split("/")
        above = ("/".join(names[:depth]) for depth in range(1, len(names) + 1))
        return {name: cells.declarations_key(turn, name) for name in above}

    def _tasks(self, agent: Agent, root: Plan) -> Iterator[CompiledTask]:
        def read(detail: Detail) -> tuple[str, RuleSet]:
            if detail.task is None:
                raise Absent("a task's detail declares nothing")
            return detail.task.goal, granting(detail.task.allow, root.workspace, self._version(root), open_args=True)

        for name, key in self.task_keys(agent).items():
            for ref in declared.items if (declared := self.cell(key, Declarations)) else ():
                try:
                    yield CompiledTask(
                        ref.id,
                        ref.seq,
                        name,
                        root.workspace,
                        *(self.read_detail(ref, read) or ("(erased)", RuleSet((), "/"))),
                    )
                except Absent:
                    yield CompiledTask(ref.id, ref.seq, name, root.workspace, "(erased)", None)

    def candidate(self, signed: Signed[Record], above: Lineage | None, params: Params | None = None) -> CompiledPlan:
        """Compile a plan that is being judged, or raise `Malformed`. The last is kept, as it is soon needed again.

        `params` are those of a root plan, which has nothing above it.
        """

        def ancestor(plan: bytes) -> Signed[Record]:
            if above is None or all(compiled.id != plan for compiled in above.plans):
                raise Malformed("a step refers to a plan that does not judge this agent")
            return self.record(plan)

        params = above.params if above else params
        last, gaps = self._candidate, int(own_digest(signed.record) is not None)
        if last is None or (last.id, last.params, last.gaps) != (signed.id, params, gaps):
            root = above.root if above else cast("Plan", signed.record)
            last = self._candidate = CompiledPlan(signed, (), root.workspace, self._version(root), ancestor, params)
        return last

    def _version(self, root: Plan) -> RulesVersion:
        return self._variant or VERSIONS[root.rules]

    def _compiled(self, ref: PlanRef, root: Plan, params: Params | None) -> CompiledPlan:
        key = (ref.plan, *ref.grants)
        ready = self._candidate if self._candidate and key == (self._candidate.id,) else None
        gaps = sum(own_digest(self.restored(link).record) is not None for link in key) if root.params else 0
        if (plan := self._compiled_plans.get(key, ready)) is None or (plan.params, plan.gaps) != (params, gaps):
            plan = self._compile(ref, root, params)
        self._compiled_plans[key] = plan
        return plan

    def _compile(self, ref: PlanRef, root: Plan, params: Params | None, *more: Grant) -> CompiledPlan:
        grants = [cast("Reanchor", self.restored(grant).record).grant for grant in ref.grants]
        return CompiledPlan(
            self.restored(ref.plan), [*grants, *more], root.workspace, self._version(root), self.record, params
        )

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

    def turn(self) -> Turn:
        return self.cell(cells.TURN_KEY, Turn) or _FIRST_TURN

    def marks(self) -> RunMarks:
        return self.cell(cells.MARKS_KEY, RunMarks) or _NO_MARKS

    def spent(self, plan: bytes) -> Spent:
        return self.cell(cells.spent_key(plan), Spent) or _NOTHING_SPENT

    def step_use(self, key: str) -> StepUse:
        return self.cell(key, StepUse) or _UNUSED_STEP

    def questions(self, agent_id: str, now: int) -> list[Question]:
        questions = self.cell(cells.questions_key(agent_id), Questions)
        return [question for question in questions.items if question.holds(now)] if questions else []

    def question(self, agent_id: str, question_id: bytes, now: int) -> Question | None:
        return next((question for question in self.questions(agent_id, now) if question.id == question_id), None)

    def is_used(self, key: str) -> bool:
        return (cell := self.cell(key, cells.Used)) is not None and not cell.given_back
