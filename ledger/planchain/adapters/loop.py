"""A tool loop of your own, over the OpenAI or Anthropic client: `messages += tools.results(response)`."""

import asyncio
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

import pydantic_core

from planchain._api.call import Call
from planchain._api.guard import bind, parameter_names
from planchain._api.plan_tools import PlanTool
from planchain._api.run import Run
from planchain._api.threads import in_thread
from planchain._approvals.answering import one_answer
from planchain._approvals.pending import Pending, describe_pending
from planchain._errors import PlanchainError
from planchain._runtimes.costs import Costs, Prices
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_verifier.explain import printable

from ._responses import Result, ToolCall, Turn, read_turn
from ._shared import hear, open_gate

__all__ = ["GuardedTools", "guard"]

_Function = Callable[..., Any]
_Confirm = Callable[[Pending], bool | Awaitable[bool]]
_VIA = "the tool loop's `confirm`"


def guard(
    tools: Iterable[_Function] | Mapping[str, _Function],
    run: Run,
    *,
    delegates: Delegates | None = None,
    approver: Signer | None = None,
    prices: Prices | None = None,
    confirm: _Confirm | None = None,
) -> "GuardedTools":
    """Functions, in a list or by name, that run only as the plan allows. `run.tools()` may be among them.

    `confirm(pending)` asks a person about a call that needs approval, and `approver` signs the answer; by default the
    owner does. Without `confirm` the model is told that the call waits. `delegates` is for `GuardedTools.delegate`.
    `prices` has the dollars that a million tokens of each model cost, for a budget of `usd`.
    """
    functions: dict[str, _Function] = {}
    for name, function in tools.items() if isinstance(tools, Mapping) else ((_name(tool), tool) for tool in tools):
        if not callable(function) or not name:
            raise PlanchainError(f"{function!r} is no named function; give functions, or a map of names to functions")
        if name in functions:
            raise PlanchainError(f"two tools are named {name}")
        functions[name] = function
    gate = open_gate(run, "tool-loop", delegates, approver, Costs(prices))
    return GuardedTools({tool.name: tool for tool in gate.plan_tools(wanted=False)} | functions, gate, confirm)


