"""Checking a ledger's work without trusting it: a log, a receipt or a bare chain of records."""

from ._audit import Audit, audit, open_earlier_checkpoint
from ._entry import Entry, at_entry
from ._judge_again import JudgedAgain, judge_again
from ._receipts import build_receipt
from ._replay import Replay

__all__ = [
    "Audit", "Entry", "JudgedAgain", "Replay", "at_entry", "audit", "build_receipt", "judge_again",
    "open_earlier_checkpoint",
]  # fmt: skip
