"""The audit: an export and public keys in, and either `Invalid` or an account of what was and was not checked."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

from planchain_schemas.stamps import entry_bytes

from ..log._errors import Invalid
from ..log._export import Export, Readable, Stored
from ..log._merkle import leaf_hash
from ..log._notes import Checkpoint
from ..log._signatures import open_record
from ..log._trust import Trust
from ..rules._state import State
from ._ahead import Opened, opened_ahead
from ._placing import OneRun, WholeLog
from ._replay import Entry, Replay, open_stamp

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PROGRESS_EVERY = 256  # entries

_UNCHECKED = {
    "erased": "Details erased by their owner: {}. The verdicts on erased calls are the ledger's word.",
    "missing": "Details or run keys absent with no erasure: {}. Verdicts that depend on them are the ledger's word.",
    "keyless": "Calls that cannot be judged again without their run's key: {}. Their verdicts are the ledger's word.",
    "observed": "Runs that only observed: {}. Their calls were allowed whether or not the plan covered them.",
    "effects": "Calls judged by their effects: {}. The paths, URLs and commands are as the ledger recorded them.",
    "unprovable": "Plans refused as too hard to prove narrower: {}. These refusals were taken as they are.",
}
_NO_EARLIER = "No earlier checkpoint was given, so a log that its keeper rolled back or rewrote would pass too."
_ONE_RUN = "Only an audit of the whole log shows that the ledger gave no two entries of this run the same number."
_OPEN_RUN = "The run has not ended, so its latest entries could have been left out."
_ENDED_RUN = "Entries after the run's end could have been left out. None of them can allow a call."


@dataclass(frozen=True)
class Audit:
    """A passed audit."""

    origin: str
    size: int  # of the log at its checkpoint
    entries: int  # that were judged again; fewer than `size` in one run's export
    runs: int
    run: str | None  # if this is one run's export
    calls: dict[str, int]  # by verdict
    checkpoint: str  # keep it, and give it to the next audit
    witnesses: tuple[str, ...]
    unchecked: dict[str, str]  # what the audit could not check: a stable code, and a sentence


def audit(
    stream: Readable | bytes,
    trust: Trust,
    *,
    checkpoints: Iterable[str] = (),
    allow_missing: bool = False,
    progress: Callable[[int, int], object] | None = None,
    executor: "Executor | None" = None,
) -> Audit:
    """Check an export of a whole log or of one run, or raise `Invalid` for the first fault in it.

    `checkpoints` are earlier ones, which the log must extend. `progress` is called now and then with the entries and
    the bytes read so far. With a process pool as `executor`, signatures are checked there, ahead of the replay.
    """
    auditor = Auditor(stream, trust, checkpoints=checkpoints, allow_missing=allow_missing, executor=executor)
    for count, _ in enumerate(auditor, 1):
        if progress and count % _PROGRESS_EVERY == 0:
            progress(count, auditor.export.bytes_read)
    result = auditor.result()
    if progress:
        progress(result.entries, auditor.export.bytes_read)
    return result


class Auditor:
    """An audit, entry by entry. The log's signature comes last, so believe no entry until `result` has returned."""

    def __init__(
        self,
        stream: Readable | bytes,
        trust: Trust,
        *,
        checkpoints: Iterable[str] = (),
        allow_missing: bool = False,
        executor: "Executor | None" = None,
    ) -> None:
        notes = [checkpoints] if isinstance(checkpoints, str) else checkpoints
        self._earlier = [open_earlier_checkpoint(note, trust) for note in notes]
        self._trust, self._allow_missing = trust, allow_missing
        self.export = export = Export(BytesIO(stream) if isinstance(stream, bytes) else stream)
        if export.origin not in (None, trust.origin):
            raise Invalid("wrong_log", f"the export is of the log {export.origin!r:.200}, not {trust.origin!r}")
        self._replay = Replay(trust)
        self._tree = WholeLog(export, self._earlier) if export.run is None else OneRun(export)
        self._outcome: Audit | Invalid = Invalid("unfinished", "the audit was stopped by an earlier error")
        self._entries = self._replayed(executor)

    def __iter__(self) -> Iterator[Entry]:
        return self._entries

    def result(self) -> Audit:
        """Audit whatever is left."""
        for _ in self._entries:
            pass
        if isinstance(self._outcome, Invalid):
            raise self._outcome
        return self._outcome

    def state(self, run: str) -> State:
        """A run's state, as far as the audit has come."""
        return self._replay.runs.state(run)

    def _replayed(self, executor: "Executor | None") -> Iterator[Entry]:
        try:
            for (stored, proof), opened in opened_ahead(self._tree.read(), executor):
                entry = self._judge(stored, proof, opened)
                yield entry
                self._replay.advance(entry)
            self._outcome = self._conclude()
        except Invalid as error:
            self._outcome = error
            raise

    def _judge(self, stored: Stored, proof: list[bytes], opened: Opened | None) -> Entry:
        index = self._tree.next_index
        try:
            stamp = opened.stamp if opened else open_stamp(stored.stamp)
            self._tree.place(leaf_hash(entry_bytes(stored.envelope, stored.stamp)), stamp.index, proof)
            index = stamp.index
            signed = opened.signed if opened else open_record(stored.envelope)
            if self.export.run is not None and self.export.run != signed.record.run:
                raise Invalid("wrong_run", f"the entry is of the run {signed.record.run!r}")
            return self._replay.judge(signed, stamp, stored, opened.details if opened else None)
        except Invalid as error:
            raise Invalid(error.code, error.cause, index if error.index is None else error.index) from None

    def _conclude(self) -> Audit:
        export, counts = self.export, self._replay.counts
        checkpoint, witnesses = self._trust.open_checkpoint(export.checkpoint)
        self._tree.check(checkpoint)
        # Only now is a disagreement with an earlier checkpoint the work of whoever holds the log's key.
        for earlier in self._earlier:
            if earlier.size > checkpoint.size:
                cause = f"the log has {checkpoint.size} entries, but it once signed a checkpoint of {earlier.size}"
                raise Invalid("rolled_back", f"{cause}: it was rolled back, or this export is older", checkpoint.size)
            if not self._tree.extends(earlier, checkpoint):
                cause = f"the log's first {earlier.size} entries are not those of the earlier checkpoint"
                raise Invalid("forked", f"{cause}: its key has signed two histories")
        counts["missing"], first = self._replay.unexplained()
        if first is not None and not self._allow_missing:
            cause = f"its detail is absent, and no erasure covers it ({counts['missing']} such in all)"
            raise Invalid("missing_detail", cause, first)

        unchecked = {code: text.format(counts[code]) for code, text in _UNCHECKED.items() if counts[code]}
        if not any(earlier.size for earlier in self._earlier):
            unchecked["rollback"] = _NO_EARLIER
        if export.run is not None:
            ended = self.state(export.run).lineage(export.run).agent.ended
            unchecked |= {"after_end": _ENDED_RUN} if ended else {"open_run": _OPEN_RUN}
            unchecked["other_runs"] = _ONE_RUN
        return Audit(
            origin=checkpoint.origin,
            size=checkpoint.size,
            entries=self._tree.entries,
            runs=counts["runs"],
            run=export.run,
            calls={verdict: counts[verdict] for verdict in ("allow", "ask", "deny")},
            checkpoint=export.checkpoint,
            witnesses=witnesses,
            unchecked=unchecked,
        )


def open_earlier_checkpoint(note: str, trust: Trust) -> Checkpoint:
    """It may have been through an editor, a mail or `echo`. No signed note has a CR or ends in a blank line."""
    note = note.removeprefix("\ufeff").replace("\r\n", "\n").strip() + "\n"
    try:
        return trust.open_checkpoint(note, witnessed=False)[0]
    except Invalid as error:
        raise Invalid(error.code, f"an earlier checkpoint cannot be used: {error.cause}") from None
