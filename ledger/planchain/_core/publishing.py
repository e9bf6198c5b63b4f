"""What leaves a log for others to check: checkpoints, receipts and exports."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from planchain_schemas._keys import Signer
from planchain_verifier._errors import Invalid
from planchain_verifier._export import Stored, export_chunks
from planchain_verifier._merkle import Frontier
from planchain_verifier._notes import sign_checkpoint, verifier_key
from planchain_verifier._trust import Trust

from .._errors import LedgerError, Refused
from .._stores import Query

if TYPE_CHECKING:
    from .keeper import Keeper


def sign_head(trust: Trust, frontier: Frontier, key: Signer) -> str:
    if verifier_key(trust.origin, key.key_id) not in trust.text():
        raise LedgerError(f"{key.key_id} is not a key of the log {trust.origin}")
    return sign_checkpoint(trust.origin, frontier.size, frontier.root(), key)


def checkpoint(keeper: "Keeper") -> str:
    return keeper.signed_head()[1]


def receipt(keeper: "Keeper", record_id: str) -> bytes:
    from planchain_verifier._receipts import build_receipt

    row = keeper.find(record_id)
    links = keeper.rows(Query(run=row.run, stop=row.number, kinds=("plan", "refinement", "delegation", "reanchor")))
    action = Stored(row.envelope, row.stamp, row.detail, row.reading)
    try:
        plans = (Stored(link.envelope, link.stamp) for link in links)
        return build_receipt(action, plans, checkpoint(keeper), keeper.subtree)
    except Invalid as error:
        raise Refused(error.code, error.cause) from None


def export(keeper: "Keeper", run: str | None, since: Sequence[int]) -> Iterator[bytes]:
    size, note = keeper.signed_head()
    entries = (Stored(row.envelope, row.stamp, row.detail, row.reading) for row in keeper.rows(Query(stop=size)))
    yield from export_chunks(keeper.trust().origin, entries, note)
    if any(keeper.rows(Query(start=size, kinds=("erasure",)))):
        raise LedgerError("details were erased while the log was being exported; export it again")
