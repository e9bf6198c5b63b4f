"""`call`: a tool that has no contract, by its name and arguments."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

from planchain_schemas.errors import Malformed
from planchain_schemas.scope import CallRule, Constraint

from .._text import fitted, flow, plain_arguments, printable
from .._unicode import Unicode
from .._versions import RulesVersion
from ..narrowing._comparison import Comparison
from ..narrowing._evident import constraint_within, glob_within
from ..narrowing._opaque import at_least, at_most, opaque_keys
from ..narrowing._search import NOTHING
from ..narrowing._values import Goal, Values
from ..narrowing._work import Undecided
from ..patterns._constraints import CallEffect, Fits, Test, compile_constraint, compile_fields, fields_test
from ..patterns._globs import glob_matcher, literal_of
from ..patterns._patterns import shown
from ._kind import Example, Kind

REMEMBERED_TOOLS = 1024  # an agent chooses the names


class CompiledCall(NamedTuple):
    rule: CallRule
    args: Test
    order: int
    opaque: set[str]  # the keys in it that a search cannot see into


class Calls(Kind[CallRule, CallEffect]):
    name = verb = "call"
    proof_order = 3

    def __init__(self, rules: Sequence[CallRule], workspace: str, version: RulesVersion, open_args: bool) -> None:
        self.compiled: list[CompiledCall] = []
        self._unicode = version.unicode
        self._by_name: dict[str | None, list[CompiledCall]] = {}  # under None, those with a wildcard
        for order, rule in enumerate(rules):
            if not rule.tool:
                raise Malformed("a tool's name cannot be empty")
            args = compile_fields(rule.args or {}, workspace, version.unicode, open=open_args or rule.args is None)
            self.compiled.append(call := CompiledCall(rule, args, order, opaque_keys(args)))
            self._by_name.setdefault(literal_of(rule.tool), []).append(call)
        self.for_tool = lru_cache(REMEMBERED_TOOLS)(self._for_tool)

    def strict(self, effect: CallEffect) -> CallRule | None:
        for rule, args, _, _ in self.for_tool(effect.tool):
            if args.strict(effect.args, effect):
                return rule
        return None

    def strict_test(self, tool: str) -> Fits:
        """Whether `strict` finds a rule, for one tool's arguments. Most tools have one rule, whose own test it is."""
        calls = self.for_tool(tool)
        return calls[0].args.strict if len(calls) == 1 else lambda _, effect: self.strict(effect) is not None

    def loose(self, effect: CallEffect) -> CallRule | None:
        for rule, args, _, _ in self.for_tool(effect.tool):
            if args.loose(effect.args, effect):
                return rule
        return None

    def widenings(self, within: Sequence[Self], comparison: Comparison) -> Iterator[Example]:
        search = _Search(within, comparison, self._unicode)
        for call in self.compiled:
            tool = literal_of(call.rule.tool)
            try:
                yield from search.of_any_tool(call) if tool is None else search.of_tool(call, tool)
            except Undecided as undecided:
                comparison.doubt = comparison.doubt or f"in the rule for {shown(call.rule.tool)}, {undecided}"

    @staticmethod
    def describe_rule(rule: CallRule, limit: int) -> str:
        return rule.tool if rule.args is None else f"{rule.tool} {flow(plain_arguments(rule.args), limit)}"

    @staticmethod
    def describe_effect(effect: CallEffect, workspace: str, limit: int) -> str:
        return describe_call(effect.tool, effect.args, limit)

    def _for_tool(self, tool: str) -> list[CompiledCall]:
        """The rules whose glob matches the tool's name, in the plan's order."""
        globbed = (call for call in self._by_name.get(None, ()) if glob_matcher(call.rule.tool)(tool))
        return sorted((*globbed, *self._by_name.get(tool, ())), key=lambda call: call.order)


