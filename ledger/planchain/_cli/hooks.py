"""Guarding a coding agent."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from planchain._errors import PlanchainError

from .locations import Location
from .output import NO, done, fail, wants_json, warn

if TYPE_CHECKING:
    from planchain._runtimes.hooks.install import Change

PANEL = "Coding agents"

Runtime = Annotated[
    Literal["claude-code", "codex", "gemini"], typer.Argument(metavar="RUNTIME", help="claude-code, codex or gemini.")
]
Plan = Annotated[str, typer.Option("--plan", metavar="FILE", help="The plan that each conversation starts under.")]
Scope = Annotated[
    Literal["project", "local", "user"],
    typer.Option(help="This folder's settings, its uncommitted ones (Claude Code), or yours for every project."),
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
    scope: Scope = "project",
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
    undo = f"planchain uninstall {runtime}" + (f" --scope {scope}" if scope != "project" else "")
    verb = "Added the hooks to" if change.changed else "The hooks are already in"
    _report(change, f"{verb} {change.file}. Start a new conversation to use them. To undo: {undo}")


def uninstall(runtime: Runtime, scope: Scope = "project") -> None:
    """Take Planchain's hooks out of a coding agent's settings. The ledger stays.

    Example: planchain uninstall claude-code
    """
    from planchain._runtimes.hooks import install as installer

    change = installer.uninstall(runtime, scope)
    verb = "Removed the hooks from" if change.changed else "Planchain has no hooks in"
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


commands: list[Callable[..., None]] = [install, uninstall, hook]
