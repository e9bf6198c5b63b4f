"""Google's Agent Development Kit. See docs/runtimes/google-adk.md."""

import copy
import dataclasses
from collections.abc import Collection
from typing import Any

from planchain._api.call import Call, exited_well
from planchain._api.guard import parameter_names
from planchain._api.plan_tools import PlanTool
from planchain._api.run import Run, unavailable
from planchain._api.threads import in_thread
from planchain._errors import PlanchainError
from planchain._runtimes.arguments import declared_arguments, steady
from planchain._runtimes.costs import Costs, Prices, Tokens
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate, needs_framework
from planchain._runtimes.returned import from_mcp
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer

from ._shared import Running, acting, caller, hear, open_gate, question, running, with_defaults
from ._unjudged import check_hosted, check_unjudged, warn_unjudged

with needs_framework("google-adk"):
    from google.adk.agents import BaseAgent, LlmAgent
    from google.adk.agents.callback_context import CallbackContext
    from google.adk.agents.invocation_context import InvocationContext
    from google.adk.agents.llm.task._finish_task_tool import FinishTaskTool
    from google.adk.models.llm_request import LlmRequest
    from google.adk.models.llm_response import LlmResponse
    from google.adk.plugins.base_plugin import BasePlugin
    from google.adk.tools.agent_tool import AgentTool
    from google.adk.tools.base_tool import BaseTool
    from google.adk.tools.function_tool import FunctionTool
    from google.adk.tools.set_model_response_tool import SetModelResponseTool
    from google.adk.tools.tool_context import ToolContext
    from google.adk.workflow._tool_node import _ToolNode
    from google.genai import types

__all__ = ["PlanPlugin"]

Reply = dict[str, Any] | None  # None lets the tool run, and any map is given to the model in its place

_VIA = "the client, through ADK's tool confirmation"
_FAILURE_KEYS = ("error", "isError", "is_error", "returncode", "exit_code")  # as ADK's own tools report
_NOT_HOSTED = {"function_declarations", "computer_use"}


@dataclasses.dataclass
class _Allowed:
    context: ToolContext
    gate: Gate
    call: Call
    args: dict[str, Any]  # a copy, since callbacks change them in place
    outer: Running | None
    started: bool  # false while a later callback may still answer in the tool's place


