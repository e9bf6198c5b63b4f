"""Claude Code."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from .runtime import Ended, HookInput, Json, Kind, Runtime, Speech, Used

_TOKENS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_DECLINED = "The user doesn't want to proceed with this tool use."
# With these a tool reports no error although its work is unfinished, or its exit status was not 0.
_NOT_SUCCESS = ("interrupted", "backgroundTaskId", "returnCodeInterpretation", "isAsync")
# Many releases leave out a prompt's `source`. Then only its wrapping shows that a task, a peer or a timer wrote it.
_MACHINE_WRITTEN = re.compile(
    r"\A\s*(<[a-z]+(-[a-z]+)+[\s>]|# (Autonomous loop|/loop tick))"
    r"|^(<(task-notification|(agent|cross-session|non-user|teammate)-message|channel source)\b"
    r"|Another Claude session sent a message)",
    re.MULTILINE,
)
_ACCEPTED_PLAN = "Implement the following plan:"  # with a cleared context


class ClaudeCode(Runtime):
    name, title = "claude-code", "Claude Code"
    events: ClassVar[Mapping[str, Kind]] = {
        "SessionStart": "start",
        "UserPromptSubmit": "turn",
        "PreToolUse": "call",
        "PreSkillShellCommand": "call",  # a command in a skill's text, which never reaches PreToolUse
        "PostToolUse": "result",
        "PostToolUseFailure": "result",
        "PostToolBatch": "batch",
        "SubagentStart": "spawn",
        "SubagentStop": "stop",
        "Stop": "stop",
        "SessionEnd": "end",
        "ConfigChange": "settings",
    }
    new_conversation = "/clear, or `claude --continue --fork-session` to keep the history"
    hooks_switch = "disableAllHooks"
    runs_stand_ins = keeps_directory = True

    def speech(self, event: HookInput) -> Speech | None:
        if event.name == "PostToolUse" and event.text("tool_name") == "ExitPlanMode":
            return Speech(None)
        if event.kind != "turn" or (source := event.text("source")) not in (None, "user", "sdk"):
            return None
        prompt = event.text("prompt") or ""
        if source != "user" and _MACHINE_WRITTEN.search(prompt):
            return None
        return Speech(None if prompt.startswith(_ACCEPTED_PLAN) else prompt, certain=source == "user")

    def schedules(self, event: HookInput) -> Iterator[str]:
        timers = [event.args] if event.fields.get("tool_name") in ("CronCreate", "ScheduleWakeup") else []
        for timer in (*timers, *(event.fields.get("session_crons") or ())):
            if isinstance(timer, dict) and isinstance(prompt := timer.get("prompt"), str):
                yield prompt

    def switches_hooks_off(self, settings: Json) -> bool | None:
        return None if (off := settings.get("disableAllHooks")) is None else bool(off)

    def can_ask(self, event: HookInput) -> bool:
        return event.name == "PreToolUse" and event.text("permission_mode") in ("default", "acceptEdits", "plan")

    def may_skip_prompt(self, event: HookInput) -> bool:
        """No plan speaks of leaving plan mode or the sandbox, so those stay with the user."""
        unsandboxed = isinstance(event.args, dict) and event.args.get("dangerouslyDisableSandbox")
        return event.text("permission_mode") != "plan" and not unsandboxed

    def result(self, event: HookInput) -> Ended:
        if event.name == "PostToolUseFailure":
            return Ended(event.call_id, ok=False, ran=True)
        response, args = event.fields.get("tool_response"), event.args
        unsure = (
            event.text("tool_name") == "Monitor"
            or (isinstance(args, dict) and args.get("run_in_background"))
            or (isinstance(response, dict) and any(response.get(name) for name in _NOT_SUCCESS))
        )
        return Ended(event.call_id, ok=None if unsure else True, ran=True)

    def read_line(self, line: Json) -> Iterator[Used | Ended]:
        if line["type"] == "assistant":
            message = line["message"]
            fresh, written, cached, output = (int(message["usage"].get(name) or 0) for name in _TOKENS)
            yield Used(message["id"], message["model"], fresh + written + cached + output, output, cached)
        elif line["type"] == "user" and isinstance(parts := line["message"]["content"], list):
            for part in parts:
                if part["type"] == "tool_result":
                    failed = bool(part.get("is_error"))
                    declined = failed and str(part["content"]).startswith(_DECLINED)
                    yield Ended(part["tool_use_id"], ran=None if failed else True, declined=declined)

    def transcripts(self, event: HookInput) -> list[Path]:
        paths = super().transcripts(event)
        if event.agent and not event.text("agent_transcript_path"):  # a sub-agent's calls name the main transcript
            return [path.with_suffix("") / "subagents" / f"agent-{event.agent}.jsonl" for path in paths]
        return paths

    def parent(self, event: HookInput) -> str | None:
        with contextlib.suppress(OSError, ValueError, LookupError, AttributeError):
            noted = json.loads(self.transcripts(event)[0].with_suffix(".meta.json").read_bytes())
            return str(noted.get("parentAgentId", ""))
        return None

    def starts_agent(self, tool: str) -> bool:
        return tool in ("Agent", "Task", "Skill", "Workflow")
