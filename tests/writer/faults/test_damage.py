"""A damaged store: what the ledger does with it, what the doctor says, and what a rebuild puts right."""

import contextlib
import gc
import os
import random
import shutil
import signal
import sqlite3
import tracemalloc

import pytest

from planchain import Ledger, LedgerError
from planchain._admin import doctor
from planchain._writer.stores import Query, Row
from planchain._writer.stores.opening import open_store
from planchain._writer.stores.sqlite import SqliteStore
from planchain_schemas.stamps import Stamp
from planchain_verifier import Invalid
from support.commands import run
from support.faults import PLAN, Child, Witness, assert_recovers, assert_sound, at_each_call, changes_a_file
from support.ledgers import audited, open_ledger
from support.postgres import new_database

STEP = "key LIKE 'step/%' AND run = 'shop'"
PAGE = 4096


def busy(place):
    """Every kind of record. The run `shop` has spent 90 of its 100, and the last checkpoint covers all but 3."""
    witness = Witness()
    with open_ledger(place) as ledger:
        agent = ledger.start(PLAN, id="shop")
        agent.finish(witness.call(agent, amount=50))
        old = ledger.start({**PLAN, "ask": {"call": {"mail": "any"}}, "budget": {"tokens": 99}}, id="old", why="Gone")
        ledger.approve(old.authorize("mail", {"to": "a"}).id)
        old.finish(old.authorize("mail", {"to": "a"}))
        ledger.approve(old.request({"allow": {"call": {"look": "any"}}}).id)
        old.delegate("helper").refine({"allow": {"call": {"note": "any"}}})
        old.revoke("helper")
        old.spend(tokens=7)
        old.close()
        assert ledger.erase("old")
        witness.note("checkpoint", ledger.checkpoint())
        for amount in (20, 20, 20):
            witness.call(agent, amount=amount)
    return witness


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, folder):
    return new_database() if request.param == "postgresql" else str(folder)


def tamper(place, sql, *values):
    """As someone with the database's own client would, past the triggers."""
    store = open_store(str(place))
    with store.writing():
        if isinstance(store, SqliteStore):
            triggers = store.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
            before, after = [f"DROP TRIGGER {name}" for name, _ in triggers], [made for _, made in triggers]
        else:
            before, after = ["SET LOCAL session_replication_role = replica"], []
        for statement in before:
            store.execute(statement)
        assert store.execute(f"{sql} RETURNING 1", values)
        for statement in after:
            store.execute(statement)
    store.disconnect()


def contents(place):
    store = open_store(str(place))
    found = [sorted(store.execute(f"SELECT * FROM {table}")) for table in ("entries", "cells", "settings")]
    store.disconnect()
    return found


def found(place, *options, status=1):
    report = run("doctor", "--db", place, *options, "--json", status=status)
    return {problem["code"]: problem["first"] for problem in report["repaired"] + report["problems"]}


def edited(place, column, number):
    """A column's bytes with one bit changed; in a stamp, so that it is still a stamp."""
    row = Row(*contents(place)[0][number])
    if column == "stamp":
        return Stamp.from_bytes(row.stamp).model_copy(update={"time": row.time ^ 1}).to_bytes()
    value = getattr(row, column)
    return value[:-1] + bytes([value[-1] ^ 1])


def test_a_rebuild_restores_all_that_follows_from_the_log(place, monkeypatch):
    witness = busy(place)
    whole = contents(place)
    assert "agrees with the log's 19 entries" in run("doctor", "--db", place)
    monkeypatch.setattr("planchain_verifier.rules._state._MOST_HELD", 0)  # every cell comes back from the scratch file
    for code, sql, *values in [
        ("cells", f"DELETE FROM cells WHERE {STEP}"),
        ("cells", "DELETE FROM cells"),
        ("cells", f"UPDATE cells SET value = ? WHERE {STEP}", b"\xa0"),
        ("cells", "UPDATE cells SET value = ?", b"rubbish"),
        ("cells", "INSERT INTO cells VALUES ('nobody', 'agent/nobody', ?)", b"\xa0"),
        ("hashes", "UPDATE entries SET hashes = ? WHERE number < 16", b""),
        ("look_up", "UPDATE entries SET id = ? WHERE number = 0", bytes(32)),
        ("look_up", "UPDATE entries SET run = 'x', seq = 0, agent = 'x', kind = 'x', verdict = 'deny', time = 0"),
        ("look_up", "UPDATE entries SET tool = 'other'"),
    ]:
        tamper(place, sql, *values)
        damaged = contents(place)
        assert set(found(place)) == {code} and contents(place) == damaged, sql
        assert set(found(place, "--rebuild", status=0)) == {code} and contents(place) == whole, sql
    with open_ledger(place) as ledger:
        assert_sound(ledger, witness)
        with pytest.raises(LedgerError, match="append-only"):
            ledger._backend.store.execute("UPDATE entries SET hashes = stamp")


