"""Patterns over one command of a shell line."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from planchain_schemas.effects import ShellEffect, Unknown, Word
from planchain_schemas.errors import Malformed

from .._versions import RulesVersion
from ._globs import parse_glob
from ._meanings import might_mean
from ._patterns import Matcher, Pattern, head, joined, matcher, respell, tail
from ._shell_words import GAP, WordGlob
from ._word_order import WordOrder

_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")


class CommandGlob:
    def __init__(self, words: tuple[str, ...], exact: bool, version: RulesVersion) -> None:
        self.source, self._version = (words, exact), version
        self.assignments: dict[str, WordGlob] = {}  # by `NAME=`; they may come in any order
        self.words: list[WordGlob] = []
        for word in words:
            if GAP in word:
                raise Malformed("a shell pattern cannot hold a NUL character")
            if self.words or not (name := _ASSIGNMENT.match(word)):
                self.words.append(WordGlob(parse_glob(word)))
            elif name[0] in self.assignments:
                raise Malformed(f"a shell pattern names `{name[0]}` twice")
            else:
                self.assignments[name[0]] = WordGlob(parse_glob(word))
        self.exact = exact or not self.words  # or else `CI=1` alone would allow every program
        self._order = WordOrder(words[len(self.assignments) :], self.words, version)

    def strict(self, effect: ShellEffect) -> bool:
        """Each form is held against the same set of word lists, so a pattern within another stays within it."""
        if not (self._leads(effect.words) or (effect.plain_words and self._leads(effect.plain_words))):
            return False
        return not (effect.assignments or self.assignments) or self._names_all(effect.assignments)

    def _leads(self, words: Sequence[Word]) -> bool:
        if len(words) < len(self.words) or (self.exact and len(words) > len(self.words)):
            return False
        for glob, word in zip(self.words, words, strict=False):
            # Several words in place of one would shift those that follow.
            if not glob.strict(word) or (_splits(word) and (self.exact or glob is not self.words[-1])):
                return False
        return True

    def _names_all(self, assignments: Sequence[Word]) -> bool:
        seen = set()
        for word in assignments:
            name = _ASSIGNMENT.match(word if isinstance(word, str) else word.prefix)
            if name is None or name[0] not in self.assignments or not self.assignments[name[0]].strict(word):
                return False
            seen.add(name[0])
        return len(seen) == len(assignments) == len(self.assignments)

    def loose(self, effect: ShellEffect) -> bool:
        for glob in self.assignments.values():
            if not any(map(glob.loose, (*effect.assignments, *effect.variables))):
                return False
        if not self.words:
            return True
        if effect.meanings:
            meant = [meaning for meaning in effect.meanings if self.may_be_about(meaning.programs)]
            return any(might_mean(self.words[1:], meaning) or self.strict(effect) for meaning in meant)
        if not effect.words:
            return False
        program = effect.words[0]
        if isinstance(program, Unknown):
            return program.splits or self._order.found_in(effect.words[1:], "")
        name = self._version.unicode.lower(program).rpartition("/")[2]
        if self._order.may_be_launched_by(name):
            return self._order.launched_in(effect.words[1:])
        return self._might_be_program(program) and self._order.found_in(effect.words[1:], name)

    def may_be_about(self, programs: Iterable[str]) -> bool:
        """False only if `loose` is false of every command whose meanings have just these programs."""
        return not self.words or any(map(self._might_be_program, programs))

    def _might_be_program(self, program: str) -> bool:
        folded = self._version.unicode.lower(program)  # some file systems ignore case
        name = folded.rpartition("/")[2]
        return any(matches(name) or matches(folded) for matches in self._programs) or self.words[0].matches(program)

    @cached_property
    def _programs(self) -> list[Matcher]:
        """Other ways to write the program. The base name of `./bin/*` is no help: it would be every program."""
        programs: list[Pattern] = []
        for written in self.words[0].spellings:
            spelling = respell(written, self._version.unicode.lower)
            programs.append(spelling)
            if "/" in tail(spelling):
                programs.append(joined([tail(spelling).rpartition("/")[2]]))
            elif "/" in head(spelling):
                folder = head(spelling).removeprefix("./").removeprefix("/")
                programs.append(joined([*parse_glob("{,*/}"), folder, *spelling[1:]]))
        return [matcher(program) for program in programs]


def _splits(word: Word) -> bool:
    return not isinstance(word, str) and word.splits


command_glob = lru_cache(maxsize=4096)(CommandGlob)
