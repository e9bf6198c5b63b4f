"""Codex. It runs the tool when a hook answers `ask`, so a question never uses its prompt."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import ClassVar

from .runtime import Ended, HookInput, Json, Kind, Runtime, Speech, Used

_STILL_RUNNING = "\nProcess running with session ID "
_TAKES_REWRITES = (0, 177)
_ACCEPTED_PLAN = "A previous agent produced the plan below"  # with a cleared context


class Codex(Runtime):
    name, title = "codex", "Codex"
    events: ClassVar[Mapping[str, Kind]] = {
        "SessionStart": "start",
        "UserPromptSubmit": "turn",
        "PreToolUse": "call",
        "PostToolUse": "result",
        "SubagentStart": "spawn",
        "SubagentStop": "stop",
        "Stop": "stop",
    }
    new_conversation = "/new, or /fork to keep the history"

    def speech(self, event: HookInput) -> Speech | None:
        if event.kind != "turn":
            return None
        prompt = event.text("prompt") or ""
        return Speech(None if prompt == "Implement the plan." or prompt.startswith(_ACCEPTED_PLAN) else prompt)

    def rewritten(self, event: HookInput, output: Json, args: Json, note: str) -> Json:
        """It takes new arguments only beside `allow`, which skips none of its approvals."""
        return super().rewritten(event, {"hookSpecificOutput": {"permissionDecision": "allow"}}, args, note)

    def doubt(self, event: HookInput) -> str | None:
        remote = event.fields.get("tool_target_is_remote")
        return "its files are on another machine, where the hook cannot see them" if remote else None

    def result(self, event: HookInput) -> Ended | None:
        if event.text("tool_name") == "Bash":  # only the transcript has the exit status, and only after this event
            return None if any(path.is_file() for path in self.transcripts(event)) else Ended(event.call_id)
        response = event.fields.get("tool_response")
        return Ended(event.call_id, ok=not (isinstance(response, dict) and response.get("isError")))

    def read_line(self, line: Json) -> Iterator[Used | Ended]:
        payload = line["payload"]
        if line["type"] == "token_usage_record":
            yield Used(payload["response_id"], payload.get("model"), payload["usage"]["total_tokens"])
        elif payload["type"] == "item_completed":
            item = payload["item"]
            succeeded = item["status"] == "completed" and item.get("exit_code", 0) == 0
            yield Ended(item["id"], ok=succeeded)
        elif payload["type"].endswith("call_output"):
            header = str(payload["output"]).partition("\nOutput:")[0]
            if _STILL_RUNNING not in header:
                yield Ended(payload["call_id"])

    def too_old(self, event: HookInput) -> str | None:
        version = re.match(r"(\d+)\.(\d+)", str(self._about(event).get("cli_version")))
        if version and (int(version[1]), int(version[2])) < _TAKES_REWRITES:
            return f"Codex {version[0]} is not known to run a line as a hook rewrites it. Upgrade Codex."
        return None

    def parent(self, event: HookInput) -> str | None:
        parent = self._about(event).get("parent_thread_id")
        return None if parent is None else str(parent)

    def _about(self, event: HookInput) -> Json:
        """What the transcript's first line says of the thread."""
        with (
            contextlib.suppress(OSError, ValueError, LookupError, TypeError),
            self.transcripts(event)[0].open("rb") as file,
        ):
            return dict(json.loads(file.readline())["payload"])
        return {}

    def starts_agent(self, tool: str) -> bool:
        return tool.endswith("spawn_agent")  # some have their namespace in front
