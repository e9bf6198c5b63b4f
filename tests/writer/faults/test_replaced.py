"""A ledger's place is moved, restored or deleted while the ledger is open."""

import shutil
import subprocess

import pytest

from planchain import Ledger, LedgerError
from support.commands import run as command
from support.ledgers import audited
from support.postgres import new_database
from support.servers import PLAN, ThreadServer


def copy(*words):
    """In another process: closing a file of the database here would drop SQLite's locks."""
    subprocess.run(["cp", "-a", *words], check=True)


CHANGES = {
    "moved": lambda folder, _: folder.rename(folder.with_name("moved")),
    "deleted": lambda folder, _: shutil.rmtree(folder),
    "restored": lambda folder, old: (shutil.rmtree(folder), copy(old, folder)),
    "copied over": lambda folder, old: copy(f"{old}/.", folder),
    "database deleted": lambda folder, _: (folder / "ledger.db").unlink(),
    "database replaced": lambda folder, old: (old / "ledger.db").rename(folder / "ledger.db"),
    "write-ahead log deleted": lambda folder, _: (folder / "ledger.db-wal").unlink(),
}
each_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


@each_change
def test_an_open_ledger_decides_nothing_more(folder, change):
    ledger = Ledger(folder)
    run, revoked = ledger.start(PLAN), ledger.start(PLAN)
    copy(folder, old := folder.with_name("old"))
    ledger.revoke(revoked.id)
    change(folder, old)
    existed = folder.exists()
    for _ in range(2):
        answers = [ask("note", {}) for agent in (run, revoked) for ask in (agent.authorize, agent.check)]
        assert [answer.code for answer in answers] == ["unavailable"] * 4
        assert "restart this process" in answers[0].message
    for attempt in (lambda: ledger.start(PLAN), lambda: ledger.revoke(run.id), ledger.checkpoint):
        with pytest.raises(LedgerError):
            attempt()
    assert folder.exists() == existed


@each_change
def test_a_server_decides_nothing_more_and_is_not_ready(folder, change):
    with ThreadServer(folder) as server, Ledger(f"{server.url}?timeout=1") as ledger:
        run = ledger.start(PLAN)
        copy(folder, old := folder.with_name("old"))
        assert server.ask(None, "/readyz")[0] == 200
        ledger.revoke(run.id)
        change(folder, old)
        assert {server.ask(None, "/readyz")[0] for _ in range(8)} == {503}
        assert run.authorize("note", {}).code == "unavailable"


def test_an_older_database_written_over_the_file_alone(folder):
    with Ledger(folder) as ledger:
        ledger.start(PLAN, id="shop")
    copy(folder / "ledger.db", old := folder.with_name("old.db"))
    with Ledger(folder) as ledger:
        assert all(ledger.resume("shop").authorize("note", {"text": "x" * 1000}) for _ in range(40))
    run = Ledger(folder).resume("shop")
    assert run.authorize("note", {})
    copy(old, folder / "ledger.db")
    assert [run.authorize("note", {}).code for _ in range(2)] == ["unavailable"] * 2


def test_a_folder_that_is_put_back_goes_on_and_a_reconnection_makes_no_other(folder):
    ledger = Ledger(folder)
    run = ledger.start(PLAN)
    ledger._backend.store.disconnect()  # as after a fork
    moved = folder.rename(folder.with_name("moved"))
    assert run.authorize("note", {}).code == "unavailable" and not folder.exists()
    moved.rename(folder)
    assert run.authorize("note", {}) and audited(ledger).entries == 2


def test_a_move_during_a_transaction_gives_no_answer(folder, monkeypatch):
    ledger = Ledger(folder)
    run, append = ledger.start(PLAN), ledger._backend.store.append
    monkeypatch.setattr(ledger._backend.store, "append", lambda *row: (append(*row), shutil.rmtree(folder)))
    assert run.authorize("note", {}).code == "unavailable"


def test_restoring_beside_a_process_that_holds_the_deleted_database(folder, tmp_path):
    run = Ledger(folder).start(PLAN, id="shop")
    command("backup", tmp_path / "backup", "--db", folder)
    assert run.authorize("note", {})
    (folder / "ledger.db").unlink()
    command("restore", tmp_path / "backup", "--db", folder)
    assert run.authorize("note", {}).code == "unavailable"
    with Ledger(folder) as restored:
        assert restored.resume("shop").authorize("note", {}) and audited(restored).entries == 2


def test_a_database_that_is_restored_under_a_server(tmp_path):
    psycopg, database = pytest.importorskip("psycopg", reason="needs the `postgres` extra"), new_database()
    with ThreadServer(database) as server, Ledger(f"{server.url}?timeout=1") as ledger:
        run = ledger.start(PLAN)
        command("backup", tmp_path / "backup", "--db", database)
        ledger.revoke(run.id)
        with psycopg.connect(database, autocommit=True) as connection:
            connection.execute("DROP SCHEMA planchain CASCADE")
        command("restore", tmp_path / "backup", "--db", database)
        assert {server.ask(None, "/readyz")[0] for _ in range(8)} == {503}
        assert run.authorize("note", {}).code == "unavailable"
