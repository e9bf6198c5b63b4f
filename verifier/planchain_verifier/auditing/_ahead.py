"""Opening an export's entries in batches, ahead of the replay, with signatures in other processes if there are any.

One kind of work at a time keeps the processor's caches warm. Nothing is reported from here: a batch with a fault
is handed on unopened, and the replay then meets the fault in its turn.
"""

from collections import deque
from collections.abc import Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from planchain_schemas.envelope import Envelope, split
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import public_key
from planchain_schemas.records import Record, parse_record
from planchain_schemas.stamps import Stamp

from ..log._errors import Invalid
from ..log._export import Stored
from ..log._signatures import Signed, signature_holds
from ..rules._judge import Details, open_details

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_Read: TypeAlias = tuple[Stored, list[bytes]]

_BATCH_ENTRIES, _BATCH_BYTES, _BATCHES_AHEAD = 128, 2**20, 16


class Opened(NamedTuple):
    stamp: Stamp
    signed: Signed[Record]
    details: Details


def opened_ahead(entries: Iterator[_Read], executor: "Executor | None") -> Iterator[tuple[_Read, Opened | None]]:
    waiting: deque[tuple[list[_Read], int, Future[bool] | None]] = deque()
    most, failure, more = _BATCHES_AHEAD if executor else 1, None, True
    while more or waiting:
        while more and len(waiting) < most and sum(size for _, size, _ in waiting) < most * _BATCH_BYTES:
            batch, size, more = [], 0, False
            try:
                for read in entries:
                    batch.append(read)
                    size += sum(map(len, filter(None, read[0])))
                    if more := len(batch) == _BATCH_ENTRIES or size >= _BATCH_BYTES:
                        break
            except Invalid as error:
                failure = error
            checking = executor.submit(_all_signed, [stored.envelope for stored, _ in batch]) if executor else None
            waiting.append((batch, size, checking))
        batch, _, checking = waiting.popleft()
        yield from zip_longest(batch, _open([stored for stored, _ in batch], checking))
    if failure:
        raise failure


def _open(batch: list[Stored], checking: "Future[bool] | None") -> list[Opened]:
    try:
        envelopes = [split(stored.envelope) for stored in batch]
        if not (checking.result() if checking else all(map(_holds, envelopes))):
            return []
        records = [Signed(parse_record(parts.payload), parts.id, parts.signer, parts.data) for parts in envelopes]
        return [
            Opened(Stamp.from_bytes(stored.stamp), signed, open_details(signed.record, stored.detail, stored.reading))
            for stored, signed in zip(batch, records, strict=True)
        ]
    except (Invalid, Malformed):
        return []


def _all_signed(envelopes: list[bytes]) -> bool:
    return all(_holds(split(envelope)) for envelope in envelopes)


def _holds(parts: Envelope) -> bool:
    return signature_holds(public_key(parts.signer), parts.signed, parts.signature)