def describe_call(tool: str, args: Mapping[str, Any], limit: int = 200) -> str:
    if len(text := f"{tool} {flow(args, limit)}" if args else tool) > limit:
        # What names the target is short, and what is sent to it is long.
        args = dict(sorted(args.items(), key=lambda argument: len(flow(argument[1], limit))))
        text = fitted(lambda each: f"{tool} {flow(args, each)}", limit)
    return printable(text, limit)


class _Search:
    """Looks for a call that one rule admits and none of `within` does."""

    def __init__(self, within: Sequence[Calls], comparison: Comparison, unicode: Unicode) -> None:
        self._within, self._comparison, self._unicode = within, comparison, unicode
        self._outers = [call for rules in within for call in rules.compiled]

    def of_tool(self, call: CompiledCall, tool: str) -> Iterator[Example]:
        outers = [outer for rules in self._within for outer in rules.for_tool(tool)]
        if not self._comparison.covered(call, outers, self._args_within):
            if opaque := self._opaque_keys(call, outers):
                call, outers = self._settled(call, outers)
            escapes = [Goal(outer.args, True, False) for outer in outers]
            if (args := self._values.find_map([Goal(call.args, True, True), *escapes])) is not NOTHING:
                yield _example(tool, args, opaque)

    def of_any_tool(self, call: CompiledCall) -> Iterator[Example]:
        if not self._comparison.covered(call, self._outers, self._call_within):
            escapes = self._escapes
            if opaque := self._opaque_keys(call, self._outers):
                call, outers = self._settled(call, self._outers)
                escapes = [Goal(_with_name(outer, outer.rule.tool), True, False) for outer in outers]
            goals = (Goal(_with_name(call, glob), True, True) for glob in ("?*", call.rule.tool))
            if (found := self._values.find_map([*goals, *escapes])) is not NOTHING:
                yield _example(found["tool"], found["args"], opaque)

    def _opaque_keys(self, call: CompiledCall, outers: Sequence[CompiledCall]) -> set[str]:
        return {key for rule in (call, *outers) for key in rule.opaque}

    def _settled(self, call: CompiledCall, outers: Sequence[CompiledCall]) -> tuple[CompiledCall, list[CompiledCall]]:
        def compiled(rule: CompiledCall, fields: Constraint) -> CompiledCall:
            self._comparison.work.spend(20 * rule.args.size)
            args = compile_fields(
                fields.fields or {}, self._comparison.workspace, self._unicode, open=rule.args.data.open
            )
            return rule._replace(args=args)

        child = Constraint(fields=call.rule.args)
        parents = [compiled(it, at_least(Constraint(fields=it.rule.args), child)) if it.opaque else it for it in outers]
        return compiled(call, at_most(child)), parents

    def _args_within(self, inner: CompiledCall, outer: CompiledCall) -> bool:
        self._comparison.work.spend(inner.args.size * (2 + outer.args.cost) // 16)
        return constraint_within(inner.args, outer.args)

    def _call_within(self, inner: CompiledCall, outer: CompiledCall) -> bool:
        return glob_within(inner.rule.tool, outer.rule.tool) and self._args_within(inner, outer)

    @cached_property
    def _values(self) -> Values:
        return Values(self._comparison.workspace, self._comparison.work)

    @cached_property
    def _escapes(self) -> list[Goal]:
        return [Goal(_with_name(call, call.rule.tool), True, False) for call in self._outers]


def _example(tool: str, args: Any, opaque: set[str]) -> Example:
    """Any value may come from one origin and not from another, but whether a text has some host is not known here."""
    if "param" in opaque:
        raise Undecided("a parameter whose value is not known can be compared only with itself")
    if opaque - {"origins"}:
        raise Undecided("`host` and `links` can be compared only with themselves. Repeat or narrow the parent's")
    return {"call": tool, "args": args}


def _with_name(call: CompiledCall, glob: str) -> Test:
    """The rule as a constraint on `{tool, args}`, so that names and arguments are searched together."""
    return fields_test({"tool": compile_constraint(Constraint(glob=glob), "/"), "args": call.args}, open=False)
