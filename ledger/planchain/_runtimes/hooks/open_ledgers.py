"""Ledgers that stay open between hooks: opening one, compiling its plan and closing it cost several decisions."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator

from planchain._api.ledger import Ledger
from planchain._errors import PlanchainError
from planchain._publishing.backend import LocalBackend


class OpenLedgers:
    def __init__(self) -> None:
        self._idle: defaultdict[str, list[Ledger]] = defaultdict(list)

    @contextlib.contextmanager
    def lent(self, location: str) -> Iterator[Ledger]:
        """To one event at a time. It is kept only if the next event will find it as good as new."""
        with contextlib.ExitStack() as closing:
            ledger = closing.enter_context(self._current(location) or Ledger(location))
            yield ledger
            session = ledger._session
            if isinstance(session.backend, LocalBackend) and session.outbox.is_empty and not session.unheard:
                closing.pop_all()
                self._idle[location].append(ledger)

    def close(self) -> None:
        for ledgers in self._idle.values():
            while ledgers:
                ledgers.pop().close()

    def _current(self, location: str) -> Ledger | None:
        """One that has seen what other processes have written, and whose store has not been replaced."""
        try:
            ledger = self._idle[location].pop()
        except IndexError:
            return None
        try:
            ledger._backend.trust()
        except PlanchainError:
            ledger.close()
            return None
        return ledger
