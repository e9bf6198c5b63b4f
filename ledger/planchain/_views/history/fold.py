"""A run's state, rebuilt from its stamps, so that the rules can say again why they decided as they did.

Unlike an audit, it judges only the entries that it is asked about, and reads on past a wrong verdict.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from planchain_schemas.records import Action, Plan
from planchain_verifier.auditing import Runs
from planchain_verifier.log import Invalid, Trust
from planchain_verifier.rules import Finding, Judgement, Lineage, apply, clock_of, judge

from .entries import LogEntry


class _UnsafeTrust(Trust):
    """Takes any key for the owner's. Whether a signer had the right is for the audit to say."""

    def owner(self, key_id: str, index: int) -> str:
        return "owner"

    def name_of(self, key_id: str) -> str:
        return "owner"


class Fold:
    def __init__(self, run: str) -> None:
        self.state = Runs(_UnsafeTrust()).state(run)

    def lineage(self, entry: LogEntry) -> Lineage:
        with _fitting(entry):
            return self.state.lineage(entry.record.agent)

    def judgement(self, entry: LogEntry) -> Judgement | None:
        """Ask before `advance`. None for a root plan, and for a call that cannot be judged since an erasure."""
        record, stamp = entry.record, entry.stamp
        if isinstance(record, Plan):
            return None
        if isinstance(record, Action):
            no_reading = stamp.reading is not None and entry.stored.reading is None
            if entry.erased or no_reading:
                return None
        with _fitting(entry):
            try:
                return judge(self.state, entry.signed, entry.details, clock=clock_of(stamp), index=stamp.index)
            except Invalid as error:
                if error.code == "missing_detail" and self.state.key is None:
                    return None
                raise

    def finding(self, entry: LogEntry) -> Finding | None:
        judgement = self.judgement(entry)
        return judgement.finding if judgement else None

    def advance(self, entry: LogEntry) -> None:
        with _fitting(entry):
            self.state.advance(entry.signed, entry.stamp, apply(self.state, entry.signed, entry.stamp))
        if isinstance(entry.record, Plan):
            self.state.key = entry.stored.reading


@contextmanager
def _fitting(entry: LogEntry) -> Iterator[None]:
    """The fold is written for entries that were judged, and an unaudited log may hold anything."""
    try:
        yield
    except Invalid as error:
        raise Invalid(error.code, error.cause, entry.stamp.index) from None
    except (ArithmeticError, AttributeError, LookupError, StopIteration, ValueError):
        cause = f"this {entry.record.kind} cannot follow the entries before it; audit the log"
        raise Invalid("malformed", cause, entry.stamp.index) from None
