"""What `Ledger` and `Run` need of a log, whether it is kept in this process or by a server."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from planchain._decision import Decision
from planchain._errors import LedgerError, PlanchainError
from planchain_schemas.details import Detail
from planchain_schemas.effects import Reading
from planchain_schemas.keys import Signer
from planchain_schemas.records import Record
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import Signed, Trust
from planchain_verifier.rules import Attempt, Lineage, State

from .stores import Query, Row

T = TypeVar("T")


class Submission(NamedTuple):
    signed: Signed[Record]
    detail: Detail | None = None
    detail_bytes: bytes | None = None
    # The effects that were worked out while the facts were gathered. They never travel: a server derives its own.
    reading: Reading | None = None
    revision: int | None = None  # `Lineage.revision` of the recent lineage under which the facts were gathered
    unsent: bool = False  # it was signed just now, so it cannot be in the log


class Stale(LedgerError):
    """A submission's lineage has grown, so its facts may be too few. Nothing was logged."""

    def __init__(self, message: str = "the agent's lineage has grown since this call was read") -> None:
        super().__init__(message)


class Answer(NamedTuple):
    id: bytes
    stamp: Stamp
    message: str | None = None
    example: dict[str, Any] | None = None
    replayed: bool = False
    stamp_bytes: bytes = b""  # from a keeper, which has them at hand


def check_id(record_id: str) -> str:
    if not isinstance(record_id, str) or not re.fullmatch(r"[0-9a-fA-F]{8,64}", record_id):
        raise PlanchainError(f"{record_id!r} is not an id: give at least its first 8 hexadecimal digits")
    return record_id.lower()


class Backend(Protocol):
    """A failure of the log is a `LedgerError`; a record that has no place in it is `Refused`."""

    def now(self) -> int:
        """The ledger's clock, in milliseconds."""

    def trust(self) -> Trust: ...

    def enrol(self, owner: str) -> None:
        """Trust this key as an owner, if that is for this process to decide."""

    def inspect(self, agent: str, look: Callable[[State], T]) -> T:
        """Call `look` with the present state of an agent's run. It must not keep the state."""

    def hold(self, agent: str, signer: Signer) -> None:
        """This process has an agent's key. A server shows an agent's branch to whoever proves that."""

    def lineage(self, agent: str, *, recent: bool = False) -> Lineage:
        """A `recent` one may be out of date, and `submit` then raises `Stale`."""

    def preview(self, agent: str, attempt: Attempt, revision: int | None = None) -> Decision:
        """Raises `Stale` unless `revision`, as in a submission, is current."""

    def submit(self, submission: Submission) -> Answer: ...

    def find(self, record_id: str) -> Row:
        """The entry with this id, or with an id that starts so."""

    def rows(self, query: Query) -> Iterator[Row]: ...

    def receipt(self, record_id: str) -> bytes: ...

    def checkpoint(self) -> str: ...

    def export(self, run: str | None = None, since: Sequence[int] = (), after: int = 0) -> Iterator[bytes]:
        """The log less its first `after` entries, or one run with a consistency proof from each size in `since`."""

    def scrub(self) -> str:
        """Clear erased details out of the store's files. Returns where, beyond those, they can still be."""

    def close(self) -> None: ...
