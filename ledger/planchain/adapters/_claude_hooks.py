"""The Claude Agent SDK's callbacks. Their events and transcripts are Claude Code's."""

import contextlib
import copy
import datetime
import json
import threading
import time
import weakref
from pathlib import Path
from typing import Any, NamedTuple

from anyio import CancelScope
from anyio.to_thread import run_sync
from claude_agent_sdk import (
    CanUseTool,
    HookCallback,
    PermissionResult,
    PermissionResultAllow,
    PermissionResultDeny,
    ToolPermissionContext,
)

from planchain._api.call import Call, warn_on_failure
from planchain._api.run import unavailable
from planchain._approvals.answering import one_answer
from planchain._runtimes.gate import Gate
from planchain._runtimes.hooks import subagents
from planchain._runtimes.hooks.claude_code import ClaudeCode
from planchain._runtimes.hooks.hearing import known_by
from planchain._runtimes.hooks.notes import Transcript
from planchain._runtimes.hooks.prompts import wording
from planchain._runtimes.hooks.runtime import HookInput, Json
from planchain._runtimes.hooks.transcripts import has_transcript, read_news
from planchain._runtimes.returned import from_mcp

_CLAUDE = ClaudeCode()
_VIA = "the Claude Agent SDK's `can_use_tool`"
_CHANGED = {
    "hookSpecificOutput": {
        "hookEventName": "PermissionRequest",
        "decision": {"behavior": "deny", "message": "Not run: a hook changed the call after Planchain had judged it."},
    }
}
_FLUSH_SECONDS, _TAIL_BYTES = 2, 2**20


class _Allowed(NamedTuple):
    event: HookInput
    call: Call


