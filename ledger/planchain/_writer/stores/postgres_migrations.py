"""The PostgreSQL schema. Add a migration for each change, and never edit one."""

from typing import Any, LiteralString

import psycopg

from planchain._errors import LedgerError

from .inbox import OF_FIRST_RELEASE

SCHEMA: LiteralString = "planchain"

MIGRATIONS: tuple[LiteralString, ...] = (
    r"""
    -- One row. Writers queue on it, and each leaves a new random `version` there.
    CREATE TABLE head (single boolean PRIMARY KEY DEFAULT true CHECK (single), migrations integer, version text);
    INSERT INTO head (version) VALUES ('');
    CREATE TABLE entries (
        number bigint PRIMARY KEY, id bytea NOT NULL UNIQUE, run text COLLATE "C" NOT NULL, seq bigint NOT NULL,
        agent text NOT NULL, kind text NOT NULL, verdict text NOT NULL, time bigint NOT NULL,
        envelope bytea NOT NULL, stamp bytea NOT NULL, hashes bytea NOT NULL,
        tool text, message text, detail bytea, reading bytea
    );
    CREATE INDEX entries_by_run ON entries (run, number);
    CREATE INDEX entries_asking ON entries (time) WHERE verdict = 'ask';
    CREATE INDEX entries_starting ON entries (number) WHERE kind = 'plan';
    -- The key of a deep delegate's cell can be longer than an index allows.
    CREATE FUNCTION key_digest(key text) RETURNS bytea LANGUAGE sql IMMUTABLE
        RETURN sha256(decode(replace(key, E'\\', E'\\\\'), 'escape'));
    CREATE TABLE cells (run text COLLATE "C" NOT NULL, key text COLLATE "C" NOT NULL, value bytea NOT NULL);
    CREATE UNIQUE INDEX cells_by_key ON cells (run, key_digest(key));
    ALTER TABLE cells REPLICA IDENTITY FULL;
    CREATE TABLE settings (name text PRIMARY KEY, value text NOT NULL);
    CREATE FUNCTION append_only() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''the log is append-only''; END';
    CREATE TRIGGER entries_stay BEFORE DELETE OR TRUNCATE OR UPDATE OF number, id, envelope, stamp, hashes ON entries
        EXECUTE FUNCTION append_only();
    """,
    f"""
    CREATE TABLE inbox (
        run text COLLATE "C" NOT NULL, cell text COLLATE "C" NOT NULL, id bytea NOT NULL, approved integer NOT NULL,
        lapses bigint NOT NULL
    );
    CREATE INDEX inbox_by_run ON inbox (run, id);
    CREATE INDEX inbox_by_time ON inbox (approved, lapses);
    ALTER TABLE inbox REPLICA IDENTITY FULL;
    INSERT INTO inbox {OF_FIRST_RELEASE};
    """,
)

_MIGRATION_LOCK = int.from_bytes(b"planchai")


def migrate(connection: psycopg.Connection[Any], name: str) -> None:
    """Replicas may start together. Once the schema is current, this needs no right to change it."""
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise LedgerError(f"{name} has the encoding {encoding}; create it with `createdb -E UTF8 -T template0`")
    if _applied(connection, name) == len(MIGRATIONS):
        return
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.execute("SELECT pg_advisory_xact_lock(%s)", (_MIGRATION_LOCK,))
        if not connection.execute("SELECT FROM pg_namespace WHERE nspname = %s", (SCHEMA,)).rowcount:
            connection.execute(f"CREATE SCHEMA {SCHEMA}")
        for migration in MIGRATIONS[_applied(connection, name) :]:
            connection.execute(migration)
        connection.execute(f"UPDATE {SCHEMA}.head SET migrations = %s", (len(MIGRATIONS),))


def _applied(connection: psycopg.Connection[Any], name: str) -> int:
    if not connection.execute("SELECT FROM pg_tables WHERE schemaname = %s AND tablename = 'head'", (SCHEMA,)).rowcount:
        return 0
    applied: int = connection.execute(f"SELECT migrations FROM {SCHEMA}.head").fetchall()[0][0]
    if applied > len(MIGRATIONS):
        raise LedgerError(f"{name} was written by a later Planchain; upgrade to open it")
    return applied
