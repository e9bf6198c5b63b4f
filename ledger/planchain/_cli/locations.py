"""The options that name a ledger and a key, and opening what they name."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from planchain._errors import PlanchainError
from planchain._home import check_location, default_location, hooks_folder, local_folder

if TYPE_CHECKING:  # a command that has these options may not need what they name, as when it reads an export
    from planchain._api.ledger import Ledger
    from planchain._keys.folder import KeyFolder, LocalKey
    from planchain._publishing.backend import LocalBackend
    from planchain._writer.stores.sql import SqlStore

Location = Annotated[
    str | None,
    typer.Option(
        "--ledger", metavar="LOCATION", help="A folder or URL. Default: $PLANCHAIN_HOME, else your data folder."
    ),
]
Database = Annotated[
    str | None,
    typer.Option(
        "--db",
        "--ledger",
        metavar="LOCATION",
        envvar="PLANCHAIN_DB",
        help="A folder or postgresql://…. Default: $PLANCHAIN_HOME, else your data folder.",
    ),
]
KeyOption = Annotated[
    str | None, typer.Option("--key", metavar="KEY", help="Sign with this key, by name or file. Default: the owner's.")
]


def open_ledger(location: str | None, key: str | None = None, *, create: bool = False) -> "Ledger":
    """A mistyped folder is an error. One that hooks were installed for is a ledger that is still empty."""
    from planchain._api.ledger import Ledger

    place = stated_place(location)
    if not create and _is_absent(place) and not _awaits_first_run(place):
        raise PlanchainError(
            f"there is no ledger in {place}. The first run makes one: guard a coding agent with `planchain install`, "
            "or start a run from your program or with `planchain start PLAN`"
        )
    return Ledger(place, owner=None if key is None else load_key(key, place))


def key_folder(location: str | None) -> "KeyFolder":
    from planchain._keys.folder import KeyFolder

    return KeyFolder(local_folder(stated_place(location)) / "keys")


def load_key(key: str, location: str | None) -> "LocalKey":
    from planchain._keys.folder import LocalKey

    named = key_folder(location).path(key)
    return LocalKey.load(named if "/" not in key and named.exists() else Path(key))


def is_server(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def own_place(location: str | None) -> str:
    if is_server(place := stated_place(location)):
        raise PlanchainError(
            "this needs the store itself, so only its operator can do it: on the server, give --db FOLDER or "
            "postgresql://…"
        )
    return place


@contextlib.contextmanager
def own_store(location: str | None, *, create: bool = False) -> Iterator["SqlStore"]:
    from planchain._writer.stores.opening import open_store

    store = open_store(place := own_place(location))
    try:
        missing = _is_absent(place)
        if not create and (missing or store.setting("trust") is None):
            raise PlanchainError(
                f"there is no ledger in {place if missing else 'that place'}; `planchain serve` makes one"
            )
        yield store
    finally:
        store.disconnect()


@contextlib.contextmanager
def open_keeper(location: str | None) -> Iterator["LocalBackend"]:
    from planchain._publishing.backend import LocalBackend

    with own_store(location) as store:
        yield LocalBackend(store, lambda create: key_folder(location).named("log", create=create), time.time)


def stated_place(location: str | None) -> str:
    """An unset variable in a script must not turn a command on the default ledger."""
    if location == "":
        raise PlanchainError("the ledger's location is empty; name one, or leave the option out")
    return check_location(location or default_location())


def _is_absent(place: str) -> bool:
    return "://" not in place and not (local_folder(place) / "ledger.db").exists()


def _awaits_first_run(place: str) -> bool:
    """Keys with no database are what is left of a ledger that was lost, which must not pass for an empty one."""
    return hooks_folder(place).is_dir() and not (local_folder(place) / "keys").exists()
