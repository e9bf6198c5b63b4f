"""What is erased is gone from the store's own files."""

import contextlib
import secrets

import pytest

from planchain import Ledger, LedgerError
from support.commands import run as command
from support.ledgers import audited
from support.postgres import PASSWORD, connect, files_with, new_database
from support.servers import PLAN, ThreadServer


def fill(ledger):
    run, secret = ledger.start(PLAN, id="shop"), secrets.token_hex(12)
    for size in (0, 0, 0, 0, 20_000):  # short values lie in the row, and long ones beside the table
        assert run.authorize("note", {"text": secret}, why=secrets.token_hex(size) + secret)
        assert not run.authorize(secret, {})
    return secret


@pytest.mark.parametrize("served", [False, True], ids=["directly", "through a server"])
def test_no_file_of_the_store_holds_an_erased_detail(location, served):
    with ThreadServer(location) if served else contextlib.nullcontext() as server:
        place = server.url if served else location
        with Ledger(place) as ledger:
            secret = fill(ledger)
            if "://" in location:
                with connect(location) as connection:
                    connection.execute("ANALYZE")  # as autovacuum does
            assert files_with(secret, location)
            told = command("erase", "--run", "shop", "--ledger", place)
            assert not files_with(secret, location)
            assert "backups" in told and "labels" in told and ("write-ahead log" in told) == ("://" in location)
            assert ledger.resume("shop").authorize("note", {}) and audited(ledger).entries == 13


def test_an_erasure_that_a_reader_outlasts_says_so_and_is_finished_by_the_next(monkeypatch):
    with Ledger(database := new_database()) as ledger, connect(database) as reader:
        monkeypatch.setattr("planchain._writer.stores.postgres_scrub._WAIT_SECONDS", 0)
        secret = fill(ledger)
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        with pytest.raises(LedgerError, match="erase again"):
            ledger.erase("shop")
        reader.execute("ROLLBACK")
        monkeypatch.setattr("planchain._writer.stores.postgres_scrub._WAIT_SECONDS", 30)
        assert ledger.erase("shop") == 0 and not files_with(secret, database)


def test_the_table_is_rewritten_only_when_asked_and_needed():
    def table():
        return ledger._backend.store.execute("SELECT pg_relation_filenode('entries')")

    with Ledger(database := new_database()) as ledger:
        fill(ledger)
        first = table()
        assert "without --no-scrub" in command("erase", "--run", "shop", "--no-scrub", "--ledger", database)
        assert table() == first
        ledger.erase("shop")
        second = table()
        ledger.erase("shop")
        assert table() == second != first


@pytest.mark.parametrize("owns", [True, False], ids=["the database's owner", "another role"])
def test_a_role_that_cannot_rewrite_the_files_is_told(owns):
    database, role = new_database(), f"role_{secrets.token_hex(4)}"
    name = database.rpartition("/")[2]
    with connect(database) as connection:
        connection.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
        connection.execute(
            f"ALTER DATABASE {name} OWNER TO {role}" if owns else f"GRANT ALL ON DATABASE {name} TO {role}"
        )
    with Ledger(database.replace("planchain:", f"{role}:")) as ledger:
        secret = fill(ledger)
        with contextlib.nullcontext() if owns else pytest.raises(LedgerError, match="the database's owner"):
            ledger.erase("shop")
    assert not files_with(secret, database)
