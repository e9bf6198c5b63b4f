"""What a call's effects match, in every plan that judges the agent. History plays no part here.

Granting is strict and restricting is loose, and every plan judges every effect.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from planchain_schemas.details import Facts
from planchain_schemas.effects import Effect, Fault, PathEffect, Reading

from ..kinds._rule_set import Subject
from ..log._errors import Invalid
from ..patterns._constraints import CallEffect
from ._findings import Finding
from ._lineage import CompiledPlan, Lineage

_NO_READINGS: dict[str, Any] = {}


class Attempt(NamedTuple):
    """A call, with what is known about it."""

    tool: str
    args: dict[str, Any]
    fault: Fault | None = None
    facts: Facts | None = None
    reading: Reading | None = None


class Survey:
    __slots__ = ("asks", "denied", "lineage", "matches", "outside", "protected", "vouched")

    def __init__(self, lineage: Lineage, attempt: Attempt) -> None:
        self.lineage = lineage
        self.protected: Finding | None = None
        self.denied: Finding | None = None
        self.outside: Finding | None = None
        self.asks: dict[bytes, Finding] = {}  # by the identity of the rule that asks
        self.matches: dict[str, int] = {}  # by step: how many effects it loosely matches
        self.vouched: set[str] = set()  # steps that the call's success would complete

        reading, view = attempt.reading, lineage.tool(attempt.tool)
        paths, urls = (reading.paths, reading.urls) if reading else (None, None)
        call = CallEffect(attempt.tool, attempt.args, paths or _NO_READINGS, urls or _NO_READINGS)
        readable = not (attempt.fault or (reading and reading.fault))
        needs_scope = readable and not view.has_effects and not view.all_allow(call)
        if view.restricted or needs_scope:  # otherwise there is nothing to note
            self._effect(call, (call,), needs_scope=needs_scope, vouched=readable)
        if paths:  # a tool without a contract must not reach the ledger either
            for path in paths.values():
                self._guard(path)
        if not view.has_effects or (attempt.fault and reading is None):
            return
        if reading is None:
            raise Invalid("missing_detail", "the tool has a contract, but the action has no effects")
        by_name, self.matches = self.matches, {}
        for effect in reading.effects:
            subjects = _covered(effect, attempt.facts)
            self._effect(effect, subjects, needs_scope=readable, vouched=readable and effect.vouched)
        if by_name:  # the tool's name is no further effect
            self.matches = by_name | self.matches

    def _effect(
        self, effect: Subject, subjects: Iterator[Subject] | tuple[Subject], *, needs_scope: bool, vouched: bool
    ) -> None:
        lineage, matched = self.lineage, set()
        for subject in subjects:
            self._guard(subject)
            for plan in lineage.denying:
                if self.denied is None and (rule := plan.deny.loose(subject)):
                    self.denied = Finding("denied", plan=plan, rule=rule, subject=subject)
            for plan in lineage.asking:
                if rule := plan.ask.loose(subject):
                    self.asks.setdefault(rule.identity(), Finding("needs_approval", "", plan, rule, subject))
            if needs_scope and self.outside is None:
                for plan in reversed(lineage.plans):  # the latest is the one that the agent will recognise
                    if not plan.allow.strict(subject) and not self._asks_instead(plan, subject):
                        self.outside = Finding("out_of_scope", plan=plan, subject=subject)
                        break
            for step in lineage.steps:
                if step.key not in matched and step.rules.loose(subject):
                    matched.add(step.key)
                    self.matches[step.key] = self.matches.get(step.key, 0) + 1
                    if vouched and step.rules.strict(effect):
                        self.vouched.add(step.key)

    def _guard(self, subject: Subject) -> None:
        if self.protected is None and (rule := self.lineage.protected.loose(subject)):
            self.protected = Finding("denied", rule=rule, subject=subject)

    def _asks_instead(self, plan: CompiledPlan, subject: Subject) -> bool:
        if plan.ask.strict(subject):
            return True  # it matches loosely too, so it has been noted
        if plan.scope.otherwise != "ask" and not plan.otherwise.strict(subject):
            return False
        self.asks.setdefault(b"otherwise", Finding("needs_approval", plan=plan, subject=subject))
        return True


def _covered(effect: Effect, facts: Facts | None) -> Iterator[Subject]:
    """A recursive effect counts for its path and for what exists beneath it."""
    yield effect
    if not isinstance(effect, PathEffect) or effect.beneath is None:
        return
    names = facts.beneath.get(effect.beneath) if facts and facts.beneath else None
    if names is None:
        raise Invalid("missing_detail", "an effect counts for a folder's contents, which the facts do not list")
    real, *others = (folder.rstrip("/") + "/" for folder in (effect.path, *effect.written))
    for name in names:
        written = tuple(folder + name for folder in others)
        yield PathEffect(kind=effect.kind, path=real + name, written=written, part=effect.part)
