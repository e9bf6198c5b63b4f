"""The SQLite schema. Add a migration for each change, never edit one, and raise `SCHEMA_VERSION` in sqlite.py."""

import sqlite3

from sqlite_utils import Database, Migrations

from .inbox import OF_FIRST_RELEASE

migrations = Migrations("planchain")


@migrations()
def m001_log(db: Database) -> None:
    for statement in (
        """CREATE TABLE entries (
            number INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, run TEXT NOT NULL, seq INTEGER NOT NULL,
            agent TEXT NOT NULL, kind TEXT NOT NULL, verdict TEXT NOT NULL, time INTEGER NOT NULL,
            envelope BLOB NOT NULL, stamp BLOB NOT NULL, hashes BLOB NOT NULL,
            tool TEXT, message TEXT, detail BLOB, reading BLOB
        )""",
        "CREATE INDEX entries_by_run ON entries (run)",  # an index also holds the number, in order
        "CREATE INDEX entries_asking ON entries (time) WHERE verdict = 'ask'",
        "CREATE INDEX entries_starting ON entries (number) WHERE kind = 'plan'",
        "CREATE TABLE cells (run TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (run, key)) WITHOUT ROWID",
        "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
        """CREATE TRIGGER entries_stay BEFORE DELETE ON entries
            BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END""",
        """CREATE TRIGGER entries_hold BEFORE UPDATE OF number, id, envelope, stamp, hashes ON entries
            BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END""",
        "PRAGMA user_version = 1",
    ):
        db.execute(statement)


@migrations()
def m002_inbox(db: Database) -> None:
    for statement in (
        """CREATE TABLE inbox (
            run TEXT NOT NULL, cell TEXT NOT NULL, id BLOB NOT NULL, approved INTEGER NOT NULL, lapses INTEGER NOT NULL
        )""",
        "CREATE INDEX inbox_by_run ON inbox (run, id)",
        "CREATE INDEX inbox_by_time ON inbox (approved, lapses)",
        f"INSERT INTO inbox {OF_FIRST_RELEASE}",
        "PRAGMA user_version = 2",
    ):
        db.execute(statement)


def migrate(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False))
