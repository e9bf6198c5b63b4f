"""Planchain's rules, with no clock, file, network or database. The names exported here are public; modules are not."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .auditing import Audit, ChainCheck, audit, check_chain, check_receipt
    from .log import Invalid, Trust
    from .rules import apply, judge

__all__ = ["Audit", "ChainCheck", "Invalid", "Trust", "apply", "audit", "check_chain", "check_receipt", "judge"]

# Imported on first use: a hook starts a process for every call, and needs no audit.
_PACKAGES = {"Invalid": ".log", "Trust": ".log", "apply": ".rules", "judge": ".rules"}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_PACKAGES.get(name, ".auditing"), __name__), name)
