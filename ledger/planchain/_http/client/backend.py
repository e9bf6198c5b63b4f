"""`RemoteBackend`: the `Backend` of `Ledger("https://…")`. It decides nothing: every verdict is the server's."""

import contextlib
import functools
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import cast

from planchain._decision import Decision
from planchain._errors import LedgerError, Refused, Unauthorized
from planchain._http.wire import (
    RECORDS,
    STALE,
    Entry,
    Examined,
    Page,
    Previewed,
    Scrubbed,
    SignedRecord,
    Snapshot,
    Stamped,
    Trial,
    body_digest,
    submitter_of,
)
from planchain._keys.folder import KeyFolder
from planchain._writer.backend import Answer, Stale, Submission, T, check_id
from planchain._writer.stores import Query, Row, is_storable
from planchain_schemas import cbor
from planchain_schemas.details import Detail
from planchain_schemas.envelope import split
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.model import NAME_PATTERN
from planchain_schemas.records import Delegation, Plan, Reanchor, Refinement
from planchain_schemas.stamps import Stamp
from planchain_verifier.explain import printable
from planchain_verifier.log import Invalid, Trust
from planchain_verifier.rules import Attempt, Lineage, State

from .client import Client, NotFound
from .credentials import Credential, Credentials, Holder, Sight
from .storage import ServerStorage

_NAME = re.compile(NAME_PATTERN)


@dataclass
class _Seen:
    """What the server last showed of one agent."""

    lineage: Lineage | None = None
    idle: deque[State] = field(default_factory=lambda: deque(maxlen=1))


