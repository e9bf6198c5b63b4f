"""The queries that every SQL store shares."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from .._errors import damaged
from . import Query, Row, is_storable

COLUMNS = ", ".join(Row._fields)
_INSERT = f"INSERT INTO entries ({COLUMNS}) VALUES ({', '.join('?' * len(Row._fields))})"
_SET_CELL = (
    "INSERT INTO cells (run, key, value) VALUES (?, ?, ?) ON CONFLICT (run, key) DO UPDATE SET value = excluded.value"
)
_SET_SETTING = (
    "INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)
PAGE_BYTES = 8 * 2**20


class SqlStore(ABC):
    @abstractmethod
    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement with `?` placeholders, and return its rows."""

    @abstractmethod
    def stream(self, sql: str, values: Sequence[object]) -> Iterator[Any]:
        """The same, a row at a time."""

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[None]: ...

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see one moment, while others go on writing."""

    def _value(self, sql: str, *values: object) -> Any:
        if not all(is_storable(value) for value in values if isinstance(value, str)):
            return None
        found = self.execute(sql, values)
        return found[0][0] if found else None

    def size(self) -> int:
        return int(self._value("SELECT coalesce(max(number) + 1, 0) FROM entries"))

    def append(self, row: Row, cells: Iterable[tuple[str, bytes]]) -> None:
        self.execute(_INSERT, row)
        if cells:
            self.set_cells(row.run, cells)

    def set_cells(self, run: str, cells: Iterable[tuple[str, bytes]]) -> None:
        for key, value in cells:
            self.execute(_SET_CELL, (run, key, value))

    def erase(self, run: str, before: int, *, key: bool) -> None:
        self.execute(
            "UPDATE entries SET tool = NULL, message = NULL, detail = NULL, "
            "reading = CASE WHEN kind = 'plan' THEN reading END "
            "WHERE run = ? AND seq < ? AND (detail IS NOT NULL OR message IS NOT NULL)",
            (run, before),
        )
        if key:
            self.execute("UPDATE entries SET reading = NULL WHERE run = ? AND kind = 'plan'", (run,))

    def scrub(self, *, wait: bool) -> bool:
        """A database server's files are for its operator to clear."""
        return True

    def foresee(self, record_ids: Sequence[bytes]) -> None:  # noqa: B027
        """This transaction will look these ids up. A store across a network does so at once."""

    def row(self, record_id: bytes) -> Row | None:
        found = self.execute(f"SELECT {COLUMNS} FROM entries WHERE id = ?", (record_id,))
        return Row(*found[0]) if found else None

    def ids_between(self, low: bytes, high: bytes, limit: int) -> list[bytes]:
        return [
            row[0]
            for row in self.execute("SELECT id FROM entries WHERE id BETWEEN ? AND ? LIMIT ?", (low, high, limit))
        ]

    def rows(self, query: Query, limit: int) -> list[Row]:
        if not is_storable(f"{query.run}{query.agent}{query.tool}"):
            return []
        run = query.run or (query.agent and query.agent.partition("/")[0])
        conditions = {
            "number >= ?": query.start,
            "number < ?": query.stop,
            "run = ?": run,
            "agent = ?": query.agent,
            "verdict = ?": query.verdict,
            "tool = ?": query.tool,
            "time >= ?": query.since,
            "time < ?": query.until,
        }
        used = {sql: value for sql, value in conditions.items() if value is not None}
        where = [*used, *[f"kind IN ({', '.join('?' * len(query.kinds))})"] * bool(query.kinds)]
        # A partial index serves only a query that repeats its condition word for word.
        where += ["verdict = 'ask'"] * (query.verdict == "ask") + ["kind = 'plan'"] * (tuple(query.kinds) == ("plan",))
        order = "DESC" if query.newest_first else "ASC"
        sql = f"SELECT {COLUMNS} FROM entries WHERE {' AND '.join(where)} ORDER BY number {order} LIMIT ?"
        return self.page(sql, (*used.values(), *query.kinds, limit), order)

    def page(self, sql: str, values: Sequence[object], order: str) -> list[Row]:
        """The rows of a query, up to the first that takes them past `PAGE_BYTES`."""
        page, size = [], 0
        for fields in self.stream(sql, values):
            page.append(row := Row(*fields))
            size += len(row.detail or b"") + len(row.reading or b"")
            if size > PAGE_BYTES:
                break
        return page

    def last_stamp(self, run: str) -> bytes | None:
        stamp: bytes | None = self._value("SELECT stamp FROM entries WHERE run = ? ORDER BY number DESC LIMIT 1", run)
        return stamp

    def hashes(self, number: int) -> bytes:
        hashes: bytes | None = self._value("SELECT hashes FROM entries WHERE number = ?", number)
        if hashes is None:
            raise damaged(f"entry {number} is missing")
        return hashes

    def cell(self, run: str, key: str) -> bytes | None:
        value: bytes | None = self._value("SELECT value FROM cells WHERE run = ? AND key = ?", run, key)
        return value

    def setting(self, name: str) -> str | None:
        value: str | None = self._value("SELECT value FROM settings WHERE name = ?", name)
        return value

    def set_setting(self, name: str, value: str) -> None:
        self.execute(_SET_SETTING, (name, value))
