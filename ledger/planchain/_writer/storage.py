"""A run's state, as the rows and cells of a store hold it."""

from collections.abc import Callable

from planchain_schemas.details import Detail
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, unsafe_reopen
from planchain_verifier.rules import Agent, Past, Storage, agent_key, home_of, open_details

from .stores import Row
from .stores.sql import SqlStore


class RowStorage(Storage):
    """Finds earlier entries among rows, which may be any run's."""

    def __init__(self, run: str, find: Callable[[bytes], Row | None], open: Callable[[bytes], Signed[Record]]) -> None:
        self._run, self._find, self._open = run, find, open

    def record(self, record_id: bytes) -> Signed[Record] | None:
        row = self._row(record_id)
        return self._open(row.envelope) if row and row.verdict != "deny" else None

    def past(self, record_id: bytes) -> Past | None:
        row = self._row(record_id)
        return Past.of(self._open(row.envelope).record, Stamp.from_bytes(row.stamp)) if row else None

    def detail(self, record_id: bytes) -> Detail | None:
        row = self._row(record_id)
        return open_details(self._open(row.envelope).record, row.detail, None).detail if row else None

    def index(self, record_id: bytes) -> int | None:
        row = self._row(record_id)
        return row.number if row else None

    def _row(self, record_id: bytes) -> Row | None:
        row = self._find(record_id)
        return row if row and row.run == self._run else None


class StoreStorage(RowStorage):
    def __init__(self, store: SqlStore, run: str) -> None:
        super().__init__(run, store.row, unsafe_reopen)
        self._store = store

    def last_stamp(self) -> Stamp | None:
        return Stamp.from_bytes(stamp) if (stamp := self._store.last_stamp(self._run)) is not None else None

    def key(self) -> bytes | None:
        root = self.cell(agent_key(self._run))
        return row.reading if root and (row := self._row(Agent.from_bytes(root).first)) else None

    def cell(self, key: str) -> bytes | None:
        return self._store.cell(home_of(self._run, key), key)
