"""Group commit: the records that arrive while one transaction is being synced all go into the next."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from planchain._errors import LedgerError, Refused
from planchain._writer.backend import Answer, Stale, Submission
from planchain._writer.keeper import Keeper, Prepared

MAX_GROUP = 256
MAX_QUEUED = 8192
# Between groups, the event loop sends the answers and reads what has come since, which makes for fewer commits.
# A turn with nothing to do takes microseconds, so a lone client does not wait.
_GATHERING_TURNS = 6


class _Job(NamedTuple):
    submission: Submission
    prepared: Prepared | None  # None: it is cheap enough to prepare under the lock
    answer: asyncio.Future[Answer]


class Writer:
    """No answer is given until its transaction is durable."""

    def __init__(
        self, keeper: Keeper, foresee: Callable[[Sequence[bytes]], None], committed: Callable[[int, float], None]
    ) -> None:
        self._keeper, self._foresee, self._committed = keeper, foresee, committed
        self._queue: deque[_Job] = deque()
        self._thread = ThreadPoolExecutor(1, "planchain-writer")
        self._draining: asyncio.Task[None] | None = None

    def submit(self, submission: Submission, prepared: Prepared | None) -> asyncio.Future[Answer]:
        if len(self._queue) >= MAX_QUEUED:
            raise LedgerError("too many records wait to be written")
        loop = asyncio.get_running_loop()
        self._queue.append(job := _Job(submission, prepared, loop.create_future()))
        if self._draining is None:  # a task begins once the other requests that have arrived have had their turn
            self._draining = loop.create_task(self._drain())
        return job.answer

    async def close(self) -> None:
        if self._draining is not None:
            await self._draining
        self._thread.shutdown()

    async def _drain(self) -> None:
        try:
            while group := [self._queue.popleft() for _ in range(min(len(self._queue), MAX_GROUP))]:
                _answer(group, await asyncio.wrap_future(self._thread.submit(self._commit, group)))
                for _ in range(_GATHERING_TURNS):
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    def _commit(self, group: list[_Job]) -> list[Answer | Exception]:
        failed: dict[int, Exception] = {}
        while True:
            outcomes: list[Answer | Exception] = []
            judging = None
            try:
                with self._keeper.transaction():
                    locked = time.perf_counter()
                    self._foresee([job.submission.signed.id for job in group])
                    for judging, job in enumerate(group):
                        outcomes.append(failed.get(judging) or self._append(job))
                    judging = None
            except Exception as error:
                if judging is None:  # it may have committed, so only the clients can try again
                    return [error] * len(group)
                failed[judging] = error  # one damaged run must not stop the others
            else:
                self._committed(len(group), time.perf_counter() - locked)
                return outcomes

    def _append(self, job: _Job) -> Answer | Refused | Stale:
        submission, keeper = job.submission, self._keeper
        try:
            return keeper.append(job.prepared or keeper.prepare(submission))
        except (Refused, Stale) as refusal:
            return refusal


def _answer(group: list[_Job], outcomes: list[Answer | Exception]) -> None:
    for job, outcome in zip(group, outcomes, strict=True):
        if job.answer.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.answer.set_exception(outcome)
        else:
            job.answer.set_result(outcome)
