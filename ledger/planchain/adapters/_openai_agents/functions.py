"""Function tools, which are also what MCP servers and `as_tool` give."""

import json
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from agents import (
    FunctionTool,
    RunContextWrapper,
    Tool,
    ToolApprovalItem,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolOutputText,
)
from agents.function_schema import FuncSchema
from agents.mcp import MCPServer, MCPToolCustomDataContext
from agents.tool_context import ToolContext
from pydantic import ValidationError

from planchain._api.call import Call, exited_well
from planchain._api.plan_tools import PlanTool
from planchain._api.threads import in_thread
from planchain._runtimes.arguments import steady
from planchain._runtimes.gate import read_arguments
from planchain._runtimes.returned import from_parts
from planchain.adapters._shared import invalid_arguments
from planchain_schemas.errors import Malformed
from planchain_schemas.values import normalise

from . import internals
from .internals import Invoke
from .tool_check import GetGate, ToolCheck, resolved


class _McpResult(NamedTuple):
    ok: bool
    structured: object


_mcp_results: weakref.WeakKeyDictionary[object, _McpResult] = weakref.WeakKeyDictionary()  # by the call's context


class GuardedFunction:
    """A guardrail refuses the call, since only its text may break a tool's output schema. The body then runs it."""

    def __init__(self, tool: FunctionTool, gate: GetGate) -> None:
        guardrails = tool.tool_input_guardrails or []
        self._check = ToolCheck(gate, tool.qualified_name, tool.needs_approval, may_stop=bool(guardrails))
        self._allowed: weakref.WeakKeyDictionary[object, tuple[Call, str]] = weakref.WeakKeyDictionary()
        self.tool, self._never_pauses = tool, tool.needs_approval is False
        self.tool = internals.replace_body(tool, self._wrap_body)
        self.tool.needs_approval = self._pauses
        self.tool.tool_input_guardrails = [*guardrails, ToolInputGuardrail(self._guardrail, name="planchain")]

    async def avoid_pause(self, context: RunContextWrapper[Any], item: ToolApprovalItem, call_id: str) -> None:
        """The SDK pauses, without consulting us, on blank or broken arguments. Only the plan's question is put."""
        gate, name, args = self._check.gate, self._check.name, self._arguments(item.arguments or "")
        if context.is_tool_approved(name, call_id) is not None:  # a standing answer, so there will be no pause
            return
        if (await in_thread(lambda: gate().check(name, args))).verdict == "ask":
            await in_thread(lambda: gate().ask(name, args, call_id=call_id))
        elif self._never_pauses:
            context.approve_tool(item)  # on to the guardrail, where this yes answers no question

    def _wrap_body(self, body: Invoke) -> Invoke:
        self._body, self._schema = body, internals.schema_of(self.tool, body)
        return self._run

    async def _pauses(self, context: RunContextWrapper[Any], sent: dict[str, Any], call_id: str) -> bool:
        if internals.agent_of(self.tool) and internals.has_begun(context, call_id):
            return False
        return await self._check.pauses(context, sent, call_id, self._arguments(json.dumps(sent)))

    async def _guardrail(self, data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        context = data.context
        if not self._check.is_pausing(context.tool_call_id):  # a setting runs guardrails before a pause
            text = context.tool_arguments
            call = await self._check.decide(context, context.tool_call_id, self._arguments(text), read_arguments(text))
            if not call:
                return ToolGuardrailFunctionOutput.reject_content(call.message)
            call.end_with_task()
            self._allowed[context] = (call, text)
        return ToolGuardrailFunctionOutput.allow()

    async def _run(self, context: ToolContext[Any], text: str) -> Any:
        if allowed := self._allowed.pop(context, None):
            call, text = allowed
        elif internals.paused_inside(context):  # it was charged before the pause
            return await self._body(context, text)
        else:
            call = await self._check.decide(context, context.tool_call_id, self._arguments(text), read_arguments(text))
        return await call.run_async(
            lambda: self._body(context, text),
            lambda result: self._outcome(context, result),
            lambda result: _returned(context, result),
        )

    def _outcome(self, context: ToolContext[Any], result: object) -> bool | None:
        if internals.is_from_mcp(self.tool):
            return noted.ok if (noted := _mcp_results.get(context)) else None
        if internals.paused_inside(context):
            return None
        return exited_well(result)

    def _arguments(self, text: str) -> dict[str, Any] | Malformed:
        sent, schema = read_arguments(text), self._schema
        return sent if schema is None or isinstance(sent, Malformed) else steady(lambda: _received(schema, sent))


def _returned(context: ToolContext[Any], result: object) -> object:
    if noted := _mcp_results.get(context):
        return from_parts(noted.structured, result)
    return result.text if isinstance(result, ToolOutputText) else result


def is_guarded(tool: Tool) -> bool:
    """By its guardrail, since the SDK copies some tools."""
    guardrails = (guardrail.guardrail_function for guardrail in getattr(tool, "tool_input_guardrails", None) or ())
    return any(isinstance(getattr(guardrail, "__self__", None), GuardedFunction) for guardrail in guardrails)


def _received(schema: FuncSchema, sent: dict[str, Any]) -> dict[str, Any] | Malformed:
    """What the function will be given, with defaults and coercions, under the names that the model sees."""
    model = schema.params_pydantic_model
    try:
        values = model.model_validate(sent)
    except ValidationError as error:
        return invalid_arguments(error.errors())
    except Exception as error:  # from a validator of the tool's
        return Malformed(f"the tool could not read its arguments ({type(error).__name__})")
    received = {}
    for field, value in values:
        name = model.model_fields[field].alias or field
        received[name] = value
        if isinstance(sent.get(name), str):
            try:
                normalise(value)
            except Malformed:  # a type of the application's own, for which the text that was sent stands
                received[name] = sent[name]
    return received


def plan_function(tool: PlanTool, gate: GetGate) -> FunctionTool:
    """It acts on the plan of whichever agent has it."""

    async def invoke(context: ToolContext[Any], text: str) -> str:
        return await in_thread(lambda: gate().use_plan_tool(tool.name, read_arguments(text)))

    return FunctionTool(tool.name, tool.description, tool.parameters, invoke, strict_json_schema=False)


class _NoteErrors:
    """Only a server's `custom_data_extractor` is told that a result was an error."""

    def __init__(self, server: MCPServer) -> None:
        self._next = server.custom_data_extractor

    async def __call__(self, result: MCPToolCustomDataContext) -> Any:
        structured = result.structured_content
        plain = dict(structured) if isinstance(structured, Mapping) else structured
        _mcp_results[result.run_context] = _McpResult(not result.is_error, plain)
        return await resolved(self._next(result)) if self._next else None


def watch_errors(server: MCPServer) -> None:
    if not isinstance(server.custom_data_extractor, _NoteErrors):
        server.custom_data_extractor = _NoteErrors(server)
