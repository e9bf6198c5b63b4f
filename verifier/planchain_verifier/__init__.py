"""Planchain's rules, with no clock, file, network or database. The names exported here are public; modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._apply import apply
    from ._audit import Audit, audit
    from ._chain import ChainCheck, check_chain
    from ._errors import Invalid
    from ._judge import judge
    from ._receipts import check_receipt
    from ._trust import Trust

__all__ = ["Audit", "ChainCheck", "Invalid", "Trust", "apply", "audit", "check_chain", "check_receipt", "judge"]

# Imported on first use: a hook starts a process for every call, and needs no audit.
_MODULES = {
    "Audit": "_audit",
    "ChainCheck": "_chain",
    "Invalid": "_errors",
    "Trust": "_trust",
    "apply": "_apply",
    "audit": "_audit",
    "check_chain": "_chain",
    "check_receipt": "_receipts",
    "judge": "_judge",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_MODULES[name]}", __name__), name)
