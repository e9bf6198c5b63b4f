"""A log that has lost or changed entries must never sign, or go on with, a second history."""

from planchain._errors import LedgerError, damaged
from planchain_verifier.log import (
    Frontier,
    Hashes,
    Invalid,
    check_consistency,
    node_hash,
    prove_consistency,
    unsafe_read_checkpoint,
)

from .stores import Query
from .stores.sql import SqlStore


class Seen:
    """The last entry and the keys that this process has seen in a log, which its keepers share."""

    def __init__(self) -> None:
        self._last: tuple[int, bytes | None] = (-1, None)
        self._lasting: set[tuple[str, ...]] = set()

    def note(self, number: int, envelope: bytes | None) -> None:
        """Only once it is committed."""
        if number > self._last[0]:
            self._last = number, envelope

    def check(self, store: SqlStore) -> None:
        """An older copy in the log's place would give back what was spent, revoked or distrusted since."""
        (number, envelope), lasting = self._last, self._lasting  # first, since another thread may see more meanwhile
        trust, found, last_number, last = store.landmarks(number)
        lines = (tuple(line.split()[:2]) for line in (trust or "").split("\n"))
        now = {line for line in lines if line[:1] in (("log",), ("distrust",))}
        if found != envelope or not lasting <= now:
            lost = f"its entry {number}" if found != envelope else "a change of its keys"
            raise LedgerError(
                f"the ledger {store.name} has lost {lost}, so it was restored, replaced or damaged while it was "
                "open; run `planchain doctor`, and restart this process to use what is there now"
            )
        self._lasting = now
        self.note(-1 if last_number is None else last_number, last)


def check_no_fork(store: SqlStore, subtree: Hashes, frontier: Frontier) -> None:
    if (note := store.setting("checkpoint")) is None:
        return _check_peaks(store, subtree, frontier.size, 0)
    try:
        last = unsafe_read_checkpoint(note)
        if last.size > frontier.size:
            raise damaged(f"it has {frontier.size} entries, but once signed a checkpoint of {last.size}")
        if last.size:
            proof = prove_consistency(subtree, old_size=last.size, size=frontier.size)
            check_consistency(proof, old_size=last.size, old_root=last.root, size=frontier.size, root=frontier.root())
    except Invalid as error:
        raise damaged(error) from None
    return _check_peaks(store, subtree, frontier.size, last.size)


def _check_peaks(store: SqlStore, subtree: Hashes, size: int, signed: int) -> None:
    """The subtrees that no checkpoint covers yet. A wrong hash can be rebuilt only until it has been signed."""
    while size > signed:
        level = (size & -size).bit_length() - 1
        index = (size >> level) - 1
        stored = subtree(level, index)
        if level:
            made = node_hash(subtree(level - 1, 2 * index), subtree(level - 1, 2 * index + 1))
        else:
            (row,) = store.rows(Query(start=index), 1)
            made = row.stored.leaf
        if made != stored:
            raise damaged(f"the hashes of entry {size - 1} are wrong")
        size -= 1 << level
