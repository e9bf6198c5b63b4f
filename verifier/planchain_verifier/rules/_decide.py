"""The answer to one call: the strictest over all effects, all plans, the steps, the budgets and any approval."""

from typing import NamedTuple

from planchain_schemas.limits import MAX_WAITING
from planchain_schemas.stamps import Charge, Code, VerdictName

from ._digests import keyed
from ._findings import Finding
from ._lineage import Lineage
from ._state import State
from ._steps import charge_steps, exhausted_budgets
from ._survey import Attempt, Survey

MAX_CLOCK_LAG = 60_000

_DENIALS: tuple[Code, ...] = (
    "superseded",
    "too_large",
    "unreadable",
    "denied",
    "out_of_scope",
    "out_of_order",
    "closed",
    "over_limit",
)  # the first that applies is given


class Verdict(NamedTuple):
    code: Code
    finding: Finding | None = None
    charges: tuple[Charge, ...] = ()
    binding: bytes | None = None
    question: bytes | None = None
    observed: Code | None = None

    @property
    def name(self) -> VerdictName:
        return "allow" if self.code == "ok" else "ask" if self.code == "needs_approval" else "deny"


ALLOWED = Verdict("ok")


def refusal(finding: Finding) -> Verdict:
    return Verdict(finding.code, finding)


def run_time(state: State, clock: int) -> int:
    """Time never decreases within a run, so turning a clock back revives nothing."""
    last = 0 if state.last is None else state.last.time
    return clock if clock > last else last


def stopped(state: State, lineage: Lineage, clock: int, *, extended_to: int | None = None) -> Finding | None:
    """Why the agent can do nothing at all."""
    if lineage.agent.ended:
        return Finding("revoked", f"Agent {lineage.agent.id} has been {lineage.agent.ended}")
    now = run_time(state, clock)
    if lineage.deadline is not None and now >= lineage.deadline and now >= (extended_to or 0):
        plan = next(plan for plan in lineage.plans if plan.scope.expires == lineage.deadline)
        return Finding("expired", "Its time is up", plan)
    if now - clock > MAX_CLOCK_LAG:
        lag = (now - clock) // 1000
        return Finding("expired", f"The ledger's clock is {lag} seconds behind this run's last entry; set it right")
    return None


def superseded(lineage: Lineage, parent: bytes) -> Finding | None:
    if parent == lineage.agent.head:
        return None
    return Finding("superseded", "It was made under a plan that the agent has since refined")


def too_many_waiting(state: State, lineage: Lineage, now: int) -> Finding | None:
    if sum(question.waits(lineage.agent, now) for question in state.questions(lineage.agent.id, now)) < MAX_WAITING:
        return None
    return Finding("over_limit", f"{MAX_WAITING} questions of this agent already wait for an answer")


def decide(state: State, lineage: Lineage, attempt: Attempt, *, parent: bytes, clock: int) -> Verdict:
    if stop := stopped(state, lineage, clock):
        return refusal(stop)
    survey = Survey(lineage, attempt)
    charges, failures = charge_steps(state, survey, attempt.args) if survey.matches else ([], [])
    asks = survey.asks
    denials = [*filter(None, (superseded(lineage, parent), survey.protected, survey.denied, survey.outside))]
    if fault := attempt.fault or (attempt.reading and attempt.reading.fault):
        # Only the ledger's own reading can say so: a runtime that could would turn any denial into a question.
        if fault.code == "unreadable" and fault.in_shell and not attempt.fault and _may_ask_unreadable(lineage):
            asks[b"unreadable"] = Finding("needs_approval", fault.message, lineage.plans[0])
            charges += (  # it might be any of them
                Charge(plan=step.plan.id, step=step.name, calls=1)
                for step in lineage.steps
                if step.key not in survey.matches
            )
        else:
            denials.append(Finding(fault.code, fault.message))
    for failure in failures:
        # No approval can make an amount readable, so none can let one go uncounted.
        if failure.step and failure.step.step.ask and failure.code != "unreadable":
            asks.setdefault(f"{failure.code} {failure.step.key}".encode(), failure._replace(code="needs_approval"))
        else:
            denials.append(failure)
    if lineage.budgeted:
        denials += exhausted_budgets(state, lineage)

    first = min(denials, key=lambda finding: _DENIALS.index(finding.code)) if denials else None
    if lineage.root.observe:
        if survey.protected:
            return refusal(survey.protected)
        first = first or next(iter(asks.values()), None)
        return Verdict("ok", first, tuple(charges), observed=first.code if first else None)
    if first:
        return refusal(first)
    if asks:
        return _consult(state, lineage, attempt, asks, tuple(charges), run_time(state, clock))
    return Verdict("ok", charges=tuple(charges)) if charges else ALLOWED


def _may_ask_unreadable(lineage: Lineage) -> bool:
    """A plan that gave up the shell does not get it back by writing a line that cannot be read."""
    return lineage.root.ask_unreadable and all(
        plan.scope.otherwise == "ask"
        or any(rule.kind == "shell" for rule in (*plan.scope.allow, *plan.scope.ask, *plan.otherwise.rules))
        for plan in lineage.plans[1:]
    )


def _consult(
    state: State,
    lineage: Lineage,
    attempt: Attempt,
    asks: dict[bytes, Finding],
    charges: tuple[Charge, ...],
    now: int,
) -> Verdict:
    """Use the answer to this exact call, or ask for one."""
    facts, reading = attempt.facts, attempt.reading
    binding = keyed(
        state.key,
        "call",
        lineage.agent.id,
        attempt.tool,
        attempt.args,
        facts.to_bytes() if facts else None,
        reading.model_copy(update={"salt": bytes(16)}).to_bytes() if reading else None,
        sorted(asks),
    )
    finding = next(iter(asks.values()))
    question = next((item for item in state.questions(lineage.agent.id, now) if item.binding == binding), None)
    if question is None:
        if crowded := too_many_waiting(state, lineage, now):
            return refusal(crowded)
        return Verdict("needs_approval", finding, binding=binding)
    if question.answer == "approved":
        return Verdict("ok", finding, charges, binding, question.id)
    code: Code = "rejected" if question.answer else "needs_approval"
    return Verdict(code, finding._replace(code=code), binding=binding, question=question.id)
