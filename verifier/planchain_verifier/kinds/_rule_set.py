"""A list of rules, compiled once and asked often."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from planchain_schemas.effects import FetchEffect, PathEffect, ShellEffect
from planchain_schemas.errors import Malformed
from planchain_schemas.scope import CallRule, FetchRule, PathRule, Rule, ShellRule

from ..patterns._constraints import PRESENT, Fits, Test, compile_fields
from ..patterns._constraints import CallEffect as CallEffect
from ..patterns._globs import glob_matcher, parse_glob
from ..patterns._paths import PathGlob, name_of, path_glob
from ..patterns._patterns import literal
from ..patterns._shell import CommandGlob, command_glob
from ..patterns._urls import UrlGlob, url_glob

Subject: TypeAlias = PathEffect | FetchEffect | ShellEffect | CallEffect

REMEMBERED_TOOLS = 1024  # an agent chooses the names


class CompiledCall(NamedTuple):
    rule: CallRule
    args: Test
    order: int


class ToolRules:
    """The `call` rules whose glob matches one tool's name."""

    __slots__ = ("arguments_read", "calls", "need_readings", "strict")

    def __init__(self, calls: list[CompiledCall]) -> None:
        self.calls = calls
        self.strict: list[tuple[Fits, Rule]] = [(call.args.strict, call.rule) for call in calls]
        self.arguments_read = frozenset(
            name for call in calls for name, test in call.args.data.named.items() if test.present is not PRESENT
        )
        self.need_readings = [
            call.args for call in calls if any(test.kind in ("path", "url") for test in call.args.walk())
        ]


_NO_RULES = ToolRules([])


class RuleSet:
    """With `open_args`, as under `ask` and `otherwise`, a `call` rule leaves the arguments that it does not name free.

    Raises `Malformed` or `TooLarge` if a pattern is invalid.
    """

    def __init__(self, rules: Sequence[Rule], workspace: str, *, open_args: bool = False) -> None:
        self.rules = tuple(rules)
        self.paths: dict[str, list[tuple[PathGlob, PathRule]]] = {}  # by kind
        self.exceptions: dict[str, list[PathGlob]] = {}
        self.urls: list[tuple[UrlGlob, FetchRule]] = []
        self.commands: list[tuple[CommandGlob, ShellRule]] = []
        self.calls: list[CompiledCall] = []
        self._named_calls: dict[str | None, list[CompiledCall]] = {}  # under None, those with a wildcard
        self._tools: dict[str, ToolRules] = {}
        for rule in self.rules:
            if rule.kind == "call":
                if not rule.tool:
                    raise Malformed("a tool's name cannot be empty")
                args = compile_fields(rule.args or {}, workspace, open=open_args or rule.args is None)
                self.calls.append(call := CompiledCall(rule, args, len(self.calls)))
                self._named_calls.setdefault(literal(parse_glob(rule.tool)), []).append(call)
            elif rule.kind == "shell":
                self.commands.append((command_glob(rule.words, rule.exact), rule))
            elif rule.kind == "fetch":
                self.urls.append((url_glob(rule.url), rule))
            elif rule.exception:
                self.exceptions.setdefault(rule.kind, []).append(path_glob(rule.glob, workspace))
            else:
                self.paths.setdefault(rule.kind, []).append((path_glob(rule.glob, workspace), rule))

    def strict(self, subject: Subject) -> Rule | None:
        """The first rule that certainly fits."""
        if type(subject) is CallEffect:
            args = subject.args
            for fits, rule in (self._tools.get(subject.tool) or self.for_tool(subject.tool)).strict:
                if fits(args, subject):
                    return rule
        elif type(subject) is PathEffect:
            name = name_of(subject.path)
            for path, rule in self.paths.get(subject.kind, ()):
                if path.matches(name):
                    return None if self._excepts(subject) else rule
        elif type(subject) is ShellEffect:
            for command, rule in self.commands:
                if command.strict(subject):
                    return rule
        elif type(subject) is FetchEffect:
            for url, rule in self.urls:
                if url.strict(subject):
                    return rule
        return None

    def loose(self, subject: Subject) -> Rule | None:
        """The first rule that might fit."""
        if not self.rules:
            return None
        if isinstance(subject, CallEffect):
            for call in self.for_tool(subject.tool).calls:
                if call.args.loose(subject.args, subject):
                    return call.rule
            return None
        if subject.kind == "shell":
            return next((rule for command, rule in self.commands if command.loose(subject)), None)
        if subject.kind == "fetch":
            return next((rule for url, rule in self.urls if url.loose(subject)), None)
        for path, rule in self.paths.get(subject.kind, ()):
            if path.loose(subject):
                return None if self._excepts(subject) else rule
        return None

    def for_tool(self, tool: str) -> ToolRules:
        if not self.calls:
            return _NO_RULES
        if (found := self._tools.get(tool)) is None:
            calls = [call for call in self._named_calls.get(None, ()) if glob_matcher(call.rule.tool)(tool)]
            calls += self._named_calls.get(tool, ())
            found = ToolRules(sorted(calls, key=lambda call: call.order)) if calls else _NO_RULES
            if len(self._tools) < REMEMBERED_TOOLS:
                self._tools[tool] = found
        return found

    def _excepts(self, effect: PathEffect) -> bool:
        return effect.kind in self.exceptions and any(path.strict(effect) for path in self.exceptions[effect.kind])


def check_rule(rule: Rule) -> None:
    """Raise `Malformed` or `TooLarge` if one of the rule's patterns is invalid. No workspace can change that."""
    RuleSet([rule], "/")
