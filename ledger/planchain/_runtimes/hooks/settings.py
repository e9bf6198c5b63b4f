"""Adding our hooks to a runtime's settings and taking them out again, with everything else left as it was."""

import itertools
import json
import os
import re
import shlex
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from planchain import _relay
from planchain._errors import PlanchainError
from planchain._files import exists, write_whole
from planchain._home import hooks_folder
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
_MAC = "/Library/Application Support"
_MANAGED = {
    "claude-code": [(top, "**/*.json") for top in ("/etc/claude-code", f"{_MAC}/ClaudeCode")],
    "codex": [("/etc/codex", "hooks.json")],
    "gemini": [(top, "*.json") for top in ("/etc/gemini-cli", f"{_MAC}/GeminiCli")],
}
_GEMINI_MANAGED = ("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH")

# Run as a script, the relay would be compiled for every hook, and a missing one would block in every project.
_START_RELAY = """import sys; sys.path += sys.argv[1:2]
try: import _relay
except ImportError: sys.exit("Planchain has moved or is gone. Install its hooks again: planchain install")
_relay.main()"""
# Runs the hook. If that cannot even start, only what happens in the project, which is $0, is blocked.
_IN_PROJECT = (
    '"$@" || case "$? {start}$(pwd -P)/ '
    '$(command -p git rev-parse --path-format=absolute --git-common-dir 2>/dev/null)/" in '
    '"2 "*) exit 2;; *" $0/"*) exit {status};; esac'
)


def settings_files(runtime: str, scope: str) -> list[Path]:
    """The first is the one to name. The `folder` scope lies with the user's settings, where git cannot remove it."""
    folder, variable, name = _FILES[runtime]
    if scope == "local":
        if runtime != "claude-code":
            raise PlanchainError("only Claude Code has local settings; leave --scope out")
        name = "settings.local.json"
    if scope in ("project", "local"):
        return [Path.cwd() / folder / name]
    if runtime == "gemini":  # in a folder that it does not trust, it runs only the hooks of extensions
        home = Path(os.environ.get("GEMINI_CLI_HOME") or Path.home()) / folder
        return [home / name, home / "extensions/planchain/hooks/hooks.json"]
    return [Path(os.environ.get(variable or "") or Path.home() / folder).absolute() / name]


def all_settings_files(runtime: str, folders: Iterable[str]) -> list[Path]:
    """Those that may hold in these folders, the strongest first."""
    folder, _, name = _FILES[runtime]
    names = ("settings.local.json", name) if runtime == "claude-code" else (name,)
    tops = sorted({*map(Path, folders)}, reverse=True)
    if runtime == "codex":  # it reads each folder from the repository's top down
        tops = list(dict.fromkeys(above for top in tops for above in (top, *top.parents)))
    managed = [file for place, pattern in _MANAGED[runtime] for file in Path(place).glob(pattern)]
    if runtime == "gemini":
        managed += (Path(path) for variable in _GEMINI_MANAGED if (path := os.environ.get(variable)))
    projects = [top / folder / file for top in tops for file in names]
    return list(dict.fromkeys((*managed, *projects, settings_files(runtime, "user")[0])))


def project_of(scope: str) -> str | None:
    return os.getcwd() if scope == "folder" else None


def hook_command(runtime: str, flags: list[str], ledger: str) -> str:
    """With -P and -E, a `json.py` that the agent wrote in its workspace cannot be imported by the hook."""
    isolation = ["-P"] if os.environ.get("PYTHONPATH") else ["-P", "-E"]  # it may be how Planchain is found
    relay = ["-S", "-c", _START_RELAY, os.path.dirname(_relay.__file__), str(hooks_folder(ledger))]
    return shlex.join([sys.executable, *isolation, *relay, "planchain", "hook", runtime, *flags])


def needed_files(command: str) -> list[str]:
    """The program that a hook's command starts, and the relay if it has one."""
    words = shlex.split(command)
    program, *rest = words[4:] if words[:2] == ["/bin/sh", "-c"] and len(words) > 4 else words
    package = dict(itertools.pairwise(rest)).get(_START_RELAY)
    return [program, *([f"{package}/_relay.py"] if package else [])]


def hook_words(command: object, runtime: str) -> list[str] | None:
    """What follows `planchain hook`, if the command is one of ours."""
    found = isinstance(command, str) and re.search(rf"(?:^|[ /])planchain'? hook ({runtime}(?: .*|$))", command, re.S)
    try:
        return list(itertools.takewhile("||".__ne__, shlex.split(found[1]))) if found else None
    except ValueError:  # it lies inside quotes of the user's own
        return [runtime]


def project_in(words: list[str]) -> str | None:
    return dict(itertools.pairwise(words)).get("--project")


def is_ours(command: object, runtime: str, project: str | None) -> bool:
    """One file holds the hooks of many projects, and those that are for no project in particular."""
    words = hook_words(command, runtime)
    return words is not None and project_in(words) == project


def handlers(runtime: Runtime, command: str, project: str | None = None) -> dict[str, Json]:
    """One for each event. That which gates a call also blocks it when the hook cannot be started."""
    gemini = runtime.name == "gemini"

    def handler(gating: bool) -> Json:
        # A runtime that does not know `onFailure` still blocks on status 2.
        line = f"{command} || exit 2" if gating else command
        if project is not None:
            start = "$CLAUDE_PROJECT_DIR/ " if runtime.name == "claude-code" else ""
            script = _IN_PROJECT.format(start=start, status=2 if gating else 1)
            line = f"{shlex.join(['/bin/sh', '-c', script, project])} {command}"
        fields = {"type": "command", "command": line, "timeout": _TIMEOUT_SECONDS * (1000 if gemini else 1)}
        if gemini:  # it shows a hook's name beside each message, or else the whole command
            return fields | {"name": "planchain"}
        return fields | ({"onFailure": "block"} if gating else {})

    return {event: handler(kind == "call") for event, kind in runtime.events.items()}


class Settings:
    def __init__(self, path: Path, runtime: str, project: str | None = None) -> None:
        self.path, self._runtime, self._project = path, runtime, project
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

    def commands(self, event: str) -> list[str]:
        """Every project's, and the user's own."""
        return [command for item in self.handlers(event) if isinstance(command := _command(item), str)]

    def handlers(self, event: str, tool: str | None = None) -> Iterator[object]:
        """With a tool, all but those whose matcher plainly names only others."""
        for group in groups if isinstance(groups := self._hooks.get(event), list) else ():
            matcher = str(group.get("matcher") or "") if isinstance(group, dict) else ""
            if not (tool and re.fullmatch(r"\w+(\|\w+)*", matcher)) or re.search(matcher, tool):
                yield from _listed(group)

    def has_other_hooks(self, event: str, tool: str) -> bool:
        return any(hook_words(_command(handler), self._runtime) is None for handler in self.handlers(event, tool))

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
            listed = _listed(group)
            theirs = [item for item in listed if not is_ours(_command(item), self._runtime, self._project)]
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


def _listed(group: object) -> list[Any]:
    return listed if isinstance(group, dict) and isinstance(listed := group.get("hooks"), list) else []


def _command(handler: object) -> object:
    return handler.get("command") if isinstance(handler, dict) else None
