"""Mistral's conversations and agents. See docs/runtimes/mistral.md."""

import asyncio
import contextlib
import copy
import dataclasses
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable, Iterator
from typing import Any

from planchain._api.call import Call
from planchain._api.guard import parameter_names
from planchain._api.plan_tools import PlanTool
from planchain._api.run import Run, unavailable
from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._runtimes.arguments import declared_arguments
from planchain._runtimes.costs import Costs, Prices, Tokens
from planchain._runtimes.delegates import Delegates, first_name
from planchain._runtimes.gate import Gate, labels_of, needs_framework, read_arguments
from planchain._runtimes.returned import from_mcp
from planchain._writer.stores import Query
from planchain_schemas.keys import Signer

from ._shared import Running, acting, field, hear, open_gate, question, running, setting, with_defaults, words_in
from ._unjudged import check_hosted, warn_unjudged

with needs_framework("mistral"):
    from mistralai.client.beta import Beta
    from mistralai.client.conversations import Conversations
    from mistralai.client.models import Function, FunctionCallEntry, FunctionResultEntry, FunctionTool
    from mistralai.extra.exceptions import (
        DeferredToolCallConfirmation,
        DeferredToolCallEntry,
        DeferredToolCallRejection,
        DeferredToolCallsException,
    )
    from mistralai.extra.run.context import RunContext
    from mistralai.extra.run.result import RunResult, RunResultEvents, reconstitue_entries
    from mistralai.extra.run.tools import RunFunction, RunMCPTool

__all__ = ["guard"]

_VIA = "the application, through Mistral's deferred tool calls"
_BY = " by "  # in the id of a deferred entry, before its agent's: a stored pause keeps no other trace of that


def guard(
    conversations: Conversations,
    run: Run,
    *,
    delegates: Delegates | None = None,
    approver: Signer | None = None,
    prices: Prices | None = None,
    plan_tools: bool = False,
) -> "_Guarded":
    """`client.beta.conversations`, with a `run_async` and a `run_stream_async` that judge each function call.

    `delegates` maps sub-agents' ids to their plans. `approver` signs the answers to deferred calls, and defaults to
    the owner's key. `plan_tools` gives the model `run.tools()`.
    `prices` has the dollars that a million tokens of each model cost, for a budget of `usd`.
    """
    if not isinstance(conversations, Conversations):
        raise PlanchainError(f"`guard` takes `client.beta.conversations`, not {type(conversations).__name__}")
    gate = open_gate(run, "mistral", delegates, approver, Costs(prices))
    return _Guarded(conversations, gate, gate.plan_tools(wanted=plan_tools))


class _Guarded:
    """Only the two methods that execute functions. They take what the SDK's own do."""

    def __init__(self, conversations: Conversations, gate: Gate, plan_tools: list[PlanTool]) -> None:
        self._conversations, self._gate, self._plan_tools = conversations, gate, plan_tools

    async def run_async(self, run_ctx: RunContext, inputs: Any, **options: Any) -> RunResult:
        turn: Any = await self._begin(run_ctx, inputs, options)
        with turn.context.joining_pause():
            result: RunResult = await Conversations.run_async(turn, turn.context, inputs, **options)
        return result

    async def run_stream_async(
        self, run_ctx: RunContext, inputs: Any, **options: Any
    ) -> AsyncGenerator[RunResultEvents | RunResult, None]:
        turn: Any = await self._begin(run_ctx, inputs, options)
        events = await Conversations.run_stream_async(turn, turn.context, inputs, **options)

        async def relay() -> AsyncGenerator[RunResultEvents | RunResult, None]:
            with turn.context.joining_pause():
                async with contextlib.aclosing(events):
                    async for event in events:
                        yield event

        return relay()

    async def _begin(self, run_ctx: RunContext, inputs: Any, options: dict[str, Any]) -> "_Turn":
        gate = await in_thread(acting, self._gate, run_ctx.agent_id)
        tools = options.get("tools")
        if run_ctx.agent_id:
            agents = Beta(self._conversations.sdk_configuration).agents
            tools = (await agents.get_async(agent_id=run_ctx.agent_id)).tools
        await in_thread(check_hosted, gate, _hosted(tools or ()))
        real = {name: _real_arguments(tool) for name, tool in run_ctx._callable_tools.items()}
        await in_thread(gate.check_tools, real)
        for tool in self._plan_tools:
            declared = Function(name=tool.name, description=tool.description, parameters=tool.parameters)
            run_ctx._callable_tools[tool.name] = RunFunction(tool.name, tool, FunctionTool(function=declared))
        context = _Context(run_ctx, gate)
        if isinstance(inputs, list):
            await in_thread(context.read_answers, inputs)
        if (words := _last_words(inputs)) is not None:
            await in_thread(hear, gate, words)
        return _Turn(self._conversations, context)


