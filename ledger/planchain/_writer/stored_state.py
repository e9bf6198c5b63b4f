"""A run's state, read through from a store."""

from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, Trust, unsafe_reopen
from planchain_verifier.rules import Agent, Cell, Past, State, agent_key

from .stores import Row, Store

_CELLS_KEPT, _PASTS_KEPT = 4096, 256


class StoredState(State):
    def __init__(self, store: Store, run: str, trust: Trust) -> None:
        super().__init__(run, trust)
        self._store = store
        self._recent: dict[bytes, Past] = {}
        self.generation = -1  # of the keeper's cache, when the cells were last known to be current

    def refresh(self, trust: Trust) -> None:
        """Forget what another writer may have changed. Records never change, so their compiled plans stay."""
        self.trust = trust
        self.cells.clear()
        self._recent.clear()
        stamp = self._store.last_stamp(self.run)
        self.last = None if stamp is None else Stamp.from_bytes(stamp)
        root = self.cell(agent_key(self.run), Agent)
        self.key = row.reading if root and (row := self._row(root.first)) else None

    def load_cell(self, key: str, kind: type[Cell]) -> Cell | None:
        value = self._store.cell(self.run, key)
        return None if value is None else kind.from_bytes(value)

    def load_record(self, record_id: bytes) -> Signed[Record] | None:
        row = self._row(record_id)
        return unsafe_reopen(row.envelope) if row and row.verdict != "deny" else None

    def past(self, record_id: bytes) -> Past | None:
        if past := self._recent.get(record_id):
            return past
        row = self._row(record_id)
        return Past.of(unsafe_reopen(row.envelope).record, Stamp.from_bytes(row.stamp)) if row else None

    def remember(self, signed: Signed[Record], stamp: Stamp) -> None:
        """An outcome usually follows its action closely. Everything older is in the store."""
        if len(self._recent) >= _PASTS_KEPT:
            self._recent.clear()
            if len(self.cells) > _CELLS_KEPT:
                self.cells.clear()
        self._recent[signed.id] = Past.of(signed.record, stamp)

    def _row(self, record_id: bytes) -> Row | None:
        row = self._store.row(record_id)
        return row if row and row.run == self.run else None
