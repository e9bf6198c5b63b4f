"""A log in one SQLite file, safe for many processes.

Writers queue on a file lock, not on SQLite's own. It also covers the WAL checkpoint that a commit may run, because
SQLite before 3.51.3 can lose commits when one connection checkpoints while another writes.
"""

import contextlib
import fcntl
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from planchain._errors import LedgerError, damaged
from planchain._files import exists, wait_for_lock

from . import Row
from .inbox import OF_FIRST_RELEASE
from .sql import INSERT, SET_CELLS, SqlStore
from .sqlite_causes import cause, why_read_only
from .sqlite_files import OpenFiles, is_read_only, read_only_options, replaced

SCHEMA_VERSION = 2
LOCK_TIMEOUT = 30.0
_SCRUB_MILLIS = 5000  # writers wait meanwhile
_ROWS_A_STATEMENT = 32  # the connection keeps 128 statements compiled, and each length is another


class SqliteStore(SqlStore):
    remains = "blocks that the disk has not yet reused"

    def __init__(self, folder: Path, *, durable: bool) -> None:
        self.path, self._durable = folder / "ledger.db", durable
        self.name = str(self.path)
        self._connection: sqlite3.Connection | None = None
        self._cursor: sqlite3.Cursor | None = None  # for statements that are read to their end at once
        self._files: OpenFiles | None = None  # of this connection, or else of the last
        self._lock_file = -1
        self._version: int | None = None
        self._reads_only = self._asked_under_lock = False

    def another(self) -> "SqliteStore":
        return SqliteStore(self.path.parent, durable=self._durable)

    def _run(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            if self._cursor is None:
                self._cursor = (self._connection or self._connect()).cursor()
            return self._cursor.execute(sql, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    def stream(self, sql: str, values: Sequence[object]) -> Iterator[Any]:
        self._send_held()
        try:
            with contextlib.closing((self._connection or self._connect()).execute(sql, values)) as cursor:
                yield from cursor
        except (sqlite3.Error, OSError) as error:
            raise self._failure(error) from None

    def changed(self) -> bool:
        if self._asked_under_lock:  # nobody else can have committed since
            return False
        version = self._run("PRAGMA data_version")[0][0]
        overwritten = self._check_files()
        self._asked_under_lock = self._held is not None
        seen, self._version = self._version, version
        return overwritten or bool(seen != version)

    def reads_only(self) -> bool:
        try:
            return is_read_only(self.path)
        except OSError as error:
            raise self._failure(error) from None

    @contextlib.contextmanager
    def writing(self, *, durable: bool = False) -> Iterator[None]:
        if self._reads_only:  # it may have become writable
            self.disconnect()
        if syncs_once := durable and not self._durable:
            self._set_sync(durable=True)
        elif self._connection is None:
            self.execute("SELECT 1")
        try:
            self._lock()
            self._run("BEGIN IMMEDIATE")
            yield
            self.execute("COMMIT")
            self._check_files()  # an entry in a file that has just lost its place is lost with it
        finally:
            self._release()
            if syncs_once and self._connection is not None:
                self._set_sync(durable=False)

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[None]:
        self.execute("BEGIN")
        try:
            yield
            self._check_files(sync=self.reads_only())
        finally:
            self._roll_back()

    def scrub(self, *, wait: bool) -> bool:
        """`secure_delete` has zeroed the new pages. The old ones last until the WAL is written back and emptied."""
        self.execute(f"PRAGMA busy_timeout = {_SCRUB_MILLIS * wait}")
        self._lock()
        try:
            return not self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        finally:
            self._unlock()
            self.execute(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000:.0f}")

    def disconnect(self) -> None:
        connection, lock_file = self._connection, self._lock_file
        self._connection, self._cursor, self._lock_file, self._version = None, None, -1, None
        self._reads_only = False
        if connection is not None:
            connection.close()
        if lock_file >= 0:
            with contextlib.suppress(OSError):  # it is closed all the same, and held no data
                os.close(lock_file)

    def _present(self, record_ids: Sequence[bytes]) -> list[tuple[bytes]]:
        return self._run(f"SELECT id FROM entries WHERE id IN ({', '.join('?' * len(record_ids))})", record_ids)

    def _send(self, rows: Collection[Row], cells: dict[tuple[str, str], bytes]) -> None:
        """Not `executemany`, which hands the interpreter's lock to another thread and back for each row."""
        for sql, items in ((INSERT, list(rows)), (SET_CELLS, [(*place, value) for place, value in cells.items()])):
            for start in range(0, len(items), _ROWS_A_STATEMENT):
                part = items[start : start + _ROWS_A_STATEMENT]
                places = [f"({', '.join('?' * len(part[0]))})"] * len(part)
                self._run(sql.format(", ".join(places)), [value for item in part for value in item])

    def _check_files(self, *, sync: bool = False) -> bool:
        """Whether the database has shrunk, as it does when an older copy is written over it."""
        if (files := self._files) is None:
            return False
        try:
            size = files.check()
            if sync:
                files.sync()
        except OSError as error:
            raise self._failure(error) from None
        except LedgerError:
            if self._reads_only:
                self.disconnect()
            raise
        if shrunk := size < files.size:
            self._run("PRAGMA shrink_memory")  # the cache still holds the pages that were there
            if self._run("PRAGMA quick_check(1)") != [("ok",)]:
                raise replaced(self.path)
        files.size = size
        return shrunk

    def _connect(self) -> sqlite3.Connection:
        try:
            if self._files is not None:
                self._files.check_same_database()
            return self._open_to_read() if is_read_only(self.path) else self._open_to_write()
        except BaseException:
            self.disconnect()
            raise

    def _open_to_read(self) -> sqlite3.Connection:
        options = read_only_options(self.path)
        self._files, self._reads_only = OpenFiles(self.path, shared=options == "mode=ro"), True
        connection = self._open(options)
        if "unix-none" in options:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in this process's memory
        if self._schema_version(connection) == 1:  # it cannot be migrated here
            connection.execute(f"CREATE TEMP VIEW inbox AS {OF_FIRST_RELEASE}")
        return connection

    def _open_to_write(self) -> sqlite3.Connection:
        if not exists(self.path.parent):  # `mkdir` alone can report a failing disk as "File exists"
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = os.open(self.path.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600)
        self._lock()  # closing any descriptor of the database would drop SQLite's locks, so create it only once
        if not exists(self.path):
            Path(f"{self.path}-shm").unlink(missing_ok=True)  # a process may still share it for a deleted database
            self.path.touch(mode=0o600)
        connection = self._open("mode=rw")
        connection.execute("PRAGMA fullfsync = ON")  # without it, macOS leaves a sync in the drive's cache
        connection.execute("PRAGMA secure_delete = ON")  # from the start, or a page split leaves copies behind
        self._set_sync(durable=self._durable)
        version = self._schema_version(connection)
        connection.execute("PRAGMA journal_mode = WAL")
        if version < SCHEMA_VERSION:
            from .sqlite_migrations import migrate

            migrate(connection)
        self._files = OpenFiles(self.path, shared=True)
        fcntl.flock(self._lock_file, fcntl.LOCK_UN)
        return connection

    def _open(self, options: str) -> sqlite3.Connection:
        uri = f"{self.path.absolute().as_uri()}?{options}"
        self._connection = sqlite3.connect(
            uri, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False, uri=True
        )
        return self._connection

    def _schema_version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > SCHEMA_VERSION:
            raise LedgerError(f"{self.path} was written by a later Planchain; upgrade to open it")
        return version

    def _set_sync(self, *, durable: bool) -> None:
        self.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")

    def _lock(self) -> None:
        if self._reads_only:
            raise LedgerError(f"cannot write the ledger {self.path}: {why_read_only(self.path)}")
        try:
            if not wait_for_lock(self._lock_file, LOCK_TIMEOUT):
                raise LedgerError(f"another process has held the lock on {self.path} for {LOCK_TIMEOUT:.0f} seconds")
        except OSError as error:
            raise self._failure(error) from None

    def _release(self) -> None:
        self._held, self._asked_under_lock = None, False
        self._roll_back()
        if self._reads_only:  # SQLite would never try again to open it for writing
            self.disconnect()
        elif self._connection is not None:
            self._unlock()

    def _unlock(self) -> None:
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_UN)
        except OSError:
            self.disconnect()  # which lets go of the lock too

    def _roll_back(self) -> None:
        try:
            if self._connection is not None and self._connection.in_transaction:
                self._connection.execute("ROLLBACK")
        except sqlite3.Error:
            self.disconnect()

    def _failure(self, error: Exception) -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        self._reads_only |= code == sqlite3.SQLITE_READONLY
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return damaged(f"{self.path}: {error}")
        return LedgerError(f"cannot use the ledger {self.path}: {cause(error, self.path)}")
