"""Questions and answers as files, for an approver whose key is on another machine.

The approver is shown the call from the very bytes that their signature will name, never from a description of it.
"""

import base64
import dataclasses
import datetime
import json
from pathlib import Path
from typing import Any, cast

from planchain._errors import PlanchainError
from planchain._plans import render
from planchain._writer.backend import Backend, Submission
from planchain_schemas.details import Detail, OwnParams
from planchain_schemas.records import Action, Approval, Delegation, Plan, Reanchor, Record, Refinement, Request
from planchain_verifier.explain import flow
from planchain_verifier.log import Invalid, Signed, open_record
from planchain_verifier.rules import State, attempt_of, open_details, own_digest, repeats, restored, with_detail

from .answered import answered_id
from .pending import Pending
from .people import People

_QUESTION, _ANSWER = "planchain question 1", "planchain answer 1"
_LEDGERS_WORD = ("spent", "effects", "rule", "changes", "approvals", "quorum")


def question_file(backend: Backend, pending: Pending) -> bytes:
    row = backend.find(pending.id)

    def links_of(state: State) -> list[str]:
        return [_text(state.record(plan.id).envelope) for plan in state.lineage(row.agent).plans]

    def own_params_of(state: State) -> list[str]:
        digests = {plan.id: own_digest(state.record(plan.id).record) for plan in state.lineage(row.agent).plans}
        found = (state.storage.own_params(link, digest) for link, digest in digests.items() if digest)
        return [_text(own.to_bytes()) for own in found if own]

    issued = backend.lineage(row.agent).root.issued
    return _file(
        _QUESTION,
        issued=issued and _text(backend.find(issued.id.hex()).envelope),
        record=_text(row.envelope),
        detail=row.detail and _text(row.detail),
        lineage=backend.inspect(row.agent, links_of),
        own_params=backend.inspect(row.agent, own_params_of),
        lapses=pending.lapses.isoformat(),
        **{name: getattr(pending, name) for name in _LEDGERS_WORD},
    )


def open_question(path: Path) -> tuple[Signed[Record], Detail | None, Pending]:
    """The record that asks, its detail, and what to show of it."""
    try:
        fields = _fields(path, _QUESTION)
        asked = open_record(base64.b64decode(fields["record"]))
        if not isinstance(record := asked.record, Action | Request):
            raise ValueError(f"a {record.kind} asks nothing")
        details = open_details(record, fields["detail"] and base64.b64decode(fields["detail"]), None)
        links = _links(fields)
        goals, root = _goals(links, record), cast("Plan", links[0].record)
        if root.issued and not repeats(root, cast("Signed[Plan]", open_record(base64.b64decode(fields["issued"])))):
            raise ValueError("its run's plan is not the one that was issued")
        people = People(None, root, owner := root.owner(links[0].signer))
        shown = Pending(
            id=asked.id.hex(),
            kind="call" if isinstance(record, Action) else "request",
            agent=record.agent,
            lapses=datetime.datetime.fromisoformat(fields["lapses"]).astimezone(datetime.UTC),
            lineage=goals,
            owner=people.label(owner),
            approvers=tuple(map(people.label, root.approvers)),
            why=details.detail.why if details.detail else None,
            spent=tuple(map(str, fields["spent"])),
            effects=tuple(map(str, fields["effects"])),
            rule=fields["rule"] and str(fields["rule"]),
            approvals=int(fields["approvals"]),
            quorum=int(fields["quorum"]),
        )
        if isinstance(request := with_detail(asked, details.detail).record, Request):
            signed_for = f"grant exactly {flow(render(request.grant), 2**18)}"
            return asked, details.detail, dataclasses.replace(shown, changes=(signed_for, *map(str, fields["changes"])))
        call = attempt_of(details)
        directory = call.facts.directory if call.facts else None
        return asked, details.detail, dataclasses.replace(shown, tool=call.tool, args=call.args, directory=directory)
    except (ValueError, AttributeError, LookupError, TypeError, OverflowError, RecursionError, Invalid) as error:
        raise PlanchainError(f"{path} is not a whole question from `planchain pending --save`: {error}") from None


def answer_file(answer: Submission) -> bytes:
    return _file(
        _ANSWER, record=_text(answer.signed.envelope), detail=answer.detail_bytes and _text(answer.detail_bytes)
    )


def open_answer(path: Path, *, approved: bool) -> tuple[Submission, str]:
    """The signed answer, which must say what the caller expects, and the id of its question."""
    try:
        fields = _fields(path, _ANSWER)
        signed = open_record(base64.b64decode(fields["record"]))
        data = base64.b64decode(fields["detail"]) if fields.get("detail") else None
        detail = open_details(signed.record, data, None).detail
        if not isinstance(record := signed.record, Approval | Reanchor):
            raise ValueError(f"a {record.kind} answers nothing")
    except (ValueError, LookupError, TypeError, RecursionError, Invalid) as error:
        raise PlanchainError(f"{path} is not a whole answer from `planchain sign`: {error}") from None
    if (isinstance(record, Reanchor) or record.approved) != approved:
        kind, verb = ("a rejection", "reject") if approved else ("an approval", "approve")
        raise PlanchainError(f"{path} holds {kind}; give it to `planchain {verb}`")
    return Submission(signed, detail, data), answered_id(record).hex()


def _links(fields: Any) -> list[Signed[Record]]:
    shown = (OwnParams.from_bytes(base64.b64decode(own)) for own in fields.get("own_params", ()))
    own: dict[bytes | None, OwnParams] = {params.digest: params for params in shown}
    links = (open_record(base64.b64decode(link)) for link in fields["lineage"])
    return [restored(link, params) if (params := own.get(own_digest(link.record))) else link for link in links]


def _goals(links: list[Signed[Record]], asking: Action | Request) -> tuple[str, ...]:
    """Only the plans that the record's own parent links lead through: the file could hold any others."""
    by_id, goals, parent = {link.id: link.record for link in links}, [], asking.parent
    while isinstance(link := by_id.get(parent), Refinement | Delegation):
        goals.append(link.scope.goal)
        parent = link.parent
    if not isinstance(link, Plan) or parent != links[0].id:
        raise ValueError("its lineage does not lead to a root plan")
    return (link.scope.goal, *reversed(goals))


def _file(kind: str, **fields: object) -> bytes:
    return json.dumps({"format": kind, **fields}, indent=1).encode() + b"\n"


def _fields(path: Path, kind: str) -> Any:
    fields = json.loads(path.read_text(encoding="utf-8-sig"))
    if fields["format"] != kind:
        raise ValueError(f"its format is {fields['format']!r}")
    return fields


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()
