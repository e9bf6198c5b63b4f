"""Every way in which one root plan may let more happen than another.

It errs only towards finding one: a restriction that is gone counts, even if nothing is left for it to restrict, and so
does a setting that it does not know.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

from planchain._plans import RootPlan
from planchain_schemas.scope import CallRule, Constraint, Contract, PathRule, Rule, Scope, ShellRule, Step, TaskRule
from planchain_verifier.explain import describe_rule, duration, moment, printable
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.patterns import escape_glob, parse_glob, spellings
from planchain_verifier.rules import limits

from .changes import Change, not_in, otherwise_rules

_ORDER = ("after", "reset_by", "until")
_KNOWN = {
    RootPlan: {
        "scope",
        "contracts",
        "sources",
        "approvers",
        "quorum",
        "ask_unreadable",
        "observe",
        "tests",
        "path",
        "wait",
        "names",
        "owner_name",
        "params",
    },
    Scope: {
        "goal",
        "source",
        "allow",
        "ask",
        "deny",
        "otherwise",
        "steps",
        "budget",
        "task",
        "expires",
        "lifetime",
        "delegate",
        "limit_params",
        "own_params",
    },
    Step: {"rules", "max_calls", "max_total", "once_per", "per", "window", "shared", *_ORDER, "ask", "line"},
    Contract: {"arguments", "secret", "harmless", "stores", "loads"},
}
_FEW_SPELLINGS = 256


def loosenings(old: RootPlan, new: RootPlan, workspace: str) -> Iterator[Change]:
    before, after = old.scope, new.scope
    yield from _grants(before, after, workspace)
    if before.confines and not after.confines and any(rule.kind == "shell" for rule in after.allow):
        yield _widens("allow.shell", "with no `confined` rule, a flag or a file may choose what runs outside")
    yield from _lifted("deny", before.deny, [after.deny], workspace)
    yield from _lifted("ask", before.ask, [after.ask, after.deny], workspace)
    yield from _steps(before.steps or {}, after.steps or {}, workspace)
    yield from _numbers(before, after)
    yield from _task(before.task, after.task, workspace)
    yield from _sources(old, new)
    for tool in sorted(old.contracts.keys() | new.contracts.keys()):
        yield from _contract(tool, old, new, workspace)
    yield from _settings(old, new)
    yield from _unknown("", old, new)
    yield from _unknown("", before, after)


def _widens(key: str, text: str) -> Change:
    return Change("widens", printable(key), printable(text, 600))


def _escape(key: str, text: str, rules: RuleSet, within: Sequence[RuleSet], workspace: str) -> Change | None:
    """What `rules` match and none of `within` does."""
    try:
        example = find_widening(rules, within, workspace, Work())
    except Unprovable as error:
        return Change("unprovable", key, f"{text}: {printable(str(error), 600)}")
    return None if example is None else Change("widens", key, text, example)


def _with_exceptions(rules: Sequence[Rule], others: Sequence[Rule]) -> Iterator[list[Rule]]:
    """Each pattern that `others` does not have in the same form, followed by the exceptions to it."""

    def groups(listed: Sequence[Rule]) -> Iterator[list[Rule]]:
        lifting = [(place, rule) for place, rule in enumerate(listed) if _is_exception(rule)]
        for place, rule in enumerate(listed):
            if not _is_exception(rule):
                yield [rule, *(later for at, later in lifting if at > place and later.kind == rule.kind)]

    known = {tuple(rule.identity() for rule in group) for group in groups(others)}
    return (group for group in groups(rules) if tuple(rule.identity() for rule in group) not in known)


def _is_exception(rule: Rule) -> bool:
    return isinstance(rule, PathRule) and rule.exception


def _grants(old: Scope, new: Scope, workspace: str) -> Iterator[Change]:
    """What `old` denies or asks about may be allowed anew: if that restriction is gone, it is listed by itself."""
    settled = [RuleSet(old.allow, workspace), *(RuleSet(it, workspace, open_args=True) for it in (old.ask, old.deny))]
    for rule in not_in(new.allow, old.allow):
        if change := _escape(f"allow.{rule.kind}", describe_rule(rule), RuleSet([rule], workspace), settled, workspace):
            yield change._replace(line=rule.line)
    if old.otherwise == "ask":
        return
    if new.otherwise == "ask":
        yield _widens("otherwise", "ask (was deny)")
    in_scope = [*settled, RuleSet(old.otherwise, workspace, open_args=True)]
    for key, rules, earlier in (("ask", new.ask, old.ask), ("otherwise.ask", otherwise_rules(new), old.otherwise)):
        for group in _with_exceptions(rules, earlier):
            asked, rule = RuleSet(group, workspace, open_args=True), group[0]
            if change := _escape(f"{key}.{rule.kind}", describe_rule(rule), asked, in_scope, workspace):
                yield change._replace(line=rule.line)


def _lifted(key: str, old: Sequence[Rule], new: Sequence[Sequence[Rule]], workspace: str) -> Iterator[Change]:
    """Restrictions that no longer hold in full."""
    for group in _with_exceptions(old, new[0]):
        rule = group[0]
        if isinstance(rule, ShellRule):
            held = _starts_with_one_of(rule, [other for rules in new for other in rules])
        else:
            alike = [[other for other in rules if _as_loose(rule, other)] for rules in new]
            within = [RuleSet(rules, workspace, open_args=True) for rules in alike]
            held = _escape(key, "", RuleSet(group, workspace, open_args=True), within, workspace) is None
        if not held:
            yield _widens(f"{key}.{rule.kind}", f"{describe_rule(rule)} no longer holds in full")


def _starts_with_one_of(rule: ShellRule, others: Sequence[Rule]) -> bool:
    """Restrictions match loosely, so a wider glob proves nothing: `rm -rf` stops `rm -fr`, and `rm -r*` need not."""

    def spelled(words: Sequence[str]) -> list[Sequence[object]]:
        return [spellings(parse_glob(word), _FEW_SPELLINGS) or [word] for word in words]

    starts = [
        spelled(other.words)
        for other in others
        if isinstance(other, ShellRule) and other.exact <= rule.exact and other.confined >= rule.confined
    ]
    for count, command in enumerate(product(*spelled(rule.words))):
        fitting = (start for start in starts if len(start) <= len(command))
        if count > _FEW_SPELLINGS or not any(all(map(lambda some, word: word in some, it, command)) for it in fitting):
            return False
    return True


def _as_loose(rule: Rule, other: Rule) -> bool:
    """The proof compares strict matches. It holds for loose ones too where both test each argument in the same way."""
    if not isinstance(rule, CallRule) or not isinstance(other, CallRule):
        return rule.kind == other.kind
    stated = rule.args or {}
    return all(_tests(item) <= _tests(stated.get(name, Constraint())) for name, item in (other.args or {}).items())


def _tests(constraint: Constraint) -> set[object]:
    found: set[object] = {test for choice in constraint.any_of or () for test in _tests(choice)}
    for name, value in constraint:
        if value is not None and name not in ("any_of", "optional"):
            is_whole = name in ("negated", "each", "fields", "host", "links", "params")
            found.add(constraint.to_bytes() if is_whole else name)
    return found


def _steps(old: dict[str, Step], new: dict[str, Step], workspace: str) -> Iterator[Change]:
    awaited = {reference.name for step in old.values() for reference in step.after}
    for name, before in old.items():
        key = printable(f"steps.{name}")
        if (after := new.get(name)) is None:
            yield _widens(key, "the step is gone")
            continue
        yield from _lifted(key, before.rules, [after.rules], workspace)
        for group in _with_exceptions(after.rules, before.rules) if name in awaited else ():
            text, within = f"{describe_rule(group[0])} now completes it", [RuleSet(before.rules, workspace)]
            yield from filter(None, [_escape(key, text, RuleSet(group, workspace), within, workspace)])
        for order in _ORDER:
            gone = (reference for reference in getattr(before, order) if reference not in getattr(after, order))
            yield from (_widens(f"{key}.{order}", f"{reference.name} is gone") for reference in gone)
        if before.once_per not in (None, after.once_per):
            yield _widens(f"{key}.once_per", f"{after.once_per or 'none'} (was {before.once_per})")
        yield from _counting(key, before, after)
        if after.ask and not before.ask:
            yield _widens(f"{key}.otherwise", "ask (was deny)")
        yield from _unknown(f"{key}.", before, after)


def _counting(key: str, before: Step, after: Step) -> Iterator[Change]:
    """A shared count starts again from nothing under another name, or with or without `per`."""
    if after.per != before.per and (after.per or before.shared):
        yield _widens(f"{key}.per", f"{after.per or 'none'} (was {before.per or 'none'})")
    if after.window and (before.window is None or after.window < before.window):
        was = duration(before.window) if before.window else "none"
        yield _widens(f"{key}.window", f"{duration(after.window)} (was {was})")
    if before.shared not in (None, after.shared):
        yield _widens(f"{key}.shared", f"{after.shared or 'none'} (was {before.shared})")


def _numbers(old: Scope, new: Scope) -> Iterator[Change]:
    now = dict(limits(new)) | {("delegate",): new.delegate}
    was_by, now_by = (
        {at: name for name, places in (it.limit_params or {}).items() for at in places} for it in (old, new)
    )
    for place, limit in (*limits(old), (("delegate",), old.delegate)):
        if place in now and was_by.get(place) != now_by.get(place):
            yield Change("unprovable", printable(".".join(place)), "it turns on the value of a parameter")
        elif place not in now or now[place] > limit:
            yield _widens(".".join(place), f"{now.get(place, 'no limit')} (was {limit})")
    if old.expires is None:
        return
    if new.expires is None:
        yield _widens("expires", "never")
    elif new.lifetime is None:
        if new.expires > old.expires:
            yield _widens("expires", f"{moment(new.expires)} (was {moment(old.expires)})")
    elif old.lifetime is None:  # a run that starts late enough outlives any time
        yield _widens("expires", f"a duration (was {moment(old.expires)})")
    elif new.lifetime > old.lifetime:
        yield _widens("expires", f"{new.lifetime / 60_000:g} min (was {old.lifetime / 60_000:g} min)")


def _task(old: TaskRule | None, new: TaskRule | None, workspace: str) -> Iterator[Change]:
    """Adding the key counts as tighter, although a task that was declared unasked had covered everything."""
    if old is None:
        return
    if new is None or (old.covers == "any" != new.covers):
        yield _widens("task", "calls that needed a task no longer do")
    elif old.covers != "any" and new.covers != "any":
        yield from _lifted("task.covers", old.covers, [new.covers], workspace)
    if new and old.deny and not new.deny:
        yield _widens("task.otherwise", "ask (was deny)")


def _sources(old: RootPlan, new: RootPlan) -> Iterator[Change]:
    """Taking fewer values can loosen a plan too, since a `deny` may name a source."""
    for name in sorted(old.sources.keys() & new.sources.keys()):
        if old.sources[name] != new.sources[name]:
            yield _widens(f"sources.{name}", "it takes other values")


def _contract(tool: str, old: RootPlan, new: RootPlan, workspace: str) -> Iterator[Change]:
    key, before, after = f"tools.{tool}", old.contracts.get(tool, Contract()), new.contracts.get(tool, Contract())
    yield from (_widens(key, f"{name} is no longer secret") for name in before.secret if name not in after.secret)
    for role in ("stores", "loads"):
        if getattr(before, role) not in (None, getattr(after, role)):
            yield _widens(key, f"it no longer {role} by {getattr(before, role)}")
    yield from _unknown(f"{key}.", before, after)
    if before.harmless or (before.arguments, False) == (after.arguments, after.harmless):
        return
    if not before.gives_effects:
        every_call = RuleSet([CallRule(kind="call", tool=escape_glob(tool))], workspace)
        if _escape(key, "", every_call, [RuleSet(old.scope.allow, workspace)], workspace):
            yield _widens(key, "it is now harmless" if after.harmless else "it is now judged by its effects")
        return
    moves_paths = any(it.role == "directory" and it not in before.arguments for it in after.arguments)
    if after.harmless or moves_paths or any(argument not in after.arguments for argument in before.arguments):
        yield _widens(key, "its contract no longer gives every effect that it did")


def _settings(old: RootPlan, new: RootPlan) -> Iterator[Change]:
    for name in sorted(old.params.keys() & new.params.keys()):
        if old.params[name] != new.params[name]:
            yield Change("unprovable", f"params.{name}", f"{new.params[name]} (was {old.params[name]})")
    for approver in new.approvers or ("the owner",):
        if approver not in (old.approvers or ("the owner",)):
            yield _widens("approvers", f"{approver} may now approve")
    if new.quorum < old.quorum:
        yield _widens("quorum", f"{new.quorum} (was {old.quorum})")
    if new.wait > old.wait:
        yield _widens("wait", "an approval now holds for longer")
    if new.ask_unreadable and not old.ask_unreadable:
        yield _widens("unreadable", "ask (was deny)")
    if new.observe and not old.observe:
        yield _widens("mode", "observe (was enforce)")


def _unknown(prefix: str, old: Any, new: Any) -> Iterator[Change]:
    names = [it.name for it in dataclasses.fields(old) if it.compare] if dataclasses.is_dataclass(old) else dict(old)
    for name in names:
        if name not in _KNOWN[type(old)] and getattr(old, name) != getattr(new, name):
            yield Change("unprovable", printable(prefix + name), "it has changed")
