"""Room on disk for what grows with a log while it is read, so that memory does not."""

import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

MAPPING = "mapping (key PRIMARY KEY, value) WITHOUT ROWID"
_HELD_BYTES = 2**20


class Scratch:
    """A SQLite database. With no `file`, it spills from its cache into a temporary one that no one else can open.

    Beside any `tables`, it is the mapping of bytes to bytes that the verifier's replay asks for.
    """

    def __init__(self, *tables: str, file: Path | None = None) -> None:
        self._connection = sqlite3.connect(file or "", isolation_level=None)
        self._held: dict[bytes, bytes] = {}  # a run's few busy keys are written again and again
        self._held_bytes = 0
        created = (f"CREATE TABLE {table}" for table in (MAPPING, *tables))
        settings = (f"PRAGMA {it}" for it in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -32768"))
        for statement in (*settings, *created, "BEGIN"):
            self.run(statement)

    def run(self, sql: str, *values: object) -> list[Any]:
        try:
            return self._connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise _no_room(error) from None

    def stream(self, sql: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._connection.execute(sql, values)
        except sqlite3.Error as error:
            raise _no_room(error) from None

    def get(self, key: bytes) -> bytes | None:
        if (value := self._held.get(key)) is None and (
            found := self.run("SELECT value FROM mapping WHERE key = ?", key)
        ):
            value = found[0][0]
        return value

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._held[key] = value
        self._held_bytes += len(key) + len(value)
        if self._held_bytes > _HELD_BYTES:
            self._write_held()

    def keep(self) -> None:
        """Leave all that it holds in its `file`."""
        self._write_held()
        self.run("COMMIT")

    def _write_held(self) -> None:
        try:
            self._connection.executemany("INSERT OR REPLACE INTO mapping VALUES (?, ?)", sorted(self._held.items()))
        except sqlite3.Error as error:
            raise _no_room(error) from None
        self._held, self._held_bytes = {}, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()


def _no_room(error: sqlite3.Error) -> OSError:
    return OSError(f"cannot use a temporary file: {error}; set $TMPDIR to a folder with room")
