"""A log in a PostgreSQL database, safe for any number of machines.

Writers queue on one row, so the log has one order and no gap. Every commit is durable. A transaction holds its new
entries back and sends them together, so a group of any size costs the same few round trips.
"""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import psycopg

from . import Row, postgres_scrub
from .postgres_pool import Connection, Database
from .sql import COLUMNS, PAGE_BYTES, Held, SqlStore

_TYPES = [
    "int8",
    "bytea",
    "text",
    "int8",
    "text",
    "text",
    "text",
    "int8",
    *["bytea"] * 3,
    *["text"] * 2,
    *["bytea"] * 2,
]
_SET_CELLS = """INSERT INTO cells (run, key, value) SELECT * FROM unnest(%b::text[], %b::text[], %b::bytea[])
    ON CONFLICT (run, key_digest(key)) DO UPDATE SET value = excluded.value"""


class PostgresStore(SqlStore):
    remains = (
        "PostgreSQL's write-ahead log until it is recycled, its archives, standbys that lag, a folder that was "
        "migrated here, and blocks that the disk has not yet reused"
    )
    _CELL = "SELECT value FROM cells WHERE run = ? AND key_digest(key) = key_digest(?)"

    def __init__(self, database: Database) -> None:
        self.database, self.name = database, database.name
        self._connection: Connection | None = None  # of the open transaction
        self._locked_version: str | None = None
        self._seen_version: str | None = None

    def another(self) -> "PostgresStore":
        """The same log and pool, for another thread."""
        return PostgresStore(self.database)

    def _run(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        sql = sql.replace("%", "%%").replace("?", "%s")
        with self._naming_failures():
            if self._connection is not None:
                return _fetched(self._connection.execute(sql, values, binary=True))
            with self._borrowed(sql, values) as cursor:
                return _fetched(cursor)

    def stream(self, sql: str, values: Sequence[object]) -> Iterator[Any]:
        with self.snapshot() if self._connection is None else contextlib.nullcontext():
            name = f"rows_{os.urandom(8).hex()}"
            self.execute(f"DECLARE {name} NO SCROLL CURSOR FOR {sql}", values)
            while rows := self.execute(f"FETCH 512 FROM {name}"):
                yield from rows

    def page(self, sql: str, values: Sequence[object], order: str) -> list[Row]:
        size = "coalesce(octet_length(detail), 0) + coalesce(octet_length(reading), 0)"
        sized = f"SELECT *, sum({size}) OVER (ORDER BY number {order}) - ({size}) AS before FROM ({sql}) AS found"
        sql = f"SELECT {COLUMNS} FROM ({sized}) AS sized WHERE before <= {PAGE_BYTES} ORDER BY number {order}"
        return [Row(*fields) for fields in self.execute(sql, values)]

    def changed(self) -> bool:
        version = self._value("SELECT version FROM head") if self._locked_version is None else self._locked_version
        seen, self._seen_version = self._seen_version, version
        return bool(seen != version)

    def reads_only(self) -> bool:
        return bool(self._value("SELECT current_setting('transaction_read_only') = 'on'"))

    def scrub(self, *, wait: bool) -> bool:
        return not wait or postgres_scrub.scrub(self)

    @contextlib.contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[None]:
        begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT version FROM head FOR UPDATE"
        with self._transaction(begin) as cursor:
            cursor.nextset()
            ((self._locked_version,),) = cursor.fetchall()
            self._held = Held()
            yield
            self._send_held()
            # Not a counter: after a failover that lost commits, the same number could stand for another state.
            version = os.urandom(16).hex()
            cursor.execute(f"UPDATE head SET version = '{version}'; COMMIT")
            if self._seen_version == self._locked_version:
                self._seen_version = version

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        with self._transaction("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            yield

    def disconnect(self) -> None:
        self._seen_version = None
        self.database.drop()

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[psycopg.Cursor[Any]]:
        with self._naming_failures(), self._borrowed(begin, None) as cursor:
            self._connection = cursor.connection
            try:
                yield cursor
            finally:
                self._connection, self._locked_version, self._held = None, None, None

    @contextlib.contextmanager
    def _borrowed(self, sql: str, values: Sequence[object] | None) -> Iterator[psycopg.Cursor[Any]]:
        """A connection on which `sql` has run. One that died while it lay in the pool costs the caller nothing."""
        for last_try in (False, True):
            connection, began = self.database.take(), False
            try:
                cursor = connection.execute(sql, values, binary=values is not None)
                began = True
                yield cursor
                return
            except psycopg.Error:
                if began or last_try or not connection.broken:
                    raise
            finally:
                self.database.give_back(connection)

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            raise self.database.failure(error) from None

    def _present(self, record_ids: Sequence[bytes]) -> list[tuple[bytes]]:
        # Planned anew each time: a plan that was made for a young, small table would scan the grown one.
        assert self._connection is not None
        sql = "SELECT id FROM entries WHERE id = ANY(%b)"
        return self._connection.execute(sql, (list(record_ids),), binary=True, prepare=False).fetchall()

    def _send(self, rows: Collection[Row], cells: dict[tuple[str, str], bytes]) -> None:
        assert self._connection is not None
        with self._naming_failures():
            if rows:
                with self._connection.cursor().copy(f"COPY entries ({COLUMNS}) FROM STDIN (FORMAT binary)") as copy:
                    copy.set_types(_TYPES)
                    for row in rows:
                        copy.write_row(row)
            if cells:
                runs, keys = map(list, zip(*cells, strict=True))
                self._connection.execute(_SET_CELLS, (runs, keys, list(cells.values())))


def _fetched(cursor: psycopg.Cursor[Any]) -> list[Any]:
    return cursor.fetchall() if cursor.rownumber is not None else []
