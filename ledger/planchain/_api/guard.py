"""`@run.guard`: a function that runs only when its call is allowed, and then reports how it ended."""

import contextlib
import functools
import inspect
import time
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any

from planchain._decision import Decision
from planchain._errors import Denied, PlanchainError
from planchain_schemas import cbor
from planchain_schemas.values import normalise

from .call import Call, Caller, exited_well
from .threads import in_thread

POLL_SECONDS = 0.1

_SCALARS = (str, int, float, bool, type(None))
_UNNAMED = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
_CHANGED = "Not run: its arguments were changed while it was being judged. Nothing was executed. Make the call again."


class Guard:
    def __init__(
        self,
        run: Caller,
        function: Callable[..., Any],
        name: str | None,
        wait: float,
        succeeded: Callable[[Any], bool] | None,
        check_names: Callable[[str, list[str] | None], None],
    ) -> None:
        if (name := name or getattr(function, "__name__", None)) is None:
            raise PlanchainError(f"{function!r} has no name; give one, as in `run.guard(name=…)`")
        self._run, self._function, self.name, self._wait = run, function, name, wait
        self._succeeded = succeeded
        self._signature = inspect.signature(function)
        self._check_names = functools.partial(check_names, name)
        self._check_names(parameter_names(function))

    def wrapper(self) -> Callable[..., Any]:
        function = self._function

        def plain(*args: Any, **kwargs: Any) -> Any:
            call = self._decide(self._bind(args, kwargs))
            with call.reporting_failure(), call.span.current():
                result = function(*args, **kwargs)
            # The work may only begin when the result is awaited or iterated, and success must not be logged early.
            if inspect.iscoroutine(result):
                return call.run_async(lambda: result, self._outcome)
            if inspect.isgenerator(result):
                return self._iterated(call, result)
            return call.run(lambda: result, self._outcome)

        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            call = await self._decide_async(self._bind(args, kwargs))
            return await call.run_async(lambda: function(*args, **kwargs), self._outcome)

        def iterating(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from plain(*args, **kwargs))

        async def streaming(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            call = await self._decide_async(self._bind(args, kwargs))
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
        """Behind a decorator's `(*args, **kwargs)`, a restricted argument may arrive without its name."""
        named = bind(self._signature, args, kwargs)
        if args and [each.kind for each in self._signature.parameters.values()] == _UNNAMED:
            self._check_names(list(named))
        return named

    def _decide(self, args: dict[str, Any]) -> Call:
        deadline = time.monotonic() + self._wait
        judged, call = self._ask(args)
        while call.waits and (left := deadline - time.monotonic()) > 0 and self._run.wait(call.decision, left):
            judged, call = self._ask(args)
        return _unchanged(call, judged, args)

    async def _decide_async(self, args: dict[str, Any]) -> Call:
        deadline = time.monotonic() + self._wait
        judged, call = await in_thread(self._ask, args)
        while call.waits and (left := deadline - time.monotonic()) > 0:
            if await wait_async(self._run, call.decision, left):
                judged, call = await in_thread(self._ask, args)
        return _unchanged(call, judged, args)

    def _ask(self, args: dict[str, Any]) -> tuple[bytes | None, Call]:
        return _snapshot(args), Call(self._run, self.name, self._run.authorize(self.name, args))

    def _iterated(self, call: Call, items: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        with call.reporting_failure():
            result = yield from items
        return call.run(lambda: result, self._outcome)

    def _outcome(self, result: Any) -> bool | None:
        """Work that has only been started, such as a future or a process, has not succeeded yet."""
        if inspect.isawaitable(result) or inspect.isasyncgen(result) or inspect.isgenerator(result):
            return None
        if self._succeeded:
            return bool(self._succeeded(result))
        started = hasattr(type(result), "add_done_callback") or getattr(result, "returncode", 0) is None
        return None if started else exited_well(result)


async def wait_async(run: Caller, waiting: object, timeout: float) -> bool:
    """As `Run.wait`, but it holds no thread while it waits, and can be cancelled."""
    import asyncio

    deadline = time.monotonic() + timeout
    while not await asyncio.to_thread(run.wait, waiting, 0):
        if (left := deadline - time.monotonic()) <= 0:
            return False
        await asyncio.sleep(min(POLL_SECONDS, left))
    return True


def parameter_names(function: Callable[..., Any]) -> list[str] | None:
    """None if it takes any."""
    parameters = inspect.signature(function).parameters
    return None if any(each.kind is each.VAR_KEYWORD for each in parameters.values()) else list(parameters)


def bind(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Defaults count as sent: what is judged is what runs."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    named: dict[str, Any] = {}
    for position, (name, value) in enumerate(bound.arguments.items()):
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.VAR_KEYWORD:
            if twice := named.keys() & value.keys():
                raise TypeError(f"the tool got two values for {min(twice)!r}")
            named |= value
        elif kind is inspect.Parameter.VAR_POSITIONAL:
            named[name] = value or None
        elif position or name not in ("self", "cls") or type(value) in (*_SCALARS, list, dict):
            named[name] = value
    return named


def _unchanged(call: Call, judged: bytes | None, args: dict[str, Any]) -> Call:
    """Another task or thread may hold the same list or object. The tool gets the caller's own, not a copy."""
    call.require()
    if _snapshot(args) != judged:
        call.finish(False)
        raise Denied(Decision("deny", "unreadable", _CHANGED, call.decision.id))
    return call


def _snapshot(args: dict[str, Any]) -> bytes | None:
    """The arguments that can change in place, as they would be judged."""
    try:
        return cbor.encode(normalise({name: value for name, value in args.items() if type(value) not in _SCALARS}))
    except Exception:  # `authorize` says why they cannot be read
        return None
