"""Pydantic AI agents. See docs/runtimes/pydantic-ai.md."""

import copy
import dataclasses
import inspect
import itertools
import typing
from collections.abc import Collection
from typing import Any, Self

import pydantic

from planchain._api.call import Call
from planchain._api.guard import parameter_names
from planchain._api.plan_tools import PlanTool
from planchain._api.run import Run, unavailable
from planchain._api.threads import in_thread
from planchain._approvals.answering import answered_by
from planchain._runtimes.arguments import declared_arguments
from planchain._runtimes.costs import Costs, Prices, Tokens
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate, needs_framework
from planchain_schemas.keys import Signer
from planchain_schemas.values import fields_of

from ._shared import Running, acting, field_names, hear, open_gate, question, running, setting
from ._unjudged import check_hosted, check_unjudged, warn_unjudged

with needs_framework("pydantic-ai"):
    from pydantic_ai import Agent, ApprovalRequired, CallDeferred, RunContext, Tool, ToolFailed, ToolReturn
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.messages import (
        ModelRequest,
        ModelResponse,
        SystemPromptPart,
        TextContent,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.models import ModelRequestContext
    from pydantic_ai.output import OutputContext
    from pydantic_ai.toolsets import AbstractToolset, FunctionToolset, ToolsetTool, WrapperToolset

__all__ = ["PlanCapability"]

_VIA = "the application, through Pydantic AI's deferred tool results"
_GUARD_IT = "Put `@run.guard` on its function"
_HARMLESS = {"tool-search", "capability-load"}  # the framework's own, which only show the model more tools
_NOT_HOSTED = {"tool_search", "memory", "computer"}  # the last two are run by an ordinary tool of the agent


class PlanCapability(AbstractCapability[Any]):
    """Judges each tool call of an agent.

    `delegates` maps sub-agents' names to their plans. `approver` signs the answers to deferred calls, and defaults to
    the owner's key. `plan_tools` gives the model `run.tools()`.
    `prices` has the dollars that a million tokens of each model cost, for a budget of `usd`.
    """

    def __init__(
        self,
        run: Run,
        *,
        delegates: Delegates | None = None,
        approver: Signer | None = None,
        prices: Prices | None = None,
        plan_tools: bool = False,
    ) -> None:
        self._own = self._gate = open_gate(
            run, "pydantic-ai", delegates, approver, Costs(prices, reports=("tokens", "usd"))
        )
        self._plan_tools = self._own.plan_tools(wanted=plan_tools)
        self._judged: set[str] = set()

    @classmethod
    def get_serialization_name(cls) -> None:
        """A run cannot be written into an agent's spec."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        bound = copy.copy(self)
        bound._gate = await in_thread(acting, self._own, ctx.agent.name if ctx.agent else None)
        bound._judged = set()
        return bound

    async def before_run(self, ctx: RunContext[Any]) -> None:
        if (prompt := _history_prompt(ctx) if ctx.prompt is None else ctx.prompt) is not None:
            parts = [prompt] if isinstance(prompt, str) else prompt
            texts = (part.content if isinstance(part, TextContent) else part for part in parts)
            await in_thread(hear, self._gate, "\n".join(text for text in texts if isinstance(text, str)))

    def get_toolset(self) -> AbstractToolset[Any] | None:
        tools = [Tool.from_schema(tool, tool.name, tool.description, tool.parameters) for tool in self._plan_tools]
        return FunctionToolset(tools) if tools else None

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # Not `wrap_tool_execute`: every `before_tool_execute` hook runs inside that, and may change the arguments.
        return _Judged(toolset, self._gate, self._judged)

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        offered = request_context.model_request_parameters
        for tool in offered.function_tools:
            if tool.kind == "external":
                cause, mend = "it is executed outside the agent's run", "Make it a function tool"
                await in_thread(check_unjudged, self._gate, tool.name, cause, mend)
            elif tool.name not in self._judged and tool.tool_kind not in _HARMLESS:
                cause = "another capability adds or renames it outside this one"
                await in_thread(check_unjudged, self._gate, tool.name, cause, _GUARD_IT)
        hosted = [tool.kind for tool in offered.native_tools if tool.kind not in _NOT_HOSTED]
        await in_thread(check_hosted, self._gate, hosted)
        return request_context

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # A rejected call reaches no tool hook. It shows only in what is about to be sent.
        for message in itertools.takewhile(lambda sent: isinstance(sent, ModelRequest), reversed(ctx.messages)):
            for part in message.parts:
                if isinstance(part, ToolReturnPart) and part.outcome == "denied":
                    with answered_by(part.answered_by):
                        await in_thread(self._gate.reject, part.tool_name, call_id=part.tool_call_id, via=_VIA)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        usage = response.usage
        tokens = Tokens(usage.total_tokens, usage.output_tokens, usage.cache_read_tokens)
        await in_thread(self._gate.spend, response.model_name, tokens, usage.cost)
        return response

    async def before_output_process(self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any) -> Any:
        if output_context.has_function:
            name = output_context.function_name or "?"
            await in_thread(check_unjudged, self._gate, name, "it is an output function", _GUARD_IT)
        return output


@dataclasses.dataclass
class _Judged(WrapperToolset[Any]):
    gate: Gate
    names: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        tools = await super().get_tools(ctx)
        for name in tools.keys() - self.names:
            if _names_an_unguarded_agent(getattr(_schema(tools[name]), "function", None), ctx.agent):
                warn_unjudged(name, "what the agent inside it calls, unless that is given a PlanCapability too")
        await in_thread(self.gate.check_tools, {name: _real_arguments(tool) for name, tool in tools.items()})
        self.names.update(tools)
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        schema = _schema(tool)
        if isinstance(function := getattr(schema, "function", None), PlanTool):
            return await in_thread(self.gate.use_plan_tool, function.name, tool_args)
        try:
            args = _as_sent(schema, tool_args)
            call, may_pause = await in_thread(self._judge, name, args, ctx)
        except Exception as error:
            raise ToolFailed(unavailable(error).message) from error
        if call.waits and may_pause:
            raise ApprovalRequired(question(call, args))
        if not call:
            raise ToolFailed(call.message)  # unlike `ModelRetry`, this does not use up the tool's retries

        async def work() -> Any:
            try:
                with setting(running, Running(self.gate, name, ctx.tool_call_id or "")):
                    return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            except (ApprovalRequired, CallDeferred):
                await in_thread(call.finish, None)
                raise

        return await call.run_async(work, unwrap=_returned)

    def _judge(self, name: str, args: dict[str, Any], ctx: RunContext[Any]) -> tuple[Call, bool]:
        """The call, and whether to pause if it waits."""
        call_id, shown = ctx.tool_call_id or "", _shown(ctx)
        # With no entry, the yes was to the tool's own `requires_approval`, and the plan's question is still to come.
        if ctx.tool_call_approved and any(self.gate._entries(name, call_id)):
            with answered_by(ctx._answered_by):
                return self.gate.resume(name, args, call_id=call_id, via=_VIA, shown=shown), False
        call = self.gate.ask(name, args, call_id=call_id, shown=shown)
        return call, call.waits and _can_defer(ctx)


def _history_prompt(ctx: RunContext[Any]) -> Any:
    """A chat interface passes the new message as the end of the history. A tool's extra content looks like one too."""
    parts = ctx.messages[-1].parts if ctx.messages else ()
    last = parts[-1] if parts and all(isinstance(part, UserPromptPart | SystemPromptPart) for part in parts) else None
    return last.content if isinstance(last, UserPromptPart) else None


def _returned(result: object) -> object:
    return result.return_value if isinstance(result, ToolReturn) else result


def _shown(ctx: RunContext[Any]) -> object:
    """A deferred request holds the model's own call, as it was before any validator or hook."""
    for message in reversed(ctx.messages):
        for part in message.parts:
            if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id:
                return part.args_as_dict()
    return None


def _real_arguments(tool: ToolsetTool[Any]) -> Collection[str] | None:
    """As the plan sees them: a function's parameters and a model's fields go by their names, not their aliases."""
    names, schema = declared_arguments(tool.tool_def.parameters_json_schema), _schema(tool)
    if schema is None or names is None:
        return names
    if schema.single_arg_name is None:
        return parameter_names(schema.function)
    try:
        kind = typing.get_type_hints(schema.function).get(schema.single_arg_name)
    except (NameError, TypeError):  # a type that is local to a function, or no function at all
        return None
    return field_names(kind) if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel) else names


