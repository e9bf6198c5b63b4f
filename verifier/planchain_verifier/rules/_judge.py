"""`judge`: the stamp that a record earns. The live ledger and the audit both call it, and it changes nothing."""

from typing import NamedTuple

from planchain_schemas.details import Detail, commitment
from planchain_schemas.effects import Reading
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_DETAIL_BYTES, MAX_LINEAGE, MAX_SOURCE_VALUES
from planchain_schemas.records import (
    Action,
    Approval,
    Close,
    Delegation,
    Outcome,
    Reanchor,
    Record,
    Refinement,
    Request,
    Task,
    Usage,
)
from planchain_schemas.stamps import Stamp
from planchain_schemas.values import is_amount

from ..log import Absent, Invalid, Signed
from ._admission import admit, admit_plan, admit_task
from ._attempt import Attempt
from ._cells import finished_key, holder_key
from ._changes import judge_changes
from ._decide import decide, denial_whatever_the_history
from ._lineage import Lineage
from ._narrowing import Proof, prove
from ._origins import taken_digests
from ._own_params import with_detail
from ._questions import nothing_to_withdraw, too_many_waiting, unanswerable
from ._state import State
from ._steps import exhausted_budgets
from ._stops import MAX_CLOCK_LAG, run_time, stopped, superseded
from ._tasks import MAX_DECLARATIONS
from ._traces import TRACES
from ._verdicts import Finding, Verdict, refusal

_NAMED_STRAYS = 8


class Details(NamedTuple):
    """What lies beside a record. `open_details` builds this from stored bytes."""

    detail: Detail | None = None
    reading: Reading | None = None
    reading_digest: bytes | None = None  # for a root plan, the digest of its run's key


class Stamped(NamedTuple):
    stamp: Stamp
    finding: Finding | None


def open_details(record: Record, detail: bytes | None, reading: bytes | None) -> Details:
    """Check a detail against its record. The reading is checked by the stamp that `judge` returns."""
    if len(detail or b"") > MAX_DETAIL_BYTES or len(reading or b"") > MAX_DETAIL_BYTES:
        raise Invalid("too_large", f"a detail is larger than {MAX_DETAIL_BYTES // 2**20} MiB")
    if detail is not None and commitment(detail) != record.detail:
        raise Invalid("wrong_detail", "the detail is not the one that its record commits to")
    if reading is not None and record.kind not in ("plan", "action"):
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
    state: State,
    signed: Signed[Record],
    details: Details,
    *,
    clock: int,
    index: int,
    proof: Proof | None = None,
    claimed: Stamp | None = None,
) -> Stamped:
    """Raises `Invalid` for a record that has no place in the log at all."""
    record = signed.record
    if record.kind == "plan":
        admit_plan(state, signed, record, details.detail, clock, index)
        verdict = Verdict("ok")
    else:
        lineage = state.lineage(record.agent)
        admit(state, signed, lineage, index, details.detail)
        if record.kind == "task" and details.detail:
            admit_task(lineage, details.detail)
        if record.kind == "action":
            verdict = decide(state, lineage, attempt_of(details), parent=record.parent, clock=clock, claimed=claimed)
        elif finding := _objection(state, lineage, with_detail(signed, details.detail), clock, proof):
            verdict = refusal(finding)
        elif record.kind == "outcome":
            verdict = _taking(state, record, details.detail)
            if record.changed and verdict.code == "ok":
                verdict = _with_changes(state, lineage, verdict, details.detail, clock)
        else:
            verdict = Verdict("needs_approval" if isinstance(record, Request) else "ok")
    return Stamped(_stamp(state, verdict, clock, index, details.reading_digest), verdict.finding)


def judge_unseen(
    state: State, signed: Signed[Action], claimed: Stamp, *, index: int, attempt: Attempt | None = None
) -> Stamped:
    """For an action that turns on something erased: take the ledger's word, except where no history could earn it.

    `attempt` is the call, if only the run's key, a task or the user's words are gone.
    """
    record, clock = signed.record, clock_of(claimed)
    lineage = state.lineage(record.agent)
    admit(state, signed, lineage, index)
    finding = stopped(state, lineage, clock)
    if not lineage.root.observe:
        finding = finding or superseded(lineage, record.parent)
        is_checked = claimed.verdict != "deny" and not lineage.lacks_params
        if is_checked:
            finding = finding or next(exhausted_budgets(state, lineage), None)
        if attempt and is_checked:
            finding = finding or denial_whatever_the_history(lineage, attempt)
    if finding:
        verdict = refusal(finding)
    else:
        steps = {(step.plan.id, step.name) for step in lineage.steps} if claimed.code == "ok" else set()
        charges = tuple(charge for charge in claimed.charges if (charge.plan, charge.step) in steps)
        observed = claimed.observed if lineage.root.observe else None
        verdict = Verdict(claimed.code, None, charges, claimed.binding, claimed.question, observed)
        verdict = verdict._replace(traces={name: getattr(claimed, name) for name in TRACES if name != "taken"})
    return Stamped(_stamp(state, verdict, clock, index, claimed.reading), finding)


def judge_unseen_outcome(state: State, claimed: Stamp, *, index: int) -> Stamped:
    """For an outcome that `judge` accepts but for its values, which are gone: take the ledger's word on those."""
    traces = {"taken": claimed.taken, "strays": claimed.strays}
    verdict = (
        Verdict("too_large") if claimed.code == "too_large" else Verdict("ok", None, claimed.charges, traces=traces)
    )
    return Stamped(_stamp(state, verdict, clock_of(claimed), index, None), None)


