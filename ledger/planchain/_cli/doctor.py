"""The command that checks a ledger's store against its log."""

import contextlib
from typing import TYPE_CHECKING, Annotated, cast

import typer

from planchain._admin.doctor import Diagnosis, Problem, examine
from planchain._errors import LedgerError, PlanchainError
from planchain._home import local_folder
from planchain._writer.stores.opening import open_store

from .locations import Database, is_server, open_ledger, own_place, stated_place
from .output import NO, emit, progress_bar, say

if TYPE_CHECKING:
    from planchain._http.client.backend import RemoteBackend

PANEL = "Audit"


def doctor(
    url: Annotated[str | None, typer.Argument(metavar="[URL]", help="Ask this server to check its own store.")] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Put right whatever follows from the log.")] = False,
    db: Database = None,
) -> None:
    """Check the counters, hashes and indexes beside the log against the log. The ledger can stay in use.

    Example: planchain doctor --rebuild
    """
    place = stated_place(db if url is None else url)
    found = _ask_server(place) if is_server(place) and not rebuild else _examine_store(own_place(place), rebuild)
    emit({"ok": not found.problems, **vars(found)})
    _show(found)
    if found.problems:
        raise typer.Exit(NO)


def _ask_server(url: str) -> Diagnosis:
    with open_ledger(url) as ledger, progress_bar("Examining", None) as bar:
        server, problems = cast("RemoteBackend", ledger._backend), []
        found = server.examine(bar and (lambda entries: bar(entries, entries)))
        try:
            server.check_ready()
        except LedgerError as error:
            problems.append(Problem("not_ready", f"the server takes no records: {error}"))
    problems += (Problem(**dict(flaw)) for flaw in found.problems)
    return Diagnosis(found.entries, problems, [], found.repairable)


def _examine_store(place: str, rebuild: bool) -> Diagnosis:
    file = None if "://" in place else local_folder(place) / "ledger.db"
    if file and not file.exists():
        raise PlanchainError(f"there is no ledger in {place}")
    if file and not file.stat().st_size:
        raise LedgerError(f"{file} is empty; if it once held a log, restore a backup")
    store, size = open_store(place), 0
    try:
        with contextlib.suppress(LedgerError):  # the examination will say why
            size = store.size()
            if not size and store.setting("trust") is None:
                raise PlanchainError("there is no ledger in that place")
        with progress_bar("Examining", size) as bar:
            return examine(store, rebuild=rebuild, progress=bar and (lambda entries: bar(entries, entries)))
    finally:
        store.disconnect()


def _show(found: Diagnosis) -> None:
    for problem in found.repaired:
        say(("Rebuilt: ", "bold green"), _described(problem))
    for problem in found.problems:
        say(("Wrong: ", "bold red"), _described(problem))
    codes = {problem.code for problem in found.problems}
    if not codes:
        say(("Sound: ", "bold green"), f"all that is stored agrees with the log's {found.entries} entries.")
    if found.repairable:
        say("The log is whole. Run `planchain doctor --rebuild` where its store is.")
    if codes & {"log", "trust"}:
        say("This cannot be rebuilt, and nothing was changed. Keep a copy, then `planchain restore` a backup.")
    elif "detail" in codes:
        say("A detail cannot be rebuilt. Restore a backup, or give it up with `planchain erase`.")
    if found.repaired:
        say("Export the log and run `planchain verify`, to see whether any call was wrongly decided meanwhile.")


def _described(problem: Problem) -> str:
    return problem.first + (f" (and {problem.count - 1} more like it)" if problem.count > 1 else "")


commands = [doctor]
