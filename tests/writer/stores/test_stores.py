"""What the keeper relies on, for each kind of store."""

import contextlib
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from planchain import Ledger, LedgerError
from planchain._writer.stores import Query, Row
from planchain._writer.stores.opening import open_store
from support.ledgers import audited
from support.servers import PLAN


@pytest.fixture
def store(location):
    yield (opened := open_store(location))
    opened.disconnect()


@pytest.fixture
def other(location):
    yield (opened := open_store(location))
    opened.disconnect()


def row(number, **fields):
    record_id = hashlib.sha256(b"%d" % number).digest()
    plain = Row(number, record_id, "r", number, "r", "action", "allow", 1000 + number, b"\0e", b"s", b"h", *[None] * 4)
    return plain._replace(**fields)


def fill(store, rows, cells=()):
    with store.writing():
        for item in rows:
            store.append(item, cells)


def test_what_is_written_is_read_back_exactly(store, other):
    text = "é 𝄞 ' \" \\x00 %s ? {a,b}\t\r\n"
    written = row(0, run=text, agent=text, tool=text, message=text, detail=bytes(range(256)), reading=b"", time=2**53)
    cells = {text: b"\0", "a\\b": b"1", "a\\\\b": b"2", "A\\b": b"3", os.urandom(16_000).hex(): b"4"}
    fill(store, [written], list(cells.items()))
    assert other.row(written.id) == written and other.rows(Query(run=text, tool=text), 5) == [written]
    assert {key: other.cell(text, key) for key in cells} == cells
    assert (other.size(), other.last_stamp(text), other.hashes(0)) == (1, b"s", b"h")
    assert other.row(b"none") is other.cell("r", text) is other.last_stamp("r") is other.setting("none") is None


def test_a_transaction_sees_its_own_writes_and_nobody_else_does(store, other):
    assert other.size() == 0
    with store.writing():
        store.foresee([row(0).id, row(1).id])
        store.append(row(0), [("key", b"old")])
        store.append(row(1), [("key", b"new")])
        assert (store.row(row(0).id), store.cell("r", "key"), store.size(), other.size()) == (row(0), b"new", 2, 0)
    assert (other.cell("r", "key"), other.size()) == (b"new", 2)


def test_a_failed_transaction_leaves_nothing(store):
    fill(store, [row(0)])
    with pytest.raises(KeyError), store.writing():
        store.append(row(1), [("key", b"value")])
        store.set_setting("name", "value")
        raise KeyError
    for clash in (row(0, id=b"other"), row(1, id=row(0).id)):
        with pytest.raises(LedgerError):
            fill(store, [row(2), clash], [("key", b"value")])
    fill(store, [row(1)])
    assert (store.size(), store.cell("r", "key"), store.setting("name")) == (2, None, None)


def test_changed_tells_of_every_commit_by_another(store, other):
    assert [store.changed(), store.changed()] == [True, False]
    with other.writing():
        other.set_setting("name", "value")
    fill(store, [row(0)])  # its own commit must not hide the other's
    assert [store.changed(), store.changed()] == [True, False]
    fill(store, [row(1)])
    assert not store.changed()


def test_a_snapshot_sees_one_moment(store, other):
    fill(store, [row(0)])
    with other.snapshot():
        assert other.size() == 1
        fill(store, [row(1)])
        assert other.size() == 1
    assert other.size() == 2


def test_queries(store):
    fields = [{"kind": "plan"}, {"verdict": "ask", "tool": "t"}, {"agent": "r/a"}, {"run": "s", "agent": "s"}]
    fill(store, [row(number, **item) for number, item in enumerate(fields)])
    for query, expected in {
        Query(start=1, stop=3): [1, 2],
        Query(run="r", newest_first=True): [2, 1, 0],
        Query(agent="r/a"): [2],
        Query(kinds=("plan",)): [0],
        Query(verdict="ask", tool="t"): [1],
        Query(since=1001, until=1003): [1, 2],
    }.items():
        assert [found.number for found in store.rows(query, 9)] == expected
    assert store.ids_between(bytes(32), b"\xff" * 32, 9).count(row(2).id) == 1


def test_a_page_of_large_rows_is_short_but_never_empty(store):
    fill(store, [row(number, detail=bytes(size * 2**20)) for number, size in enumerate((9, 5, 5, 5))])
    queries = (Query(), Query(start=1), Query(newest_first=True))
    assert [[found.number for found in store.rows(query, 9)] for query in queries] == [[0], [1, 2], [3, 2]]


@pytest.mark.parametrize("sql", ["DELETE FROM entries", "UPDATE entries SET stamp = envelope"])
def test_the_log_is_append_only(store, sql):
    fill(store, [row(0)])
    with pytest.raises(LedgerError, match="append-only"), store.writing():
        store.execute(sql)
    assert store.row(row(0).id) == row(0)


def test_ledgers_that_open_together_share_one_log_and_one_total(location):
    with ThreadPoolExecutor(6) as pool, contextlib.ExitStack() as stack:
        ledgers = [stack.enter_context(ledger) for ledger in pool.map(Ledger, [location] * 6)]
        ledgers[0].start(PLAN, id="shop")
        runs = [ledger.resume("shop") for ledger in ledgers]
        decisions = list(pool.map(lambda run: run.authorize("refund", {"amount": 10}), runs * 10))
        assert sorted(decision.code for decision in decisions) == ["ok"] * 50 + ["over_limit"] * 10
        assert audited(ledgers[-1]).entries == 61


def test_both_sides_of_a_fork_go_on(location):
    with Ledger(location) as ledger:
        run = ledger.start(PLAN)
        if (child := os.fork()) == 0:
            os._exit(0 if all(run.authorize("note", {}) for _ in range(10)) else 1)
        assert all(run.authorize("note", {}) for _ in range(10)) and os.waitpid(child, 0)[1] == 0
        assert audited(ledger).entries == 21


def test_a_group_is_sent_in_parts_of_any_size(store, other, monkeypatch):
    monkeypatch.setattr("planchain._writer.stores.sql._HELD_BYTES", 700)
    fill(store, [row(0)])
    with store.writing():
        store.foresee([row(number).id for number in range(100)])
        assert store.row(row(0).id) == row(0)
        for number in range(1, 100):
            assert store.row(row(number).id) is None
            store.append(row(number), [(f"key {number}", b"own"), ("shared", b"%d" % number)])
            assert (store.row(row(number).id), store.cell("r", "shared")) == (row(number), b"%d" % number)
    assert other.rows(Query(), 200) == [row(number) for number in range(100)]
    assert [other.cell("r", key) for key in ("key 1", "key 40", "key 99", "shared")] == [b"own"] * 3 + [b"99"]


def test_a_failed_group_leaves_nothing_for_the_next_transaction(store):
    with pytest.raises(KeyError), store.writing():
        store.foresee([row(0).id])
        store.append(row(0), [("key", b"value")])
        raise KeyError
    fill(store, [])
    assert (store.size(), store.row(row(0).id), store.cell("r", "key")) == (0, None, None)


def test_a_group_does_not_hide_a_commit_by_another(store, other):
    store.changed()
    fill(other, [row(0)])
    with store.writing():
        store.foresee([row(1).id])
        assert store.changed()
