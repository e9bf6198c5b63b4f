"""Connections to PostgreSQL. No message from here holds a password."""

import threading
import weakref
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from .._errors import LedgerError, PlanchainError
from .postgres_migrations import SCHEMA, migrate

Connection: TypeAlias = psycopg.Connection[Any]
Pool: TypeAlias = ConnectionPool[Connection]

MAX_CONNECTIONS = 8
# Without these, a database that vanishes from the network holds its callers for a quarter of an hour.
_DEFAULTS = {
    "application_name": "planchain",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}


class Database:
    """A pool that any number of stores and threads may share. It opens on first use, and again after `drop`."""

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
        port = f":{stated['port']}" if "port" in stated else ""
        self.name = f"postgresql://{stated.get('host', '')}{port}/{stated.get('dbname', '')}"
        self._lock = threading.Lock()
        self._open: tuple[Pool, weakref.finalize[[], Database]] | None = None

    def pool(self) -> Pool:
        with self._lock:
            if self._open is None:
                # A pool connects in the background and reports only a timeout, so the first connection is made here.
                with psycopg.connect(**self._options) as connection:
                    _configure(connection)
                    migrate(connection, self.name)
                pool: Pool = ConnectionPool(
                    kwargs=self._options,
                    configure=_configure,
                    min_size=1,
                    max_size=MAX_CONNECTIONS,
                    timeout=5,
                    num_workers=1,
                    open=True,
                )
                self._open = pool, weakref.finalize(self, pool.close)
            return self._open[0]

    def drop(self, pool: Pool | None = None) -> None:
        """When one connection is lost, so are the others. With `pool`, only if that is still the one in use."""
        with self._lock:
            if self._open is not None and pool in (None, self._open[0]):
                close, self._open = self._open[1], None
                close()

    def failure(self, error: psycopg.Error) -> LedgerError:
        cause = error.diag.message_primary or str(error).partition("\n")[0]
        return LedgerError(f"cannot use the ledger {self.name}: {cause}")


def _configure(connection: Connection) -> None:
    connection.execute(
        f"""SET search_path = {SCHEMA};
        SET lock_timeout = '30s';
        SET idle_in_transaction_session_timeout = '20s';  -- a frozen replica must let go of the log's lock
        SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
    )
