"""Hands a judged line to another process: a ticket names it, and a report comes back.

Both are files in the ledger's own folder, which is closed to the agent and hidden in the sandbox.
"""

import contextlib
import hashlib
import json
import os
import secrets
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from planchain import _background
from planchain._decision import Decision
from planchain._errors import PlanchainError
from planchain._home import hooks_folder

_SERVER = "planchain._runtimes.sandbox_server"
_KEPT_SECONDS = 86_400


class _Agent(Protocol):
    @property
    def id(self) -> str: ...


class Ticket(NamedTuple):
    id: str
    words: list[str]  # the command that runs the line
    last_directory: str  # a symlink, once the line has ended


class Report(NamedTuple):
    started: bool
    changed: Sequence[str] = ()
    notes: Sequence[str] = ()  # for the user
    questions: Sequence[str] = ()  # the ids of connections that wait for a person


def sandbox_folder(hooks: Path) -> Path:
    try:
        return _background.private_folder(hooks / "sandbox")
    except PermissionError as error:
        raise PlanchainError(str(error)) from None


def ticket_file(location: str, ticket: str, stage: str) -> Path:
    """`stage` is `issued`, `running`, `ended`, `left` or `directory`."""
    if not ticket.isalnum():
        raise PlanchainError(f"{ticket!r} is not a ticket")
    return hooks_folder(location) / "sandbox/tickets" / f"{ticket}.{stage}"


def issue(run: _Agent, decision: Decision, line: str, location: str) -> Ticket:
    """For a decision that allows the line, or that asks where running it is the user's yes."""
    if not decision.confined or decision.verdict == "deny":
        raise PlanchainError("only a line that was judged as confined can run in the sandbox")
    folder, ticket = sandbox_folder(hooks_folder(location)), secrets.token_hex(8)
    (folder / "tickets").mkdir(exist_ok=True)
    order = {"agent": run.id, "action": decision.id, "line": line}
    ticket_file(location, ticket, "issued").write_text(json.dumps(order))
    address = start_sandbox(location, run.id)
    words = [*launcher(location), address.stem, ticket]
    return Ticket(ticket, words, str(ticket_file(location, ticket, "directory")))


def launcher(location: str) -> list[str]:
    """The words that begin every ticket's command. Whatever follows them, it reaches only this ledger's sandboxes."""
    client = str(Path(__file__).with_name("client.py"))
    return [os.path.realpath(sys.executable), "-I", "-S", client, str(hooks_folder(location) / "sandbox")]


def has_started(location: str, ticket: str) -> bool:
    return any(ticket_file(location, ticket, stage).exists() for stage in ("running", "ended"))


def leave(location: str, ticket: str) -> None:
    """For a call in the background, which may have yet to start. Nobody will collect its report."""
    ticket_file(location, ticket, "left").touch()


def collect(location: str, ticket: str) -> Report:
    """Afterwards the ticket is void, and a line that still runs is left to itself."""
    for stage in ("issued", "running"):
        with contextlib.suppress(FileNotFoundError):
            ticket_file(location, ticket, stage).unlink()
            return Report(started=stage == "running")
    with contextlib.suppress(FileNotFoundError):
        report = Report(*json.loads((ended := ticket_file(location, ticket, "ended")).read_text()))
        ended.unlink()
        ticket_file(location, ticket, "directory").unlink(missing_ok=True)
        return report
    return Report(started=False)


def has_waiting(location: str, agent: str) -> bool:
    """Whether one of the agent's tickets may yet be used. Old files are removed on the way."""
    waiting = False
    for path in ticket_file(location, "0", "").parent.glob("*"):
        with contextlib.suppress(OSError, ValueError):
            if path.lstat().st_mtime < time.time() - _KEPT_SECONDS:
                path.unlink()
            elif path.suffix == ".issued":
                waiting |= json.loads(path.read_text())["agent"] == agent
    return waiting


def stop(location: str) -> None:
    """End the sandboxes of a ledger's hooks and of `planchain exec`, with all that still runs in them."""
    _background.stop(hooks_folder(location) / "sandbox")


def start_sandbox(location: str, agent: str) -> Path:
    """Start the agent's process unless it runs. Its socket takes connections at once."""
    name = hashlib.sha256(f"{location}\0{agent}".encode()).hexdigest()[:16]
    address = sandbox_folder(hooks_folder(location)) / f"{name}.sock"
    try:
        _background.start(address, _SERVER, agent, given=os.fsencode(location))
    except (ChildProcessError, TimeoutError) as error:
        raise PlanchainError(f"the sandbox's process did not start: {error}") from None
    return address
