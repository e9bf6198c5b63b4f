"""`judge`: the stamp that a record earns. The live ledger and the audit both call it, and it changes nothing."""

from typing import NamedTuple

from planchain_schemas._details import Detail, commitment
from planchain_schemas._effects import Reading
from planchain_schemas._errors import Malformed
from planchain_schemas._limits import MAX_DETAIL_BYTES, MAX_LINEAGE
from planchain_schemas._records import (
    Action,
    Approval,
    Close,
    Delegation,
    Outcome,
    Plan,
    Reanchor,
    Record,
    Refinement,
    Request,
    Usage,
)
from planchain_schemas._stamps import Stamp
from planchain_schemas._values import is_amount

from ._admission import admit, admit_plan
from ._cells import finished_key, holder_key
from ._decide import (
    ALLOWED,
    MAX_CLOCK_LAG,
    Ruling,
    decide,
    refusal,
    run_time,
    stopped,
    superseded,
    too_many_waiting,
)
from ._errors import Invalid
from ._findings import Finding
from ._narrowing import Proof, prove
from ._signatures import Signed
from ._standing import Standing
from ._state import State
from ._steps import exhausted_budgets
from ._survey import Attempt


class Details(NamedTuple):
    """What lies beside a record. `open_details` builds this from stored bytes."""

    detail: Detail | None = None
    reading: Reading | None = None
    reading_digest: bytes | None = None  # for a root plan, the digest of its run's key


class Judgement(NamedTuple):
    stamp: Stamp
    finding: Finding | None


def open_details(record: Record, detail: bytes | None, reading: bytes | None) -> Details:
    """Check a detail against its record. The reading is checked by the stamp that `judge` returns."""
    if len(detail or b"") > MAX_DETAIL_BYTES or len(reading or b"") > MAX_DETAIL_BYTES:
        raise Invalid("too_large", f"a detail is larger than {MAX_DETAIL_BYTES // 2**20} MiB")
    if detail is not None and commitment(detail) != record.detail:
        raise Invalid("wrong_detail", "the detail is not the one that its record commits to")
    if reading is not None and not isinstance(record, Plan | Action):
        raise Invalid("wrong_detail", f"a {record.kind} has no reading")
    try:
        return Details(
            None if detail is None else Detail.from_bytes(detail),
            Reading.from_bytes(reading) if reading is not None and isinstance(record, Action) else None,
            None if reading is None else commitment(reading),
        )
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None


def judge(
    state: State, signed: Signed[Record], details: Details, *, clock: int, index: int, proof: Proof | None = None
) -> Judgement:
    """Raises `Invalid` for a record that has no place in the log at all."""
    record = signed.record
    if record.kind == "plan":
        admit_plan(state, signed, record, index)
        ruling = ALLOWED
    else:
        standing = state.standing(record.agent)
        admit(state, signed, standing, index)
        if record.kind == "action":
            ruling = decide(state, standing, attempt_of(details), parent=record.parent, clock=clock)
        elif finding := _objection(state, standing, signed, clock, proof):
            ruling = refusal(finding)
        else:
            ruling = Ruling("needs_approval") if isinstance(record, Request) else ALLOWED
    return Judgement(_stamp(state, ruling, clock, index, details.reading_digest), ruling.finding)


def judge_unseen(state: State, signed: Signed[Action], claimed: Stamp, *, index: int) -> Judgement:
    """For an action whose detail is gone: take the ledger's word, except where no call could have earned it."""
    record, clock = signed.record, clock_of(claimed)
    standing = state.standing(record.agent)
    admit(state, signed, standing, index)
    finding = stopped(state, standing, clock)
    if not standing.root.observe:
        finding = finding or superseded(standing, record.parent)
        if claimed.verdict != "deny":
            finding = finding or next(exhausted_budgets(state, standing), None)
    if finding:
        ruling = refusal(finding)
    else:
        steps = {(step.plan.id, step.name) for step in standing.steps} if claimed.code == "ok" else set()
        charges = tuple(charge for charge in claimed.charges if (charge.plan, charge.step) in steps)
        observed = claimed.observed if standing.root.observe else None
        ruling = Ruling(claimed.code, None, charges, claimed.binding, claimed.question, observed)
    return Judgement(_stamp(state, ruling, clock, index, claimed.reading), finding)


