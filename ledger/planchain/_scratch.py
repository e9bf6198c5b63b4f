"""Room on disk for what grows with a log while it is read, so that memory does not."""

import sqlite3
from collections.abc import Iterator
from typing import Any, Self


class Scratch:
    """A nameless SQLite database. It spills from its cache into a temporary file that no one else can open.

    Beside any `tables`, it is the mapping of bytes to bytes that the verifier's replay asks for.
    """

    def __init__(self, *tables: str) -> None:
        self._connection = sqlite3.connect("", isolation_level=None)
        created = (f"CREATE TABLE {table}" for table in ("mapping (key PRIMARY KEY, value) WITHOUT ROWID", *tables))
        for statement in ("PRAGMA journal_mode = OFF", "PRAGMA cache_size = -32768", *created, "BEGIN"):
            self.run(statement)

    def run(self, sql: str, *values: object) -> list[Any]:
        return list(self.stream(sql, *values))

    def stream(self, sql: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._connection.execute(sql, values)
        except sqlite3.Error as error:
            raise OSError(f"cannot use a temporary file: {error}; set $TMPDIR to a folder with room") from None

    def get(self, key: bytes) -> bytes | None:
        return next((value for (value,) in self.run("SELECT value FROM mapping WHERE key = ?", key)), None)

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self.run("INSERT OR REPLACE INTO mapping VALUES (?, ?)", key, value)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