@pytest.mark.parametrize(
    ("sql", "column", "cause"),
    [
        ("DELETE FROM entries WHERE number = 4", None, "entry 4: it is missing"),
        ("DELETE FROM entries WHERE number >= 14", None, "entry 14: it is missing, though the log once signed"),
        ("UPDATE entries SET envelope = ? WHERE number = 1", "envelope", "entry 1: the record's signature"),
        ("UPDATE entries SET stamp = ? WHERE number = 1", "stamp", "entry 1: the first 16 entries are not those"),
        ("UPDATE entries SET stamp = ? WHERE number = 16", "stamp", "entry 16: it is not the entry that its hash"),
    ],
)
def test_a_rebuild_never_covers_up_a_changed_log(place, sql, column, cause):
    busy(place)
    tamper(place, sql, *([edited(place, column, int(sql.split()[-1]))] if column else []))
    damaged = contents(place)
    assert cause in found(place, "--rebuild")["log"] and contents(place) == damaged
    assert "restore" in run("doctor", "--db", place, status=1)
    with open_ledger(place) as ledger, pytest.raises((Invalid, LedgerError)):
        audited(ledger)


def test_a_log_that_lost_its_end_neither_allows_nor_signs(place):
    busy(place)
    tamper(place, "DELETE FROM entries WHERE number >= 14")
    with open_ledger(place) as ledger:
        refusal = ledger.resume("shop").authorize("note")
        assert refusal.code == "unavailable" and "planchain doctor" in refusal.message
        with pytest.raises(LedgerError, match="checkpoint of 16"):
            ledger.checkpoint()


@pytest.mark.parametrize("number", [15, 17, 18])
def test_a_wrong_hash_is_never_signed(place, number):
    """Entry 15 ends the subtree that the last checkpoint signed, 17 one that none covers yet, and 18 is a leaf."""
    witness = busy(place)
    hashes = Row(*contents(place)[0][number]).hashes
    tamper(place, "UPDATE entries SET hashes = ? WHERE number = ?", hashes[:-32] + bytes(32), number)
    with open_ledger(place) as ledger:
        with pytest.raises(LedgerError, match="planchain doctor"):
            ledger.checkpoint()
        assert set(found(place, "--rebuild", status=0)) == {"hashes"}
        assert_sound(ledger, witness)


def test_a_call_that_a_lost_counter_let_through_is_logged_and_fails_the_audit(place):
    witness = busy(place)
    tamper(place, f"DELETE FROM cells WHERE {STEP}")
    with open_ledger(place) as ledger:
        assert witness.call(agent := ledger.resume("shop"), amount=50)
        assert "step/" in found(place, "--rebuild", status=0)["cells"]
        assert agent.authorize("refund", {"amount": 1}).code == "over_limit"
        with pytest.raises(Invalid, match=r"entry 19: .*over_limit"):
            assert_sound(ledger, witness)


def test_a_counter_that_cannot_be_read_denies(place):
    busy(place)
    tamper(place, f"UPDATE cells SET value = ? WHERE {STEP}", b"rubbish")
    with open_ledger(place) as ledger:
        refusal = ledger.resume("shop").authorize("refund", {"amount": 1})
        assert refusal.code == "unavailable" and "planchain doctor" in refusal.message


def test_settings_and_details_are_checked_too(place):
    witness = busy(place)
    tamper(place, "UPDATE settings SET value = 'rubbish' WHERE name = 'checkpoint'")
    tamper(place, "UPDATE entries SET detail = ? WHERE number = 1", edited(place, "detail", 1))
    assert set(found(place, "--rebuild")) == {"checkpoint", "detail"}
    assert "entry 1, of the run shop" in found(place)["detail"]
    with open_ledger(place) as ledger:
        ledger.erase("shop")
        assert_sound(ledger, witness)
    tamper(place, "DELETE FROM settings WHERE name = 'trust'")
    assert set(found(place)) == {"trust"}
    with pytest.raises(LedgerError, match="no trust file"):
        Ledger(place)


def test_another_process_notices_a_rebuild(place):
    def work(witness):
        with open_ledger(place) as ledger:
            witness.note("before", (agent := ledger.resume("shop")).check("refund", {"amount": 50}).code)
            os.kill(os.getpid(), signal.SIGSTOP)
            witness.note("after", agent.authorize("refund", {"amount": 50}).code)

    busy(place)
    tamper(place, f"DELETE FROM cells WHERE {STEP}")
    child = Child(work).go()
    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
    try:
        run("doctor", "--rebuild", "--db", place)
    finally:
        os.kill(child.pid, signal.SIGCONT)
    witness = child.end()
    assert (witness["before"], witness["after"]) == (["ok"], ["over_limit"])


def test_what_is_logged_or_erased_during_a_rebuild_is_kept(place, monkeypatch):
    def write_then_rebuild(self):
        assert witness.call(ledger.resume("shop"), amount=5)
        ledger.erase("shop")
        rebuild(self)

    witness, rebuild = busy(place), doctor._Doctor.rebuild
    tamper(place, f"DELETE FROM cells WHERE {STEP}")
    tamper(place, "UPDATE entries SET tool = 'other' WHERE number = 1")
    monkeypatch.setattr(doctor._Doctor, "rebuild", write_then_rebuild)
    with open_ledger(place) as ledger:
        run("doctor", "--rebuild", "--db", place)
        assert [row.tool for row in ledger._backend.rows(Query()) if row.tool] == []
        assert ledger.resume("shop").authorize("refund", {"amount": 6}).code == "over_limit"
        assert_sound(ledger, witness)


