"""A run's state, as far as a server shows it."""

import contextlib
from collections.abc import Callable

from planchain._http.wire import Snapshot
from planchain._writer.storage import RowStorage
from planchain._writer.stores import Row
from planchain_schemas.details import Detail, OwnParams, commitment
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, open_record
from planchain_verifier.rules import agent_key, questions_key

from .client import NotFound


class ServerStorage(RowStorage):
    """Cells are those of the latest snapshot, and others are fetched when asked for."""

    _snapshot: Snapshot

    def __init__(
        self,
        agent: str,
        fetch: Callable[[str, str | None], Snapshot],
        find: Callable[[str], Row],
        fetch_key: Callable[[str], bytes | None],
    ) -> None:
        def find_by_id(record_id: bytes) -> Row | None:
            with contextlib.suppress(NotFound):
                return find(record_id.hex())
            return None

        super().__init__(agent.partition("/")[0], find_by_id, open_record)
        self._agent, self._fetch, self._fetch_key = agent, fetch, fetch_key
        self._cells: dict[str, bytes | None] = {}
        self._records: dict[bytes, Signed[Record]] = {}
        self._own: dict[bytes, bytes] = {}  # by digest

    def show(self, snapshot: Snapshot) -> None:
        self._snapshot, self._cells, self._own = snapshot, {}, {}
        self._take(snapshot)

    def last_stamp(self) -> Stamp:
        return Stamp.from_bytes(self._snapshot.last)

    def key(self) -> bytes | None:
        """An agent is not shown it. Only judging a call again needs it, so only that opens the owner's key."""
        return self._snapshot.key or self._fetch_key(self._run)

    def cell(self, key: str) -> bytes | None:
        if key not in self._cells:
            agent = key.partition("/")[2]
            if key in (agent_key(agent), questions_key(agent)):
                with contextlib.suppress(NotFound):
                    self._take(self._fetch(agent, None))
            else:
                self._take(self._fetch(self._agent, key))
        return self._cells.get(key)

    def record(self, record_id: bytes) -> Signed[Record] | None:
        return self._records.get(record_id) or super().record(record_id)

    def detail(self, record_id: bytes) -> Detail | None:
        """An agent is shown its run's parameters, but not the rest of the root plan's detail."""
        if (signed := self._records.get(record_id)) and signed.record.kind == "plan":
            return Detail.from_bytes(self._snapshot.params) if self._snapshot.params else None
        return super().detail(record_id)

    def own_params(self, record_id: bytes, digest: bytes) -> OwnParams | None:
        return OwnParams.from_bytes(self._own[digest]) if digest in self._own else None

    def _take(self, snapshot: Snapshot) -> None:
        self._cells = snapshot.cells | self._cells
        self._own.update((commitment(own), own) for own in snapshot.own_params or ())
        self._records.update((signed.id, signed) for signed in map(open_record, snapshot.records))
