"""What every root plan denies, so that an agent cannot switch its own limits off."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from planchain_schemas.effects import PathEffect
from planchain_schemas.scope import PathRule, Rule, Scope, ShellRule
from planchain_verifier.kinds import RuleSet
from planchain_verifier.patterns import escape_glob

# All but those that only print. A test holds every command and option of the CLI against these.
_CHANGING_COMMANDS = (
    "{accept,approve,authorize,backup,clear-memory,close,console,delegate,doctor,erase,exec,expand,export,finish,grant,"
    "hear,hook,init,install,issue,keys,mcp,migrate,prove,refine,reject,request,restore,revoke,serve,sign,spend,start,"
    "task,token,uninstall,withdraw,witness}"
)
_CHANGING_USES = ((_CHANGING_COMMANDS,), ("{learn,pending,report,verify}", "{-o,--html,--output,--save,--state}*"))
_CLAUDE, _CODEX = "{settings.json,settings.local.json,plugins/**}", "{hooks.json,config.toml}"
_HOOK_SETTINGS = (
    f"/**/.claude/{_CLAUDE}",
    f"/**/.codex/{_CODEX}",
    "/**/.gemini/{settings.json,extensions/**}",
    "/**/.{claude,codex,gemini}",  # a symlink made here would bring settings from a folder that is not protected
    "/etc/{claude-code,codex,gemini-cli}/**",
    "/Library/Application Support/{ClaudeCode,GeminiCli}/**",
)
_SETTINGS_FILES = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".gemini/settings.json",
)


def protected_rules(
    folder: Path, workspace: Path, plan_file: Path | None, more: Iterable[str | Rule] = ()
) -> tuple[Rule, ...]:
    """`more` has further rules, and globs of files that must not be written."""
    # A workspace inside the ledger's folder would otherwise be closed altogether.
    ledger = escape_glob(str(folder)) + ("/{ledger.*,keys/**,hooks/**}" if workspace.is_relative_to(folder) else "/**")
    rules: list[Rule] = [_path("read", ledger), _path("write", ledger)]
    listed = dict.fromkeys((*_HOOK_SETTINGS, *_own_files(workspace, plan_file), *more))
    rules += (_path("write", item) if isinstance(item, str) else item for item in listed)
    rules += (ShellRule(kind="shell", words=("planchain", *words)) for words in _CHANGING_USES)
    return tuple(rules)


def git_settings(scope: Scope, workspace: Path) -> Iterator[str]:
    """The sandbox keeps these from commands. Unless the plan itself restricts them, no other tool may write them."""
    top = next((folder for folder in (workspace, *workspace.parents) if (folder / ".git").is_dir()), None)
    if top is None:
        return
    restricted = RuleSet([rule for rule in (*scope.deny, *scope.ask) if rule.kind == "write"], str(workspace))
    for glob, example in (("config", "config"), ("hooks/**", "hooks/pre-commit")):
        if not restricted.loose(PathEffect(kind="write", path=f"{top}/.git/{example}")):
            yield f"{escape_glob(str(top))}/.git/{glob}"


def own_installation(workspace: str | Path) -> Iterator[str]:
    """Planchain may be installed in the project's own environment, all of which decides what runs outside."""
    for prefix in dict.fromkeys(map(os.path.realpath, (sys.prefix, sys.base_prefix))):
        if Path(os.path.realpath(workspace)) in Path(prefix).parents:
            yield f"{escape_glob(prefix)}/**"


def file_globs(path: str | Path) -> list[str]:
    names = map(os.fsencode, (os.path.abspath(path), os.path.realpath(path)))  # as UTF-8, whatever the locale
    return [escape_glob(name.decode(errors="replace")) for name in names]


def _own_files(workspace: Path, plan_file: Path | None) -> Iterator[str]:
    if plan_file is not None:
        yield from file_globs(plan_file)
    for variable, files in (("CLAUDE_CONFIG_DIR", _CLAUDE), ("CODEX_HOME", _CODEX)):
        if moved := os.environ.get(variable):
            yield f"{escape_glob(os.path.realpath(moved))}/{files}"
    # People keep their settings in a dotfiles folder and link to them.
    for base in (workspace, Path.home()):
        for name in _SETTINGS_FILES:
            if (real := os.path.realpath(base / name)) != str(base / name):
                yield escape_glob(real)


def _path(kind: Literal["read", "write"], glob: str) -> PathRule:
    return PathRule(kind=kind, glob=glob)
