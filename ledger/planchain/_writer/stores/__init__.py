"""What a store keeps: entries, the cells that cache their fold, and a few settings. A store holds no rules."""

import re
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from planchain_verifier.log import Stored

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_storable(text: str) -> bool:
    """No entry has other text, and a database would take a search for it as an error."""
    return not _UNSTORABLE.search(text)


class Row(NamedTuple):
    """An entry. `envelope` and `stamp` are the log; the fields before them repeat parts of it, for look-up."""

    number: int  # its index in the log
    id: bytes
    run: str
    seq: int
    agent: str
    kind: str
    verdict: str
    time: int
    envelope: bytes
    stamp: bytes
    hashes: bytes  # of the complete subtrees that end at this leaf, lowest first
    # The rest can be erased.
    tool: str | None
    message: str | None
    detail: bytes | None
    reading: bytes | None

    @property
    def stored(self) -> Stored:
        return Stored(self.envelope, self.stamp, self.detail, self.reading)


class Query(NamedTuple):
    start: int = 0  # entries numbered from `start` and below `stop`
    stop: int | None = None
    run: str | None = None
    agent: str | None = None
    kinds: Sequence[str] = ()
    verdict: str | None = None
    tool: str | None = None
    since: int | None = None
    until: int | None = None
    newest_first: bool = False


class Store(Protocol):
    """Used by one thread at a time. Every failure is a `LedgerError` that names the cause."""

    name: str  # where it is, with no password
    remains: str  # where erased details can still be after `scrub`

    def reads_only(self) -> bool:
        """Whether it is on a read-only mount, or a standby."""

    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see one moment. In a store that only reads, that moment is durable by their end."""

    def writing(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """One transaction under the log's write lock. With `durable`, it and all before it survive power loss."""

    def changed(self) -> bool:
        """Whether anyone else may have committed since this was last asked."""

    def size(self) -> int: ...

    def landmarks(self, number: int) -> tuple[str | None, bytes | None, int | None, bytes | None]:
        """At one moment: the trust file, this entry's envelope, and the number and envelope of the last entry."""

    def append(self, row: Row, cells: Iterable[tuple[str, bytes]]) -> None:
        """Add an entry, and set cells of its run."""

    def erase(self, run: str, before: int, *, key: bool) -> None:
        """Delete what can be erased of a run's entries with a lower `seq`, and with `key` its root plan's reading."""

    def scrub(self, *, wait: bool) -> bool:
        """Outside a transaction, leave no copy of what was erased. False if a reader still holds one.

        Without `wait`, do only what holds nobody up.
        """

    def row(self, record_id: bytes) -> Row | None: ...

    def ids_between(self, low: bytes, high: bytes, limit: int) -> list[bytes]: ...

    def rows(self, query: Query, limit: int) -> list[Row]:
        """The first rows that match; fewer than `limit` if they are large, but none only when none match."""

    def last_stamp(self, run: str) -> bytes | None: ...

    def hashes(self, number: int) -> bytes: ...

    def cell(self, run: str, key: str) -> bytes | None: ...

    def setting(self, name: str) -> str | None: ...

    def set_setting(self, name: str, value: str) -> None: ...

    def disconnect(self) -> None:
        """Let go of connections. The next use opens new ones."""
