import contextlib
import os
import sqlite3
import threading

import pytest

from planchain import Ledger
from planchain_verifier import Trust, audit
from support.ledgers import planchain
from support.postgres import PASSWORD, new_database
from support.servers import PLAN


def succeeds(*words):
    done = planchain(*words)
    assert done.returncode == 0 and PASSWORD not in done.stdout + done.stderr, done.stdout + done.stderr


def fails(cause, *words):
    done = planchain(*words)
    assert done.returncode and cause in done.stderr and "Traceback" not in done.stderr, done.stdout + done.stderr


def verified(ledger, trust, *checkpoints):
    return audit(b"".join(ledger._backend.export()), Trust.parse(trust), checkpoints=checkpoints)


@contextlib.contextmanager
def busy(run):
    decisions, stop = [], threading.Event()

    def work():
        while not stop.wait(0.005):
            decisions.append(run.authorize("note", {}))

    (thread := threading.Thread(target=work)).start()
    try:
        yield decisions
    finally:
        stop.set()
        thread.join()


def test_migrate_keeps_checkpoints_budgets_and_questions_and_seals_the_folder():
    database, folder = new_database(), Ledger()
    run = folder.start(PLAN, id="shop")
    assert all(run.authorize("refund", {"amount": 50}) for _ in range(8))
    asked, trust, checkpoint = run.authorize("refund", {"amount": 60}), folder.trust(), folder.checkpoint()
    with busy(run) as decisions:
        succeeds("migrate", database)
    assert "it has moved to postgresql://127.0.0.1" in run.authorize("note", {}).message
    with Ledger(database) as moved:
        moved.approve(asked.id)
        run = moved.resume("shop")
        assert [run.authorize("refund", {"amount": amount}).code for amount in (60, 41)] == ["ok", "over_limit"]
        assert verified(moved, trust, checkpoint, folder.checkpoint()).calls["allow"] == 9 + sum(map(bool, decisions))
    fails("already holds", "migrate", database)
    fails("it has moved", "serve", "--port", 0)
    fails("it has moved", "migrate", new_database())


def test_a_refused_migration_leaves_the_folder_at_work(tmp_path):
    run = Ledger(tmp_path / "ledger").start(PLAN)
    with Ledger(database := new_database()) as occupied:
        occupied.start(PLAN)
    fails("already holds 1 entries", "migrate", database, "--db", tmp_path / "ledger")
    fails("there is no ledger", "migrate", database, "--db", tmp_path / "mistyped")
    assert run.authorize("note", {})


@pytest.mark.parametrize("into", ["folder", "database"])
def test_a_backup_of_a_live_ledger_restores_to_either_kind(location, into, tmp_path, monkeypatch):
    with Ledger(location) as ledger:
        run = ledger.start(PLAN, id="shop")
        assert all(run.authorize("refund", {"amount": 50}) for _ in range(9))
        trust, checkpoint = ledger.trust(), ledger.checkpoint()
        with busy(run) as decisions:
            succeeds("backup", file := tmp_path / "backup", "--db", location, "--all-keys")
        assert decisions and all(decisions) and file.stat().st_mode & 0o077 == 0
    monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "new machine"))
    (tmp_path / "checkpoint").write_text("\ufeff" + checkpoint, newline="\r\n")
    target = new_database() if into == "database" else os.environ["PLANCHAIN_HOME"]
    succeeds("restore", file, "--db", target, "--checkpoint", tmp_path / "checkpoint")
    with Ledger(target) as restored:
        run = restored.resume("shop")
        assert [run.authorize("refund", {"amount": 50}).code for _ in range(2)] == ["ok", "over_limit"]
        assert verified(restored, trust, checkpoint).calls["deny"] == 1


def test_restore_refuses_what_would_fork_or_damage_a_log(tmp_path):
    ledger, file, target = Ledger(), tmp_path / "backup", tmp_path / "target"
    run = ledger.start(PLAN)
    succeeds("backup", file)
    assert run.authorize("note", {})
    (tmp_path / "checkpoint").write_text(ledger.checkpoint())
    fails("already holds 2 entries", "restore", file)
    fails("once signed a checkpoint of 2", "restore", file, "--db", target, "--checkpoint", tmp_path / "checkpoint")
    (tmp_path / "half").write_bytes(file.read_bytes()[:5000])
    fails("not a whole file", "restore", tmp_path / "half", "--db", target)
    fails("part of the ledger", "backup", ledger._folder / "ledger.db")
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("SELECT name FROM key_files").fetchall() == [("log.pem",)]
        database.executescript("DROP TRIGGER entries_hold; UPDATE entries SET stamp = envelope")
    fails("entry 0", "restore", file, "--db", target)
    assert run.authorize("note", {})
