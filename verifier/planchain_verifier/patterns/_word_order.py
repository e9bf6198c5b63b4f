"""Holds a restriction against a command with no recorded meaning, as in rules version 1: by the order of its words."""

import re
from collections.abc import Iterable, Sequence

from planchain_schemas.effects import Word

from .._versions import RulesVersion
from ._patterns import head
from ._shell_words import WordGlob

_PLANCHAIN = re.compile(r"(-[A-Za-z]*m|.*/bin/)?planchain([.@=\[].*)?", re.DOTALL)


class WordOrder:
    def __init__(self, written: Sequence[str], globs: Sequence[WordGlob], version: RulesVersion) -> None:
        self._globs, self._version = globs, version
        self._levels = 2 if version.command_groups.fullmatch(" ".join(written[:2])) else 1
        self._is_planchain = tuple(written[:1]) == ("planchain",)

    def may_be_launched_by(self, program: str) -> bool:
        return self._is_planchain and self._is_among(self._version.launchers, program)

    def launched_in(self, words: Iterable[Word]) -> bool:
        rest = iter(words)
        is_started = any(isinstance(word, str) and _PLANCHAIN.fullmatch(word) for word in rest)
        return is_started and self.found_in(rest, "planchain")

    def found_in(self, words: Iterable[Word], program: str) -> bool:
        """Whether the pattern's other words might be among these, in order."""
        levels = self._levels if self._is_among(self._version.subcommand_programs, program) else 0
        wanted = 1
        given = 0  # subcommands so far: plain words that cannot be the value of a flag
        after_flag = False
        for word in words:
            if wanted == len(self._globs):
                break
            if isinstance(word, str):
                wanted += self._globs[wanted].matches(word)
                given += not after_flag and self._is_among(self._version.subcommand, word)
            elif wanted > min(given, levels) or not self._is_subcommand(self._globs[wanted]):
                last = len(self._globs) if word.splits else wanted + 1
                while wanted < last and self._globs[wanted].loose(word):
                    wanted += 1
            after_flag = _may_take_value(word)
        return wanted == len(self._globs)

    def _is_subcommand(self, glob: WordGlob) -> bool:
        return all(self._is_among(self._version.subcommand, head(spelling)) for spelling in glob.spellings)

    def _is_among(self, names: re.Pattern[str], word: str) -> bool:
        return names.fullmatch(self._version.unicode.classified(word)) is not None


def _may_take_value(word: Word) -> bool:
    if isinstance(word, str):
        return word.startswith("-") and "=" not in word and word != "--no-pager"
    return word.prefix[:1] in ("", "-") and "=" not in word.prefix
