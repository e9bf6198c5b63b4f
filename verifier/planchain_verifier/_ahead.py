"""Opening an export's records, with their signatures checked ahead in other processes if the caller has some."""

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeAlias

from planchain_schemas._envelope import split
from planchain_schemas._errors import Malformed
from planchain_schemas._keys import public_key
from planchain_schemas._records import Record

from ._errors import Invalid
from ._export import Stored
from ._signatures import Signed, open_record, signature_holds, unsafe_reopen

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_Read: TypeAlias = tuple[Stored, list[bytes]]

_BATCH_ENTRIES, _BATCH_BYTES, _BATCHES_AHEAD = 512, 2**20, 16


def checked_ahead(entries: Iterator[_Read], executor: "Executor | None") -> Iterator[tuple[Stored, list[bytes], bool]]:
    """Each entry, and whether its signature is already known to hold. Errors keep their place in the order."""
    if executor is None:
        yield from ((stored, proof, False) for stored, proof in entries)
        return
    waiting: deque[tuple[list[_Read], int, Future[list[bool]]]] = deque()
    failure, more = None, True
    while more or waiting:
        while (
            more and len(waiting) < _BATCHES_AHEAD and sum(item[1] for item in waiting) < _BATCHES_AHEAD * _BATCH_BYTES
        ):
            batch, size, more = [], 0, False
            try:
                for read in entries:
                    batch.append(read)
                    size += sum(len(part) for part in read[0] if part)
                    if more := len(batch) == _BATCH_ENTRIES or size >= _BATCH_BYTES:
                        break
            except Invalid as error:
                failure = error
            waiting.append((batch, size, executor.submit(_signatures_hold, [read[0].envelope for read in batch])))
        batch, _, future = waiting.popleft()
        for (stored, proof), holds in zip(batch, future.result(), strict=True):
            yield stored, proof, holds
    if failure:
        raise failure


def opened(envelope: bytes, *, checked: bool) -> Signed[Record]:
    try:
        return unsafe_reopen(envelope) if checked else open_record(envelope)
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None


def _signatures_hold(envelopes: list[bytes]) -> list[bool]:
    return list(map(_holds, envelopes))


def _holds(envelope: bytes) -> bool:
    try:
        parts = split(envelope)
    except Malformed:
        return False
    return signature_holds(public_key(parts.signer), parts.signed, parts.signature)
