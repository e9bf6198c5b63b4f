"""Commands for what the user said, what the agent declares, and what it remembers."""

import sys
from typing import Annotated, Any

import typer

from .agent import RunId
from .locations import KeyOption, Location, open_ledger
from .output import done, say

PANEL = "Run an agent"


def _patterns(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=f"{help} May be repeated.")


def hear(
    run: RunId,
    text: Annotated[str, typer.Argument(help="The user's own words; - reads them from stdin.")],
    ledger: Location = None,
) -> None:
    """Log what the user said, which ends the task in force. Never pass what a model or a tool wrote.

    Example: planchain hear PR-42 "Fix the typo in README.md"
    """
    with open_ledger(ledger) as opened:
        opened.resume(run).hear(sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text)
    done(f"{run} has heard the user, and has no task.", run=run)


def task(
    goal: Annotated[str, typer.Argument(help="What the user asked for, in a sentence.")],
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="The agent that declares it.")],
    write: Annotated[list[str] | None, _patterns("GLOB", "Files that it will change.")] = None,
    read: Annotated[list[str] | None, _patterns("GLOB", "Files that it will read.")] = None,
    shell: Annotated[list[str] | None, _patterns("COMMAND", "A command that it will run.")] = None,
    fetch: Annotated[list[str] | None, _patterns("URL", "A site that it will fetch.")] = None,
    call: Annotated[list[str] | None, _patterns("TOOL", "A tool that it will call.")] = None,
    ledger: Location = None,
) -> None:
    """Declare a task. The agent is held to it until the user speaks again.

    Example: planchain task "Fix the typo" --write README.md --run PR-42
    """
    stated = {"write": write, "read": read, "shell": shell, "fetch": fetch, "call": call}
    with open_ledger(ledger) as opened:
        beyond = opened.resume(run).task({"goal": goal, "allow": {kind: it for kind, it in stated.items() if it}})
    done(f"Declared a task for {run}.", run=run, beyond=beyond)
    for pattern in beyond:
        say(("The plan does not give all of ", "yellow"), pattern)


def clear_memory(
    item: Annotated[str | None, typer.Argument(metavar="[KEY]", help="Default: what was stored with no key.")] = None,
    why: Annotated[str | None, typer.Option(help="The reason, for the log.")] = None,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Take the marks off a remembered item that you have checked or deleted, as its owner.

    Example: planchain clear-memory news --why "Read it, and it is harmless"
    """
    with open_ledger(ledger, key) as opened:
        opened.clear_memory(item, why=why)
    done("Loading that item no longer closes any step.", item=item)


commands = [hear, task, clear_memory]
