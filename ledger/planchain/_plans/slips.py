"""Names in restrictions that are almost those of a tool or an argument, and so would restrict nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from planchain._errors import PlanError
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, Constraint, Contract, Rule, Scope
from planchain_verifier.narrowing import CallIndex, names_overlap
from planchain_verifier.patterns import escape_glob, glob_matcher
from planchain_verifier.rules import Lineage

from .node import code, suggest
from .spelling import TRUSTED, Ranked, spelled
from .tools import shipped, shipped_names

RealTools: TypeAlias = Mapping[str, Collection[str] | None]  # each with its arguments, or None if it takes any
_Path: TypeAlias = tuple[str, ...]  # an argument, then fields within it

_RENAMED = {"Task": "Agent"}  # in Claude Code, whose own settings still take the old name
_CONSTRAINT_KEYS = {"min", "max", "glob", "regex", "equals", "not"}


class Slip(NamedTuple):
    keys: tuple[str, ...]  # its section of the plan
    line: int | None
    name: str
    problem: str
    hint: str

    def error(self, file: str | None) -> PlanError:
        problem = self.problem if self.line else f"{code('.'.join(self.keys))}: {self.problem}"
        return PlanError(problem, file=file, line=self.line, hint=self.hint)


def check_tools(lineage: Lineage, tools: RealTools) -> None:
    """Raises `PlanError` if a restriction or a contract misses one of these tools. The run may have others too."""
    if lineage.root.rules == 1:  # such a run began before these were errors
        return
    scopes = [plan.scope for plan in lineage.plans]
    names = Names(scopes, lineage.root.contracts or {}, tools)
    for scope in scopes:
        for slip in names.slips(scope):
            raise slip.error(scope.source)
    for slip in names.contract_slips():
        raise slip.error(lineage.root.scope.source)


def check_grant(lineage: Lineage, allow: Sequence[Rule]) -> None:
    """A restriction that was no slip when it was signed may miss by one letter what a grant now adds."""
    if lineage.root.rules == 1 or not _calls(allow):
        return
    scopes, contracts = [plan.scope for plan in lineage.plans], lineage.root.contracts or {}
    before = Names(scopes, contracts, {})
    after = Names([*scopes, Scope(goal="", allow=tuple(allow), delegate=0)], contracts, {})
    for scope in scopes:
        known = set(before.slips(scope))
        for slip in (slip for slip in after.slips(scope) if slip not in known):
            hint = f"if {code(slip.name)} is spelled as meant, request it too: it stays restricted"
            problem = (
                f"the plan's {code('.'.join(slip.keys))} has {code(slip.name)}, one slip from a name to be granted"
            )
            raise PlanError(problem, file=scope.source, line=slip.line, hint=hint)


def restrictions(scope: Scope) -> Iterator[tuple[tuple[str, ...], Sequence[Rule]]]:
    """The patterns of each section that restricts, with the keys that lead to it."""
    yield from ((("ask",), scope.ask), (("deny",), scope.deny))
    if scope.task and scope.task.covers != "any":
        yield ("task", "covers"), scope.task.covers
    yield from ((("steps", name), step.rules) for name, step in (scope.steps or {}).items())


class Names:
    """The tools and arguments that some plans name. Of two that are one slip apart, the lower rank is believed.

    A restriction ranks by its section. Two names in one section, such as `deny`, are both meant.
    """

    def __init__(
        self,
        scopes: Sequence[Scope],
        contracts: Mapping[str, Contract],
        real: RealTools,
        *,
        built_in: RealTools | None = None,
        above: Sequence[Scope] = (),
    ) -> None:
        self._contracts, self._real = contracts, {**(built_in or {}), **real}
        self._built_in = self._real.keys() - real.keys()
        self._tools = Ranked()
        self._arguments: dict[str, dict[_Path, int]] = defaultdict(dict)  # by a glob for tools
        self._named_by_rules: set[str] = set()
        granting = [rule for scope in (*above, *scopes) for rule in _calls((*scope.allow, *_otherwise(scope)))]
        for rule in granting:
            self._add(rule.tool, _paths(rule.args), TRUSTED)
        self._named_by_rules.update(self._tools.ranks)
        sections = [
            (section, earlier)
            for earlier, some in ((True, above), (False, scopes))
            for scope in some
            for section in _sections(scope)
        ]
        for rank, (section, trusted) in enumerate(sections, 2):
            for rule in section.rules:
                self._add(rule.tool, [*_paths(rule.args), *section.counted], TRUSTED if trusted else rank)
                self._named_by_rules.update(filter(None, spelled(rule.tool)))
        for tool, contract in contracts.items():
            self._add(escape_glob(tool), (), TRUSTED)
            self._add(escape_glob(tool), [(name,) for name in _named_by(contract)], 1)
        for tool, arguments in self._real.items():
            self._add(escape_glob(tool), [(name,) for name in arguments or ()], TRUSTED)
        self._allowed = {rule.tool for rule in granting} - {"*"}  # which says nothing of what exists
        self._starts = Ranked()  # of known names, up to the end of each word
        for name in (
            *map(_start, self._allowed),
            *(name for name, rank in self._tools.ranks.items() if rank == TRUSTED),
        ):
            for word in re.finditer(r"[\W_]+|$", name[:MAX_NAME]):
                self._starts.add(name[: word.end()], TRUSTED)
        self._globs = CallIndex([CallRule(kind="call", tool=tool) for tool in self._arguments], "/")
        self._arguments_of = cache(self._gather)

    def slips(self, scope: Scope) -> Iterator[Slip]:
        for section in _sections(scope):
            yield from self._former_names(section)
            for rule in section.rules:
                if _is_constraint(rule.args) and self._tools.ranks.get(rule.tool):
                    hint = f"name the tool, as in {code('TOOL: {' + rule.tool + ': …}')}, or list it under `tools`"
                    yield Slip(
                        section.keys, rule.line, rule.tool, f"{code(rule.tool)} stands where a tool should", hint
                    )
                for name, problem, hint in (*self._of_tool(rule.tool), *self._of_arguments(rule, section.counted)):
                    yield Slip(
                        section.keys, section.line if (name,) in section.counted else rule.line, name, problem, hint
                    )

    def contract_slips(self) -> Iterator[Slip]:
        for tool, contract in self._contracts.items():
            theirs = {name for known in _shipped_contracts(tool) for name in _named_by(known)}
            is_known = tool in self._real or tool in self._named_by_rules or _shipped_contracts(tool)
            if contract != Contract() and not is_known:
                meant = next((name for name in self._tools.near(tool) if name not in self._contracts), None)
                if meant is not None and self._may_mean(tool, meant):
                    hint = f"did you mean {code(meant)}? If both exist, add {code(meant + ': {}')} under `tools`"
                    yield Slip(("tools",), None, tool, f"the contract of {code(tool)} applies to no known tool", hint)
            real = self._real.get(tool)
            # Where two runtimes have a tool of one name, its contract holds the arguments of both.
            spare = {argument.name for argument in contract.arguments if argument.optional} & theirs
            for name in (name for name in _named_by(contract) if name not in spare):
                if real is not None and name not in real:
                    yield Slip(("tools", tool), None, name, _lacks(tool, name), suggest(name, real))
                elif meant := self._meant(escape_glob(tool), (name,), ()):
                    hint = f"did you mean {code(meant)}? If it takes both, name both under `allow`"
                    yield Slip(("tools", tool), None, name, _lacks(tool, name, known=False), hint)

    def _former_names(self, section: "_Section") -> Iterator[Slip]:
        lines = {name: rule.line for rule in section.rules for name in spelled(rule.tool)}
        for old, new in _RENAMED.items():
            if old in lines and new not in lines and new in self._real and old not in self._real:
                hint = f"write {code('{' + new + ',' + old + '}')}"
                yield Slip(section.keys, lines[old], old, f"{code(old)} is now called {code(new)}", hint)

    def _of_tool(self, tools: str) -> Iterator[tuple[str, str, str]]:
        names = spelled(tools)
        for name in filter(None, names):
            meant = next((other for other in self._tools.better(name) if self._may_mean(name, other)), None)
            if meant is not None:
                hint = (
                    f"did you mean {code(meant)}? If it is another tool, allow it by name too, "
                    f"or add {code(name + ': {}')} under the root plan's `tools`"
                )
                yield tools, f"{code(name)} is not a known tool, so this restricts nothing", hint
        if None in names and (start := _start(tools)) and (alike := self._starts.near(start)):
            begun = any(known.startswith(start) for known in self._starts.ranks)
            if not begun:
                meant = alike[0] + tools.removeprefix(start)
                hint = f"did you mean {code(meant)}? If not, list a tool that it matches under `tools`"
                yield tools, f"{code(tools)} matches no known tool", hint

    def _may_mean(self, name: str, other: str) -> bool:
        """A pattern under `allow` speaks for the names that it matches, but not against a real tool."""
        globs = (rule.tool for rule in self._globs.near(escape_glob(name)) if rule.tool in self._allowed)
        return other in self._real or not any(glob_matcher(glob)(name) for glob in globs)

    def _of_arguments(self, rule: CallRule, counted: Sequence[_Path]) -> Iterator[tuple[str, str, str]]:
        lists = [self._real.get(name or "") for name in spelled(rule.tool)]
        real = None if None in lists else {name for names in lists for name in names or ()}
        paths = dict.fromkeys((*_paths(rule.args), *counted))
        for path in paths:
            name, may_be_absent = path[-1], (rule.args or {}).get(path[0], Constraint()).optional
            if real is not None and path[0] not in real and len(path) == 1 and not may_be_absent:
                newer = f". If a newer version takes it, list {code(rule.tool)} and its contract under `tools`"
                yield name, _lacks(rule.tool, name), suggest(name, real) + newer * (rule.tool in self._built_in)
            elif meant := self._meant(rule.tool, path, paths):
                hint = f"did you mean {code(meant)}? If it takes both, add {code(meant + ': any')} beside it"
                yield name, _lacks(rule.tool, name, known=False), hint

    def _meant(self, tools: str, path: _Path, beside: Collection[_Path]) -> str | None:
        within, name = path[:-1], path[-1]
        better = list(self._arguments_of(tools)[within].better(name))
        return None if any((*within, other) in beside for other in better) else next(iter(better), None)

    def _gather(self, tools: str) -> "Mapping[_Path, Ranked]":
        gathered: dict[_Path, Ranked] = defaultdict(Ranked)
        for other in self._globs.near(tools):
            if self._arguments[other.tool] and names_overlap(tools, other.tool):
                for path, rank in self._arguments[other.tool].items():
                    gathered[path[:-1]].add(path[-1], rank)
        return gathered

    def _add(self, tools: str, paths: Iterable[_Path], rank: int) -> None:
        for name in filter(None, spelled(tools)):
            self._tools.add(name, rank)
        ranks = self._arguments[tools]
        for path in paths:
            ranks[path] = min(rank, ranks.get(path, rank))


class _Section(NamedTuple):
    keys: tuple[str, ...]
    rules: list[CallRule]
    counted: Sequence[_Path] = ()  # by `max_total`, `once_per` and `per`
    line: int | None = None


def _sections(scope: Scope) -> Iterator[_Section]:
    yield _Section(("ask",), _calls(scope.ask))
    yield _Section(("deny",), _calls(scope.deny))
    if scope.task and scope.task.covers != "any":
        yield _Section(("task", "covers"), _calls(scope.task.covers))
    for name, step in (scope.steps or {}).items():
        counted = [(argument,) for argument in (*(step.max_total or ()), step.once_per, step.per) if argument]
        yield _Section(("steps", name), _calls(step.rules), counted, step.line)


def _start(tools: str) -> str:
    return re.split(r"[*?{\\]", tools, maxsplit=1)[0]


def _is_constraint(arguments: Mapping[str, Constraint] | None) -> bool:
    """As `{min: 100}` is, when the level that names the tool has been left out."""
    keys = [name in _CONSTRAINT_KEYS and item.equals is not None for name, item in (arguments or {}).items()]
    return bool(keys) and all(keys)


def _calls(rules: Iterable[Rule]) -> list[CallRule]:
    return [rule for rule in rules if isinstance(rule, CallRule)]


def _otherwise(scope: Scope) -> tuple[Rule, ...]:
    return () if scope.otherwise == "ask" else scope.otherwise


def _paths(arguments: Mapping[str, Constraint] | None, within: _Path = ()) -> Iterator[_Path]:
    for name, constraint in (arguments or {}).items():
        if name != OTHER_ARGUMENTS:
            yield (*within, name)
            waiting = [constraint]
            while waiting:
                item = waiting.pop()
                yield from _paths(item.fields, (*within, name))
                waiting += filter(None, (*(item.any_of or ()), item.each, item.negated))


def _named_by(contract: Contract) -> list[str]:
    return list(dict.fromkeys((*(argument.name for argument in contract.arguments), *contract.secret)))


def _shipped_contracts(tool: str) -> list[Contract]:
    return [shipped(name)[tool] for name in shipped_names() if tool in shipped(name)]


def _lacks(tool: str, name: str, *, known: bool = True) -> str:
    return f"{code(tool)} {'has no' if known else 'is not known to have an'} argument {code(name)}"
