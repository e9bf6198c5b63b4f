"""The Claude Agent SDK: `query(prompt=…, options=guard(options, run))`."""

import dataclasses
import inspect
import os
import warnings
import weakref
from collections.abc import Callable
from typing import Any, cast

from planchain._api.plan_tools import PlanTool
from planchain._api.run import Run
from planchain._errors import PlanchainError
from planchain._plans.slips import RealTools
from planchain._plans.tools import shipped
from planchain._runtimes.arguments import declared_arguments
from planchain._runtimes.costs import Costs, Prices
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import Gate, needs_framework
from planchain_schemas.keys import Signer
from planchain_verifier.rules import can_ever_run

from ._shared import open_gate

with needs_framework("claude-agent-sdk"):
    from anyio.to_thread import run_sync
    from claude_agent_sdk import ClaudeAgentOptions, HookMatcher, McpSdkServerConfig, SdkMcpTool, create_sdk_mcp_server

    from ._claude_hooks import Hooks

__all__ = ["guard", "plan_server"]

_REPORTS = ("PostToolUse", "PostToolUseFailure", "PostToolBatch", "SubagentStart", "SubagentStop", "Stop")
_SIMPLE = "CLAUDE_CODE_SIMPLE"
_ANSWER_SECONDS = 3600  # a person may take as long as a question lasts
_UNANSWERED = "Not done: Planchain's hook did not answer. Try again, or report this."
_plan_servers: weakref.WeakSet[object] = weakref.WeakSet()


def guard(
    options: ClaudeAgentOptions,
    run: Run,
    *,
    delegates: Delegates | None = None,
    approver: Signer | None = None,
    prices: Prices | None = None,
) -> ClaudeAgentOptions:
    """A copy of `options` under which tools run only as the plan allows. The plan needs `use: [claude-code]`.

    Sub-agents become delegates; `delegates` has their plans, by sub-agent type.
    A call that needs approval goes to `options.can_use_tool`, and `approver` signs the answer; by default the owner.
    `prices` has the dollars that a million tokens of each model cost, for a budget of `usd`.
    """
    if not isinstance(options, ClaudeAgentOptions):
        raise PlanchainError(f"the first argument must be ClaudeAgentOptions, not {type(options).__name__}")
    reports = () if "no-session-persistence" in options.extra_args else ("tokens",)  # they are read from the transcript
    gate = open_gate(run, "claude-agent-sdk", delegates, approver, Costs(prices, reports))
    _check(options, run)
    gate.check_tools(_served_tools(options))
    offered = _offered(options, gate)
    names = {f"mcp__{key}__{tool.name}": tool.name for key, tools in offered.items() for tool in tools}
    ours = Hooks(gate, options.can_use_tool, names)
    if offered:  # a server cannot tell which agent calls it, so a hook answers in its place
        unanswered = {key: _server(tools, lambda *_: _UNANSWERED) for key, tools in offered.items()}
        options = dataclasses.replace(options, mcp_servers=cast("Any", options.mcp_servers) | unanswered)
    hooks = {str(event): list(matchers) for event, matchers in (options.hooks or {}).items()}
    for event in hooks.keys() & {"PreToolUse", "PermissionRequest"}:
        hooks[event] = [dataclasses.replace(each, hooks=list(map(ours.watching, each.hooks))) for each in hooks[event]]
    for event in ("PreToolUse", "PreSkillShellCommand"):  # without `on_failure`, an exception lets the tool run
        gating = HookMatcher(hooks=[ours.before], timeout=_ANSWER_SECONDS, on_failure="block")
        hooks.setdefault(event, []).append(gating)
    hooks.setdefault("UserPromptSubmit", []).append(HookMatcher(hooks=[ours.listen], on_failure="block"))
    for event in _REPORTS:
        hooks.setdefault(event, []).append(HookMatcher(hooks=[ours.after]))
    return dataclasses.replace(options, hooks=cast("Any", hooks), can_use_tool=options.can_use_tool and ours.permit)