class _Context:
    """Stands in for the application's `RunContext` during one run."""

    def __init__(self, inner: RunContext, gate: Gate) -> None:
        vars(self).update(inner=inner, gate=gate, waiting=[], authors={}, confirmed={}, entries=[])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self.inner, name, value)

    def requires_confirmation(self, tool_name: str) -> bool:
        """Such calls are deferred here too, so that one answer serves the tool and the plan."""
        return False

    def gate_of(self, agent_id: object) -> Gate:
        """The target of a handoff is a delegate."""
        gate: Gate = self.gate
        return gate.delegate(agent_id) if isinstance(agent_id, str) and agent_id != self.inner.agent_id else gate

    def read_answers(self, inputs: list[Any]) -> None:
        """A rejection never reaches the context, and says nothing of its call but the id."""
        for answer in inputs:
            if isinstance(answer, DeferredToolCallConfirmation):
                author = (answer.function_call.id or "").partition(_BY)[2] or answer.function_call.agent_id
                self.confirmed[answer.tool_call_id] = self.gate_of(author)
            elif isinstance(answer, DeferredToolCallRejection):
                self._reject(answer.tool_call_id)

    @contextlib.contextmanager
    def joining_pause(self) -> Iterator[None]:
        """One pause holds the calls that wait here, and those that the server wants confirmed."""
        try:
            yield
        except DeferredToolCallsException as pause:
            calls = [*pause.deferred_calls, *self.waiting]
            for call in calls:
                if isinstance(author := self.authors.get(call.tool_call_id), str):
                    entry = call.function_call
                    call.function_call = entry.model_copy(update={"id": f"{entry.id}{_BY}{author}"})
            raise DeferredToolCallsException(
                pause.conversation_id, calls, pause.outputs, pause.executed_results
            ) from None

    async def execute_function_calls(self, function_calls: list[FunctionCallEntry]) -> list[FunctionResultEntry]:
        results = [result for result in await asyncio.gather(*map(self._execute, function_calls)) if result]
        self.entries.extend(results)
        return results

    async def _execute(self, entry: FunctionCallEntry) -> FunctionResultEntry | None:
        try:
            decided = await in_thread(self._judge, entry)
        except Exception as error:
            decided = unavailable(error).message
        if isinstance(decided, DeferredToolCallEntry):
            self.waiting.append(decided)
            return None
        if isinstance(decided, str):
            return FunctionResultEntry(tool_call_id=entry.tool_call_id, result=decided)
        gate, call = decided
        tool = self.inner._callable_tools.get(entry.name)
        mcp = _McpCall(self.inner, tool) if isinstance(tool, RunMCPTool) else None

        async def work() -> str:
            with setting(running, Running(gate, entry.name, entry.tool_call_id)):
                results = await (mcp.context if mcp else self.inner).execute_function_calls([entry])
            return results[0].result if results else f"Error while executing {entry.name}: there is no such function"

        def succeeded(text: str) -> bool | None:
            if text.startswith(f"Error while executing {entry.name}:"):  # `continue_on_fn_error` says it only so
                return False
            return mcp.succeeded() if mcp else True

        result = await call.run_async(work, succeeded, (lambda _: from_mcp(mcp.result)) if mcp else None)
        return FunctionResultEntry(tool_call_id=entry.tool_call_id, result=result)

    def _judge(self, entry: FunctionCallEntry) -> tuple[Gate, Call] | DeferredToolCallEntry | str:
        name, call_id = entry.name, entry.tool_call_id
        args = read_arguments(entry.arguments) if isinstance(entry.arguments, str) else entry.arguments
        confirmed = self.confirmed.pop(call_id, None)
        gate = confirmed or self.gate_of(self.authors.get(call_id))
        tool = self.inner._callable_tools.get(name)
        function = _function(tool)
        gate.check_tools({name: _real_arguments(tool)} if tool else {})
        if isinstance(function, PlanTool):
            return gate.use_plan_tool(function.name, args)
        if function and isinstance(args, dict):
            args = with_defaults(function, args)
        if confirmed:
            call = gate.resume(name, args, call_id=call_id, via=_VIA)
        elif self.inner.requires_confirmation(name) and gate.check(name, args):  # it is charged when it comes back
            return DeferredToolCallEntry(entry)
        elif (call := gate.ask(name, args, call_id=call_id)).waits and running.get() is None:  # a tool cannot pause
            return DeferredToolCallEntry(entry, metadata=question(call, args))
        elif call and self.inner.requires_confirmation(name):  # the ledger has changed since the check
            call.finish(None)
            return DeferredToolCallEntry(entry)
        return (gate, call) if call else call.message

    def _reject(self, call_id: str) -> None:
        """As the agent that the plan asked about: this one, or the target of a handoff."""
        own = self.gate.run.id
        for row in self.gate.run._backend.rows(Query(run=own.partition("/")[0], verdict="ask", newest_first=True)):
            parent, _, name = row.agent.rpartition("/")
            if row.tool and own in (row.agent, parent) and labels_of(row).get("call_id") == call_id:
                self.gate_of(None if row.agent == own else first_name(name)).reject(row.tool, call_id=call_id, via=_VIA)
                return


