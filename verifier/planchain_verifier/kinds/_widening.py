"""Find an effect that a child's rules allow and an ancestor's do not."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from planchain_schemas.effects import ShellEffect
from planchain_schemas.scope import Constraint, Rule

from ..narrowing._evident import command_within, constraint_within, glob_within, path_within, url_within
from ..narrowing._languages import find_text, language
from ..narrowing._places import find_path, find_url, path_language, path_text, url_text
from ..narrowing._search import NOTHING, Atom, Claim, Claims, Formula, Problem, group, sides
from ..narrowing._values import Goal, Values
from ..narrowing._work import Undecided, Unprovable, Work
from ..patterns._constraints import Test, compile_constraint, fields_test
from ..patterns._globs import parse_glob
from ..patterns._patterns import ONE, STAR, STARS, Node, Repeat, head, joined, literal, rewrite, shown
from ..patterns._shell import GAP, WORD_CHAR, CommandGlob
from ..patterns._urls import UrlGlob
from ._rule_set import CompiledCall, RuleSet

_Glob = TypeVar("_Glob")
_Example = dict[str, Any]

_WORD = Repeat(WORD_CHAR)
_IN_A_WORD: dict[Node, Node] = {ONE: WORD_CHAR, STAR: _WORD, STARS: _WORD}


def find_widening(
    rules: Sequence[Rule] | RuleSet, within: Sequence[RuleSet], workspace: str, work: Work
) -> _Example | None:
    """Return an effect that `rules` match strictly and none of `within` does, or None if there is no such effect.

    Raises `Unprovable` if that cannot be decided and no other rule gives an example.
    """
    child = rules if isinstance(rules, RuleSet) else RuleSet(rules, workspace)
    work.spend(4 * (len(child.rules) + sum(call.args.size for call in child.calls)))
    comparison = _Comparison(child, within, workspace, work)
    example = next(comparison.examples(), None)
    if example is None and comparison.doubt:
        raise Unprovable(comparison.doubt)
    return example


class _Effects(Problem[Formula]):
    """Paths, URLs or commands. Here a requirement is already a formula."""

    def __init__(self, find: Callable[[list[Atom], list[Atom], Work], Any], work: Work) -> None:
        super().__init__(work)
        self.find = find

    def guess(self, claims: Claims) -> Any:
        return NOTHING if (found := self.find(*sides(claims), self.work)) is None else found

    def is_true(self, atom: Any, witness: Any) -> bool:
        return bool(atom.contains(witness))

    def meets(self, requirement: Formula, witness: Any) -> bool:
        return self.repairs(requirement, lambda claim: claim.atom.contains(witness) == claim.wanted) is None

    def formula(self, requirement: Formula) -> Formula:
        return requirement


class _Comparison:
    def __init__(self, child: RuleSet, within: Sequence[RuleSet], workspace: str, work: Work) -> None:
        self.child, self.within, self.workspace, self.work = child, within, workspace, work
        self.doubt: str | None = None
        self._last_cover = 0

    def examples(self) -> Iterator[_Example]:
        for kind in self.child.paths:
            yield from self._paths(kind)
        if self.child.urls:
            yield from self._urls()
        if self.child.commands:
            yield from self._commands()
        for call in self.child.calls:
            try:
                yield from self._call(call)
            except Undecided as undecided:
                self.doubt = self.doubt or f"in the rule for {shown(call.rule.tool)}, {undecided}"

    def _covered(self, inner: _Glob, outers: Sequence[_Glob], covers: Callable[[_Glob, _Glob], bool]) -> bool:
        # A child tends to keep its parent's order, so look first where the last rule was found.
        for step in range(len(outers)):
            place = (self._last_cover + step) % len(outers)
            self.work.spend(2)
            if covers(inner, outers[place]):
                self._last_cover = place
                return True
        return False

    def _paths(self, kind: str) -> Iterator[_Example]:
        sets = [([glob for glob, _ in s.paths.get(kind, ())], s.exceptions.get(kind, [])) for s in self.within]
        plain = [glob for globs, exceptions in sets if not exceptions for glob in globs]
        hard = [glob for glob, _ in self.child.paths[kind] if not self._covered(glob, plain, path_within)]
        if not hard:
            return
        escapes: list[Formula] = [Claim(path_language(glob), False) for glob in self.child.exceptions.get(kind, ())]
        for globs, exceptions in sets:
            unmatched = group(True, (Claim(path_language(glob), False) for glob in globs))
            escapes.append(group(False, [unmatched, *(Claim(path_language(glob), True) for glob in exceptions)]))
        for glob in hard:
            name = _Effects(find_path, self.work).solve([Claim(path_language(glob), True)], escapes)
            if name is not NOTHING:
                yield {kind: path_text(name, self.workspace)}

    def _urls(self) -> Iterator[_Example]:
        outers = [glob for rules in self.within for glob, _ in rules.urls]
        hard = [glob for glob, _ in self.child.urls if not self._covered(glob, outers, url_within)]
        escapes: list[Formula] = [Claim(_url_atom(glob), False) for glob in outers] if hard else []
        for glob in hard:
            if (url := _Effects(_find_url, self.work).solve([Claim(_url_atom(glob), True)], escapes)) is not NOTHING:
                yield {"fetch": url_text(url)}

    def _commands(self) -> Iterator[_Example]:
        outers = [glob for rules in self.within for glob, _ in rules.commands]
        hard = [glob for glob, _ in self.child.commands if not self._covered(glob, outers, command_within)]
        escapes: dict[frozenset[str], list[Formula]] = {}  # a command fits only patterns that name the same variables
        for glob in outers if hard else ():
            escapes.setdefault(frozenset(glob.assignments), []).append(Claim(_command_language(glob), False))
        for glob in hard:
            rivals = escapes.get(frozenset(glob.assignments), [])
            text = _Effects(find_text, self.work).solve([Claim(_command_language(glob), True)], rivals)
            if text is not NOTHING:
                yield {"shell": _command_line(text.split(GAP)[1:], len(glob.assignments))}

    def _call(self, call: CompiledCall) -> Iterator[_Example]:
        tool = literal(parse_glob(call.rule.tool))
        if tool is None:
            if not self._covered(call, self._outer_calls, self._call_within):
                named = Goal(self._with_name(call, "?*"), True, True)
                found = self._values.find_map([named, Goal(self._with_name(call), True, True), *self._escapes])
                if found is not NOTHING:
                    yield {"call": found["tool"], "args": found["args"]}
            return
        outers = [outer for rules in self.within for outer in rules.for_tool(tool).calls]
        if not self._covered(call, outers, self._args_within):
            escapes = [Goal(outer.args, True, False) for outer in outers]
            if (args := self._values.find_map([Goal(call.args, True, True), *escapes])) is not NOTHING:
                yield {"call": tool, "args": args}

    def _args_within(self, inner: CompiledCall, outer: CompiledCall) -> bool:
        self.work.spend(inner.args.size * (2 + outer.args.cost) // 16)
        return constraint_within(inner.args, outer.args)

    def _call_within(self, inner: CompiledCall, outer: CompiledCall) -> bool:
        return glob_within(inner.rule.tool, outer.rule.tool) and self._args_within(inner, outer)

    def _with_name(self, call: CompiledCall, glob: str | None = None) -> Test:
        """The rule as a constraint on `{tool, args}`, so that names and arguments are searched together."""
        name = compile_constraint(Constraint(glob=glob or call.rule.tool), self.workspace)
        return fields_test({"tool": name, "args": call.args}, open=False)

    @cached_property
    def _values(self) -> Values:
        return Values(self.workspace, self.work)

    @cached_property
    def _outer_calls(self) -> list[CompiledCall]:
        return [call for rules in self.within for call in rules.calls]

    @cached_property
    def _escapes(self) -> list[Goal]:
        return [Goal(self._with_name(call), True, False) for call in self._outer_calls]


def _url_atom(glob: UrlGlob) -> Atom:
    return Atom("url", glob.source, glob, glob.strict)


def _find_url(inside: list[Atom], outside: list[Atom], work: Work) -> Any:
    return find_url([atom.data for atom in inside], [atom.data for atom in outside], work)


def _command_language(glob: CommandGlob) -> Atom:
    """Commands as text: the assignments in order of name and then the words, with a gap before each."""
    nodes: list[Node] = []
    for word in [*(glob.assignments[name] for name in sorted(glob.assignments)), *glob.words]:
        nodes += (GAP, *rewrite(word.pattern, lambda node: _IN_A_WORD.get(node, node)))
    pattern = joined(nodes if glob.exact else [*nodes, Repeat(GAP, _WORD)])
    start, named = head(pattern), len(glob.assignments)

    def contains(text: str) -> bool:
        return text.startswith(start) and glob.strict(_command(text, named))

    return language(glob.source, pattern, contains)


@lru_cache(maxsize=1)  # each pattern asks about the same text
def _command(text: str, assignments: int) -> ShellEffect:
    words = tuple(text.split(GAP)[1:])
    return ShellEffect(kind="shell", assignments=words[:assignments], words=words[assignments:])


def _command_line(words: list[str], assignments: int) -> str:
    pairs = [word.partition("=") for word in words[:assignments]]
    return " ".join(
        [*(f"{name}={shlex.quote(value)}" for name, _, value in pairs), *map(shlex.quote, words[assignments:])]
    )