class Hooks:
    """One set of options may serve several sessions at once, so each call and transcript is kept under its own id."""

    def __init__(self, gate: Gate, can_use_tool: CanUseTool | None, plan_tools: dict[str, str]) -> None:
        """`plan_tools` has their own names, by those that Claude gives them."""
        self._root, self._can_use_tool, self._plan_tools = gate, can_use_tool, plan_tools
        self._began = time.time()
        self._lock = threading.RLock()
        self._lineages: subagents.Lineages = {}
        self._transcripts: dict[Path, Transcript] = {}
        self._stopped: dict[Path, float] = {}  # by transcript: when its agent last stopped
        self._open: dict[str, list[_Allowed]] = {}  # by call id; more than one if the call was rewritten
        self._started: set[str] = set()  # sub-agents that were just started or resumed
        self._scheduled: set[str] = set()  # prompts that a model has set to come back
        weakref.finalize(self, _give_up, self._open)

    async def listen(self, fields: Any, *_: object) -> Any:
        await run_sync(self._hear, _CLAUDE.event(fields))
        return {}

    async def before(self, fields: Any, *_: object) -> Any:
        event = _CLAUDE.event(fields)
        try:
            if event.required("tool_name") in self._plan_tools:
                return _CLAUDE.verdict(event, "allow", "The plan's own tools need no rule.")
            self._scheduled.update(map(known_by, _CLAUDE.schedules(event)))
            await run_sync(self._require_transcript, event)
            await run_sync(self._count_tokens, event)
            call = await run_sync(self._judge, event)
            may_ask = self._can_use_tool if event.text("permission_mode") != "dontAsk" else None
            if call.waits and may_ask and await run_sync(self._root.can_approve):
                with one_answer():
                    return await self._put_question(event, call, may_ask)
        except Exception as error:
            return _CLAUDE.verdict(event, "deny", unavailable(error).message)
        return {} if call else _CLAUDE.verdict(event, "deny", call.message)

    async def after(self, fields: Any, *_: object) -> Any:
        if fields["hook_event_name"] == "PostToolUse" and fields.get("tool_name") in self._plan_tools:
            return await run_sync(self._use_plan_tool, _CLAUDE.event(fields))
        with warn_on_failure("outcomes or model use were not logged"), CancelScope(shield=True):
            await run_sync(self._report, _CLAUDE.event(fields))
        return {}

    def watching(self, hook: HookCallback) -> HookCallback:
        """The host's own hook runs beside ours, and may rewrite the call that we are judging."""

        async def watched(fields: Any, call_id: str | None, context: Any) -> Any:
            sent = copy.deepcopy(fields["tool_input"])
            output: Any = await hook(fields, call_id, context)
            specific = (output or {}).get("hookSpecificOutput") or {}
            if fields["hook_event_name"] == "PermissionRequest":  # it names no call, so none could be judged again
                changed = (specific.get("decision") or {}).get("updatedInput")
                return output if changed in (None, sent) else _CHANGED
            if (changed := specific.get("updatedInput")) in (None, sent):
                return output
            event = _CLAUDE.event({**fields, "tool_input": changed})
            call = await run_sync(self._judge, event)
            return output if call else _CLAUDE.verdict(event, "deny", call.message)

        return watched

    async def permit(self, tool: str, args: Json, context: ToolPermissionContext) -> PermissionResult:
        """Claude's own question about a call that the plan has allowed. The answer may rewrite it."""
        assert self._can_use_tool is not None
        sent = copy.deepcopy(args)  # the callback may edit them in place
        answer = await self._can_use_tool(tool, args, context)
        if not isinstance(answer, PermissionResultAllow):
            return answer
        final = args if answer.updated_input is None else answer.updated_input
        if final == sent:
            return answer
        if not (judged := self._open.get(context.tool_use_id or "")):
            return PermissionResultDeny(message="Not run: the call was changed, and Planchain has not judged it.")
        call = await run_sync(self._judge, _with(judged[0].event, final))
        return answer if call else PermissionResultDeny(message=call.message)

    async def _put_question(self, event: HookInput, call: Call, can_use_tool: CanUseTool) -> Json:
        """From inside the hook. Answering `ask` would let another hook say yes, unsigned and uncharged."""
        tool, call_id = event.required("tool_name"), event.call_id
        context = ToolPermissionContext(
            tool_use_id=call_id, agent_id=event.agent or None, decision_reason=wording(call.decision)
        )
        shown = copy.deepcopy(event.args)
        answer = await can_use_tool(tool, shown, context)
        if isinstance(answer, PermissionResultDeny):
            why = answer.message
            message = await run_sync(lambda: self._gate(event).reject(tool, call_id=call_id, via=_VIA, why=why))
            stop = {"continue_": False, "stopReason": answer.message} if answer.interrupt else {}
            return _CLAUDE.verdict(event, "deny", message) | stop
        if not isinstance(answer, PermissionResultAllow):
            raise TypeError(f"can_use_tool returned {type(answer).__name__}")
        final = _with(event, shown if answer.updated_input is None else answer.updated_input)
        if not (call := await run_sync(self._judge, final, True)):
            return _CLAUDE.verdict(event, "deny", call.message)
        if final.args == event.args and not _CLAUDE.may_skip_prompt(final):
            return {}
        output = _CLAUDE.verdict(event, "allow" if _CLAUDE.may_skip_prompt(final) else "ask", "A person approved it.")
        if final.args != event.args:
            output["hookSpecificOutput"]["updatedInput"] = final.args
        return output

    def _judge(self, event: HookInput, approved: bool = False) -> Call:
        try:
            gate, tool, folder = self._gate(event), event.required("tool_name"), event.text("cwd")
            args = subagents.untraceable(self._root, self._lineages, _CLAUDE, event) or event.args
            if approved:
                call = gate.resume(tool, args, call_id=event.call_id, via=_VIA, directory=folder)
            else:
                call = gate.ask(tool, args, call_id=event.call_id, directory=folder)
        except Exception as error:
            return Call(self._root.run, "?", unavailable(error))
        if call:
            with self._lock:
                self._open.setdefault(event.call_id, []).append(_Allowed(event, call))
        return call

    def _use_plan_tool(self, event: HookInput) -> Json:
        text = self._gate(event).use_plan_tool(self._plan_tools[event.required("tool_name")], event.args)
        answer = [{"type": "text", "text": text}]
        return {"hookSpecificOutput": {"hookEventName": event.name, "updatedMCPToolOutput": answer}}

    def _hear(self, event: HookInput) -> None:
        if event.agent or (speech := _CLAUDE.speech(event)) is None:
            return
        if speech.words and not speech.certain and known_by(speech.words) in self._scheduled:
            return
        with self._lock:  # a session's own calls may go on in the background
            calls = [allowed for same_id in self._open.values() for allowed in same_id]
        session = event.text("session_id")
        self._root.hear(speech.words, beside=[it.call for it in calls if it.event.text("session_id") == session])

    def _gate(self, event: HookInput) -> Gate:
        with self._lock:
            subagents.meet(self._lineages, _CLAUDE, event)
            if event.agent in self._started:
                subagents.resume(self._root, self._lineages, event.agent)
                self._started.discard(event.agent)
        return subagents.gate_of(self._root, self._lineages, event.agent)

    def _require_transcript(self, event: HookInput) -> None:
        gate = self._gate(event)
        budgets = (plan.budget.keys() for plan in gate.run._lineage().budgeted)
        if any(budget & {"tokens", "usd"} for budget in budgets) and not has_transcript(_CLAUDE, event):
            gate.spend(None, None)

    def _count_tokens(self, event: HookInput) -> None:
        with self._lock:
            for path in _CLAUDE.transcripts(event):
                news = read_news(_CLAUDE, path, self._transcripts.get(path, Transcript(agent=event.agent)), self._began)
                for model, tokens in news.tokens.items():
                    self._gate(event).spend(model, tokens)
                self._transcripts[path] = news.place

    def _report(self, event: HookInput) -> None:
        self._scheduled.update(map(known_by, _CLAUDE.schedules(event)))
        if event.kind == "spawn":
            self._started.add(event.agent)
            return
        if event.kind == "result":
            unwrap = from_mcp if event.required("tool_name").startswith("mcp__") else None
            ok, result = _CLAUDE.result(event).ok, event.fields.get("tool_response")
            for allowed in self._take([event.call_id]):  # another call's success must not complete this one's step
                is_same = allowed.event.digest == event.digest
                allowed.call.finish(ok if is_same else None, result if is_same else None, unwrap=unwrap)
            return
        # A call that Claude's own rules refuse never reports, and would keep a step from being done again.
        for allowed in self._take(self._over(event)):
            allowed.call.finish(None)
        if event.kind == "stop":
            for path in _CLAUDE.transcripts(event):
                _await_last_turn(path, self._stopped.get(path, self._began))
                self._stopped[path] = time.time()
        self._count_tokens(event)

    def _over(self, event: HookInput) -> list[str]:
        if event.kind == "batch":
            return [call.get("tool_use_id") for call in event.fields.get("tool_calls", ())]
        with self._lock:
            began = {call_id: calls[0].event for call_id, calls in self._open.items()}
        return [
            call_id
            for call_id, start in began.items()
            if (start.text("session_id"), start.agent) == (event.text("session_id"), event.agent)
        ]

    def _take(self, call_ids: list[str]) -> list[_Allowed]:
        with self._lock:
            return [allowed for call_id in call_ids for allowed in self._open.pop(call_id, ())]


def _give_up(calls: dict[str, list[_Allowed]]) -> None:
    """A session that is cancelled calls no hook."""
    for same_id in calls.values():
        for allowed in same_id:
            allowed.call.finish(None, later=True)


def _await_last_turn(transcript: Path, since: float) -> None:
    """The transcript is written a moment late, and no callback follows the one that says the agent has stopped."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while not _ends_in_an_answer(transcript, since) and time.monotonic() < deadline:
        time.sleep(0.02)


def _ends_in_an_answer(transcript: Path, since: float) -> bool:
    """A resumed session's transcript may still end in the answer of the turn before."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError), transcript.open("rb") as file:
        start = file.seek(max(0, transcript.stat().st_size - _TAIL_BYTES))
        for line in map(json.loads, reversed(file.readlines()[bool(start) :])):
            if line["type"] in ("user", "assistant"):
                is_new = datetime.datetime.fromisoformat(line["timestamp"]).timestamp() >= since
                return bool(is_new and line["type"] == "assistant" and line["message"]["stop_reason"] != "tool_use")
    return False


def _with(event: HookInput, args: object) -> HookInput:
    return _CLAUDE.event(event.fields | {"tool_input": args})
