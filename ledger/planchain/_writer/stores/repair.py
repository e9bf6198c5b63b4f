"""What `planchain doctor` needs of a store beyond its daily work."""

import contextlib
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from planchain._errors import LedgerError

from . import Row
from .sql import SqlStore
from .sqlite import SqliteStore

LOOK_UP = ("id", "run", "seq", "agent", "kind", "verdict", "time", "tool")
_DAMAGE = re.compile("database disk image is malformed|file is not a database|malformed database schema")
_DRAFT = "ledger.rebuild."


def flaws(store: SqlStore) -> list[str]:
    """What the database finds wrong with its own file. A server checks its pages as it reads them."""
    if not isinstance(store, SqliteStore):
        return []
    try:
        found = [" ".join(flaw.split()) for (flaw,) in store.execute("PRAGMA integrity_check(3)")]
    except LedgerError as error:
        if not (damage := _DAMAGE.search(str(error))):
            raise
        return [damage[0]]
    return [] if found == ["ok"] else found


def entries_indexed(store: SqlStore) -> int:
    """The most that any readable index knows of. A damaged table can end early with no error."""
    counts = [0]
    if isinstance(store, SqliteStore):
        for through_index in ("WHERE id >= x''", "INDEXED BY entries_by_run WHERE run >= ''"):
            with contextlib.suppress(LedgerError):
                counts += store.execute(f"SELECT count(*) FROM entries {through_index}")[0]
    return max(counts)


def rewrite(store: SqlStore, fill: Callable[[SqlStore], None]) -> None:
    """Replace every page of a damaged file in one transaction, so that processes which have it open follow."""
    assert isinstance(store, SqliteStore)
    home = store.path.parent
    with store.writing(durable=True), tempfile.TemporaryDirectory(dir=home, prefix=_DRAFT) as folder:
        for stale in set(home.glob(f"{_DRAFT}*")) - {Path(folder)}:  # of a rebuild that was killed; it holds details
            shutil.rmtree(stale)
        fresh = SqliteStore(Path(folder), durable=False)
        try:
            with fresh.writing():
                fill(fresh)
        finally:
            fresh.disconnect()
        store.execute("ROLLBACK")  # SQLite's lock must be free for the copy; the writers' queue stays ours
        try:
            with (
                contextlib.closing(sqlite3.connect(fresh.path)) as source,
                contextlib.closing(sqlite3.connect(store.path)) as target,
            ):
                source.backup(target)
        except sqlite3.Error as error:
            raise LedgerError(f"cannot rewrite {store.path}: {error}") from None
        store.execute("BEGIN IMMEDIATE")


def delete_cell(store: SqlStore, run: object, key: object) -> None:
    store.execute("DELETE FROM cells WHERE run = ? AND key = ?", (run, key))


def set_derived(store: SqlStore, row: Row) -> None:
    """All of a row that follows from the log. Only within `unguarded`."""
    columns = (*LOOK_UP, "hashes")
    settings = ", ".join(f"{column} = ?" for column in columns)
    store.execute(
        f"UPDATE entries SET {settings} WHERE number = ?", (*(getattr(row, it) for it in columns), row.number)
    )


@contextlib.contextmanager
def unguarded(store: SqlStore) -> Iterator[None]:
    """Lifts the trigger that keeps entries as they are. Within a transaction, so no one else sees it gone."""
    if isinstance(store, SqliteStore):
        triggers = store.execute("SELECT sql FROM sqlite_master WHERE name = 'entries_hold'")
        store.execute("DROP TRIGGER IF EXISTS entries_hold")
        yield
        for (trigger,) in triggers:
            store.execute(trigger)
    else:
        store.execute("ALTER TABLE entries DISABLE TRIGGER entries_stay")
        yield
        store.execute("ALTER TABLE entries ENABLE TRIGGER entries_stay")
