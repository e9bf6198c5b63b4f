import contextlib
import threading

import pytest

from planchain import Ledger, LedgerError, PlanchainError
from planchain._writer.stores.opening import open_store
from support.ledgers import audited
from support.postgres import PASSWORD, Postgres, new_database, shared_postgres
from support.servers import PLAN, ThreadServer

psycopg = pytest.importorskip("psycopg", reason="needs the `postgres` extra")


def test_it_denies_while_the_database_is_down_and_goes_on_afterwards():
    with contextlib.closing(Postgres()) as postgres, ThreadServer(url := postgres.new_database()) as server:
        ledger = Ledger(url)
        run = ledger.start(PLAN)
        postgres.crash()
        postgres.start()
        assert run.authorize("note", {})  # a connection that died while idle costs no call
        postgres.crash()
        decision = run.authorize("note", {})
        assert decision.code == "unavailable" and "refused" in decision.message and PASSWORD not in decision.message
        assert [server.ask(None, path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
        postgres.start()
        assert run.authorize("note", {}) and server.ask(None, "/readyz")[0] == 200
        assert audited(ledger).calls["allow"] == 2
        ledger.close()


@pytest.mark.parametrize(
    "password", ["hunter2", "hunter2%zz", "hun@hunter2", "1/hunter2", "x?hunter2", "hun ter2[hunter2"]
)
def test_a_password_is_never_shown(password):
    with pytest.raises(PlanchainError) as error:
        Ledger(shared_postgres().url("postgres").replace(PASSWORD, password))
    assert "hunter2" not in str(error.value)


def test_commits_are_durable_whatever_the_database_defaults_to():
    with psycopg.connect(url := new_database(), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET synchronous_commit = off")
    store = open_store(url)
    assert store.execute("SHOW synchronous_commit") == [("on",)]
    store.disconnect()


def test_a_later_schema_and_another_encoding_are_refused():
    Ledger(url := new_database()).close()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("UPDATE planchain.head SET migrations = migrations + 1")
    with pytest.raises(LedgerError, match="later Planchain"):
        Ledger(url)
    with pytest.raises(LedgerError, match="UTF8"):
        Ledger(shared_postgres().new_database("ENCODING 'LATIN1' TEMPLATE template0"))


def test_connections_are_reused_and_no_thread_is_left_to_cross_a_fork():
    url = new_database()
    before, store = set(threading.enumerate()), open_store(url)
    first = store.execute("SELECT pg_backend_pid()")
    assert store.another().execute("SELECT pg_backend_pid()") == first
    assert set(threading.enumerate()) <= before
    store.disconnect()
    assert store.execute("SELECT pg_backend_pid()") != first
    store.disconnect()


def test_a_database_on_another_machine_must_prove_who_it_is(monkeypatch):
    monkeypatch.delenv("PGSSLMODE", raising=False)
    # With `hostaddr`, the name is not looked up, and the connection stays on loopback.
    remote = new_database().replace("127.0.0.1", "db.invalid") + "?hostaddr=127.0.0.1"
    with pytest.raises(LedgerError, match="sslrootcert"):
        Ledger(remote)
    with Ledger(f"{remote}&sslmode=prefer") as ledger:
        assert ledger.trust()