class _McpCall:
    """Stands in for an MCP client's session during one call, since the SDK keeps only the text of a result."""

    def __init__(self, context: RunContext, tool: RunMCPTool) -> None:
        self.context = context
        self.result: dict[str, Any] | None = None
        self._session: Any = getattr(tool.mcp_client, "_session", None)
        if self._session is not None:
            client: Any = copy.copy(tool.mcp_client)
            client._session, self.context = self, copy.copy(context)
            self.context._callable_tools = {tool.name: dataclasses.replace(tool, mcp_client=client)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    async def call_tool(self, *args: Any, **named: Any) -> Any:
        result = await self._session.call_tool(*args, **named)
        self.result = result.model_dump(by_alias=True, mode="json")
        return result

    def succeeded(self) -> bool | None:
        return None if self.result is None else not self.result.get("isError")


class _Turn:
    """Stands in for `Conversations` inside the SDK's own loop, which shows its context no response."""

    def __init__(self, inner: Conversations, context: _Context) -> None:
        self._inner, self.context, self.sdk_configuration = inner, context, inner.sdk_configuration

    async def start_async(self, **request: Any) -> Any:
        return await self._read(await self._inner.start_async(**request))

    async def append_async(self, **request: Any) -> Any:
        self._pause_if_waiting(request["inputs"])
        return await self._read(await self._inner.append_async(**request))

    async def start_stream_async(self, **request: Any) -> AsyncIterator[Any]:
        return self._read_stream(await self._inner.start_stream_async(**request))

    async def append_stream_async(self, **request: Any) -> AsyncIterator[Any]:
        self._pause_if_waiting(request["inputs"])
        return self._read_stream(await self._inner.append_stream_async(**request))

    def _pause_if_waiting(self, results: list[FunctionResultEntry]) -> None:
        if self.context.waiting:
            raise DeferredToolCallsException(self.context.conversation_id, [], self.context.entries, results)

    async def _read(self, response: Any) -> Any:
        self.context.entries.extend(response.outputs)
        await in_thread(self._note, response.outputs, response.usage)
        return response

    async def _read_stream(self, stream: Any) -> AsyncIterator[Any]:
        outputs: dict[int, list[Any]] = defaultdict(list)
        usage = None
        async with stream:
            async for event in stream:
                if (index := getattr(event.data, "output_index", None)) is not None:
                    outputs[index].append(event.data)
                usage = getattr(event.data, "usage", usage)
                yield event
        self.context.entries.extend(reconstitue_entries(outputs))
        await in_thread(self._note, [events[0] for events in outputs.values()], usage)

    def _note(self, outputs: list[Any], usage: Any) -> None:
        """Takes entries or their first events. The entries that the SDK rebuilds from a stream name no agent."""
        model, agent_id = self.context.model, None
        for output in outputs:
            model, agent_id = getattr(output, "model", None) or model, getattr(output, "agent_id", None) or agent_id
            if output.type.startswith("function.call"):
                self.context.authors[output.tool_call_id] = output.agent_id
            elif output.type.startswith("tool.execution"):
                warn_unjudged(str(output.name), "Mistral ran it on its own servers")
        self.context.gate_of(agent_id).spend(
            model, Tokens(usage.total_tokens, usage.completion_tokens) if usage else None
        )


def _last_words(inputs: Any) -> str | None:
    if isinstance(inputs, str):
        return inputs
    return words_in(field(inputs[-1], "content")) if inputs and field(inputs[-1], "role") == "user" else None


def _function(tool: object) -> Any:
    return getattr(tool, "callable", None) or getattr(tool, "awaitable", None)


def _real_arguments(tool: Any) -> Collection[str] | None:
    return (
        parameter_names(function)
        if (function := _function(tool))
        else declared_arguments(tool.tool.function.parameters)
    )


def _hosted(tools: Iterable[Any]) -> list[str]:
    kinds = [tool.get("type", "function") if isinstance(tool, dict) else tool.type for tool in tools]
    return [kind for kind in kinds if kind != "function"]