class RemoteBackend:
    def __init__(self, url: str, keys: KeyFolder, clock: Callable[[], float], owner: Signer | None) -> None:
        self._client, self._credentials = Client(url, clock), Credentials(keys, owner)
        self._seen: Callable[[str], _Seen] = functools.lru_cache(1024)(lambda _: _Seen())
        self._agents: deque[tuple[str, str]] = deque(maxlen=2048)  # of recent records, to know which key may read one

    def now(self) -> int:
        return self._client.now()

    def trust(self) -> Trust:
        reply, _ = self._client.call("/v1/trust", self._readers(None), [("names", "true")])
        return Trust.parse(reply.body.decode(errors="replace"))

    def enrol(self, owner: str) -> None:
        try:
            if self.trust().name_of(owner) is not None:
                return
        except Unauthorized:
            pass
        advice = f"its operator can add `--owner {owner}` to `planchain serve`"
        raise Refused("untrusted_owner", f"{self._client.name} does not trust this machine's owner key; {advice}")

    def hold(self, agent: str, signer: Signer) -> None:
        self._credentials.hold(agent, signer)

    def inspect(self, agent: str, look: Callable[[State], T]) -> T:
        return self._inspect(agent, look, "run")

    def lineage(self, agent: str, *, recent: bool = False) -> Lineage:
        if not recent or (lineage := self._seen(agent).lineage) is None:
            lineage = self._seen(agent).lineage = self._inspect(agent, lambda state: state.lineage(agent), "agent")
        return lineage

    def preview(self, agent: str, attempt: Attempt, revision: int | None = None) -> Decision:
        call = {"tool": attempt.tool, "args": attempt.args, "fault": attempt.fault}
        detail = Detail.checked({"salt": os.urandom(16), "call": call, "facts": attempt.facts})
        body = Trial(agent=agent, detail=detail.to_bytes(), lineage=revision).encoded()
        with self._minding_lineage(agent):
            reply, _ = self._client.call("/v1/check", self._readers(agent), [("sha256", body_digest(body))], body)
        answer = self._client.parse(Previewed, reply)
        return Decision(answer.verdict, answer.code, answer.message, observed=answer.observed)

    def submit(self, submission: Submission) -> Answer:
        signed, log = submission.signed, self._client.log()
        record = signed.record
        body = SignedRecord(record=signed.envelope, detail=submission.detail_bytes, lineage=submission.revision)
        if isinstance(record, Refinement | Reanchor):
            self._seen(record.agent).lineage = None
        with self._minding_lineage(record.agent):
            writers = self._credentials.for_writing(log, submitter_of(record), signed.signer)
            reply, _ = self._client.call(RECORDS, writers, body=body.encoded())
        stamped = self._client.parse(Stamped, reply)
        try:
            stamp, example = Stamp.from_bytes(stamped.stamp), stamped.example and cbor.decode(stamped.example)
            if stamped.id != signed.id.hex():
                raise Malformed("it is for another record")
        except Malformed as error:
            raise LedgerError(f"the answer of {self._client.name} cannot be used: {error}") from None
        self._agents.extend([(known.hex(), record.agent) for known in (signed.id, stamp.question) if known])
        if isinstance(record, Plan | Delegation) and stamp.verdict == "allow":
            begun = record.agent if isinstance(record, Plan) else f"{record.agent}/{record.name}"
            self._credentials.note(log, begun, record.holder)
        # The answer to a lost try never reached the caller, so for the caller this is the first.
        return Answer(signed.id, stamp, stamped.message, example or None, stamped.replayed and not reply.resent)

    def find(self, record_id: str) -> Row:
        agent = dict(self._agents.copy()).get(check_id(record_id))
        return self._find(record_id, agent)

    def rows(self, query: Query) -> Iterator[Row]:
        names = (name for name in (query.run, query.agent) if name is not None)
        if not (all(map(_could_be_agent, names)) and is_storable(query.tool or "")):
            return
        with_root = query.verdict in (None, "allow") and (not query.kinds or "plan" in query.kinds)
        sight: Sight = "agent" if query.agent else "key" if with_root else "run"
        readers: Iterable[Credential] = self._readers(query.agent or query.run, sight)
        while True:
            stated = query._asdict() | {"kinds": None, "newest_first": "true" if query.newest_first else None}
            kinds = (("kind", kind) for kind in query.kinds)
            try:
                reply, reader = self._client.call(RECORDS, readers, (*stated.items(), *kinds))
            except NotFound:
                return
            page, readers = self._client.parse(Page, reply), [reader]
            yield from map(self._row, page.entries)
            if page.last is None:
                return
            query = query._replace(stop=page.last) if query.newest_first else query._replace(start=page.last + 1)

    def receipt(self, record_id: str) -> bytes:
        readers = self._readers(dict(self._agents.copy()).get(check_id(record_id)))
        return self._client.call(f"{RECORDS}/{record_id}/receipt", readers)[0].body

    def checkpoint(self) -> str:
        return self._client.public("/v1/checkpoint").body.decode(errors="replace")

    def export(self, run: str | None = None, since: Sequence[int] = (), after: int = 0) -> Iterator[bytes]:
        query = (("run", run), ("after", after or None), *(("since", size) for size in since))
        yield from self._client.call("/v1/export", self._readers(None), query, stream=True)[0].rest

    def scrub(self) -> str:
        try:
            reply, _ = self._client.call("/v1/scrub", self._credentials.wide(), body=b"")
        except NotFound:
            return "the files of the server's store, until the server is upgraded and you erase again"
        except LedgerError as error:
            raise LedgerError(f"the details are deleted, but may still be in files: {error}; erase again") from None
        return printable(self._client.parse(Scrubbed, reply).remains, 1000)

    def examine(self, progress: Callable[[int], object] | None) -> Examined:
        """What the server finds when it holds its store against its log."""
        reply, _ = self._client.call("/v1/doctor", self._credentials.wide(), stream=True)
        unread = b""
        for chunk in reply.rest:
            *lines, unread = (unread + chunk).split(b"\n")
            for line in lines:
                if (so_far := self._client.parse(Examined, reply._replace(body=line))).done:
                    return so_far
                if progress:
                    progress(so_far.entries)
        raise LedgerError(f"{self._client.name} could not finish examining its store; its log says why")

    def check_ready(self) -> None:
        self._client.public("/readyz")

    def close(self) -> None:
        self._client.close()

    def _readers(self, agent: str | None, sight: Sight = "agent") -> Iterator[Credential]:
        return self._credentials.for_reading(self._client.log(), agent, sight)

    @contextlib.contextmanager
    def _minding_lineage(self, agent: str) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            if error.code != STALE:
                raise
            self._seen(agent).lineage = None
            raise Stale(error.message) from None

    def _key_of(self, run: str) -> bytes | None:
        try:
            reply, _ = self._client.call("/v1/state", self._credentials.wide(), [("agent", run)])
        except (NotFound, Unauthorized, Refused):
            return None
        return self._client.parse(Snapshot, reply).key

    def _find(self, record_id: str, agent: str | None) -> Row:
        reply, _ = self._client.call(f"{RECORDS}/{record_id}", self._readers(agent, "run"))
        row = self._row(self._client.parse(Entry, reply))
        if not row.id.hex().startswith(record_id.lower()):
            raise LedgerError(f"{self._client.name} sent another record than {record_id}")
        return row

    def _row(self, entry: Entry) -> Row:
        """People sign answers by id, so a server must not be able to put one record under another's."""
        row = Row(**dict(entry))
        with contextlib.suppress(Malformed):
            if split(row.envelope).id == row.id:
                return row
        raise LedgerError(f"{self._client.name} sent a record under an id that is not its own")

    def _inspect(self, agent: str, look: Callable[[State], T], sight: Sight) -> T:
        if not _could_be_agent(agent):
            raise NotFound(f"there is no run {agent!r} in this ledger")

        def fetch(agent: str, cell: str | None, *, records: bool = True, sight: Sight = "run") -> Snapshot:
            wanted = "true" if records and cell is None else None
            query = {"agent": agent, "cell": cell, "records": wanted, "names": wanted}
            reply, reader = self._client.call("/v1/state", self._readers(agent, sight), query.items())
            if isinstance(reader, Holder) and reader.agent:
                self._credentials.learn(self._client.log(), reader)
            return self._client.parse(Snapshot, reply)

        # Taken out while in use, so that no thread waits for another's request.
        state = None
        with contextlib.suppress(IndexError):
            state = self._seen(agent).idle.pop()
        try:
            snapshot = fetch(agent, None, records=state is None, sight=sight)
            if state is None:
                storage = ServerStorage(agent, fetch, lambda record_id: self._find(record_id, agent), self._key_of)
                state = State(agent.partition("/")[0], Trust.parse(snapshot.trust or ""), storage)
            cast("ServerStorage", state.storage).show(snapshot)
            state.forget()
            result = look(state)
        except (Malformed, Invalid) as error:
            raise LedgerError(f"what {self._client.name} shows of {agent} cannot be used: {error}") from None
        self._seen(agent).idle.append(state)
        return result


def _could_be_agent(name: str) -> bool:
    """Other text might not fit in a request."""
    return all(len(part) <= MAX_NAME and _NAME.fullmatch(part) and is_storable(part) for part in name.split("/"))
