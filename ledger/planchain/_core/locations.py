"""Which backend a location names."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import PlanchainError
from .._keys import KeyFolder
from .._stores.sqlite import SqliteStore
from .backend import Backend
from .keeper import Keeper

if TYPE_CHECKING:
    from .._stores.postgres import PostgresStore


def open_backend(location: str, keys: KeyFolder, clock: Callable[[], float], *, durable: bool) -> Backend:
    store = open_store(location if "://" in location else str(keys.folder.parent), durable=durable)
    return Keeper(store, lambda create: keys.named("log", create=create), clock)


def open_store(location: str, *, durable: bool = True) -> "SqliteStore | PostgresStore":
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return SqliteStore(Path(location).expanduser().resolve(), durable=durable)
    if scheme.lower() not in ("postgresql", "postgres"):
        raise PlanchainError(f"this needs a folder or postgresql://…, not {scheme[:40]}://…")
    with needs_extra("postgres"):
        from .._stores.postgres import PostgresStore
        from .._stores.postgres_pool import Database
    return PostgresStore(Database(f"postgresql://{rest}"))


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise PlanchainError(f"{error.name} is not installed; install Planchain with its `{extra}` extra") from None
