"""The keeper of a log: it judges each record and appends it, in one transaction, before anyone hears the answer.

State, time and the next index are read under the store's write lock. The slow work (deriving effects, proving a
narrowing) is done before it, and `judge` uses a proof only if the lineage is still the one that was proved.
"""

import contextlib
import functools
import hashlib
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from planchain._decision import Decision
from planchain._effects import Disk
from planchain._effects.attempts import derive
from planchain._errors import LedgerError, PlanchainError, Refused, damaged
from planchain_schemas.details import commitment
from planchain_schemas.effects import Fault, Reading
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_DETAIL_BYTES
from planchain_schemas.records import Action, Delegation, Plan, Refinement
from planchain_schemas.stamps import Stamp, entry_bytes
from planchain_verifier.explain import explain_call, explain_refusal
from planchain_verifier.log import Frontier, Invalid, Trust, leaf_hash, sign_checkpoint, verifier_key
from planchain_verifier.rules import (
    Attempt,
    Details,
    Lineage,
    Proof,
    State,
    admit,
    apply,
    attempt_of,
    decide,
    home_of,
    judge,
    prove,
)

from .backend import Answer, Stale, Submission, T, check_id
from .forks import Seen, check_no_fork
from .storage import StoreStorage
from .stores import Query, Row, known_keys
from .stores.sql import PAGE_ROWS, SqlStore

ALLOWED = Decision("allow", "ok", "Allowed.")
_RUNS_KEPT = 256


class Prepared(NamedTuple):
    submission: Submission
    details: Details
    reading: bytes | None = None
    proof: Proof | None = None


@dataclass
class _KeptRun:
    state: State | None = None
    generation: int = -1  # the keeper's, when the state was last known to be current
    trusted_links: set[bytes] = field(default_factory=set)  # in that generation


