"""CompiledPlan one call by a bare chain of records, with no ledger. It can show authority, but never history."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from planchain_schemas.details import Detail, OwnParams
from planchain_schemas.effects import Fault, Reading
from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.records import Delegation, Plan, Reanchor, Record
from planchain_schemas.stamps import Code, VerdictName
from planchain_schemas.values import MAX_INT

from ..log import Invalid, Signed, Trust, open_record
from ..rules._apply import apply
from ..rules._attempt import Attempt
from ..rules._decide import decide
from ..rules._hiding import argument_values, hide
from ..rules._judge import Details, judge
from ..rules._lineage import Lineage
from ..rules._narrowing import Proof
from ..rules._state import Past, State, Storage
from ..rules._verdicts import Verdict
from ._entry import at_entry
from ._judge_again import RUN_KEY_BYTES, reason

# ("refund", {"amount": 5}), {"tool": "refund", "args": {"amount": 5}}, or MCP's {"name": …, "arguments": …}
ToolCall: TypeAlias = tuple[str, Mapping[str, Any]] | Mapping[str, Any]

_UNKNOWN = {
    "revocations": "Whether the agent has since been revoked or closed.",
    "refinements": "Whether it, or an agent above it, has since narrowed its plan.",
    "caller": "Whether the caller holds the agent's key.",
    "budgets": "How much of the budgets has been spent. The call was judged as if nothing had.",
    "steps": "Which steps have been taken, and how often. The call was judged as if none had.",
    "approvals": "Whether this call has been approved or rejected.",
    "history": "What the user has said, the task in force and what sources have taken. It was judged with none.",
    "params": "The values of the plan's parameters. Nothing that depends on them was allowed.",
    "effects": "Which paths, URLs or commands the call reaches. Only a ledger works those out.",
}


@dataclass(frozen=True)
class ChainCheck:
    """The answer that the call would get as the first of its run. True only if that is "allow"."""

    verdict: VerdictName
    code: Code
    agent: str
    holder: str  # the agent's key
    unknown: dict[str, str]  # the history that could change the answer: a stable code, and a sentence

    def __bool__(self) -> bool:
        return self.verdict == "allow"


class _Shown(Storage):
    def __init__(self, root_detail: Detail, own: Iterable[OwnParams]) -> None:
        self._root_detail, self._own = root_detail, {params.digest: params for params in own}

    def own_params(self, record_id: bytes, digest: bytes) -> OwnParams | None:
        return self._own.get(digest)

    def detail(self, record_id: bytes) -> Detail:
        return self._root_detail


def without_history(
    run: str, trust: Trust, shared: dict[str, Any], root_detail: Detail | None = None, own: Iterable[OwnParams] = ()
) -> State:
    """The state of a run of which nothing will be known but one agent's plans, and an issued plan in `shared`.

    Without the root plan's detail, its parameters count as erased, and so do any that are not among `own`.
    """
    state = State(run, trust, _Shown(root_detail or Detail(salt=bytes(16)), own), shared)
    state.is_shown_all = False
    state.key = bytes(RUN_KEY_BYTES)  # a digest is compared with nothing
    return state


def follow(state: State, signed: Signed[Record], *, clock: int, index: int, proved: bool = False) -> None:
    """Take the next record of a chain, which the rules must accept. `proved` skips the proof that it narrows."""
    record = signed.record
    if state.past(signed.id) is not None:
        raise Invalid("repeated", f"the {record.kind} is in the chain twice")
    if isinstance(record, Reanchor) and state.past(record.answers) is None:
        # What led to it is history. The owner's signature is what grants.
        state.pasts[record.answers] = Past("action", record.agent, "deny", ())
    above = state.lineage(record.agent) if state.last else None
    # With no values nothing can be proved, and every plan judges the call all the same.
    proof = Proof(above.agent.judges, None) if above and (proved or above.params is None) else None
    stamp, finding = judge(state, signed, Details(), clock=clock, index=index, proof=proof)
    if stamp.verdict == "deny":
        raise Invalid(stamp.code, f"the rules refuse this {record.kind}: {reason(stamp, finding)}")
    state.advance(signed, stamp, apply(state, signed, stamp), state.key)


def check_chain(
    chain: Iterable[bytes], call: ToolCall, trust: Trust, now: float, *, accept_observed: bool = False
) -> ChainCheck:
    """Judge a call by the last delegate of a chain of envelopes, root plan first. `now` is in Unix seconds.

    A run that was started from an issued plan has that plan before its own.
    Raises `Invalid`, with the record's position, unless each is rightly signed and narrows those before it.
    A run in `mode: observe` is held to its plans like any other, unless `accept_observed` is true.
    """
    tool, given = split_call(call)
    state, agent, clock = None, "", 0
    shared: dict[str, Any] = {}
    for position, envelope in enumerate(chain):
        with at_entry(position):
            signed = open_record(envelope)
            if isinstance(plan := signed.record, Plan) and plan.starters and position == 0:
                follow(without_history(plan.run, trust, shared), signed, clock=0, index=MAX_INT)
                continue
            if isinstance(plan, Plan) and plan.issued:  # the earliest that it can have begun
                clock = max(0, (plan.scope.expires or 0) - (plan.scope.lifetime or MAX_INT))
            state = state or without_history(signed.record.run, trust, shared)
            # Nothing says when a record was made: expiry is left to the call, and a key that was ever distrusted fails.
            follow(state, signed, clock=clock, index=MAX_INT)
        record = signed.record
        agent = f"{record.agent}/{record.name}" if isinstance(record, Delegation) else agent or record.run
    if state is None:
        raise Invalid("missing_parent", "the chain has no run" if shared else "the chain is empty")
    lineage = state.lineage(agent)
    attempt, blind = _attempt(lineage, tool, given)
    verdict = decide(state, lineage, attempt, parent=lineage.agent.head, clock=milliseconds(now))
    if verdict.observed and not accept_observed:
        verdict = Verdict(verdict.observed)
    applies = {
        "budgets": lineage.budgeted,
        "steps": lineage.steps,
        "approvals": verdict.name == "ask",
        "history": lineage.needing_task
        or any(call.opaque for rules in lineage.rule_sets for call in rules.calls.compiled),
        "params": lineage.params is None,
        "effects": blind,
    }
    unknown = {code: text for code, text in _UNKNOWN.items() if applies.get(code, True)}
    return ChainCheck(verdict.name, verdict.code, lineage.agent.id, lineage.agent.key, unknown)


def split_call(call: ToolCall) -> tuple[str, Mapping[str, Any]]:
    """Refuses keys that it does not know: arguments under another name would otherwise go unchecked."""
    parts: object = call
    if isinstance(call, Mapping):
        for tool_key, args_key in (("tool", "args"), ("name", "arguments")):
            if tool_key in call and call.keys() <= {tool_key, args_key, "_meta"}:
                parts = call[tool_key], call.get(args_key)
    match parts:
        case (str(tool), Mapping() | None as args):
            return tool, args or {}
    raise Invalid(
        "wrong_call", 'a call is ("tool", {arguments}), {"tool": …, "args": …} or {"name": …, "arguments": …}'
    )


def milliseconds(now: float) -> int:
    if not 0 <= now < 1e11:
        raise ValueError(f"`now` must be in seconds since 1970, and {now!r} is not")
    return int(now * 1000)


def _attempt(lineage: Lineage, tool: str, given: Mapping[str, Any]) -> tuple[Attempt, bool]:
    """The call as a ledger would judge it, and whether that takes effects which we cannot derive."""
    try:
        args = hide(lineage, tool, argument_values(lineage, tool, given))
    except Malformed as error:
        fault = Fault(code="too_large" if isinstance(error, TooLarge) else "unreadable", message=str(error))
        return Attempt(tool, {}, fault), False
    view = lineage.tool(tool)
    if (view.contract and view.contract.arguments) or view.texts_to_read(args):
        return Attempt(tool, args, Fault(code="unreadable", message=_UNKNOWN["effects"])), True
    return Attempt(tool, args, reading=Reading(salt=bytes(16))), False
