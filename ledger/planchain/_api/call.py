"""One judged call, from its decision to its outcome."""

import contextlib
import warnings
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, Protocol, TypeVar

from planchain._decision import Decision
from planchain._effects.results import Unwrap, Wrapped
from planchain._errors import ApprovalNeeded, Denied

from .spans import ToolSpan
from .threads import if_cancelled, in_thread

T = TypeVar("T")
Succeeded = Callable[[Any], bool | None]


class Caller(Protocol):
    """What a call needs of its `Run`."""

    @property
    def id(self) -> str: ...
    def authorize(self, tool: str, args: dict[str, Any], /) -> Decision: ...
    def wait(self, waiting: Any, timeout: float, /) -> bool: ...
    def _began(self, call: "Call", /) -> None: ...
    def _report(self, tool: str, decision: Decision, ok: bool | None, result: object, later: bool, /) -> None: ...


def exited_well(result: object) -> bool:
    """`subprocess.run` reports a failed test without raising, and a `Popen` may not have ended."""
    code = getattr(result, "returncode", 0)
    return code == 0 if isinstance(code, int) else code is not None


class Call:
    """True only when the tool may run now. Then either `run` it, or `finish` when the runtime has."""

    def __init__(self, run: Caller, tool: str, decision: Decision, call_id: str | None = None) -> None:
        self.tool, self.decision, self.agent, self._run = tool, decision, run.id, run
        self.waits = decision.verdict == "ask"  # and the runtime may put the question
        self.span = ToolSpan(tool, run.id, decision, call_id)
        self.is_open = bool(decision)
        self._unwatch: Callable[[], object] = lambda: None
        if decision:
            run._began(self)
            if_cancelled(lambda: self.finish(False, error="CancelledError"))
        else:
            self.span.end(decision.code)

    def __bool__(self) -> bool:
        return bool(self.decision)

    @property
    def message(self) -> str:
        return self.decision.message

    def require(self) -> "Call":
        if not self:
            raise (ApprovalNeeded if self.decision.verdict == "ask" else Denied)(self.decision)
        return self

    def end_with_task(self) -> None:
        """For a runtime that runs the tool later in this task, and says nothing if the task is cancelled first."""
        import asyncio

        def ended(_: object) -> None:
            self.finish(None)

        if self.is_open and (task := asyncio.current_task()):
            self._unwatch()
            task.add_done_callback(ended)
            self._unwatch = lambda: task.remove_done_callback(ended)

    def run(self, work: Callable[[], T], succeeded: Succeeded = exited_well, unwrap: Unwrap | None = None) -> T:
        with self.require().reporting_failure(), self.span.current():
            result = work()
            ok = succeeded(result)
        self.finish(ok, result, unwrap=unwrap)
        return result

    async def run_async(
        self, work: Callable[[], Awaitable[T]], succeeded: Succeeded = exited_well, unwrap: Unwrap | None = None
    ) -> T:
        self.require()._unwatch()
        try:
            with self.span.current():
                result = await work()
            ok = succeeded(result)
        except BaseException as error:
            await in_thread(self.finish, False, error=type(error).__name__)
            raise
        await in_thread(self.finish, ok, result, unwrap=unwrap)
        return result

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.finish(False, error=type(error).__name__)
            raise

    def finish(
        self,
        ok: bool | None,
        result: object = None,
        *,
        error: str = "tool_error",
        later: bool = False,
        unwrap: Unwrap | None = None,
    ) -> None:
        """Log the outcome, once. `ok=None` is unknown. A call that was not allowed has none.

        `unwrap` finds the tool's own return value in `result`, for sources.
        """
        if self.is_open:
            self.is_open = False
            self._unwatch()
            self.span.end(error if ok is False else None)
            reported = Wrapped(result, unwrap) if unwrap and result is not None else result
            self._run._report(self.tool, self.decision, ok, reported, later)


@contextlib.contextmanager
def warn_on_failure(what: str) -> Iterator[None]:
    """For what follows a decision, where raising would lose a tool's result or hide its error."""
    try:
        yield
    except Exception as error:
        warnings.warn(f"{what}: {error}", stacklevel=3)
