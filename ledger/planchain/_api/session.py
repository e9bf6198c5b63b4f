"""What the runs of one `Ledger` share."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

from planchain._approvals.pending import Pending
from planchain._errors import LedgerError, PlanchainError
from planchain._keys.folder import KeyFolder, LocalKey
from planchain._writer.backend import Backend
from planchain_schemas.keys import Signer

from .call import Call
from .outbox import Outbox


class Session(NamedTuple):
    backend: Backend
    keys: KeyFolder
    on_pending: Callable[[Pending], object] | None
    owner: Callable[[], Signer]  # raises where the owner's key is not at hand
    outbox: Outbox
    guarded: set[str]  # the tools and functions that `guard` has wrapped
    under_way: weakref.WeakValueDictionary[str, Call]  # the allowed calls that have yet to end, by id
    unheard: dict[str, Callable[[], None]]  # by run: what logs the user's last message, until that has succeeded

    @contextlib.contextmanager
    def new_key(self) -> Iterator[LocalKey]:
        """A key is saved before the record that names it, and dropped only if that is known to be refused."""
        key = self.keys.new_agent()
        try:
            yield key
        except PlanchainError as error:
            if not isinstance(error, LedgerError):
                self.keys.discard_agent(key.key_id)
            raise