def clock_of(stamp: Stamp) -> int:
    """The `clock` with which to judge a logged record again."""
    return stamp.time if stamp.clock is None else stamp.clock


def attempt_of(details: Details) -> Attempt:
    if details.detail is None or (call := details.detail.call) is None:
        raise Invalid("missing_detail", "the action has no call")
    return Attempt(call.tool, call.args, call.fault, details.detail.facts, details.reading)


def _stamp(state: State, verdict: Verdict, clock: int, index: int, reading: bytes | None) -> Stamp:
    now = run_time(state, clock)
    fields = {
        "index": index,
        "seq": state.next_seq,
        "time": now,
        "verdict": verdict.name,
        "code": verdict.code,
        "clock": clock if now - clock > MAX_CLOCK_LAG else None,
        "observed": verdict.observed,
        "reading": reading,
        "charges": verdict.charges,
        "binding": verdict.binding,
        "question": verdict.question,
        **verdict.traces,
    }
    return Stamp.checked(fields)


def _objection(
    state: State, lineage: Lineage, signed: Signed[Record], clock: int, proof: Proof | None
) -> Finding | None:
    """Reports of what happened, and records that only take authority away, are heard at any time."""
    record, now = signed.record, run_time(state, clock)
    match record:
        case Refinement() | Delegation():
            finding = stopped(state, lineage, clock) or superseded(lineage, record.parent) or _full(lineage)
            if finding := finding or (_unfit_delegate(state, lineage, record) if record.kind == "delegation" else None):
                return finding
            if proof is None or proof.judges != lineage.agent.judges:
                proof = prove(lineage, record, state.candidate(signed, lineage))
            return proof.finding
        case Request():
            finding = stopped(state, lineage, clock) or superseded(lineage, record.parent) or _full(lineage)
            return finding or too_many_waiting(state, lineage, now)
        case Reanchor():
            finding = stopped(state, lineage, clock, extended_to=record.grant.expires)
            if (answered := state.past(record.answers)) and answered.kind == "request":
                finding = finding or unanswerable(state, lineage, record.answers, now)
            return finding or superseded(lineage, record.parent) or _full(lineage)
        case Approval():
            finding = stopped(state, lineage, clock) if record.approved else None
            finding = finding or unanswerable(state, lineage, record.parent, now)
            return finding or (nothing_to_withdraw(state, record, signed.signer, now) if record.withdraws else None)
        case Task():
            if sum(task.agent == record.agent for task in lineage.tasks) >= MAX_DECLARATIONS:
                return Finding(
                    "too_large", f"An agent may declare {MAX_DECLARATIONS} times before the user speaks again"
                )
            return stopped(state, lineage, clock)
        case Outcome() if state.is_used(finished_key(record.parent)):
            return Finding("superseded", "That call has already reported its outcome")
        case Usage() if not is_amount(record.usd):
            return Finding("too_large", "The amount has too many digits")
        case Close() if lineage.agent.ended:
            return stopped(state, lineage, clock)
    return None


def _taking(state: State, outcome: Outcome, detail: Detail | None) -> Verdict:
    """Sources take from a call that succeeded. An ended run needs no values, and may have lost its key."""
    action = state.past(outcome.parent)
    if not (action and action.feeds and outcome.ok and outcome.detail) or state.lineage(state.run).agent.ended:
        return Verdict("ok")
    if detail is None:
        raise Absent("the outcome's detail is missing")
    if sum(map(len, (detail.offered or {}).values())) > MAX_SOURCE_VALUES:
        return refusal(Finding("too_large", f"Sources may take {MAX_SOURCE_VALUES:,} values from one result"))
    return Verdict("ok", traces={"taken": taken_digests(state, action.feeds, detail)})


def _with_changes(state: State, lineage: Lineage, verdict: Verdict, detail: Detail | None, clock: int) -> Verdict:
    if detail is None:
        raise Absent("the outcome's detail is missing")
    if lineage.agent.ended and state.key is None:  # erased, so nothing can be judged and nothing will be asked
        return verdict
    if lineage.lacks_params:
        raise Absent("the values of the run's parameters are missing")
    changed = judge_changes(state, lineage, detail.changed, detail.facts.worktrees if detail.facts else (), clock)
    places = [place for place, path in enumerate(detail.changed) if path in changed.strays]
    return verdict._replace(charges=changed.charges, traces={**verdict.traces, "strays": places[:_NAMED_STRAYS]})


def _full(lineage: Lineage) -> Finding | None:
    if lineage.length < MAX_LINEAGE:
        return None
    return Finding("too_large", f"The lineage already has {MAX_LINEAGE} records; start a new run")


def _unfit_delegate(state: State, lineage: Lineage, record: Delegation) -> Finding | None:
    if state.agent(f"{record.agent}/{record.name}"):
        return Finding("name_taken", f"There has already been a delegate named {record.name}; choose another name")
    holder = record.holder
    if state.is_used(holder_key(holder)) or holder in lineage.root.approvers or holder == lineage.owner:
        return Finding("name_taken", "That key already has a part in this run; give the delegate a key of its own")
    if lineage.levels == 0:
        return Finding("too_deep", "No level of delegation is left; do the work in this agent", lineage.head)
    return None
