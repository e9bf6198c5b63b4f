"""What one plan drops from another, and what it adds: a child against its parent, or one root plan against another."""

from collections.abc import Iterator
from typing import Any

from planchain._plans import RootPlan
from planchain._plans.render import render, yaml_flow
from planchain_schemas.scope import Scope
from planchain_verifier.explain import describe_rule, may_match_under, moment, printable
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.rules import limits

from .changes import Change, not_in, otherwise_rules
from .loosening import loosenings


def compare_scopes(parent: Scope, child: Scope, workspace: str) -> list[Change]:
    return [
        *_dropped(parent, child, workspace),
        *_added(parent, child, workspace),
        *_restrictions(parent, child),
        *_numbers(parent, child),
    ]


def compare_roots(old: RootPlan, new: RootPlan, workspace: str) -> list[Change]:
    """`new` is at least as tight as `old` if no change `loosens`. Nothing of `old` binds it, as a parent's would."""
    looser = list(loosenings(old, new, workspace))
    listed = {change[1:3] for change in looser}
    tighter = [
        change
        for change in compare_scopes(old.scope, new.scope, workspace)
        if not change.loosens and change[1:3] not in listed and _is_news(change, old.scope, new.scope)
    ]
    return looser + tighter


def _is_news(change: Change, old: Scope, new: Scope) -> bool:
    """A child's steps and its deadline are always its own. Two root plans may well have the same."""
    section, _, name = change.key.partition(".")
    if section == "steps":
        return bool(render(old).get("steps", {}).get(name) != render(new)["steps"].get(name))
    if section == "expires":
        return new.lifetime is None or new.lifetime != old.lifetime
    return not change.text.startswith("!") and (section, change.action) != ("ask", "dropped")


def _in_scope(scope: Scope, workspace: str) -> list[RuleSet]:
    asking = (RuleSet(rules, workspace, open_args=True) for rules in (scope.ask, otherwise_rules(scope)))
    return [RuleSet(scope.allow, workspace), *asking]


def _dropped(parent: Scope, child: Scope, workspace: str) -> Iterator[Change]:
    allowed, work = [RuleSet(child.allow, workspace)], Work()
    for rule in not_in(parent.allow, child.allow):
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
    for key, rules in (("ask", parent.ask), ("otherwise.ask", otherwise_rules(parent))):
        for rule in not_in(rules, (*child.allow, *child.ask, *otherwise_rules(child))):
            still_asks = key == "ask" and may_match_under(child, rule, workspace)
            if not still_asks and not getattr(rule, "exception", False):
                yield Change("dropped", f"{key}.{rule.kind}", describe_rule(rule))


def _added(parent: Scope, child: Scope, workspace: str) -> Iterator[Change]:
    in_scope, work = _in_scope(parent, workspace), Work()
    for rule in not_in(child.allow, parent.allow):
        key, text = f"allow.{rule.kind}", describe_rule(rule)
        try:
            example = None if parent.otherwise == "ask" else find_widening([rule], in_scope, workspace, work)
        except Unprovable as error:
            yield Change("unprovable", key, f"{text}: {printable(str(error), 600)}", line=rule.line)
        else:
            yield Change("narrows" if example is None else "widens", key, text, example, rule.line)


def _restrictions(parent: Scope, child: Scope) -> Iterator[Change]:
    for key, rules in (("deny", not_in(child.deny, parent.deny)), ("ask", not_in(child.ask, parent.ask))):
        yield from (Change("restricts", f"{key}.{rule.kind}", describe_rule(rule), line=rule.line) for rule in rules)
    if child.task and render(child).get("task") != render(parent).get("task"):
        yield Change("restricts", "task", printable(yaml_flow(render(child)["task"]), 300), line=child.task.line)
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
