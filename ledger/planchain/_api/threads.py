"""The ledger's blocking work, for async code. Cancelling a task never leaves an allowed call without its outcome."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_undo: contextvars.ContextVar[list[Callable[[], object]]] = contextvars.ContextVar("planchain_undo")


def if_cancelled(undo: Callable[[], object]) -> None:
    """Within `in_thread`: what to do if the task is cancelled, and so never gets the result."""
    _undo.get([]).append(undo)


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`, which would drop work that has not begun, and the result of work that has."""
    import asyncio

    loop, context, ended = asyncio.get_running_loop(), contextvars.copy_context(), threading.Event()
    undos: list[Callable[[], object]] = []

    def run() -> T:
        try:
            _undo.set(undos)
            return work(*args, **kwargs)
        finally:
            ended.set()

    def undo_all() -> None:
        ended.wait()
        for undo in undos:
            undo()

    try:
        return await asyncio.shield(loop.run_in_executor(None, context.run, run))
    except asyncio.CancelledError:
        anyio = sys.modules.get("anyio")  # its scopes cancel every further `await` too
        with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
            await asyncio.shield(loop.run_in_executor(None, undo_all))
        raise
