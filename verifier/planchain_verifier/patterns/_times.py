"""Ranges of ISO dates and times.

A date stands for its whole day. Where only one side has a zone, the other could be meant in any zone, so a value near
the bound fits loosely and not strictly.
"""

import re
from datetime import date
from typing import NamedTuple

from planchain_schemas.errors import Malformed

from ._patterns import shown

SECOND = 10**9
MINUTE = 60 * SECOND
DAY = 24 * 60 * MINUTE
WIDEST_ZONE = 14 * 60 * MINUTE

_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?:[Tt ](?=\d)|\Z)", re.ASCII)
_CLOCK = re.compile(
    r"([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)?(?: ?(?:([Zz])|([+-]\d\d)(?::?([0-5]\d))?))?", re.ASCII
)


class Moment(NamedTuple):
    first: int  # nanoseconds on the clock as written
    last: int  # later than `first` only for a whole day
    offset: int | None  # from UTC
    dated: bool  # False for a time of day


def read_moment(text: str) -> Moment | None:
    start = 0
    if day := _DATE.match(text):
        try:
            start = date(*map(int, day.groups())).toordinal() * DAY
        except ValueError:
            return None
        if day.end() == len(text):
            return Moment(start, start + DAY - 1, None, True)
    clock = _CLOCK.fullmatch(text, day.end() if day else 0)
    if clock is None:
        return None
    hour, minute, second, fraction, utc, zone_hours, zone_minutes = clock.groups("")
    start += (int(hour) * 60 + int(minute)) * MINUTE + int(second or 0) * SECOND + int(fraction.ljust(9, "0"))
    if not (utc or zone_hours):
        return Moment(start, start, None, day is not None)
    offset = (abs(int(zone_hours or 0)) * 60 + int(zone_minutes or 0)) * MINUTE
    if day is None or offset > WIDEST_ZONE:
        return None
    return Moment(start, start, -offset if zone_hours.startswith("-") else offset, True)


class TimeRange:
    def __init__(self, low: str | None, high: str | None) -> None:
        self.source = (low, high)
        self.low, self.high = _bound(low), _bound(high)
        self.bounds = [bound for bound in (self.low, self.high) if bound is not None]
        self.dated = self.bounds[0].dated
        if self.bounds[-1].dated != self.dated:
            raise Malformed("`min` and `max` must both be dates, or both be times of day")

    def fits(self, text: str, *, strict: bool) -> bool:
        moment = read_moment(text)
        if moment is None or moment.dated != self.dated:
            return not strict
        if self.low is not None:
            earliest, latest = _on_the_clock_of(self.low, moment)
            if (earliest if strict else latest) < self.low.first:
                return False
        if self.high is not None:
            earliest, latest = _on_the_clock_of(self.high, moment)
            if (latest if strict else earliest) > self.high.last:
                return False
        return True


def _bound(text: str | None) -> Moment | None:
    if text is None:
        return None
    if (moment := read_moment(text)) is None:
        raise Malformed(
            f"{shown(text)} is not a number, or an ISO date or time"
            " such as 2027-01-31, 2027-01-31T17:00, 2027-01-31T17:00+01:00 or 17:00"
        )
    return moment


def _on_the_clock_of(bound: Moment, moment: Moment) -> tuple[int, int]:
    """The earliest and the latest that the moment could be."""
    if moment.offset is None:
        if bound.offset is None:
            return moment.first, moment.last
        return moment.first + bound.offset - WIDEST_ZONE, moment.last + bound.offset + WIDEST_ZONE
    utc = moment.first - moment.offset
    if bound.offset is not None:
        return utc + bound.offset, utc + bound.offset
    if bound.first != bound.last:  # a time is on a day if it is so both as written and in UTC
        return min(utc, moment.first), max(utc, moment.first)
    return utc - WIDEST_ZONE, utc + WIDEST_ZONE
