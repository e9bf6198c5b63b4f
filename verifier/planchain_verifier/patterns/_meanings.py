"""Holds a restriction against what a command means. Nothing here knows any program: the ledger records the meaning.

A pattern's flags may stand anywhere, by any of their names. Its other words must come in order.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from planchain_schemas.effects import CommandArgument, Meaning, Unknown, Word

from ._patterns import Pattern, head, joined, literal, tail
from ._shell_words import WordGlob

_SUBCOMMAND = re.compile(r"[A-Za-z][A-Za-z0-9_:-]*")
_CLUSTER = re.compile(r"-[A-Za-z0-9]{1,32}")


def might_mean(globs: Sequence[WordGlob], meaning: Meaning) -> bool:
    """`globs` are the pattern's words after the program."""
    values = [argument.value for argument in meaning.arguments if argument.value is not None]
    for subcommand in meaning.subcommands or [()]:
        words = [*subcommand, *values]
        # For each word of the pattern, the places in `words` from which it may be looked for.
        places: list[set[int]] = [{0}, *(set() for _ in globs)]
        for index, glob in enumerate(globs):
            for length in _as_flag(globs, index, meaning.arguments) if places[index] and glob.may_be_flag else ():
                places[index + length] |= places[index]
            for start in () if glob.is_flag else places[index]:
                places[index + 1].update(_after_word(glob, words, start, len(subcommand), meaning.namesakes))
        if places[-1]:
            return True
    return False


def _after_word(glob: WordGlob, words: list[Word], start: int, levels: int, namesakes: Sequence[str]) -> Iterator[int]:
    """`git stash push` and `git commit "$X"` are not `git push`, but `gh repo delete` is a `gh delete`."""
    asks_for_subcommand = start < levels and all(_SUBCOMMAND.fullmatch(head(spelling)) for spelling in glob.spellings)
    for place in range(start, len(words)):
        word = words[place]
        if asks_for_subcommand and place > start and (isinstance(word, Unknown) or word in namesakes):
            continue
        if start < levels and isinstance(word, Unknown) and word.is_default:
            continue  # only a pattern that names the subcommand speaks of what that leaves out
        if glob.loose(word) or (place >= levels and isinstance(word, str) and _is_same_path(glob, word)):
            yield place if isinstance(word, Unknown) and word.splits else place + 1
            if place + 1 >= levels:
                return


def _is_same_path(glob: WordGlob, word: str) -> bool:
    """`src`, `./src` and `src/` are one operand, whichever of them the pattern has."""
    plain = "/" * word.startswith("/") + "/".join(name for name in word.split("/") if name not in ("", "."))
    return bool(word) and any(
        glob.matches("./" * head(spelling).startswith("./") + (plain or ".") + "/" * tail(spelling).endswith("/"))
        for spelling in glob.spellings
    )


def _as_flag(globs: Sequence[WordGlob], index: int, arguments: Sequence[CommandArgument]) -> set[int]:
    """How many of the pattern's words a flag may account for from here: one, or two with its value."""
    following = globs[index + 1] if index + 1 < len(globs) else None
    lengths: set[int] = set()
    for spelling in globs[index].spellings:
        for letter, rest in _clusters(spelling):
            for argument in arguments:
                lengths.update(_lengths(rest, following, argument))
            if letter is None or not any(any(_lengths(letter, None, argument)) for argument in arguments):
                break
    return lengths


@lru_cache(maxsize=4096)
def _clusters(spelling: Pattern) -> list[tuple[WordGlob | None, WordGlob]]:
    """`-rf` is one flag, or else `-r` and then `-f`. Each item is a first letter, and what is left from there."""
    start = head(spelling)
    letters = found[0][1:] if (found := _CLUSTER.match(start)) else ""
    readings: list[tuple[WordGlob | None, WordGlob]] = []
    for place, letter in enumerate(letters):
        rest = WordGlob(joined(["-", start[1 + place :], *spelling[1:]]))
        readings.append((WordGlob(("-" + letter,)), rest))
    return readings or [(None, WordGlob(spelling))]


def _lengths(glob: WordGlob, following: WordGlob | None, argument: CommandArgument) -> Iterator[int]:
    value, start = argument.value, head(glob.pattern)
    if not argument.names and isinstance(value, Unknown) and start.startswith("-") and glob.loose(value):
        yield 1
    names = list(argument.names)
    if argument.abbreviated and start.startswith(argument.names):
        names.append(start.partition("=")[0])
    for name in names:
        if glob.matches(name):
            if following is not None and value is not None and following.loose(value):
                yield 2
            # In `--namespace prod` the second word is the value, and no operand.
            if following is None or value is None or argument.optional or not start or _has_dash(following):
                yield 1
        elif start.startswith(name) and value is not None:
            joiners = ("=", "") if len(name) == 2 else ("=",)
            if any(glob.loose(_after(name + joiner, value)) for joiner in joiners):
                yield 1
        elif literal(glob.pattern) is None and isinstance(value, str) and glob.matches(f"{name}={value}"):
            yield 1


def _has_dash(glob: WordGlob) -> bool:
    return any(head(spelling).startswith("-") for spelling in glob.spellings)


def _after(start: str, word: Word) -> Word:
    return start + word if isinstance(word, str) else word.model_copy(update={"prefix": start + word.prefix})
