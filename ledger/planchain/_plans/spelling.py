"""Which names are one slip apart."""

import re
from collections import defaultdict

from planchain_schemas.limits import MAX_NAME
from planchain_verifier.patterns import literal, parse_glob, spellings

TRUSTED = 0  # the rank of a name that is real, listed under `tools`, allowed, or in an earlier plan
_MOST_NAMES = 256  # that braces are spelled out into


def is_slip(written: str, meant: str) -> bool:
    """Whether they differ only in case and punctuation, or by one letter that is added, lost, changed or swapped."""
    first, second = sorted((_folded(written), _folded(meant)), key=len)
    if first == second:
        return written != meant and bool(first)
    if re.sub(r"\d|[gs](?=et)", "", first) == re.sub(r"\d|[gs](?=et)", "", second):
        return False  # `v1` and `v2` are meant to differ, and so are `get` and `set`
    same = next((place for place, char in enumerate(first) if char != second[place]), len(first))
    short, long = first[same:], second[same:]
    if len(short) == len(long) and short == long[1:2] + long[:1] + long[2:]:
        return len(second) > 2
    return len(second) > 3 and long[1:] == (short if len(short) < len(long) else short[1:])


def spelled(tools: str) -> list[str | None]:
    """The names that a glob lists. None stands for a part that has a wildcard."""
    return [literal(spelling) for spelling in spellings(parse_glob(tools), _MOST_NAMES) or ()] or [None]


class Ranked:
    """Two names that are one slip apart are equal once each has lost at most one letter, so no pairs are compared."""

    def __init__(self) -> None:
        self.ranks: dict[str, int] = {}
        self._alike: dict[str, list[str]] = defaultdict(list)

    def add(self, name: str, rank: int) -> None:
        if name not in self.ranks and len(name) <= MAX_NAME:
            for key in _shortenings(name) | {_folded(_unprefixed(name))}:
                self._alike[key].append(name)
        self.ranks[name] = min(rank, self.ranks.get(name, rank))

    def near(self, name: str) -> list[str]:
        alike = {other for key in _shortenings(name[:MAX_NAME]) for other in self._alike.get(key, ())} - {name}
        found = (other for other in alike if is_slip(name, other) or name == _unprefixed(other))
        return sorted(found, key=lambda other: (self.ranks[other], other))

    def better(self, name: str) -> list[str]:
        rank = self.ranks[name]
        return [other for other in self.near(name) if self.ranks[other] < rank] if rank != TRUSTED else []


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _shortenings(name: str) -> set[str]:
    folded = _folded(name)
    return {folded[:place] + folded[place + 1 :] for place in range(len(folded) + 1)}


def _unprefixed(name: str) -> str:
    """Coding agents call a server's tool `mcp__SERVER__TOOL`."""
    return name.rpartition("__")[2] if name.startswith("mcp__") else name
