"""Find a text that some patterns match and others do not, by walking the product of their automata."""

import string
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, product
from typing import TypeAlias

from ..patterns._patterns import STAR, Char, Choice, Matcher, Pattern, Repeat, head, matcher
from ._search import Atom
from ._work import Work

_END = 0  # the position after a whole pattern
_READABLE = string.ascii_lowercase + string.digits + string.ascii_uppercase + "-_"
_UNLISTED = 0x4E00  # from here on, characters that no `Char` lists

_Positions: TypeAlias = frozenset[int]


def language(source: object, pattern: Pattern, matches: Matcher | None = None) -> Atom:
    return Atom("language", source, pattern, matches or matcher(pattern))


def find_text(inside: Sequence[Atom], outside: Sequence[Atom], work: Work, valid: Atom | None = None) -> str | None:
    """A readable text in all of `inside`, in `valid` and in none of `outside`. None if there is no such text."""
    required = [*inside, valid] if valid else inside
    for text in _typical_texts(inside[0].data if inside else (STAR,)):
        work.spend((2 + len(text) // 64) * (1 + len(required) + len(outside)))
        if all(atom.contains(text) for atom in required) and not any(atom.contains(text) for atom in outside):
            return text
    excluded = [atom.data for atom in outside]
    found = shortest([atom.data for atom in inside], excluded, work)
    if found is None or valid is None or valid.contains(found):
        return found
    return shortest([atom.data for atom in required], excluded, work)


def _typical_texts(pattern: Pattern) -> Iterator[str]:
    return iter(dict.fromkeys(_typical(pattern, letter, times) for letter, times in (("a", 1), ("x", 1), ("a", 2))))


def _typical(pattern: Pattern, letter: str, times: int) -> str:
    parts = []
    for node in pattern:
        if isinstance(node, str):
            parts.append(node)
        elif isinstance(node, Char):
            parts.append(node.listed[0] if node.only else letter)
        elif isinstance(node, Repeat):
            parts.append(_typical(node.body, letter, 1) * times)
        else:
            parts.append(_typical(node.options[1 - times], letter, times))
    return "".join(parts)


def shortest(inside: Sequence[Pattern], outside: Sequence[Pattern], work: Work) -> str | None:
    patterns = [*(inside or [(STAR,)]), *outside]
    shared = _shared_start([head(pattern) for pattern in patterns])
    if shared:
        patterns = [(head(pattern)[len(shared) :], *pattern[1:]) for pattern in patterns]
    automaton = _Automaton(work)
    starts = [automaton.add(pattern, frozenset([_END])) for pattern in patterns]
    split = len(patterns) - len(outside)
    rest = automaton.walk(starts[:split], frozenset().union(*starts[split:]))
    return None if rest is None else shared + rest


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    return next((first[:index] for index, char in enumerate(first) if char != last[index]), first)


class _Automaton:
    """A position automaton: each state is a character of a pattern that is about to be read."""

    def __init__(self, work: Work) -> None:
        self.work = work
        self.reads: list[str | Char] = [""]
        self.follow: list[_Positions] = [frozenset()]
        self._alike: dict[tuple[frozenset[Char], frozenset[Char]], list[list[str]]] = {}

    def add(self, pattern: Pattern, after: _Positions) -> _Positions:
        """Add the pattern's positions, and return those at which it can start."""
        for node in reversed(pattern):
            self.work.spend(1 + len(after) // 4 + (2 * len(node) if isinstance(node, str) else 0))
            if isinstance(node, Choice):
                after = frozenset().union(*(self.add(option, after) for option in node.options))
            elif isinstance(node, Repeat):
                again = -len(self.reads)  # stands for the start of the body, which is not known yet
                after |= self.add(node.body, frozenset([again]))
                for position in range(-again, len(self.reads)):
                    if again in self.follow[position]:
                        self.follow[position] = self.follow[position] - {again} | after
            else:
                for char in reversed(node) if isinstance(node, str) else [node]:
                    self.reads.append(char)
                    self.follow.append(after)
                    after = frozenset([len(self.reads) - 1])
        return after

    def walk(self, inside: list[_Positions], outside: _Positions) -> str | None:
        """Search breadth first, following one run of each pattern inside, and all runs of those outside."""
        seen: dict[tuple[int, ...], list[_Positions]] = {}
        trail: list[tuple[int, str]] = []  # for each state reached: the one before it, and the character between
        queue: deque[tuple[tuple[int, ...], _Positions, int]] = deque()

        def reach(choices: list[_Positions], others: _Positions, before: int, char: str) -> None:
            for ours in product(*map(sorted, choices)):
                earlier = seen.setdefault(ours, [])
                self.work.spend(3 + len(earlier) * (1 + len(others) // 32) // 4)
                # Having fewer runs to escape from is never worse, so a state with more of them can be dropped.
                if not any(fewer <= others for fewer in earlier):
                    earlier.append(others)
                    queue.append((ours, others, len(trail)))
                    trail.append((before, char))

        reach(inside, outside, -1, "")
        while queue:
            ours, others, state = queue.popleft()
            if _END not in ours:
                for char in self._worth_reading(ours, others):
                    self.work.spend(6 + len(others))
                    moved = [self.follow[position] for position in others if _reads(self.reads[position], char)]
                    self.work.spend(sum(map(len, moved)) // 16)
                    reach([self.follow[position] for position in ours], frozenset().union(*moved), state, char)
            elif not any(ours) and _END not in others:
                chars = []
                while state >= 0:
                    state, char = trail[state]
                    chars.append(char)
                return "".join(reversed(chars))
        return None

    def _worth_reading(self, ours: tuple[int, ...], others: _Positions) -> list[str]:
        """One character of each sort. One that no pattern outside spells out escapes at least as many of them."""
        tests = [self.reads[position] for position in ours]
        for test in tests:
            if isinstance(test, str):
                return [test] if all(_reads(other, test) for other in tests) else []
        theirs = [self.reads[position] for position in others]
        spelled = {test for test in theirs if isinstance(test, str)}
        chars = []
        for alike in self._sorts(_classes(tests), _classes(theirs)):
            if fresh := next((char for char in alike if char not in spelled), None):
                chars.append(fresh)
            elif chr(_UNLISTED) in alike:
                chars.append(next(char for char in map(chr, count(_UNLISTED)) if char not in spelled))
            else:
                chars += alike
        return chars

    def _sorts(self, ours: frozenset[Char], theirs: frozenset[Char]) -> list[list[str]]:
        """The characters that all our classes admit, grouped by which of theirs do."""
        if (ours, theirs) not in self._alike:
            listed = sorted("".join(test.listed for test in ours | theirs))
            self.work.spend(40 + len(listed))
            sorts: dict[tuple[bool, ...], list[str]] = {}
            for char in dict.fromkeys([*_READABLE, *listed, chr(_UNLISTED)]):
                if all(_reads(test, char) for test in ours):
                    sorts.setdefault(tuple(_reads(test, char) for test in theirs), []).append(char)
            self._alike[ours, theirs] = list(sorts.values())
        return self._alike[ours, theirs]


def _classes(tests: list[str | Char]) -> frozenset[Char]:
    return frozenset(test for test in tests if isinstance(test, Char))


def _reads(test: str | Char, char: str) -> bool:
    return test == char if isinstance(test, str) else (char in test.listed) == test.only
