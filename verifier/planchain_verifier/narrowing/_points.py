"""A few numbers or times that stand for all of them: the bounds in question, and one from each stretch between."""

import math
from collections.abc import Iterable, Iterator
from datetime import date
from decimal import Context, Decimal

from planchain_schemas.errors import TooLarge
from planchain_schemas.limits import MAX_DIGITS
from planchain_schemas.values import Number, add, number, subtract

from ..patterns._times import DAY, MINUTE, SECOND, WIDEST_ZONE, TimeRange
from ._work import Undecided

_WIDE = Context(prec=4 * MAX_DIGITS)
_ZONES = ((None, ""), (0, "Z"), (WIDEST_ZONE, "+14:00"), (-WIDEST_ZONE, "-14:00"))


def numbers_around(bounds: list[Number]) -> Iterator[Number]:
    """Those near the first bounds come first."""
    if not bounds:
        yield 1
    ordered = sorted(set(bounds))
    places = {bound: place for place, bound in enumerate(ordered)}
    try:
        for bound in dict.fromkeys(bounds):
            yield bound
            place = places[bound]
            yield _between(bound, ordered[place + 1]) if place + 1 < len(ordered) else add(bound, 1)
            if place == 0:
                yield subtract(bound, 1)
    except TooLarge:
        raise Undecided("the numbers have too many digits to compare. Round them") from None


def _between(low: Number, high: Number) -> Number:
    whole = math.floor(low) + 1
    return number(whole if whole < high else _WIDE.multiply(_WIDE.add(low, high), Decimal("0.5")))


def times_around(ranges: Iterable[TimeRange]) -> Iterator[str]:
    """The rounder ones come first.

    A time's verdicts change only at a bound, or a widest zone away from one. And whatever date a zone can give an
    instant, UTC or one of the widest zones gives it too.
    """
    edges: dict[tuple[int, bool], None] = {}
    for times in ranges:
        for bound in times.bounds:
            edge = (bound.first if bound is times.low else bound.last + 1) - (bound.offset or 0)
            edges.update({(edge + shift, bound.dated): None for shift in (0, WIDEST_ZONE, -WIDEST_ZONE)})
    for edge, dated in edges:
        if dated:
            yield from filter(None, (_day(edge + shift) for shift in (0, DAY, -DAY)))
    for step in (MINUTE, 1):
        for edge, dated in edges:
            for instant in (-(-edge // step) * step, (edge - 1) // step * step):
                if not dated:
                    yield _clock(instant)
                    continue
                for offset, zone in _ZONES:
                    if day := _day(instant + (offset or 0)):
                        yield f"{day}T{_clock(instant + (offset or 0))}{zone}"


def _day(instant: int) -> str | None:
    return date.fromordinal(instant // DAY).isoformat() if 1 <= instant // DAY <= date.max.toordinal() else None


def _clock(instant: int) -> str:
    minutes, rest = divmod(instant % DAY, MINUTE)
    seconds = f":{rest // SECOND:02}.{rest % SECOND:09}".rstrip("0").rstrip(".") if rest else ""
    return f"{minutes // 60:02}:{minutes % 60:02}{seconds}"
