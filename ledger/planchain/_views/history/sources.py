"""Where entries come from: a ledger, through its `Backend`, or an export. Both answer the same queries."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from time import time
from typing import IO, Literal, NamedTuple, cast

from planchain._approvals.people import People
from planchain._errors import LedgerError, PlanchainError, Unauthorized
from planchain._scratch import Scratch
from planchain._writer.backend import Backend, check_id
from planchain._writer.stores import Query
from planchain_schemas.records import Plan
from planchain_verifier.auditing import Audit, audit
from planchain_verifier.log import Export, Invalid, Trust

from .entries import LogEntry

_PROGRESS_EVERY = 256  # entries
_BROKEN = ("damaged", "cut_off")  # the reading itself stops at these


class Assurance(NamedTuple):
    """How far to believe what is read."""

    status: Literal["live", "unverified", "verified", "self_checked", "failed"]
    audit: Audit | None = None
    fault: Invalid | None = None

    @property
    def has_sound_part(self) -> bool:
        """A fault that lies at no one place, such as the wrong key, leaves no entry worth reading."""
        return self.fault is None or self.fault.index is not None or self.fault.code in _BROKEN

    @property
    def sentence(self) -> str:
        if self.audit:
            keys = "the trust file" if self.status == "verified" else "the keys that the ledger itself names"
            return f"Every signature, link and verdict of {self.audit.entries:,} entries holds under {keys}."
        if self.fault:
            return f"{self.fault}. Believe nothing that is read from this log."
        if self.status == "live":
            return "Read from the ledger as it stands, with no audit."
        return "This export is unverified: anyone could have written it. Give --trust FILE to audit it."


class Source(ABC):
    assurance: Assurance
    trust: Trust | None
    progress: Callable[[int], object] | None = None  # hears now and then which entry is being read

    def _passing(self, index: int) -> None:
        if self.progress and index % _PROGRESS_EVERY == 0:
            self.progress(index)

    @abstractmethod
    def entries(self, query: Query) -> Iterator[LogEntry]:
        """Oldest first."""

    def newest(self, query: Query, count: int, wanted: Callable[[LogEntry], bool] = bool) -> list[LogEntry]:
        """The last `count` wanted entries, oldest first."""
        return list(deque(filter(wanted, self.entries(query)), count))

    def find(self, record_id: str) -> LogEntry:
        """The entry with this id, or with an id that starts so."""
        start = check_id(record_id)
        found = list(islice((entry for entry in self.entries(Query()) if entry.id.startswith(start)), 2))
        if len(found) != 1:
            raise PlanchainError(f"{'more than one' if found else 'no'} record has the id {record_id}")
        return found[0]

    def gather(self, ids: Collection[bytes]) -> dict[bytes, LogEntry]:
        """Those of these entries that are here."""
        cited = (entry for entry in self.entries(Query()) if entry.signed.id in ids)
        return {entry.signed.id: entry for entry in islice(cited, len(ids))}

    @abstractmethod
    def people(self, run: str) -> People:
        """The names of a run of which an entry has been read."""

    def now(self) -> int:
        return int(time() * 1000)

    def at(self, number: int) -> LogEntry:
        for entry in self.entries(Query(start=number, stop=number + 1)):
            return entry
        raise PlanchainError(f"there is no entry {number} here")

    def plan_stop(self, plan: Plan) -> LogEntry | None:
        """The revocation of the issued plan that a run was started from, which stops the run too."""
        found = self.entries(Query(run=plan.issued.name, kinds=("revocation",))) if plan.issued else ()
        return next((entry for entry in found if entry.stops(plan)), None)

    def root(self, run: str) -> LogEntry:
        if run and (entry := next(self.entries(Query(run=run, kinds=("plan",))), None)):  # a store reads "" as any run
            return entry
        raise PlanchainError(f"there is no run {run!r} here; `planchain show` lists the runs")


class LiveSource(Source):
    """A ledger has indexes, so it is not read through to find an entry."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.trust, self.assurance = backend, backend.trust(), Assurance("live")
        self._people = lru_cache(1024)(self._read_people)

    def people(self, run: str) -> People:
        return self._people(run)

    def _read_people(self, run: str) -> People:
        try:
            return _people_of(self.root(run), self.trust)
        except Unauthorized:  # a delegate's key reads only its own branch
            return People(self.trust)

    def entries(self, query: Query) -> Iterator[LogEntry]:
        for row in self.backend.rows(query):
            self._passing(row.number)
            yield LogEntry(row.stored)

    def newest(self, query: Query, count: int, wanted: Callable[[LogEntry], bool] = bool) -> list[LogEntry]:
        return list(islice(filter(wanted, self.entries(query._replace(newest_first=True))), count))[::-1]

    def find(self, record_id: str) -> LogEntry:
        return LogEntry(self.backend.find(record_id).stored)

    def gather(self, ids: Collection[bytes]) -> dict[bytes, LogEntry]:
        found = {}
        for record_id in ids:
            try:
                found[record_id] = self.find(record_id.hex())
            except LedgerError:
                raise
            except PlanchainError:
                continue
        return found

    def now(self) -> int:
        return self.backend.now()


