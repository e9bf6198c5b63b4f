"""Making and signing records."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from planchain._decision import Decision
from planchain._errors import PlanchainError, Refused
from planchain._keys.folder import LocalKey
from planchain_schemas.details import Detail, commitment
from planchain_schemas.envelope import seal
from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_DETAIL_BYTES, MAX_NAME, MAX_WHY
from planchain_schemas.model import NAME_PATTERN
from planchain_schemas.records import FORMAT_VERSION, Action, Record
from planchain_verifier.log import Invalid, Signed, open_record
from planchain_verifier.rules import Attempt, Lineage

from .backend import Answer, Backend, Submission

Evidence: TypeAlias = Iterable[Decision | str | Mapping[str, object]] | Decision | str | Mapping[str, object]
Context: TypeAlias = Mapping[str, object]

_LABELS, _LABEL_CHARACTERS, _CONTEXT_BYTES = 32, 1024, 60 * 1024  # the rest of a record needs room too


def draft(
    kind: type[Record], signer: Signer, detail: Mapping[str, object] | None = None, /, **fields: object
) -> Submission:
    """Sign a record, and the detail that goes with it. Raises `Malformed` for a field that does not fit."""
    fields.update(kind=kind.__name__.lower(), version=FORMAT_VERSION, nonce=os.urandom(16))
    opened = data = None
    if detail:
        opened = Detail.checked({"salt": os.urandom(16), **detail})
        if len(data := opened.to_bytes()) > MAX_DETAIL_BYTES:
            raise TooLarge(f"the call and its facts are larger than {MAX_DETAIL_BYTES // 2**20} MiB")
        fields["detail"] = commitment(data)
    return Submission(_signed(kind.checked(fields), signer), opened, data)


def draft_action(
    signer: Signer, lineage: Lineage, attempt: Attempt, reasons: Mapping[str, object], context: object
) -> Submission:
    call = {"tool": attempt.tool, "args": attempt.args, "fault": attempt.fault}
    detail = {"call": call, "facts": attempt.facts, **reasons}
    agent = lineage.agent
    signed, opened, data, *_ = draft(Action, signer, detail, agent=agent.id, parent=agent.head, context=context)
    return Submission(signed, opened, data, attempt.reading, lineage.revision, unsent=True)


def _signed(record: Record, signer: Signer) -> Signed[Record]:
    envelope = seal(record.to_bytes(), signer)
    if type(signer) is LocalKey and record.kind in ("action", "outcome"):
        return Signed(record, envelope.id, envelope.signer, envelope.data)
    try:  # read it back as an auditor will: a KMS may hold another key than it says
        return open_record(envelope.data)
    except Invalid as error:
        raise Malformed(error.cause) from None


def send(
    backend: Backend,
    kind: type[Record],
    signer: Signer,
    detail: Mapping[str, object] | None = None,
    /,
    **fields: object,
) -> Answer:
    """Sign and log a record, or raise `Refused`."""
    try:
        submission = draft(kind, signer, detail, **fields)
    except TooLarge as error:
        raise Refused("too_large", f"The {kind.__name__.lower()} was refused: {error}.") from None
    except Malformed as error:
        raise PlanchainError(str(error)) from None
    return accepted(backend.submit(submission))


def send_once(
    backend: Backend,
    kind: type[Record],
    signer: Signer,
    detail: Mapping[str, object] | None = None,
    /,
    **fields: object,
) -> None:
    """As `send`, but a record that only repeats what is in force is no error."""
    try:
        send(backend, kind, signer, detail, **fields)
    except Refused as refusal:
        if refusal.code != "repeated":
            raise


def accepted(answer: Answer) -> Answer:
    if answer.stamp.verdict == "deny":
        raise Refused(answer.stamp.code, answer.message or answer.stamp.code, answer.example)
    return answer


def reasons(why: str | None, evidence: Evidence | None) -> dict[str, Any]:
    """The fields of a detail. A model writes `why`, so it is cut to size and never refused."""
    fields: dict[str, Any] = {}
    if why:
        fields["why"] = _text(why, MAX_WHY)
    if evidence is not None:
        items = [evidence] if isinstance(evidence, str | Decision | Mapping) else evidence
        if listed := tuple(map(_evidence, items)):
            fields["evidence"] = listed
            try:
                Detail.checked({"salt": bytes(16), "evidence": listed}).to_bytes()
            except Malformed:
                raise PlanchainError(
                    "evidence must be decisions, their ids, URIs, or maps of uri, digest, date"
                ) from None
    return fields


def labels(context: Context | None) -> dict[str, str] | None:
    if not context:
        return None
    kept = {
        check_name(name, "a label"): _text(value, _LABEL_CHARACTERS)
        for name, value in context.items()
        if value is not None
    }
    if len(kept) > _LABELS or sum(len(f"{name}{text}".encode()) for name, text in kept.items()) > _CONTEXT_BYTES:
        raise Refused("too_large", f"a context holds at most {_LABELS} labels, of {_CONTEXT_BYTES // 1024} KiB in all")
    return kept


def check_name(name: str, what: str) -> str:
    if isinstance(name, str) and len(name) > MAX_NAME:
        raise Refused("too_large", f"{name[:40]!r}… cannot name {what}: use 1 to {MAX_NAME} characters")
    if not isinstance(name, str) or not re.fullmatch(NAME_PATTERN, _text(name, MAX_NAME)):
        raise PlanchainError(f"{name!r} cannot name {what}: use 1 to {MAX_NAME} characters, and no `/` or line break")
    return name


def _evidence(item: object) -> object:
    if isinstance(item, Decision):
        return bytes.fromhex(item.id)
    if isinstance(item, str):
        return bytes.fromhex(item) if re.fullmatch(r"[0-9a-fA-F]{64}", item) else {"uri": item}
    if isinstance(item, Mapping):
        return {name: str(value) for name, value in item.items() if value is not None}
    return item


def _text(value: object, limit: int) -> str:
    return str(value)[:limit].encode(errors="replace").decode()
