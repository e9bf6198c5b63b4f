"""A log that has lost or changed entries must never sign, or go on with, a second history."""

from planchain._errors import damaged
from planchain_verifier.log import (
    Frontier,
    Hashes,
    Invalid,
    check_consistency,
    node_hash,
    prove_consistency,
    unsafe_read_checkpoint,
)

from .stores import Query, Store


def check_no_fork(store: Store, subtree: Hashes, frontier: Frontier) -> None:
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


def _check_peaks(store: Store, subtree: Hashes, size: int, signed: int) -> None:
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
