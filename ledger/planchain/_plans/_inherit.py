"""Fills in what a refinement or delegation leaves to its parent. What it states stays, even if that widens."""

import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from planchain_schemas._scope import OTHER_ARGUMENTS, CallRule, FetchRule, PathRule, Rule, Scope, ShellRule
from planchain_verifier._contain import Unprovable, Work, maps_overlap, names_overlap, names_within
from planchain_verifier._contain._languages import shortest
from planchain_verifier._contain._work import MAX_WORK
from planchain_verifier._match._globs import parse_glob
from planchain_verifier._match._paths import path_glob
from planchain_verifier._match._patterns import literal

from ._constraints import ANY
from ._node import Node, code
from ._rules import MAX_RULES, Inherit

MAX_SECONDS = 10  # of this thread's processor time

_EVERYTHING: tuple[Rule, ...] = (
    PathRule(kind="read", glob="/**"),
    PathRule(kind="write", glob="/**"),
    FetchRule(kind="fetch", url="https://*/**"),
    FetchRule(kind="fetch", url="http://*/**"),
    ShellRule(kind="shell", words=("*",)),
    CallRule(kind="call", tool="*"),
)  # `otherwise: ask`, as patterns from which one kind can be kept


class Granted(NamedTuple):
    """The three parts of a plan that put an effect in scope."""

    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    otherwise: tuple[Rule, ...] | Literal["ask"] = ()


def distinct(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    first: dict[bytes, Rule] = {}
    for rule in rules:
        first.setdefault(rule.identity(), rule)
    return tuple(first.values())


class Parent:
    def __init__(self, scope: Scope, workspace: str, document: Node) -> None:
        otherwise = scope.otherwise if scope.otherwise == "ask" else _unplaced(scope.otherwise)
        self.granted = Granted(_unplaced(scope.allow), _unplaced(scope.ask), otherwise)
        self._workspace, self._document, self._deadline = workspace, document, time.thread_time() + MAX_SECONDS
        self._calls: dict[str | None, list[CallRule]] = {}  # by name; under None, those with a wildcard
        for rule in self.granted.allow:
            if isinstance(rule, CallRule):
                self._calls.setdefault(literal(parse_glob(rule.tool)), []).append(rule)

    def fill(self, stated: Iterable[Rule | Inherit]) -> Granted:
        allow: list[Rule] = []
        ask: list[Rule] = []
        otherwise: list[Rule] = []
        theirs = self.granted
        for item in stated:
            if isinstance(item, Inherit):
                allow += self._kept(item, theirs.allow)
                ask += self._kept(item, theirs.ask)
                otherwise += self._kept(item, _EVERYTHING if theirs.otherwise == "ask" else theirs.otherwise)
            else:
                allow += self._completed(item) if isinstance(item, CallRule) else [item]
            if len(allow) + len(ask) + len(otherwise) > MAX_RULES:
                raise self._document.error(f"with what it inherits, the plan has more than {MAX_RULES:,} patterns")
        return Granted(distinct(allow), distinct(ask), distinct(otherwise))

    def add_asks(self, inherited: Sequence[Rule], stated: Sequence[Rule]) -> tuple[Rule, ...]:
        """An inherited `!` exception must not cancel a question that the child states."""
        asked = [rule for rule in stated if isinstance(rule, PathRule) and not rule.exception]
        kept = (
            rule
            for rule in inherited
            if not (isinstance(rule, PathRule) and rule.exception and any(self._may_meet(rule, ask) for ask in asked))
        )
        return distinct((*stated, *kept))

    def _may_meet(self, first: PathRule, second: PathRule) -> bool:
        self._check_time()
        patterns = [path_glob(rule.glob, self._workspace).loose_pattern for rule in (first, second)]
        try:
            return first.kind == second.kind and shortest(patterns, [], Work(MAX_WORK // 100)) is not None
        except Unprovable:
            return True

    def _check_time(self) -> None:
        """Each comparison is bounded, but a model chooses how many there are. No audit repeats this, so it is timed."""
        if time.thread_time() > self._deadline:
            hint = "name tools without wildcards, and state fewer patterns"
            raise self._document.error("it is too much work to find what the plan inherits", hint)

    def _kept(self, wanted: Inherit, rules: Sequence[Rule]) -> Iterator[Rule]:
        for rule in rules:
            self._check_time()
            if rule.kind != wanted.kind:
                continue
            if not isinstance(rule, CallRule) or wanted.tool is None or names_within(rule.tool, wanted.tool):
                yield rule
            elif names_within(wanted.tool, rule.tool):
                yield rule.model_copy(update={"tool": wanted.tool})
            elif names_overlap(wanted.tool, rule.tool):
                problem = f"{code(wanted.tool)} covers only a part of the parent's {code(rule.tool)}"
                raise wanted.node.key_error(problem, "name each tool to keep")

    def _completed(self, rule: CallRule) -> Iterator[Rule]:
        """Unstated arguments come from each of the parent's maps that overlaps the stated ones."""
        if rule.args is None:
            yield rule
            return
        covered, name = False, literal(parse_glob(rule.tool))
        groups = self._calls if name is None else (name, None)
        for theirs in (theirs for group in groups for theirs in self._calls.get(group, ())):
            self._check_time()
            if not names_overlap(rule.tool, theirs.tool):
                continue
            if not maps_overlap(rule.args, theirs.args, self._workspace):
                continue
            within = names_within(rule.tool, theirs.tool)
            covered |= within
            tool = theirs.tool if not within and names_within(theirs.tool, rule.tool) else rule.tool
            unstated = {OTHER_ARGUMENTS: ANY} if theirs.args is None else theirs.args
            yield rule.model_copy(update={"tool": tool, "args": unstated | rule.args})
        if not covered:
            yield rule


def _unplaced(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(rule.model_copy(update={"line": None}) for rule in rules)
