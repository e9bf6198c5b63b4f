"""Gemini CLI. Its events name no call, sub-agent or approval mode, so a question never uses its prompt."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, Literal

from .runtime import Ended, HookInput, Json, Kind, Runtime, Speech, Used

# The shell tool appends such lines to the output. A command can print them too, but cannot keep them out.
_FAILED = re.compile(r"^(Exit Code|Signal): ", re.MULTILINE)
_FINISHED = re.compile(r"\A(<untrusted_context>\n)?Output: ")
_REWRITTEN = re.compile(r"\A@|\Afile://|%[0-9A-Fa-f]{2}")
# It puts what hooks said before the prompt, and the files that were mentioned with `@` after it.
_ADDED = re.compile(r"\A<hook_context>.*?</hook_context>\s*|\n?--- Content from referenced files ---.*", re.DOTALL)
_MACHINE_WRITTEN = ("Background execution update:", "System: ")
# With nobody to ask, it approves the plan itself and switches to YOLO mode.
_ACCEPTED_PLAN = re.compile(r"(<untrusted_context>\n)?Plan approved\. Switching to (Default|Auto-Edit) mode")


class Gemini(Runtime):
    name, title = "gemini", "Gemini CLI"
    events: ClassVar[Mapping[str, Kind]] = {
        "SessionStart": "start",
        "BeforeAgent": "turn",
        "BeforeTool": "call",
        "AfterTool": "result",
        "PreCompress": "compaction",
        "AfterAgent": "stop",
        "SessionEnd": "end",
    }
    new_conversation, shell_tool = "/clear", "run_shell_command"
    gating_event, hooks_switch = "BeforeTool", "hooksConfig.enabled"
    names_agents = notes_before_call = False

    def event(self, fields: Json) -> HookInput:
        """With `rg`, a search that finds few lines is repeated with more `context`, and reported so."""
        event = super().event(fields)
        return replace(event, unsteady="context") if fields.get("tool_name") == "grep_search" else event

    def speech(self, event: HookInput) -> Speech | None:
        if event.kind == "result" and event.text("tool_name") == "exit_plan_mode":
            response = event.fields.get("tool_response")
            accepted = isinstance(response, dict) and _ACCEPTED_PLAN.match(str(response.get("llmContent")))
            return Speech(None) if accepted else None
        words = _ADDED.sub("", event.text("prompt") or "") if event.kind == "turn" else ""
        return Speech(words) if words.strip() and not words.startswith(_MACHINE_WRITTEN) else None

    def verdict(self, event: HookInput, verdict: Literal["allow", "ask", "deny"], reason: str) -> Json:
        return {"decision": verdict, "reason": reason}

    def verdict_in(self, output: Json) -> tuple[str | None, str]:
        return output.get("decision"), output.get("reason", "")

    def switches_hooks_off(self, settings: Json) -> bool | None:
        config = settings.get("hooksConfig")
        return not config["enabled"] if isinstance(config, dict) and "enabled" in config else None

    def rewritten(self, event: HookInput, output: Json, args: Json, note: str) -> Json:
        return {"hookSpecificOutput": {"hookEventName": event.name, "tool_input": args}}

    def unstated_folder(self, event: HookInput) -> tuple[str, object] | None:
        """With none, these cover every included directory, and no event says which those are."""
        if not isinstance(args := event.args, dict):
            return None
        tool, globs = event.text("tool_name"), args.get("include")
        if tool == "read_many_files" and isinstance(globs, list) and all(isinstance(it, str) for it in globs):
            here = [os.path.join(event.required("cwd"), glob) for glob in globs]
            return ("include", here) if here != globs else None
        return ("dir_path", ".") if tool in ("grep_search", "glob") and not args.get("dir_path") else None

    def doubt(self, event: HookInput) -> str | None:
        """Its file tools guess at what a path was meant to be, after the hook has seen it."""
        if not isinstance(args := event.args, dict) or event.required("tool_name").startswith("mcp_"):
            return None
        paths = [path for name in ("file_path", "dir_path") if isinstance(path := args.get(name), str)]
        if any(map(_REWRITTEN.search, paths)):
            return "Gemini CLI rewrites a path with a leading `@`, `file://` or a %-escape; give a plain absolute one"
        if event.text("tool_name") == "replace" and args.get("old_string"):
            missing = (path for path in paths if not os.path.exists(os.path.join(event.text("cwd") or ".", path)))
            if not all(map(os.path.isabs, missing)):
                return "there is no such file, and Gemini CLI would look for one elsewhere; give its absolute path"
        return None

    def result(self, event: HookInput) -> Ended:
        response = event.fields.get("tool_response")
        if not isinstance(response, dict):
            return Ended(event.call_id)
        if response.get("error") or event.text("tool_name") != "run_shell_command":
            return Ended(event.call_id, ok=not response.get("error"))
        output = str(response.get("llmContent"))
        if not _FINISHED.match(output) or (isinstance(event.args, dict) and event.args.get("is_background")):
            return Ended(event.call_id)
        return Ended(event.call_id, ok=not _FAILED.search(output))

    def read_line(self, line: Json) -> Iterator[Used]:
        yield Used(line["id"], line["model"], line["tokens"]["total"])

    def transcripts(self, event: HookInput) -> list[Path]:
        """Sub-agents count as the main agent, so their transcripts are its own too."""
        paths, session = super().transcripts(event), event.required("session_id")
        return [*paths, *(child for path in paths for child in sorted((path.parent / session).glob("*.jsonl")))]
