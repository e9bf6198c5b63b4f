"""Globs over one word of a command, which may not be known until the command runs."""

import re
from functools import cached_property

from planchain_schemas.effects import Unknown, Word

from ._patterns import ONE, Char, Matcher, Pattern, head, literal, matcher, rewrite, spellings, tail

GAP = "\0"  # no word can hold it
WORD_CHAR = Char(GAP)

_FEW_SPELLINGS = 64
_NOT_OF_A_NAME = re.compile("--|[ :+]")


class WordGlob:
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

    @cached_property
    def is_flag(self) -> bool:
        return all(head(spelling).startswith("-") and literal(spelling) != "-" for spelling in self.spellings)

    @cached_property
    def may_be_flag(self) -> bool:
        return any(head(spelling)[:1] in ("", "-") for spelling in self.spellings)


def _is_anything(word: Unknown) -> bool:
    """A word that splits has a prefix or a suffix only if it becomes one word or more, each of which has it."""
    return word.splits and not word.prefix and not word.suffix


def _could_become(word: Unknown, pattern: Pattern) -> bool:
    if (text := literal(pattern)) is not None:
        return text.startswith(word.prefix) and text[len(word.prefix) :].endswith(word.suffix)
    if word.is_default and any(isinstance(node, str) and _NOT_OF_A_NAME.search(node) for node in pattern):
        return False  # `*--force*` and `+*` are about what is written
    start, end = head(pattern), tail(pattern)
    starts_alike = start.startswith(word.prefix) or word.prefix.startswith(start)
    return starts_alike and (end.endswith(word.suffix) or word.suffix.endswith(end))
