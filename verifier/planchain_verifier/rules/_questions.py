"""Questions for a person: when one waits, who may answer it, and which call the answer covers."""

from typing import cast

from planchain_schemas.limits import MAX_WAITING
from planchain_schemas.records import Approval, Reanchor, Record, Revocation
from planchain_schemas.stamps import Charge
from planchain_schemas.values import MAX_INT

from ..log import Absent, Signed, Trust
from ._attempt import Attempt
from ._cells import Question
from ._digests import keyed
from ._lineage import Lineage
from ._state import State
from ._stops import is_stopped_with_plan, run_time, stopped, superseded
from ._verdicts import Finding, Verdict, refusal


def ask_a_person(
    state: State, lineage: Lineage, attempt: Attempt, findings: list[Finding], charges: tuple[Charge, ...], clock: int
) -> Verdict:
    """Use the answer to this exact call, or ask for one."""
    facts, reading, now = attempt.facts, attempt.reading, run_time(state, clock)
    binding = keyed(
        state.key,
        "call",
        lineage.agent.id,
        attempt.tool,
        attempt.args,
        facts.to_bytes() if facts else None,
        reading.model_copy(update={"salt": bytes(16)}).to_bytes() if reading else None,
        sorted({finding.asks for finding in findings if finding.asks}),
    )
    finding = findings[0]._replace(also=tuple(findings[1:]))
    question = next((item for item in state.questions(lineage.agent.id, now) if item.binding == binding), None)
    files = {reason.file for reason in findings}
    if (question is None or not question.answer) and None not in files:  # a file's approval covers any use of it
        approved = (item for item in state.questions(lineage.agent.id, now) if item.answer == "approved")
        question = next((item for item in approved if files.issubset(item.files)), question)
    if question is None:
        if crowded := too_many_waiting(state, lineage, now):
            return refusal(crowded)
        return Verdict("needs_approval", finding, binding=binding, traces={"files": sorted(filter(None, files))})
    if question.answer == "approved":
        return Verdict("ok", finding, charges, binding, question.id)
    if question.answer == "rejected":
        finding = finding._replace(code="rejected", note=rejection_reason(state, question))
        return Verdict("rejected", finding, binding=binding, question=question.id)
    return Verdict("needs_approval", finding._replace(code="needs_approval"), binding=binding, question=question.id)


def rejection_reason(state: State, question: Question) -> str:
    """For messages only, so that no verdict turns on whether it has been erased."""
    try:
        return (question.reason and state.read_detail(question.reason, lambda detail: detail.why)) or ""
    except Absent:
        return ""


def too_many_waiting(state: State, lineage: Lineage, now: int) -> Finding | None:
    if sum(question.waits(lineage.agent, now) for question in state.questions(lineage.agent.id, now)) < MAX_WAITING:
        return None
    return Finding("over_limit", f"{MAX_WAITING} questions of this agent already wait for an answer")


def waiting_question(state: State, agent: str, question_id: bytes, clock: int) -> Question | None:
    """The question, if a person's yes could still have an effect."""
    now, lineage = run_time(state, clock), state.lineage(agent)
    question = None if is_stopped_with_plan(state, lineage) else state.question(agent, question_id, now)
    # A request may be for more time, so it outlives the plan. A call does not.
    if question and question.waits(lineage.agent, now) and (question.head or not lineage.has_expired(now)):
        return question
    return None


def unused_approval(state: State, agent: str, question_id: bytes, clock: int) -> Question | None:
    """The question, if it has been approved and a retry could still use that."""
    lineage = state.lineage(agent)
    question = state.question(agent, question_id, run_time(state, clock))
    return question if question and question.answer == "approved" and not stopped(state, lineage, clock) else None


def changes_nothing(state: State, signed: Signed[Record], clock: int) -> bool:
    """Whether an answer, a grant or a revocation only repeats what is in force, and so need not be logged."""
    record = signed.record
    agent = state.lineage(record.agent).agent
    if isinstance(record, Revocation):
        return agent.ended == "revoked"
    if isinstance(record, Reanchor):
        granted = (cast("Reanchor", state.restored(grant).record) for grant in agent.judges[-1].grants)
        return any((other.answers, other.grant) == (record.answers, record.grant) for other in granted)
    if isinstance(record, Approval) and (question := state.question(agent.id, record.parent, run_time(state, clock))):
        if question.answer == "rejected":
            return record.answer == "rejected"
        has_voted = signed.signer in question.approvers
        return not has_voted if record.withdraws else record.approved and (has_voted or question.answer is not None)
    return False


def nothing_to_withdraw(state: State, withdrawal: Approval, signer: str, now: int) -> Finding | None:
    question = state.question(withdrawal.agent, withdrawal.parent, now)
    return None if question and signer in question.approvers else Finding("superseded", "This key has not approved it")


def unanswerable(state: State, lineage: Lineage, question_id: bytes, now: int) -> Finding | None:
    if (question := state.question(lineage.agent.id, question_id, now)) is None:
        return Finding("expired", "It no longer waits: it has lapsed, or its answer has been used")
    if question.head is not None and (lapsed := superseded(lineage, question.head)):
        return lapsed
    return Finding("rejected", "It has already been rejected") if question.answer == "rejected" else None


def is_owner(trust: Trust, lineage: Lineage, signer: str, index: int) -> bool:
    """The run's own owner, by any of their keys: another trusted owner has no say in it."""
    name = trust.owner(signer, index)
    return name is not None and name == trust.name_of(lineage.owner)


def may_answer_call(trust: Trust, lineage: Lineage, signer: str, index: int, *, approved: bool) -> bool:
    """The owner may always reject, and may approve if the plan names no approver."""
    approvers = lineage.root.approvers
    return signer in approvers or (is_owner(trust, lineage, signer, index) and not (approvers and approved))


def approves_alone(trust: Trust, lineage: Lineage, signer: str) -> bool:
    """Whether this key's yes, signed now, would let a waiting call run."""
    rightful = may_answer_call(trust, lineage, signer, MAX_INT, approved=True)
    return rightful and not trust.distrusts(signer, MAX_INT) and lineage.root.quorum == 1
