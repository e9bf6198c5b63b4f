"""Guarding a coding agent."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from planchain._errors import PlanchainError

from .approvals import Yes
from .locations import Location
from .output import NO, confirm, done, emit, fail, say, wants_json, warn

if TYPE_CHECKING:
    from planchain._runtimes.hooks.install import Change

PANEL = "Coding agents"

Runtime = Annotated[
    Literal["claude-code", "codex", "gemini"], typer.Argument(metavar="RUNTIME", help="claude-code, codex or gemini.")
]
Plan = Annotated[str, typer.Option("--plan", metavar="FILE", help="The plan that each conversation starts under.")]
Scope = Annotated[
    Literal["folder", "user", "project", "local"],
    typer.Option(
        help="folder: in your settings, for this folder and its worktrees. user: for every folder. "
        "project, local: in this folder's settings, or its uncommitted ones (Claude Code)."
    ),
]
Delegates = Annotated[
    list[str] | None,
    typer.Option("--delegate", metavar="TYPE=FILE", help="A narrower plan for sub-agents of one type. Repeatable."),
]
AutoAllow = Annotated[
    bool, typer.Option("--auto-allow", help="Skip Claude Code's own prompt for the calls that the plan allows.")
]


def install(
    runtime: Runtime,
    plan: Plan = "plan.yaml",
    scope: Scope = "folder",
    ledger: Location = None,
    delegate: Delegates = None,
    auto_allow: AutoAllow = False,
    trust_project: Annotated[
        bool, typer.Option("--trust-project", help="Have Codex trust this project, and so all that its .codex holds.")
    ] = False,
) -> None:
    """Add Planchain's hooks to a coding agent's settings, and keep everything else in them.

    Example: planchain install claude-code --plan plan.yaml
    """
    from planchain._runtimes.hooks import install as installer

    change = installer.install(
        runtime,
        scope,
        plan,
        ledger=ledger,
        delegates=delegate or [],
        auto_allow=auto_allow,
        trust_project=trust_project,
    )
    undo = f"planchain uninstall {runtime}" + (f" --scope {scope}" if scope != "folder" else "")
    verb = "Added the hooks to" if change.changed else "The hooks are already in"
    _report(change, f"{verb} {change.file}. Start a new conversation to use them. To undo: {undo}")


def status() -> None:
    """Say which coding agents are guarded in this folder, and by which plan. Exits with 1 if none is.

    Example: planchain status
    """
    from planchain._runtimes.hooks.respond import RUNTIMES
    from planchain._runtimes.hooks.status import guards

    report = {}
    for name, runtime in RUNTIMES.items():
        hooks = list(guards(name))
        report[name] = {"guarded": any(not guard.inactive for guard in hooks), "hooks": hooks}
        if not hooks:
            say((runtime.title, "bold"), ": ", ("not guarded", "red"), f". To guard it: planchain install {name}")
        for guard in hooks:
            state = ("not guarded", "red") if guard.inactive else ("guarded", "green")
            say((runtime.title, "bold"), ": ", state, f" by {guard.plan} (scope: {guard.scope})")
            for line in filter(None, (guard.inactive, *guard.warnings)):
                say(f"  {line}")
    emit(report)
    if not any(about["guarded"] for about in report.values()):
        raise typer.Exit(NO)


def accept(
    plan: Annotated[str | None, typer.Argument(metavar="FILE", help="Default: those that guard this folder.")] = None,
    yes: Yes = False,
    ledger: Location = None,
) -> None:
    """Put a wider plan file in force in a coding agent's conversations, and renew those that have expired.

    Example: planchain accept plan.yaml
    """
    from planchain._runtimes.hooks.status import plan_files

    files = plan_files(plan, ledger)
    unchanged = ["No change. Conversations that have expired will go on."]
    confirm(([line] for file in files for line in (file.path, *(file.changes() or unchanged))), "Accept it?", yes=yes)
    for file in files:
        file.accept(file.accepted.runtime if file.accepted else None)
    done("Accepted. Open conversations follow from their next call.", files=[file.path for file in files])


def uninstall(runtime: Runtime, scope: Scope = "folder") -> None:
    """Take Planchain's hooks out of a coding agent's settings. The ledger stays.

    Example: planchain uninstall claude-code
    """
    from planchain._runtimes.hooks import install as installer

    change = installer.uninstall(runtime, scope)
    verb = "Removed the hooks from" if change.changed else "No hooks were installed from this folder with this scope in"
    _report(change, f"{verb} {change.file}.")


def hook() -> None:
    """Answer one hook event from standard input. The coding agent runs this; `install` sets it up.

    Example: planchain hook claude-code --plan plan.yaml
    """
    raise PlanchainError("`hook` must be the first word")  # `__main__` runs it; this only lists it in the help


def _report(change: "Change", summary: str) -> None:
    if change.inactive:
        fail(f"{change.file} has the hooks, but {change.inactive}", NO, code="inactive")
    done(summary, file=str(change.file), changed=change.changed, warnings=change.warnings)
    for warning in () if wants_json() else change.warnings:
        warn(warning)


commands: list[Callable[..., None]] = [install, status, accept, uninstall, hook]
