"""The keeper of a log: it judges each record and appends it, in one transaction, before anyone hears the answer.

State, time and the next index are read under the store's write lock. The slow work (deriving effects, proving a
narrowing) is done before it, and `judge` uses a proof only if the lineage is still the one that was proved.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from planchain._decision import Decision
from planchain._effects import Disk
from planchain._effects.attempts import derive
from planchain._errors import LedgerError, Refused
from planchain_schemas.details import commitment
from planchain_schemas.effects import Fault, Reading
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_DETAIL_BYTES
from planchain_schemas.stamps import Stamp, entry_bytes
from planchain_verifier.explain import explain_call, explain_refusal
from planchain_verifier.log import Invalid, leaf_hash
from planchain_verifier.rules import (
    ISSUING_KEY,
    Attempt,
    Details,
    Lineage,
    Proof,
    State,
    admit,
    admit_lineage,
    apply,
    attempt_of,
    changes_nothing,
    decide,
    home_of,
    judge,
    outlasts_erasure,
    prove,
    with_detail,
)

from .backend import Answer, Stale, Submission
from .forks import Seen
from .heads import LogKey, signed_head
from .open_log import OpenLog
from .stores import Row
from .stores.sql import SqlStore
from .trusting import amend_trust, begin_log, distrust_again

ALLOWED = Decision("allow", "ok", "Allowed.")
_LOGGED_ONCE = frozenset(("approval", "reanchor", "revocation"))


class Prepared(NamedTuple):
    submission: Submission
    details: Details
    reading: bytes | None = None
    proof: Proof | None = None


class Keeper(OpenLog):
    def __init__(self, store: SqlStore, log_key: LogKey, clock: Callable[[], float], seen: Seen | None = None) -> None:
        super().__init__(store, seen)
        self._log_key, self._clock = log_key, clock
        begin_log(self, log_key)
        distrust_again(self)

    def now(self) -> int:
        try:
            now = int(self._clock() * 1000)
        except Exception as error:
            raise LedgerError(f"the clock failed: {error}") from None
        if not 0 <= now < 2**53:
            raise LedgerError("the clock does not give Unix seconds")
        return now

    def enrol(self, owner: str) -> None:
        """Whoever can write the store decides whom it trusts. Auditors hold their own copy of the trust file."""
        if self.trust().name_of(owner) is None:
            with self.lock:
                if self.store.cell(home_of("", ISSUING_KEY), ISSUING_KEY) is not None:  # this may be one of its workers
                    advice = f"start from an issued plan, or have an owner run `planchain keys trust {owner}`"
                    raise Refused("untrusted_owner", f"this ledger issues plans, so it takes no new owner; {advice}")
            amend_trust(self, lambda trust: f"owner {owner}" if trust.name_of(owner) is None else "")

    def hold(self, agent: str, signer: Signer) -> None:
        """Whoever can open the store can read it."""

    def preview(self, agent: str, attempt: Attempt, revision: int | None = None) -> Decision:
        def look(state: State) -> Decision:
            lineage = state.lineage(agent)
            if revision is not None and revision != lineage.revision:
                raise Stale
            try:
                admit_lineage(state, agent)
            except Invalid as error:
                raise Refused(error.code, error.cause) from None
            verdict = decide(state, lineage, attempt, parent=lineage.agent.head, clock=self.now())
            if verdict.code == "ok" or verdict.finding is None:
                return replace(ALLOWED, observed=verdict.observed) if verdict.observed else ALLOWED
            message = explain_call(lineage, attempt, verdict.finding, verdict.question)
            return Decision(verdict.name, verdict.code, message)

        return self.inspect(agent, look)

    def submit(self, submission: Submission) -> Answer:
        prepared = self.prepare(submission)
        with self.transaction():
            return self.append(prepared)

    def prepare(self, submission: Submission) -> Prepared:
        """The work that needs no write lock."""
        record, detail = submission.signed.record, submission.detail
        if (record.detail is None) != (detail is None):
            raise Refused("missing_detail", "a record must come with the detail that it commits to")
        if submission.unsent and submission.reading is None:  # whoever gathered its facts found nothing to read
            return Prepared(submission, Details(detail))
        if record.kind == "plan":
            key = os.urandom(32)
            return Prepared(submission, Details(detail, None, commitment(key)), key)
        if record.kind == "refinement" or record.kind == "delegation":
            with self.lock:
                lineage = self._admitted(submission)
                child = self.state(record.run).candidate(with_detail(submission.signed, detail), lineage)
            return Prepared(submission, Details(detail), proof=prove(lineage, record, child))
        if record.kind != "action" or detail is None or detail.call is None:
            return Prepared(submission, Details(detail))
        reading = submission.reading or derive(self._admitted(submission), detail.call, Disk(detail.facts))
        if reading is None:
            return Prepared(submission, Details(detail))
        if len(data := reading.to_bytes()) > MAX_DETAIL_BYTES:
            reading = Reading(salt=reading.salt, fault=Fault(code="too_large", message="It has too many effects"))
            data = reading.to_bytes()
        return Prepared(submission, Details(detail, reading, commitment(data)), data)

    def append(self, prepared: Prepared) -> Answer:
        """Raises `Refused` or `Stale` before it has changed anything, so the transaction can go on."""
        submission, details = prepared.submission, prepared.details
        signed, record = submission.signed, submission.signed.record
        if not submission.unsent and (first := self.store.row(signed.id)):
            return Answer(
                signed.id, Stamp.from_bytes(first.stamp), first.message, replayed=True, stamp_bytes=first.stamp
            )
        state, frontier = self.state(record.run), self.current_frontier()
        try:
            if submission.revision is not None and submission.revision != state.lineage(record.agent).revision:
                raise Stale
            if record.kind == "action":
                admit_lineage(state, record.agent)
            stamp, finding = judge(state, signed, details, clock=self.now(), index=frontier.size, proof=prepared.proof)
            if record.kind in _LOGGED_ONCE and self._is_repeat(state, submission):
                raise Refused("repeated", f"The {record.kind} would change nothing, so it was not logged.")
            if (record.kind != "action" or stamp.verdict == "deny") and outlasts_erasure(state, record):
                raise Refused("revoked", "The run has ended and its subject has been erased. Start a new run.")
        except Invalid as error:
            raise Refused(error.code, error.cause) from None
        message = tool = None
        if record.kind == "action":
            attempt = attempt_of(details)
            tool = attempt.tool.replace("\0", "")
            if finding and stamp.verdict != "allow":
                message = explain_call(state.lineage(record.agent), attempt, finding, stamp.question or signed.id)
        elif finding:
            message = explain_refusal(state.lineage(record.agent), record.kind, finding)
        changes, stamp_bytes = apply(state, signed, stamp), stamp.to_bytes()
        hashes = frontier.append(leaf_hash(entry_bytes(signed.envelope, stamp_bytes)))
        row = Row(
            stamp.index, signed.id, state.run, stamp.seq, record.agent, record.kind, stamp.verdict, stamp.time,
            signed.envelope, stamp_bytes, b"".join(hashes), tool, message, submission.detail_bytes, prepared.reading,
        )  # fmt: skip
        self.store.append(row, ())
        for key, cell in changes.items():
            self.store.set_cells(home_of(state.run, key), [(key, cell.to_bytes())])
        self._appended = row
        state.advance(signed, stamp, changes, prepared.reading)
        state.trim()
        if record.kind == "erasure" and stamp.verdict == "allow":
            had_params = bool(state.lineage(state.run).root.params)
            self.store.erase(state.run, record.before, key=record.key, params=had_params)
            state.key, self._unscrubbed = None if record.key else state.key, True
        return Answer(signed.id, stamp, message, finding.example if finding else None, stamp_bytes=stamp_bytes)

    def signed_head(self) -> tuple[int, str]:
        return signed_head(self, self._log_key)

    def _is_repeat(self, state: State, submission: Submission) -> bool:
        """A client of the first release, which signs for runs of version 1, expects a repeat to be logged."""
        has_people = state.lineage(state.run).version.has_people
        return has_people and changes_nothing(state, with_detail(submission.signed, submission.detail), self.now())

    def _admitted(self, submission: Submission) -> Lineage:
        """Check the signer early, so that a stranger cannot make the ledger parse or prove anything."""
        signed = submission.signed
        with self.lock:
            self.catch_up()
            try:
                state = self.state(signed.record.run)
                lineage = state.lineage(signed.record.agent)
                admit(state, signed, lineage, state.last.index if state.last else 0, submission.detail)
            except Invalid as error:
                raise Refused(error.code, error.cause) from None
            return lineage
