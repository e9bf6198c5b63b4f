"""The one search behind every proof: find something that meets all requirements, or show that nothing does.

It guesses from the claims made so far, and asks the real matcher which requirement the guess breaks. Each way to
repair that requirement adds a claim and starts a branch. So only rules that bear on the answer are ever compared, and
whatever is found has been checked by the code that judges calls.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from ._work import Undecided, Work

NOTHING: Any = object()  # no witness exists. None would not do: it is the witness for an absent value

_Requirement = TypeVar("_Requirement")


class Claim(NamedTuple):
    atom: Any  # hashable; what it is depends on the problem
    wanted: bool

    def opposite(self) -> "Claim":
        return Claim(self.atom, not self.wanted)


class Group(NamedTuple):
    every: bool  # or else at least one
    parts: "list[Formula]"


Formula: TypeAlias = bool | Claim | Group
Claims: TypeAlias = tuple[Claim, ...]


def group(every: bool, parts: Iterable[Formula]) -> Formula:
    kept = []
    for part in parts:
        if part is (not every):
            return part
        if part is not every:
            kept.append(part)
    return every if not kept else kept[0] if len(kept) == 1 else Group(every, kept)


class Problem(ABC, Generic[_Requirement]):
    # Whether each branch should exclude the ones before it. Without that, a grid of maps has exponentially many.
    disjoint = False

    def __init__(self, work: Work) -> None:
        self.work = work

    @abstractmethod
    def guess(self, claims: Claims) -> Any:
        """Something of which all the claims hold, or NOTHING if there is none. May raise `Undecided`."""

    @abstractmethod
    def is_true(self, atom: Any, witness: Any) -> bool: ...

    @abstractmethod
    def meets(self, requirement: _Requirement, witness: Any) -> bool: ...

    @abstractmethod
    def formula(self, requirement: _Requirement) -> Formula: ...

    def solve(self, given: Sequence[_Requirement], others: Sequence[_Requirement]) -> Any:
        """A witness of all the requirements, or NOTHING. The first guess is made from those that are `given`."""
        start = group(True, map(self.formula, given))
        if start is False:
            return NOTHING
        requirements = [*given, *others]
        doubt: Undecided | None = None
        branches = [tuple(dict.fromkeys(_forced(start)))]
        while branches:
            claims = branches.pop()
            try:
                witness = self._guess(claims)
                if witness is NOTHING:
                    continue
                repairs = self._repairs_of(witness, requirements)
                if repairs is None:
                    return witness
            except Undecided as undecided:
                # With no witness, all that is left is to show that the branch is empty. After one doubt it is too late.
                repairs = None if doubt else self._fewest_repairs(claims, requirements)
                if repairs is None:
                    doubt = doubt or undecided
                    continue
            self.work.spend(len(repairs) * (len(claims) + self.disjoint * len(repairs)) // 8)
            for index in reversed(range(len(repairs))):
                earlier = [repair[0].opposite() for repair in repairs[: index * self.disjoint] if len(repair) == 1]
                branches.append(tuple(dict.fromkeys((*claims, *earlier, *repairs[index]))))
        if doubt:
            raise doubt
        return NOTHING

    def _guess(self, claims: Claims) -> Any:
        self.work.spend(8 + 2 * len(claims))
        if len({claim.atom for claim in claims}) < len(claims):
            return NOTHING  # something is claimed both ways
        return self.guess(claims)

    def _repairs_of(self, witness: Any, requirements: list[_Requirement]) -> list[Claims] | None:
        for requirement in requirements:
            self.work.spend(1)
            if not self.meets(requirement, witness):
                formula = self.formula(requirement)
                repairs = self.repairs(formula, lambda claim: self.is_true(claim.atom, witness) == claim.wanted)
                if repairs is None:
                    raise Undecided("the patterns could not be compared. Repeat the parent's, or use `inherit`")
                return repairs
        return None

    def _fewest_repairs(self, claims: Claims, requirements: list[_Requirement]) -> list[Claims] | None:
        fewest = None
        made = set(claims)
        for requirement in requirements:
            repairs = self.repairs(self.formula(requirement), made.__contains__)
            if repairs is not None:
                possible = [repair for repair in repairs if self._might_hold(tuple(dict.fromkeys(claims + repair)))]
                if not possible:
                    return possible
                fewest = min(fewest or possible, possible, key=len)
        return fewest

    def _might_hold(self, claims: Claims) -> bool:
        try:
            return self._guess(claims) is not NOTHING
        except Undecided:
            return True

    def repairs(self, formula: Formula, holds: Callable[[Claim], bool]) -> list[Claims] | None:
        """None if the formula holds. Otherwise sets of claims that do not, one of which must if the formula is to."""
        if isinstance(formula, bool):
            return None if formula else []
        self.work.spend(1)
        if isinstance(formula, Claim):
            return None if holds(formula) else [(formula,)]
        options: list[Claims] = []
        for part in formula.parts:
            repairs = self.repairs(part, holds)
            if formula.every == (repairs is not None):
                return repairs
            if repairs:
                # To choose an option is to claim all that it says, or a later repair could take the choice back.
                forced = _forced(part) if isinstance(part, Group) else ()
                self.work.spend(len(forced) * len(repairs))
                options += [(*repair, *forced) for repair in repairs]
        return None if formula.every else options


def _forced(formula: Formula) -> list[Claim]:
    if isinstance(formula, Group):
        return [claim for part in formula.parts for claim in _forced(part)] if formula.every else []
    return [formula] if isinstance(formula, Claim) else []


class Atom:
    """A set of texts or effects. Atoms with one key are the same set, whichever plan they came from."""

    __slots__ = ("contains", "data", "key", "kind")

    def __init__(self, kind: str, source: object, data: Any, contains: Callable[[Any], bool]) -> None:
        self.kind, self.key, self.data, self.contains = kind, (kind, source), data, contains

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


def sides(claims: Iterable[Claim]) -> tuple[list[Atom], list[Atom]]:
    """The atoms that a witness must be inside, and outside."""
    inside: list[Atom] = []
    outside: list[Atom] = []
    for claim in claims:
        (inside if claim.wanted else outside).append(claim.atom)
    return inside, outside
