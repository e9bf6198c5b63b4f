"""`shell`: one command of a shell line."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Self

from planchain_schemas.effects import ShellEffect, Word
from planchain_schemas.scope import ShellRule

from .._text import fitted
from .._versions import RulesVersion
from ..narrowing._comparison import Comparison
from ..narrowing._evident import command_within
from ..narrowing._languages import find_text, language
from ..narrowing._search import NOTHING, Atom, Claim, Formula
from ..patterns._patterns import ONE, STAR, STARS, Node, Repeat, head, joined, rewrite
from ..patterns._shell import CommandGlob, command_glob
from ..patterns._shell_words import GAP, WORD_CHAR
from ._kind import Example, Kind

_WORD = Repeat(WORD_CHAR)
_IN_A_WORD: dict[Node, Node] = {ONE: WORD_CHAR, STAR: _WORD, STARS: _WORD}


class Confined(ShellEffect):
    """A command that runs in the sandbox. It is never written down: rules derive it from an effect and the facts."""


class Shell(Kind[ShellRule, ShellEffect]):
    name, verb = "shell", "run"
    proof_order = 2

    def __init__(self, rules: Sequence[ShellRule], workspace: str, version: RulesVersion, open_args: bool) -> None:
        self._patterns = [(command_glob(rule.words, rule.exact, version), rule) for rule in rules]
        self._plain = [(glob, rule) for glob, rule in self._patterns if not rule.confined]
        self._any_line = next((rule for rule in rules if rule.admits_any_line), None)
        # A plain rule beside these is a way out of the sandbox, so it must say what runs, unless a person is asked.
        self._refuses_steered = len(self._plain) < len(rules) and not open_args

    def strict(self, effect: ShellEffect) -> ShellRule | None:
        if type(effect) is Confined:
            return self._any_line or next((rule for glob, rule in self._patterns if glob.strict(effect)), None)
        if self._refuses_steered and effect.steered:
            return None
        return next((rule for glob, rule in self._plain if glob.strict(effect)), None)

    def loose(self, effect: ShellEffect) -> ShellRule | None:
        programs = tuple(program for meaning in effect.meanings for program in meaning.programs)
        patterns = self._patterns_about(programs) if programs and self._patterns else self._patterns
        return next((rule for glob, rule in patterns if glob.loose(effect)), None)

    @cached_property
    def _patterns_about(self) -> Callable[[tuple[str, ...]], list[tuple[CommandGlob, ShellRule]]]:
        """An agent uses the same few programs again and again, and most patterns are about others."""
        patterns = self._patterns
        return lru_cache(64)(lambda programs: [(glob, rule) for glob, rule in patterns if glob.may_be_about(programs)])

    def widenings(self, within: Sequence[Self], comparison: Comparison) -> Iterator[Example]:
        plain = [glob for rules in within for glob, _ in rules._plain]
        yield from self._escaping([glob for glob, _ in self._plain], plain, comparison)
        if len(self._plain) < len(self._patterns) and not any(rules._any_line for rules in within):
            confined = [glob for glob, rule in self._patterns if rule.confined]
            yield from self._escaping(confined, [glob for it in within for glob, _ in it._patterns], comparison)
        for name in sorted({name for _, rule in self._patterns for name in rule.env}):
            ours, theirs = (_given(name, lists) for lists in ([self], within))
            if not any(rule.admits_any_line for _, rule in theirs):
                escaping = self._escaping([glob for glob, _ in ours], [glob for glob, _ in theirs], comparison)
                yield from ({**example, "env": name} for example in escaping)

    def _escaping(
        self, globs: list[CommandGlob], outers: list[CommandGlob], comparison: Comparison
    ) -> Iterator[Example]:
        hard = [glob for glob in globs if not comparison.covered(glob, outers, command_within)]
        escapes: dict[frozenset[str], list[Formula]] = {}  # a command fits only patterns that name the same variables
        for glob in outers if hard else ():
            escapes.setdefault(frozenset(glob.assignments), []).append(Claim(_command_language(glob), False))
        for glob in hard:
            rivals = escapes.get(frozenset(glob.assignments), [])
            if (text := comparison.search(find_text, _command_language(glob), rivals)) is not NOTHING:
                yield {self.name: _command_line(text.split(GAP)[1:], len(glob.assignments))}

    @staticmethod
    def describe_rule(rule: ShellRule, limit: int) -> str:
        words = (shlex.quote(word) if " " in word or not word else word for word in rule.words)
        confined = f" (confined{', with ' * bool(rule.env)}{' '.join(rule.env)})" * rule.confined
        return " ".join(words) + " (exactly)" * rule.exact + confined

    @staticmethod
    def describe_effect(effect: ShellEffect, workspace: str, limit: int) -> str:
        words = (*effect.assignments, *effect.words)
        return fitted(lambda each: " ".join(_describe_word(word, each) for word in words), limit)


def _describe_word(word: Word, limit: int) -> str:
    if not isinstance(word, str):
        return word.text
    return shlex.quote(word if len(word) <= limit else word[: limit - 1] + "…")


def _given(variable: str, lists: Sequence[Shell]) -> list[tuple[CommandGlob, ShellRule]]:
    return [(glob, rule) for rules in lists for glob, rule in rules._patterns if variable in rule.env]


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
