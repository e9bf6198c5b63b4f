"""The owner's side of an erasure. The log's keeper deletes the details in the transaction that logs the record."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from planchain._approvals.answers import give_answer
from planchain._approvals.pending import describe_pending
from planchain._errors import PlanchainError, Refused
from planchain._plans.masks import Masks
from planchain._plans.params import read_subject
from planchain._writer.backend import Backend
from planchain._writer.drafts import reasons, send
from planchain._writer.stores import Query, Row
from planchain_schemas.details import Detail
from planchain_schemas.keys import Signer
from planchain_schemas.records import Erasure, Revocation
from planchain_schemas.scope import SUBJECT
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import stopped, subject_digest


class Erased(NamedTuple):
    entries: int  # that had details
    runs: list[str]  # that were looked at


def erase(
    backend: Backend, owner: Signer, run: str | None, subject: object, older_than: float | None, why: str | None
) -> Erased:
    if run is None and subject is None and older_than is None:
        raise PlanchainError("say what to erase: a run, a subject or an age")
    if run is not None and subject is not None:
        raise PlanchainError("erase either a run or a subject, which stands for all its runs")
    if older_than is not None and (type(older_than) not in (int, float) or not 0 <= older_than < 1e12):
        raise PlanchainError(f"older_than must be a number of seconds, zero or more, not {older_than!r}")
    until = None if older_than is None else max(0, backend.now() - int(older_than * 1000))
    if run is not None:
        if "/" in run:
            raise PlanchainError(f"details are erased by whole runs: name {run.partition('/')[0]}, not {run}")
        return Erased(_erase_run(backend, owner, run, until, why), [run])
    plans = backend.rows(Query(kinds=("plan",), until=until))
    if subject is None:
        runs = [plan.run for plan in plans]
    else:
        runs = list(_runs_of(backend, plans, subject := read_subject(subject)))
        # The reason outlasts the erasure, and the likeliest one names the person.
        for params in ({SUBJECT: subject}, *filter(None, (backend.lineage(each).params for each in runs))):
            why = why and Masks(params).text(why)
    erased = 0
    for each in runs:
        try:
            is_open = subject is not None and not _end_if_stopped(backend, owner, each)
            erased += _erase_run(backend, owner, each, until, why)
        except Refused as refusal:
            if refusal.code != "wrong_signer":
                raise
            warnings.warn(f"the run {each} was left as it is: only its owner can erase it", stacklevel=3)
        else:
            if is_open:
                advice = "close or revoke it, and erase the subject again"
                warnings.warn(f"the run {each} is still open, so it can log more about them: {advice}", stacklevel=3)
    return Erased(erased, runs)


def _runs_of(backend: Backend, plans: Iterator[Row], subject: str) -> Iterator[str]:
    """A run that went on after an erasure no longer has its subject, but that erasure has a digest of it."""
    for plan in plans:
        if (key := plan.reading) is None or SUBJECT.encode() not in plan.envelope:
            continue
        if plan.detail is not None:
            known = (Detail.from_bytes(plan.detail).params or {}).get(SUBJECT)
            digests = [None if known is None else subject_digest(key, str(known))]
        else:
            erasures = (
                unsafe_reopen(row.envelope).record for row in backend.rows(Query(run=plan.run, kinds=("erasure",)))
            )
            digests = [erasure.subject for erasure in erasures if isinstance(erasure, Erasure)]
        if subject_digest(key, subject) in digests:
            yield plan.run


def _end_if_stopped(backend: Backend, owner: Signer, run: str) -> bool:
    """Whether the run has ended. One whose time is up is ended now, so that the key of its digests can go."""
    agent, now = backend.lineage(run).agent, backend.now()
    if agent.ended:
        return True
    if backend.inspect(run, lambda state: stopped(state, state.lineage(run), now)) is None:
        return False
    send(backend, Revocation, owner, agent=run, parent=agent.first)
    return True


def _erase_run(backend: Backend, owner: Signer, run: str, until: int | None, why: str | None) -> int:
    lineage = backend.lineage(run)
    count, before, last, run_key, key = 0, 0, 0, None, bool(lineage.agent.ended)
    for row in backend.rows(Query(run=run)):
        last = row.number
        if until is not None and row.time >= until:
            key = key and row.kind == "erasure"  # the details that stay are judged again with it
            if row.kind != "erasure":
                break
        elif row.kind == "plan":
            run_key, count, before = row.reading, int(row.detail is not None), 1
        else:
            _reject_if_waiting(backend, owner, row, requests_too=bool(lineage.root.params))
            if row.detail or row.reading or row.message:
                count, before = count + 1, row.seq + 1
    if count or (key and run_key):
        params = lineage.params or {}
        subject = subject_digest(run_key, str(params[SUBJECT])) if SUBJECT in params and run_key and not key else None
        fields = {"agent": run, "parent": lineage.agent.first, "before": before, "key": key, "subject": subject}
        if why and (lineage.params or SUBJECT in (lineage.root.params or ())):
            why = Masks(lineage.params).text(why)  # once they are gone, nothing can tell whom the reason names
        send(backend, Erasure, owner, reasons(why, None), **fields)
        # An agent may have gone on trying calls meanwhile, and without the key its run is not found again.
        if key and any(row.detail and row.kind != "erasure" for row in backend.rows(Query(run=run, start=last + 1))):
            count += _erase_run(backend, owner, run, until, why)
    return count


def _reject_if_waiting(backend: Backend, owner: Signer, row: Row, *, requests_too: bool) -> None:
    """Nobody should be left to approve what they can no longer see. A request may refer to a parameter."""
    is_hidden = (row.kind == "action" and row.detail) or (row.kind == "request" and requests_too)
    if is_hidden and row.verdict == "ask" and describe_pending(backend, row):
        with contextlib.suppress(Refused):  # it has just been answered; a wrong signer is told so by the erasure
            give_answer(backend, row.id.hex(), owner, "rejected", via="an erasure", once=True)
