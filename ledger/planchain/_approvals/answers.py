"""A person's answer to a waiting call or a request."""

from planchain._errors import LedgerError, PlanchainError
from planchain._writer.backend import Backend, Submission
from planchain._writer.drafts import draft
from planchain._writer.stores import Row
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.records import Action, Approval, Reanchor, Record, Request
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, open_record
from planchain_verifier.rules import open_details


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


def draft_answer(
    backend: Backend, record_id: str, signer: Signer, *, approved: bool, via: str | None = None, once: bool = False
) -> Submission:
    """With `once`, a rejection is used up by the next retry, as every rejection is under rules version 1."""
    row = question_row(backend, record_id)
    once = once and backend.lineage(row.agent).version.rejections_hold
    return sign_answer(open_record(row.envelope), signer, approved=approved, via=via, once=once)


def sign_answer(
    asked: Signed[Record], signer: Signer, *, approved: bool, via: str | None = None, once: bool = False
) -> Submission:
    """Needs no ledger, so that it can be done on the approver's own machine."""
    record = asked.record
    if not isinstance(record, Action | Request):
        raise PlanchainError(f"a {record.kind} cannot be approved or rejected")
    try:
        if approved and isinstance(record, Request):
            return draft(
                Reanchor, signer, agent=record.agent, parent=record.parent, grant=record.grant, answers=asked.id
            )
        return draft(Approval, signer, agent=record.agent, parent=asked.id, approved=approved, via=via, once=once)
    except Malformed as error:
        raise PlanchainError(f"cannot sign the answer: {error}") from None
