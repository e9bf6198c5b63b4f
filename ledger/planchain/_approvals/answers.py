"""A person's answer to a waiting call or a request."""

from dataclasses import replace

from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._plans.masks import Masks
from planchain._writer.backend import Backend, Submission
from planchain._writer.drafts import accepted, draft, reasons
from planchain._writer.stores import Row
from planchain_schemas.details import Detail
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.records import Action, Approval, Reanchor, Record, Request
from planchain_schemas.stamps import Stamp
from planchain_verifier.explain import printable
from planchain_verifier.log import Signed, open_record
from planchain_verifier.rules import open_details

from .answered import Answered, Choice, answers_to


def question_row(backend: Backend, record_id: str) -> Row:
    """The entry that first asked. The id of a retry leads to it too."""
    row = backend.find(record_id)
    if row.verdict != "ask":
        raise PlanchainError(f"{row.id.hex()[:12]} is no waiting call or request: its verdict was {row.verdict}")
    if (first := Stamp.from_bytes(row.stamp).question) is None:
        return row
    asked = backend.find(first.hex())
    if _call_of(asked) != _call_of(row):  # the stamp is only the ledger's word
        raise LedgerError(f"the ledger calls {row.id.hex()[:12]} a retry of another call, {first.hex()[:12]}")
    return asked


def _call_of(row: Row) -> tuple[str, bytes | None]:
    record = open_record(row.envelope).record
    if (detail := open_details(record, row.detail, None).detail) is None:
        raise PlanchainError(f"the call {row.id.hex()[:12]} has been erased")
    return record.agent, detail.model_copy(update={"salt": bytes(16), "why": None, "evidence": ()}).to_bytes()


def give_answer(
    backend: Backend,
    record_id: str,
    signer: Signer,
    choice: Choice,
    *,
    why: str | None = None,
    by: str | None = None,
    via: str | None = None,
    once: bool = False,
) -> Answered:
    """With `once`, a rejection is used up by the next retry, as every rejection is under rules version 1."""
    row = question_row(backend, record_id)
    version = (lineage := backend.lineage(row.agent)).version
    via = via and Masks(lineage.params or {}).text(via)  # a runtime may name the person who answered
    if not version.has_people:  # the first release must still be able to read the run
        choice = "rejected" if choice == "withdrawn" else choice
        by, why = None, " ".join(map(str, filter(None, (by and f"Answered by {by}.", why))))
    once = once and version.rejections_hold
    asked = open_record(row.envelope)
    detail = open_details(asked.record, row.detail, None).detail
    return log_answer(backend, row, sign_answer(asked, signer, choice, why, by, via, once=once, asked_detail=detail))


def log_answer(backend: Backend, question: Row, answer: Submission) -> Answered:
    """An answer that is in force, or has been used, is not logged again. The earlier one is returned."""
    if earlier := _said_before(answers_to(backend, question), answer.signed):
        return earlier
    try:
        logged = accepted(backend.submit(answer))
    except Refused as refusal:
        if refusal.code != "repeated":
            raise
        # Another process was quicker, or other people's approvals have already met the quorum.
        given = answers_to(backend, question)
        if _choice_of(answer.signed) == "withdrawn" and not _said_before(given, answer.signed):
            raise Refused("superseded", "This key has not approved it. To stop the call, reject it.") from None
        return _said_before(given, answer.signed) or replace(given[-1], repeated=True)
    found = next(given for given in answers_to(backend, question) if given.id == logged.id.hex())
    return replace(found, repeated=logged.replayed)


def _said_before(given: list[Answered], answer: Signed[Record]) -> Answered | None:
    """A rejection or a grant settles a question for everyone, and otherwise a key's last answer is what counts."""
    bearing = [item for item in given if item.signer == answer.signer or item.answer in ("rejected", "granted")]
    return replace(bearing[-1], repeated=True) if bearing and bearing[-1].answer == _choice_of(answer) else None


def _choice_of(answer: Signed[Record]) -> str:
    return answer.record.answer if isinstance(answer.record, Approval) else "granted"


def sign_answer(
    asked: Signed[Record],
    signer: Signer,
    choice: Choice,
    why: str | None = None,
    by: str | None = None,
    via: str | None = None,
    *,
    once: bool = False,
    asked_detail: Detail | None = None,
) -> Submission:
    """Needs no ledger, so that it can be done on the approver's own machine."""
    record = asked.record
    if not isinstance(record, Action | Request):
        raise PlanchainError(f"a {record.kind} cannot be approved or rejected")
    if choice == "withdrawn" and isinstance(record, Request):
        raise PlanchainError("a grant cannot be withdrawn; to stop the agent, use `planchain revoke`")
    detail = reasons(why, None) | ({"by": printable(str(by), MAX_NAME)[:MAX_NAME]} if by else {})
    fields: dict[str, object] = {"agent": record.agent}
    try:
        if choice == "approved" and isinstance(record, Request):
            if record.grant.own_params:
                if asked_detail is None:
                    raise PlanchainError("what this request asks for has been erased, so it can only be rejected")
                detail["own_params"] = asked_detail.own_params
            return draft(Reanchor, signer, detail, **fields, parent=record.parent, grant=record.grant, answers=asked.id)
        fields |= {"approved": choice == "approved", "withdraws": choice == "withdrawn", "via": via, "once": once}
        return draft(Approval, signer, detail, **fields, parent=asked.id)
    except Malformed as error:
        raise PlanchainError(f"cannot sign the answer: {error}") from None
