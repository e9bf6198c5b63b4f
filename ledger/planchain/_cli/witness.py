"""Commands to run a witness, and to give a ledger its witnesses."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from planchain._errors import PlanchainError
from planchain._home import default_location, full_path, local_folder
from planchain._publishing.asking import line_to
from planchain._writer.keeper import Keeper
from planchain._writer.stores.opening import needs_extra
from planchain_verifier.log import WITNESS_KEY, NoteKey, Trust

from .inputs import Host, Port, read_trust
from .locations import Database, open_keeper
from .output import done, warn

PANEL = "Audit"


def witness(
    context: typer.Context,
    trust: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="The trust file of a log to witness. May be repeated.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="What it signs as. Default: one made from its key.")] = None,
    folder: Annotated[
        Path | None, typer.Option(help="For its key and its memory. Default: `witness` in $PLANCHAIN_HOME.")
    ] = None,
    host: Host = "127.0.0.1",
    port: Port = 8760,
) -> None:
    """Run a witness, which cosigns a log's checkpoints only while the log grows and never changes.

    Example: planchain witness --trust trust.txt --name audit.example
    """
    if context.invoked_subcommand is not None:
        return
    from planchain._http.witness.witness import Witness

    with needs_extra("server"):
        from planchain._http.server.serve import address_of, configure, listen, run
        from planchain._http.server.telemetry import log
        from planchain._http.witness.app import build_app
    if not trust:
        raise PlanchainError("name the log to witness: --trust FILE, which `planchain trust` prints")
    logs, place = [read_trust(path) for path in trust], folder or local_folder(default_location()) / "witness"
    with contextlib.closing(Witness(full_path(place), name, logs, time.time)) as own, listen(host, port) as listener:
        server, url = configure(build_app(own)), address_of(listener, host)
        log("serving", url=url, key=own.key, logs=list(own.logs))
        done(f"{own.key} {url}", key=own.key, url=url)
        run(server, listener)


def add(
    key: Annotated[str, typer.Argument(metavar="KEY", help="The witness's key, NAME+HASH+KEY, as it prints it.")],
    url: Annotated[str, typer.Argument(metavar="URL", help="Where the ledger reaches it.")],
    db: Database = None,
) -> None:
    """Have a witness cosign this ledger's checkpoints, exports and receipts from now on.

    Example: planchain witness add audit.example+5c1f09e2+BKx… https://witness.audit.example
    """
    if (added := NoteKey.parse(key)).kind != WITNESS_KEY:
        raise PlanchainError("this is the key of a log, not of a witness")
    line_to(url)
    with open_keeper(db) as keeper:
        trust = _change(keeper, lambda trust: replace(trust, witnesses={**trust.witnesses, added: url}))
        try:
            keeper.checkpoint()
        except PlanchainError as error:
            warn(f"it is added, but a first try failed: {error}")
    _report(trust)


def remove(
    name: Annotated[str, typer.Argument(help="The witness's name: its key up to the first `+`.")],
    db: Database = None,
) -> None:
    """Stop asking a witness. Auditors go by their own copy of the trust file.

    Example: planchain witness remove audit.example
    """

    def without(trust: Trust) -> Trust:
        left = {key: url for key, url in trust.witnesses.items() if name not in (key.name, str(key))}
        if left == trust.witnesses:
            raise PlanchainError(f"there is no witness named {name!r}; `planchain trust` lists them")
        return replace(trust, witnesses=left, quorum=trust.quorum if left else None)

    with open_keeper(db) as keeper:
        _report(_change(keeper, without))


def quorum(
    count: Annotated[int, typer.Argument(min=0, help="With 0, witnesses are asked but not required.")],
    db: Database = None,
) -> None:
    """Set how many witnesses must cosign. Until it is set, all of them must.

    Example: planchain witness quorum 2
    """
    with open_keeper(db) as keeper:
        _report(_change(keeper, lambda trust: replace(trust, quorum=count)))


def _change(keeper: Keeper, change: Callable[[Trust], Trust]) -> Trust:

    with keeper.transaction(durable=True):
        trust = change(keeper.trust())
        if trust.needed_witnesses > (listed := len(_names(trust))):
            raise PlanchainError(
                f"a quorum of {trust.needed_witnesses} cannot be met by {listed}; "
                "add a witness, or lower it with `planchain witness quorum`"
            )
        keeper.store.set_setting("trust", Trust.parse(trust.text()).text())
        keeper.forget()
    return trust


def _names(trust: Trust) -> list[str]:
    return sorted({key.name for key in trust.witnesses})


def _report(trust: Trust) -> None:
    names, needed = _names(trust), trust.needed_witnesses
    state = f"Checkpoints need {needed} of: {', '.join(names)}." if names else "The ledger has no witness."
    done(f"{state} Give auditors and tool hosts the new `planchain trust`.", witnesses=names, quorum=needed)


groups = {"witness": (witness, [add, remove, quorum])}
