"""Adding our hooks to a runtime's settings and taking them out again, with everything else left as it was."""

import json
import os
import re
import shlex
import stat
import sys
from pathlib import Path
from typing import Any

from planchain._errors import PlanchainError
from planchain._files import exists, write_whole
from planchain._runtimes.gate import read_arguments
from planchain_schemas.errors import Malformed

from .exchange import DEADLINE_SECONDS
from .runtime import Json, Runtime

_TIMEOUT_SECONDS = DEADLINE_SECONDS + 10
_FILES = {  # the folder, the variable that moves the user's one, and the file
    "claude-code": (".claude", "CLAUDE_CONFIG_DIR", "settings.json"),
    "codex": (".codex", "CODEX_HOME", "hooks.json"),
    "gemini": (".gemini", None, "settings.json"),
}


def settings_file(runtime: str, scope: str) -> Path:
    folder, variable, name = _FILES[runtime]
    if scope == "local":
        if runtime != "claude-code":
            raise PlanchainError("only Claude Code has local settings; use --scope project or --scope user")
        name = "settings.local.json"
    if scope != "user":
        return Path.cwd() / folder / name
    if variable and (moved := os.environ.get(variable)):
        return Path(moved).absolute() / name
    return Path((runtime == "gemini" and os.environ.get("GEMINI_CLI_HOME")) or Path.home()) / folder / name


def hook_command(runtime: str, flags: list[str]) -> str:
    """Without -P, a `json.py` that the agent wrote in its workspace would be imported by the hook."""
    return shlex.join([sys.executable, "-P", "-m", "planchain", "hook", runtime, *flags])


def is_ours(command: object, runtime: str) -> bool:
    return isinstance(command, str) and re.search(rf"(^|[ /])planchain'? hook {runtime}( |$)", command) is not None


def handlers(runtime: Runtime, command: str) -> dict[str, Json]:
    """One for each event. That which gates a call also blocks it when the hook cannot be started."""
    gemini = runtime.name == "gemini"
    plain = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS * (1000 if gemini else 1)}
    # A runtime that does not know `onFailure` still blocks on status 2.
    gating = plain | {"command": f"{command} || exit 2"} | ({} if gemini else {"onFailure": "block"})
    return {event: gating if kind == "call" else plain for event, kind in runtime.events.items()}


class Settings:
    def __init__(self, path: Path, runtime: str) -> None:
        self.path, self._runtime = path, runtime
        try:
            self._text = path.read_text(encoding="utf-8-sig") if exists(path) else ""
        except UnicodeError:
            raise PlanchainError(f"{path} is left as it was: it is not UTF-8 text") from None
        fields = read_arguments(self._text)
        if isinstance(fields, Malformed):
            cause = str(fields).replace("the arguments are", "it is").replace("the arguments", "it")
            raise PlanchainError(f"{path} is left as it was: {cause}. It must be plain JSON, with no comments")
        self.fields = fields
        hooks = fields.get("hooks", {})
        if not isinstance(hooks, dict):
            raise PlanchainError(f"{path} is left as it was: its `hooks` is not an object")
        self._hooks: dict[str, Any] = hooks

    def runs_plan(self, plan: str) -> bool:
        words = shlex.join(["hook", self._runtime, "--plan", plan])
        return re.search(f'{re.escape(json.dumps(words)[1:-1])}[ "]', json.dumps(self._hooks)) is not None

    def put(self, wanted: dict[str, Json]) -> bool:
        """Make ours exactly these, each in its old place if it has one. False if they already were."""
        before = json.dumps(self._hooks)
        for event in dict.fromkeys((*self._hooks, *wanted)):
            groups = self._hooks.get(event, [])
            if not isinstance(groups, list):
                if event in wanted:
                    raise PlanchainError(f"{self.path} is left as it was: its `hooks.{event}` is not a list")
                continue
            merged = self._merged(groups, wanted.get(event))
            if merged:
                self._hooks[event] = merged
            elif groups:
                del self._hooks[event]
        if json.dumps(self._hooks) == before:
            return False
        self.fields["hooks"] = self._hooks
        if not self._hooks:
            del self.fields["hooks"]
        self._save()
        return True

    def _merged(self, groups: list[Any], handler: Json | None) -> list[Any]:
        merged, fresh = [], [{"hooks": [handler]}] if handler else []
        for group in groups:
            listed = group["hooks"] if isinstance(group, dict) and isinstance(group.get("hooks"), list) else []
            theirs = [
                item for item in listed if not (isinstance(item, dict) and is_ours(item.get("command"), self._runtime))
            ]
            if theirs == listed:
                merged.append(group)
            elif theirs:
                merged.append(group | {"hooks": theirs})
            else:
                merged, fresh = merged + fresh, []
        return merged + fresh

    def _save(self) -> None:
        real = self.path.resolve()  # people link their settings from a dotfiles folder
        if not self.fields and not self.path.is_symlink():
            real.unlink()
            return
        real.parent.mkdir(parents=True, exist_ok=True)
        mode = stat.S_IMODE(real.stat().st_mode) if exists(real) else 0o644
        indent = found[1] if (found := re.search(r'^([ \t]+)"', self._text, re.MULTILINE)) else 2
        text = json.dumps(self.fields, indent=indent, ensure_ascii=False) + "\n"
        write_whole(real, [text.encode(errors="backslashreplace")])
        real.chmod(mode)
