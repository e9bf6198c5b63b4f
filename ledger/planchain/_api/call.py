"""One judged call, from its decision to its outcome."""

import contextlib
import warnings
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol, TypeVar

from planchain._decision import Decision
from planchain._errors import ApprovalNeeded, Denied

from .spans import ToolSpan

T = TypeVar("T")
Succeeded = Callable[[Any], bool | None]


class Caller(Protocol):
    """What a call needs of its `Run`."""

    @property
    def id(self) -> str: ...
    def authorize(self, tool: str, args: dict[str, Any], /) -> Decision: ...
    def wait(self, waiting: Any, timeout: float, /) -> bool: ...
    def finish(self, decision: Decision, ok: bool | None, result: object, /) -> None: ...


def exited_well(result: object) -> bool:
    """`subprocess.run` reports a failed test without raising, and a `Popen` may not have ended."""
    code = getattr(result, "returncode", 0)
    return code == 0 if isinstance(code, int) else code is not None


class Call:
    """True only when the tool may run now. Then either `run` it, or `finish` when the runtime has."""

    def __init__(self, run: Caller, tool: str, decision: Decision, call_id: str | None = None) -> None:
        self.tool, self.decision, self._run = tool, decision, run
        self.span = ToolSpan(tool, run.id, decision, call_id)
        self._open = bool(decision)
        if not decision:
            self.span.end(decision.code)

    def __bool__(self) -> bool:
        return bool(self.decision)

    @property
    def waits(self) -> bool:
        return self.decision.verdict == "ask"

    @property
    def message(self) -> str:
        return self.decision.message

    def require(self) -> "Call":
        if not self:
            raise (ApprovalNeeded if self.waits else Denied)(self.decision)
        return self

    def run(self, work: Callable[[], T], succeeded: Succeeded = exited_well) -> T:
        with self.require().reporting_failure(), self.span.current():
            result = work()
            ok = succeeded(result)
        self.finish(ok, result)
        return result

    async def run_async(self, work: Callable[[], Awaitable[T]], succeeded: Succeeded = exited_well) -> T:
        import asyncio

        self.require()
        try:
            with self.span.current():
                result = await work()
            ok = succeeded(result)
        except BaseException as error:
            await asyncio.to_thread(self.finish, False, error=type(error).__name__)
            raise
        await asyncio.to_thread(self.finish, ok, result)
        return result

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.finish(False, error=type(error).__name__)
            raise

    def finish(self, ok: bool | None, result: object = None, *, error: str = "tool_error") -> None:
        """Log the outcome, once. `ok=None` is unknown. A call that was not allowed has none."""
        if self._open:
            self._open = False
            self.span.end(error if ok is False else None)
            with warn_on_failure(f"the outcome of {self.tool} was not logged"):
                self._run.finish(self.decision, ok, result)


@contextlib.contextmanager
def warn_on_failure(what: str) -> Iterator[None]:
    """For what follows a decision, where raising would lose a tool's result or hide its error."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{what}: {error}", stacklevel=3)