def _can_defer(ctx: Any) -> bool:
    """Otherwise `ApprovalRequired` would end the run with an error. The output type may be the run's own."""
    if ctx.root_capability._handles_deferred_tool_calls(ctx):
        return True
    return ctx._output_submitter is not None and bool(ctx._output_submitter.deps().output_schema.allows_deferred_tools)


def _schema(tool: Any) -> Any:
    """The `FunctionSchema` of a tool that is a Python function, else None."""
    while hasattr(tool, "source_tool"):
        tool = tool.source_tool
    return getattr(getattr(tool, "call_func", None), "__self__", None)


def _as_sent(schema: Any, args: dict[str, Any]) -> dict[str, Any]:
    """If a tool's one parameter is an object, the model sees its fields as the arguments, and so does the plan."""
    if (name := getattr(schema, "single_arg_name", None)) is None:
        return args
    fields = fields_of(args[name], field_names(type(args[name])) or ())
    return dict(args[name]) if fields is None else fields


def _names_an_unguarded_agent(function: object, own: object) -> bool:
    """A nested agent inherits no capability and tells its caller nothing, so the tool's code is the only clue."""
    if not inspect.isfunction(function):
        return False
    try:
        seen = inspect.getclosurevars(function)
    except ValueError:  # a variable that is not assigned yet
        return False
    for value in (*seen.nonlocals.values(), *seen.globals.values()):
        if isinstance(value, Agent) and value is not own:
            capabilities: list[AbstractCapability[Any]] = []
            value.root_capability.apply(capabilities.append)
            if not any(isinstance(capability, PlanCapability) for capability in capabilities):
                return True
    return False
