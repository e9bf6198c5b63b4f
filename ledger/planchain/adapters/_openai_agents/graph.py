"""Copying an agent, and every agent that it can reach, into guarded ones."""

import copy
from collections import deque
from typing import Any, NamedTuple

from agents import (
    Agent,
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    Handoff,
    ProgrammaticToolCallingTool,
    RunContextWrapper,
    ShellTool,
    Tool,
    ToolSearchTool,
    handoff,
)
from agents.sandbox import SandboxAgent

from planchain._api.plan_tools import PlanTool
from planchain._errors import PlanchainError
from planchain._runtimes.gate import Gate
from planchain.adapters._unjudged import check_unjudged

from . import internals, natives
from .functions import plan_function
from .guarded_agent import GateHooks, GuardedAgent, guarded_class, real_tools
from .listening import handing_over, listening
from .tool_check import GetGate

MAX_AGENTS = 1000
Copies = dict[int, Agent[Any]]  # by the id of the original


class _Route(NamedTuple):
    """How an agent is reached, and the copies that it leads to instead of making delegates of its own."""

    steps: tuple[str, ...]  # the names of the handoffs and tools
    above: Copies  # those whose handoffs led here: a handoff goes back to them
    beside: Copies  # the others that those hand off to
    inside: Copies  # the agents-as-tools that it is within, so that recursion ends


class _Node(NamedTuple):
    original: Agent[Any]
    agent: Agent[Any]  # its copy
    hooks: GateHooks
    route: _Route


def guard_graph(agent: Agent[Any], gate: Gate) -> Agent[Any]:
    graph = _Graph(gate)
    root = graph.finish(graph.add(agent, lambda: gate, _Route((), {}, {}, {})))
    if not graph.is_open:
        gate.delegates = gate.delegates.check(graph.delegate_names)
    return root


class _Graph:
    def __init__(self, gate: Gate) -> None:
        self._root, self._size = gate, 0
        self._required = gate.plan_tools(wanted=False)
        self._unfinished: deque[_Node] = deque()
        self.delegate_names: set[str] = set()
        self.is_open = False  # a handoff will choose its agent later

    def add(self, original: Agent[Any], gate: GetGate, route: _Route) -> _Node:
        _check_agent(original)
        self._size += 1
        if self._size > MAX_AGENTS:
            raise PlanchainError(f"these agents would make more than {MAX_AGENTS} delegates")
        agent = copy.copy(original)
        kind: type = type(original)
        agent.__class__ = guarded_class(kind)
        agent.hooks = hooks = GateHooks(gate, original.hooks)
        internals.tell_apart(agent, route.steps)
        self._unfinished.append(node := _Node(original, agent, hooks, route))
        return node

    def finish(self, first: _Node) -> Agent[Any]:
        while self._unfinished:
            node = self._unfinished.popleft()
            beside = self._beside(node)
            names = {getattr(tool, "name", None) for tool in node.original.tools}
            tools = [*node.original.tools, *(tool for tool in self._required if tool.name not in names)]
            node.agent.tools = [self._tool(node, tool) for tool in tools]
            node.agent.handoffs = [self._handoff(node, beside, item) for item in node.original.handoffs]
            if not node.route.inside:  # there the input is a model's words
                node.agent.input_guardrails = [*node.original.input_guardrails, listening(self._root)]
            node.hooks.guarded = [*node.agent.tools, *node.agent.handoffs]
            self._root.check_tools(real_tools(node.agent.tools))
            if node.agent.prompt is not None:
                cause = f"the stored prompt of the agent {node.agent.name} may have hosted tools"
                check_unjudged(self._root, "stored_prompt", cause, "Give the agent `instructions` in its place")
        return first.agent

    def _beside(self, node: _Node) -> Copies:
        """From a narrowed agent, a handoff leads sideways only to one that has a plan of its own."""
        planned = self._root.planned
        narrowed = planned(node.original.name)
        return {key: agent for key, agent in node.route.beside.items() if not narrowed or planned(agent.name)}

    def _delegate(self, parent: _Node, original: Agent[Any], route: _Route) -> _Node:
        self.delegate_names.add(name := original.name)
        return self.add(original, lambda: parent.hooks.gate().delegate(name), route)

    def _handoff(self, node: _Node, beside: Copies, item: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        original = item if isinstance(item, Handoff) else handoff(item)
        guarded, target = copy.copy(original), internals.target_of(original)
        above = node.route.above | {id(node.original): node.agent}
        route = _Route((*node.route.steps, original.tool_name), above, beside, node.route.inside)
        if target is None:
            self.is_open = True
        else:
            if (known := above.get(id(target)) or beside.get(id(target))) is None:
                known = beside[id(target)] = self._delegate(node, target, route).agent
            internals.set_target(guarded, known)

        async def hand_over(context: RunContextWrapper[Any], text: str) -> Agent[Any]:
            chosen = await original.on_invoke_handoff(context, text)
            handing_over.add(context)
            if known := above.get(id(chosen)) or beside.get(id(chosen)):
                return known
            late = _Graph(self._root)
            return late.finish(late._delegate(node, chosen, route))

        guarded.on_invoke_handoff = hand_over
        return guarded

    def _tool(self, node: _Node, tool: Tool | PlanTool) -> Tool:
        gate = node.hooks.gate
        if isinstance(tool, PlanTool):
            return plan_function(tool, gate)
        if isinstance(tool, FunctionTool) and not internals.runs_codex(tool):
            if inner := internals.agent_of(tool):
                tool = internals.with_agent(tool, self._tool_agent(node, inner, tool.qualified_name))
            return node.hooks.guard_function(tool)
        if isinstance(tool, ShellTool) and tool.executor is not None:
            return natives.guard_shell(tool, tool.executor, gate)
        if isinstance(tool, ApplyPatchTool):
            return natives.guard_patch(tool, gate)
        if isinstance(tool, CustomTool):
            return natives.guard_custom(tool, gate)
        if isinstance(tool, ToolSearchTool | ProgrammaticToolCallingTool):  # they only find and call the others
            return tool
        raise PlanchainError(
            f"the tool {getattr(tool, 'name', tool)} ({type(tool).__name__}) of the agent {node.agent.name} acts "
            "where Planchain cannot stop it; remove it, or do its work in a function tool or a local MCP server"
        )

    def _tool_agent(self, parent: _Node, original: Agent[Any], tool: str) -> Agent[Any]:
        inside = dict(parent.route.inside)
        if id(original) not in inside:
            route = _Route((*parent.route.steps, tool), {}, {}, inside)
            inside[id(original)] = self._delegate(parent, original, route).agent
        return inside[id(original)]


def _check_agent(agent: Agent[Any]) -> None:
    if not isinstance(agent, Agent):
        raise PlanchainError(f"the first argument must be an Agent, not {type(agent).__name__}")
    if isinstance(agent, GuardedAgent):
        raise PlanchainError(f"the agent {agent.name} is guarded already; guard only the first agent, once")
    if isinstance(agent, SandboxAgent):
        raise PlanchainError(f"the agent {agent.name} is a SandboxAgent, whose own tools Planchain cannot stop")
    settings = agent.model_settings
    if any(isinstance(extra, dict) and "tools" in extra for extra in (settings.extra_body, settings.extra_args)):
        raise PlanchainError(f"the agent {agent.name} has `tools` in its model settings, which Planchain cannot stop")
