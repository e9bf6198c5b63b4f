"""Checking a ledger's work without trusting it: a log, a receipt or a bare chain of records."""

from ._audit import Audit, audit, open_earlier_checkpoint
from ._receipts import build_receipt
from ._replay import check_reading, open_stamp
from ._runs import Runs

__all__ = ["Audit", "Runs", "audit", "build_receipt", "check_reading", "open_earlier_checkpoint", "open_stamp"]
