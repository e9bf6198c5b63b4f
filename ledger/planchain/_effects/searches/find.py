"""Which names the expression of `find` may hand to one of its actions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .filters import EVERYTHING, AllNames, Entries, Filter
from .wildcards import UNKNOWN, Wildcard

Term = tuple[str, str | None]  # a test, action or operator, with its value if it has one and that is known

_MAX_TERMS = 100
_BY_NAME = ("-name", "-iname")
_BY_PATH = ("-path", "-ipath", "-wholename", "-iwholename")
_ALWAYS = ("-true", "-print", "-print0", "-prune", "-maxdepth", "-mindepth", "-depth", "-xdev", "-mount")
_OPERATORS = {"-or": "-o", "-and": "-a", "-not": "!"}


class _Node(NamedTuple):
    flag: str
    place: int = -1  # among the terms
    value: "str | Wildcard | None" = None
    operands: "tuple[_Node, ...]" = ()


class _Outcome(NamedTuple):
    """The names for which a part of the expression may be true, and may be false."""

    true: set[str]
    false: set[str]


@dataclass(frozen=True)
class Expression(Filter):
    tree: _Node
    action: int
    root: str  # as written
    depth: int | None
    prunes: bool
    whole_folders: bool = False  # the action also uses all that is in a folder that it is given

    def take(self, prefix: str, entries: Entries) -> list[str]:
        kinds = (("f", entries.files), ("d", entries.folders), ("l", entries.links))
        return [name for kind, names in kinds if names for name in self._trial(prefix, kind, names).given]

    def inside(self, prefix: str, folder: str) -> Filter | None:
        trial = self._trial(prefix, "d", [folder])
        if trial.given and self.whole_folders:
            return EVERYTHING
        is_last = self.depth is not None and prefix.count("/") + 1 >= self.depth
        return None if is_last or (trial.pruned and self.prunes) else self

    def for_action(self, *, whole_folders: bool) -> Filter:
        """The starting folder is itself tested first."""
        name = self.root.rstrip("/").rpartition("/")[2]
        trial = _Trial(self.action, self.root.removesuffix(name), "d")
        trial.run(self.tree, {name, name + "/", ""} if self.root.endswith("/") else {name}, sure=set())
        if whole_folders and trial.given:
            return AllNames()
        return replace(self, whole_folders=whole_folders)

    def _trial(self, prefix: str, kind: str, names: list[str]) -> "_Trial":
        trial = _Trial(self.action, f"{self.root.removesuffix('/')}/{prefix}", kind)
        trial.run(self.tree, set(names), sure=set(names))
        return trial


class _Trial:
    """Evaluates the expression for names of one kind in one folder. A test of anything else may go either way."""

    def __init__(self, action: int, folder: str, kind: str) -> None:
        self._action, self._folder, self._kind = action, folder, kind
        self.given: set[str] = set()  # may reach the action
        self.pruned: set[str] = set()  # must reach a `-prune`

    def run(self, node: _Node, names: set[str], *, sure: set[str]) -> _Outcome:
        """`names` may get this far, and those that are `sure` must."""
        if node.flag == "!":
            return _Outcome(*reversed(self.run(node.operands[0], names, sure=sure)))
        if node.flag in ("-a", "-o"):
            ended: set[str] = set()
            for operand in node.operands:
                true, false = self.run(operand, names, sure=sure)
                names, stops = (true, false) if node.flag == "-a" else (false, true)
                sure = sure - stops
                ended |= stops
            return _Outcome(names, ended) if node.flag == "-a" else _Outcome(ended, names)
        if node.place == self._action:
            self.given |= names
        elif node.flag == "-prune":
            self.pruned |= sure
        return self._test(node, names)

    def _test(self, node: _Node, names: set[str]) -> _Outcome:
        if isinstance(node.value, Wildcard):
            start = self._folder if node.flag in _BY_PATH else ""
            paths = [start + name for name in names]
            may, must = (
                {path[len(start) :] for path in node.value.fitting(paths, in_doubt=doubt)} for doubt in (True, False)
            )
            return _Outcome(may, names - must)
        if node.flag == "-type" and node.value in ("f", "d", "l"):
            if node.value != self._kind:
                return _Outcome(set(), names)
            return _Outcome(names, names if self._kind == "f" else set())  # it may be a socket or a device
        return _Outcome(names, set() if node.flag in _ALWAYS else names)


def find_filter(terms: Sequence[Term], action: int, root: str) -> Expression | None:
    """For the action that is `terms[action]`. None if the expression is not understood."""
    flags = [flag for flag, _ in terms]
    if len(terms) > _MAX_TERMS or "," in flags or "//" in root:
        return None
    if root.endswith("/"):  # BSD find then puts two slashes in each path
        terms = [(flag, None if flag in _BY_PATH else value) for flag, value in terms]
    waiting = [_leaf(place, *term) for place, term in reversed(list(enumerate(terms)))]
    try:
        tree = _either(waiting)
    except IndexError:
        return None
    depth = dict(terms).get("-maxdepth") or ""
    # Folders come last under `-depth` and `-delete`, and the first levels are not tested under `-mindepth`.
    prunes = not {"-depth", "-delete", "-mindepth"}.intersection(flags)
    limit = int(depth) if re.fullmatch(r"[0-9]{1,4}", depth) else None
    return None if waiting else Expression(tree, action, root, limit, prunes)


def _leaf(place: int, flag: str, value: str | None) -> _Node:
    if flag in (*_BY_NAME, *_BY_PATH):
        return _Node(flag, place, UNKNOWN if value is None else Wildcard((value,), any_case=flag.startswith("-i")))
    return _Node(_OPERATORS.get(flag, flag), place, value)


def _either(waiting: list[_Node]) -> _Node:
    operands = [_both(waiting)]
    while waiting and waiting[-1].flag == "-o":
        waiting.pop()
        operands.append(_both(waiting))
    return _Node("-o", operands=tuple(operands))


def _both(waiting: list[_Node]) -> _Node:
    operands = [_single(waiting)]
    while waiting and waiting[-1].flag not in ("-o", ")"):
        if waiting[-1].flag == "-a":
            waiting.pop()
        operands.append(_single(waiting))
    return _Node("-a", operands=tuple(operands))


def _single(waiting: list[_Node]) -> _Node:
    """Raises `IndexError` where an operand is missing."""
    node = waiting.pop()
    if node.flag == "!":
        return _Node("!", operands=(_single(waiting),))
    if node.flag == "(":
        node = _either(waiting)
        waiting.pop()
    elif node.flag in ("-o", "-a", ")"):
        raise IndexError
    return node
