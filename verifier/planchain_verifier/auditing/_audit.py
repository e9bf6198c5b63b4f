"""The audit: an export and public keys in, and either `Invalid` or an account of what was and was not checked."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING

from ..log import Checkpoint, Export, Invalid, Readable, Trust
from ._entry import Entry, with_signatures_checked_in
from ._gaps import Gaps
from ._judge_again import disagreement, judge_again
from ._placing import OneRun, WholeLog
from ._replay import Replay, Scratch

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PROGRESS_EVERY = 256  # entries

_UNCHECKED = {
    "erased": "Details erased by their owner: {}. The verdicts on erased calls are the ledger's word.",
    "missing": "Details or run keys absent with no erasure: {}. Verdicts that depend on them are the ledger's word.",
    "keyless": "Calls that turn on an erased key, parameter, task or prompt: {}. Their verdicts are the ledger's word.",
    "params": "Plans under erased parameters: {}. Whether each narrowed the plans above it is the ledger's word.",
    "memory": "Calls that load what other runs may have stored: {}. The marks on those items are the ledger's word.",
    "shared": "Calls under a limit that other runs share: {}. The shared counts are the ledger's word.",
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
    scratch: Scratch | None = None,
) -> Audit:
    """Check an export of a whole log or of one run, or raise `Invalid` for the first fault in it.

    `checkpoints` are earlier ones, which the log must extend. `progress` is called now and then with the entries and
    the bytes read so far. With a process pool as `executor`, signatures are checked there, ahead of the replay.
    `scratch` is an empty mapping of bytes to bytes for what grows with the log; one on disk keeps memory bounded.
    """
    notes = [checkpoints] if isinstance(checkpoints, str) else checkpoints
    earlier = [open_earlier_checkpoint(note, trust) for note in notes]
    export = Export(BytesIO(stream) if isinstance(stream, bytes) else stream)
    if export.origin not in (None, trust.origin):
        raise Invalid("wrong_log", f"the export is of the log {export.origin!r:.200}, not {trust.origin!r}")
    auditor = _Auditor(export, trust, earlier, Replay(trust, scratch))
    entries: Iterator[Entry] = (Entry(stored, proof) for stored, proof in auditor.tree.read())
    for count, entry in enumerate(with_signatures_checked_in(executor, entries) if executor else entries, 1):
        auditor.check(entry)
        if progress and count % _PROGRESS_EVERY == 0:
            progress(count, export.bytes_read)
    result = auditor.conclude(allow_missing)
    if progress:
        progress(result.entries, export.bytes_read)
    return result


class _Auditor:
    """The log's signature comes last, so no entry is to be believed until `conclude` has returned."""

    def __init__(self, export: Export, trust: Trust, earlier: list[Checkpoint], replay: Replay) -> None:
        self._export, self._trust, self._earlier, self._replay = export, trust, earlier, replay
        self.tree = WholeLog(export, earlier) if export.run is None else OneRun(export)
        self._gaps = Gaps()
        self._counts: Counter[str] = Counter()

    def check(self, entry: Entry) -> None:
        index = self.tree.next_index
        try:
            self.tree.place(entry.stored.leaf, entry.stamp.index, entry.proof)
            index, stamp = entry.stamp.index, entry.stamp
            record = entry.signed.record
            if self._export.run is not None and self._export.run != record.run:
                raise Invalid("wrong_run", f"the entry is of the run {record.run!r}")
            ours = judge_again(self._replay.state_before(entry), entry, alone=self._export.run is not None)
            if vars(ours.stamp) != vars(stamp):
                raise disagreement(record, stamp, ours.stamp, ours.finding)
            self._replay.advance(entry)
        except Invalid as error:
            raise Invalid(error.code, error.cause, index if error.index is None else error.index) from None
        self._gaps.note(entry)
        if ours.ledgers_word:
            self._counts[ours.ledgers_word] += 1
        if record.kind == "action":
            self._counts[stamp.verdict] += 1
            self._counts["effects"] += stamp.reading is not None
        elif record.kind == "plan":
            self._counts.update(runs=1, observed=int(record.observe))

    def conclude(self, allow_missing: bool) -> Audit:
        export, counts = self._export, self._counts
        checkpoint, witnesses = self._trust.open_checkpoint(export.checkpoint)
        self.tree.check(checkpoint)
        # Only now is a disagreement with an earlier checkpoint the work of whoever holds the log's key.
        for earlier in self._earlier:
            if earlier.size > checkpoint.size:
                cause = f"the log has {checkpoint.size} entries, but it once signed a checkpoint of {earlier.size}"
                raise Invalid("rolled_back", f"{cause}: it was rolled back, or this export is older", checkpoint.size)
            if not self.tree.extends(earlier, checkpoint):
                cause = f"the log's first {earlier.size} entries are not those of the earlier checkpoint"
                raise Invalid("forked", f"{cause}: its key has signed two histories")
        counts["erased"], (counts["missing"], first) = self._gaps.erased, self._gaps.unexplained()
        if first is not None and not allow_missing:
            cause = f"its detail is absent, and no erasure covers it ({counts['missing']} such in all)"
            raise Invalid("missing_detail", cause, first)

        unchecked = {code: text.format(counts[code]) for code, text in _UNCHECKED.items() if counts[code]}
        if not any(earlier.size for earlier in self._earlier):
            unchecked["rollback"] = _NO_EARLIER
        if export.run is not None:
            ended = self._replay.state(export.run).lineage(export.run).agent.ended
            unchecked |= {"after_end": _ENDED_RUN} if ended else {"open_run": _OPEN_RUN}
            unchecked["other_runs"] = _ONE_RUN
        return Audit(
            origin=checkpoint.origin,
            size=checkpoint.size,
            entries=self.tree.entries,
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
