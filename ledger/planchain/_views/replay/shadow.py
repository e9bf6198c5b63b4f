"""Runs as they would have gone under a candidate plan, if agents and people had done just what they did.

Every record keeps its id, and the candidate takes that of the root plan, so links and digests still hold. Verdicts
come from `judge` and state from `apply`. Where the log is silent, two things are assumed: a call that is newly allowed
succeeds, and one that ran and would now ask is approved.
"""

import contextlib
from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

from planchain._scratch import Scratch
from planchain._views.history.entries import LogEntry
from planchain._views.history.fold import UnsafeTrust
from planchain_schemas.errors import Malformed
from planchain_schemas.records import FORMAT_VERSION, Action, Approval, Delegation, Outcome, Plan, Record, Refinement
from planchain_schemas.stamps import Stamp
from planchain_verifier.auditing import Entry, Replay
from planchain_verifier.explain import printable
from planchain_verifier.log import Absent, Invalid, Signed, Trust
from planchain_verifier.rules import Details, Finding, Lineage, State, attempt_of, judge, with_origins

from .candidate import Candidate
from .reading import ERASED, Unjudged, read_again

_NOT_THE_PLANS = ("revoked", "superseded")  # codes that any plan would have given


class Judged(NamedTuple):
    verdict: str
    code: str
    finding: Finding | None = None
    allowed_by: int | None = None  # the line of the candidate's rule