def clock_of(stamp: Stamp) -> int:
    """The `clock` with which to judge a logged record again."""
    return stamp.time if stamp.clock is None else stamp.clock


def attempt_of(details: Details) -> Attempt:
    if details.detail is None or (call := details.detail.call) is None:
        raise Invalid("missing_detail", "the action has no call")
    return Attempt(call.tool, call.args, call.fault, details.detail.facts, details.reading)


def _stamp(state: State, ruling: Ruling, clock: int, index: int, reading: bytes | None) -> Stamp:
    now = run_time(state, clock)
    seq = 0 if state.last is None else state.last.seq + 1
    fields: dict[str, object] = {
        "index": index,
        "seq": seq,
        "time": now,
        "verdict": ruling.verdict,
        "code": ruling.code,
    }
    if now - clock > MAX_CLOCK_LAG:
        fields["clock"] = clock
    if reading is not None:
        fields["reading"] = reading
    if ruling is not ALLOWED:
        fields.update(
            observed=ruling.observed, charges=ruling.charges, binding=ruling.binding, question=ruling.question
        )
    return Stamp.checked(fields)


def _objection(
    state: State, standing: Standing, signed: Signed[Record], clock: int, proof: Proof | None
) -> Finding | None:
    """Reports of what happened, and records that only take authority away, are heard at any time."""
    record, now = signed.record, run_time(state, clock)
    match record:
        case Refinement() | Delegation():
            finding = stopped(state, standing, clock) or superseded(standing, record.parent) or _full(standing)
            if finding := finding or (
                _unfit_delegate(state, standing, record) if record.kind == "delegation" else None
            ):
                return finding
            if proof is None or proof.judges != standing.agent.judges:
                proof = prove(standing, record, state.candidate(signed, standing.root.workspace, standing))
            return proof.finding
        case Request():
            finding = stopped(state, standing, clock) or superseded(standing, record.parent) or _full(standing)
            return finding or too_many_waiting(state, standing, now)
        case Reanchor():
            finding = stopped(state, standing, clock, extended_to=record.grant.expires)
            if (answered := state.past(record.answers)) and answered.kind == "request":
                finding = finding or _not_waiting(state, standing, record.answers, now)
            return finding or superseded(standing, record.parent) or _full(standing)
        case Approval():
            finding = stopped(state, standing, clock) if record.approved else None
            return finding or _not_waiting(state, standing, record.parent, now)
        case Outcome() if state.is_used(finished_key(record.parent)):
            return Finding("superseded", "That call has already reported its outcome")
        case Usage() if not is_amount(record.usd):
            return Finding("too_large", "The amount has too many digits")
        case Close() if standing.agent.ended:
            return stopped(state, standing, clock)
    return None


def _full(standing: Standing) -> Finding | None:
    if standing.records < MAX_LINEAGE:
        return None
    return Finding("too_large", f"The lineage already has {MAX_LINEAGE} records; start a new run")


def _unfit_delegate(state: State, standing: Standing, record: Delegation) -> Finding | None:
    if state.agent(f"{record.agent}/{record.name}"):
        return Finding("name_taken", f"There has already been a delegate named {record.name}; choose another name")
    holder = record.holder
    if state.is_used(holder_key(holder)) or holder in standing.root.approvers or holder == standing.owner:
        return Finding("name_taken", "That key already has a part in this run; give the delegate a key of its own")
    if standing.levels == 0:
        return Finding("too_deep", "No level of delegation is left; do the work in this agent", standing.head)
    return None


def _not_waiting(state: State, standing: Standing, question_id: bytes, now: int) -> Finding | None:
    question = next((item for item in state.questions(standing.agent.id, now) if item.id == question_id), None)
    if question is None:
        return Finding("expired", "It no longer waits: its hour has passed, or its answer has been used")
    if question.head is not None and (lapsed := superseded(standing, question.head)):
        return lapsed
    return Finding("rejected", "It has already been rejected") if question.answer == "rejected" else None
