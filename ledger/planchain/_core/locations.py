"""Which backend a location names."""

import contextlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from planchain_schemas._keys import Signer

from .._errors import PlanchainError
from .._home import full_path
from .._keys import KeyFolder
from .._stores.sqlite import SqliteStore
from .backend import Backend
from .keeper import Keeper

if TYPE_CHECKING:
    from .._stores.postgres import PostgresStore


def open_backend(
    location: str, keys: KeyFolder, clock: Callable[[], float], *, durable: bool, owner: Signer | None = None
) -> Backend:
    """A server is shown `owner`, or else this machine's owner key, when no agent's key will do."""
    if location.lower().startswith(("http://", "https://")):
        from .._remote.backend import RemoteBackend

        return RemoteBackend(location, keys, clock, owner)
    if re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):\d+(/.*)?", location) and not Path(location).is_dir():
        # Taken for a folder, it would make a local ledger that its user believes to be the server's.
        raise PlanchainError(f"{location} looks like a server; write https://{location}, or ./{location} for a folder")
    store = open_store(location if "://" in location else str(keys.folder.parent), durable=durable)
    return Keeper(store, lambda create: keys.named("log", create=create), clock)


def open_store(location: str, *, durable: bool = True) -> "SqliteStore | PostgresStore":
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return SqliteStore(full_path(location), durable=durable)
    if scheme.lower() not in ("postgresql", "postgres"):
        raise PlanchainError(f"a log cannot be kept at {scheme[:40]}://…; name a folder or postgresql://…")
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
