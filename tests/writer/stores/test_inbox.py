"""The index of open questions, and stores that were written before it."""

import contextlib
import sqlite3

import pytest

from planchain._admin.doctor import examine
from planchain._writer.stores import Query
from support.ledgers import Clock, open_ledger
from support.postgres import connect, new_database

PLAN = {"goal": "Pay", "ask": {"call": ["pay"]}}


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return new_database() if request.param == "postgresql" else tmp_path / "ledger"


def ask_and_answer(ledger):
    """Returns the question that still waits, and the one whose approval is unused."""
    run = ledger.start(PLAN)
    used, rejected, unused, waiting = (run.authorize("pay", {"n": n}).id for n in range(4))
    ledger.approve(used), ledger.reject(rejected), ledger.approve(unused)
    assert run.authorize("pay", {"n": 0})
    run.authorize("pay", {"n": 3})
    return [waiting], [unused]


def listed(ledger):
    return tuple([item.id for item in ledger.pending(approved=approved)] for approved in (False, True))


def test_no_answered_lapsed_or_repeated_question_is_read(location):
    with open_ledger(location, clock := Clock()) as ledger:
        ask_and_answer(ledger)
        clock.now += 3600
        expected, now = ask_and_answer(ledger), ledger._backend.now()
        queries = Query(waiting_at=now), Query(approved_at=now)
        assert tuple([row.id.hex() for row in ledger._backend.rows(query)] for query in queries) == expected


def as_the_first_release_left_it(location):
    if isinstance(location, str):
        with connect(location) as connection:
            connection.execute("DROP TABLE planchain.inbox; UPDATE planchain.head SET migrations = 1")
        return
    with contextlib.closing(sqlite3.connect(location / "ledger.db")) as connection:
        connection.executescript(
            "DROP TABLE inbox; DELETE FROM _sqlite_migrations WHERE name != 'm001_log'; PRAGMA user_version = 1"
        )


def test_an_older_store_keeps_its_open_questions(location):
    with open_ledger(location, clock := Clock()) as ledger:
        expected = ask_and_answer(ledger)
    as_the_first_release_left_it(location)
    with open_ledger(location, clock) as ledger:
        assert listed(ledger) == expected
        assert not examine(ledger._backend.store).problems


def test_an_older_store_that_cannot_be_written_still_lists_them(tmp_path, monkeypatch):
    with open_ledger(tmp_path, clock := Clock()) as ledger:
        expected = ask_and_answer(ledger)
    as_the_first_release_left_it(tmp_path)
    monkeypatch.setattr("planchain._writer.stores.sqlite.is_read_only", lambda _: True)
    with open_ledger(tmp_path, clock) as ledger:
        assert listed(ledger) == expected
