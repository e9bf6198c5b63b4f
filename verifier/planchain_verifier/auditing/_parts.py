"""An audit in parts, which need nothing of each other and so can run on a core each.

Every part reads the whole export and checks its tree. Each run is judged by one part, and each signature is checked by
one, which is another where there are several. A run that has cells in common with others is also folded, unjudged, by
all the other parts. So no part alone has audited anything: see `conclude`.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from planchain_schemas.errors import Malformed
from planchain_schemas.records import Plan, Record

from ..log import Checkpoint, Export, Invalid, Readable, Trust, check_signature, unsafe_glance
from ..rules._counting import shares_state
from ._entry import Entry, UnsafeEntry
from ._gaps import Gaps
from ._judge_again import disagreement, judge_again
from ._placing import OneRun, WholeLog
from ._replay import Replay, Scratch
from ._saved import Saved

_PROGRESS_EVERY = 256  # entries
_RUNS_REMEMBERED = 4096
_UNFOLDED = "unfolded"
_ORDER = {"bad_signature": -1, _UNFOLDED: 1}  # among faults of one entry


class Part(NamedTuple):
    number: int = 0
    of: int = 1


class CheckedPart(NamedTuple):
    part: Part
    note: str  # the export's checkpoint
    checkpoint: Checkpoint
    witnesses: tuple[str, ...]
    run: str | None
    began_at: int
    entries: int  # from there on, whichever part judged them
    peaks: tuple[bytes, ...]
    has_earlier: bool
    counts: Counter[str]
    first_missing: int | None


def check_part(
    stream: Readable,
    trust: Trust,
    part: Part,
    *,
    checkpoints: Iterable[str] = (),
    progress: Callable[[int, int], object] | None = None,
    scratch: Scratch | None = None,
    saved: Saved | None = None,
) -> CheckedPart:
    """Raises `Invalid` for the first fault that falls to this part. With `saved`, `scratch` holds the saved state."""
    earlier = [open_earlier_checkpoint(note, trust) for note in (*checkpoints, *([saved.checkpoint] if saved else []))]
    export = Export(stream)
    if export.origin not in (None, trust.origin):
        raise Invalid("wrong_log", f"the export is of the log {export.origin!r:.200}, not {trust.origin!r}")
    if saved:
        saved.check_usable(trust, export)
    elif export.start:
        cause = f"this export leaves out the log's first {export.start} entries"
        raise Invalid("needs_state", f"{cause}; give `verify --state` the file that their audit saved")
    tree = WholeLog(export, earlier, saved.peaks if saved else ()) if export.run is None else OneRun(export)
    checker, began_at = _Checker(export, trust, tree, part, scratch), saved.size if saved else 0
    for count, (stored, proof) in enumerate(tree.read(), 1):
        if export.start + count > began_at:
            checker.take(Entry(stored, proof) if part.of == 1 else UnsafeEntry(stored, proof))
        else:
            tree.pass_over(Entry(stored))
        if progress and count % _PROGRESS_EVERY == 0:
            progress(export.start + count, export.bytes_read)
    checkpoint, witnesses = _check_tree(export, trust, tree, earlier)
    if progress:
        progress(tree.entries, export.bytes_read)
    counts, first_missing = checker.totals()
    return CheckedPart(
        part, export.checkpoint, checkpoint, witnesses, export.run, began_at, tree.entries - began_at, tree.peaks,
        any(it.size for it in earlier), counts, first_missing,
    )  # fmt: skip


def first_fault(faults: Iterable[Invalid]) -> Invalid:
    """Of those that the parts raised, the one that an audit in one part would have met first."""
    return min(faults, key=lambda fault: (fault.index is None, fault.index or 0, _ORDER.get(fault.code, 0)))


def open_earlier_checkpoint(note: str, trust: Trust) -> Checkpoint:
    """It may have been through an editor, a mail or `echo`. No signed note has a CR or ends in a blank line."""
    note = note.removeprefix("\ufeff").replace("\r\n", "\n").strip() + "\n"
    try:
        return trust.open_checkpoint(note, witnessed=False)[0]
    except Invalid as error:
        raise Invalid(error.code, f"an earlier checkpoint cannot be used: {error.cause}") from None


class _Checker:
    """The log's signature comes last, so no entry is to be believed until the tree has been checked."""

    def __init__(
        self, export: Export, trust: Trust, tree: WholeLog | OneRun, part: Part, scratch: Scratch | None
    ) -> None:
        self._run, self._tree, self._part = export.run, tree, part
        self._scratch: Scratch = dict[bytes, bytes]() if scratch is None else scratch
        self._replay, self._gaps = Replay(trust, self._scratch), Gaps()
        self._counts: Counter[str] = Counter()
        self._shares = lru_cache(_RUNS_REMEMBERED)(lambda run: bool(self._scratch.get(_shares_key(run))))

    def take(self, entry: Entry) -> None:
        index = self._tree.next_index
        try:
            if self._part.of == 1:
                self._tree.place(entry)
                self._judge(entry)
            else:
                self._take_share(entry)
        except Invalid as error:
            if index is None and "stamp" in vars(entry):
                index = entry.stamp.index
            raise Invalid(error.code, error.cause, index if error.index is None else error.index) from None

    def totals(self) -> tuple[Counter[str], int | None]:
        missing, first = self._gaps.unexplained()
        self._counts.update(erased=self._gaps.erased, missing=missing)
        if self._run is not None and (agent := self._replay.state(self._run).agent(self._run)):
            self._counts.update(ended=int(bool(agent.ended)), begun=1)
        return self._counts, first

    def _take_share(self, entry: Entry) -> None:
        (number, parts), (kind, run) = self._part, unsafe_glance(entry.stored.envelope)
        judge = crc32(run.encode()) % parts
        signature = (judge + 1 + self._tree.entries % (parts - 1)) % parts
        folds = number != judge and (kind == "plan" or self._shares(run))
        if number == judge or folds:
            self._tree.place(entry)
        else:
            self._tree.pass_over(entry)
        if number == signature:
            check_signature(entry.stored.envelope)
        if number == judge:
            if entry.signed.record.run != run:
                raise Invalid("malformed", "the record can be read in two ways")
            self._judge(entry)
        elif folds and (kind != "plan" or self._note_sharing(entry)):
            try:
                self._replay.advance(entry)
            except (Invalid, Malformed):  # the part that judges it will say why
                raise Invalid(_UNFOLDED, "it cannot follow the entries before it") from None

    def _judge(self, entry: Entry) -> None:
        record, stamp, counts = entry.signed.record, entry.stamp, self._counts
        if self._run not in (None, record.run) and not self._is_of_issued_plan(record):
            raise Invalid("wrong_run", f"the entry is of the run {record.run!r}")
        ours = judge_again(self._replay.state_before(entry), entry, alone=self._run is not None)
        if vars(ours.stamp) != vars(stamp):
            raise disagreement(record, stamp, ours.stamp, ours.finding)
        self._replay.advance(entry)
        self._gaps.note(entry)
        if ours.ledgers_word:
            counts[ours.ledgers_word] += 1
        if record.kind == "action":
            counts[stamp.verdict] += 1
            counts["effects"] += stamp.reading is not None
        elif record.kind == "plan":
            if not record.starters:
                counts.update(runs=1, observed=int(record.observe), from_issued=int(bool(record.issued)))
            self._note_sharing(entry)

    def _is_of_issued_plan(self, record: Record) -> bool:
        """One run's export has the entries of the plan that it was started from, which ask nothing of other runs."""
        state = self._replay.state(record.run)
        plan = state.lineage(record.run).root if state.last else record
        return isinstance(plan, Plan) and bool(plan.starters)

    def _note_sharing(self, entry: Entry) -> bool:
        if not (isinstance(plan := entry.signed.record, Plan) and shares_state(plan)):
            return False
        self._scratch[_shares_key(plan.run)] = b"1"
        return True


def _shares_key(run: str) -> bytes:
    return f"{run}/shares".encode()


def _check_tree(
    export: Export, trust: Trust, tree: WholeLog | OneRun, earlier: list[Checkpoint]
) -> tuple[Checkpoint, tuple[str, ...]]:
    checkpoint, witnesses = trust.open_checkpoint(export.checkpoint)
    tree.check(checkpoint)
    # Only now is a disagreement with an earlier checkpoint the work of whoever holds the log's key.
    for known in earlier:
        if known.size > checkpoint.size:
            cause = f"the log has {checkpoint.size} entries, but it once signed a checkpoint of {known.size}"
            raise Invalid("rolled_back", f"{cause}: it was rolled back, or this export is older", checkpoint.size)
        if not tree.extends(known, checkpoint):
            cause = f"the log's first {known.size} entries are not those of the earlier checkpoint"
            raise Invalid("forked", f"{cause}: its key has signed two histories")
    return checkpoint, witnesses
