"""A count that any window can be read from, at a cost that does not grow with its history.

A tally keeps its total, and for each minute in which it was charged, the total before that minute. What a window holds
is then the difference between two totals. Runs that share a tally may each have a window of their own.
"""

from bisect import bisect_left
from collections.abc import Callable

from planchain_schemas.limits import MAX_UNDO_MINUTES
from planchain_schemas.values import Number, add, subtract

from ..log import Invalid
from ._cells import Minute, Sums, Tally, minute_key
from ._state import Changes, State

_MINUTE = 60_000


class Count:
    """One tally, as it is now. A charge is in a window until the last charge of its minute has left it."""

    def __init__(self, state: State, key: str) -> None:
        self._state, self._key, self._tally = state, key, state.cell(key, Tally)

    def used(self, now: int, window: int | None) -> Sums:
        if (tally := self._tally) is None:
            return {}
        if window is None:
            return tally.total
        return _less(tally.total, oldest.before) if (oldest := self._first_since(tally, now - window)) else {}

    def falls_to(self, name: str, most: Number, now: int, window: int) -> int | None:
        """When the window will first hold less of a sum than now, and at most `most`."""
        if (tally := self._tally) is None or most < 0 or (oldest := self._first_since(tally, now - window)) is None:
            return None

        def held_after(number: int) -> Number:
            gone = tally.total if number == tally.latest.number else self._minute(tally, number + 1).before
            return subtract(tally.total.get(name, 0), gone.get(name, 0))

        if not (held := subtract(tally.total.get(name, 0), oldest.before.get(name, 0))):
            return None
        number = _first(oldest.number, tally.latest.number, lambda it: most >= held_after(it) < held)
        return self._minute(tally, number).last + window + 1

    def charged(self, sums: Sums, time: int, window: int | None) -> Changes:
        if (tally := self._tally) is None:
            return {self._key: Tally(total=sums, latest=Minute(last=time, before={}))}
        changes: Changes = {}
        latest, oldest = tally.latest, None if window is None else self._first_since(tally, time - window)
        if time // _MINUTE > latest.last // _MINUTE:
            changes[minute_key(self._key, latest.number)] = latest
            latest = Minute(number=latest.number + 1, previous=latest.last, last=time, before=tally.total)
        elif time > latest.last:  # and a clock that is behind another's only keeps its charge for longer
            latest = Minute(number=latest.number, previous=latest.previous, last=time, before=latest.before)
        total = tally.total | {name: add(tally.total.get(name, 0), amount) for name, amount in sums.items()}
        edge = oldest if oldest and oldest.number < latest.number else None
        return changes | {self._key: Tally(total=total, latest=latest, edge=edge)}

    def given_back(self, sums: Sums, time: int) -> Changes:
        """`time` is that of the charge."""
        if (tally := self._tally) is None or (charged := self._first_since(tally, time)) is None:
            raise Invalid("missing_parent", "a charge is missing from its count")
        if tally.latest.number - charged.number > MAX_UNDO_MINUTES:
            return {}
        later = (self._minute(tally, number) for number in range(charged.number + 1, tally.latest.number + 1))
        lowered = [minute.model_copy(update={"before": _less(minute.before, sums)}) for minute in later]
        latest = lowered.pop() if lowered else tally.latest
        changes: Changes = {minute_key(self._key, minute.number): minute for minute in lowered}
        return changes | {self._key: Tally(total=_less(tally.total, sums), latest=latest)}

    def _first_since(self, tally: Tally, start: int) -> Minute | None:
        if (latest := tally.latest).last < start:
            return None
        for known in (tally.edge, latest):
            if known and (known.previous is None or known.previous < start) and start <= known.last:
                return known
        lowest = max(0, latest.number - (latest.last // _MINUTE - start // _MINUTE))
        return self._minute(tally, _first(lowest, latest.number, lambda it: self._minute(tally, it).last >= start))

    def _minute(self, tally: Tally, number: int) -> Minute:
        if number == tally.latest.number:
            return tally.latest
        if (minute := self._state.cell(minute_key(self._key, number), Minute)) is None:
            raise Invalid("missing_parent", "a part of a count is missing from the state")
        return minute


def _first(lowest: int, highest: int, fits: Callable[[int], bool]) -> int:
    """The first number that fits, given that `highest` does, and that all after one that fits do too."""
    return lowest + bisect_left(range(lowest, highest), True, key=fits)


def _less(sums: Sums, taken: Sums) -> Sums:
    return {name: max(0, subtract(amount, taken.get(name, 0))) for name, amount in sums.items()}
