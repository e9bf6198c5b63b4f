"""The auditor's own file: a replay's state as it was at the checkpoint of their last audit."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._scratch import MAPPING, Scratch
from planchain_schemas.errors import Malformed
from planchain_verifier.auditing import Saved

_APPLICATION = int.from_bytes(b"PCau")
_ERASES = """SELECT 1 FROM layer.mapping AS new CROSS JOIN main.mapping AS old USING (key)
    WHERE new.value = x'' AND old.value != x'' LIMIT 1"""


def read_saved(path: Path) -> Saved | None:
    """None if there is no audit in it yet."""
    if not path.exists():
        return None
    with _opened(path) as database:
        return _saved(database)


def save(path: Path, layers: Sequence[Path], before: Saved | None, after: Saved) -> None:
    """Add what the parts of an audit have changed, all of it or none."""
    first, *others = layers
    with _opened(first) as database:  # a connection attaches only ten files
        database.execute("PRAGMA journal_mode = OFF")
        for layer in others:
            database.execute("ATTACH ? AS layer", (str(layer),))
            database.execute("INSERT OR REPLACE INTO main.mapping SELECT * FROM layer.mapping")
            database.execute("DETACH layer")
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # it holds users' words, as the export does
    with _opened(path) as database:
        database.execute("ATTACH ? AS layer", (str(first),))
        database.execute("BEGIN IMMEDIATE")
        if _saved(database) != before:
            raise PlanchainError(f"another audit has changed {path} meanwhile; nothing was saved")
        if before is None:
            database.execute(f"PRAGMA main.application_id = {_APPLICATION}")
            database.execute(f"CREATE TABLE main.{MAPPING}")
            database.execute("CREATE TABLE main.audit (one PRIMARY KEY, saved)")
        if database.execute(_ERASES).fetchall():
            database.execute("PRAGMA main.user_version = 1")  # until it has been rewritten, by this audit or the next
        database.execute("INSERT OR REPLACE INTO main.mapping SELECT * FROM layer.mapping")
        database.execute("INSERT OR REPLACE INTO main.audit VALUES (1, ?)", (after.to_bytes(),))
        database.execute("COMMIT")
        if database.execute("PRAGMA main.user_version").fetchone() != (0,):
            database.execute("VACUUM")  # `secure_delete` misses the copies that a row leaves as it moves between pages
            database.execute("PRAGMA main.user_version = 0")


class Layered:
    """Reads see the saved state under what this audit has changed. Only that layer is written."""

    def __init__(self, layer: Scratch, saved: sqlite3.Connection) -> None:
        self._layer, self._saved = layer, saved

    def get(self, key: bytes) -> bytes | None:
        if (value := self._layer.get(key)) is None:
            found = self._saved.execute("SELECT value FROM mapping WHERE key = ?", (key,)).fetchone()
            value = found[0] if found else None
        return value

    def __setitem__(self, key: bytes, value: bytes) -> None:
        self._layer[key] = value


@contextlib.contextmanager
def layered(layer: Scratch, path: Path | None, saved: Saved | None) -> Iterator[Layered | Scratch]:
    if path is None or saved is None:
        yield layer
        return
    with _opened(path) as database:
        database.execute("BEGIN")  # so that no other audit can save while this one reads
        if _saved(database) != saved:
            raise PlanchainError(f"another audit has changed {path} meanwhile; try again")
        yield Layered(layer, database)


def _saved(database: sqlite3.Connection) -> Saved | None:
    if not database.execute("SELECT 1 FROM main.sqlite_master").fetchall():
        return None
    if database.execute("PRAGMA main.application_id").fetchone() != (_APPLICATION,):
        raise Malformed("it is another program's database")
    (found,) = database.execute("SELECT saved FROM main.audit").fetchone() or [b""]
    return Saved.from_bytes(found)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
            yield database
    except (sqlite3.Error, Malformed) as error:
        raise PlanchainError(f"cannot use {path} as an audit's state: {error}") from None
