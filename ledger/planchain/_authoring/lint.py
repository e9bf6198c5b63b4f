"""Looks for likely mistakes in a plan that loads. An error can never do what it says; a warning deserves a look."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, assert_never

from planchain._plans import RootPlan
from planchain._plans.generalise import INTERPRETERS
from planchain._plans.kinds import NOTATIONS
from planchain._plans.node import code
from planchain_schemas.effects import ShellEffect
from planchain_schemas.scope import CallRule, Constraint, FetchRule, PathRule, Rule, Scope, ShellRule, Step
from planchain_verifier.explain import describe_rule
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.patterns import literal, parse_glob, spellings

_LAUNCHERS = ("uv run", "poetry run", "pipx run", "npm exec", "docker run", "docker exec", "kubectl exec")
_INLINE = ("python -c", "python3 -c", "node -e", "ruby -e", "perl -e", "php -r", "uv run python")
_FEW_NAMES = 256


class Remark(NamedTuple):
    level: Literal["error", "warning"]
    code: str
    message: str
    line: int | None = None


def lint_plan(plan: RootPlan, workspace: str, now: int) -> list[Remark]:
    scope = plan.scope
    remarks = [*_whole_plan(plan, now), *_overruled(scope, workspace), *_steps(scope.steps or {})]
    for section, rules in _sections(scope):
        for rule in rules:
            if cause := _never_applies(plan, section, rule, rules):
                remarks.append(_remark("error", "never_applies", section, rule, f"can never apply: {cause}"))
            elif slip := _slip(section, rule):
                remarks.append(_remark("warning", "too_literal", section, rule, slip))
    for rule in scope.allow:
        if isinstance(rule, ShellRule) and (programs := _interpreters(rule)):
            text = f"lets the agent run any code, through {', '.join(programs[:4])}. What that does is not judged"
            remarks.append(_remark("warning", "interpreter", "allow", rule, text))
        for name, constraint in _constraints(rule):
            if _has_no_lower_bound(constraint):
                text = f"has no lower bound on {code(name)}, so a negative number fits. Add `min: 0`"
                remarks.append(_remark("warning", "no_lower_bound", "allow", rule, text))
    return sorted(dict.fromkeys(remarks), key=lambda remark: remark.line or 0)


def _remark(level: Literal["error", "warning"], kind: str, section: str, rule: Rule, text: str) -> Remark:
    return Remark(level, kind, f"{section}.{rule.kind} {code(describe_rule(rule))} {text}", rule.line)


def _sections(scope: Scope) -> Iterator[tuple[str, Sequence[Rule]]]:
    yield from (("allow", scope.allow), ("ask", scope.ask), ("deny", scope.deny))
    yield "otherwise.ask", () if scope.otherwise == "ask" else scope.otherwise
    yield from ((f"steps.{name}", step.rules) for name, step in (scope.steps or {}).items())


def _whole_plan(plan: RootPlan, now: int) -> Iterator[Remark]:
    scope = plan.scope
    if scope.expires is not None and scope.expires <= now:
        yield Remark("error", "expired", "`expires` is in the past, so every call is denied")
    for name, limit in scope.budget or ():
        if limit == 0:
            yield Remark("error", "zero_budget", f"`budget.{name}` is 0 and so already used up: every call is denied")
    if plan.observe:
        yield Remark("warning", "observe", "`mode: observe` logs what the plan would refuse, and lets it run")
    elif not (scope.allow or scope.ask or scope.otherwise):
        yield Remark("warning", "allows_nothing", "the plan allows nothing")


def _overruled(scope: Scope, workspace: str) -> Iterator[Remark]:
    deny, ask = (RuleSet(rules, workspace, open_args=True) for rules in (scope.deny, scope.ask))
    for section, rules in (("allow", scope.allow), ("ask", scope.ask)):
        for rule in rules:
            if (isinstance(rule, PathRule) and rule.exception) or _within(rule, [], workspace):
                continue
            if _within(rule, [deny], workspace):
                yield _remark("error", "never_applies", section, rule, "can never apply: `deny` covers all of it")
            elif section == "allow" and _within(rule, [ask], workspace):
                yield _remark("warning", "always_asks", section, rule, "always needs approval: `ask` covers all of it")


def _within(rule: Rule, sets: Sequence[RuleSet], workspace: str) -> bool:
    try:
        return find_widening([rule], sets, workspace, Work()) is None
    except Unprovable:
        return False


def _never_applies(plan: RootPlan, section: str, rule: Rule, siblings: Sequence[Rule]) -> str | None:
    roles = {argument.role for contract in plan.contracts.values() for argument in contract.arguments}
    if not isinstance(rule, CallRule):
        if roles.isdisjoint(NOTATIONS[rule.kind].roles):
            return f"no tool has a contract with a `{rule.kind}` effect. Add one under `tools` or `use`"
        others = (other for other in siblings if isinstance(other, PathRule) and other.kind == rule.kind)
        if isinstance(rule, PathRule) and rule.exception and all(other.exception for other in others):
            return "there is no pattern beside it to make an exception to"
        return None
    if section in ("allow", "otherwise.ask"):
        names = [literal(name) for name in spellings(parse_glob(rule.tool), _FEW_NAMES) or [()]]
        if all(name in plan.contracts and plan.contracts[name].gives_effects for name in names if name != ""):
            return "a tool with a contract is judged by its effects" if any(names) else None
    return "no value fits its constraints" if rule.args and _within(rule, [], "/") else None


def _slip(section: str, rule: Rule) -> str | None:
    """A pattern that is valid, and matches less than people expect of it."""
    granting = section in ("allow", "otherwise.ask")
    name = rule.glob if isinstance(rule, PathRule) else rule.tool if isinstance(rule, CallRule) else ""
    if not name.isprintable() or name != name.strip():
        return "has an invisible character, or a space at one end, which a name must have too"
    if isinstance(rule, PathRule):
        if re.search(r"\$\{?[A-Z]|\\\w|\[[^\[]+\]", rule.glob):
            return "takes `$NAME`, `[…]` and a backslash before a letter as they stand. Use `~/`, `{a,b}` and `/`"
        if section == "deny" and not rule.exception and not re.search(r"/|\*\*", rule.glob):
            return (
                "matches only at the top of the workspace. Start it with `**/` for any depth; end a folder with `/**`"
            )
    elif isinstance(rule, FetchRule):
        if rule.url.endswith("/"):
            return "matches that one page. End it with `/**` for all beneath it"
    elif isinstance(rule, ShellRule):
        if rule.words[-1].endswith(":*") and len(rule.words) < 3 and rule.words[0] != "npm":
            return "matches a word that has a colon. Leave `:*` out: further words are free"
        if not granting and len(rule.words) > 1 and rule.words[-1] == "*":
            return "misses the command with no further word. Leave the last `*` out"
    elif not isinstance(rule, CallRule):
        assert_never(rule)
    return None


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


def _has_no_lower_bound(constraint: Constraint) -> bool:
    others = (constraint.min, constraint.equals, constraint.any_of, constraint.negated)
    return constraint.max is not None and not isinstance(constraint.max, str) and all(item is None for item in others)


def _steps(steps: Mapping[str, Step]) -> Iterator[Remark]:
    awaited = {reference.name for step in steps.values() for reference in step.after}
    named = awaited | {reference.name for step in steps.values() for reference in (*step.reset_by, *step.until)}
    for name, step in steps.items():
        label = f"step {code(name)}"
        if name in _before(name, steps):
            yield Remark("error", "never_applies", f"{label} comes after itself, so it can never begin", step.line)
        if any(reference.name == name for reference in step.until):
            text = f"{label} is closed by its own first call. For one call, write `max_calls: 1`"
            yield Remark("error", "never_applies", text, step.line)
        if name in awaited and any(reference.name == name for reference in step.reset_by):
            yield Remark("error", "never_applies", f"{label} resets itself, so it is never done", step.line)
        limited = step.max_calls is not None or step.max_total or step.once_per or step.after or step.until
        if not limited and name not in named:
            text = f"{label} does nothing: it has no limit, and no other step names it. A step never grants"
            yield Remark("warning", "idle_step", text, step.line)
        elif step.reset_by and name not in awaited:
            text = f"{label} has `reset_by`, but no step comes after it. A reset does not clear its counts"
            yield Remark("warning", "idle_step", text, step.line)


def _before(name: str, steps: Mapping[str, Step]) -> set[str]:
    found: set[str] = set()
    waiting = [name]
    while waiting:
        new = {reference.name for reference in steps[waiting.pop()].after} - found
        found |= new
        waiting += new
    return found