class Keeper:
    """`log_key(create)` gives the key that signs checkpoints."""

    def __init__(
        self, store: SqlStore, log_key: Callable[[bool], Signer], clock: Callable[[], float], seen: Seen | None = None
    ) -> None:
        self.store, self.lock = store, threading.RLock()
        self._log_key, self._clock = log_key, clock
        self._kept: Callable[[str], _KeptRun] = functools.lru_cache(_RUNS_KEPT)(lambda _: _KeptRun())
        self._generation = 0
        self._trust: tuple[str, Trust] | None = None
        self._trust_generation = -1
        self._frontier: Frontier | None = None
        self._closed = self._fork_checked = self._unscrubbed = False
        self._seen, self._is_checked = seen or Seen(), False
        self._appended: Row | None = None  # last, in the open transaction
        _KEEPERS.add(self)
        self._begin_log()
        self._distrust_again()

    def now(self) -> int:
        try:
            now = int(self._clock() * 1000)
        except Exception as error:
            raise LedgerError(f"the clock failed: {error}") from None
        if not 0 <= now < 2**53:
            raise LedgerError("the clock does not give Unix seconds")
        return now

    def trust(self) -> Trust:
        with self.lock:
            self._catch_up()
            return self._current_trust()

    def enrol(self, owner: str) -> None:
        """Whoever can write the store decides whom it trusts. Auditors hold their own copy of the trust file."""
        if self.trust().name_of(owner) is None:
            self.amend_trust(lambda trust: f"owner {owner}" if trust.name_of(owner) is None else "")

    def amend_trust(self, lines: Callable[[Trust], str]) -> None:
        with self.transaction(durable=True):
            trust = self._current_trust()
            trust = Trust.parse(f"{trust.text()}\n{lines(trust)}\n")
            self.store.set_setting("trust", trust.text())
            self.forget()
        if trust.distrusted:
            known_keys.remember(trust, self.store.name)
        self.check_store()

    def check_store(self) -> None:
        """Raises unless the store can be read, and still holds all that this process has seen in it."""
        with self.lock:
            self._is_checked = False
            self._catch_up()

    def inspect(self, agent: str, look: Callable[[State], T]) -> T:
        with self.lock:
            self._catch_up()
            try:
                state = self._state(agent.partition("/")[0])
                if agent not in state.lineages and state.agent(agent) is None:
                    raise PlanchainError(f"there is no run {agent!r} in this ledger")
                return look(state)
            except (Malformed, Invalid) as error:
                raise damaged(error) from None

    def hold(self, agent: str, signer: Signer) -> None:
        """Whoever can open the store can read it."""

    def lineage(self, agent: str, *, recent: bool = False) -> Lineage:
        kept = self._kept(agent.partition("/")[0])
        if recent and kept.state and kept.generation == self._generation and (known := kept.state.lineages.get(agent)):
            return known
        return self.inspect(agent, lambda state: state.lineage(agent))

    def preview(self, agent: str, attempt: Attempt, revision: int | None = None) -> Decision:
        def look(state: State) -> Decision:
            lineage = state.lineage(agent)
            if revision is not None and revision != lineage.revision:
                raise Stale
            self._check_links(state, agent)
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
        if isinstance(record, Plan):
            key = os.urandom(32)
            return Prepared(submission, Details(detail, None, commitment(key)), key)
        if isinstance(record, Refinement | Delegation):
            with self.lock:
                lineage = self._admitted(submission)
                child = self._state(record.run).candidate(submission.signed, lineage)
            return Prepared(submission, Details(detail), proof=prove(lineage, record, child))
        if not isinstance(record, Action) or detail is None or detail.call is None:
            return Prepared(submission, Details(detail))
        reading = submission.reading or derive(self._admitted(submission), detail.call, Disk(detail.facts))
        if reading is None:
            return Prepared(submission, Details(detail))
        if len(data := reading.to_bytes()) > MAX_DETAIL_BYTES:
            reading = Reading(salt=reading.salt, fault=Fault(code="too_large", message="It has too many effects"))
            data = reading.to_bytes()
        return Prepared(submission, Details(detail, reading, commitment(data)), data)

    @contextlib.contextmanager
    def transaction(self, *, durable: bool = False) -> Iterator[None]:
        """Any number of `append` calls, whose answers hold only once this has ended without an error."""
        with self.lock:
            self._appended = None
            try:
                with self.store.writing(durable=durable):
                    self._catch_up()
                    yield
            except BaseException as error:
                self.forget()  # the cache may hold what was never committed
                if isinstance(error, Malformed):
                    raise damaged(error) from None
                raise
            if row := self._appended:
                self._seen.note(row.number, row.envelope)
            if self._unscrubbed:
                with contextlib.suppress(LedgerError):  # the commit stands, and the next one tries again
                    self._unscrubbed = not self.store.scrub(wait=False)

    def scrub(self) -> str:
        with self.lock:
            if not self.store.scrub(wait=True):
                raise LedgerError(
                    "the details are deleted, but a backup or another reader holds a copy open; "
                    "erase again when it has finished"
                )
        return self.store.remains

    def append(self, prepared: Prepared) -> Answer:
        """Raises `Refused` or `Stale` before it has changed anything, so the transaction can go on."""
        submission, details = prepared.submission, prepared.details
        signed, record = submission.signed, submission.signed.record
        if not submission.unsent and (first := self.store.row(signed.id)):
            return Answer(signed.id, Stamp.from_bytes(first.stamp), first.message, replayed=True)
        state, frontier = self._state(record.run), self._current_frontier()
        try:
            if submission.revision is not None and submission.revision != state.lineage(record.agent).revision:
                raise Stale
            if record.kind == "action":
                self._check_links(state, record.agent)
            stamp, finding = judge(state, signed, details, clock=self.now(), index=frontier.size, proof=prepared.proof)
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
            self.store.erase(state.run, record.before, key=record.key)
            state.key, self._unscrubbed = None if record.key else state.key, True
        return Answer(signed.id, stamp, message, finding.example if finding else None)

    def find(self, record_id: str) -> Row:
        low, high = (bytes.fromhex(check_id(record_id).ljust(64, digit)) for digit in "0f")
        with self.lock:
            self._catch_up()
            found = self.store.ids_between(low, high, 2)
            if len(found) == 1 and (row := self.store.row(found[0])):
                return row
        raise PlanchainError(f"{'more than one' if found else 'no'} record has the id {record_id}")

    def rows(self, query: Query) -> Iterator[Row]:
        """In pages, so that a slow reader holds no lock."""
        while True:
            with self.lock:
                self._catch_up()
                page = self.store.rows(query, PAGE_ROWS)
            if not page:
                return
            yield from page
            last = page[-1].number
            query = query._replace(stop=last) if query.newest_first else query._replace(start=last + 1)

    def subtree(self, level: int, index: int) -> bytes:
        """The hash of a complete subtree, as the Merkle proofs ask for it."""
        with self.lock:
            return self.store.hashes(((index + 1) << level) - 1)[32 * level : 32 * (level + 1)]

    def signed_head(self) -> tuple[int, str]:
        """The log's size and checkpoint. It is synced first, or a power cut could fork the log."""
        with self.lock:
            if self.store.reads_only():
                self._catch_up()
                with self.store.snapshot():
                    self.forget()
                    return self._sign_head()
        with self.transaction(durable=True):
            size, note = self._sign_head()
            self.store.set_setting("checkpoint", note)
            self.store.set_setting("synced", os.urandom(8).hex())  # an unchanged note would write, and sync, nothing
            return size, note

    def forget(self) -> None:
        """Take nothing in the cache to be current."""
        self._generation += 1
        self._frontier = None

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self.store.disconnect()

    def _begin_log(self) -> None:
        if self.store.setting("trust") is None:
            with self.transaction(durable=True):
                if self.store.setting("trust") is None:
                    if self.store.size():
                        raise damaged("it has entries but no trust file")
                    key_id = self._log_key(True).key_id
                    origin = f"planchain/{hashlib.sha256(key_id.encode() + os.urandom(16)).hexdigest()[:32]}"
                    self.store.set_setting("trust", f"log {verifier_key(origin, key_id)}\n")

    def _distrust_again(self) -> None:
        """A copy of the folder from before a key was distrusted may have been put in its place."""
        try:
            trust = self.trust()
        except Malformed:  # for the doctor to report
            return
        (known,) = known_keys.recall(trust.origin, self.store.name) or [trust]
        if known.distrusted.keys() - trust.distrusted.keys() and not self.store.reads_only():
            self.amend_trust(lambda _: known_keys.distrust_lines(known, self.store.size()))

    def _sign_head(self) -> tuple[int, str]:
        frontier, trust = self._current_frontier(), self._current_trust()
        check_no_fork(self.store, self.subtree, frontier)
        key = self._log_key(False)
        if verifier_key(trust.origin, key.key_id) not in trust.text():
            raise LedgerError(f"{key.key_id} is not a key of the log {trust.origin}")
        if key.key_id in trust.distrusted:
            raise LedgerError(f"the log key {key.key_id} is distrusted; put its successor in its place")
        return frontier.size, sign_checkpoint(trust.origin, frontier.size, frontier.root(), key)

    def _catch_up(self) -> None:
        if self._closed:
            raise LedgerError("the ledger has been closed")
        if self.store.changed() or not self._is_checked:
            self.forget()
            self._is_checked = False
            self._seen.check(self.store)
            self._is_checked = True

    def _current_trust(self) -> Trust:
        if self._trust is None or self._trust_generation != self._generation:
            text = self.store.setting("trust") or ""
            if self._trust is None or self._trust[0] != text:
                self._trust = text, Trust.parse(text)
            self._trust_generation = self._generation
        return self._trust[1]

    def _current_frontier(self) -> Frontier:
        if self._frontier is None:
            frontier = Frontier.load(self.subtree, self.store.size())
            if not self._fork_checked:
                check_no_fork(self.store, self.subtree, frontier)
            self._frontier, self._fork_checked = frontier, True
        return self._frontier

    def _state(self, run: str) -> State:
        kept = self._kept(run)
        if kept.state is None:
            kept.state = State(run, self._current_trust(), StoreStorage(self.store, run))
        elif kept.generation != self._generation:
            kept.state.trust = self._current_trust()
            kept.state.forget()
            kept.trusted_links.clear()
        kept.generation = self._generation
        return kept.state

    def _check_links(self, state: State, agent: str) -> None:
        """A key can be distrusted from an earlier entry. What it signed since fails an audit, and grants nothing."""
        if not state.trust.distrusted:
            return
        trusted = self._kept(state.run).trusted_links
        for link in {link for ref in state.lineage(agent).agent.judges for link in (ref.plan, *ref.grants)} - trusted:
            signed, row = state.record(link), self.store.row(link)
            if row is None or state.trust.distrusts(signed.signer, row.number):
                cause = (
                    f"a {signed.record.kind} of its lineage is signed by {signed.signer}, which is no longer trusted"
                )
                raise Refused("distrusted_key", cause)
            trusted.add(link)

    def _admitted(self, submission: Submission) -> Lineage:
        """Check the signer early, so that a stranger cannot make the ledger parse or prove anything."""
        signed = submission.signed
        with self.lock:
            self._catch_up()
            try:
                state = self._state(signed.record.run)
                lineage = state.lineage(signed.record.agent)
                admit(state, signed, lineage, state.last.index if state.last else 0)
            except Invalid as error:
                raise Refused(error.code, error.cause) from None
            return lineage


_KEEPERS: "weakref.WeakSet[Keeper]" = weakref.WeakSet()
_forking: list[Keeper] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    """A connection or a file lock that crosses a fork corrupts the log, so both sides open new ones."""
    _fork_lock.acquire()
    _forking.extend(_KEEPERS)
    for keeper in _forking:
        keeper.lock.acquire()
        keeper.store.disconnect()


def _after_fork() -> None:
    while _forking:
        _forking.pop().lock.release()
    _fork_lock.release()


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
