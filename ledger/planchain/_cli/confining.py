"""`planchain exec`: one line, run where the plan says."""

import os
import shlex
import signal
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from planchain._api.run import Run
from planchain._decision import Decision
from planchain._home import default_location, full_path

from .agent import RunId, Why
from .locations import Location, open_ledger
from .output import STATUS

PANEL = "Run an agent"


def exec_(
    run: RunId,
    command: Annotated[list[str], typer.Argument(help="A program and its arguments, or one shell line in quotes.")],
    why: Why = None,
    ledger: Location = None,
) -> None:
    """Judge a command, run it in the sandbox or outside as the plan says, and log its outcome.

    It exits as the command does. If that is not run, it exits with 1 when denied and 3 when it needs approval.

    Example: planchain exec PR-42 -- pytest -q
    """
    from planchain._api.shell import judge_line
    from planchain._sandbox.client import end_with

    line, place = command[0] if len(command) == 1 else shlex.join(command), ledger or default_location()
    with open_ledger(ledger) as opened:
        agent = opened.resume(run)
        if not (decision := judge_line(agent, line, Path.cwd(), why)):
            typer.echo(decision.message, err=True)
            raise typer.Exit(STATUS[decision.verdict])
        if decision.confined:
            status = _run_confined(agent, decision, line, place if "://" in place else str(full_path(place)))
        else:
            agent.finish(decision, (status := _run_outside(line)) == 0)
    end_with(status)


def _run_confined(agent: Run, decision: Decision, line: str, location: str) -> int:
    from planchain._sandbox import client, tickets

    status, ticket = client.NOT_RUN, None
    try:
        ticket = tickets.issue(agent, decision, line, location)
        return (status := client.run(*ticket.words[-3:]))
    finally:
        agent.finish(decision, status == 0, changed=tickets.collect(location, ticket.id).changed if ticket else ())


def _run_outside(line: str) -> int:
    from planchain._sandbox.availability import bash

    with subprocess.Popen(bash(line)) as process:
        signal.signal(signal.SIGINT, lambda *_: None)  # a terminal sends it to the command too
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda number, _: os.kill(process.pid, number))
        return process.wait()


commands = [exec_]
