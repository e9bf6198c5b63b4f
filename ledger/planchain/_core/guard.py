"""`@run.guard`: a function that runs only when its call is allowed, and then reports how it ended."""

import contextlib
import functools
import inspect
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from typing import TYPE_CHECKING, Any

from .._errors import PlanchainError
from .call import Call, exited_well

if TYPE_CHECKING:
    from .run import Run

POLL_SECONDS = 0.1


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
        self._succeeded = succeeded or exited_well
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
            elif position or name not in ("self", "cls"):
                named[name] = value
        return named

    def _permit(self, args: dict[str, Any]) -> Call:
        deadline = time.monotonic() + self._wait
        decision = self._run.authorize(self._name, args)
        while decision.verdict == "ask" and (left := deadline - time.monotonic()) > 0:
            if not self._run.wait(decision, left):
                break
            decision = self._run.authorize(self._name, args)
        return Call(self._run, self._name, decision).require()

    async def _permit_async(self, args: dict[str, Any]) -> Call:
        import asyncio

        deadline = time.monotonic() + self._wait
        decision = await asyncio.to_thread(self._run.authorize, self._name, args)
        while decision.verdict == "ask" and (left := deadline - time.monotonic()) > 0:
            await asyncio.sleep(min(POLL_SECONDS, left))  # not in a thread, so that it can be cancelled
            if await asyncio.to_thread(self._run.wait, decision, 0):
                decision = await asyncio.to_thread(self._run.authorize, self._name, args)
        return Call(self._run, self._name, decision).require()

    def _iterated(self, call: Call, items: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        with call.reporting_failure():
            result = yield from items
        return self._report(call, result)

    async def _awaited(self, call: Call, work: Awaitable[Any]) -> Any:
        return await call.run_async(lambda: work, self._outcome)

    def _report(self, call: Call, result: Any) -> Any:
        return call.run(lambda: result, self._outcome)

    def _outcome(self, result: Any) -> bool | None:
        return None if inspect.isawaitable(result) or inspect.isasyncgen(result) else bool(self._succeeded(result))
