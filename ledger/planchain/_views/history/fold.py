"""A run's state, rebuilt from its stamps, so that the rules can say again why they decided as they did.

Unlike an audit, it judges only the entries that it is asked about, and reads on past a wrong verdict.
"""

from planchain_verifier.auditing import JudgedAgain, Replay, Scratch, at_entry, judge_again
from planchain_verifier.log import Trust
from planchain_verifier.rules import Finding, Lineage

from .entries import LogEntry


class UnsafeTrust(Trust):
    """Takes any key for the owner's. Whether a signer had the right is for the audit to say."""

    def owner(self, key_id: str, index: int) -> str:
        return "owner"

    def name_of(self, key_id: str) -> str:
        return "owner"


class _OwnPart:
    """Keeps what one run adds to a shared count apart from what other runs in the same scratch add."""

    def __init__(self, scratch: Scratch, run: str) -> None:
        self._scratch, self._prefix = scratch, run.encode() + b"/"

    def get(self, key: bytes, /) -> bytes | None:
        return self._scratch.get(self._prefix + key)

    def __setitem__(self, key: bytes, value: bytes, /) -> None:
        self._scratch[self._prefix + key] = value


class Fold:
    def __init__(self, run: str, scratch: Scratch | None = None) -> None:
        self._replay = Replay(UnsafeTrust(), scratch and _OwnPart(scratch, run))
        self.state = self._replay.state(run)
        self.plan_stop: LogEntry | None = None  # of the issued plan that the run came from, so not among its entries

    def lineage(self, entry: LogEntry) -> Lineage:
        with at_entry(entry.stamp.index):
            return self.state.lineage(entry.record.agent)

    def judged(self, entry: LogEntry) -> JudgedAgain | None:
        """Ask before `advance`. None for a root plan, and for a call that cannot be judged since an erasure."""
        if entry.record.kind == "plan":
            return None
        with at_entry(entry.stamp.index):
            ours = judge_again(self.state, entry, alone=True)
        return None if ours.ledgers_word in ("absent", "keyless") and entry.record.kind == "action" else ours

    def finding(self, entry: LogEntry) -> Finding | None:
        return ours.finding if (ours := self.judged(entry)) else None

    def advance(self, entry: LogEntry) -> None:
        with at_entry(entry.stamp.index):
            self._replay.advance(entry)
