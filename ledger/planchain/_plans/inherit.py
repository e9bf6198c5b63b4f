"""Fills in what a refinement or delegation leaves to its parent. What it states stays, even if that widens."""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, PathRule, Rule, Scope
from planchain_verifier.narrowing import CallIndex, maps_overlap, names_overlap, names_within
from planchain_verifier.patterns import escape_glob, glob_matcher, literal, parse_glob, spellings

from .constraints import ANY
from .kinds import Inherit, everything
from .node import Node, code
from .rules import MAX_RULES

MAX_SECONDS = 10  # of this thread's processor time
_MOST_NAMES = 256  # that braces are spelled out into


class Granted(NamedTuple):
    """The three parts of a plan that put an effect in scope."""

    allow: tuple[Rule, ...] = ()
    ask: tuple[Rule, ...] = ()
    otherwise: tuple[Rule, ...] | Literal["ask"] = ()


def distinct(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    """An exception lifts the patterns before it, so one that is repeated after it stays."""
    kept: list[Rule] = []
    seen: set[bytes] = set()
    for rule in rules:
        if _is_exception(rule):
            seen.clear()
        if (identity := rule.identity()) not in seen:
            seen.add(identity)
            kept.append(rule)
    return tuple(kept)


def add_asks(inherited: Sequence[Rule], stated: Sequence[Rule], *, ordered: bool) -> tuple[Rule, ...]:
    """An inherited `!` exception must not cancel a question that the child states."""
    kinds = {rule.kind for rule in stated}
    kept = [rule for rule in inherited if not (_is_exception(rule) and rule.kind in kinds)]
    if len(kept) < len(inherited) and ordered:  # it then lifts only the patterns before it
        return distinct((*inherited, *stated))
    return distinct((*stated, *kept))


def _is_exception(rule: Rule) -> bool:
    return isinstance(rule, PathRule) and rule.exception


class Parent:
    def __init__(self, scope: Scope, workspace: str, document: Node) -> None:
        otherwise = scope.otherwise if scope.otherwise == "ask" else unplaced(scope.otherwise)
        self.granted = Granted(unplaced(scope.allow), unplaced(scope.ask), otherwise)
        self._workspace, self._document, self._deadline = workspace, document, time.thread_time() + MAX_SECONDS

    def fill(self, stated: Iterable[Rule | Inherit]) -> Granted:
        allow: list[Rule] = []
        ask: list[Rule] = []
        otherwise: list[Rule] = []
        theirs = [_Part(everything() if rules == "ask" else rules, self._workspace) for rules in self.granted]
        for item in stated:
            if isinstance(item, Inherit):
                for ours, part in zip((allow, ask, otherwise), theirs, strict=True):
                    ours += self._kept(item, part)
            else:
                allow += self._completed(item, theirs[0]) if isinstance(item, CallRule) else [item]
            if len(allow) + len(ask) + len(otherwise) > MAX_RULES:
                raise self._document.error(f"with what it inherits, the plan has more than {MAX_RULES:,} patterns")
        return Granted(distinct(allow), distinct(ask), distinct(otherwise))

    def _check_time(self) -> None:
        """Each comparison is bounded, but a model chooses how many there are. No audit repeats this, so it is timed."""
        if time.thread_time() > self._deadline:
            hint = "name tools without wildcards, and state fewer patterns"
            raise self._document.error("it is too much work to find what the plan inherits", hint)

    def _kept(self, wanted: Inherit, part: "_Part") -> Iterator[Rule]:
        if wanted.tool is None:
            yield from (rule for rule in part.rules if rule.kind == wanted.kind)
            return
        for rule in part.calls.near(wanted.tool):
            self._check_time()
            if (tools := _shared_tools(wanted.tool, rule.tool)) is None:
                problem = f"{code(wanted.tool)} covers only a part of the parent's {code(rule.tool)}"
                raise wanted.node.key_error(problem, "name each tool to keep")
            yield from (rule.model_copy(update={"tool": tool}) for tool in tools)

    def _completed(self, rule: CallRule, part: "_Part") -> Iterator[Rule]:
        """Unstated arguments come from each of the parent's maps that overlaps the stated ones."""
        if rule.args is None:
            yield rule
            return
        certain: list[CallRule] = []
        possible: list[CallRule] = []
        for theirs in part.calls.near(rule.tool, rule.args):
            self._check_time()
            if names_overlap(rule.tool, theirs.tool):
                overlap = maps_overlap(rule.args, theirs.args, self._workspace)
                if overlap is not False:
                    (certain if overlap else possible).append(theirs)
        # A map that only might overlap, as two regexes do, would get a child refused for restating one of them.
        for sources in (certain, possible):
            for theirs in sources:
                args = ({OTHER_ARGUMENTS: ANY} if theirs.args is None else theirs.args) | rule.args
                for tool in _shared_tools(rule.tool, theirs.tool) or [rule.tool]:
                    yield rule.model_copy(update={"tool": tool, "args": args})
            if names_within(rule.tool, *dict.fromkeys(theirs.tool for theirs in (*certain, *sources))):
                return
        yield rule


class _Part:
    """The parent's `allow`, `ask` or `otherwise`."""

    def __init__(self, rules: Sequence[Rule], workspace: str) -> None:
        self.rules, self._workspace = rules, workspace

    @cached_property
    def calls(self) -> CallIndex:
        return CallIndex([rule for rule in self.rules if isinstance(rule, CallRule)], self._workspace)


def _shared_tools(ours: str, theirs: str) -> list[str] | None:
    """Globs for the tools that both match, or None if neither glob nor a list of names can say that."""
    if names_within(ours, theirs):
        return [ours]
    if names_within(theirs, ours):
        return [theirs]
    for listing, other in ((ours, theirs), (theirs, ours)):
        names = [literal(spelling) for spelling in spellings(parse_glob(listing), _MOST_NAMES) or ()]
        if names and None not in names:
            return [escape_glob(name) for name in names if name and glob_matcher(other)(name)]
    return None if names_overlap(ours, theirs) else []


def unplaced(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(rule.model_copy(update={"line": None}) for rule in rules)