def test_a_rebuild_that_is_killed_is_all_or_nothing(folder):
    def rebuild(folder, witness):
        run("doctor", "--rebuild", "--db", folder)

    busy(folder)
    whole = contents(folder)
    tamper(folder, "DELETE FROM cells")
    tamper(folder, "UPDATE entries SET hashes = ? WHERE number = 2", b"")
    damaged = contents(folder)
    after = [contents(faulty) for faulty, *_ in at_each_call(folder, rebuild, lambda _: "signal=KILL", changes_a_file)]
    assert all(state in (damaged, whole) for state in after) and after[0] != after[-1]


def overwrite(folder, page, content):
    with (folder / "ledger.db").open("r+b") as file:
        file.seek(page * PAGE)
        file.write(content)


def test_a_file_with_any_page_overwritten_is_rebuilt_or_refused(folder):
    witness, faulty, outcomes = busy(folder), folder.with_name("faulty"), {}
    whole, noise = contents(folder), random.Random(0)
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as database:
        assert database.execute("PRAGMA page_size").fetchone() == (PAGE,)
        roots = {page - 1: name for name, page in database.execute("SELECT name, rootpage FROM sqlite_master")}
    for page in range((folder / "ledger.db").stat().st_size // PAGE):
        shutil.copytree(folder, faulty, dirs_exist_ok=True)
        overwrite(faulty, page, noise.randbytes(PAGE))
        later = Witness()
        with later.step(), open_ledger(faulty) as ledger:
            assert not later.call(ledger.resume("shop"), amount=50)
            later.note("checkpoint", ledger.checkpoint())
        assert all("planchain doctor" in error for error in later["error"]), page
        assert "file" in found(faulty), page
        mended = outcomes[roots.get(page, page)] = run("doctor", "--db", faulty, "--json", status=1)["repairable"]
        run("doctor", "--rebuild", "--db", faulty, status=0 if mended else 1)
        if mended:
            assert contents(faulty)[0][: len(whole[0])] == whole[0]
            assert_recovers(faulty, witness, later, note=page)
    assert outcomes["cells"] and outcomes["entries_by_run"] and not outcomes["entries"] and not outcomes[0]


def test_an_open_ledger_follows_its_file_being_rewritten(folder):
    witness = busy(folder)
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as database:
        ((page,),) = database.execute("SELECT rootpage - 1 FROM sqlite_master WHERE name = 'entries_asking'")
    overwrite(folder, page, bytes(PAGE))
    with open_ledger(folder) as ledger:
        assert witness.call(agent := ledger.resume("shop"), amount=5)
        assert set(found(folder, "--rebuild", status=0)) == {"file"}
        assert witness.call(agent, amount=5) and not witness.call(agent, amount=1)
        assert_sound(ledger, witness)
    assert not list(folder.glob("ledger.rebuild*"))


@pytest.mark.parametrize("kept", [50, PAGE, 5 * PAGE + 7, -PAGE])
def test_a_file_that_was_cut_short_is_refused(folder, kept):
    busy(folder)
    os.truncate(folder / "ledger.db", kept % (folder / "ledger.db").stat().st_size)
    with pytest.raises(LedgerError, match=r"damaged.*planchain doctor"):
        open_ledger(folder)
    assert set(found(folder, "--rebuild")) == {"file", "log"}


def test_an_emptied_file_never_continues_the_old_log(folder, earlier):
    os.truncate(folder / "ledger.db", 0)
    assert "is empty" in run("doctor", "--db", folder, status=1)
    with open_ledger(folder) as ledger:
        assert ledger.checkpoint().split()[0] != earlier["checkpoint"][0].split()[0]


def test_memory_does_not_grow_with_the_log(folder, monkeypatch):
    def measure(entries):
        gc.collect()  # which also empties Python's free lists
        held[entries] = tracemalloc.get_traced_memory()[0]

    held = {}
    monkeypatch.setattr("planchain._writer.stores.sql.PAGE_ROWS", 16)
    monkeypatch.setattr("planchain_verifier.rules._state._MOST_HELD", 16)
    monkeypatch.setattr("planchain._scratch._HELD_BYTES", 2**10)
    with open_ledger(folder) as ledger:
        agent = ledger.start(PLAN)
        for _ in range(1280):
            agent.finish(agent.authorize("note"))
        tracemalloc.start()
        try:
            assert not doctor.examine(ledger._backend.store, progress=measure).problems
        finally:
            tracemalloc.stop()
    # Less than an id for each entry. The span outweighs the 200 dead cursors that each connection may remember.
    assert held[2560] - held[256] < 32 * (2560 - 256)


def test_the_doctor_makes_no_ledger(tmp_path):
    for place in (tmp_path / "absent", "https://127.0.0.1:1", new_database()):
        run("doctor", "--db", place, status=2)
    assert not (tmp_path / "absent").exists()
