"""When an agent can do nothing at all, or nothing more under the plan that it named."""

from ._cells import stopped_key
from ._lineage import Lineage
from ._state import State
from ._verdicts import Finding

MAX_CLOCK_LAG = 60_000
STOPPED_WITH_PLAN = Finding("revoked", "Its owner has withdrawn the plan and stopped its runs")


def run_time(state: State, clock: int) -> int:
    """Time never decreases within a run, so turning a clock back revives nothing."""
    return clock if state.last is None else max(clock, state.last.time)


def stopped(state: State, lineage: Lineage, clock: int, *, extended_to: int | None = None) -> Finding | None:
    if lineage.agent.ended:
        return Finding("revoked", f"Agent {lineage.agent.id} has been {lineage.agent.ended}")
    if lineage.root.issued and is_stopped_with_plan(state, lineage):
        return STOPPED_WITH_PLAN
    now = run_time(state, clock)
    if lineage.has_expired(now) and now >= (extended_to or 0):
        plan = next(plan for plan in lineage.plans if plan.scope.expires == lineage.deadline)
        return Finding("expired", "Its time is up", plan)
    if now - clock > MAX_CLOCK_LAG:
        lag = (now - clock) // 1000
        return Finding("expired", f"The ledger's clock is {lag} seconds behind this run's last entry; set it right")
    return None


def is_stopped_with_plan(state: State, lineage: Lineage) -> bool:
    return lineage.root.issued is not None and state.is_used(stopped_key(lineage.root.issued.id))


def superseded(lineage: Lineage, parent: bytes) -> Finding | None:
    if parent == lineage.agent.head:
        return None
    return Finding("superseded", "It was made under a plan that the agent has since refined")
