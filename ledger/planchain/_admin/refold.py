"""What a store should hold beside its log, worked out again with the verifier's `apply`.

Only each entry's number, envelope and stamp are believed. What grows with the log is kept in a scratch database.
"""

from collections import OrderedDict
from collections.abc import Iterator

from planchain._writer.stores import Query, Row
from planchain._writer.stores.repair import Scratch
from planchain._writer.stores.sql import SqlStore
from planchain_schemas.errors import Malformed
from planchain_schemas.records import Action, Record
from planchain_schemas.stamps import Stamp, entry_bytes
from planchain_verifier.auditing import check_reading, open_stamp
from planchain_verifier.log import Frontier, Invalid, Signed, Trust, leaf_hash, open_record, unsafe_reopen
from planchain_verifier.rules import Cell, Past, State, apply, attempt_of, open_details

_PAGE_ROWS, _RUNS_KEPT, _CELLS_KEPT = 512, 256, 256
TABLES = (
    "cells (run, key, value, PRIMARY KEY (run, key)) WITHOUT ROWID",
    "entries (id PRIMARY KEY, run, number) WITHOUT ROWID",
    "runs (run PRIMARY KEY, size) WITHOUT ROWID",
)


class Refold:
    def __init__(self, store: SqlStore, scratch: Scratch, trust: Trust) -> None:
        self.tree = Frontier()
        self._store, self._scratch, self._trust = store, scratch, trust
        self._states: OrderedDict[str, State] = OrderedDict()

    def rest(self) -> Iterator[tuple[Row, Row, list[str]]]:
        """Each further row as it is, as it should be, and the cells that it sets. Raises `Invalid` at a bad entry."""
        for row in rows_from(self._store, self.tree.size):
            index = self.tree.size
            try:
                yield row, *self._take(row)
            except Invalid as error:
                raise Invalid(error.code, error.cause, index) from None
            except (Malformed, ArithmeticError, AttributeError, LookupError, StopIteration, ValueError):
                raise Invalid("malformed", "it cannot follow the entries before it", index) from None

    def _take(self, row: Row) -> tuple[Row, list[str]]:
        if row.number != self.tree.size:
            raise Invalid("missing_entry", "it is missing")
        if not isinstance(row.envelope, bytes) or not isinstance(row.stamp, bytes):
            raise Invalid("malformed", "its record or stamp is not bytes")
        signed, stamp = open_record(row.envelope), open_stamp(row.stamp)
        run, scratch = signed.record.run, self._scratch
        ((due,),) = scratch.run("SELECT coalesce((SELECT size FROM runs WHERE run = ?), 0)", run)
        if (stamp.index, stamp.seq) != (row.number, due):
            raise Invalid("wrong_stamp", "it is stamped for another place in the log")
        if not scratch.run("INSERT OR IGNORE INTO entries VALUES (?, ?, ?) RETURNING 1", signed.id, run, row.number):
            raise Invalid("repeated", "it repeats an earlier record")
        scratch.run("INSERT OR REPLACE INTO runs VALUES (?, ?)", run, due + 1)
        changes = apply(state := self._state(run), signed, stamp)
        state.advance(signed, stamp, changes)
        for key, cell in changes.items():
            scratch.run("INSERT OR REPLACE INTO cells VALUES (?, ?, ?)", run, key, cell.to_bytes())
        hashes = self.tree.append(leaf_hash(entry_bytes(row.envelope, row.stamp)))
        return derived(row, signed, stamp)._replace(hashes=b"".join(hashes)), list(changes)

    def _state(self, run: str) -> State:
        state = self._states.pop(run, None)
        if state is None or len(state.cells) + len(state.records) > _CELLS_KEPT:
            state = _ScratchState(run, self._trust, self._store, self._scratch)
        self._states[run] = state
        if len(self._states) > _RUNS_KEPT:
            self._states.popitem(last=False)
        return state


class _ScratchState(State):
    def __init__(self, run: str, trust: Trust, store: SqlStore, scratch: Scratch) -> None:
        super().__init__(run, trust)
        self._store, self._scratch = store, scratch

    def load_cell(self, key: str, kind: type[Cell]) -> Cell | None:
        found = self._scratch.run("SELECT value FROM cells WHERE run = ? AND key = ?", self.run, key)
        return kind.from_bytes(found[0][0]) if found else None

    def load_record(self, record_id: bytes) -> Signed[Record] | None:
        entry = self._entry(record_id)
        return entry[0] if entry and entry[1].verdict != "deny" else None

    def past(self, record_id: bytes) -> Past | None:
        entry = self._entry(record_id)
        return Past.of(entry[0].record, entry[1]) if entry else None

    def remember(self, signed: Signed[Record], stamp: Stamp) -> None:
        """The scratch database has it."""

    def _entry(self, record_id: bytes) -> tuple[Signed[Record], Stamp] | None:
        if not (found := self._scratch.run("SELECT number FROM entries WHERE id = ? AND run = ?", record_id, self.run)):
            return None
        ((envelope, stamp),) = self._store.execute("SELECT envelope, stamp FROM entries WHERE number = ?", found[0])
        return unsafe_reopen(envelope), Stamp.from_bytes(stamp)


def rows_from(store: SqlStore, start: int) -> Iterator[Row]:
    while page := store.rows(Query(start=start), _PAGE_ROWS):
        yield from page
        start = page[-1].number + 1


def derived(row: Row, signed: Signed[Record], stamp: Stamp) -> Row:
    """The row with the look-up columns that its entry gives. Its `detail` is None if that or the reading is damaged."""
    record = signed.record
    row = row._replace(
        id=signed.id,
        run=record.run,
        seq=stamp.seq,
        agent=record.agent,
        kind=record.kind,
        verdict=stamp.verdict,
        time=stamp.time,
    )
    try:
        details = open_details(record, row.detail, row.reading)
        if row.reading is not None:
            check_reading(details, stamp)
        named = isinstance(record, Action) and row.detail is not None
        return row._replace(tool=attempt_of(details).tool.replace("\0", "") if named else None)
    except (Invalid, TypeError):
        return row._replace(detail=None, reading=None)
