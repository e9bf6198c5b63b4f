"""Which backend a location names."""

from collections.abc import Callable

from planchain._home import check_location
from planchain._keys.folder import KeyFolder
from planchain._publishing.backend import LocalBackend
from planchain._writer.backend import Backend
from planchain._writer.stores.opening import open_store
from planchain_schemas.keys import Signer


def open_backend(
    location: str, keys: KeyFolder, clock: Callable[[], float], *, durable: bool, owner: Signer | None = None
) -> Backend:
    """A server is shown `owner`, or else this machine's owner key, when no agent's key will do."""
    if location.lower().startswith(("http://", "https://")):
        from planchain._http.client.backend import RemoteBackend

        return RemoteBackend(location, keys, clock, owner)
    check_location(location)
    store = open_store(location if "://" in location else str(keys.folder.parent), durable=durable)
    return LocalBackend(store, lambda create: keys.named("log", create=create), clock)
