"""A log that this process has open: its lock, its transactions, and what is remembered of it between calls.

Nothing remembered is used before `catch_up` has asked the store whether anyone else has written.
"""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from planchain._errors import LedgerError, PlanchainError, damaged
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Frontier, Invalid, Trust
from planchain_verifier.rules import Lineage, State

from .backend import T, check_id
from .forks import Seen, check_no_fork
from .storage import StoreStorage
from .stores import Query, Row
from .stores.sql import SqlStore

_RUNS_KEPT = 256


@dataclass
class _KeptRun:
    state: State | None = None
    generation: int = -1  # the log's, when the state was last known to be current


class OpenLog:
    def __init__(self, store: SqlStore, seen: Seen | None = None) -> None:
        self.store, self.lock = store, threading.RLock()
        self._kept: Callable[[str], _KeptRun] = functools.lru_cache(_RUNS_KEPT)(lambda _: _KeptRun())
        self._shared: dict[str, object] = {}  # the cells that runs share
        self._generation = 0
        self._trust: tuple[str, Trust] | None = None
        self._trust_generation = -1
        self._frontier: Frontier | None = None
        self._closed = self._fork_checked = self._unscrubbed = False
        self._seen, self._is_checked = seen or Seen(), False
        self._appended: Row | None = None  # last, in the open transaction
        _OPEN.add(self)

    def trust(self) -> Trust:
        with self.lock:
            self.catch_up()
            return self.current_trust()

    def check_store(self) -> None:
        """Raises unless the store can be read, and still holds all that this process has seen in it."""
        with self.lock:
            self._is_checked = False
            self.catch_up()

    def inspect(self, agent: str, look: Callable[[State], T]) -> T:
        with self.lock:
            self.catch_up()
            try:
                state = self.state(agent.partition("/")[0])
                if agent not in state.lineages and state.agent(agent) is None:
                    raise PlanchainError(f"there is no run {agent!r} in this ledger")
                return look(state)
            except (Malformed, Invalid) as error:
                raise damaged(error) from None

    def lineage(self, agent: str, *, recent: bool = False) -> Lineage:
        kept = self._kept(agent.partition("/")[0])
        if recent and kept.state and kept.generation == self._generation and (known := kept.state.lineages.get(agent)):
            return known
        return self.inspect(agent, lambda state: state.lineage(agent))

    def find(self, record_id: str) -> Row:
        low, high = (bytes.fromhex(check_id(record_id).ljust(64, digit)) for digit in "0f")
        with self.lock:
            self.catch_up()
            found = self.store.ids_between(low, high, 2)
            if len(found) == 1 and (row := self.store.row(found[0])):
                return row
        raise PlanchainError(f"{'more than one' if found else 'no'} record has the id {record_id}")

    def rows(self, query: Query) -> Iterator[Row]:
        """A slow reader holds no lock."""
        return self.store.all_rows(query, self._reading)

    def subtree(self, level: int, index: int) -> bytes:
        """The hash of a complete subtree, as the Merkle proofs ask for it."""
        with self.lock:
            return self.store.hashes(((index + 1) << level) - 1)[32 * level : 32 * (level + 1)]

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Any number of `append` calls, whose answers hold only once this has ended without an error."""
        with self.lock:
            self._appended = None
            try:
                with self.store.writing(durable=durable):
                    self.catch_up()
                    yield
            except BaseException as error:
                self.forget()  # the cache may hold what was never committed
                if isinstance(error, Malformed):
                    raise damaged(error) from None
                raise
            if row := self._appended:
                self._seen.note(row.number, row.envelope)
            if self._unscrubbed:
                with contextlib.suppress(LedgerError):  # the commit stands, and the next one tries again
                    self._unscrubbed = not self.store.scrub(wait=False)

    def scrub(self) -> str:
        with self.lock:
            if not self.store.scrub(wait=True):
                raise LedgerError(
                    "the details are deleted, but a backup or another reader holds a copy open; "
                    "erase again when it has finished"
                )
        return self.store.remains

    def forget(self) -> None:
        """Take nothing in the cache to be current."""
        self._generation += 1
        self._frontier = None
        self._shared.clear()

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.store.disconnect()

    def catch_up(self) -> None:
        if self._closed:
            raise LedgerError("the ledger has been closed")
        if self.store.changed() or not self._is_checked:
            self.forget()
            self._is_checked = False
            self._seen.check(self.store)
            self._is_checked = True

    def current_trust(self) -> Trust:
        if self._trust is None or self._trust_generation != self._generation:
            text = self.store.setting("trust") or ""
            if self._trust is None or self._trust[0] != text:
                self._trust = text, Trust.parse(text)
            self._trust_generation = self._generation
        return self._trust[1]

    def current_frontier(self) -> Frontier:
        if self._frontier is None:
            frontier = Frontier.load(self.subtree, self.store.size())
            if not self._fork_checked:
                check_no_fork(self.store, self.subtree, frontier)
            self._frontier, self._fork_checked = frontier, True
        return self._frontier

    def state(self, run: str) -> State:
        kept = self._kept(run)
        if kept.state is None:
            kept.state = State(run, self.current_trust(), StoreStorage(self.store, run), self._shared)
        elif kept.generation != self._generation:
            kept.state.trust = self.current_trust()
            kept.state.forget()
        kept.generation = self._generation
        return kept.state

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        with self.lock:
            self.catch_up()
            yield


_OPEN: "weakref.WeakSet[OpenLog]" = weakref.WeakSet()
_forking: list[OpenLog] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    """A connection or a file lock that crosses a fork corrupts the log, so both sides open new ones."""
    _fork_lock.acquire()
    _forking.extend(_OPEN)
    for log in _forking:
        log.lock.acquire()
        log.store.disconnect()


def _after_fork() -> None:
    while _forking:
        _forking.pop().lock.release()
    _fork_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