class PlanPlugin(BasePlugin):
    """Judges each tool call of an app, and makes its sub-agents delegates.

    `delegates` maps sub-agents' names to their plans. `approver` signs the client's confirmations, and defaults to the
    owner's key. `plan_tools` gives each model `run.tools()`.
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
        super().__init__("planchain")
        self._own = open_gate(run, "google-adk", delegates, approver, Costs(prices))
        self._plan_tools: list[BaseTool] = [_PlanTool(tool) for tool in self._own.plan_tools(wanted=plan_tools)]
        self._allowed: dict[int, _Allowed] = {}  # by the identity of the call's context
        self._uncounted: set[tuple[str, str]] = set()  # the invocations and agents whose model call is under way

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        parts, root = user_message.parts or [], getattr(invocation_context.agent, "root_agent", None)
        is_answer = any(part.function_response for part in parts)  # to a confirmation or a long-running tool
        if user_message.role in (None, "user") and not is_answer and not self._own.delegates.listed(root and root.name):
            await in_thread(hear, self._own, "\n".join(part.text for part in parts if part.text))

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        own, agent = self._own, invocation_context.agent
        if running.get() is None and isinstance(agent, BaseAgent) and (names := _delegate_names(agent.root_agent)):
            own.delegates = own.delegates.check(names)

    async def before_agent_callback(self, *, agent: BaseAgent, callback_context: CallbackContext) -> None:
        if not isinstance(agent, LlmAgent) and not agent.sub_agents:  # a remote one, say
            warn_unjudged(agent.name, "it is no LlmAgent, so what it does reaches no tool hook")

    async def before_model_callback(self, *, callback_context: CallbackContext, llm_request: LlmRequest) -> None:
        gate = await in_thread(self._gate, callback_context)
        await in_thread(
            gate.check_tools, {name: _real_arguments(tool) for name, tool in llm_request.tools_dict.items()}
        )
        for tool in llm_request.tools_dict.values():
            _require_plugins(tool)
            if isinstance(tool, AgentTool) and getattr(tool.agent, "mode", None) == "task":
                cause = "ADK starts a task agent without the tool hooks"
                await in_thread(check_unjudged, gate, tool.name, cause, "Give the agent another mode")
        hosted = [
            kind
            for offered in llm_request.config.tools or ()
            if isinstance(offered, types.Tool)
            for kind, given in offered
            if given is not None and kind not in _NOT_HOSTED
        ]
        if getattr(callback_context._invocation_context.agent, "code_executor", None):
            hosted.append("code_execution")
        await in_thread(check_hosted, gate, hosted)
        llm_request.append_tools(self._plan_tools)
        self._uncounted.add(_turn_of(callback_context))

    async def after_model_callback(self, *, callback_context: CallbackContext, llm_response: LlmResponse) -> None:
        if not llm_response.partial:  # the chunks of a stream are followed by their sum
            self._uncounted.discard(_turn_of(callback_context))
            tokens = _tokens(llm_response.usage_metadata)
            await in_thread(lambda: self._gate(callback_context).spend(llm_response.model_version, tokens))

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> Reply:
        if isinstance(tool, SetModelResponseTool | FinishTaskTool):  # they only carry the agent's answer
            return None
        _require_plugins(tool)  # no model is offered a workflow's tool node
        try:
            started = not _follow_other_callbacks(self, tool_context)
            gate = await in_thread(self._gate, tool_context)
            if _turn_of(tool_context) in self._uncounted:  # another plugin has replaced the response
                await in_thread(gate.spend, None, None)
            if isinstance(tool, _PlanTool):
                return {"result": await in_thread(gate.use_plan_tool, tool.name, tool_args)}
            confirms = await tool.check_require_confirmation(tool_args, tool_context) is True
            call = await in_thread(_judge, gate, tool, tool_args, tool_context, confirms)
            if isinstance(call, str):
                return {"error": call}
            allowed = _Allowed(tool_context, gate, call, copy.deepcopy(tool_args), running.get(), started)
        except Exception as error:
            return {"error": unavailable(error).message}
        call.end_with_task()
        self._allowed[id(tool_context)] = allowed
        running.set(Running(gate, tool.name, tool_context.function_call_id or "", tool_context.agent_name))
        return None

    async def after_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, result: Any
    ) -> None:
        if allowed := self._leave(tool_context):  # it is also called for calls that were refused
            actions = tool_context.actions
            paused = (
                tool_context.function_call_id in actions.requested_tool_confirmations | actions.requested_auth_configs
            )
            known = allowed.started and not (paused or tool.is_long_running or tool._defers_response)
            unwrap = from_mcp if hasattr(tool, "raw_mcp_tool") else None
            await in_thread(allowed.call.finish, _succeeded(result) if known else None, result, unwrap=unwrap)

    async def on_tool_error_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext, error: Exception
    ) -> None:
        if allowed := self._leave(tool_context):
            await in_thread(allowed.call.finish, False, error=type(error).__name__)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """An earlier plugin that replaces a result hides it from this one."""
        self._uncounted = {turn for turn in self._uncounted if turn[0] != invocation_context.invocation_id}
        for key, allowed in list(self._allowed.items()):
            if allowed.context.invocation_id == invocation_context.invocation_id:
                del self._allowed[key]
                await in_thread(allowed.call.finish, None)

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        await self.after_run_callback(invocation_context=invocation_context)

    def _leave(self, context: ToolContext) -> _Allowed | None:
        if allowed := self._allowed.pop(id(context), None):
            running.set(allowed.outer)
        return allowed

    def _gate(self, context: CallbackContext) -> Gate:
        """Each agent is a delegate of the one above it, or of the one whose tool started it."""
        outer, agent = caller(self._own), context._invocation_context.agent
        line: list[Any] = []
        while agent is not None and not (outer and agent.name == outer.source):
            line.insert(0, agent)
            agent = getattr(agent, "parent_agent", None)  # a workflow's node has none
        if not line:  # a workflow's own node
            return outer.gate if outer else self._own
        gate = acting(self._own, line[0].name)
        for below in line[1:]:
            # One that only orders others would use up a level of delegation.
            if isinstance(below, LlmAgent) or gate.delegates.listed(below.name):
                gate = gate.delegate(below.name)
        return gate

    async def _start(self, tool: BaseTool, args: dict[str, Any], context: ToolContext) -> Reply:
        if (allowed := self._allowed.get(id(context))) is None:
            return None
        allowed.started = True
        if args != allowed.args:
            await in_thread(allowed.call.finish, None)
            allowed.call = await in_thread(
                allowed.gate.ask, tool.name, _as_run(tool, args), call_id=context.function_call_id
            )
        allowed.call.end_with_task()
        return None if allowed.call else {"error": allowed.call.message}


def _judge(gate: Gate, tool: BaseTool, sent: dict[str, Any], context: ToolContext, confirms: bool) -> Call | str:
    """An allowed call, or what is returned in its place. `confirms` says that the tool asks for confirmation itself."""
    args, call_id, answer = _as_run(tool, sent), context.function_call_id or "", context.tool_confirmation
    shown = _shown(context)
    gate.check_tools({tool.name: _real_arguments(tool)})  # no model is offered a workflow's tool node
    if isinstance(context.node, _ToolNode):  # it makes up a new id when it is resumed
        call_id = f"{context.invocation_id}/{context.node_path}"
    if answer is not None:
        if not answer.confirmed:
            return gate.reject(tool.name, call_id=call_id, via=_VIA)
        call = gate.resume(tool.name, args, call_id=call_id, via=_VIA, shown=shown)
        return call or call.message
    may_pause = running.get() is None  # an `AgentTool` throws its agent's session away
    if confirms and may_pause and gate.check(tool.name, args):  # it is charged when it comes back, not twice
        return _pause(context, f"`{tool.name}` requires confirmation.")
    call = gate.ask(tool.name, args, call_id=call_id, shown=shown)
    if call.waits and may_pause:
        return _pause(context, call.message, question(call, args))
    return call or call.message


def _pause(context: ToolContext, hint: str, payload: dict[str, Any] | None = None) -> str:
    context.request_confirmation(hint=hint, payload=payload)
    context.actions.skip_summarization = True
    return hint


def _require_plugins(tool: BaseTool) -> None:
    if isinstance(tool, AgentTool) and not tool.include_plugins:
        raise PlanchainError(f"the calls of `{tool.name}` cannot be judged; remove `include_plugins=False`")


def _as_run(tool: BaseTool, args: dict[str, Any]) -> dict[str, Any] | Malformed:
    if not isinstance(tool, FunctionTool):
        return args

    def validate() -> dict[str, Any] | Malformed:
        received, faults = tool._preprocess_args_with_validation(args)
        if faults:
            return Malformed(f"the arguments do not fit the tool ({'; '.join(faults[:5])})")
        return with_defaults(tool.func, received)

    return steady(validate)


def _shown(context: ToolContext) -> object:
    """A confirmation holds the model's own call, as it was before any validator or plugin."""
    for event in reversed(context.session.events):
        for call in event.get_function_calls():
            if call.id == context.function_call_id:
                return call.args
    return None


