"""Which rules a later plan has left with nothing to match. No verdict turns on it, so a doubt keeps the rule."""

import re

from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, Constraint, PathRule, Rule, Scope, ShellRule

from ..narrowing import maps_overlap, names_overlap
from ..patterns._globs import glob_matcher, literal_of
from ..rules._lineage import CompiledPlan, Lineage
from ..rules._reach import can_ever_run

_WILDCARD = re.compile(r"[*?{\[\\]")


def is_dropped(lineage: Lineage, plan: CompiledPlan, rule: Rule) -> bool:
    if isinstance(rule, CallRule):
        if (tool := literal_of(rule.tool)) is not None and not can_ever_run(lineage, tool):
            return True
        contracts = lineage.root.contracts or {}
        if any(contract.gives_effects and glob_matcher(rule.tool)(name) for name, contract in contracts.items()):
            return False  # such a tool is in scope by its effects
    later_plans = lineage.plans[lineage.plans.index(plan) + 1 :]
    return not all(may_match_under(later.scope, rule, plan.workspace) for later in later_plans)


def may_match_under(scope: Scope, rule: Rule, workspace: str) -> bool:
    """Whether the scope lets anything through that an earlier plan's rule could match."""
    if scope.otherwise == "ask":
        return True
    return any(_may_overlap(rule, kept, workspace) for kept in (*scope.allow, *scope.ask, *scope.otherwise))


def _may_overlap(rule: Rule, kept: Rule, workspace: str) -> bool:
    if isinstance(rule, CallRule) and isinstance(kept, CallRule):
        theirs = kept.args and {OTHER_ARGUMENTS: Constraint(optional=True)} | kept.args
        return names_overlap(rule.tool, kept.tool) and maps_overlap(rule.args or {}, theirs, workspace) is not False
    if isinstance(rule, PathRule) and isinstance(kept, PathRule) and rule.kind == kept.kind:
        return any(glob.startswith(("/", "~", "..")) for glob in (rule.glob, kept.glob)) or _start_alike(
            rule.glob, kept.glob
        )
    if isinstance(rule, ShellRule) and isinstance(kept, ShellRule):
        return any(re.search("[=/]", it.words[0]) for it in (rule, kept)) or _start_alike(rule.words[0], kept.words[0])
    return rule.kind == kept.kind


def _start_alike(*globs: str) -> bool:
    first, second = sorted((_WILDCARD.split(glob)[0].casefold() for glob in globs), key=len)
    return second.startswith(first)
