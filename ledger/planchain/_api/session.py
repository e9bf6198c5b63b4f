"""What the runs of one `Ledger` share."""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from planchain._approvals.pending import Pending
from planchain._keys.folder import KeyFolder
from planchain._writer.backend import Backend
from planchain_schemas.keys import Signer

from .agent_keys import AgentKeys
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
    agent_keys: AgentKeys
    sandboxes: dict[str, Any]  # by agent. Their code is imported only when a line is confined

    def close_sandboxes(self, agent: str = "") -> None:
        """Of an agent and its delegates, or of all. Whatever still runs in them ends."""
        for name in [name for name in self.sandboxes if not agent or f"{name}/".startswith(f"{agent}/")]:
            self.sandboxes.pop(name).close()
