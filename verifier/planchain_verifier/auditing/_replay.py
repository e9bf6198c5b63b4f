"""Replaying entries: each must be the one that an honest ledger would have written after those before it."""

from array import array
from bisect import bisect_left
from collections import Counter
from functools import partial
from typing import NamedTuple, cast

from planchain_schemas.errors import Malformed
from planchain_schemas.records import Action, Delegation, Erasure, Plan, Record, Refinement
from planchain_schemas.stamps import Stamp

from ..log._errors import Invalid
from ..log._export import Stored
from ..log._signatures import Signed
from ..log._trust import Trust
from ..rules._apply import apply
from ..rules._findings import Finding
from ..rules._judge import Details, Judgement, clock_of, judge, judge_unseen, open_details
from ..rules._narrowing import Proof
from ..rules._state import Changes, State
from ._runs import Runs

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
    "widens": "it widens a plan above it",
}


class Entry(NamedTuple):
    """An entry that has been judged again, with the same result."""

    signed: Signed[Record]
    stamp: Stamp
    details: Details
    finding: Finding | None  # why it was not simply allowed
    whole: bool  # False if its detail or reading is gone
    state: State  # of its run, just before it. Valid until the next entry is asked for
    changes: Changes  # what it does to that state


class _Gaps:
    """One run's absent details, for which no erasure has come yet."""

    def __init__(self) -> None:
        self.seqs, self.indexes = array("Q"), array("Q")
        self.key: int | None = None  # the index of a root plan whose key is absent


class Replay:
    """Call `judge`, then `advance`, for each entry in order."""

    def __init__(self, trust: Trust) -> None:
        self.runs = Runs(trust)
        self.counts: Counter[str] = Counter()
        self._gaps: dict[str, _Gaps] = {}

    def judge(self, signed: Signed[Record], stamp: Stamp, stored: Stored, details: Details | None = None) -> Entry:
        record = signed.record
        state = self.runs.state(record.run)
        if state.past(signed.id) is not None:
            raise Invalid("repeated", f"the {record.kind} {signed.id.hex()[:12]} is already in the log")
        if stamp.seq != (due := state.last.seq + 1 if state.last else 0):
            cause = f"it is stamped as number {stamp.seq} of the run {state.run!r}, where {due} is due"
            raise Invalid("missing_entry" if stamp.seq > due else "wrong_stamp", cause)
        details = details or open_details(record, stored.detail, stored.reading)
        no_detail = record.detail is not None and stored.detail is None
        no_reading = stamp.reading is not None and stored.reading is None
        if not no_reading:
            check_reading(details, stamp)
        if record.kind == "plan":
            if stamp.reading is None or not (no_reading or len(stored.reading or b"") == RUN_KEY_BYTES):
                raise Invalid("wrong_stamp", f"a root plan's stamp must commit to a key of {RUN_KEY_BYTES} bytes")
            details = details._replace(reading_digest=stamp.reading)
        whole = not (no_detail or no_reading)
        judgement = self._judgement(state, signed, details, stamp, whole)
        if judgement.stamp.__dict__ != stamp.__dict__:
            raise disagreement(record, stamp, judgement)
        if record.kind == "plan":
            state.key = stored.reading
            if no_reading:
                self._gaps_of(state.run).key = stamp.index
        if no_detail or (no_reading and isinstance(record, Action)):
            gaps = self._gaps_of(state.run)
            gaps.seqs.append(stamp.seq)
            gaps.indexes.append(stamp.index)
        return Entry(signed, stamp, details, judgement.finding, whole, state, apply(state, signed, stamp))

    def advance(self, entry: Entry) -> None:
        record, stamp = entry.signed.record, entry.stamp
        self.runs.state(entry.state.run).advance(entry.signed, stamp, entry.changes)
        counts = self.counts
        if record.kind == "action":
            counts[stamp.verdict] += 1
            if stamp.reading is not None:
                counts["effects"] += 1
        elif isinstance(record, Plan):
            counts.update(runs=1, observed=int(record.observe))
        elif isinstance(record, Erasure) and (gaps := self._gaps.get(record.run)):
            covered = bisect_left(gaps.seqs, record.before)
            del gaps.seqs[:covered], gaps.indexes[:covered]
            counts["erased"] += covered
            if record.key:
                gaps.key = None
            if not gaps.seqs and gaps.key is None:
                del self._gaps[record.run]

    def unexplained(self) -> tuple[int, int | None]:
        """How many details and keys are absent with no erasure, and the first entry that lacks one."""
        keys = [gaps.key for gaps in self._gaps.values() if gaps.key is not None]
        details = [gaps.indexes for gaps in self._gaps.values() if gaps.indexes]
        return len(keys) + sum(map(len, details)), min((*keys, *(indexes[0] for indexes in details)), default=None)

    def _judgement(
        self, state: State, signed: Signed[Record], details: Details, claimed: Stamp, whole: bool
    ) -> Judgement:
        record = signed.record
        if claimed.code in ("unprovable", "widens") and isinstance(record, Refinement | Delegation):
            return self._refused_link(state, signed, details, claimed)
        if whole or not isinstance(record, Action):
            try:
                return judge(state, signed, details, clock=clock_of(claimed), index=claimed.index)
            except Invalid as error:
                # An approval or a `once_per` value cannot be compared once the run's key is gone.
                if state.key is not None or error.code != "missing_detail" or not isinstance(record, Action):
                    raise
                self.counts["keyless"] += 1
        return judge_unseen(state, cast("Signed[Action]", signed), claimed, index=claimed.index)

    def _refused_link(self, state: State, signed: Signed[Record], details: Details, claimed: Stamp) -> Judgement:
        """Another version may prove more or less than this one, and a refusal grants nothing."""
        judged = partial(judge, state, signed, details, clock=clock_of(claimed), index=claimed.index)
        if claimed.code == "widens" and (ours := judged()).stamp.code != "unprovable":
            return ours
        self.counts["unprovable"] += 1
        return judged(proof=Proof(state.lineage(signed.record.agent).agent.judges, Finding(claimed.code)))

    def _gaps_of(self, run: str) -> _Gaps:
        if run not in self._gaps:
            self._gaps[run] = _Gaps()
        return self._gaps[run]


def open_stamp(data: bytes) -> Stamp:
    try:
        return Stamp.from_bytes(data)
    except Malformed as error:
        raise Invalid("malformed", f"the stamp is malformed: {error}") from None


def check_reading(details: Details, stamp: Stamp) -> None:
    if details.reading_digest != stamp.reading:
        raise Invalid("wrong_detail", "the reading is not the one that its stamp commits to")


def reason(judgement: Judgement) -> str:
    code, finding = judgement.stamp.code, judgement.finding
    example = f", for example to {finding.example!r:.200}" if finding and finding.example else ""
    return f"{_REASONS.get(code, 'they refuse it')}{example}"


def disagreement(record: Record, claimed: Stamp, judgement: Judgement) -> Invalid:
    ours = judgement.stamp
    if (claimed.verdict, claimed.code) != (ours.verdict, ours.code):
        cause = (
            f"the ledger stamped this {record.kind} {claimed.verdict} ({claimed.code}), "
            f"but the rules give {ours.verdict} ({ours.code}): {reason(judgement)}"
        )
        return Invalid("wrong_verdict", cause, claimed.index)
    fields = ", ".join(name for name, value in claimed if value != getattr(ours, name))
    return Invalid(
        "wrong_stamp", f"the stamp of this {record.kind} differs from the rules' in: {fields}", claimed.index
    )
