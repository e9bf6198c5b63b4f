import pytest

from planchain import PlanchainError
from planchain._views.history.entries import timestamp
from planchain._views.history.times import read_period, read_time
from support.stories import START

NOW = START * 1000  # 2026-03-10T09:00:00Z


@pytest.fixture(autouse=True)
def new_york(in_zone):
    """Five hours behind UTC, and four from 8 March 2026."""
    in_zone("EST5EDT,M3.2.0,M11.1.0")


SPELLINGS = {
    "2026-03-10T09:00:00": ["now", " NOW ", "@1773133200", "1773133200", "0s"],
    "2026-03-10T08:00:00": ["1h", "-1h", "60 min", "an hour ago", "last hour", "past 1 Hour", "PT1H", "4am", "04:00"],
    "2026-03-10T07:30:00": ["1h30m", "1.5 hours ago", "1 hour and 30 minutes ago", "today 3:30 AM", "07:30 UTC"],
    "2026-03-03T09:00:00": ["7d", "7 days ago", "last week", "a week ago", "last 7 days", "P1W"],
    "2026-03-09T04:00:00": ["yesterday", "Yesterday", "2026-03-09", "2026/3/9", "9 Mar 2026", "March 9th, 2026"],
    "2026-03-01T05:00:00": ["2026-03-01", "1st march 2026", "2026-03-01 00:00", "Mar 1 2026 at 12am"],
    "2026-01-31T18:00:00": [
        "2026-01-31T18:00:00Z",
        "2026-01-31T18:00:00.000Z",
        "2026-01-31t18:00z",
        "2026-01-31 18:00:00 UTC",
        "2026-01-31T19:00:00+01:00",
        "2026-01-31 23:30 +0530",
        "2026-01-31T13:00",
        "31 Jan 2026 1pm",
    ],
}


@pytest.mark.parametrize(("moment", "spellings"), SPELLINGS.items())
def test_spellings_of_one_moment(moment, spellings):
    assert {typed: timestamp(read_time(typed, NOW)) for typed in spellings} == dict.fromkeys(
        spellings, f"{moment}.000Z"
    )


@pytest.mark.parametrize(
    ("typed", "end"),
    [
        ("yesterday", "2026-03-10T04:00:00.000Z"),
        ("2026-03-08", "2026-03-09T04:00:00.000Z"),  # a day of 23 hours
        ("2026-03-08 UTC", "2026-03-09T00:00:00.000Z"),
        ("2026-03-08 12:00", "2026-03-08T16:00:00.000Z"),
    ],
)
def test_until_a_date_includes_that_day(typed, end):
    assert timestamp(read_time(typed, NOW, end=True)) == end


@pytest.mark.parametrize(
    ("typed", "start", "end"),
    [
        ("Last  Week", "2026-03-02T05", "2026-03-09T04"),  # the clocks changed in it
        ("this week", "2026-03-09T04", "2026-03-16T04"),
        ("last month", "2026-02-01T05", "2026-03-01T05"),
        ("last year", "2025-01-01T05", "2026-01-01T05"),
        ("this year", "2026-01-01T05", "2027-01-01T05"),
        ("past week", "2026-03-03T09", None),
    ],
)
def test_a_named_period_is_the_calendars(typed, start, end):
    assert [moment and timestamp(moment)[:13] for moment in read_period(typed, NOW)] == [start, end]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("30", "has no unit"),
        ("03/04/2026", "day or its month first"),
        ("3.4.26", "day or its month first"),
        ("2026-02-30", "is not a time"),
        ("25:00", "is not a time"),
        ("in 2h", "is not a time"),
        ("3 months ago", "is not a time"),
        ("9am PST", "is not a time"),
        ("", "is not a time"),
        ("1" * 200, "too long"),
    ],
)
def test_what_is_not_understood_is_never_guessed(typed, cause):
    with pytest.raises(PlanchainError, match=cause):
        read_time(typed, NOW)
