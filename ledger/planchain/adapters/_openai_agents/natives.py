"""The shell, patch and custom tools. They have no guardrails, so their executors refuse, by raising."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from agents import (
    ApplyPatchOperation,
    ApplyPatchTool,
    CustomTool,
    RunContextWrapper,
    ShellCommandRequest,
    ShellResult,
    ShellTool,
)
from agents.tool_context import ToolContext

from planchain._errors import PlanchainError

from .tool_check import GetGate, ToolCheck, resolved

_Native = TypeVar("_Native", ShellTool, CustomTool, ApplyPatchTool)

ARGUMENT_NAMES = {ShellTool: ["commands"], CustomTool: ["input"], ApplyPatchTool: ["type", "path", "move_to", "diff"]}


def guard_shell(tool: ShellTool, executor: Callable[..., Any], gate: GetGate) -> ShellTool:
    def arguments(action: Any) -> dict[str, Any]:
        return {"commands": list(action.commands)}

    async def execute(request: ShellCommandRequest) -> Any:
        call = await check.decide(request.ctx_wrapper, request.data.call_id, arguments(request.data.action))
        return await call.run_async(lambda: resolved(executor(request)), _all_exited_well)

    guarded, check = _pausing(tool, gate, arguments)
    guarded.executor = execute
    return guarded


def guard_custom(tool: CustomTool, gate: GetGate) -> CustomTool:
    async def invoke(context: ToolContext[Any], text: str) -> Any:
        call = await check.decide(context, context.tool_call_id, {"input": text})
        return await call.run_async(lambda: resolved(tool.on_invoke_tool(context, text)))

    guarded, check = _pausing(tool, gate, lambda text: {"input": text})
    guarded.on_invoke_tool = invoke
    return guarded


def guard_patch(tool: ApplyPatchTool, gate: GetGate) -> ApplyPatchTool:
    guarded, check = _pausing(tool, gate, _change, piecemeal=True)
    guarded.editor = _Editor(tool, check)
    return guarded


class _Editor:
    def __init__(self, tool: ApplyPatchTool, check: ToolCheck) -> None:
        self._editor, self._check = tool.editor, check

    async def _apply(self, operation: ApplyPatchOperation) -> Any:
        if operation.ctx_wrapper is None or operation.call_id is None:
            raise PlanchainError("Not run: the SDK did not say which call this change belongs to.")
        call = await self._check.decide(operation.ctx_wrapper, operation.call_id, _change(operation))
        return await call.run_async(lambda: resolved(getattr(self._editor, operation.type)(operation)), _was_applied)

    create_file = update_file = delete_file = _apply


def _pausing(
    tool: _Native, gate: GetGate, arguments: Callable[[Any], dict[str, Any]], *, piecemeal: bool = False
) -> tuple[_Native, ToolCheck]:
    """A `piecemeal` call has parts that may never run, so none is charged before its turn."""

    check = ToolCheck(gate, tool.name, tool.needs_approval, may_stop=piecemeal)

    async def pauses(context: RunContextWrapper[Any], sent: object, call_id: str) -> bool:
        return await check.pauses(context, sent, call_id, arguments(sent))

    guarded = copy.copy(tool)
    guarded.needs_approval = pauses
    return guarded, check


def _change(operation: ApplyPatchOperation) -> dict[str, Any]:
    return {"type": operation.type, "path": operation.path, "move_to": operation.move_to, "diff": operation.diff}


def _all_exited_well(result: object) -> bool | None:
    """Mere text says nothing of the exit status."""
    if not isinstance(result, ShellResult) or not result.output:
        return None
    return all(getattr(output, "exit_code", None) == 0 for output in result.output)


def _was_applied(result: object) -> bool:
    return (result.get("status") if isinstance(result, dict) else getattr(result, "status", None)) != "failed"