def _real_arguments(tool: BaseTool) -> Collection[str] | None:
    if isinstance(tool, FunctionTool):
        return parameter_names(tool.func)
    if (declared := tool._get_declaration()) is None:
        return None
    schema = declared.parameters
    return declared_arguments(
        schema.model_dump(by_alias=True, exclude_none=True) if schema else declared.parameters_json_schema
    )


def _delegate_names(root: BaseAgent) -> set[str]:
    """What a key of `delegates` may name: agents, and tools that may start one. Empty if no tree lists them all."""
    agents: dict[int, Any] = {}
    waiting: list[Any] = [root]
    tools: set[str] = set()
    while waiting:
        if not isinstance(agent := waiting.pop(), BaseAgent):  # a workflow
            return set()
        if id(agent) not in agents:
            agents[id(agent)] = agent
            waiting += agent.sub_agents
            for tool in getattr(agent, "tools", ()):
                if isinstance(tool, AgentTool):
                    waiting.append(tool.agent)
                elif name := getattr(tool, "name", None) or getattr(tool, "__name__", None):
                    tools.add(name)
                else:  # a toolset
                    return set()
    return tools | {agent.name for agent in agents.values()} if len(agents) > 1 else set()


def _turn_of(context: CallbackContext) -> tuple[str, str]:
    return context.invocation_id, context.agent_name


def _tokens(usage: types.GenerateContentResponseUsageMetadata | None) -> Tokens | None:
    if usage is None or not (total := usage.total_token_count):
        return None
    output = None if usage.prompt_token_count is None else total - usage.prompt_token_count  # thoughts included
    return Tokens(total, output, usage.cached_content_token_count or 0)


def _succeeded(result: object) -> bool:
    if isinstance(result, dict):
        return not any(map(result.get, _FAILURE_KEYS)) and str(result.get("status")).lower() != "error"
    return exited_well(result)


def _follow_other_callbacks(plugin: PlanPlugin, context: ToolContext) -> bool:
    """Later plugins and the agent's callbacks can change judged arguments. If there are any, come back after them."""
    invocation = context._invocation_context
    plugins = invocation.plugin_manager.plugins
    later = [each.name for each in plugins[plugins.index(plugin) + 1 :] if _sees_calls(each)]
    if isinstance(context.node, _ToolNode) or not isinstance(agent := invocation.agent, LlmAgent):
        if later:  # a tool node has no callback to come back through
            raise PlanchainError(f"the plugin {later[0]} could change the call once it is judged; put PlanPlugin last")
        return False
    others = [callback for callback in agent.canonical_before_tool_callbacks if callback is not _last_callback]
    if not others and not later:
        return False
    agent.before_tool_callback = [*others, _last_callback]
    return True


def _sees_calls(plugin: BasePlugin) -> bool:
    return getattr(plugin.before_tool_callback, "__func__", None) is not BasePlugin.before_tool_callback


async def _last_callback(tool: BaseTool, args: dict[str, Any], tool_context: ToolContext) -> Reply:
    """It stays on the agent, which other apps may share, so it looks up the plugin each time."""
    for plugin in tool_context._invocation_context.plugin_manager.plugins:
        if isinstance(plugin, PlanPlugin):
            return await plugin._start(tool, args, tool_context)
    return None


class _PlanTool(BaseTool):
    """Only declared: the plugin answers it, for the agent that calls."""

    def __init__(self, source: PlanTool) -> None:
        super().__init__(name=source.name, description=source.description)
        self.source = source

    def _get_declaration(self) -> types.FunctionDeclaration:
        return types.FunctionDeclaration(
            name=self.name, description=self.description, parameters_json_schema=self.source.parameters
        )
