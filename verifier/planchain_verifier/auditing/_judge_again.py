"""Judging a logged entry again: it must be the one that an honest ledger would have written after those before it."""

from functools import partial
from typing import NamedTuple, cast

from planchain_schemas.records import Action, Delegation, Record, Refinement
from planchain_schemas.stamps import Stamp

from .._versions import VERSIONS
from ..log import Absent, Invalid, Signed
from ..rules._cells import Issue, issue_key
from ..rules._judge import Details, attempt_of, clock_of, judge, judge_unseen, judge_unseen_outcome
from ..rules._narrowing import Proof
from ..rules._own_params import own_digest
from ..rules._state import State
from ..rules._stops import STOPPED_WITH_PLAN
from ..rules._verdicts import Finding
from ._entry import Entry

RUN_KEY_BYTES = 32

_REASONS = {
    "ok": "nothing stands in its way",
    "needs_approval": "it needs an approval",
    "revoked": "its agent had been revoked or closed",
    "expired": "its time was up",
    "superseded": "it follows a record that had been superseded",
    "denied": "a plan denies it",
    "out_of_scope": "it is outside the plan",
    "out_of_order": "an earlier step was not done",
    "over_limit": "it passes a limit",
    "no_task": "no task had been declared",
    "off_task": "it is outside the declared task",
    "widens": "it widens a plan above it",
}


class JudgedAgain(NamedTuple):
    stamp: Stamp
    finding: Finding | None
    ledgers_word: str | None = (
        None  # why some of it had to be taken as it is: `absent`, `keyless`, `memory`, `shared`, `unprovable`
    )


def judge_again(state: State, entry: Entry, *, alone: bool = False) -> JudgedAgain:
    """The stamp that the rules give, by the run's version or by whichever variant of it gives the logged one.

    With `alone`, no other run has been replayed, so what they remembered and charged is the ledger's word.
    """
    ours = _judged(state, entry, alone)
    if vars(ours.stamp) == vars(entry.stamp) or entry.signed.record.kind == "plan":
        return ours
    root = state.lineage(state.run).root
    if root.issued and entry.stamp.code == "revoked" and state.cell(issue_key(root.issued.id), Issue) is None:
        return JudgedAgain(entry.stamp, STOPPED_WITH_PLAN, "issued")  # a view of one run; no audit admits its start so
    usual = VERSIONS[root.rules]
    for variant in usual.variants:
        state.read_as(variant)
        if vars((theirs := _judged(state, entry, alone)).stamp) == vars(entry.stamp):
            return theirs
    state.read_as(usual)
    return ours


def _judged(state: State, entry: Entry, alone: bool) -> JudgedAgain:
    signed, claimed, details = entry.signed, entry.stamp, entry.details
    record = signed.record
    if record.kind == "plan":
        if claimed.reading is None or not (entry.lacks_reading or len(entry.stored.reading or b"") == RUN_KEY_BYTES):
            raise Invalid("wrong_stamp", f"a root plan's stamp must commit to a key of {RUN_KEY_BYTES} bytes")
        details = details._replace(reading_digest=claimed.reading)
    judged = partial(judge, state, signed, details, clock=clock_of(claimed), index=claimed.index)
    if claimed.code in ("unprovable", "widens") and isinstance(record, Refinement | Delegation):
        # Another release may prove more or less than this one, and a refusal grants nothing.
        is_provable = _is_provable(state, entry)
        if claimed.code == "widens" and is_provable and (ours := judged()).stamp.code != "unprovable":
            return JudgedAgain(*ours)
        refusal = Proof(state.lineage(record.agent).agent.judges, Finding(claimed.code))
        return JudgedAgain(*judged(proof=refusal), "unprovable" if is_provable else "params")
    if isinstance(record, Refinement | Delegation) and not _is_provable(state, entry):
        return JudgedAgain(*judged(proof=Proof(state.lineage(record.agent).agent.judges, None)), "params")
    if isinstance(record, Action) and (entry.lacks_detail or entry.lacks_reading):
        return JudgedAgain(*judge_unseen(state, cast("Signed[Action]", signed), claimed, index=claimed.index), "absent")
    try:
        if alone and isinstance(record, Action):
            return JudgedAgain(*judged(claimed=claimed), _taken_from_other_runs(state, record, details, claimed))
        return JudgedAgain(*judged())
    except Absent:  # the run's key, or an earlier detail. The audit requires an erasure for each
        if isinstance(record, Action):
            action, attempt = cast("Signed[Action]", signed), attempt_of(details)
            return JudgedAgain(*judge_unseen(state, action, claimed, index=claimed.index, attempt=attempt), "keyless")
        return JudgedAgain(
            *judge_unseen_outcome(state, claimed, index=claimed.index), "absent" if entry.lacks_detail else "keyless"
        )


def _is_provable(state: State, link: Entry) -> bool:
    record = link.signed.record
    return not (state.lineage(record.agent).lacks_params or (link.lacks_detail and own_digest(record)))


def _taken_from_other_runs(state: State, action: Action, details: Details, claimed: Stamp) -> str | None:
    lineage = state.lineage(action.agent)
    shared = {(step.plan.id, step.name) for step in lineage.steps if step.step.shared}
    if claimed.full or any((charge.plan, charge.step) in shared for charge in claimed.charges):
        return "shared"
    contract = lineage.contract(attempt_of(details).tool)
    return "memory" if contract is not None and contract.loads is not None else None


def reason(stamp: Stamp, finding: Finding | None) -> str:
    example = f", for example to {finding.example!r:.200}" if finding and finding.example else ""
    return f"{_REASONS.get(stamp.code, 'they refuse it')}{example}"


def disagreement(record: Record, claimed: Stamp, ours: Stamp, finding: Finding | None) -> Invalid:
    if (claimed.verdict, claimed.code) != (ours.verdict, ours.code):
        cause = (
            f"the ledger stamped this {record.kind} {claimed.verdict} ({claimed.code}), "
            f"but the rules give {ours.verdict} ({ours.code}): {reason(ours, finding)}"
        )
        return Invalid("wrong_verdict", cause, claimed.index)
    fields = ", ".join(name for name, value in claimed if value != getattr(ours, name))
    return Invalid(
        "wrong_stamp", f"the stamp of this {record.kind} differs from the rules' in: {fields}", claimed.index
    )