class GuardedTools:
    """Get one from `guard`."""

    def __init__(self, functions: dict[str, _Function], gate: Gate, confirm: _Confirm | None) -> None:
        self._functions, self._gate, self._confirm = functions, gate, confirm
        self._signatures = {name: inspect.signature(function) for name, function in functions.items()}
        gate.check_tools({name: parameter_names(function) for name, function in functions.items()})

    def hear(self, text: str) -> None:
        """Call it with each message that the user types, before the model reads it. A sub-agent's tools ignore it."""
        if not isinstance(text, str):
            raise PlanchainError(f"what the user said must be text, not {type(text).__name__}")
        hear(self._gate, text)

    def results(self, response: Any) -> list[Any]:
        """Log a response's tokens, and run its allowed calls in order. Gives what to send back: empty without calls.

        `response` is a whole Chat Completions, Responses or Messages result, or its JSON as a dict.
        """
        if any(map(inspect.iscoroutinefunction, [*self._functions.values(), self._confirm])):
            raise PlanchainError("a tool or `confirm` is async; use `await tools.results_async(response)`")
        turn = self._read(response)
        return turn.reply([self._answer(asked) for asked in turn.calls])

    async def results_async(self, response: Any) -> list[Any]:
        """The same, for async code. Plain functions run in a thread."""
        turn = await in_thread(self._read, response)
        return turn.reply([await self._answer_async(asked) for asked in turn.calls])

    def delegate(self, name: str) -> "GuardedTools":
        """The same tools for a sub-agent's loop, under the plan that `delegates` has for it."""
        return GuardedTools(self._functions, self._gate.delegate(name), self._confirm)

    def _read(self, response: Any) -> Turn:
        turn = read_turn(response)
        self._gate.spend(turn.model, turn.tokens)
        return turn

    def _answer(self, asked: ToolCall) -> Result:
        call = self._ask(asked)
        if isinstance(call, Call) and self._confirm and (pending := self._question(call)):
            with one_answer():
                call = self._apply_answer(asked, self._confirm(pending))
        if isinstance(call, Result) or not call:
            return _without_running(call)
        try:
            return Result(_text(call.run(lambda: _finished(self._work(asked)()))))
        except Exception as error:
            return _failure(asked, error)

    async def _answer_async(self, asked: ToolCall) -> Result:
        call = await in_thread(self._ask, asked)
        if isinstance(call, Call) and self._confirm and (pending := await in_thread(self._question, call)):
            with one_answer():
                answer = await _awaited(functools.partial(self._confirm, pending))
                call = await in_thread(self._apply_answer, asked, answer)
        if isinstance(call, Result) or not call:
            return _without_running(call)
        try:
            return Result(_text(await call.run_async(lambda: _awaited(self._work(asked)))))
        except Exception as error:
            return _failure(asked, error)

    def _ask(self, asked: ToolCall) -> Call | Result:
        if isinstance(tool := self._functions.get(asked.name), PlanTool):
            return Result(self._gate.use_plan_tool(tool.name, asked.arguments))
        return self._gate.ask(asked.name, self._received(asked), call_id=asked.id)

    def _received(self, asked: ToolCall) -> dict[str, Any] | Malformed:
        """What the function will be given, defaults included."""
        if asked.name not in self._functions:
            return Malformed(f"there is no such tool; the tools are: {', '.join(self._functions)}")
        if isinstance(asked.arguments, Malformed):
            return asked.arguments
        try:
            return asked.arguments | bind(self._signatures[asked.name], (), asked.arguments)
        except TypeError as error:
            return Malformed(f"the arguments do not fit the tool: {error}")

    def _work(self, asked: ToolCall) -> Callable[[], Any]:
        if isinstance(fault := self._received(asked), Malformed):  # an observed run allows even this
            raise fault
        assert not isinstance(asked.arguments, Malformed)
        return functools.partial(self._functions[asked.name], **asked.arguments)

    def _question(self, call: Call) -> Pending | None:
        """Nobody is asked whose yes would not be enough."""
        if not call.waits or not self._gate.can_approve():
            return None
        backend = self._gate.run._backend
        try:
            return describe_pending(backend, backend.find(call.decision.id))
        except PlanchainError:  # it goes on waiting
            return None

    def _apply_answer(self, asked: ToolCall, answer: object) -> Call | Result:
        if not isinstance(answer, bool):  # the text "no" is true
            raise PlanchainError(f"`confirm` must return True or False, not {type(answer).__name__}")
        if answer:
            return self._gate.resume(asked.name, self._received(asked), call_id=asked.id, via=_VIA)
        return Result(self._gate.reject(asked.name, call_id=asked.id, via=_VIA), failed=True)


def _without_running(call: Call | Result) -> Result:
    return call if isinstance(call, Result) else Result(call.message, failed=True)


def _name(tool: object) -> str:
    return tool.name if isinstance(tool, PlanTool) else getattr(tool, "__name__", "")


async def _awaited(work: Callable[[], Any]) -> Any:
    result = await asyncio.to_thread(work)  # an async function only makes its coroutine there
    return _finished(await result if inspect.isawaitable(result) else result)


def _finished(result: Any) -> Any:
    """Success must not be logged for work that has yet to begin."""
    if inspect.isawaitable(result) or inspect.isasyncgen(result):
        raise TypeError(f"it returned a {type(result).__name__}, which this loop does not run")
    return list(result) if inspect.isgenerator(result) else result


def _text(result: object) -> str:
    if isinstance(result, str):
        return result
    try:
        return pydantic_core.to_json(result, serialize_unknown=True).decode()
    except ValueError:  # the tool has run, and must not seem to have failed
        return repr(result)


def _failure(asked: ToolCall, error: Exception) -> Result:
    """Raising would lose the results of the calls before it."""
    logging.getLogger("planchain").warning("the tool %s failed", printable(asked.name, 100), exc_info=error)
    return Result(f"The tool failed: {type(error).__name__}: {error}", failed=True)
