"""Find an argument value that fits some constraints and not others, trying each type of value in turn."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

from planchain_schemas.values import DIGEST_BYTES

from ..patterns._constraints import ANYTHING, PRESENT, Test
from ._points import numbers_around
from ._search import NOTHING, Claim, Claims, Formula, Problem, group
from ._texts import Texts
from ._work import Undecided, Work


class Goal(NamedTuple):
    test: Test
    strict: bool
    wanted: bool

    def opposite(self) -> "Goal":
        return Goal(self.test, self.strict, not self.wanted)


class Values:
    def __init__(self, workspace: str, work: Work) -> None:
        self.work, self.texts = work, Texts(workspace, work)
        self._found: dict[tuple[tuple[Goal, ...], bool], Any] = {}

    def meets(self, goal: Goal, value: Any) -> bool:
        self.work.spend(goal.test.cost // 4)
        return (goal.test.strict if goal.strict else goal.test.loose)(value, self.texts.call) == goal.wanted

    def find(self, goals: Iterable[Goal], *, lists: bool = True) -> Any:
        """A value (None if absent) that meets every goal, or NOTHING. May raise `Undecided`."""
        key = (tuple(goals), lists)
        if key not in self._found:
            try:
                self._found[key] = self._find(*key)
            except Undecided as undecided:
                self._found[key] = undecided
        if isinstance(found := self._found[key], Undecided):
            raise Undecided(*found.args)
        return found

    def find_map(self, goals: Sequence[Goal]) -> Any:
        return _Maps(self, goals).find()

    def _find(self, goals: tuple[Goal, ...], lists: bool) -> Any:
        self.work.spend(20 + 2 * len(goals))
        newest_first = goals[::-1]
        for goal in goals:
            if goal.strict and goal.wanted and (listed := literals(goal.test)) is not None:
                return self._first(listed, newest_first)
        if (value := self._first([None], newest_first)) is not NOTHING:
            return value
        bounds = [bound for goal in newest_first for bound in self._numbers_in(goal.test)]
        if (value := self._first(numbers_around(bounds), newest_first)) is not NOTHING:
            return value
        doubt = None
        for kind in (_Strings, _Lists, _Maps) if lists else (_Strings, _Maps):
            try:
                if (value := kind(self, goals).find()) is not NOTHING:
                    return value
            except Undecided as undecided:
                doubt = doubt or undecided
        if (value := self._first([True, False], goals)) is not NOTHING:
            return value
        if doubt is None and self._first([bytes(DIGEST_BYTES)], goals) is not NOTHING:
            doubt = Undecided("`any` admits binary data, which the parent does not. Repeat the parent's constraint")
        if doubt:
            raise doubt
        return NOTHING

    def _first(self, candidates: Iterable[Any], goals: Sequence[Goal]) -> Any:
        for value in candidates:
            for goal in goals:
                self.work.spend(2)
                if not self.meets(goal, value):
                    break
            else:
                return value
        return NOTHING

    def _numbers_in(self, test: Test) -> Iterator[int | Decimal]:
        self.work.spend(test.size)
        for part in test.walk():
            if part.kind in ("range", "equals"):
                bounds = part.data if part.kind == "range" else [part.data]
                yield from (bound for bound in bounds if type(bound) in (int, Decimal))


def literals(test: Test) -> list[Any] | None:
    """A list that holds all the values that fit strictly, if the test spells them out."""
    if test.kind == "equals":
        return [test.data]
    if test.kind == "all":
        return next((listed for listed in map(literals, test.parts) if listed is not None), None)
    if test.kind not in ("optional", "any_of"):
        return None
    values: list[Any] = [None] if test.kind == "optional" else []
    for part in test.parts:
        if (listed := literals(part)) is None:
            return None
        values += listed
    return values


class _OneType(Problem[Goal]):
    """Among values of one type, each constraint comes down to a formula over what its keys say of that type."""

    def __init__(self, values: Values, goals: Sequence[Goal]) -> None:
        super().__init__(values.work)
        self.values, self.goals = values, goals
        self._formulas: dict[Goal, Formula] = {}

    def find(self) -> Any:
        return self.solve(
            [goal for goal in self.goals if goal.wanted], [goal for goal in self.goals if not goal.wanted]
        )

    def meets(self, requirement: Goal, witness: Any) -> bool:
        return self.values.meets(requirement, witness)

    def formula(self, requirement: Goal) -> Formula:
        if requirement not in self._formulas:
            self.work.spend(4)
            self._formulas[requirement] = self.translate(*requirement)
        return self._formulas[requirement]

    def translate(self, test: Test, strict: bool, wanted: bool) -> Formula:
        if test.kind == "not":
            return self.formula(Goal(test.parts[0], not strict, not wanted))
        if test.kind in ("optional", "all", "any_of"):
            every = (test.kind != "any_of") == wanted
            return group(every, (self.formula(Goal(part, strict, wanted)) for part in test.parts))
        return self.key(test, strict, wanted)

    def key(self, test: Test, strict: bool, wanted: bool) -> Formula:
        return strict != wanted  # a value of the wrong type fits loosely only


class _Strings(_OneType):
    def key(self, test: Test, strict: bool, wanted: bool) -> Formula:
        return self.values.texts.formula(test, strict, wanted)

    def guess(self, claims: Claims) -> Any:
        return self.values.texts.find(claims)

    def is_true(self, atom: Any, witness: Any) -> bool:
        return bool(atom.contains(witness))


class _Lists(_OneType):
    """An atom is a goal, and says that some element meets it."""

    def translate(self, test: Test, strict: bool, wanted: bool) -> Formula:
        some_element = Goal(ANYTHING, True, True)
        if test.kind == "all" and test.parts and not strict and not test.sees_lists:
            return Claim(Goal(test, False, True), wanted)
        if test.kind == "not" and strict and not test.sees_lists:
            return group(wanted, [Claim(some_element, wanted), Claim(Goal(test, True, False), not wanted)])
        if test.kind == "each" and strict:
            return Claim(Goal(test.parts[0], True, False), not wanted)
        if test.kind == "each":
            return group(not wanted, [Claim(some_element, not wanted), Claim(Goal(test.parts[0], False, True), wanted)])
        return super().translate(test, strict, wanted)

    def guess(self, claims: Claims) -> Any:
        of_all = [claim.atom.opposite() for claim in claims if not claim.wanted]
        # To goals that judge element by element, a list inside the list is only more elements.
        lists = any(goal.test.sees_lists for goal in self.goals)
        wishes = [[*of_all, claim.atom] for claim in claims if claim.wanted]
        return _find_each(self.values, wishes, lists=lists)

    def is_true(self, atom: Any, witness: Any) -> bool:
        return any(self.values.meets(atom, item) for item in witness)


class _Maps(_OneType):
    """An atom is a key and a goal for its value."""

    disjoint = True

    def __init__(self, values: Values, goals: Sequence[Goal]) -> None:
        super().__init__(values, goals)
        self.keys: dict[str, Any] = {}
        for goal in goals:
            self._note_keys(goal.test)
        # One key that no constraint names stands for all such keys.
        self.keys[next(key for number in count() if (key := f"other{number or ''}") not in self.keys)] = None

    def _note_keys(self, test: Test) -> None:
        self.work.spend(1)
        if test.kind == "fields":
            self.keys.update(test.data.named)
        elif test.kind != "each":
            for part in test.parts:
                self._note_keys(part)

    def key(self, test: Test, strict: bool, wanted: bool) -> Formula:
        if test.kind != "fields":
            return super().key(test, strict, wanted)
        named, is_open = test.data
        parts = [
            Claim((key, Goal(inner, strict, True)), wanted) for key, inner in named.items() if inner is not ANYTHING
        ]
        if strict and not is_open:
            parts += [Claim((key, Goal(PRESENT, True, True)), not wanted) for key in self.keys if key not in named]
        self.work.spend(2 * len(parts))
        return group(wanted, parts)

    def guess(self, claims: Claims) -> Any:
        wishes: dict[str, list[Goal]] = {}
        for (key, goal), wanted in claims:
            wishes.setdefault(key, []).append(goal if wanted else goal.opposite())
        found = _find_each(self.values, list(wishes.values()))
        if found is NOTHING:
            return NOTHING
        return {key: value for key, value in zip(wishes, found, strict=True) if value is not None}

    def is_true(self, atom: Any, witness: Any) -> bool:
        return self.values.meets(atom[1], witness.get(atom[0]))


def _find_each(values: Values, wishes: list[list[Goal]], *, lists: bool = True) -> Any:
    """A value for each list of goals. One that has none settles the matter, even if another is undecided."""
    found, doubt = [], None
    for goals in wishes:
        try:
            found.append(values.find(goals, lists=lists))
        except Undecided as undecided:
            doubt = doubt or undecided
            continue
        if found[-1] is NOTHING:
            return NOTHING
    if doubt:
        raise doubt
    return found
