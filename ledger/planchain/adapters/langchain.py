"""LangChain agents and LangGraph graphs. See docs/runtimes/langchain.md."""

import copy
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Annotated, Any, NotRequired, TypedDict, TypeVar, cast

from planchain._api.run import Run
from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._runtimes.costs import Costs, Prices
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import needs_framework
from planchain_schemas.keys import Signer

from ._shared import acting, open_gate, running, setting
from ._unjudged import check_hosted

with needs_framework("langchain"):
    from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
    from langchain.agents.middleware.types import PrivateStateAttr
    from langchain_core.messages import AIMessage
    from langchain_core.tools import StructuredTool
    from langgraph.config import get_config
    from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
    from langgraph.pregel import Pregel

    from ._langchain_callbacks import GRAPH_KEY, GuardedGraph, Use, collected, hosted, use_of
    from ._langchain_input import hear_input
    from ._langgraph_calls import GraphCall, real_tools

__all__ = ["PlanMiddleware", "guard"]

Guardable = TypeVar("Guardable", bound="ToolNode | Pregel[Any, Any, Any, Any]")

_UNNAMED = "LangGraph"
_batch: ContextVar[int] = ContextVar("planchain_batch")  # how many calls the running `ToolNode` was given


class PlanMiddleware(AgentMiddleware[Any, Any, Any]):
    """Judges each tool call of a `create_agent` agent. It must come after any other middleware that wraps tools.

    `delegates` maps sub-agents' names to their plans. `approver` signs the answers to interrupts, and defaults to the
    owner's key. `plan_tools` gives the model `run.tools()`.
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
        self._gate = open_gate(run, "langchain", delegates, approver, Costs(prices))
        self._graph = GuardedGraph(self._gate)
        marker = {self._graph.key: Annotated[NotRequired[None], PrivateStateAttr]}  # never written, so never saved
        self.state_schema = cast(Any, TypedDict)("PlanState", marker)
        self.tools = [
            StructuredTool(name=tool.name, description=tool.description, args_schema=tool.parameters, func=tool)
            for tool in self._gate.plan_tools(wanted=plan_tools)
        ]

    def wrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        _require_last(handler)
        return GraphCall(self._gate, request).run(handler)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]) -> Any:
        _require_last(handler)
        return await GraphCall(self._gate, request).run_async(handler)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        self._check(request)
        uses: list[Use] = []
        response = None
        try:
            with setting(collected, uses):
                return (response := handler(request))
        finally:
            self._spend(uses, response)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        await in_thread(self._check, request)
        uses: list[Use] = []
        response = None
        try:
            with setting(collected, uses):
                return (response := await handler(request))
        finally:
            await in_thread(self._spend, uses, response)

    def _check(self, request: ModelRequest[Any]) -> None:
        hear_input(self._gate, get_config())
        self._gate.check_tools(real_tools(request.tools))
        if tools := hosted(request.tools):
            check_hosted(acting(self._gate, _agent_label()), tools)

    def _spend(self, uses: list[Use], response: ModelResponse[Any] | None) -> None:
        """Later middleware may have called models more than once, or failed afterwards."""
        messages = [message for message in response.result if isinstance(message, AIMessage)] if response else []
        for use in uses or map(use_of, messages):
            acting(self._gate, messages[0].name if messages else _agent_label()).spend(*use)


def guard(
    graph: Guardable,
    run: Run,
    *,
    delegates: Delegates | None = None,
    approver: Signer | None = None,
    prices: Prices | None = None,
) -> Guardable:
    """A copy of a compiled graph, or of one `ToolNode`, whose tool calls are judged after all other wrappers.

    Model use is logged for a graph, and not for a `ToolNode`. The keywords are those of `PlanMiddleware`.
    """
    costs = Costs(prices, reports=() if isinstance(graph, ToolNode) else ("tokens",))
    gate = open_gate(run, "langgraph", delegates, approver, costs)
    if isinstance(graph, ToolNode):
        return cast(Guardable, _guard_node(graph, GuardedGraph(gate)))
    if not isinstance(graph, Pregel):
        raise PlanchainError(f"`guard` takes a compiled graph or a ToolNode, not {type(graph).__name__}")
    if not any(isinstance(node.bound, ToolNode) for node in graph.nodes.values()):
        raise PlanchainError("the graph has no ToolNode; guard its subgraphs, or each function with `@run.guard`")
    guarded = GuardedGraph(gate, graph.name if graph.name != _UNNAMED else None)
    nodes = {
        name: node.copy(
            {
                "bound": _guard_node(node.bound, guarded) if isinstance(node.bound, ToolNode) else node.bound,
                "metadata": {**(node.metadata or {}), GRAPH_KEY: guarded.key},
            }
        )
        for name, node in graph.nodes.items()
    }
    return cast(Guardable, graph.copy({"nodes": nodes}))


def _guard_node(original: ToolNode, graph: GuardedGraph) -> ToolNode:
    if "_execute_tool_sync" in vars(original):
        raise PlanchainError(f"the node {original.name!r} is already guarded, and each call would be charged twice")
    graph.gate.check_tools(real_tools(original.tools_by_name.values()))
    node: Any = copy.copy(original)
    hooks = _NodeHooks(node, graph)
    node.func, node.afunc = hooks.batch, hooks.batch_async
    node._execute_tool_sync, node._execute_tool_async = hooks.execute, hooks.execute_async
    return cast(ToolNode, node)


class _NodeHooks:
    """Not closures: LangGraph searches a node's closure for subgraphs, and never ends if the node is in it."""

    def __init__(self, node: Any, graph: GuardedGraph) -> None:
        self._node, self._graph = node, graph
        self._execute, self._execute_async = node._execute_tool_sync, node._execute_tool_async

    def batch(self, input: Any, **given: Any) -> Any:
        with setting(_batch, len(self._node._parse_input(input)[0])):
            return self._node._func(input, **given)

    async def batch_async(self, input: Any, **given: Any) -> Any:
        with setting(_batch, len(self._node._parse_input(input)[0])):
            return await self._node._afunc(input, **given)

    def execute(self, request: ToolCallRequest, *rest: Any) -> Any:
        return self._call(request).run(lambda judged: self._execute(judged, *rest))

    async def execute_async(self, request: ToolCallRequest, *rest: Any) -> Any:
        return await self._call(request).run_async(lambda judged: self._execute_async(judged, *rest))

    def _call(self, request: ToolCallRequest) -> GraphCall:
        outer, sent = running.get(), request.tool_call
        if outer and (outer.tool, outer.call_id) == (sent["name"], sent["id"]):
            raise PlanchainError("use `guard` or PlanMiddleware, not both: each call would be charged twice")
        alone, key = _batch.get() == 1, self._node._messages_key
        return GraphCall(self._graph.gate, request, alone=alone, messages_key=key, graph=self._graph.name)


def _agent_label() -> str | None:
    name: str | None = get_config().get("metadata", {}).get("lc_agent_name")
    return name


def _require_last(handler: Callable[..., Any]) -> None:
    if handler.__module__ != ToolNode.__module__:
        raise PlanchainError(
            "PlanMiddleware must come last, because later middleware could change a call after it is judged. "
            "Move it, or use `guard(agent, run)` in its place"
        )
