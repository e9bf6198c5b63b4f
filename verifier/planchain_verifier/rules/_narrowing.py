"""Whether a refinement or delegation stays within every plan that judges its author.

This check gives an early, explained refusal. Safety does not rest on it: each ancestor still judges each call.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from planchain_schemas.records import Delegation, Refinement
from planchain_schemas.scope import Grant, Rule, Scope
from planchain_schemas.values import Number

from .._text import moment
from ..kinds._rule_set import RuleSet, find_widening
from ..narrowing._work import Unprovable, Work
from ._cells import PlanRef
from ._lineage import CompiledPlan, Lineage
from ._verdicts import Finding


class Proof(NamedTuple):
    """The result of `prove`, which a ledger can compute before it takes its write lock."""

    judges: tuple[PlanRef, ...]
    finding: Finding | None


def prove(lineage: Lineage, record: Refinement | Delegation, child: CompiledPlan) -> Proof:
    """`child` is the record's plan, as `admit` compiled it."""
    finding = next(_larger_numbers(lineage, record), None) or _wider_allow(lineage, child)
    return Proof(lineage.agent.judges, finding)


def limits(scope: Scope | Grant) -> Iterator[tuple[tuple[str, ...], Number]]:
    """Each number of a plan's budget and steps, by its place in a plan file."""
    yield from ((("budget", name), limit) for name, limit in scope.budget or () if limit is not None)
    for name, step in (scope.steps or {}).items():
        if step.max_calls is not None:
            yield ("steps", name, "max_calls"), step.max_calls
        yield from ((("steps", name, "max_total", arg), limit) for arg, limit in (step.max_total or {}).items())


def _larger_numbers(lineage: Lineage, record: Refinement | Delegation) -> Iterator[Finding]:
    scope = record.scope
    levels = lineage.levels - isinstance(record, Delegation)
    if scope.delegate > levels:
        note = f"It states `delegate: {scope.delegate}`, and the most that is left is {levels}"
        yield Finding("widens", note, lineage.head, example={"delegate": scope.delegate})
    stated = dict(limits(scope))
    for plan in reversed(lineage.plans):
        if scope.expires is not None and plan.scope.expires is not None and scope.expires > plan.scope.expires:
            note = f"It would last until {moment(scope.expires)}, past {moment(plan.scope.expires)}"
            yield Finding("widens", note, plan, example={"expires": moment(scope.expires)})
        for place, limit in limits(plan.scope):
            if stated.get(place, 0) > limit:
                name = ".".join(place)
                note = f"It raises `{name}` from {limit} to {stated[place]}"
                yield Finding("widens", note, plan, example={name: stated[place]})


def _wider_allow(lineage: Lineage, child: CompiledPlan) -> Finding | None:
    changed = [rule for identity, rule in child.allowed.items() if identity not in lineage.head.allowed]
    if not changed:
        return None
    whole = len(changed) == len(child.allow.rules)
    rules = child.allow if whole else RuleSet(changed, lineage.root.workspace, lineage.version)
    work, undecided = Work(), None
    for plan in reversed(_bounds(lineage)):
        if plan.scope.otherwise == "ask":
            continue
        try:
            example = find_widening(rules, (plan.allow, plan.ask, plan.otherwise), lineage.root.workspace, work)
        except Unprovable as error:
            undecided = undecided or Finding("unprovable", str(error), plan)
        else:
            if example is not None:
                return Finding("widens", plan=plan, example=example)
    return undecided


def allowed_throughout(lineage: Lineage, rule: Rule) -> bool:
    """Whether every plan's `allow` provably holds all that the rule does, so that none of it needs a person."""
    workspace, work = lineage.root.workspace, Work()
    rules = RuleSet([rule], workspace, lineage.version)
    others = (plan for plan in lineage.plans if rule.identity() not in plan.allowed)
    try:
        return all(find_widening(rules, [plan.allow], workspace, work) is None for plan in others)
    except Unprovable:
        return False


def _bounds(lineage: Lineage) -> tuple[CompiledPlan, ...]:
    """The plans to compare with. In an unbroken chain, the head's `allow` was proved within all that are above it."""
    plans, head = lineage.plans, lineage.head
    unbroken = all(below.parent == above.id for above, below in pairwise(plans))
    return (head,) if unbroken and not (head.scope.ask or head.scope.otherwise) else plans
