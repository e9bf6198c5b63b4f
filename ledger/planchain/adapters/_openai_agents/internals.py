"""All that we need of the SDK and that it does not publish. What is not found as expected is refused at set-up."""

import copy
import inspect
import types
import weakref
from collections.abc import Awaitable, Callable
from typing import Any, cast

from agents import Agent, FunctionTool, Handoff, RunContextWrapper
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.function_schema import FuncSchema
from agents.tool_context import ToolContext
from agents.util._approvals import parse_function_tool_arguments

from planchain._errors import PlanchainError

Invoke = Callable[[ToolContext[Any], str], Awaitable[Any]]
_INNER = ("_invoke", "_invoke_tool_impl")  # of the wrappers that check an MCP tool and turn exceptions into text


def replace_body(tool: FunctionTool, wrap: Callable[[Invoke], Invoke]) -> FunctionTool:
    """A copy whose innermost function is wrapped.

    Further out, an exception has already become text. And the SDK, which no longer knows the function, now always
    consults `needs_approval`: otherwise it pauses unasked whenever a default or a coercion applies.
    """
    holder: object
    holder = tool = copy.copy(tool)
    field = "on_invoke_tool"
    while inner := next((name for name in _INNER if hasattr(getattr(holder, field), name)), None):
        setattr(holder, field, wrapper := copy.copy(getattr(holder, field)))
        holder, field = wrapper, inner
    setattr(holder, field, wrap(getattr(holder, field)))
    return tool


def schema_of(tool: FunctionTool, body: Invoke) -> FuncSchema | None:
    """How `@function_tool` reads the arguments. None for a tool that reads its JSON itself."""
    if not hasattr(tool, "__wrapped__"):
        return None
    if not isinstance(schema := inspect.getclosurevars(body).nonlocals.get("schema"), FuncSchema):
        raise PlanchainError(f"this version of the SDK does not show how the tool {tool.name} reads its arguments")
    return schema


def can_parse(arguments: str) -> bool:
    return parse_function_tool_arguments(arguments) is not None


def agent_of(tool: FunctionTool) -> Agent[Any] | None:
    agent: Agent[Any] | None = tool._agent_instance
    return agent


def with_agent(tool: FunctionTool, agent: Agent[Any]) -> FunctionTool:
    """`as_tool` keeps its agent and its options in a closure, so the copy gets a closure of its own."""

    def rebound(function: Any) -> Any:
        inner = getattr(function, "__wrapped__", None)
        old, new = (agent_of(tool), agent) if inner is None else (inner, rebound(inner))
        cells = getattr(function, "__closure__", None) or ()
        if not any(cell.cell_contents is old for cell in cells):
            raise PlanchainError(f"the agent behind the tool {tool.name} cannot be guarded; use `as_tool` unwrapped")
        closure = tuple(types.CellType(new) if cell.cell_contents is old else cell for cell in cells)
        return types.FunctionType(function.__code__, function.__globals__, None, function.__defaults__, closure)

    copied = replace_body(tool, rebound)
    copied._agent_instance = agent
    return copied


def has_begun(context: RunContextWrapper[Any], call_id: str) -> bool:
    return (invocation := context._tool_invocations.get(call_id)) is not None and invocation.executed


def paused_inside(context: ToolContext[Any]) -> bool:
    """Whether this call of an agent-as-tool has a run that waits, or that is to go on."""
    scope = get_agent_tool_state_scope(context)
    return context.tool_call is not None and peek_agent_tool_run_result(context.tool_call, scope_id=scope) is not None


def target_of(handoff: Handoff[Any, Any]) -> Agent[Any] | None:
    """None for a handoff that chooses its agent when it is called."""
    target = handoff._agent_ref() if handoff._agent_ref else None
    return target if isinstance(target, Agent) else None


def set_target(handoff: Handoff[Any, Any], target: Agent[Any]) -> None:
    """A saved `RunState` finds its agents again by this."""
    handoff._agent_ref = weakref.ref(target)


def tell_apart(agent: Agent[Any], route: tuple[str, ...]) -> None:
    """A run cannot be saved if two copies of an agent have equal settings. This one reaches no model or server."""
    agent.mcp_config = cast("Any", {**agent.mcp_config, "planchain_route": route})


def runs_codex(tool: FunctionTool) -> bool:
    return tool._is_codex_tool


def is_from_mcp(tool: FunctionTool) -> bool:
    return tool._mcp_tool_binding is not None
