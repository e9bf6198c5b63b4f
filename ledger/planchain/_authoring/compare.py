"""What one scope drops from another, and what it adds."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from planchain._plans.render import render, yaml_flow
from planchain_schemas.scope import Rule, Scope
from planchain_verifier.explain import describe_rule, moment, printable
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.rules import limits


class Change(NamedTuple):
    """`dropped`: a pattern of the parent's that is no longer wholly in scope. `narrows`: a new one within the parent's.

    `restricts`: a new denial, question or step, or a lower number. `widens` and `unprovable` are what a ledger refuses.
    """

    action: Literal["dropped", "narrows", "restricts", "widens", "unprovable"]
    key: str  # its place in a plan file, such as `allow.write` or `budget.usd`
    text: str  # safe to print
    example: dict[str, Any] | None = None  # of what is lost or gained
    line: int | None = None  # in the child's file


def compare_scopes(parent: Scope, child: Scope, workspace: str) -> list[Change]:
    return [
        *_dropped(parent, child, workspace),
        *_added(parent, child, workspace),
        *_restrictions(parent, child),
        *_numbers(parent, child),
    ]


def _otherwise(scope: Scope) -> tuple[Rule, ...]:
    return () if scope.otherwise == "ask" else scope.otherwise


def _in_scope(scope: Scope, workspace: str) -> list[RuleSet]:
    asking = (RuleSet(rules, workspace, open_args=True) for rules in (scope.ask, _otherwise(scope)))
    return [RuleSet(scope.allow, workspace), *asking]


def _not_in(rules: Sequence[Rule], others: Sequence[Rule]) -> list[Rule]:
    known = {rule.identity() for rule in others}
    return [rule for rule in rules if rule.identity() not in known]


def _dropped(parent: Scope, child: Scope, workspace: str) -> Iterator[Change]:
    allowed, work = [RuleSet(child.allow, workspace)], Work()
    for rule in _not_in(parent.allow, child.allow):
        try:
            if (example := find_widening([rule], allowed, workspace, work)) is None:
                continue
        except Unprovable:
            example = None
        yield Change("dropped", f"allow.{rule.kind}", describe_rule(rule), example)
    if child.otherwise == "ask":
        return
    if parent.otherwise == "ask":
        yield Change("dropped", "otherwise", "ask")
    for key, rules in (("ask", parent.ask), ("otherwise.ask", _otherwise(parent))):
        for rule in _not_in(rules, (*child.allow, *child.ask, *_otherwise(child))):
            if not getattr(rule, "exception", False):
                yield Change("dropped", f"{key}.{rule.kind}", describe_rule(rule))


def _added(parent: Scope, child: Scope, workspace: str) -> Iterator[Change]:
    in_scope, work = _in_scope(parent, workspace), Work()
    for rule in _not_in(child.allow, parent.allow):
        key, text = f"allow.{rule.kind}", describe_rule(rule)
        try:
            example = None if parent.otherwise == "ask" else find_widening([rule], in_scope, workspace, work)
        except Unprovable as error:
            yield Change("unprovable", key, f"{text}: {printable(str(error), 600)}", line=rule.line)
        else:
            yield Change("narrows" if example is None else "widens", key, text, example, rule.line)


def _restrictions(parent: Scope, child: Scope) -> Iterator[Change]:
    for key, rules in (("deny", _not_in(child.deny, parent.deny)), ("ask", _not_in(child.ask, parent.ask))):
        yield from (Change("restricts", f"{key}.{rule.kind}", describe_rule(rule), line=rule.line) for rule in rules)
    for name, step in (child.steps or {}).items():
        text = printable(yaml_flow(render(child.model_copy(update={"steps": {name: step}}))["steps"][name]), 300)
        yield Change("restricts", printable(f"steps.{name}"), text, line=step.line)


def _numbers(parent: Scope, child: Scope) -> Iterator[Change]:
    before: dict[str, Any] = {".".join(place): limit for place, limit in limits(parent)}
    after: dict[str, Any] = {".".join(place): limit for place, limit in limits(child)}
    before |= {"delegate": parent.delegate, "expires": parent.expires}
    after |= {"delegate": child.delegate, "expires": child.expires}
    for key, new in after.items():
        if new is None or (old := before.get(key)) == new:
            continue
        shown: Any = moment if key == "expires" else yaml_flow
        text = shown(new) + ("" if old is None else f" (was {shown(old)})")
        if old is not None and new > old:
            yield Change("widens", printable(key), text, {key: moment(new) if key == "expires" else new})
        elif not key.startswith("steps."):  # the step itself is listed
            yield Change("restricts", key, text)
