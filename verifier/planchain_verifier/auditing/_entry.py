"""An entry of a log, opened part by part as it is needed. A part that is not sound raises `Invalid`."""

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from planchain_schemas.errors import Malformed
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp

from ..log import Invalid, Signed, Stored, open_record
from ..rules._judge import Details, open_details

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

_BATCH_BYTES, _BYTES_AHEAD = 2**16, 2**21


class Entry:
    def __init__(self, stored: Stored, proof: Sequence[bytes] = ()) -> None:
        self.stored, self.proof = stored, proof

    @cached_property
    def stamp(self) -> Stamp:
        try:
            return Stamp.from_bytes(self.stored.stamp)
        except Malformed as error:
            raise Invalid("malformed", f"the stamp is malformed: {error}") from None

    @cached_property
    def signed(self) -> Signed[Record]:
        return open_record(self.stored.envelope)

    @cached_property
    def details(self) -> Details:
        details = open_details(self.signed.record, self.stored.detail, self.stored.reading)
        if self.stored.reading is not None and details.reading_digest != self.stamp.reading:
            raise Invalid("wrong_detail", "the reading is not the one that its stamp commits to")
        return details

    @property
    def lacks_detail(self) -> bool:
        return self.signed.record.detail is not None and self.stored.detail is None

    @property
    def lacks_reading(self) -> bool:
        return self.stamp.reading is not None and self.stored.reading is None


@contextlib.contextmanager
def at_entry(index: int) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(error.code, error.cause, index) from None


def with_signatures_checked_in(executor: "Executor", entries: Iterator[Entry]) -> Iterator[Entry]:
    """The same entries in the same order, each having been asked for its record in another process."""
    sent: deque[tuple[Future[list[Entry]], int]] = deque()
    batch, size, failure = [], 0, None
    try:
        for entry in entries:
            batch.append(entry)
            if (size := size + sum(map(len, filter(None, entry.stored)))) >= _BATCH_BYTES:
                sent.append((executor.submit(_open_records, batch), size))
                batch, size = [], 0
                while sum(held for _, held in sent) > _BYTES_AHEAD:
                    yield from sent.popleft()[0].result()
    except Invalid as error:  # a fault in an earlier entry must be reported first
        failure = error
    for opening, _ in sent:
        yield from opening.result()
    yield from batch
    if failure:
        raise failure


def _open_records(batch: list[Entry]) -> list[Entry]:
    with contextlib.suppress(Invalid):  # it is raised again when that entry's turn comes
        for entry in batch:
            _ = entry.signed
    return batch
