"""What leaves a log for others to check: checkpoints, receipts and exports."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from planchain._errors import LedgerError, PlanchainError, Refused, damaged
from planchain_schemas.keys import Signer
from planchain_schemas.stamps import entry_bytes
from planchain_verifier.log import (
    MAX_EXTENSIONS,
    Frontier,
    Hashes,
    Invalid,
    Stored,
    Trust,
    check_consistency,
    export_chunks,
    leaf_hash,
    node_hash,
    parse_checkpoint,
    prove_consistency,
    run_export_chunks,
    sign_checkpoint,
    split_note,
    verifier_key,
)

from .backend import Backend
from .stores import Query, Row

if TYPE_CHECKING:
    from .keeper import Keeper


def sign_head(trust: Trust, frontier: Frontier, key: Signer) -> str:
    if verifier_key(trust.origin, key.key_id) not in trust.text():
        raise LedgerError(f"{key.key_id} is not a key of the log {trust.origin}")
    if key.key_id in trust.distrusted:
        raise LedgerError(f"the log key {key.key_id} is distrusted; put its successor in its place")
    return sign_checkpoint(trust.origin, frontier.size, frontier.root(), key)


def check_no_fork(keeper: "Keeper", frontier: Frontier) -> None:
    """A log that has lost or changed entries must never sign, or go on with, a second history."""
    if (note := keeper.store.setting("checkpoint")) is None:
        return _check_peaks(keeper, frontier.size, 0)
    try:
        last = parse_checkpoint(split_note(note)[0])
        if last.size > frontier.size:
            raise damaged(f"it has {frontier.size} entries, but once signed a checkpoint of {last.size}")
        if last.size:
            proof = prove_consistency(keeper.subtree, old_size=last.size, size=frontier.size)
            check_consistency(proof, old_size=last.size, old_root=last.root, size=frontier.size, root=frontier.root())
    except Invalid as error:
        raise damaged(error) from None
    return _check_peaks(keeper, frontier.size, last.size)


def _check_peaks(keeper: "Keeper", size: int, signed: int) -> None:
    """The subtrees that no checkpoint covers yet. A wrong hash can be rebuilt only until it has been signed."""
    while size > signed:
        level = (size & -size).bit_length() - 1
        index = (size >> level) - 1
        stored = keeper.subtree(level, index)
        if level:
            made = node_hash(keeper.subtree(level - 1, 2 * index), keeper.subtree(level - 1, 2 * index + 1))
        else:
            (row,) = keeper.store.rows(Query(start=index), 1)
            made = leaf_hash(entry_bytes(row.envelope, row.stamp))
        if made != stored:
            raise damaged(f"the hashes of entry {size - 1} are wrong")
        size -= 1 << level


def checkpoint(keeper: "Keeper") -> str:
    return _head(keeper)[1]


def receipt(keeper: "Keeper", record_id: str) -> bytes:
    from planchain_verifier.auditing import build_receipt

    row = keeper.find(record_id)
    if row.kind == "action" and row.verdict != "allow":
        raise Refused("not_allowed", "only a call that `authorize` allowed has a receipt")
    links = sorted((keeper.find(link.hex()) for link in _lineage(keeper, row.agent)), key=lambda link: link.number)
    if keeper.trust().needed_witnesses:
        from planchain._http.witness.collecting import cosigned_over

        note = cosigned_over(keeper, row.number)
    else:
        note = keeper.signed_head()[1]
    try:
        return build_receipt(_stored(row), map(_stored, links), note, _hashes(keeper))
    except Invalid as error:
        raise Refused(error.code, error.cause) from None


def export(keeper: "Keeper", run: str | None, since: Sequence[int]) -> Iterator[bytes]:
    """`since` are the sizes of earlier checkpoints. One run needs a proof for each; a whole log is its own proof."""
    if run is not None:
        keeper.lineage(run)  # first, so that the checkpoint includes its root plan
    if len(set(since)) > MAX_EXTENSIONS:
        raise PlanchainError(f"an export has room for {MAX_EXTENSIONS} earlier checkpoints")
    size, note = _head(keeper)
    if (largest := max(since, default=0)) > size:
        raise Refused("rolled_back", f"the log has {size} entries, but it once signed a checkpoint of {largest}")
    rows = keeper.rows(Query(run=run, stop=size))
    if run is None:
        yield from export_chunks(keeper.trust().origin, map(_stored, rows), note)
    else:
        entries = ((row.number, _stored(row)) for row in rows)
        yield from run_export_chunks(run, entries, note, _hashes(keeper), since=since)
    if any(keeper.rows(Query(run=run, start=size, kinds=("erasure",)))):
        raise LedgerError("details were erased while the log was being exported; export it again")


def sizes_of(checkpoints: Iterable[str], backend: Backend) -> list[int]:
    from planchain_verifier.auditing import open_earlier_checkpoint

    if not (notes := list(checkpoints)):
        return []
    trust = backend.trust()
    try:
        return sorted({open_earlier_checkpoint(note, trust).size for note in notes})
    except Invalid as error:
        raise PlanchainError(error.cause) from None


def _head(keeper: "Keeper") -> tuple[int, str]:
    if not keeper.trust().witnesses:
        return keeper.signed_head()
    from planchain._http.witness.collecting import cosigned_head

    return cosigned_head(keeper)


def _lineage(keeper: "Keeper", agent: str) -> set[bytes]:
    """The plans and re-anchorings of an agent and of those above it, found without reading the run's other entries."""
    names = itertools.accumulate(agent.split("/"), "{}/{}".format)
    judges = (judge for name in names for judge in keeper.lineage(name).agent.judges)
    return {link for judge in judges for link in (judge.plan, *judge.grants)}


def _hashes(keeper: "Keeper") -> Hashes:
    """The proofs of neighbouring entries share nearly all their hashes."""
    return functools.lru_cache(1024)(keeper.subtree)


def _stored(row: Row) -> Stored:
    return Stored(row.envelope, row.stamp, row.detail, row.reading)
