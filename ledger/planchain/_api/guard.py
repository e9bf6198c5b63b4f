"""`@run.guard`: a function that runs only when its call is allowed, and then reports how it ended."""

import contextlib
import contextvars
import functools
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any

from planchain._decision import Decision
from planchain._errors import Denied, PlanchainError
from planchain_schemas import cbor
from planchain_schemas.values import normalise

from .call import Call, exited_well

if TYPE_CHECKING:
    from .run import Run

POLL_SECONDS = 0.1

_SCALARS = (str, int, float, bool, type(None))
_CHANGED = "Not run: its arguments were changed while it was being judged. Nothing was executed. Make the call again."


class Guard:
    def __init__(
        self,
        run: "Run",
        function: Callable[..., Any],
        name: str | None,
        wait: float,
        succeeded: Callable[[Any], bool] | None,
    ) -> None:
        if (name := name or getattr(function, "__name__", None)) is None:
            raise PlanchainError(f"{function!r} has no name; give one, as in `run.guard(name=…)`")
        self._run, self._function, self._name, self._wait = run, function, name, wait
        self._succeeded = succeeded
        self._signature = inspect.signature(function)

    def wrapper(self) -> Callable[..., Any]:
        function = self._function

        def plain(*args: Any, **kwargs: Any) -> Any:
            call = self._permit(self._bind(args, kwargs))
            with call.reporting_failure(), call.span.current():
                result = function(*args, **kwargs)
            # The work may only begin when the result is awaited or iterated, and success must not be logged early.
            if inspect.iscoroutine(result):
                return self._awaited(call, result)
            if inspect.isgenerator(result):
                return self._iterated(call, result)
            return self._report(call, result)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            call = await self._permit_async(self._bind(args, kwargs))
            return await call.run_async(lambda: function(*args, **kwargs), self._outcome)

        def iterating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from plain(*args, **kwargs))

        async def streaming(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            call = await self._permit_async(self._bind(args, kwargs))
            with call.reporting_failure():
                async with contextlib.aclosing(function(*args, **kwargs)) as items:
                    async for item in items:
                        yield item
            call.finish(True)

        # Frameworks look at a function's kind to decide how to call it.
        if inspect.iscoroutinefunction(function):
            return functools.wraps(function)(awaiting)
        if inspect.isasyncgenfunction(function):
            return functools.wraps(function)(streaming)
        return functools.wraps(function)(iterating if inspect.isgeneratorfunction(function) else plain)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Defaults count as sent: what is judged is what runs."""
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: dict[str, Any] = {}
        for position, (name, value) in enumerate(bound.arguments.items()):
            kind = self._signature.parameters[name].kind
            if kind is inspect.Parameter.VAR_KEYWORD:
                if twice := named.keys() & value.keys():
                    raise TypeError(f"{self._name}() got two values for {min(twice)!r}")
                named |= value
            elif kind is inspect.Parameter.VAR_POSITIONAL:
                named[name] = value or None
            elif position or name not in ("self", "cls") or type(value) in (*_SCALARS, list, dict):
                named[name] = value
        return named

    def _permit(self, args: dict[str, Any]) -> Call:
        deadline = time.monotonic() + self._wait
        judged, decision = _snapshot(args), self._run.authorize(self._name, args)
        while decision.verdict == "ask" and (left := deadline - time.monotonic()) > 0:
            if not self._run.wait(decision, left):
                break
            judged, decision = _snapshot(args), self._run.authorize(self._name, args)
        return self._unchanged(decision, judged, args)

    async def _permit_async(self, args: dict[str, Any]) -> Call:
        import asyncio

        deadline = time.monotonic() + self._wait
        judged, decision = _snapshot(args), await self._authorize_async(args)
        while decision.verdict == "ask" and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(POLL_SECONDS, left))  # not in a thread, so that it can be cancelled
            if await asyncio.to_thread(self._run.wait, decision, 0):
                judged, decision = _snapshot(args), await self._authorize_async(args)
        return self._unchanged(decision, judged, args)

    async def _authorize_async(self, args: dict[str, Any]) -> Decision:
        import asyncio

        deciding = asyncio.get_running_loop().run_in_executor(
            None, contextvars.copy_context().run, self._run.authorize, self._name, args
        )
        try:
            return await asyncio.shield(deciding)
        except asyncio.CancelledError:
            # The thread goes on. An allowed call with no outcome would keep the steps that it resets from being done.
            call = Call(self._run, self._name, await deciding)
            await asyncio.to_thread(call.finish, False, error="CancelledError")
            raise

    def _unchanged(self, decision: Decision, judged: bytes | None, args: dict[str, Any]) -> Call:
        """Another task or thread may hold the same list or object. The tool gets the caller's own, not a copy."""
        call = Call(self._run, self._name, decision).require()
        if _snapshot(args) != judged:
            call.finish(False)
            raise Denied(Decision("deny", "unreadable", _CHANGED, decision.id))
        return call

    def _iterated(self, call: Call, items: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        with call.reporting_failure():
            result = yield from items
        return self._report(call, result)

    async def _awaited(self, call: Call, work: Awaitable[Any]) -> Any:
        return await call.run_async(lambda: work, self._outcome)

    def _report(self, call: Call, result: Any) -> Any:
        return call.run(lambda: result, self._outcome)

    def _outcome(self, result: Any) -> bool | None:
        """Work that has only been started, such as a future or a process, has not succeeded yet."""
        if inspect.isawaitable(result) or inspect.isasyncgen(result) or inspect.isgenerator(result):
            return None
        if self._succeeded:
            return bool(self._succeeded(result))
        started = hasattr(type(result), "add_done_callback") or getattr(result, "returncode", 0) is None
        return None if started else exited_well(result)


def _snapshot(args: dict[str, Any]) -> bytes | None:
    """The arguments that can change in place, as they would be judged."""
    try:
        return cbor.encode(normalise({name: value for name, value in args.items() if type(value) not in _SCALARS}))
    except Exception:  # `authorize` says why they cannot be read
        return None
