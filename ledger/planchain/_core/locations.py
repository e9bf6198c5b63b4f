"""Which backend a location names."""

from collections.abc import Callable

from .._errors import PlanchainError
from .._keys import KeyFolder
from .._stores.sqlite import SqliteStore
from .backend import Backend
from .keeper import Keeper


def open_backend(location: str, keys: KeyFolder, clock: Callable[[], float], *, durable: bool) -> Backend:
    if "://" in location:
        raise PlanchainError(f"a ledger's location cannot start with {location.partition('://')[0]}://")
    store = SqliteStore(keys.folder.parent, durable=durable)
    return Keeper(store, lambda create: keys.named("log", create=create), clock)
