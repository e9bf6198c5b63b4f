import contextlib
import random
import sqlite3

import pytest

from planchain import LedgerError, PlanchainError, Refused
from planchain._keys.folder import LocalKey
from planchain._writer.stores import sqlite
from planchain_verifier import Invalid
from support.ledgers import audited, open_ledger, planchain

PLAN = {
    "tools": {"edit": {"write": "path"}},
    "allow": {"write": "src/**", "call": {"pay": "any"}},
    "ask": {"call": {"mail": "any"}},
    "steps": {"pay": {"call": {"pay": "any"}, "once_per": "order", "max_total": {"amount": 10}}},
}


def on_disk(ledger):
    return b"".join(
        path.read_bytes() for path in ledger._folder.rglob("*") if path.is_file() and "-shm" not in path.name
    )


def work(run, mark):
    run.finish(run.authorize("edit", {"path": f"src/{mark}-path"}, why=f"{mark}-why", evidence=f"https://{mark}.test"))
    assert run.authorize("edit", {"path": f"{mark}-refused"}).code == "out_of_scope"
    assert run.authorize(f"{mark}_tool", {}).code == "out_of_scope"
    run.delegate("clerk", why=f"{mark}-delegated").authorize("mail", {"to": f"{mark}-address"})


def test_what_was_erased_is_in_no_file_and_the_rest_stays(ledger, start):
    gone, kept = start(**PLAN), start(**PLAN)
    work(gone, "PERSONAL")
    work(kept, "ORDINARY")
    assert b"PERSONAL-why" in on_disk(ledger)
    with open_ledger(ledger._folder) as other:  # an open connection keeps the WAL's file in place
        other.pending()
        assert ledger.erase(gone.id, why="A customer asked") == 5
        assert b"PERSONAL" not in on_disk(ledger) and b"ORDINARY-why" in on_disk(ledger)
    assert "erased" in audited(ledger).unchecked
    assert [pending.agent for pending in ledger.pending()] == [f"{kept.id}/clerk"]


def test_no_copy_survives_in_a_split_or_an_overflow_page(ledger, start):
    runs, chance = [start(**PLAN) for _ in range(4)], random.Random(1)
    for rounds in range(4):
        for _ in range(300):
            number = chance.randrange(4)
            runs[number].authorize("edit", {"path": "src/a"}, why=f"MARK{number}-" * chance.choice([1, 40, 2000]))
        ledger.erase(runs[rounds].id)
        assert f"MARK{rounds}".encode() not in on_disk(ledger)


def test_limits_go_on_counting_after_an_erasure(ledger, start):
    run = start(**PLAN)
    assert run.authorize("pay", {"order": 1, "amount": 6})
    ledger.erase(run.id)
    with open_ledger(ledger._folder, ledger._backend._clock) as other:
        calls = [{"order": 1, "amount": 1}, {"order": 2, "amount": 5}, {"order": 2, "amount": 4}]
        assert [other.resume(run.id).authorize("pay", call).code for call in calls] == ["over_limit"] * 2 + ["ok"]


def test_an_ended_run_loses_the_key_of_its_digests_too(ledger, start):
    run = start(**PLAN)
    run.authorize("pay", {"order": 1, "amount": 6})
    key = ledger._backend.inspect(run.id, lambda state: state.key)
    ledger.erase(run.id)
    assert key in on_disk(ledger)
    run.close()
    assert ledger.erase(run.id) == 0 and key not in on_disk(ledger)
    assert run.authorize("pay", {"order": 2, "amount": 1}).code == "revoked"


def test_by_age_it_takes_the_old_part_of_each_run_once(ledger, start, clock):
    first, second = start(**PLAN), start(**PLAN)
    for mark in ("OLD", "NEW"):
        clock.now += 1000
        for run in (first, second):
            run.authorize("edit", {"path": "src/a"}, why=f"{mark}-why")
    assert ledger.erase(older_than=500) == 2
    size = ledger._backend.store.size()
    assert ledger.erase(older_than=500) == 0 and ledger._backend.store.size() == size
    assert b"OLD-why" not in on_disk(ledger) and b"NEW-why" in on_disk(ledger)


def test_only_a_runs_own_owner_erases_it(ledger, start, clock):
    run = start(**PLAN)
    run.authorize("edit", {"path": "src/a"}, why="KEPT")
    clock.now += 10
    with open_ledger(ledger._folder, clock, owner=LocalKey()) as other:
        other.start({"goal": "Another owner's"})
        with pytest.raises(Refused, match="no right"):
            other.erase(run.id)
        with pytest.warns(UserWarning, match="only its owner"):
            other.erase(older_than=1)
    assert b"KEPT" in on_disk(ledger)


def test_a_reader_that_holds_a_copy_is_reported(ledger, start, monkeypatch):
    monkeypatch.setattr(sqlite, "_SCRUB_MILLIS", 10)
    run = start(**PLAN)
    run.authorize("edit", {"path": "src/a"}, why="PERSONAL")
    with contextlib.closing(sqlite3.connect(ledger._folder / "ledger.db", isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM entries").fetchall()
        with pytest.raises(LedgerError, match="erase again"):
            ledger.erase(run.id)
    ledger.erase(run.id)
    assert b"PERSONAL" not in on_disk(ledger)


def test_a_detail_removed_with_no_erasure_fails_the_audit(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        ledger.start({"goal": "Test", **PLAN}, workspace=tmp_path / "ledger" / "keys").authorize("pay", {})
        ledger._backend.store.execute("UPDATE entries SET detail = NULL WHERE number = 1")
        with pytest.raises(Invalid) as caught:
            audited(ledger)
    assert (caught.value.code, caught.value.index) == ("missing_detail", 1)


@pytest.mark.parametrize("options", [{}, {"older_than": -1}, {"older_than": "30d"}, {"run_id": "a/b"}, {"run_id": "x"}])
def test_a_request_that_is_not_understood_erases_nothing(ledger, start, options):
    start(**PLAN).authorize("edit", {"path": "src/a"}, why="KEPT")
    with pytest.raises(PlanchainError):
        ledger.erase(**options)
    assert b"KEPT" in on_disk(ledger)


def test_the_command(tmp_path):
    with open_ledger(tmp_path / "ledger") as ledger:
        ledger.start({"goal": "Test", "allow": {"call": {"pay": "any"}}}).authorize("pay", {}, why="PERSONAL")
        place = ("--ledger", ledger._folder)
        assert planchain("erase", "--older-than", "2999-01-01", *place).returncode == 2
        assert "of 0 entries" in planchain("erase", "--older-than", "30 days", *place).stdout
        assert "of 1 entry" in planchain("erase", "--older-than", "0s", *place).stdout
        assert b"PERSONAL" not in on_disk(ledger)
