"""The plan in a few lines, to put back into a model's context each turn."""

from collections.abc import Iterable, Iterator

from planchain_schemas.scope import Rule
from planchain_schemas.values import subtract

from .._text import describe_counting, flow, printable, wait
from ..kinds._rule_set import describe_rule
from ..rules._counting import limit_uses
from ..rules._lineage import CompiledPlan, CompiledStep, Lineage
from ..rules._questions import rejection_reason
from ..rules._state import State
from ..rules._steps import is_done, is_recalled
from ..rules._stops import run_time, stopped
from ._dropped import is_dropped
from ._messages import describe_task, their_reason

_SHOWN = 30  # patterns of one kind, and steps


def brief(state: State, agent: str, clock: int) -> str:
    lineage, now = state.lineage(agent), run_time(state, clock)
    goal, head = lineage.plans[0].scope.goal, lineage.head.scope
    lines = [f"Goal: {printable(goal, 1000)}"]
    if head.goal != goal:
        lines.append(f"Your part: {printable(head.goal, 1000)}")
    if stop := stopped(state, lineage, clock):
        return "\n".join([*lines, f"{stop.note}. Every call will be refused."])

    def left(plan: CompiledPlan, rules: Iterable[Rule]) -> list[Rule]:
        return [rule for rule in rules if not is_dropped(lineage, plan, rule)]

    lines += _section("You may", left(lineage.head, head.allow)) or ["You may call no tool that needs a rule."]
    for later in lineage.plans[lineage.plans.index(lineage.head) + 1 :]:
        lines += _section(f"And only within what {later.agent} kept", left(later, later.scope.allow))
    lines += _section("Needs approval", (rule for plan in lineage.asking for rule in left(plan, plan.scope.ask)))
    if all(plan.scope.otherwise == "ask" for plan in lineage.plans):
        lines.append("Anything else needs approval.")
    lines += _section("Otherwise needs approval", left(lineage.head, lineage.head.otherwise.rules))
    lines += _section("Never", (rule for plan in lineage.denying for rule in plan.scope.deny))
    lines += (f"Your task: {describe_task(task)}" for task in lineage.tasks)
    if lineage.needing_task and not lineage.tasks:
        covers = [plan.scope.task.covers for plan in lineage.needing_task if plan.scope.task]
        listed = (rule for rules in covers if rules != "any" for rule in rules)
        lines += ["Declare a task before any call."] if "any" in covers else _section("Declare a task before", listed)
    usable = (step for step in lineage.steps if left(step.plan, step.step.rules))
    if steps := list(dict.fromkeys(_step(state, lineage, step, now) for step in usable)):
        lines += ["Steps:", *(f"  {step}" for step in steps[:_SHOWN])]
    if budgets := list(_budgets(state, lineage)):
        lines.append(f"Budget: {'; '.join(budgets)}")
    if lineage.deadline is not None:
        hours, minutes = divmod((lineage.deadline - now) // 60_000, 60)
        lines.append(f"Time left: {f'{hours} h ' if hours else ''}{minutes} min")
    if waiting := sum(question.waits(lineage.agent, now) for question in state.questions(agent, now)):
        lines.append(f"Waiting for a person: {waiting}")
    for question in state.questions(agent, now)[-_SHOWN:]:
        if question.head and question.answer == "rejected":  # a call's rejection is told at its retry
            reason = their_reason(rejection_reason(state, question))
            lines.append(f"The owner rejected your request {question.id.hex()[:12]}.{reason}")
    if lineage.root.observe:
        lines.append("This run is observed: calls outside the plan are logged, not refused.")
    return "\n".join(lines)


def spending(state: State, lineage: Lineage, clock: int) -> Iterator[str]:
    """Each counted limit, with how much of it is used."""
    for step in lineage.steps:
        yield from (
            f"{printable(step.name)}: {used}" for used in _step_limits(state, lineage, step, run_time(state, clock))
        )
    yield from _budgets(state, lineage)


def _section(title: str, rules: Iterable[Rule]) -> list[str]:
    by_kind: dict[str, dict[str, None]] = {}
    for rule in rules:
        by_kind.setdefault(rule.kind, {})[describe_rule(rule)] = None
    lines = [
        f"  {kind}: {', '.join(list(texts)[:_SHOWN])}" + (f" and {len(texts) - _SHOWN} more" * (len(texts) > _SHOWN))
        for kind, texts in by_kind.items()
    ]
    return [f"{title}:", *lines] if lines else []


def _step(state: State, lineage: Lineage, step: CompiledStep, now: int) -> str:
    use, notes = state.step_use(step.key), list(_step_limits(state, lineage, step, now))
    if any(state.step_use(closer.key).calls or is_recalled(state, lineage, closer) for closer in step.until):
        status = "closed"
    elif awaited := [before.name for before in step.after if not is_done(state, before)]:
        status = f"waits for {', '.join(awaited)}"
    elif use.done == sum(state.step_use(reset.key).calls for reset in step.reset_by):
        status = "done"
    else:
        status = "not done" if use.done is None else "to do again"
    notes += [f"once per {step.step.once_per}"] if step.step.once_per else []
    notes += [f"until {closer.name}" for closer in step.until if status != "closed"]
    patterns = printable(", ".join(map(describe_rule, step.step.rules)), 120)
    return printable(f"{step.name} ({patterns}): {'; '.join([status, *notes])}", 600)


def _step_limits(state: State, lineage: Lineage, step: CompiledStep, now: int) -> Iterator[str]:
    counting = describe_counting(step.step)
    for use in limit_uses(state, lineage, step, now):
        limit = f"{use.limit} {'calls' if use.what is None else printable(use.what)}"
        if use.used is None:
            yield f"at most {limit}{counting}"
        elif not counting:
            yield f"{use.used} of {limit} used"
        else:
            whose = "" if use.value is None else f" for {flow(use.value)}"
            frees = f", and more comes free in {wait(use.frees_at - now)}" if use.frees_at else ""
            yield f"{limit}{counting}: {max(0, subtract(use.limit, use.used))} is left{whose}{frees}"


def _budgets(state: State, lineage: Lineage) -> Iterator[str]:
    for plan in lineage.budgeted:
        spent = state.spent(plan.id)
        for name, limit in plan.scope.budget or ():
            if limit is not None:
                yield f"{getattr(spent, name)} of {limit} {name} used"
