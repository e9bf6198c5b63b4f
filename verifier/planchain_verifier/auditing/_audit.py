"""The audit: an export and public keys in, and either `Invalid` or an account of what was and was not checked."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO

from ..log import Invalid, Readable, Trust
from ._parts import CheckedPart, Part, check_part
from ._replay import Scratch
from ._saved import STATE_FORMAT, Saved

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
_SAVED = "The first {} entries were not judged again: this audit began from the state saved at their checkpoint."
_ONE_RUN = "Only an audit of the whole log shows that the ledger gave no two entries of this run the same number."
_WITHDRAWAL = "Only an audit of the whole log shows that no withdrawal of the issued plan was left out."
_OPEN_RUN = "The run has not ended, so its latest entries could have been left out."
_ENDED_RUN = "Entries after the run's end could have been left out. None of them can allow a call."


@dataclass(frozen=True)
class Audit:
    """A passed audit."""

    origin: str
    size: int  # of the log at its checkpoint
    entries: int  # that were judged again; fewer than `size` in one run's export, or from a saved state
    runs: int
    run: str | None  # if this is one run's export
    calls: dict[str, int]  # by verdict
    checkpoint: str  # keep it, and give it to the next audit
    witnesses: tuple[str, ...]
    unchecked: dict[str, str]  # what the audit could not check: a stable code, and a sentence
    began_at: int = 0  # the size of the saved state that it went on from. `runs` and `calls` are those since


def audit(
    stream: Readable | bytes,
    trust: Trust,
    *,
    checkpoints: Iterable[str] = (),
    allow_missing: bool = False,
    progress: Callable[[int, int], object] | None = None,
    scratch: Scratch | None = None,
) -> Audit:
    """Check an export of a whole log or of one run, or raise `Invalid` for the first fault in it.

    `checkpoints` are earlier ones, which the log must extend. `progress` is called now and then with the entries and
    the bytes read so far. `scratch` is an empty mapping of bytes to bytes for what grows with the log; one on disk
    keeps memory bounded.
    """
    notes = [checkpoints] if isinstance(checkpoints, str) else checkpoints
    stream = BytesIO(stream) if isinstance(stream, bytes) else stream
    whole = check_part(stream, trust, Part(), checkpoints=notes, progress=progress, scratch=scratch)
    return conclude([whole], trust, allow_missing=allow_missing)[0]


def conclude(
    parts: Sequence[CheckedPart], trust: Trust, *, allow_missing: bool = False, saved: Saved | None = None
) -> tuple[Audit, Saved]:
    """The audit that all the parts make together, and what to save with their state. They began from `saved`."""
    first = parts[0]
    if sorted(it.part for it in parts) != [Part(number, len(parts)) for number in range(len(parts))]:
        raise ValueError("an audit needs each of its parts, once")
    if any((it.checkpoint, it.run, it.entries) != (first.checkpoint, first.run, first.entries) for it in parts):
        raise Invalid("damaged", "the export changed while it was being read")
    counts = sum((it.counts for it in parts), Counter(saved.counts if saved else ()))
    missing = [index for it in (*parts, saved) if it and (index := it.first_missing) is not None]
    if missing and not allow_missing:
        cause = f"its detail is absent, and no erasure covers it ({counts['missing']} such in all)"
        raise Invalid("missing_detail", cause, min(missing))

    unchecked = {"saved_state": _SAVED.format(first.began_at)} if first.began_at else {}
    unchecked |= {code: text.format(counts[code]) for code, text in _UNCHECKED.items() if counts[code]}
    if not first.has_earlier:
        unchecked["rollback"] = _NO_EARLIER
    if first.run is not None:
        if not counts["begun"]:
            raise Invalid("missing_entry", "the export holds no entry of its run")
        unchecked |= {"after_end": _ENDED_RUN} if counts["ended"] else {"open_run": _OPEN_RUN}
        unchecked["other_runs"] = _ONE_RUN
        unchecked |= {"withdrawal": _WITHDRAWAL} if counts["from_issued"] else {}
    passed = Audit(
        origin=first.checkpoint.origin,
        size=first.checkpoint.size,
        entries=first.entries,
        runs=counts["runs"],
        run=first.run,
        calls={verdict: counts[verdict] for verdict in ("allow", "ask", "deny")},
        checkpoint=first.note,
        witnesses=first.witnesses,
        unchecked=unchecked,
        began_at=first.began_at,
    )
    return passed, Saved(
        format=STATE_FORMAT,
        checkpoint=first.note,
        size=passed.size,
        peaks=first.peaks,
        trust=trust.text(),
        counts={code: counts[code] for code in _UNCHECKED},
        first_missing=min(missing, default=None),
    )
