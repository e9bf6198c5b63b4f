"""Turning a changed plan file into what a conversation can sign: no wider than its run, and less what it has spent."""

import functools
import operator
from collections.abc import Iterable, Sequence

from planchain._api.run import Run
from planchain_schemas.records import Refinement
from planchain_schemas.scope import Budget, Limits, Rule, Scope
from planchain_schemas.values import Number, add, subtract
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.rules import Lineage, State, limits

Amounts = dict[tuple[str, ...], Number]  # by their place in a plan file, as `limits` gives it


def spent_by(runs: Iterable[Run]) -> Amounts:
    total: Amounts = {}
    for run in runs:
        for place, amount in run._backend.inspect(run.id, functools.partial(_spent, agent=run.id)).items():
            total[place] = add(total.get(place, 0), amount)
    return total


def _spent(state: State, agent: str) -> Amounts:
    """Where several of an agent's plans count one thing, the oldest has seen the most."""
    amounts: list[tuple[tuple[str, ...], Number]] = []
    for plan in state.lineage(agent).own.values():
        amounts += [(("budget", name), amount) for name, amount in state.spent(plan.id)]
        for step in plan.steps:
            use = state.step_use(step.key)
            amounts.append((("steps", step.name, "max_calls"), use.calls))
            amounts += [(("steps", step.name, "max_total", name), sum) for name, sum in (use.totals or {}).items()]
    return dict(sorted(amounts))


def what_is_left(scope: Scope, spent: Amounts, *, same_run: bool) -> Scope:
    """A new plan counts from zero, so its limits are lowered by what is spent."""

    def was_used(step: str) -> bool:
        return bool(spent.get(("steps", step, "max_calls")))

    left: Amounts = {place: max(0, subtract(limit, spent.get(place, 0))) for place, limit in limits(scope)}
    for name, step in (scope.steps or {}).items():
        if step.shared or step.window:  # its count goes on, or holds less than the run has ever spent
            left = {place: limit for place, limit in left.items() if place[:2] != ("steps", name)}
        # Only the run that used a `once_per` value can recognise it.
        if any(was_used(closer.name) for closer in step.until) or (
            step.once_per and not step.shared and was_used(name) and not same_run
        ):
            left["steps", name, "max_calls"] = 0
    return _with_limits(scope, left)


def narrow(run: Run, scope: Scope) -> None:
    """Sign `scope` as a refinement, without what the ledger would refuse as widening."""
    lineage = run._lineage()
    numbers = dict(limits(scope))
    for place, limit in (item for plan in lineage.plans for item in limits(plan.scope)):
        if place in numbers:
            numbers[place] = min(numbers[place], limit)
    changes: dict[str, object] = {
        "allow": _allowed_by_both(lineage, scope),
        "delegate": min(scope.delegate, lineage.levels),
        "expires": min(filter(None, (scope.expires, lineage.deadline)), default=None),
        "task": scope.task if lineage.version.has_tasks else None,
    }
    scope = _with_limits(scope, numbers)
    alone = dict.fromkeys(["shared"] if lineage.version.has_tallies else ["shared", "per", "window"])
    changes["steps"] = scope.steps and {name: step.model_copy(update=alone) for name, step in scope.steps.items()}
    run._send(Refinement, lineage, None, scope=scope.model_copy(update=changes))


def _allowed_by_both(lineage: Lineage, scope: Scope) -> tuple[Rule, ...]:
    workspace, current = lineage.root.workspace, lineage.head.allowed

    def fits(rule: Rule, rule_sets: Sequence[RuleSet]) -> bool:
        try:
            return find_widening([rule], rule_sets, workspace, Work()) is None
        except Unprovable:
            return False

    bounds = [(plan.allow, plan.ask, plan.otherwise) for plan in lineage.plans if plan.scope.otherwise != "ask"]
    kept = [rule for rule in scope.allow if rule.identity() in current or all(fits(rule, bound) for bound in bounds)]
    if len(kept) < len(scope.allow):  # a rule that was widened still allows what it used to
        wanted, known = [RuleSet(scope.allow, workspace)], {rule.identity() for rule in kept}
        kept += (rule for identity, rule in current.items() if identity not in known and fits(rule, wanted))
    return tuple(kept)


def _with_limits(scope: Scope, numbers: Amounts) -> Scope:
    fields = scope.model_dump(include={"budget", "steps"})
    for (*path, name), number in numbers.items():
        functools.reduce(operator.getitem, path, fields)[name] = number
    budget = fields["budget"] and Budget(**fields["budget"])
    steps = scope.steps and {
        name: step.model_copy(update={key: fields["steps"][name][key] for key in Limits.model_fields})
        for name, step in scope.steps.items()
    }
    return scope.model_copy(update={"budget": budget, "steps": steps})
