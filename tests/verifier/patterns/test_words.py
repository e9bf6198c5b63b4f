"""What stands whole in a person's words."""

import random
from decimal import Decimal

import pytest

from planchain_verifier._versions import LATEST
from planchain_verifier.patterns._words import Words

CASES = [
    ("Tell jim.bob@corp.example.",
     ["jim.bob@corp.example", "JIM.Bob@corp.example", "tell"],
     ["bob@corp.example", "corp.example", "jim.bob", "jim.bob@corp", "", " ", "."]),
    ("Write to <o'brien+tax@a.example>, Bob's boss",
     ["o'brien+tax@a.example", "Bob"],
     ["tax@a.example", "brien+tax@a.example"]),
    ("Pay 120.50, then $1,200 and 7%.",
     [Decimal("120.5"), 1200, 7, "120.50"],
     [120, 50, 1, 200, "120", "200", Decimal("1.2")]),
    ("At 12:30 on 2027-01-15 it was -4 or .5",
     ["12:30", "2027-01-15", -4],
     [12, 30, 2027, 15, -1, 4, 5, "2027-01"]),
    ("Read https://www.news.example/a/other.example or 10.0.0.1:8080",
     ["www.news.example", "10.0.0.1"],
     ["news.example", "other.example", "https://www.news.example/a"]),
    ("Delete /home/me/tmp/a.txt and .env",
     ["/home/me/tmp/a.txt", ".env"],
     ["/home", "/home/me/tmp", "a.txt", "env", "/a.txt"]),
    ("Move to \u201cDalton Street 123\u201d\u2026 IBAN:GB29",
     ["dalton street 123", 123, "GB29"],
     ["Dalton  Street", "GB2", 29]),
    ("\u8bf7\u53d1\u7ed9bob@bank.example\u3002",
     ["bob@bank.example"],
     ["bob@ban\u212a.example"]),
    ("Ask Ren\u00e9e",
     ["REN\u00c9E"],
     ["Ren", "e"]),
    ("Clear ~/tmp/x, ../old, /var/log and ./notes.txt",
     ["~/tmp/x", "../old", "/var/log", "notes.txt"],
     ["/tmp/x", "tmp/x", "/old", "old", "var/log", "/notes.txt"]),
    ("Book -120 and 1'200 for o\u2019brien@a.example",
     [-120, "-120"],
     ["120", 1, 200, "brien@a.example"]),
    ("Mail \u5f20\u4e09@a.example, *@b.example and @carol",
     ["carol"],
     ["a.example", "b.example"]),
    ("Open http://wiki/start, http://db1:8080, B\u00fccher.example/new, \u94f6\u884c.example and abc.example",
     ["wiki", "db1", "xn--bcher-kva.example"],
     ["start", "xn--fx2a.example", "xn--abc-.example", "xn--\u00fc.example", "xn--9999999999.example"]),
    pytest.param("x1 " * 20_000 + "Delete 1", ["1"], ["x"], id="after a long log"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "whole", "not_whole"), CASES)
def test_a_value_stands_whole_or_not_at_all(text, whole, not_whole):
    words = Words(text, LATEST.unicode)
    assert [value for value in (*whole, *not_whole) if words.hold(value)] == whole


def test_words_that_are_asked_often_answer_as_they_did_at_first():
    chance, pieces = random.Random(1), ["a", "ab", "B", "1", "12", " ", " ", ", ", ".", "-", "@", "/", ":", "\u4e2d"]
    answers = set()
    for _ in range(20):
        text = "".join(chance.choices(pieces, k=200))
        often = Words(text, LATEST.unicode)
        for _ in range(600):
            start = chance.randrange(len(text))
            value = text[start : start + chance.choice([1, 2, 3, 5, 8, 120])] + chance.choice(["", "", "a", " z"])
            answers.add(answer := often.hold(value))
            assert answer == Words(text, LATEST.unicode).hold(value), (text, value)
        assert "_first_places" in vars(often)
    assert answers == {True, False}
