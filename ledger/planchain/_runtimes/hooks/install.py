"""`planchain install` and `uninstall`."""

import os
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from planchain._api.scratch import scratch_run
from planchain._errors import PlanchainError, Refused
from planchain._home import default_location
from planchain._plans import RootPlan, load_root
from planchain._runtimes.gate import Gate

from . import resident
from .codex_trust import codex_config
from .invocation import delegate_plans
from .own_sandbox import codex_rule, codex_rule_file
from .plan_file import PlanFile, with_plan_files
from .respond import RUNTIMES, check_delegates
from .runtime import Json
from .settings import Settings, handlers, hook_command, project_of, settings_files
from .status import IN_THE_PROJECT, installed, sandbox_warnings, why_inactive
from .transcripts import TranscriptCosts

_UNSEEN = {
    "claude-code": "Claude Code runs no hook for files that you mention with @, or at all under --bare",
    "codex": "Codex runs no hook for write_stdin, which types into a running program, or for its hosted web search",
    "gemini": "Gemini CLI runs no hook for files that you mention with @",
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
    if trust_project and (runtime != "codex" or scope == "user"):
        raise PlanchainError("--trust-project is for Codex, and for one project")
    flags = ["--plan", plan := _existing(plan)]
    # The runtime may be started without this shell's variables, and `planchain approve` must find the same ledger.
    location = ledger or default_location()
    if "://" not in location:
        location = os.path.abspath(os.path.expanduser(location))
    if ledger or "://" not in location:  # a URL may hold a password, which only the user may put in a settings file
        flags += ["--ledger", location]
    if scope != "user":  # the plan's paths start here, even when the runtime is started in a folder below
        flags += ["--project" if scope == "folder" else "--workspace", os.getcwd()]
    try:
        roles = delegate_plans(delegates)
    except ValueError as error:
        raise PlanchainError(str(error)) from None
    narrower = {role: _existing(path) for role, path in with_plan_files(roles).items()}
    check_delegates(RUNTIMES[runtime], roles)
    root = _try_plans(runtime, plan, narrower)
    flags += [word for role, path in (roles | narrower).items() for word in ("--delegate", f"{role}={path}")]
    flags += ["--auto-allow"] if auto_allow else []

    wanted = handlers(RUNTIMES[runtime], hook_command(runtime, flags, location), project_of(scope))
    changed = _put(runtime, scope, wanted, trust_project=trust_project)
    for path, use in ((plan, runtime), *((path, None) for path in narrower.values())):
        if (file := PlanFile(path, location)).accepted is None or file.accepted.text != file.text:
            file.accept(use)
    if scope == "folder":
        changed |= _remove_from_project(runtime)
    warnings = [_UNSEEN[runtime], *([IN_THE_PROJECT] if scope in ("project", "local") else [])]
    if runtime == "codex":  # whatever the plan says now, since it may come to confine
        (rule := _rule_file(scope)).parent.mkdir(parents=True, exist_ok=True)
        rule.write_text(codex_rule(location), encoding="utf-8")
    warnings += sandbox_warnings(runtime, root, location, auto_allow=auto_allow)
    inactive = why_inactive(runtime, scope, project_of(scope), wanted[RUNTIMES[runtime].gating_event]["command"])
    return Change(settings_files(runtime, scope)[0], changed, warnings, inactive)


def uninstall(runtime: str, scope: str) -> Change:
    file, changed = settings_files(runtime, scope)[0], _put(runtime, scope, {})
    if scope == "folder" and _remove_from_project(runtime):
        file, changed = file if changed else settings_files(runtime, "project")[0], True
    if runtime == "codex":
        _rule_file(scope).unlink(missing_ok=True)
    resident.stop(default_location())
    return Change(file, changed, [])


def _remove_from_project(runtime: str) -> bool:
    """The project's own settings used to be the default. In the home folder they are the user's."""
    if settings_files(runtime, "project")[0] in settings_files(runtime, "user"):
        return False
    return any(scope == "project" for scope, _ in installed(runtime)) and _put(runtime, "project", {})


def _put(runtime: str, scope: str, wanted: dict[str, Json], *, trust_project: bool = False) -> bool:
    project = project_of(scope)
    settings, *extensions = (Settings(path, runtime, project) for path in settings_files(runtime, scope))
    if runtime != "codex" or not (wanted or settings.fields) or (program := shutil.which("codex")) is None:
        return any([settings.put(wanted), *(_put_in_extension(extension, wanted) for extension in extensions)])
    settings.path.parent.mkdir(parents=True, exist_ok=True)  # Codex does not start without its home
    with codex_config(program, settings.path) as config:
        if trust_project:
            config.trust_project()
        before = config.hooks()
        changed = settings.put(wanted)
        config.trust_ours(before, project)
    return changed


def _put_in_extension(hooks: Settings, wanted: dict[str, Json]) -> bool:
    changed, manifest = hooks.put(wanted), hooks.path.parents[1] / "gemini-extension.json"
    if hooks.fields:
        manifest.write_text('{"name": "planchain", "version": "1.0.0"}\n')
    elif changed:
        shutil.rmtree(manifest.parent)
    return changed


def _try_plans(runtime: str, plan: str, delegates: dict[str, str]) -> RootPlan:
    """A mistake would block every call of the agent that the plan is for."""
    root = load_root(plan, int(time.time() * 1000), use=runtime)
    with scratch_run(root) as run:
        Gate(run, runtime, costs=TranscriptCosts()).check_budget()
        for number, path in enumerate(delegates.values()):
            try:
                run.delegate(str(number), path)
            except Refused as error:
                raise PlanchainError(f"{path} cannot be a sub-agent's plan. {error}") from None
    return root


def _rule_file(scope: str) -> Path:
    return codex_rule_file(None if scope == "user" else os.getcwd())


def _existing(plan: str) -> str:
    path = os.path.abspath(os.path.expanduser(plan))
    if not os.path.isfile(path):
        raise PlanchainError(f"there is no plan file {path}; write one with `planchain init --template coding`")
    return path
