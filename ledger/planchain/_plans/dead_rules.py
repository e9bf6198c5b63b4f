"""Rules and steps that can never apply, whatever the agent calls."""

import graphlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import assert_never

from planchain_schemas.scope import CallRule, Constraint, Contract, FetchRule, PathRule, Rule, ShellRule, Step
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import MAX_WORK, CallIndex, Unprovable, Work

from .kinds import NOTATIONS
from .node import code

_WORK_PER_RULE = 10_000


class Cover:
    """Tells whether some rules cover all of another. Only those that could overlap it are compared."""

    def __init__(self, rules: Sequence[Rule], workspace: str) -> None:
        self._rules, self._workspace, self._work = rules, workspace, Work(MAX_WORK)
        self._index = CallIndex([_as_call(rule, place) for place, rule in enumerate(rules)], workspace)

    def covers(self, rule: Rule) -> bool:
        if isinstance(rule, PathRule) and rule.exception:
            return False
        if isinstance(rule, PathRule) and not re.search(r"[{\\]", rule.glob):
            # `src/**` overlaps every `**/NAME`, but few of those match one of its paths.
            one_path = rule.model_copy(update={"glob": re.sub(r"[*?]", "_", rule.glob)})
            if next(self._near(one_path), None) is None:
                return False
        near = list(self._near(rule))
        return bool(near) and self._within(rule, near) and not self.is_empty(rule)

    def _near(self, rule: Rule) -> Iterator[Rule]:
        call = _as_call(rule)
        return (self._rules[other.line or 0] for other in self._index.near(call.tool, call.args))

    def is_empty(self, rule: Rule) -> bool:
        return isinstance(rule, CallRule) and bool(rule.args) and self._within(rule, [])

    def _within(self, rule: Rule, others: Sequence[Rule]) -> bool:
        self._work.left = max(self._work.left, 0) + _WORK_PER_RULE
        try:
            within = RuleSet(others, self._workspace, open_args=True)
            return find_widening([rule], [within], self._workspace, self._work) is None
        except Unprovable:
            return False


def dead_rules(rules: Sequence[Rule], contracts: Mapping[str, Contract]) -> Iterator[tuple[Rule, str, str]]:
    """Each with the cause and the likely fix."""
    roles = {argument.role for contract in contracts.values() for argument in contract.arguments}
    nothing = Cover((), "/")
    begun: set[str] = set()
    for rule in rules:
        needed = NOTATIONS[rule.kind].roles
        if needed and roles.isdisjoint(needed):
            yield rule, f"no tool has a contract with a `{rule.kind}` effect", "add one under `tools` or `use`"
        elif isinstance(rule, PathRule) and rule.exception:
            if rule.kind not in begun:
                yield rule, "an exception lifts only the patterns before it", "move it after them"
        elif nothing.is_empty(rule):
            yield rule, "no value fits its constraints", "look for an empty list, or a `min` above its `max`"
        if not getattr(rule, "exception", False):
            begun.add(rule.kind)


def dead_steps(steps: Mapping[str, Step]) -> Iterator[tuple[str, str, str]]:
    """Each by name, with the cause and the likely fix."""
    after = {name: [other.name for other in step.after if other.plan is None] for name, step in steps.items()}
    awaited = {name for names in after.values() for name in names}
    try:
        graphlib.TopologicalSorter(after).prepare()
    except graphlib.CycleError as error:
        for name in error.args[1][1:]:
            yield name, f"step {code(name)} comes after itself, so it can never begin", "remove one `after`"
    for name, step in steps.items():
        if any(other.name == name for other in step.until):
            yield name, f"step {code(name)} is closed by its own first call", "for one call, write `max_calls: 1`"
        if name in awaited and any(other.name == name for other in step.reset_by):
            yield name, f"step {code(name)} resets itself, so it is never done", "remove it from its `reset_by`"
        if step.ask and not is_limited(step):
            yield name, f"step {code(name)} has no limit to fail, so it never asks", "put its patterns under `ask`"


def is_limited(step: Step) -> bool:
    return bool(step.max_calls is not None or step.max_total or step.once_per or step.after or step.until)


def _as_call(rule: Rule, place: int | None = None) -> CallRule:
    """A `call` rule that overlaps another's whenever the two rules do, so that one index serves every kind."""
    if isinstance(rule, CallRule):
        return rule.model_copy(update={"tool": f"call {rule.tool}", "line": place})
    if isinstance(rule, PathRule):
        args = {"path": Constraint(path=rule.glob)}
    elif isinstance(rule, FetchRule):
        args = {"url": Constraint(url=rule.url)}
    elif isinstance(rule, ShellRule):
        words = () if re.match(r"\w+\+?=", rule.words[0]) else rule.words  # assignments come in any order
        args = {str(number): Constraint(glob=word) for number, word in enumerate(words)}
    else:
        assert_never(rule)
    return CallRule(kind="call", tool=rule.kind, args=args, line=place)