class Shadow:
    def __init__(self, candidate: Candidate, trust: Trust | None, scratch: Scratch) -> None:
        self._candidate, self._trust, self._scratch = candidate, trust or Trust(), scratch
        self._replay = Replay(UnsafeTrust(), scratch)
        self._logged_plans: WeakKeyDictionary[State, Plan] = WeakKeyDictionary()
        self.wider_children = 0

    def follow(self, entry: LogEntry) -> Judged | None:
        """The answer to a call, or None for other records and for a retry that would not have been needed.

        Raises `Unjudged`, having counted what the call was charged at the time.
        """
        record = entry.record
        if isinstance(record, Plan):
            self._begin(entry)
            return None
        if unusable := self._note(b"unusable", record.run):
            if isinstance(record, Action):
                raise Unjudged(unusable.decode())
            return None
        state, old = self._state(record.run)
        if state.agent(record.agent) is None:  # the candidate has no level left for this delegate
            finding = Finding("too_deep", "The candidate would have refused the delegation to this agent")
            return Judged("deny", finding.code, finding) if isinstance(record, Action) else None
        if isinstance(record, Action):
            return self._call(state, old, entry)
        if entry.stamp.verdict != "deny":
            self._other(state, old, entry)
        return None

    def follow_as_logged(self, entry: LogEntry) -> None:
        """For a run of another plan, which may add to a count or a memory that the candidate reads."""
        if isinstance(entry.record, Plan):
            self._note_root(entry)
        else:
            self._state(entry.record.run, replaced=False)
        self._replay.advance(entry)

    def _note_root(self, entry: LogEntry) -> None:
        self._set_note(b"root", entry.record.run, entry.signed.id + entry.stamp.time.to_bytes(8))

    def _begin(self, entry: LogEntry) -> None:
        run = entry.record.run
        self._note_root(entry)
        self._advance(entry, entry.signed, entry.stamp, key=entry.stored.reading or bytes(32))  # if erased, any will do
        try:
            state, old = self._state(run)
            for name, kind in self._candidate.stated.params.items():
                if (old.params or {}).get(name) != kind:
                    raise Malformed(f"they have no parameter `{printable(name)}` that is of the type {kind}")
            state.lineage(run)
        except Malformed as error:
            self._give_up(run, f"the candidate does not fit their runs: {error}")

    def _state(self, run: str, *, replaced: bool = True) -> tuple[State, Plan]:
        """With the candidate as its root plan if that is `replaced`, and the plan that was logged."""
        if (state := self._replay.state(run)) not in self._logged_plans:
            root = cast("bytes", self._note(b"root", run))
            logged = cast("Signed[Plan]", state.record(root[:32]))
            plan = logged.record.model_copy(update={"issued": None})  # so that its owner is the signer, below
            if replaced:
                plan = self._candidate.in_place_of(plan, started=int.from_bytes(root[32:]))
            owner = self._trust.first_key(logged.record.owner(logged.signer))
            state.records[logged.id] = logged._replace(record=plan, signer=owner)
            self._logged_plans[state] = logged.record
        return state, self._logged_plans[state]

    def _call(self, state: State, old: Plan, entry: LogEntry) -> Judged | None:
        logged, agent = entry.stamp, entry.record.agent
        if logged.question and self._note(b"unasked", logged.question.hex()):
            if logged.verdict == "allow":  # this is when it really ran, so its outcome is that of the first try
                self._set_note(b"first", entry.id, logged.question)
                self._set_note(b"open", agent, b"")
            return None
        if waiting := self._note(b"open", agent):
            self._set_note(b"open", agent, b"")
            self._succeed(entry, waiting)
        if logged.code in _NOT_THE_PLANS:
            return Judged(logged.verdict, logged.code)
        lineage = state.lineage(agent)
        try:
            details = read_again(entry, old, lineage)
            stamp, finding = self._judge(state, entry, entry.signed, details)
        except (Absent, Unjudged) as error:
            self._advance(entry, entry.signed, _as_charged(logged, old, lineage))
            raise error if isinstance(error, Unjudged) else Unjudged(ERASED) from None
        is_freed = stamp.verdict == "allow" and logged.verdict != "allow"
        judged = Judged(
            stamp.verdict, stamp.code, finding, _allowing_line(state, lineage, details) if is_freed else None
        )
        self._advance(entry, entry.signed, stamp)
        if stamp.verdict == "ask" and logged.verdict == "allow":
            self._approve(state, entry, stamp.question or entry.signed.id)
            self._advance(entry, entry.signed, self._judge(state, entry, entry.signed, details)[0])
        elif stamp.verdict == "allow" and logged.verdict == "deny":
            self._succeed(entry, entry.signed.id)
        elif stamp.verdict == "allow" and logged.verdict == "ask":
            self._set_note(b"unasked", entry.id, b"1")
            self._set_note(b"open", agent, entry.signed.id)
        return judged

    def _other(self, state: State, old: Plan, entry: LogEntry) -> None:
        match record := entry.record:
            case Refinement() | Delegation():
                self._child(state, entry)
            case Outcome():
                outcome = record.model_copy(
                    update={"parent": self._note(b"first", record.parent.hex()) or record.parent}
                )
                self._if_accepted(state, entry, outcome)
            case Approval():
                self._if_accepted(state, entry, record.model_copy(update={"once": record.once or old.rules == 1}))
            case _:
                self._advance(entry, entry.signed, entry.stamp)

    def _child(self, state: State, entry: LogEntry) -> None:
        """A child has its parent's rules written out where it inherited them, so it is kept even if it now widens."""
        try:
            stamp, _ = self._judge(state, entry, entry.signed, entry.details)
        except Absent:  # the run's parameters
            stamp = entry.stamp
        except Invalid as error:
            self._give_up(
                state.run, f"a refinement or delegation of their runs does not fit the candidate: {error.cause}"
            )
            return
        self.wider_children += stamp.code == "widens"
        if stamp.code != "too_deep":
            self._advance(entry, entry.signed, entry.stamp)

    def _if_accepted(self, state: State, entry: LogEntry, record: Record) -> None:
        """Not if it follows a call that would have gone another way, or is signed by one who could not approve."""
        signed = entry.signed._replace(record=record)
        with contextlib.suppress(Invalid):
            try:
                stamp, _ = self._judge(state, entry, signed, entry.details)
            except Absent:  # the values that it offered to sources are erased, but not their digests
                stamp = entry.stamp
            self._advance(entry, signed, stamp)

    def _succeed(self, entry: LogEntry, action: bytes) -> None:
        self._assume(entry, Outcome, "", parent=action, ok=True)

    def _approve(self, state: State, entry: LogEntry, question: bytes) -> None:
        for vote in range(state.lineage(state.run).root.quorum):
            self._assume(entry, Approval, f"approver {vote}", parent=question, approved=True)

    def _assume(self, entry: LogEntry, kind: type[Record], signer: str, **fields: object) -> None:
        common = {"kind": kind.__name__.lower(), "version": FORMAT_VERSION, "nonce": bytes(16)}
        record = kind.checked({**common, "agent": entry.record.agent, **fields})
        stamp = Stamp(index=entry.stamp.index, seq=entry.stamp.seq, time=entry.stamp.time, verdict="allow", code="ok")
        self._advance(entry, Signed(record, bytes(32), signer, b""), stamp)

    def _judge(
        self, state: State, entry: LogEntry, signed: Signed[Record], details: Details
    ) -> tuple[Stamp, Finding | None]:
        return judge(state, signed, details, clock=entry.stamp.time, index=entry.stamp.index)

    def _advance(self, entry: LogEntry, signed: Signed[Record], stamp: Stamp, key: bytes | None = None) -> None:
        changed = Entry(entry.stored._replace(stamp=stamp.to_bytes(), reading=key))
        changed.signed, changed.stamp = signed, stamp
        self._replay.advance(changed)

    def _give_up(self, run: str, why: str) -> None:
        self._set_note(b"unusable", run, why.encode())

    def _note(self, kind: bytes, name: str) -> bytes | None:
        return self._scratch.get(b"\0".join((b"", kind, name.encode())))

    def _set_note(self, kind: bytes, name: str, value: bytes) -> None:
        self._scratch[b"\0".join((b"", kind, name.encode()))] = value


def _as_charged(logged: Stamp, old: Plan, lineage: Lineage) -> Stamp:
    """The logged stamp, without its charges to steps that the candidate lacks or counts in another way."""

    def counting(plan: Plan, name: str) -> object:
        step = (plan.scope.steps or {}).get(name)
        return step and ({rule.identity() for rule in step.rules}, step.per, step.once_per, step.shared)

    root = lineage.plans[0].id
    kept = (it for it in logged.charges if it.plan != root or counting(old, it.step) == counting(lineage.root, it.step))
    return logged.model_copy(update={"charges": tuple(kept)})


def _allowing_line(state: State, lineage: Lineage, details: Details) -> int | None:
    rules = map(lineage.plans[0].allow.strict, with_origins(state, lineage, attempt_of(details)).effects(lineage))
    return next((rule.line for rule in rules if rule), None)
