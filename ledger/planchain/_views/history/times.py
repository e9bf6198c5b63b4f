"""Times as people type them: a date, a time of day, both, or how long ago."""

import datetime
import re
from contextlib import suppress

from planchain._errors import PlanchainError
from planchain._plans.expiry import _duration

_FORMS = "write 2h, 3 days ago, yesterday, last month, 14:30, 2030-01-31, 31 Jan 2030 9pm or 2030-01-31T18:00:00Z"
_DATES = ("%Y/%m/%d", "%Y-%m-%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MONTHS = ("%Y-%m", "%Y/%m", "%b %Y", "%B %Y")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I%p", "%I:%M%p", "%I:%M:%S%p")
_CLOCK = re.compile(
    r"(?:^|\s|(?<=\d)t)(?:at\s)?(\d{1,2}(?::[\d:.]+\s?(?:[ap]m)?|\s?[ap]m))(?:\s?([+-]\d\d(?::?\d\d)?))?$"
)
_UTC = re.compile(r"(?:\s?(?:utc|gmt)|(?<=\d)\s?z)$")
_DAY = datetime.timedelta(days=1)


def _period(text: str, now: int) -> tuple[int, int] | None:
    """When a week, month or year of the local calendar begins and ends, if the text names one."""
    with suppress(ValueError, OverflowError, OSError):
        if recent := re.fullmatch(r"(this|last) (week|month|year)", text):
            day, unit, first = datetime.datetime.fromtimestamp(now / 1000), recent[2], -(recent[1] == "last")
        else:
            day, unit, first = _parsed(text, _MONTHS), "month", 0
        start, end = (max(0, round(_start(unit, day, later).timestamp() * 1000)) for later in (first, first + 1))
        return start, end
    return None


def _start(unit: str, day: datetime.date, later: int) -> datetime.datetime:
    """Of the week, month or year that is so many `later` than the day's."""
    if unit == "week":
        return datetime.datetime.combine(day + _DAY * (7 * later - day.weekday()), datetime.time())
    month = (day.year + later) * 12 if unit == "year" else day.year * 12 + day.month - 1 + later
    return datetime.datetime(month // 12, month % 12 + 1, 1)


def read_period(typed: str, now: int) -> tuple[int, int | None]:
    """Its start and its end. A duration runs until now, and has no end."""
    if period := _period(" ".join(typed.lower().split()), now):
        return period
    first, last = read_time(typed, now), read_time(typed, now, end=True)
    return first, last if last > first else None


def read_time(typed: str, now: int, *, end: bool = False) -> int:
    """Milliseconds. With no zone it is local time. With `end`, a date or a period alone means its end."""
    text = " ".join(typed.lower().split())
    if len(text) > 100:
        raise PlanchainError(f"that is too long for a time: {_FORMS}")
    if text == "now":
        return now + end
    if text != "last week" and (period := _period(text, now)):  # as a moment, that is a week ago
        return period[end]
    if re.fullmatch(r"@?\d{10}", text):
        return int(text.lstrip("@")) * 1000
    one = re.sub(r"^(an?|last|past) (?=[a-z])", "1 ", text)
    if (ago := _duration(re.sub(r"^(-|last |past )| ago$", "", one))) is not None:
        if not text.startswith("in "):
            return max(0, now - ago)
    elif re.fullmatch(r"\d{1,7}", text):
        raise PlanchainError(f"{typed!r} has no unit: write {text}m, {text}h or {text}d")
    elif re.match(r"\d\d?[/.-]\d\d?[/.-]\d\d", text):
        raise PlanchainError(f"{typed!r} could have its day or its month first: write the year first, as 2030-01-31")
    with suppress(ValueError, OverflowError, OSError):
        return max(0, round(_moment(text, now, end).timestamp() * 1000))
    raise PlanchainError(f"{typed!r} is not a time: {_FORMS}")


def _moment(text: str, now: int, end: bool) -> datetime.datetime:
    text, in_utc = _UTC.subn("", text)
    zone, clock = datetime.UTC if in_utc else None, None
    if found := _CLOCK.search(text):
        text, clock = text[: found.start()], _parsed(found[1].replace(" ", ""), _CLOCKS).time()
    offset = datetime.time.fromisoformat(f"00:00{found[2]}").tzinfo if found and found[2] else zone
    today = datetime.datetime.fromtimestamp(now / 1000, offset).date()
    if text in ("today", "yesterday") or (clock is not None and not text):
        day = today - _DAY * (text == "yesterday")
    else:
        day = _parsed(re.sub(r"(?<=\d)(st|nd|rd|th)\b|,", "", text), _DATES).date()
    if clock is None:
        day, clock = day + _DAY * end, datetime.time()
    return datetime.datetime.combine(day, clock, offset)


def _parsed(text: str, formats: tuple[str, ...]) -> datetime.datetime:
    for form in formats:
        with suppress(ValueError):
            return datetime.datetime.strptime(text, form)
    raise ValueError(text)
