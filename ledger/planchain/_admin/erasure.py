"""The owner's side of an erasure. The log's keeper deletes the details in the transaction that logs the record."""

import contextlib
import warnings

from planchain._approvals.answers import give_answer
from planchain._approvals.pending import describe_pending
from planchain._errors import PlanchainError, Refused
from planchain._writer.backend import Backend
from planchain._writer.drafts import reasons, send
from planchain._writer.stores import Query, Row
from planchain_schemas.keys import Signer
from planchain_schemas.records import Erasure


def erase(backend: Backend, owner: Signer, run: str | None, older_than: float | None, why: str | None) -> int:
    if run is None and older_than is None:
        raise PlanchainError("say what to erase: a run, an age, or both")
    if older_than is not None and (type(older_than) not in (int, float) or not 0 <= older_than < 1e12):
        raise PlanchainError(f"older_than must be a number of seconds, zero or more, not {older_than!r}")
    until = None if older_than is None else max(0, backend.now() - int(older_than * 1000))
    erased = 0
    if run is not None:
        if "/" in run:
            raise PlanchainError(f"details are erased by whole runs: name {run.partition('/')[0]}, not {run}")
        erased = _erase_run(backend, owner, run, until, why)
    else:
        for plan in backend.rows(Query(kinds=("plan",), until=until)):
            try:
                erased += _erase_run(backend, owner, plan.run, until, why)
            except Refused as refusal:
                if refusal.code != "wrong_signer":
                    raise
                warnings.warn(f"the run {plan.run} was left as it is: only its owner can erase it", stacklevel=3)
    return erased


def _erase_run(backend: Backend, owner: Signer, run: str, until: int | None, why: str | None) -> int:
    lineage = backend.lineage(run)
    count, before, has_key, key = 0, 0, False, bool(lineage.agent.ended)
    for row in backend.rows(Query(run=run)):
        if until is not None and row.time >= until:
            key = key and row.kind == "erasure"  # the details that stay are judged again with it
            if row.kind != "erasure":
                break
        elif row.kind == "plan":
            has_key, count, before = row.reading is not None, int(row.detail is not None), 1
        elif row.detail or row.reading or row.message:
            _reject_if_waiting(backend, owner, row)
            count, before = count + 1, row.seq + 1
    if count or (key and has_key):
        fields = {"agent": run, "parent": lineage.agent.first, "before": before, "key": key}
        send(backend, Erasure, owner, reasons(why, None), **fields)
    return count


def _reject_if_waiting(backend: Backend, owner: Signer, row: Row) -> None:
    """Nobody should be left to approve a call that they can no longer see."""
    if row.kind == "action" and row.verdict == "ask" and describe_pending(backend, row):
        with contextlib.suppress(Refused):  # it has just been answered; a wrong signer is told so by the erasure
            give_answer(backend, row.id.hex(), owner, "rejected", via="an erasure", once=True)
