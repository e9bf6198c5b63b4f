"""Planchain's rules, with no clock, file, network or database. The names exported here are public; modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .auditing._audit import Audit, audit
    from .auditing._chain import ChainCheck, check_chain
    from .auditing._receipts import check_receipt
    from .log._errors import Invalid
    from .log._trust import Trust
    from .rules._apply import apply
    from .rules._judge import judge

__all__ = ["Audit", "ChainCheck", "Invalid", "Trust", "apply", "audit", "check_chain", "check_receipt", "judge"]

# Imported on first use: a hook starts a process for every call, and needs no audit.
_MODULES = {
    "Audit": "auditing._audit",
    "ChainCheck": "auditing._chain",
    "Invalid": "log._errors",
    "Trust": "log._trust",
    "apply": "rules._apply",
    "audit": "auditing._audit",
    "check_chain": "auditing._chain",
    "check_receipt": "auditing._receipts",
    "judge": "rules._judge",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
