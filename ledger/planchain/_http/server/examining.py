"""`planchain doctor` for a caller who has only the server's address. It changes nothing."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

from planchain._admin.doctor import Diagnosis, examine
from planchain._errors import LedgerError
from planchain._http.wire import Examined, Flaw
from planchain._writer.stores.sql import SqlStore

from .telemetry import log

_PULSE_SECONDS = 0.5  # a silent answer would time out


def examination(store: SqlStore, one_at_a_time: threading.Lock) -> Iterator[bytes]:
    so_far, abandoned = Examined(), threading.Event()

    def note(entries: int) -> None:
        nonlocal so_far
        if abandoned.is_set():
            raise LedgerError("the caller has gone")
        so_far = Examined(entries=entries)

    def work() -> Diagnosis:
        with one_at_a_time:
            note(0)
            own = store.another()
            try:
                return examine(own, progress=note)
            finally:
                own.disconnect()

    with contextlib.ExitStack() as stack:
        stack.callback(abandoned.set)
        stack.callback((pool := ThreadPoolExecutor(1, "planchain-doctor")).shutdown, wait=False)
        result = pool.submit(work)
        while not wait([result], _PULSE_SECONDS).done:
            yield so_far.encoded() + b"\n"
        try:
            found = result.result()
        except LedgerError as error:  # it names the operator's folder or database, which callers need not know
            log("warning", message=f"the examination failed: {error}")
            return
        flaws = [Flaw(**vars(problem)) for problem in found.problems]
        yield Examined(entries=found.entries, done=True, problems=flaws, repairable=found.repairable).encoded() + b"\n"
