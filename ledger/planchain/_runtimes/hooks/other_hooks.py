"""Other programs' hooks. A runtime takes new arguments from one hook only, so any of these could replace ours."""

import json
import os
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._files import exists

from .runtime import Runtime
from .settings import Settings, all_settings_files, settings_files


def other_hook(runtime: Runtime, tool: str, folders: Collection[str]) -> str | None:
    """Where one is set that may hear a call of the tool. A file that cannot be read may hold one."""
    files = all_settings_files(runtime.name, folders)
    place = home = settings_files(runtime.name, "user")[0].parent
    try:
        if runtime.name == "claude-code":
            files += _plugins(home, files)
        elif runtime.name == "gemini":
            files += (file for top in (home, *(Path(it, ".gemini") for it in folders)) for file in _extensions(top))
        elif trusted := next(_trusted_elsewhere(home, files), None):
            return trusted
        for place in files:
            if Settings(place, runtime.name).has_other_hooks(runtime.gating_event, tool):
                return str(place)
    except (PlanchainError, OSError, ValueError, LookupError, TypeError, AttributeError):
        return str(place)
    return None


def _plugins(home: Path, files: list[Path]) -> list[Path]:
    switches = (Settings(file, "claude-code").fields.get("enabledPlugins") or {} for file in files)
    enabled = {name for listed in switches for name, on in listed.items() if on}
    if not enabled or not exists(index := home / "plugins/installed_plugins.json"):
        return []
    installed = json.loads(index.read_bytes())["plugins"]
    folders = (copy["installPath"] for name in enabled for copy in installed.get(name, ()))
    return [Path(folder, "hooks/hooks.json") for folder in folders]


def _extensions(top: Path) -> Iterator[Path]:
    for folder in top.glob("extensions/*/"):
        if exists(origin := folder / ".gemini-extension-install.json"):
            about = json.loads(origin.read_bytes())
            folder = Path(about["source"]) if about.get("type") == "link" else folder
        yield folder / "hooks/hooks.json"


def _trusted_elsewhere(home: Path, files: list[Path]) -> Iterator[str]:
    """Codex runs a hook only if it is trusted or an administrator's, be it from a plugin, a flag or a TOML file."""
    for managed in Path("/etc/codex").glob("*.toml"):
        if "PreToolUse" in tomllib.loads(managed.read_text()).get("hooks", {}):
            yield str(managed)
    if not exists(config := home / "config.toml"):
        return
    read, layers = {os.path.realpath(file) for file in files}, {os.path.realpath(file.parent) for file in files}
    for key, state in tomllib.loads(config.read_text(encoding="utf-8-sig")).get("hooks", {}).get("state", {}).items():
        source, found, _ = key.rpartition(":pre_tool_use:")
        folder = os.path.dirname(real := os.path.realpath(source))
        of_another_project = os.path.basename(os.path.dirname(source)) == ".codex" and folder not in layers
        if found and state.get("enabled", True) and real not in read and not of_another_project:
            yield source