class ExportSource(Source):
    """Each query is one pass over the file, so only one may be under way at a time."""

    def __init__(
        self,
        file: IO[bytes],
        trust: Trust | None,
        *,
        own_keys: bool = False,
        checkpoints: Sequence[str] = (),
        verifying: Callable[[int, int], object] | None = None,
    ) -> None:
        self._unnamed, self._named = People(trust), dict[str, People]()  # by run, where its plan has names
        self._alike: dict[object, People] = {}  # a fleet's runs share one
        self._file, self.trust, self.assurance = file, trust, Assurance("unverified")
        self.run: str | None = None  # if it is one run's export
        try:
            export = self._rewound()
        except Invalid as error:
            self.fail(error)
            return
        if export.start:  # its runs may lack their plans, answers and earlier calls
            cause = f"this export leaves out the log's first {export.start} entries, so only `verify --state` reads it"
            raise PlanchainError(f"{cause}; ask for one without --after")
        self.run = export.run
        if trust is not None:
            file.seek(0)
            try:
                with Scratch() as scratch:
                    result = audit(file, trust, checkpoints=checkpoints, progress=verifying, scratch=scratch)
                self.assurance = Assurance("self_checked" if own_keys else "verified", result)
            except Invalid as error:
                self.assurance = Assurance("failed", fault=error)

    def fail(self, fault: Invalid) -> None:
        """Note a fault that was met in the reading. What precedes it can still be read."""
        earlier = self.assurance.fault
        if earlier and (fault.index is None or (earlier.index is not None and fault.index >= earlier.index)):
            fault = Invalid("malformed", fault.cause)
        elif self.run and fault.code in _BROKEN:  # a position in the file is not an index in the log
            fault = Invalid(fault.code, fault.cause)
        self.assurance = Assurance("failed", fault=fault)

    def at_fault(self) -> LogEntry | None:
        """The entry that failed the audit, if it is there and can be opened."""
        if (fault := self.assurance.fault) and fault.index is not None:
            with suppress(Invalid):
                entries = (LogEntry(stored) for stored, _ in self._rewound().entries())
                return next((entry for entry in entries if entry.stamp.index == fault.index), None)
        return None

    def entries(self, query: Query) -> Iterator[LogEntry]:
        fault = self.assurance.fault
        if not self.assurance.has_sound_part:
            return
        ends = [end for end in (query.stop, fault.index if fault else None) if end is not None]
        try:
            for stored, _ in self._rewound().entries():
                entry = LogEntry(stored)
                self._passing(entry.stamp.index)
                if ends and entry.stamp.index >= min(ends):
                    return
                if isinstance(plan := entry.record, Plan) and (plan.names or plan.owner_name):
                    named = (plan.owner(entry.signed.signer), plan.owner_name, *(plan.names or {}).items())
                    self._named[plan.run] = self._alike.setdefault(named, _people_of(entry, self.trust))
                if _matches(query, entry):
                    yield entry
        except Invalid:
            if fault is None:  # otherwise the audit has named the damage, and what precedes it is worth seeing
                raise

    def people(self, run: str) -> People:
        return self._named.get(run, self._unnamed)

    def _rewound(self) -> Export:
        self._file.seek(0)
        return Export(self._file)


def _people_of(root: LogEntry, trust: Trust | None) -> People:
    plan = cast("Plan", root.record)
    return People(trust, plan, plan.owner(root.signed.signer))


def _matches(query: Query, entry: LogEntry) -> bool:
    record, stamp = entry.record, entry.stamp
    return (
        stamp.index >= query.start
        and query.run in (None, record.run)
        and query.agent in (None, record.agent)
        and query.verdict in (None, stamp.verdict)
        and (not query.kinds or record.kind in query.kinds)
        and (query.since is None or stamp.time >= query.since)
        and (query.until is None or stamp.time < query.until)
        and (query.tool is None or (entry.call is not None and entry.call.tool == query.tool))
    )
