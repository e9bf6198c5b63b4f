"""The places on this disk where a plan's patterns lead. Everywhere else, a path is treated as its folder is."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from planchain._effects.worktrees import upwards
from planchain_verifier.rules import Access

from .provided import is_within

Segment = str | Callable[[str], bool]


class Places(NamedTuple):
    paths: set[str]  # that a pattern names; they need not exist
    trees: set[str]  # folders beneath which any name may differ, so they must be listed


class Patterns:
    def __init__(self, access: Access, home: str) -> None:
        self._patterns, self._home = list(dict.fromkeys(access.patterns())), home
        self._workspace, self._worktrees = access.lineage.root.workspace, access.worktrees

    def places(self) -> Places:
        reached = [(pattern, list(_follow("/", pattern.route.start))) for pattern in self._patterns]
        tops = {self._workspace, *(it.path for it in self._worktrees if it.granted)}
        granted = tops.union(*(paths for pattern, paths in reached if pattern.role == "allow"))
        places = Places(granted.union(*(paths for _, paths in reached)), tops)
        anchors = {self._home, *granted, *upwards(self._workspace)}
        for (route, role), paths in reached:
            if role == "protect" and route.rest and not route.start:  # these could be anywhere at all
                places.paths.update(path for anchor in anchors for path in _follow(anchor, route.rest))
            elif route.rest or role == "step":
                places.trees.update(tree for path in paths for tree in _shared(path, granted))
        trees = {tree for tree in places.trees if os.path.isdir(tree) and os.path.realpath(tree) == tree}
        return places._replace(trees={tree for tree in trees if trees.isdisjoint([*upwards(tree), "/"][1:])})


def _shared(folder: str, granted: Iterable[str]) -> Iterator[str]:
    for other in granted:
        if is_within(folder, other):
            yield folder
        elif is_within(other, folder):
            yield other


def _follow(path: str, segments: Sequence[Segment]) -> Iterator[str]:
    if not segments:
        yield path
        return
    names: Iterable[str] = ()
    if isinstance(first := segments[0], str):
        names = [first]
    else:
        with suppress(OSError):
            names = filter(first, os.listdir(path))
        yield path  # whether a new name in it would match is for the verifier to say
    for name in names:
        yield from _follow(os.path.join(path, name), segments[1:])
