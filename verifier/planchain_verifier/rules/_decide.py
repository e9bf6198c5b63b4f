"""The answer to one call. The ledger, the audit, a receipt's check and every trial of a plan come through `decide`.

A call runs only if nothing objects: no plan of its lineage, no step, no budget and no task. A denial beats a question,
and a question needs a person's yes to this exact call. Granting matches strictly, and restricting loosely.
"""

from collections.abc import Iterator

from planchain_schemas.stamps import Charge, Code, Stamp

from ..kinds._kind import Subject
from ..log import Absent
from ._attempt import Attempt
from ._confinement import confines_any_line, is_harmless_dry_run
from ._lineage import Lineage
from ._memory import recalled_marks
from ._origins import BEST_ORIGINS, with_origins
from ._questions import ask_a_person
from ._state import State
from ._steps import Elsewhere, charge_steps, exhausted_budgets
from ._stops import stopped, superseded
from ._strays import STRAYS, stray_objection
from ._tasks import task_objections
from ._traces import too_many_values, with_traces
from ._verdicts import Finding, Verdict, refusal

_PRECEDENCE: tuple[Code, ...] = (
    "superseded", "too_large", "unreadable", "denied", "out_of_scope", "out_of_order", "closed", "over_limit",
    "no_task", "off_task", "needs_approval",
)  # fmt: skip
_ALLOWED = Verdict("ok")


def decide(
    state: State,
    lineage: Lineage,
    attempt: Attempt,
    *,
    parent: bytes,
    clock: int,
    claimed: Stamp | None = None,
) -> Verdict:
    """`claimed` is the call's stamp, as the ledger's word on the owner's other runs, for whoever cannot see those."""
    if stop := stopped(state, lineage, clock):
        return refusal(stop)
    if lineage.lacks_params:
        raise Absent("the values of the run's parameters are missing")
    attempt = with_origins(state, lineage, attempt)
    recalled = recalled_marks(state, lineage, attempt.tool, attempt.args, claimed)
    unread = fault_objection(lineage, attempt)
    objections = [
        *filter(
            None, [superseded(lineage, parent), _outdated(state, lineage, attempt), too_many_values(lineage, attempt)]
        ),
        *plan_objections(lineage, attempt),
    ]
    if unread:
        objections.append(unread)
    charges: tuple[Charge, ...] = ()
    full: tuple[str, ...] = ()
    if lineage.steps:
        elsewhere = Elsewhere(recalled, claimed.full if claimed else ())
        charges, step_objections, full = charge_steps(
            state, lineage, attempt, elsewhere, clock, might_be_any=bool(unread and unread.asks)
        )
        objections += step_objections
    if lineage.budgeted:
        objections += exhausted_budgets(state, lineage)
    if lineage.tasks or lineage.needing_task:
        objections += task_objections(state, lineage, attempt)
    if lineage.turn and lineage.turn.has_strays:
        objections += stray_objection(state, lineage, attempt)
    if not objections:
        verdict = Verdict("ok", None, charges) if charges else _ALLOWED
    elif lineage.root.observe:
        verdict = _observed(objections, charges)
    elif (first := strictest(objections)).asks:
        verdict = ask_a_person(state, lineage, attempt, objections, charges, clock)
    else:
        verdict = refusal(first)
    if objections and verdict.code == "ok" and (objections[-1].asks or b"").startswith(STRAYS):
        verdict = verdict._replace(traces={**verdict.traces, "settles": True})
    if full:
        verdict = verdict._replace(traces={**verdict.traces, "full": full})
    return with_traces(state, lineage, attempt, verdict, recalled)


def denial_whatever_the_history(lineage: Lineage, attempt: Attempt) -> Finding | None:
    objections = plan_objections(lineage, attempt._replace(origins=BEST_ORIGINS))
    return next((finding for finding in objections if not finding.asks), None)


def strictest(objections: list[Finding]) -> Finding:
    return min(objections, key=lambda finding: (_PRECEDENCE.index(finding.code), not finding.protected))


def plan_objections(lineage: Lineage, attempt: Attempt) -> Iterator[Finding]:
    """What the plans say of the call. History plays no part here."""
    if lineage.tool(attempt.tool).has_effects:  # its effects are what is granted, but its name can be restricted
        yield from effect_objections(lineage, attempt.by_name, needs_grant=False)
    needs_grant = lineage.version.grants_beside_faults or not attempt.any_fault
    for effect in attempt.effects(lineage):
        is_certain = effect.kind == "call" or not effect.possible
        for reached in attempt.reached_by(effect):
            yield from effect_objections(lineage, reached, needs_grant=needs_grant and is_certain)
    if attempt.reading and attempt.reading.paths:  # a tool without a contract must not reach the ledger either
        for path in attempt.by_name.paths.values():
            yield from _protection(lineage, path)
            if lineage.version.path_arguments_may_write and not lineage.tool(attempt.tool).has_effects:
                yield from _protection(lineage, path.model_copy(update={"kind": "write"}))


def effect_objections(lineage: Lineage, effect: Subject, *, needs_grant: bool) -> Iterator[Finding]:
    """Every plan judges every effect, so a fault in the proof that a child narrows cannot grant anything."""
    yield from _protection(lineage, effect)
    for plan in lineage.denying:
        if rule := plan.deny.loose(effect):
            yield Finding("denied", plan=plan, rule=rule, subject=effect)
    for plan in lineage.asking:
        if rule := (plan.ask_of_dry_runs if is_harmless_dry_run(effect) else plan.ask).loose(effect):
            yield Finding("needs_approval", plan=plan, rule=rule, subject=effect, asks=rule.identity())
    for plan in lineage.not_allowing(effect) if needs_grant else ():
        if plan.ask.strict(effect):
            continue  # it is in scope, and has asked above
        if plan.scope.otherwise == "ask" or plan.otherwise.strict(effect):
            yield Finding("needs_approval", plan=plan, subject=effect, asks=b"otherwise")
        else:
            yield Finding("out_of_scope", plan=plan, subject=effect)


def fault_objection(lineage: Lineage, attempt: Attempt) -> Finding | None:
    """What cannot be read is denied, unless it is a shell line and the owner chose to be asked."""
    if (fault := attempt.any_fault) is None:
        return None
    # Only the ledger's own reading can say so: a runtime that could would turn any denial into a question.
    not_understood = fault.code == "unreadable" and fault.in_shell and not attempt.fault
    if not_understood and attempt.confined and confines_any_line(lineage):
        return None
    if not_understood and lineage.asks_about_unreadable:
        return Finding("needs_approval", fault.message, lineage.plans[0], asks=b"unreadable")
    return Finding(fault.code, fault.message)


def _outdated(state: State, lineage: Lineage, attempt: Attempt) -> Finding | None:
    """A sample of a folder's names speaks only to the rules that it was taken for."""
    facts = None if state.trusts_history else attempt.facts  # those include tasks, which a receipt does not show
    if facts and facts.counts and facts.sampled_under != lineage.revision:
        return Finding("superseded", "Its folders were examined under a plan that has since changed")
    return None


def _protection(lineage: Lineage, effect: Subject) -> tuple[Finding, ...]:
    return (Finding("denied", rule=rule, subject=effect),) if (rule := lineage.protected.loose(effect)) else ()


def _observed(objections: list[Finding], charges: tuple[Charge, ...]) -> Verdict:
    """A run that only observes is refused nothing but what would switch the observing off."""
    if protected := next((finding for finding in objections if finding.protected), None):
        return refusal(protected)
    first = strictest(objections)
    return Verdict("ok", first, charges, observed=first.code)
