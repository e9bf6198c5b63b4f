"""The record of how an allowed call ended."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import partial

from planchain._decision import Decision
from planchain._effects.results import Wrapped, offered
from planchain._effects.worktrees import worktrees_reached
from planchain._errors import PlanchainError, Refused
from planchain._writer.backend import Backend, Submission
from planchain._writer.drafts import draft
from planchain_schemas import cbor
from planchain_schemas.details import Facts
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.records import Outcome
from planchain_schemas.values import normalise

from .worktrees import made_by_agent


def draft_outcome(
    backend: Backend,
    agent: str,
    signer: Callable[[], Signer],
    decision: Decision | str,
    ok: bool | None,
    result: object,
    undone: bool = False,
    changed: Sequence[str] = (),
) -> Submission:
    if undone and ok is not False:
        raise PlanchainError("only a call that failed can be undone: give `ok=False`, or `--failed`, as well")
    if isinstance(decision, str):
        row = backend.find(decision)
        action, allowed, began = row.id, row.verdict == "allow", row.time
        tool = row.tool or ""
    else:
        action, allowed, began = bytes.fromhex(decision.id), decision.verdict == "allow", decision._time
        tool = decision._tool
    if not action or not allowed:
        raise Refused("missing_parent", "only a call that `authorize` allowed has an outcome")
    detail: dict[str, object] = {}
    if result is not None:
        values = offered(backend.lineage(agent, recent=True), tool, result) if ok else None
        whole = result.whole if isinstance(result, Wrapped) else result
        detail = {"result": _result_digest(whole), "offered": values}
    if changed:
        lineage = backend.lineage(agent, recent=True)
        made = partial(made_by_agent, backend, lineage.plans[0].id)
        worktrees = worktrees_reached(
            lineage.root.workspace, {os.path.dirname(path) + "/" for path in changed}, (), made
        )
        detail |= {"changed": tuple(changed), "facts": Facts(worktrees=worktrees) if worktrees else None}
    duration = max(0, backend.now() - began)
    return draft(
        Outcome,
        signer(),
        detail,
        agent=agent,
        parent=action,
        ok=ok,
        duration=duration,
        undone=undone,
        changed=bool(changed),
    )


def _result_digest(result: object) -> bytes:
    """SHA-256 of text or bytes, and otherwise of the value's CBOR or, failing that, its `repr`."""
    if not isinstance(result, str | bytes):
        try:
            result = cbor.encode(normalise(result))
        except Malformed:
            result = repr(result)
    return hashlib.sha256(result.encode(errors="replace") if isinstance(result, str) else result).digest()
