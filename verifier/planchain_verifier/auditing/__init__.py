"""Checking a ledger's work without trusting it: a log, a receipt or a bare chain of records."""

from ._audit import Audit, audit, open_earlier_checkpoint
from ._chain import ChainCheck, check_chain
from ._entry import Entry, at_entry
from ._judge_again import JudgedAgain, judge_again
from ._receipts import build_receipt, check_receipt
from ._replay import Replay

__all__ = [
    "Audit", "ChainCheck", "Entry", "JudgedAgain", "Replay", "at_entry", "audit", "build_receipt", "check_chain",
    "check_receipt", "judge_again", "open_earlier_checkpoint",
]  # fmt: skip
