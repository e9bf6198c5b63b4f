"""Planchain: a signed plan-lineage ledger that an agent asks before each action.

The names here and in `planchain.adapters` are public. They load on first use, so that a hook starts quickly.
"""

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from planchain_schemas import Signer

    from ._api.asynchronous import AsyncLedger, AsyncRun
    from ._api.ledger import Ledger
    from ._api.plan_tools import PlanTool
    from ._api.run import Run
    from ._approvals.answered import Answered
    from ._approvals.answering import answered_by
    from ._approvals.pending import Pending
    from ._decision import Decision
    from ._errors import ApprovalNeeded, Denied, LedgerError, PlanchainError, PlanError, Refused

__all__ = [
    "Answered",
    "ApprovalNeeded",
    "AsyncLedger",
    "AsyncRun",
    "Decision",
    "Denied",
    "Ledger",
    "LedgerError",
    "Pending",
    "PlanError",
    "PlanTool",
    "PlanchainError",
    "Refused",
    "Run",
    "Signer",
    "answered_by",
]

_HOMES = {
    "Answered": "._approvals.answered",
    "AsyncLedger": "._api.asynchronous",
    "AsyncRun": "._api.asynchronous",
    "Decision": "._decision",
    "Ledger": "._api.ledger",
    "Pending": "._approvals.pending",
    "PlanTool": "._api.plan_tools",
    "Run": "._api.run",
    "Signer": "planchain_schemas",
    "answered_by": "._approvals.answering",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES.get(name, "._errors"), __name__), name)

    def __dir__() -> list[str]:
        return __all__
