"""Patterns over one command of a shell line."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

from planchain_schemas.effects import ShellEffect, Unknown, Word
from planchain_schemas.errors import Malformed

from .._versions import RulesVersion
from ._globs import parse_glob
from ._patterns import ONE, Char, Matcher, Pattern, head, joined, literal, matcher, respell, rewrite, spellings, tail

GAP = "\0"  # no word can hold it
WORD_CHAR = Char(GAP)

_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")
_FEW_SPELLINGS = 64
_PLANCHAIN = re.compile(r"(-[A-Za-z]*m|.*/bin/)?planchain([.@=\[].*)?", re.DOTALL)


class _WordGlob:
    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self.matches = matcher(pattern)

    def strict(self, word: Word) -> bool:
        if isinstance(word, str):
            return self.matches(word)
        return not _is_anything(word) and self._absorbs(word.prefix + GAP + word.suffix)

    def loose(self, word: Word) -> bool:
        if isinstance(word, str):
            return self.matches(word)
        return any(_could_become(word, spelling) for spelling in self.spellings)

    @cached_property
    def _absorbs(self) -> Matcher:
        """Only a star can match the gap, and that star would match anything in its place."""
        return matcher(rewrite(self.pattern, lambda node: WORD_CHAR if node is ONE else node))

    @cached_property
    def spellings(self) -> list[Pattern]:
        return spellings(self.pattern, _FEW_SPELLINGS) or [self.pattern]


def _is_anything(word: Unknown) -> bool:
    """A word that splits has a prefix or a suffix only if it becomes one word or more, each of which has it."""
    return word.splits and not word.prefix and not word.suffix


def _splits(word: Word) -> bool:
    return not isinstance(word, str) and word.splits


def _may_take_value(word: Word) -> bool:
    if isinstance(word, str):
        return word.startswith("-") and "=" not in word and word != "--no-pager"
    return word.prefix[:1] in ("", "-") and "=" not in word.prefix


def _could_become(word: Unknown, pattern: Pattern) -> bool:
    if (text := literal(pattern)) is not None:
        return text.startswith(word.prefix) and text[len(word.prefix) :].endswith(word.suffix)
    start, end = head(pattern), tail(pattern)
    starts_alike = start.startswith(word.prefix) or word.prefix.startswith(start)
    return starts_alike and (end.endswith(word.suffix) or word.suffix.endswith(end))


class CommandGlob:
    def __init__(self, words: tuple[str, ...], exact: bool, version: RulesVersion) -> None:
        self.source, self._version = (words, exact), version
        self.assignments: dict[str, _WordGlob] = {}  # by `NAME=`; they may come in any order
        self.words: list[_WordGlob] = []
        for word in words:
            if GAP in word:
                raise Malformed("a shell pattern cannot hold a NUL character")
            if self.words or not (name := _ASSIGNMENT.match(word)):
                self.words.append(_WordGlob(parse_glob(word)))
            elif name[0] in self.assignments:
                raise Malformed(f"a shell pattern names `{name[0]}` twice")
            else:
                self.assignments[name[0]] = _WordGlob(parse_glob(word))
        self.exact = exact or not self.words  # or else `CI=1` alone would allow every program
        command = words[len(self.assignments) :]
        self._levels = 2 if version.command_groups.fullmatch(" ".join(command[:2])) else 1
        self._is_planchain = command[:1] == ("planchain",)

    def strict(self, effect: ShellEffect) -> bool:
        words = effect.words
        if len(words) < len(self.words) or (self.exact and len(words) > len(self.words)):
            return False
        for glob, word in zip(self.words, words, strict=False):
            # Several words in place of one would shift those that follow.
            if not glob.strict(word) or (_splits(word) and (self.exact or glob is not self.words[-1])):
                return False
        return not (effect.assignments or self.assignments) or self._names_all(effect.assignments)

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
            if not any(map(glob.loose, effect.assignments)):
                return False
        if not self.words:
            return True
        if not effect.words:
            return False
        program = effect.words[0]
        if isinstance(program, Unknown):
            return program.splits or self._found_in(effect.words[1:], "")
        name = self._version.unicode.lower(program).rpartition("/")[2]
        if self._is_planchain and self._is_among(self._version.launchers, name):
            rest = iter(effect.words[1:])
            is_started = any(isinstance(word, str) and _PLANCHAIN.fullmatch(word) for word in rest)
            return is_started and self._found_in(rest, "planchain")
        return self._might_be_program(program) and self._found_in(effect.words[1:], name)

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

    def _found_in(self, words: Iterable[Word], program: str) -> bool:
        """Whether the pattern's other words might be among these, in order."""
        levels = self._levels if self._is_among(self._version.subcommand_programs, program) else 0
        wanted = 1
        given = 0  # subcommands so far: plain words that cannot be the value of a flag
        after_flag = False
        for word in words:
            if wanted == len(self.words):
                break
            if isinstance(word, str):
                wanted += self.words[wanted].matches(word)
                given += not after_flag and self._is_among(self._version.subcommand, word)
            elif wanted > min(given, levels) or not self._is_subcommand(self.words[wanted]):
                last = len(self.words) if word.splits else wanted + 1
                while wanted < last and self.words[wanted].loose(word):
                    wanted += 1
            after_flag = _may_take_value(word)
        return wanted == len(self.words)

    def _is_subcommand(self, glob: _WordGlob) -> bool:
        return all(self._is_among(self._version.subcommand, head(spelling)) for spelling in glob.spellings)

    def _is_among(self, names: re.Pattern[str], word: str) -> bool:
        return names.fullmatch(self._version.unicode.classified(word)) is not None


command_glob = lru_cache(maxsize=4096)(CommandGlob)
