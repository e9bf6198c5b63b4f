"""Commands for what the user said, what the agent declares, and what it remembers."""

import sys
from typing import Annotated

import typer

from planchain._errors import PlanchainError

from .agent import RunId
from .locations import KeyOption, Location, open_ledger
from .output import done, say

PANEL = "Run an agent"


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
    words: Annotated[
        list[str], typer.Argument(metavar="GOAL [--KIND PATTERN…]", help="What the user asked for, and what it needs.")
    ],
    run: Annotated[
        str | None, typer.Option("--run", metavar="RUN", help="The agent. In a coding agent, the hook knows it.")
    ] = None,
    ledger: Location = None,
) -> None:
    """Declare a task. The agent is held to it until the user speaks again.

    After the goal, --write, --read, --shell, --fetch and --call each take one or more patterns.

    Example: planchain task "Fix the typo" --write README.md --run PR-42
    """
    from planchain._plans.task_options import read_task_options

    plan = read_task_options(words)
    if run is None:
        raise PlanchainError(
            "no task was declared: give --run, unless a guarded coding agent runs this as a whole line"
        )
    with open_ledger(ledger) as opened:
        beyond = opened.resume(run).task(plan)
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
with_own_options = [task]
