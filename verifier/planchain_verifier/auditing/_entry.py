"""An entry of a log, opened part by part as it is needed. A part that is not sound raises `Invalid`."""

import contextlib
from collections.abc import Iterator, Sequence
from functools import cached_property

from planchain_schemas.errors import Malformed
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp

from ..log import Invalid, Signed, Stored, open_record, unsafe_reopen
from ..rules._judge import Details, open_details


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


class UnsafeEntry(Entry):
    """For a part of an audit whose signatures other parts check."""

    @cached_property
    def signed(self) -> Signed[Record]:
        try:
            return unsafe_reopen(self.stored.envelope)
        except Malformed as error:
            raise Invalid("malformed", str(error)) from None


@contextlib.contextmanager
def at_entry(index: int) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        raise Invalid(error.code, error.cause, index) from None
