"""One call of a LangGraph `ToolNode`: its arguments as the tool will get them, its pause, and its outcome."""

import contextlib
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolNode
from langgraph.types import Command, interrupt
from pydantic import ValidationError, v1

from planchain._api.call import Call
from planchain._api.guard import parameter_names
from planchain._api.plan_tools import PlanTool
from planchain._api.run import unavailable
from planchain._api.threads import in_thread
from planchain._plans.slips import RealTools
from planchain._runtimes.arguments import declared_arguments, steady
from planchain._runtimes.gate import Gate
from planchain_schemas.errors import Malformed

from ._langchain_input import hear_input
from ._langchain_results import Returned
from ._shared import Running, acting, field_names, invalid_arguments, question, running, setting, with_defaults

VIA = "whoever resumed the LangGraph interrupt"


class GraphCall:
    """`alone` is false when the task has other calls: a resume would repeat them, and could give them the answer.

    `graph` is the name of the graph, where that is known.
    """

    def __init__(
        self,
        own: Gate,
        request: ToolCallRequest,
        *,
        alone: bool = True,
        messages_key: str = "messages",
        graph: str | None = None,
    ) -> None:
        self.own, self._request, self._messages_key, self._graph = own, request, messages_key, graph
        self._tool, self._id = request.tool_call["name"], request.tool_call["id"] or ""
        outer, self._alone = running.get(), alone
        self._returned = Returned(self._id)
        self._answer: object = None  # to this call's own interrupt
        self._task = request.runtime.config.get("configurable", {})
        self.agent_label: str | None = request.runtime.config.get("metadata", {}).get("lc_agent_name")
        self._may_pause = bool(self._task.get("__pregel_checkpointer")) and (outer is None or outer.may_pause)

    def run(self, execute: Callable[[ToolCallRequest], Any]) -> Any:
        if isinstance(call := self._decide(), ToolMessage):
            return call

        def work() -> Any:
            with self._inside(call):
                return execute(self._request)

        return call.run(work, _succeeded, self._returned.value)

    async def run_async(self, execute: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        if isinstance(call := await in_thread(self._decide), ToolMessage):
            return call

        async def work() -> Any:
            with self._inside(call):
                return await execute(self._request)

        return await call.run_async(work, _succeeded, self._returned.value)

    @contextlib.contextmanager
    def _inside(self, call: Call) -> Iterator[None]:
        # A pause inside restarts this tool, and an approval of it would not cover the second start.
        may_pause = self._may_pause and self._alone and self._answer is None
        this = Running(self._gate, self._tool, self._id, self, may_pause)
        with setting(running, this):
            try:
                yield
            except GraphBubbleUp:  # a pause or a handoff, which is no failure
                call.finish(None)
                raise

    def _decide(self) -> Call | ToolMessage:
        """An allowed call, or what the model reads in its place."""
        try:
            hear_input(self.own, self._request.runtime.config)
            self._gate = acting(self.own, self._author() or self._graph or self._label())
            if isinstance(function := getattr(self._request.tool, "func", None), PlanTool):
                text = self._gate.use_plan_tool(function.name, self._request.tool_call["args"])
                return ToolMessage(text, name=self._tool, tool_call_id=self._id)
            self._gate.check_tools(real_tools([self._request.tool]))
            run = self._gate.run
            if self._request.tool and run._backend.lineage(run.id, recent=True).tool(self._tool).feeds:
                self._request = self._request.override(tool=self._returned.noting(self._request.tool))
            call = self._judge(steady(self._arguments))
        except GraphInterrupt:
            raise
        except Exception as error:
            call = unavailable(error).message
        if isinstance(call, str):
            return ToolMessage(call, name=self._tool, tool_call_id=self._id, status="error")
        return call

    def _judge(self, args: dict[str, Any] | Malformed) -> Call | str:
        gate = self._gate
        if self._answers() and gate._pauses(self._tool, self._id):
            with contextlib.suppress(GraphInterrupt):
                while True:  # earlier answers are replayed first, and only the last is to the open question
                    self._answer = interrupt(None)
        if self._answer is False:
            return gate.reject(self._tool, call_id=self._id, via=VIA)
        # A task keeps its answers, so an old yes would be replayed as the answer to a new question.
        said_yes = any(given is True for given in self._answers())
        if self._answer is True or (said_yes and self._answer is None):  # with no pause open, it approves nothing
            call = gate.resume(self._tool, args, call_id=self._id, via=VIA)
        else:
            call = gate.ask(self._tool, args, call_id=self._id)
        if call.waits and self._may_pause and not said_yes:
            if not self._alone:
                return f"{call.message} To put it to a person now, make this call by itself."
            interrupt({"tool": self._tool, **question(call, args)})
        return call or call.message

    def _answers(self) -> list[Any]:
        """What this task has been resumed with. `interrupt` would use up an answer that is meant for the tool."""
        if (pad := self._task.get("__pregel_scratchpad")) is None:
            return []
        return [answer for answer in (*pad.resume, pad.get_null_resume(False)) if answer is not None]

    def _label(self) -> str | None:
        """Inside a tool, it is the outer agent's."""
        return None if running.get() else self.agent_label

    def _author(self) -> str | None:
        """`create_agent` signs each message of its model."""
        state = self._request.state
        if not isinstance(state, list):
            state = (state if isinstance(state, dict) else vars(state)).get(self._messages_key, [])
        for message in reversed(state):
            if any(call["id"] == self._id for call in getattr(message, "tool_calls", ())):
                name: str | None = message.name
                return name
        return None

    def _arguments(self) -> dict[str, Any] | Malformed:
        """After the tool's own validation, with its defaults, and without what the graph injects."""
        call, tool = self._request.tool_call, self._request.tool
        if tool is None:
            return call["args"]
        node = ToolNode([tool], messages_key=self._messages_key)
        injected = node._injected_args[tool.name]
        try:
            given = node._inject_tool_args(call, self._request.runtime, tool)["args"]
            parsed: Any = tool._parse_input(dict(given), self._id)
        except (ValidationError, v1.ValidationError) as error:
            return invalid_arguments(error.errors())
        if tool.args_schema is None:  # a subclass of `BaseTool`, whose own method has the defaults
            parsed = with_defaults(tool._run, with_defaults(tool._arun, parsed))
        hidden = {*injected.all_injected_keys, injected.runtime}
        return {name: value for name, value in parsed.items() if name not in hidden}


def real_tools(tools: Iterable[object]) -> RealTools:
    return {tool.name: _real_arguments(tool) for tool in tools if isinstance(tool, BaseTool)}


def _real_arguments(tool: BaseTool) -> Collection[str] | None:
    if isinstance(tool.args_schema, dict):
        return declared_arguments(tool.args_schema)
    names = parameter_names(tool._run) if tool.args_schema is None else field_names(tool.args_schema)
    return None if names is None or "kwargs" in names else names


def _succeeded(result: Any) -> bool:
    if isinstance(result, Command):
        result = result.update.get("messages", []) if isinstance(result.update, dict) else result.update
    if isinstance(result, list):
        return all(map(_succeeded, result))
    return getattr(result, "status", None) != "error"
