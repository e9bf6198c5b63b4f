"""What one replica holds: a writer, a few readers, and nothing that the store does not also know."""

import asyncio
import contextlib
import itertools
import os
import threading
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from planchain._approvals.pending import list_pending
from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._http.wire import SignedRecord, Stamped
from planchain._publishing.backend import LocalBackend
from planchain._writer.backend import Submission, T
from planchain._writer.forks import Seen
from planchain._writer.keeper import Prepared
from planchain._writer.stores.opening import open_store
from planchain_schemas import cbor
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_verifier.log import Invalid, open_record, unsafe_reopen
from planchain_verifier.rules import SCOPED_KINDS, open_details

from .access import Access, Caller, View, may_submit, not_theirs
from .gauges import SharedLimits, WaitingQuestions
from .signatures import SignatureChecker
from .telemetry import Metrics
from .webhooks import Webhooks
from .writer import Writer

_READERS, _PUBLISHERS = 4, 32
_SMALL = 8192  # bytes of a request that is read on the event loop, and prepared by the writer
_CORES = os.cpu_count() or 1
_BUSY = 4  # records under way. With fewer, asking another process would take longer than checking a signature


class _Head(NamedTuple):
    began: float
    size: int
    note: asyncio.Future[str]


class Service:
    def __init__(
        self,
        location: str,
        log_key: Callable[[bool], Signer],
        clock: Callable[[], float],
        webhooks: Webhooks | None = None,
    ) -> None:
        store = open_store(location)
        if sealed := store.setting("sealed"):
            raise PlanchainError(f"this ledger takes no more entries: {sealed}")
        seen = Seen()
        self.keeper, self.metrics, self._webhooks = LocalBackend(store, log_key, clock, seen), Metrics(), webhooks
        self._scrubber, *self._readers = (
            LocalBackend(store.another(), log_key, clock, seen) for _ in range(1 + _READERS)
        )
        self._next_reader, self._scrubbing = itertools.cycle(self._readers), asyncio.Lock()
        self._writer = Writer(self.keeper, store.foresee, self.metrics.committed)
        self._signing, self._publishers = asyncio.Lock(), ThreadPoolExecutor(_PUBLISHERS, "planchain-publisher")
        self._head: _Head | None = None
        self._checker, self._under_way = SignatureChecker(), 0
        self._shared_limits, self.examining = SharedLimits(self.reader), threading.Lock()
        self.metrics.registry.register(WaitingQuestions(self.reader))
        self.metrics.registry.register(self._shared_limits)
        self.keeper.signed_head()  # a replica with the wrong log key stops here
        self.access = Access(self.keeper.trust().origin, self.reader)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        if self._webhooks:
            for pending in await asyncio.to_thread(list_pending, self.keeper):
                asked, wait = self.keeper.find(pending.id).time, self.keeper.lineage(pending.agent).root.wait
                self._webhooks.announce(
                    self.metrics, self.access.origin, pending.id, pending.kind, pending.agent, asked, wait
                )
        try:
            yield
        finally:
            await self._checker.close()
            await self._writer.close()
            await asyncio.to_thread(self._publishers.shutdown, cancel_futures=True)
            if self._webhooks:
                await self._webhooks.close()
            for keeper in (self.keeper, self._scrubber, *self._readers):
                keeper.close()

    def reader(self) -> LocalBackend:
        return next(self._next_reader)

    def view(self, caller: Caller) -> View:
        return View(self.access, self.reader(), caller)

    def size(self) -> int:
        with (reader := self.reader()).lock:
            return reader.store.size()

    def check_ready(self) -> None:
        with (reader := self.reader()).lock:
            reader.check_store()
            if sealed := reader.store.setting("sealed") or (reader.store.reads_only() and "it is read-only"):
                raise LedgerError(f"this ledger takes no more entries: {sealed}")

    async def scrub(self) -> str:
        async with self._scrubbing:
            return await self.publish(self._scrubber.scrub)

    def publish(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Work that may wait for a witness has threads of its own, so that it cannot hold decisions up."""
        return asyncio.wrap_future(self._publishers.submit(work))

    async def checkpoint(self) -> str:
        """Anyone may ask, so one head is signed at a time. One that is still the log's serves for a second."""
        asked = time.monotonic()
        async with self._signing:
            head = self._head
            if head is None or head.began < asked:
                began, size = time.monotonic(), await asyncio.to_thread(self.size)
                if head is None or head.size != size or head.began + 1 < asked:
                    head = self._head = _Head(began, size, self.publish(self.reader().checkpoint))
            return await asyncio.shield(head.note)

    async def submit(self, caller: Caller, body: bytes) -> tuple[Submission, Stamped]:
        self._under_way += 1
        try:
            return await self._submit(caller, body)
        finally:
            self._under_way -= 1

    async def _submit(self, caller: Caller, body: bytes) -> tuple[Submission, Stamped]:
        prepared: Prepared | None = None
        if len(body) > _SMALL:
            submission = await asyncio.to_thread(lambda: _opened(caller, SignedRecord.model_validate_json(body)))
        else:
            sent, is_busy = SignedRecord.model_validate_json(body), self._under_way >= _BUSY and _CORES > 1
            submission = _opened(caller, sent, is_checked=is_busy and await self._checker.vouches_for(sent.record))
        record = submission.signed.record
        is_confined = caller.role != "agent" and record.kind != "plan"
        if is_confined and not await asyncio.to_thread(lambda: self.view(caller).sees_run(record.run)):
            raise not_theirs(caller, submission.signed)
        if len(body) > _SMALL or record.kind in SCOPED_KINDS:
            prepared = await asyncio.to_thread(self.reader().prepare, submission)
        answer = await self._writer.submit(submission, prepared)
        stamp, record_id = answer.stamp, answer.id.hex()
        if not answer.replayed:
            verdict = "observed" if stamp.observed else stamp.verdict
            self.metrics.records(record.kind, verdict, stamp.observed or stamp.code).inc()
            if stamp.observed:
                self.metrics.observed.labels(stamp.observed).inc()
            if stamp.charges:
                self._shared_limits.note(stamp.charges)
        # A replay is announced too: the replica that logged the question may have died before it could.
        if self._webhooks and stamp.verdict == "ask" and stamp.question is None:
            kind = "call" if record.kind == "action" else "request"
            wait = (await asyncio.to_thread(self.reader().lineage, record.agent)).root.wait
            self._webhooks.announce(self.metrics, self.access.origin, record_id, kind, record.agent, stamp.time, wait)
        return submission, Stamped(
            id=record_id,
            verdict=stamp.verdict,
            code=stamp.code,
            stamp=answer.stamp_bytes,
            message=answer.message,
            example=cbor.encode(answer.example) if answer.example else None,
            replayed=answer.replayed,
        )


def _opened(caller: Caller, sent: SignedRecord, *, is_checked: bool = False) -> Submission:
    try:
        signed = unsafe_reopen(sent.record) if is_checked else open_record(sent.record)
        if not may_submit(caller, signed):
            raise not_theirs(caller, signed)
        detail = open_details(signed.record, sent.detail, None).detail
    except Invalid as error:
        raise Refused(error.code, error.cause) from None
    except Malformed as error:
        raise Refused("malformed", str(error)) from None
    return Submission(signed, detail, sent.detail, revision=sent.lineage)