def plan_server(run: Run) -> McpSdkServerConfig:
    """`run.tools()`, as one of `mcp_servers`. Under `guard` they need no rule and no entry in `allowed_tools`."""
    server = _server(run.tools(), lambda tool, arguments: tool(arguments))
    _plan_servers.add(server["instance"])
    return server


def _server(tools: list[PlanTool], answer: Callable[[PlanTool, dict[str, Any]], str]) -> McpSdkServerConfig:
    def served(tool: PlanTool) -> SdkMcpTool[Any]:
        async def handle(arguments: dict[str, Any]) -> dict[str, Any]:
            return {"content": [{"type": "text", "text": await run_sync(answer, tool, arguments)}]}

        return SdkMcpTool(tool.name, tool.description, tool.parameters, handle)

    return create_sdk_mcp_server("plan", tools=[served(tool) for tool in tools])


def _offered(options: ClaudeAgentOptions, gate: Gate) -> dict[str, list[PlanTool]]:
    """The plan tools, by their server's key. They are known by the server, since any other could use the same names."""
    if not isinstance(options.mcp_servers, dict):
        return {}
    servers: dict[str, Any] = options.mcp_servers
    if keys := [key for key, server in servers.items() if server.get("instance") in _plan_servers]:
        return dict.fromkeys(keys, gate.plan_tools())
    required = gate.plan_tools(wanted=False)
    return {"planchain": required} if required and "planchain" not in servers else {}


def _served_tools(options: ClaudeAgentOptions) -> RealTools:
    """Those of the servers that `create_sdk_mcp_server` has made, which keeps them only in a closure."""
    servers: dict[str, Any] = options.mcp_servers if isinstance(options.mcp_servers, dict) else {}
    real = {}
    for key, server in servers.items():
        find = getattr(server.get("instance"), "get_request_handler", lambda _: None)
        if (entry := find("tools/list")) and inspect.isfunction(entry.handler):
            tools = inspect.getclosurevars(entry.handler).nonlocals.get("tools")
            for tool in tools if isinstance(tools, list) else ():
                real[f"mcp__{key}__{tool.name}"] = declared_arguments(getattr(tool, "input_schema", None))
    return real


def _check(options: ClaudeAgentOptions, run: Run) -> None:
    simple = {**os.environ, **options.env}.get(_SIMPLE, "") not in ("", "0") or _SIMPLE in (options.settings or "")
    if simple or "bare" in options.extra_args:
        raise PlanchainError(f"with `bare` or {_SIMPLE}, Claude runs no hook and nothing would be judged; remove it")
    hooks = options.hooks or {}
    callbacks = (hook for matcher in hooks.get("PreToolUse", ()) for hook in matcher.hooks)
    if any(isinstance(getattr(hook, "__self__", None), Hooks) for hook in callbacks):
        raise PlanchainError("these options are guarded already; guard the original ones")
    lineage, offered = run._lineage(), options.tools if isinstance(options.tools, list) else shipped("claude-code")
    unknown = [name for name in offered if name in shipped("claude-code") and not lineage.contract(name)]
    if unread := [name for name in unknown if shipped("claude-code")[name].arguments and can_ever_run(lineage, name)]:
        raise PlanchainError(
            f"the plan allows {', '.join(unread[:3])} with no contract, so no rule for files, commands or URLs "
            "would reach it; add `use: [claude-code]` to the plan"
        )
    if unknown:
        warnings.warn(
            f"the plan has no contracts for {', '.join(unknown[:3])}, so its file, shell and URL rules allow none of "
            "their calls; add `use: [claude-code]` to it",
            stacklevel=3,
        )
    if options.permission_prompt_tool_name:
        raise PlanchainError(
            "a permission prompt tool can change a call after it is judged; use `can_use_tool` in its place"
        )
