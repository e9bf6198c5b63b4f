"""Clearing erased values out of PostgreSQL's files.

An update leaves the old row where it was, and a plain VACUUM frees its room without overwriting it. Only a rewrite of
the table drops those bytes, and it copies every old row that an open snapshot may still need.
"""

import time

from planchain._errors import LedgerError

from .sql import SqlStore

_WAIT_SECONDS = 5
_DONE = "scrubbed"  # the setting that holds the number of the last erasure before the last rewrite
_FILES = "SELECT pg_relation_filenode('entries'), pg_relation_filenode('pg_statistic')"
_HAS_OLDER_READER = """SELECT EXISTS (
    SELECT FROM (
        SELECT backend_xmin FROM pg_stat_activity WHERE datname = current_database() OR datname IS NULL
        UNION ALL SELECT xmin FROM pg_replication_slots
    ) AS held (since) WHERE age(since) >= age(?::text::xid8::xid))"""


def scrub(store: SqlStore) -> bool:
    """False if a reader still holds a copy. Nothing else can use the table while it is rewritten."""
    latest = store.execute("SELECT number FROM entries WHERE kind = 'erasure' ORDER BY number DESC LIMIT 1")
    if not latest or store.setting(_DONE) == (erasure := str(latest[0][0])):
        return True
    store.execute("ANALYZE entries")  # the planner's statistics hold samples of each column
    ((now,),) = store.execute("SELECT pg_current_xact_id()::text")
    deadline = time.monotonic() + _WAIT_SECONDS
    while store.execute(_HAS_OLDER_READER, (now,))[0][0]:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    (before,) = store.execute(_FILES)
    store.execute("VACUUM FULL entries, pg_statistic")
    if set(before) & set(store.execute(_FILES)[0]):  # it only warns of a table that it may not rewrite
        raise LedgerError(
            "the details are deleted, but stay in PostgreSQL's files; erase again with --ledger as the database's owner"
        )
    store.set_setting(_DONE, erasure)
    return True
