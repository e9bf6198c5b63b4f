"""Checking a ledger's work without trusting it: a log, a receipt or a bare chain of records."""

from ._audit import Audit, audit, conclude
from ._chain import ChainCheck, check_chain
from ._entry import Entry, at_entry
from ._judge_again import JudgedAgain, judge_again
from ._parts import CheckedPart, Part, check_part, first_fault, open_earlier_checkpoint
from ._receipts import build_receipt, check_receipt
from ._replay import Replay, Scratch
from ._saved import Saved

__all__ = [
    "Audit", "ChainCheck", "CheckedPart", "Entry", "JudgedAgain", "Part", "Replay", "Saved", "Scratch", "at_entry",
    "audit", "build_receipt", "check_chain", "check_part", "check_receipt", "conclude", "first_fault", "judge_again",
    "open_earlier_checkpoint",
]  # fmt: skip
