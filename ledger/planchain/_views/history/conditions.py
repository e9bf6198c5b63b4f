"""Conditions on a call's tool and arguments, as an auditor types them. They are compiled into a plan's own rules."""

import re
from decimal import Decimal
from typing import Any, NamedTuple

from planchain._errors import PlanchainError
from planchain._plans.constraints import read_arguments
from planchain._plans.document import parse_document, read_document
from planchain_schemas.details import Call
from planchain_schemas.scope import CallRule
from planchain_schemas.values import Value
from planchain_verifier.kinds import RuleSet
from planchain_verifier.patterns import CallEffect
from planchain_verifier.rules import same_value

_CONDITION = re.compile(r"\s*([^<>=!\s][^<>=!]*?)\s*(>=|<=|!=|==?|>|<)\s*([^<>=#\s].*)", re.DOTALL)
_PLAIN = (str, int, Decimal)
_NEED_A_RUN = {"origins", "path", "url", "host", "links", "param"}
_JOINED = re.compile(r"[^'\"{\[]+\s(and|or)\s+\S+\s*[<>=!].*", re.IGNORECASE)
_FORMS = "write 'amount > 100', 'customer = c-1041' or 'to = {email: \"*@example.com\"}'"


class Conditions:
    """A call is found if a `deny` rule with these constraints would catch it, so another spelling cannot hide it.

    One plain value is compared as `per` does, since a rule that denies a number catches all text.
    """

    def __init__(self, tool: str, typed: list[str]) -> None:
        stated = [_read(condition) for condition in typed]
        self.arguments = tuple(dict.fromkeys(name for name, _ in stated))
        self.unseen = set(self.arguments)  # that no call of the tool has had so far
        self._tool = _rule(tool, None)
        self._rules = [_Condition(name, _rule(tool, {name: constraint})) for name, constraint in stated]

    def may_fit(self, call: Call) -> bool:
        if not self._tool.loose(effect := CallEffect(call.tool, call.args, {}, {})):
            return False
        self.unseen.difference_update(call.args)
        return all(condition.may_fit(effect, call.args.get(condition.name)) for condition in self._rules)

    def certainly_fit(self, call: Call) -> bool:
        effect = CallEffect(call.tool, call.args, {}, {})
        return all(condition.rules.strict(effect) for condition in self._rules)


class _Condition(NamedTuple):
    name: str
    rules: RuleSet

    def may_fit(self, effect: CallEffect, value: Value) -> bool:
        wanted = (self.rules.calls.compiled[0].rule.args or {})[self.name].equals
        if isinstance(wanted, _PLAIN) and isinstance(value, _PLAIN):
            return same_value(value, wanted)
        return value is not None and bool(self.rules.loose(effect))


def _read(condition: str) -> tuple[str, Any]:
    if _JOINED.fullmatch(condition):
        raise PlanchainError(f"{condition!r} joins conditions: give each its own --where, or write 'ARG = [a, b]'")
    if (parts := _CONDITION.fullmatch(condition)) is None:
        raise PlanchainError(f"{condition!r} is not a condition: {_FORMS}")
    name, sign, value = parts[1], parts[2], parse_document(parts[3], "--where").data()
    if sign in ("=", "=="):
        return name, value
    if sign == "!=":
        return name, {"not": value}
    bound = {"min" if ">" in sign else "max": value}
    return name, bound if "=" in sign else bound | {"not": value}


def _rule(tool: str, args: dict[str, Any] | None) -> RuleSet:
    constraints = None if args is None else read_arguments(read_document(args), None)
    rules = RuleSet([CallRule(kind="call", tool=tool, args=constraints)], "/", open_args=True)
    for part in rules.calls.compiled[0].args.walk():
        if part.kind in _NEED_A_RUN:
            raise PlanchainError("a condition cannot use `path`, `url`, `host`, `links`, `from` or `param`; try `glob`")
    return rules
