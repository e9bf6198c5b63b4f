"""A guarded agent, and what it does between tool calls."""

import functools
from collections.abc import Collection, Iterable
from typing import Any

from agents import Agent, AgentHooks, FunctionTool, ModelResponse, RunContextWrapper, Tool, ToolApprovalItem
from openai.types.responses import ResponseFunctionToolCall

from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._plans.slips import RealTools
from planchain._runtimes.arguments import declared_arguments
from planchain._runtimes.costs import Tokens
from planchain._runtimes.gate import read_arguments
from planchain_schemas.errors import Malformed

from .functions import GuardedFunction, is_guarded, watch_errors
from .internals import can_parse
from .listening import handing_over
from .natives import ARGUMENT_NAMES
from .tool_check import VIA, GetGate


class GateHooks(AgentHooks[Any]):
    """An agent's gate and guarded tools. They are kept in its hooks, which `clone` carries over."""

    def __init__(self, gate: GetGate, own: AgentHooks[Any] | None) -> None:
        self.gate, self._own = gate, own or AgentHooks()
        self.guarded: list[object] = []  # its tools and handoffs
        self._functions: dict[str, GuardedFunction] = {}
        for name in dir(AgentHooks):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(self._own, name))

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        handing_over.discard(context)
        model = agent.model if isinstance(agent.model, str) else getattr(agent.model, "model", None)
        name, usage = model if isinstance(model, str) else None, response.usage
        tokens = Tokens(usage.total_tokens, usage.output_tokens, usage.input_tokens_details.cached_tokens)
        await in_thread(lambda: self.gate().spend(name, tokens))
        await self._own.on_llm_end(context, agent, response)
        for item in response.output:
            if isinstance(item, ResponseFunctionToolCall) and not _is_plain(item.arguments):
                function = self._functions.get(f"{item.namespace}.{item.name}") or self._functions.get(item.name)
                approval = ToolApprovalItem(agent, item, tool_name=item.name, tool_namespace=item.namespace)
                if function:
                    await function.avoid_pause(context, approval, item.call_id)

    def guard_function(self, tool: FunctionTool) -> FunctionTool:
        function = self._functions[tool.qualified_name] = GuardedFunction(tool, self.gate)
        return function.tool

    def log_rejections(self, context: RunContextWrapper[Any]) -> None:
        """The SDK answers a rejected call without telling its tool."""
        self.gate().log_rejections(lambda tool, call_id: context.is_tool_approved(tool, call_id) is False, via=VIA)


class GuardedAgent(Agent[Any]):
    """The SDK asks an agent for its tools before each turn, and when a run is resumed."""

    async def get_mcp_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        for server in self.mcp_servers:
            watch_errors(server)
        tools = await super().get_mcp_tools(run_context)
        return [self._gate_hooks().guard_function(tool) for tool in tools if isinstance(tool, FunctionTool)]

    async def get_all_tools(self, run_context: RunContextWrapper[Any]) -> list[Tool]:
        await in_thread(self._gate_hooks().log_rejections, run_context)
        tools = await super().get_all_tools(run_context)
        known = set(map(id, self._gate_hooks().guarded))
        if extra := [tool.name for tool in tools if id(tool) not in known and not is_guarded(tool)]:
            raise PlanchainError(f"the agent {self.name} adds the tool {extra[0]} as it runs; list it in `tools`")
        await in_thread(lambda: self._gate_hooks().gate().check_tools(real_tools(tools)))
        return tools

    def _gate_hooks(self) -> GateHooks:
        hooks = self.hooks
        if not isinstance(hooks, GateHooks) or not set(map(id, [*self.tools, *self.handoffs])) <= set(
            map(id, hooks.guarded)
        ):
            raise PlanchainError(
                f"the tools, handoffs or hooks of the agent {self.name} were changed after `guard`; "
                "change the original, and guard it again"
            )
        return hooks


def real_tools(tools: Iterable[Tool]) -> RealTools:
    real: dict[str, Collection[str] | None] = {}
    for tool in tools:
        if isinstance(tool, FunctionTool):
            real[tool.qualified_name] = declared_arguments(tool.params_json_schema)
        elif isinstance(tool, tuple(ARGUMENT_NAMES)):
            real[tool.name] = next(names for kind, names in ARGUMENT_NAMES.items() if isinstance(tool, kind))
    return real


def _is_plain(arguments: str) -> bool:
    return can_parse(arguments) and not isinstance(read_arguments(arguments), Malformed)


@functools.cache
def guarded_class(original: type) -> type:
    return GuardedAgent if original is Agent else type(original.__name__, (GuardedAgent, original), {})
