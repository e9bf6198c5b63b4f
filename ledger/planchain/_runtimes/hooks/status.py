"""`planchain status`: whether a coding agent that starts in this folder is guarded."""

import contextlib
import os
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from planchain._errors import PlanchainError
from planchain._home import default_location
from planchain._plans import RootPlan
from planchain._sandbox.availability import obstacle

from .codex_trust import codex_config
from .confining import setup_hindrance
from .exchange import Options
from .invocation import read_options
from .own_sandbox import HOW_TO_LEAVE, codex_rule, codex_rule_file
from .plan_file import PlanFile, plan_path
from .projects import is_in_project
from .respond import RUNTIMES
from .runs import accept_command
from .settings import Settings, hook_words, needed_files, project_in, settings_files

IN_THE_PROJECT = (
    "Hooks in a project's settings can be removed by a git command, and may not run in a subfolder or a worktree; "
    "install without --scope to avoid both"
)


@dataclass
class Guard:
    """One set of hooks that applies here."""

    scope: str
    plan: str
    inactive: str | None  # why the runtime will not run them, and what to do about it
    warnings: list[str] = field(default_factory=list)


def guards(runtime: str) -> Iterator[Guard]:
    for scope, command in installed(runtime):
        try:
            options = options_of(runtime, command)
        except ValueError as error:
            yield Guard(scope, "?", f"its command is not understood ({error}); run `planchain install {runtime}`")
            continue
        file = PlanFile(options.path(options.plan), options.ledger)
        inactive = why_inactive(runtime, scope, options.project, command) or _why_it_cannot_start(runtime, command)
        warnings = [*_plan_warnings(file, options), *([IN_THE_PROJECT] if scope in ("project", "local") else [])]
        yield Guard(scope, file.path, inactive, warnings)


def plan_files(path: str | None, ledger: str | None) -> list[PlanFile]:
    """Those that guard this folder, or the one named. Each has a copy that was accepted."""
    places = []
    for runtime in RUNTIMES:
        for _, command in installed(runtime):
            options = options_of(runtime, command)
            places += [(options.path(plan), options.ledger) for plan in (options.plan, *options.delegates.values())]
    if path is not None:
        places = [place for place in places if plan_path(place[0]) == plan_path(path)] or [(path, default_location())]
    unique = dict.fromkeys((plan_path(plan), ledger or its_ledger) for plan, its_ledger in places)
    files = [file for plan, location in unique if (file := PlanFile(plan, location)).accepted]
    if not files:
        what = f"{path} with this ledger" if path else "a plan in this folder"
        raise PlanchainError(f"no coding agent has used {what}; see `planchain status`")
    return files


def installed(runtime: str) -> Iterator[tuple[str, str]]:
    """The scope and the command of each of our hooks that gates calls here."""
    plugins: dict[str, object] = {}
    for scope, settings in _readable_settings(runtime):
        if isinstance(enabled := settings.fields.get("enabledPlugins"), dict):
            plugins = enabled | plugins
        for command in settings.commands(RUNTIMES[runtime].gating_event):
            if (words := hook_words(command, runtime)) is None:
                continue
            if (project := project_in(words)) is None:
                yield scope, command
            elif is_in_project(os.getcwd(), project):
                yield "folder", command
    if any(name.startswith("planchain@") and on for name, on in plugins.items()):
        yield "plugin", shlex.join(["planchain", "hook", runtime, "--plan", os.getenv("PLANCHAIN_PLAN") or "plan.yaml"])


def options_of(runtime: str, command: str) -> Options:
    return read_options(hook_words(command, runtime) or [], {})


def why_inactive(runtime: str, scope: str, project: str | None, command: str) -> str | None:
    for _, settings in _readable_settings(runtime):  # the most specific file that says anything decides
        if (off := RUNTIMES[runtime].switches_hooks_off(settings.fields)) is not None:
            if off:
                return f"no hook runs until you remove {RUNTIMES[runtime].hooks_switch} from {settings.path}"
            break
    for _, settings in _readable_settings(runtime):
        config = settings.fields.get("hooksConfig")
        if (
            isinstance(config, dict)
            and isinstance(names := config.get("disabled"), list)
            and (command in names or "planchain" in names)
        ):
            return f"they do not run until you remove them from hooksConfig.disabled in {settings.path}"
    if runtime != "codex":
        return None
    if (program := shutil.which("codex")) is None:
        return "Codex will skip these hooks until it trusts them: run `planchain install codex` with codex on the PATH"
    with codex_config(program, settings_files(runtime, scope)[0]) as codex:
        if codex.will_run_ours(project):
            return None
    if scope == "project":
        return "Codex will skip these hooks: it must trust this project. Install with --trust-project, or no --scope"
    return "Codex will skip these hooks: run `planchain install codex`, and check that no config.toml turns hooks off"


def sandbox_warnings(runtime: str, root: RootPlan, ledger: str, *, auto_allow: bool) -> Iterator[str]:
    """Why the plan's `confined` rules would not do their work here."""
    if not root.scope.confines:
        return
    # Claude Code's shell checks each rewrite, once a conversation has begun under the hooks.
    checked = runtime == "claude-code"
    if cause := obstacle() or setup_hindrance(RUNTIMES[runtime], {os.getcwd()}, has_shell_check=checked):
        yield f"No `confined` rule matches, so those commands ask or are refused. {str(cause).rstrip('.')}"
    elif runtime == "claude-code" and not auto_allow:
        yield "Claude Code's own rules ask about every confined command; install with --auto-allow to skip that"
    elif runtime == "codex":
        rules = codex_rule_file(None).parent.glob("planchain-*.rules")
        if all(file.read_text(encoding="utf-8") != codex_rule(ledger) for file in rules):
            yield f"Confined commands fail in Codex's own sandbox: {HOW_TO_LEAVE[runtime]}"


def _why_it_cannot_start(runtime: str, command: str) -> str | None:
    """The command is not run, since a project's settings can be anyone's."""
    program, *files = needed_files(command)
    missing = [file for file in files if not os.path.isfile(file)] if shutil.which(program) else [program]
    return f"{missing[0]} is missing, so every call is blocked; run `planchain install {runtime}`" if missing else None


def _plan_warnings(file: PlanFile, options: Options) -> Iterator[str]:
    try:
        accepted = file.in_force(options.runtime, options.workspace or options.base)
        if (root := file.load(accepted.text, options.runtime, time.time())).observe:
            yield "The plan has `mode: observe`, so calls are logged and not refused"
        yield from sandbox_warnings(options.runtime, root, options.ledger, auto_allow=options.auto_allow)
    except PlanchainError as error:
        yield f"Every call is blocked: {error}"
        return
    if file.text is None:
        yield "The file is missing. The plan that it held stays in force"
    elif file.text != accepted.text:
        yield f"The file differs from the plan in force. To accept it, run {accept_command(file.path, options.ledger)}"


def _readable_settings(runtime: str) -> Iterator[tuple[str, Settings]]:
    """By scope, the most specific first."""
    scopes = ("local", "project", "user") if runtime == "claude-code" else ("project", "user")
    for path, scope in {settings_files(runtime, scope)[0]: scope for scope in scopes}.items():
        with contextlib.suppress(PlanchainError, OSError):  # the runtime cannot read it either
            yield scope, Settings(path, runtime)
