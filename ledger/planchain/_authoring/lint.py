"""Looks for likely mistakes in a plan. An error can never do what it says; a warning deserves a look."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from planchain._plans import PlanSource, RootPlan
from planchain._plans.constraints import named_origins
from planchain._plans.dead_rules import Cover, dead_rules, is_limited
from planchain._plans.document import read_document
from planchain._plans.generalise import INTERPRETERS
from planchain._plans.load import read_root
from planchain._plans.mistakes import describe, on_disk
from planchain._plans.node import Mistake, code
from planchain._plans.params import Declared
from planchain._plans.rule_sets import SECTIONS, used_sections
from planchain._plans.rules import RuleReader
from planchain._plans.slips import RealTools
from planchain._plans.spelling import spelled
from planchain_schemas.effects import ShellEffect
from planchain_schemas.scope import CallRule, Constraint, PathRule, Rule, ShellRule, Step
from planchain_verifier.kinds import RuleSet
from planchain_verifier.narrowing import names_overlap
from planchain_verifier.patterns import escape_glob
from planchain_verifier.rules import with_constraints, with_rules

from .changes import otherwise_rules

_DENIED = "`deny` covers all of it"
_LAUNCHERS = ("uv run", "poetry run", "pipx run", "npm exec", "docker run", "docker exec", "kubectl exec")
_INLINE = ("python -c", "python3 -c", "node -e", "ruby -e", "perl -e", "php -r", "uv run python")


class Remark(NamedTuple):
    level: Literal["error", "warning"]
    code: str
    message: str
    line: int | None = None


def lint_plan(source: PlanSource, workspace: str, now: int, tools: RealTools | None = None) -> list[Remark]:
    """Lists what `start` would refuse, and then what fails closed or only deserves a look."""
    plan, mistakes = read_root(source, now, real=tools)
    scope = plan.scope
    remarks = [*map(_of_mistake, (*mistakes, *on_disk(scope, workspace, None))), *_whole_plan(plan, now)]
    remarks += (
        *_dead_grants(plan, workspace, _shipped(source, plan)),
        *_idle_steps(scope.steps or {}),
        *_idle_sources(plan),
    )
    remarks += _idle_params(plan)
    for rule in scope.deny:
        if isinstance(rule, PathRule) and not rule.exception and not re.search(r"/|\*\*", rule.glob):
            text = "matches only at the top of the workspace. Start it with `**/` for any depth"
            remarks.append(_remark("warning", "too_literal", "deny", rule, text))
    for rule in scope.allow:
        if isinstance(rule, ShellRule) and not rule.confined and (programs := _interpreters(rule)):
            if scope.confines:
                text = f"does not hold for {', '.join(programs[:4])}: beside `confined`, such programs run confined"
                remarks.append(_remark("warning", "always_confined", "allow", rule, text))
                continue
            text = f"lets the agent run any code, through {', '.join(programs[:4])}. What that does is not judged"
            remarks.append(_remark("warning", "interpreter", "allow", rule, text))
        for name, constraint in _constraints(rule):
            if _has_no_lower_bound(constraint, plan.params):
                text = f"has no lower bound on {code(name)}, so a negative number fits. Add `min: 0`"
                remarks.append(_remark("warning", "no_lower_bound", "allow", rule, text))
    return sorted(dict.fromkeys(remarks), key=lambda remark: remark.line or 0)


def _remark(level: Literal["error", "warning"], kind: str, section: str, rule: Rule, text: str) -> Remark:
    return Remark(level, kind, f"{describe([section], rule)} {text}", rule.line)


def _of_mistake(mistake: Mistake) -> Remark:
    error = mistake.error
    return Remark(
        "error" if mistake.restricts else "warning", mistake.code, f"{error.problem}: {error.hint}", error.line
    )


def _whole_plan(plan: RootPlan, now: int) -> Iterator[Remark]:
    scope = plan.scope
    if scope.expires is not None and scope.expires <= now:
        yield Remark("error", "expired", "`expires` is in the past, so every call is denied")
    by_params = {place for places in (scope.limit_params or {}).values() for place in places}
    for name, limit in scope.budget or ():
        if limit == 0 and ("budget", name) not in by_params:
            yield Remark("error", "zero_budget", f"`budget.{name}` is 0 and so already used up: every call is denied")
    if plan.observe:
        yield Remark("warning", "observe", "`mode: observe` logs what the plan would refuse, and lets it run")
    elif not (scope.allow or scope.ask or scope.otherwise):
        yield Remark("warning", "allows_nothing", "the plan allows nothing")


def _idle_params(plan: RootPlan) -> Iterator[Remark]:
    used = set(plan.scope.limit_params or ())

    def note(constraint: Constraint, _: bool) -> Constraint:
        used.update((constraint.params or {}).values())
        return constraint

    with_rules(plan.scope, lambda rule: with_constraints(rule, note))
    for name in plan.params:
        if name not in used:
            yield Remark(
                "warning", "unused_param", f"no rule refers to the parameter {code(name)}, so it limits nothing"
            )


def _idle_sources(plan: RootPlan) -> Iterator[Remark]:
    """Both fail closed: a source that takes nothing makes its `from` fit nothing."""
    scope = plan.scope
    granting = (*scope.allow, *scope.ask, *otherwise_rules(scope))
    calls = [rule for rule in (*granting, *scope.deny) if isinstance(rule, CallRule)]
    calls += (rule for step in (scope.steps or {}).values() for rule in step.rules if isinstance(rule, CallRule))
    used = {origin for rule in calls for origin in named_origins(Constraint(fields=rule.args))}
    known = [*map(escape_glob, plan.contracts), *(rule.tool for rule in granting if isinstance(rule, CallRule))]
    for name, tools in plan.sources.items():
        if name not in used:
            yield Remark("warning", "unused_source", f"no `from` names the source {code(name)}")
        for tool in tools if scope.otherwise != "ask" else ():
            if not any(names_overlap(tool, other) for other in known):
                yield Remark(
                    "error", "never_applies", f"the source {code(name)} reads {code(tool)}, which may not be called"
                )


def _shipped(source: PlanSource, plan: RootPlan) -> set[bytes]:
    """The rules that come from `use`, each with its line."""
    use = read_document(source).keywords().get("use")
    reader = RuleReader(plan.contracts, os.path.expanduser("~"))
    nodes = (node for section in SECTIONS for node in used_sections(use if use and use.value else None, section))
    return {rule.to_bytes() for node in nodes for rule in reader.stated(node)}


def _dead_grants(plan: RootPlan, workspace: str, shipped: set[bytes]) -> Iterator[Remark]:
    """To restrict what a shipped set allows is no mistake."""
    scope = plan.scope
    deny, ask = Cover(scope.deny, workspace), Cover(scope.ask, workspace)
    by_effects = {tool for tool, contract in plan.contracts.items() if contract.gives_effects}
    otherwise = () if scope.otherwise == "ask" else scope.otherwise
    for section, rules in (("allow", scope.allow), ("otherwise.ask", otherwise)):
        causes = {id(rule): f"{cause}: {hint}" for rule, cause, hint in dead_rules(rules, plan.contracts)}
        for rule in (rule for rule in rules if rule.to_bytes() not in shipped):
            if isinstance(rule, CallRule) and by_effects.issuperset(spelled(rule.tool)):
                causes[id(rule)] = "a tool with a contract is judged by its effects"
            if cause := causes.get(id(rule)) or (deny.covers(rule) and _DENIED):
                yield _remark("error", "never_applies", section, rule, f"can never apply: {cause}")
            elif section == "allow" and ask.covers(rule):
                yield _remark("warning", "always_asks", section, rule, "always needs approval: `ask` covers all of it")
    for rule in filter(deny.covers, scope.ask):  # no error: the calls that it restricts are stopped all the same
        if rule.to_bytes() not in shipped:
            yield _remark("warning", "never_applies", "ask", rule, f"never asks: {_DENIED}")


def _interpreters(rule: ShellRule) -> list[str]:
    words = rule.words[next((place for place, word in enumerate(rule.words) if "=" not in word), 0) :]
    rules = RuleSet([rule.model_copy(update={"words": words})], "/")
    folder = "".join(words[0].rpartition("/")[:2]) if "{" not in words[0] else ""
    found = [
        command
        for command in (*INTERPRETERS, *_LAUNCHERS, *_INLINE)
        if rules.strict(ShellEffect(kind="shell", words=(*(folder + command).split(), "\x01")))
    ]
    versioned = re.fullmatch(r"(.*/)?(python|ruby|perl|php)[0-9.]+", words[0]) and len(words) == 1 and not rule.exact
    found = [command for command in found if " " not in command or command.split()[0] not in found]
    return found or ([words[0]] if versioned else [])


def _constraints(rule: Rule) -> Iterator[tuple[str, Constraint]]:
    """Those that admit values: under `not`, a missing bound restricts."""
    waiting = list((rule.args or {}).items()) if isinstance(rule, CallRule) else []
    while waiting:
        name, constraint = waiting.pop()
        yield name, constraint
        if constraint.min is None:
            waiting += ((name, choice) for choice in constraint.any_of or ())
        waiting += [(name, constraint.each)] if constraint.each else []
        waiting += ((f"{name}.{key}", field) for key, field in (constraint.fields or {}).items())


def _has_no_lower_bound(constraint: Constraint, declared: Declared) -> bool:
    params = constraint.params or {}
    others = (constraint.min, constraint.equals, constraint.any_of, constraint.negated, params.get("min"))
    is_number = declared.get(params.get("max", "")) == "number" or not isinstance(constraint.max, str | None)
    return is_number and all(item is None for item in others)


def _idle_steps(steps: Mapping[str, Step]) -> Iterator[Remark]:
    awaited = {reference.name for step in steps.values() for reference in step.after}
    named = awaited | {reference.name for step in steps.values() for reference in (*step.reset_by, *step.until)}
    for name, step in steps.items():
        label = f"step {code(name)}"
        if not is_limited(step) and name not in named:
            text = f"{label} does nothing: it has no limit, and no other step names it. A step never grants"
            yield Remark("warning", "idle_step", text, step.line)
        elif step.reset_by and name not in awaited:
            text = f"{label} has `reset_by`, but no step comes after it. A reset does not clear its counts"
            yield Remark("warning", "idle_step", text, step.line)
