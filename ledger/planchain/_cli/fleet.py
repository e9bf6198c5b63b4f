"""Commands for a plan that is signed once and started many times."""

from pathlib import Path
from typing import Annotated

import typer

from .agent import PlanFile, Why
from .inputs import plan_source
from .locations import KeyOption, Location, open_ledger
from .output import done

PANEL = "Run an agent"


def issue(
    plan: PlanFile,
    name: Annotated[str, typer.Option(help="What workers call it. A name is used once, so number each version.")],
    starter: Annotated[list[str], typer.Option(metavar="DID", help="A key that may start runs from it.")],
    workspace: Annotated[Path, typer.Option(help="Where the plan's relative paths start, on every worker.")] = Path(),
    why: Why = None,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Sign a plan once, so that workers with no owner key can start runs from it.

    Example: planchain issue support.yaml --name support-1 --starter did:key:z6Mk…
    """
    with open_ledger(ledger, key, create=True) as opened:
        opened.issue(plan_source(plan), name=name, starters=starter, workspace=workspace, why=why)
    done(f"Issued {name}. Its workers start runs with `planchain start --from {name}`.", name=name, starters=starter)


def withdraw(
    name: Annotated[str, typer.Argument(help="The name that it was issued under.")],
    stop_runs: Annotated[bool, typer.Option("--stop-runs", help="Also stop the runs that are under way.")] = False,
    why: Why = None,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Let no more runs start from an issued plan.

    Example: planchain withdraw support-1 --stop-runs
    """
    with open_ledger(ledger, key) as opened:
        opened.withdraw(name, stop_runs=stop_runs, why=why)
    runs = "Its runs are stopped." if stop_runs else "To stop the runs that are under way too, add --stop-runs."
    done(f"Withdrew {name}. {runs}", name=name, stop_runs=stop_runs)


commands = [issue, withdraw]
