"""A run's state, as far as a server shows it."""

import contextlib
from collections.abc import Callable

from planchain._http.wire import Snapshot
from planchain._writer.stores import Row
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, Trust, open_record
from planchain_verifier.rules import Cell, Past, State, agent_key, questions_key

from .client import NotFound


class RemoteState(State):
    """Cells are those of the latest snapshot, and others are fetched when asked for. Records are kept."""

    _key: bytes | None
    _key_known: bool

    def __init__(
        self,
        run: str,
        trust: Trust,
        fetch: Callable[[str, str | None], Snapshot],
        find: Callable[[str], Row],
        fetch_key: Callable[[str], bytes | None],
    ) -> None:
        super().__init__(run, trust)
        self._fetch, self._find, self._fetch_key = fetch, find, fetch_key
        self._values: dict[str, bytes | None] = {}
        self._agent = run

    @property
    def key(self) -> bytes | None:
        """An agent is not shown it. Only judging a call again needs it, so only that opens the owner's key."""
        if not self._key_known:
            self._key, self._key_known = self._fetch_key(self.run), True
        return self._key

    @key.setter
    def key(self, key: bytes | None) -> None:
        self._key, self._key_known = key, key is not None

    def show(self, agent: str, snapshot: Snapshot) -> None:
        self.cells.clear()
        self._values.clear()
        self._agent, self.key, self.last = agent, snapshot.key, Stamp.from_bytes(snapshot.last)
        self._take(snapshot)

    def load_cell(self, key: str, kind: type[Cell]) -> Cell | None:
        if key not in self._values:
            agent = key.partition("/")[2]
            if key in (agent_key(agent), questions_key(agent)):
                with contextlib.suppress(NotFound):
                    self._take(self._fetch(agent, None))
            else:
                self._take(self._fetch(self._agent, key))
        value = self._values.get(key)
        return None if value is None else kind.from_bytes(value)

    def load_record(self, record_id: bytes) -> Signed[Record] | None:
        row = self._row(record_id)
        return open_record(row.envelope) if row and row.verdict != "deny" else None

    def past(self, record_id: bytes) -> Past | None:
        row = self._row(record_id)
        return Past.of(open_record(row.envelope).record, Stamp.from_bytes(row.stamp)) if row else None

    def _take(self, snapshot: Snapshot) -> None:
        self._values = snapshot.cells | self._values
        self.records.update((signed.id, signed) for signed in map(open_record, snapshot.records))

    def _row(self, record_id: bytes) -> Row | None:
        try:
            row = self._find(record_id.hex())
        except NotFound:
            return None
        return row if row.run == self.run else None
