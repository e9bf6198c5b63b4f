"""What `Ledger` and `Run` need of a log, whether it is kept in this process or by a server."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from planchain_schemas._details import Detail
from planchain_schemas._effects import Reading
from planchain_schemas._keys import Signer
from planchain_schemas._records import Record
from planchain_schemas._stamps import Stamp
from planchain_verifier._signatures import Signed
from planchain_verifier._standing import Standing
from planchain_verifier._state import State
from planchain_verifier._survey import Attempt
from planchain_verifier._trust import Trust

from .._decision import Decision
from .._errors import LedgerError
from .._stores import Query, Row

T = TypeVar("T")


class Submission(NamedTuple):
    signed: Signed[Record]
    detail: Detail | None = None
    detail_bytes: bytes | None = None
    # The effects that were worked out while the facts were gathered. They never travel: a server derives its own.
    reading: Reading | None = None
    lineage: int | None = None  # `Standing.records` of the recent standing under which the facts were gathered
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

    def standing(self, agent: str, *, recent: bool = False) -> Standing:
        """A `recent` one may be out of date, and `submit` then raises `Stale`."""

    def preview(self, agent: str, attempt: Attempt, lineage: int | None = None) -> Decision:
        """Raises `Stale` unless `lineage`, as in a submission, is current."""

    def submit(self, submission: Submission) -> Answer: ...

    def find(self, record_id: str) -> Row:
        """The entry with this id, or with an id that starts so."""

    def rows(self, query: Query) -> Iterator[Row]: ...

    def receipt(self, record_id: str) -> bytes: ...

    def checkpoint(self) -> str: ...

    def export(self, run: str | None = None, since: Sequence[int] = ()) -> Iterator[bytes]:
        """The whole log, or one run with a consistency proof from each size in `since`."""

    def close(self) -> None: ...
