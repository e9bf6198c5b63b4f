"""LangChain agents and LangGraph graphs. See docs/runtimes/langchain.md."""

import copy
import uuid
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar, cast

from planchain._api.run import Run
from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate, needs_framework
from planchain_schemas.keys import Signer

from ._shared import acting, check_hosted, running, setting

with needs_framework("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import LLMResult
    from langchain_core.tools import StructuredTool
    from langgraph.config import get_config
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.pregel import Pregel

    from ._langgraph_calls import GraphCall, UnjudgedWarner

__all__ = ["PlanMiddleware", "guard"]

Guardable = TypeVar("Guardable", bound="ToolNode | Pregel[Any, Any, Any, Any]")

_UNNAMED = "LangGraph"
_SCHEMA_KEYS = {"function", "function_declarations", "input_schema", "parameters", "toolSpec"}
_metered: ContextVar[bool] = ContextVar("planchain_metered", default=False)  # the middleware logs this model call
_batch: ContextVar[int] = ContextVar("planchain_batch")  # how many calls the running `ToolNode` was given


class PlanMiddleware(AgentMiddleware[Any, Any, Any]):
    """Judges each tool call of a `create_agent` agent. It must come after any other middleware that wraps tools.

    `delegates` maps sub-agents' names to their plans. `approver` signs the answers to interrupts, and defaults to the
    owner's key. `plan_tools` gives the model `run.tools()`.
    """

    def __init__(
        self, run: Run, *, delegates: Delegates | None = None, approver: Signer | None = None, plan_tools: bool = False
    ) -> None:
        self._gate = Gate(run, "langchain", delegates=delegates, approver=approver)
        self.tools = [
            StructuredTool(name=tool.name, description=tool.description, args_schema=tool.parameters, func=tool)
            for tool in (run.tools() if plan_tools else ())
        ]

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        _require_last(handler)
        return GraphCall(self._gate, request).run(lambda: handler(request))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        _require_last(handler)
        return await GraphCall(self._gate, request).run_async(lambda: handler(request))

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        self._check_hosted(request)
        with setting(_metered, True):
            response = handler(request)
        self._spend(response)
        return response

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        await in_thread(self._check_hosted, request)
        with setting(_metered, True):
            response = await handler(request)
        await in_thread(self._spend, response)
        return response

    def _check_hosted(self, request: ModelRequest[Any]) -> None:
        if hosted := _hosted(request.tools):
            check_hosted(acting(self._gate, get_config().get("metadata", {}).get("lc_agent_name")), hosted)

    def _spend(self, response: ModelResponse[Any]) -> None:
        for message in response.result:
            if isinstance(message, AIMessage):
                _spend(acting(self._gate, message.name), message)


def guard(
    graph: Guardable, run: Run, *, delegates: Delegates | None = None, approver: Signer | None = None
) -> Guardable:
    """A copy of a compiled graph, or of one `ToolNode`, whose tool calls are judged after all other wrappers.

    Model use is logged for a graph, and not for a `ToolNode`. The keywords are those of `PlanMiddleware`.
    """
    gate = Gate(run, "langgraph", delegates=delegates, approver=approver)
    if isinstance(graph, ToolNode):
        return cast(Guardable, _guard_node(graph, gate, None))
    if not isinstance(graph, Pregel):
        raise PlanchainError(f"`guard` takes a compiled graph or a ToolNode, not {type(graph).__name__}")
    if not any(isinstance(node.bound, ToolNode) for node in graph.nodes.values()):
        raise PlanchainError("the graph has no ToolNode; guard its subgraphs, or each function with `@run.guard`")
    agent = graph.name if graph.name != _UNNAMED else None
    usage_logger = _UsageLogger(gate, agent)
    nodes = {
        name: node.copy(
            {
                "bound": _guard_node(node.bound, gate, agent) if isinstance(node.bound, ToolNode) else node.bound,
                "metadata": {**(node.metadata or {}), "planchain_usage_logger": usage_logger.label},
            }
        )
        for name, node in graph.nodes.items()
    }
    return cast(Guardable, graph.copy({"nodes": nodes}).with_config(callbacks=[usage_logger]))


def _guard_node(original: ToolNode, gate: Gate, graph: str | None) -> ToolNode:
    if "_execute_tool_sync" in vars(original):
        raise PlanchainError(f"the node {original.name!r} is already guarded, and each call would be charged twice")
    node: Any = copy.copy(original)
    hooks = _NodeHooks(node, gate, graph)
    node.func, node.afunc = hooks.batch, hooks.batch_async
    node._execute_tool_sync, node._execute_tool_async = hooks.execute, hooks.execute_async
    return cast(ToolNode, node)


class _NodeHooks:
    """Not closures: LangGraph searches a node's closure for subgraphs, and never ends if the node is in it."""

    def __init__(self, node: Any, gate: Gate, graph: str | None) -> None:
        self._node, self._gate, self._graph = node, gate, graph
        self._execute, self._execute_async = node._execute_tool_sync, node._execute_tool_async

    def batch(self, input: Any, **given: Any) -> Any:
        with setting(_batch, len(self._node._parse_input(input)[0])):
            return self._node._func(input, **given)

    async def batch_async(self, input: Any, **given: Any) -> Any:
        with setting(_batch, len(self._node._parse_input(input)[0])):
            return await self._node._afunc(input, **given)

    def execute(self, request: ToolCallRequest, *rest: Any) -> Any:
        return self._call(request).run(lambda: self._execute(request, *rest))

    async def execute_async(self, request: ToolCallRequest, *rest: Any) -> Any:
        return await self._call(request).run_async(lambda: self._execute_async(request, *rest))

    def _call(self, request: ToolCallRequest) -> GraphCall:
        outer, sent = running.get(), request.tool_call
        if outer and (outer.tool, outer.call_id) == (sent["name"], sent["id"]):
            raise PlanchainError("use `guard` or PlanMiddleware, not both: each call would be charged twice")
        alone, key = _batch.get() == 1, self._node._messages_key
        return GraphCall(self._gate, request, alone=alone, messages_key=key, graph=self._graph)


class _UsageLogger(UnjudgedWarner):
    """Logs a graph's model calls, except those that a guarded graph or a middleware further in logs."""

    def __init__(self, gate: Gate, name: str | None) -> None:
        self.label, self._own, self._name = uuid.uuid4().hex, gate, name
        self._calls: dict[uuid.UUID, Gate] = {}

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: uuid.UUID, **details: Any) -> None:
        if (details.get("metadata") or {}).get("planchain_usage_logger") == self.label and not _metered.get():
            # One of this graph's own tools may call a model, and is no sub-agent for that.
            outer = running.get()
            gate = outer.gate if outer and outer.source is self._own else acting(self._own, self._name)
            check_hosted(gate, _hosted((details.get("invocation_params") or {}).get("tools") or ()))
            self._calls[run_id] = gate

    def on_llm_end(self, response: LLMResult, *, run_id: uuid.UUID, **details: Any) -> None:
        if gate := self._calls.pop(run_id, None):
            for choices in response.generations:
                _spend(gate, getattr(choices[0], "message", None))

    def on_llm_error(self, error: BaseException, *, run_id: uuid.UUID, **details: Any) -> None:
        self._calls.pop(run_id, None)


def _require_last(handler: Callable[..., Any]) -> None:
    if handler.__module__ != ToolNode.__module__:
        raise PlanchainError(
            "PlanMiddleware must come last, because later middleware could change a call after it is judged. "
            "Move it, or use `guard(agent, run)` in its place"
        )


def _hosted(tools: Iterable[object]) -> list[str]:
    """A tool that the application runs comes with a schema. The provider's own are named by their type."""
    return [
        str(tool.get("name") or tool.get("type") or next(iter(tool), ""))
        for tool in tools
        if isinstance(tool, dict) and tool.get("type") != "custom" and not _SCHEMA_KEYS & tool.keys()
    ]


def _spend(gate: Gate, message: object) -> None:
    if isinstance(message, AIMessage):
        usage = message.usage_metadata
        gate.spend(message.response_metadata.get("model_name"), usage["total_tokens"] if usage else None)
