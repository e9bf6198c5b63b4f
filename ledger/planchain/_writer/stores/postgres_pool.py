"""Connections to PostgreSQL. No message from here holds a password."""

import contextlib
import os
import weakref
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from planchain._errors import LedgerError, PlanchainError
from planchain._home import is_loopback

from .postgres_migrations import SCHEMA, migrate

Connection: TypeAlias = psycopg.Connection[Any]

# Without these, a database that vanishes from the network holds its callers for a quarter of an hour.
_DEFAULTS = {
    "application_name": "planchain",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
_WHERE_AND_HOW = ("host", "hostaddr", "sslmode", "service")


class Database:
    """A pool that stores and threads may share. It grows to one connection for each store that is in use at once.

    It is not psycopg_pool, which connects in threads. One that is ending can hold a lock of OpenSSL's across a fork,
    and the child can then never connect.
    """

    def __init__(self, url: str) -> None:
        try:
            stated = conninfo_to_dict(url)
            # libpq takes the rest of a password with a bare `@` or `/` for the host or the database, and prints those.
            ambiguous = "@" in f"{stated.get('host')}{stated.get('port')}{stated.get('dbname')}"
        except (psycopg.Error, UnicodeError):
            ambiguous = True
        if ambiguous:
            raise PlanchainError(
                "the database's address is not of the form postgresql://USER:PASSWORD@HOST:PORT/NAME; "
                "in a password, write @ as %40, / as %2F and % as %25"
            )
        self._options: dict[str, Any] = {**_DEFAULTS, **stated, "client_encoding": "UTF8", "autocommit": True}
        self._tls_by_default = _needs_tls(stated)
        if self._tls_by_default:
            self._options["sslmode"] = "verify-full"
        port = f":{stated['port']}" if "port" in stated else ""
        self.name = f"postgresql://{stated.get('host', '')}{port}/{stated.get('dbname', '')}"
        self._idle: list[Connection] = []
        weakref.finalize(self, _close_all, self._idle)

    def take(self) -> Connection:
        with contextlib.suppress(IndexError):
            return self._idle.pop()
        connection = psycopg.connect(**self._options)
        try:
            _configure(connection)
            migrate(connection, self.name)
        except BaseException:
            connection.close()
            raise
        return connection

    def give_back(self, connection: Connection) -> None:
        with contextlib.suppress(psycopg.Error):
            connection.rollback()
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            self._idle.append(connection)
        else:  # when one connection is lost, so are the others
            connection.close()
            self.drop()

    def drop(self) -> None:
        _close_all(self._idle)

    def failure(self, error: psycopg.Error) -> LedgerError:
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        if self._tls_by_default and ("SSL" in cause or "certificate" in cause):
            cause += "; give its authority as ?sslrootcert=FILE, or add ?sslmode=prefer on a network that you trust"
        return LedgerError(f"cannot use the ledger {self.name}: {cause}")


def _needs_tls(stated: dict[str, Any]) -> bool:
    """By libpq's default, anyone on the way to another machine could read the details and forge the counters."""
    given = {name: stated.get(name) or os.environ.get(f"PG{name.upper()}") for name in _WHERE_AND_HOW}
    if given["sslmode"] or given["service"]:
        return False
    hosts = (given["host"] or given["hostaddr"] or "").split(",")
    return not all(not host or host.startswith(("/", "@")) or is_loopback(host) for host in hosts)


def _close_all(idle: list[Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            idle.pop().close()


def _configure(connection: Connection) -> None:
    connection.execute(
        f"""SET search_path = {SCHEMA};
        SET lock_timeout = '30s';
        SET idle_in_transaction_session_timeout = '20s';  -- a frozen replica must let go of the log's lock
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
    )
