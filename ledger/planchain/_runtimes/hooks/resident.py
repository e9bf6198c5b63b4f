"""A process that keeps Planchain imported, and its ledger open, between hooks. All that it knows is also on disk.

It listens in the ledger's own folder, which every plan closes to the agent, and ends when it has been idle, its
socket has been removed, or the code on disk is no longer what it runs.
"""

import contextlib
import os

from planchain import _background
from planchain._home import hooks_folder
from planchain._relay import READY_SECONDS, socket_name

_IDLE_SECONDS = 900


def idle_seconds() -> int:
    text = os.environ.get("PLANCHAIN_HOOK_IDLE") or str(_IDLE_SECONDS)
    if not text.isdecimal():
        raise ValueError(f"PLANCHAIN_HOOK_IDLE must be a whole number of seconds, not {text!r}")
    return int(text)


def start(ledger: str) -> None:
    """Unless one runs. The hook judges by itself if this fails."""
    with contextlib.suppress(OSError):
        address = _background.private_folder(hooks_folder(ledger)) / socket_name(dict(os.environb))
        _background.start(address, f"{__package__}.serving", patience=READY_SECONDS)


def stop(ledger: str) -> None:
    _background.stop(hooks_folder(ledger))
