"""A runtime's own sandbox, from which our launcher cannot reach ours. Only Codex can be told to let just it out."""

import contextlib
import json
from collections.abc import Collection
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._sandbox import tickets

from .exchange import short_digest
from .settings import Settings, all_settings_files, settings_files

HOW_TO_LEAVE = {
    "claude-code": "switch it off with /sandbox",
    "codex": "run `planchain install codex`, which lets only Planchain's launcher out of it",
    "gemini": "set security.toolSandboxing to false",
}
_SWITCHES = {"claude-code": ("sandbox", "enabled"), "gemini": ("security", "toolSandboxing")}


def kept_inside(runtime: str, folders: Collection[str]) -> str | None:
    """Says what to switch off, if the settings turn it on."""
    if runtime in _SWITCHES and _setting(runtime, folders, *_SWITCHES[runtime]):
        return f"Planchain's sandbox cannot be reached from the agent's own: {HOW_TO_LEAVE[runtime]}."
    return None


def codex_rule(ledger: str) -> str:
    """Codex runs a command that a rule allows outside its sandbox."""
    rule = f'prefix_rule(pattern={json.dumps(tickets.launcher(ledger), ensure_ascii=False)}, decision="allow")'
    return f"# Planchain's launcher, which runs one judged line in Planchain's sandbox.\n{rule}\n"


def codex_rule_file(project: str | None) -> Path:
    return settings_files("codex", "user")[0].parent / f"rules/planchain-{short_digest(project or '')}.rules"


def _setting(runtime: str, folders: Collection[str], group: str, name: str) -> object:
    for file in all_settings_files(runtime, folders):
        with contextlib.suppress(PlanchainError, OSError, LookupError, TypeError):
            return Settings(file, runtime).fields[group][name]
    return None
