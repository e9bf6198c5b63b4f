"""Reports of what has already happened: outcomes and model use. They wait here while the ledger is away."""

import atexit
import os
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from planchain._errors import LedgerError
from planchain._writer.backend import Backend, Submission
from planchain._writer.drafts import accepted

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.1, 5
CLOSING_SECONDS = 5


@dataclass
class _Report:
    what: str
    sign: Callable[[], Submission]
    signed: Submission | None = None  # signed once, so that the ledger knows it again if only its answer was lost


class Outbox:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._closed = backend, False
        self._empty()
        _OUTBOXES.add(self)

    def _empty(self) -> None:
        self._waiting: deque[_Report] = deque()
        self._sending = threading.Lock()
        self._retrying = False

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def send(self, what: str, sign: Callable[[], Submission], *, later: bool = False) -> None:
        """Now, or else as soon as the ledger is back. It never raises, since that would lose a tool's result.

        `later` is for a finaliser, which may run in the middle of a transaction.
        """
        report = _Report(what, sign)
        if later or not self._delivered(report):
            self._keep(report)

    def flush(self) -> None:
        """Before each decision, which must count what has happened."""
        if not self._waiting:
            return
        with self._sending:
            while self._waiting:
                if not self._delivered(self._waiting[0]):
                    self._waiting.rotate(-1)  # one that always fails must not hold up the others
                    return
                self._waiting.popleft()

    def close(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        self.flush()
        while self._waiting and time.monotonic() < deadline:
            time.sleep(FIRST_RETRY_SECONDS)
            self.flush()
        self._closed = True
        with self._sending:
            while self._waiting:
                warnings.warn(f"{self._waiting.popleft().what} was not logged: the ledger is away", stacklevel=1)

    def _keep(self, report: _Report) -> None:
        self._waiting.append(report)
        if not self._retrying and threading.main_thread().is_alive():  # as Python exits, `close` comes next
            self._retrying = True
            threading.Thread(target=self._retry, name="planchain-outbox", daemon=True).start()

    def _retry(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            time.sleep(pause)
            self.flush()
            if not self._waiting:
                self._retrying = False
                if not self._waiting:  # looked at again, since one that came just now has started no thread
                    return
                self._retrying = True
            pause = min(2 * pause, LAST_RETRY_SECONDS)

    def _delivered(self, report: _Report) -> bool:
        """False if it is worth another try."""
        try:
            report.signed = report.signed or report.sign()
            accepted(self._backend.submit(report.signed))
        except Exception as error:
            if isinstance(error, LedgerError) and not self._closed:
                return False
            warnings.warn(f"{report.what} was not logged: {error}", stacklevel=1)
        return True


def _close_all() -> None:
    for outbox in list(_OUTBOXES):
        outbox.close()


def _empty_all() -> None:
    """What waited at a fork is the parent's to send."""
    for outbox in _OUTBOXES:
        outbox._empty()


_OUTBOXES: weakref.WeakSet[Outbox] = weakref.WeakSet()
atexit.register(_close_all)
os.register_at_fork(after_in_child=_empty_all)
