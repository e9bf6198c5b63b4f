"""The command that deletes details."""

import re
from typing import Annotated

import typer

from planchain._admin import erasure
from planchain._errors import PlanchainError
from planchain._views.history.times import read_time

from .locations import KeyOption, Location, open_ledger
from .output import done, say

PANEL = "Audit"
_GUESSES = (
    "Whoever holds the log can still test a guess at a value that a shared step counts, and at the subject of a run "
    "that has not ended."
)


def erase(
    run: Annotated[str | None, typer.Option("--run", metavar="RUN", help="Erase this run's details.")] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase every run started with this subject.")
    ] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Erase only what is older: 30d, or a date such as 2030-01-31.")
    ] = None,
    why: Annotated[str | None, typer.Option(help="The reason, which is logged.")] = None,
    scrub: Annotated[
        bool, typer.Option(help="Clear them out of the store's files too. On PostgreSQL, decisions wait meanwhile.")
    ] = True,
    key: KeyOption = None,
    ledger: Location = None,
) -> None:
    """Delete parameters, arguments, paths, reasons and evidence for good. The log still verifies.

    Example: planchain erase --older-than 30d
    """
    if run is None and subject is None and older_than is None:
        raise PlanchainError("say what to erase: --run RUN, --subject ID or --older-than AGE")
    if re.fullmatch(r"\s*-?[\d.]+\s*m(\s+ago)?\s*", older_than or "", re.IGNORECASE):
        raise PlanchainError(f"{older_than!r} could be minutes or months: write minutes as 3min, and months as 90d")
    with open_ledger(ledger, key) as opened:
        now = opened._backend.now()
        cutoff = None if older_than is None else read_time(older_than, now)
        if cutoff is not None and cutoff > now + 1000:
            raise PlanchainError(f"{older_than!r} is in the future, so it would erase everything; write 0s for that")
        age = None if cutoff is None else max(0, now - cutoff) / 1000
        count, runs = erasure.erase(opened._backend, opened._owner(), run, subject, age, why)
        in_store = opened._backend.scrub() if scrub else "the store's files, until you erase without --no-scrub"
    remains = {
        "log": "plans, goals, grants, names, labels, times, verdicts and charged amounts",
        "copies": f"earlier exports, receipts and backups, and {in_store}",
    }
    erased = f"Erased the details of {count} {'entry' if count == 1 else 'entries'}"
    if subject is None:
        done(f"{erased}.", erased=count, remains=remains)
    else:
        remains["guesses"] = _GUESSES
        remains["copies"] = f"other subjects' runs, {remains['copies']}"
        found = f" in {len(runs)} {'run' if len(runs) == 1 else 'runs'}" if runs else ": no run has that subject"
        done(f"{erased}{found}.", erased=count, runs=runs, remains=remains)
        say(_GUESSES)
    say(f"The log keeps {remains['log']}.")
    say(f"Copies of the details can remain in {remains['copies']}.")


commands = [erase]
