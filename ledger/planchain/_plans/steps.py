"""Steps and budgets."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from planchain_schemas.limits import MAX_NAME
from planchain_schemas.model import NAME_PATTERN
from planchain_schemas.scope import Budget, CallRule, Step, StepRef
from planchain_schemas.values import Number
from planchain_verifier.rules import CompiledPlan

from .expiry import read_duration
from .inherit import unplaced
from .kinds import NOTATIONS
from .node import Node, code, suggest
from .params import reference
from .rules import RuleReader, secret_error

LIMITS = ("max_calls", "max_total")
ORDER = ("after", "reset_by", "until")
COUNTING = ("per", "window", "shared")
STEP_KEYS = (*NOTATIONS, *LIMITS, "once_per", *COUNTING, *ORDER, "otherwise")
BUDGET_KEYS = tuple(Budget.model_fields)


def read_budget(node: Node | None) -> Budget | None:
    fields = node.fields(BUDGET_KEYS, "a map such as {calls: 500, usd: 5}") if node else {}
    numbers = {key: _limit(item, whole=key != "usd") for key, item in fields.items()}
    return Budget.checked(numbers) if numbers else None


def read_limits(fields: Mapping[str, Node]) -> dict[str, Any]:
    totals = fields["max_total"].entries("a map such as {amount: 200}") if "max_total" in fields else {}
    return {
        "max_calls": _limit(fields["max_calls"], whole=True) if "max_calls" in fields else None,
        "max_total": {name: _limit(item, whole=False) for name, item in totals.items()} or None,
    }


def _limit(node: Node, *, whole: bool) -> Number:
    """One that a parameter sets is zero until that is bound."""
    return 0 if reference(node) else node.count() if whole else node.amount()


def read_steps(node: Node | None, reader: RuleReader, above: Sequence[CompiledPlan] = ()) -> dict[str, Step] | None:
    entries = node.entries("a map of names to steps") if node else {}
    # An ancestor's later refinement comes last in the lineage, but the agent's own plans are nearer.
    above = sorted(above, key=lambda plan: plan.agent.count("/"))
    earlier = {name: (plan.id, step) for plan in above for name, step in (plan.scope.steps or {}).items()}
    declared: dict[str, bytes | None] = {name: plan for name, (plan, _) in earlier.items()}
    declared |= dict.fromkeys(entries)  # the nearest wins
    steps = {}
    for name, item in entries.items():
        if not _is_name(name):
            raise item.key_error(f"{code(name)} cannot name a step", f"use 1 to {MAX_NAME} characters, without `/`")
        fields = item.fields(STEP_KEYS, "a step such as {shell: [pytest], max_calls: 5}")
        rules = reader.of_kinds({kind: fields[kind] for kind in fields if kind in NOTATIONS})
        if not rules and name in earlier:
            rules = unplaced(earlier[name][1].rules)
        if not rules:
            raise item.key_error(f"step {code(name)} has no pattern", f"add one of {', '.join(map(code, NOTATIONS))}")
        order: dict[str, Any] = {key: _references(fields[key], declared) for key in ORDER if key in fields}
        steps[name] = step = Step(
            rules=rules,
            once_per=fields["once_per"].text("one argument's name") if "once_per" in fields else None,
            ask="otherwise" in fields and fields["otherwise"].choice("ask", "deny") == "ask",
            line=item.key_line,
            **read_limits(fields),
            **_read_counting(fields, is_root=not above),
            **order,
        )
        _check_secrets(item, step, reader)
        if step.shared and any(it.shared == step.shared and bool(it.per) != bool(step.per) for it in steps.values()):
            problem = f"{code(step.shared)} names a count for each value in one step, and a single count in another"
            raise fields["shared"].error(problem, "give each its own name")
    return steps or None


def _read_counting(fields: Mapping[str, Node], *, is_root: bool) -> dict[str, Any]:
    counting: dict[str, Any] = {}
    for key in (key for key in COUNTING if key in fields):
        node, limits = fields[key], LIMITS if key == "per" else (*LIMITS, "once_per")
        if fields.keys().isdisjoint(limits):
            raise node.key_error(f"`{key}` has no limit to apply to", f"add one of {', '.join(map(code, limits))}")
        if key == "shared" and not is_root:
            raise node.key_error("only a root plan can share a count", "leave it out: the root's limit still holds")
        if key == "window":
            counting[key] = read_duration(node)
        else:
            counting[key] = name = node.text("one argument's name" if key == "per" else "a name for the count").strip()
            if key == "shared" and name.lower() in ("true", "false", "yes", "no", "on", "off"):
                raise node.expected("a name for the count", "write `shared: refunds`; runs share it by that name")
            if not name or (key == "shared" and not _is_name(name)):
                raise node.error(f"{code(name)} cannot be a name", f"use 1 to {MAX_NAME} characters, without `/`")
    return counting


def _is_name(name: str) -> bool:
    return len(name) <= MAX_NAME and re.fullmatch(NAME_PATTERN, name) is not None


def _references(node: Node, declared: Mapping[str, bytes | None]) -> tuple[StepRef, ...]:
    if node.blank:
        raise node.expected("a step's name")
    references = []
    for item in node.items():
        if (name := item.text("a step's name")) not in declared:
            raise item.error(f"there is no step {code(name)}", suggest(name, declared))
        references.append(StepRef(name=name, plan=declared[name]))
    return tuple(dict.fromkeys(references))


def _check_secrets(node: Node, step: Step, reader: RuleReader) -> None:
    for rule in step.rules:
        for tool, name in reader.secrets(rule.tool if isinstance(rule, CallRule) else "*"):
            roles = {argument.role for argument in reader.contracts[tool].arguments}
            can_match = rule.kind == "call" or roles & {rule.kind, "shell", "patch"}
            if can_match and name in (*(step.max_total or ()), step.once_per, step.per):
                raise secret_error(node, tool, name)
