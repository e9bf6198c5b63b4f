"""One comparison of a child's rules with an ancestor's: what all kinds of effect share in looking for a widening."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from ._search import NOTHING, Atom, Claim, Claims, Formula, Problem, sides
from ._work import Work

_Glob = TypeVar("_Glob")
Find: TypeAlias = Callable[[list[Atom], list[Atom], Work], Any]  # an effect inside all of some and outside the others


class Comparison:
    def __init__(self, workspace: str, work: Work) -> None:
        self.workspace, self.work = workspace, work
        self.doubt: str | None = None  # why a rule could not be decided
        self._last_cover = 0

    def covered(self, inner: _Glob, outers: Sequence[_Glob], covers: Callable[[_Glob, _Glob], bool]) -> bool:
        """Whether one outer pattern plainly covers the inner one, which spares a search."""
        # A child tends to keep its parent's order, so look first where the last rule was found.
        for step in range(len(outers)):
            place = (self._last_cover + step) % len(outers)
            self.work.spend(2)
            if covers(inner, outers[place]):
                self._last_cover = place
                return True
        return False

    def search(self, find: Find, inside: Atom, escapes: list[Formula]) -> Any:
        """An effect that is inside the child's pattern and meets every escape, or `NOTHING`."""
        return _Effects(find, self.work).solve([Claim(inside, True)], escapes)


class _Effects(Problem[Formula]):
    """Here a requirement is already a formula."""

    def __init__(self, find: Find, work: Work) -> None:
        super().__init__(work)
        self.find = find

    def guess(self, claims: Claims) -> Any:
        return NOTHING if (found := self.find(*sides(claims), self.work)) is None else found

    def is_true(self, atom: Any, witness: Any) -> bool:
        return bool(atom.contains(witness))

    def meets(self, requirement: Formula, witness: Any) -> bool:
        return self.repairs(requirement, lambda claim: claim.atom.contains(witness) == claim.wanted) is None

    def formula(self, requirement: Formula) -> Formula:
        return requirement
