"""`planchain install` and `uninstall`."""

import contextlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from planchain._api.scratch import scratch_run
from planchain._errors import PlanchainError, Refused
from planchain._home import default_location
from planchain._plans import load_root
from planchain._runtimes.delegates import INHERIT

from . import resident
from .client import delegate_plans
from .codex_trust import codex_config
from .respond import RUNTIMES, check_delegates
from .settings import Settings, handlers, hook_command, settings_file

_UNSEEN = {
    "claude-code": "Claude Code runs no hook for files that you mention with @, or at all under --bare",
    "codex": "Codex runs no hook for write_stdin, which types into a running program, or for its hosted web search",
    "gemini": "Gemini CLI runs no hook for files that you mention with @, and no project hook in an untrusted folder",
}


class Change(NamedTuple):
    file: Path
    changed: bool
    warnings: list[str]
    inactive: str | None = None  # why the runtime will not run the hooks, and what to do about it


def install(
    runtime: str,
    scope: str,
    plan: str,
    *,
    ledger: str | None,
    delegates: list[str],
    auto_allow: bool,
    trust_project: bool,
) -> Change:
    if auto_allow and runtime != "claude-code":
        raise PlanchainError("only Claude Code lets a hook answer its prompts, so --auto-allow is for it alone")
    if trust_project and (runtime, scope) != ("codex", "project"):
        raise PlanchainError("--trust-project is for Codex's project scope alone")
    flags = ["--plan", plan := _existing(plan)]
    # The runtime may be started without this shell's variables, and `planchain approve` must find the same ledger.
    if location := ledger or _local_home():
        flags += ["--ledger", location if "://" in location else os.path.abspath(os.path.expanduser(location))]
    if scope != "user":  # the plan's paths start here, even when the runtime is started in a folder below
        flags += ["--workspace", os.getcwd()]
    try:
        narrower = {
            role: path if path == INHERIT else _existing(path) for role, path in delegate_plans(delegates).items()
        }
    except ValueError as error:
        raise PlanchainError(str(error)) from None
    _try_plans(runtime, plan, narrower)
    flags += [word for role, path in narrower.items() for word in ("--delegate", f"{role}={path}")]
    flags += ["--auto-allow"] if auto_allow else []

    settings = Settings(settings_file(runtime, scope), runtime)
    wanted, warnings = handlers(RUNTIMES[runtime], hook_command(runtime, flags)), list(_warnings(runtime, scope, plan))
    if runtime != "codex":
        return Change(settings.path, settings.put(wanted), warnings, _switched_off(runtime))
    if (program := shutil.which("codex")) is None:
        warnings.append("codex is not on the PATH. It will SKIP these hooks until you run this again where it is")
        return Change(settings.path, settings.put(wanted), warnings)
    with codex_config(program, settings.path) as config:
        if trust_project:
            config.trust_project()
        before = config.hooks()
        changed = settings.put(wanted)
        config.trust_ours(before)
        if config.will_run_ours():
            return Change(settings.path, changed, warnings)
    cause = "check that its config.toml does not switch hooks off"
    if scope == "project" and not trust_project:
        cause = "it must trust this project first. Run this again with --trust-project, or use --scope user"
    return Change(settings.path, changed, warnings, f"Codex will skip these hooks: {cause}")


def uninstall(runtime: str, scope: str) -> Change:
    settings = Settings(settings_file(runtime, scope), runtime)
    if runtime == "codex" and settings.fields and (program := shutil.which("codex")):
        with codex_config(program, settings.path) as config:
            before = config.hooks()
            changed = settings.put({})
            config.trust_ours(before)
    else:
        changed = settings.put({})
    resident.stop(default_location())
    return Change(settings.path, changed, [])


def _try_plans(runtime: str, plan: str, delegates: dict[str, str]) -> None:
    """A mistake would block every call of the agent that the plan is for."""
    check_delegates(RUNTIMES[runtime], delegates)
    root = load_root(plan, int(time.time() * 1000), use=runtime)
    if not delegates:
        return
    with scratch_run(root) as run:
        for number, path in enumerate(path for path in delegates.values() if path != INHERIT):
            try:
                run.delegate(str(number), path)
            except Refused as error:
                raise PlanchainError(f"{path} cannot be a sub-agent's plan. {error}") from None


def _existing(plan: str) -> str:
    path = os.path.abspath(os.path.expanduser(plan))
    if not os.path.isfile(path):
        raise PlanchainError(f"there is no plan file {path}; write one with `planchain init --template coding`")
    return path


def _local_home() -> str | None:
    """A URL may hold a password, which does not belong in a settings file unless the user puts it there."""
    home = os.environ.get("PLANCHAIN_HOME")
    return home if home and "://" not in home else None


def _warnings(runtime: str, scope: str, plan: str) -> Iterator[str]:
    yield _UNSEEN[runtime]
    if scope != "user" and Path(__file__).resolve().is_relative_to(Path.cwd()):
        yield "Planchain is installed inside this project, where the agent may edit it; install it elsewhere"
    for other, settings in _readable_settings(runtime):
        if settings.path != settings_file(runtime, scope) and settings.runs_plan(plan):
            yield (
                f"{settings.path} has hooks for the same plan, so a call may be charged and asked about twice; "
                f"run `planchain uninstall {runtime} --scope {other}`"
            )


def _readable_settings(runtime: str) -> Iterator[tuple[str, Settings]]:
    """By scope, the most specific first."""
    for scope in ("local", "project", "user") if runtime == "claude-code" else ("project", "user"):
        with contextlib.suppress(PlanchainError, OSError):  # not the file that we were asked to change
            yield scope, Settings(settings_file(runtime, scope), runtime)


def _switched_off(runtime: str) -> str | None:
    """The most specific file that says anything decides."""
    for _, settings in _readable_settings(runtime):
        config = settings.fields.get("hooksConfig")
        if isinstance(config, dict) and "enabled" in config:
            return (
                None if config["enabled"] else f"no hook runs until you remove hooksConfig.enabled from {settings.path}"
            )
        if (off := settings.fields.get("disableAllHooks")) is not None:
            return f"no hook runs until you remove disableAllHooks from {settings.path}" if off else None
    return None
