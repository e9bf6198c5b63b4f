"""`AsyncLedger` and `AsyncRun`: the same calls, awaited. Each runs in a thread, so the event loop never blocks."""

import functools
import subprocess
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from planchain._approvals.pending import Pending
from planchain._decision import Decision

from .guard import wait_async
from .ledger import Ledger
from .run import Folder, Run
from .threads import if_cancelled, in_thread

P = ParamSpec("P")
R = TypeVar("R")


def _awaited(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await in_thread(method, self.sync, *args, **kwargs)

    return call


def _awaited_run(
    method: Callable[Concatenate[Any, P], Run],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, "AsyncRun"]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> "AsyncRun":
        return AsyncRun(await in_thread(method, self.sync, *args, **kwargs))

    return call


def _failed_if_cancelled(authorize: Callable[Concatenate[Run, P], Decision]) -> Callable[Concatenate[Run, P], Decision]:
    @functools.wraps(authorize)
    def call(run: Run, /, *args: P.args, **kwargs: P.kwargs) -> Decision:
        if decision := authorize(run, *args, **kwargs):
            if_cancelled(lambda: run._report("a cancelled call", decision, False, None))
        return decision

    return call


def _opening(opener: Callable[P, Ledger]) -> Callable[Concatenate[Any, P], None]:
    def initialise(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self.sync = opener(*args, **kwargs)

    return initialise


class AsyncRun:
    """A `Run` whose calls are awaited. `sync` is that `Run`, which is what the adapters take.

    A cancelled `authorize` is still logged and charged, and if it was allowed, its outcome is a failure.
    """

    def __init__(self, run: Run) -> None:
        self.sync, self.id, self.guard, self.tools = run, run.id, run.guard, run.tools

    def __repr__(self) -> str:
        return f"<AsyncRun {self.id}>"

    authorize = _awaited(_failed_if_cancelled(Run.authorize))
    check = _awaited(Run.check)
    finish = _awaited(Run.finish)
    receipt = _awaited(Run.receipt)
    hear = _awaited(Run.hear)
    task = _awaited(Run.task)
    refine = _awaited(Run.refine)
    delegate = _awaited_run(Run.delegate)
    request = _awaited(Run.request)
    revoke = _awaited(Run.revoke)
    spend = _awaited(Run.spend)
    close = _awaited(Run.close)
    brief = _awaited(Run.brief)

    async def shell(
        self,
        line: str,
        *,
        directory: Folder = None,
        input: str | None = None,
        timeout: float | None = None,
        wait: float = 0,
        why: str | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """As `Run.shell`. Cancelling it kills the line, whose outcome is then a failure."""
        import asyncio

        from .shell import Stop, run_shell

        stop = Stop()
        running = asyncio.ensure_future(
            in_thread(run_shell, self.sync, line, directory, input, timeout, wait, why, stop)
        )
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set()
            await asyncio.gather(running, return_exceptions=True)
            raise

    async def wait(self, waiting: Decision | Pending | str, timeout: float) -> bool:
        """As `Run.wait`. It holds no thread while it waits, and can be cancelled."""
        return await wait_async(self.sync, waiting, timeout)


class AsyncLedger:
    """A `Ledger`, made with the same arguments, whose calls are awaited. `sync` is that `Ledger`."""

    sync: Ledger

    __init__ = _opening(Ledger)
    start = _awaited_run(Ledger.start)
    issue = _awaited(Ledger.issue)
    start_from = _awaited_run(Ledger.start_from)
    withdraw = _awaited(Ledger.withdraw)
    resume = _awaited_run(Ledger.resume)
    pending = _awaited(Ledger.pending)
    approve = _awaited(Ledger.approve)
    reject = _awaited(Ledger.reject)
    withdraw_approval = _awaited(Ledger.withdraw_approval)
    grant = _awaited(Ledger.grant)
    revoke = _awaited(Ledger.revoke)
    erase = _awaited(Ledger.erase)
    clear_memory = _awaited(Ledger.clear_memory)
    export = _awaited(Ledger.export)
    trust = _awaited(Ledger.trust)
    checkpoint = _awaited(Ledger.checkpoint)
    close = _awaited(Ledger.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
