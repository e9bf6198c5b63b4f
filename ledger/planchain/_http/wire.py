"""What client and server both know: the bodies of the API, and the signature by which a key proves itself.

Bytes are written as base64url. Unknown fields are ignored, so that either side can be upgraded first.
"""

import base64
import hashlib
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from planchain_schemas.keys import Signer, public_key
from planchain_schemas.limits import MAX_DETAIL_BYTES
from planchain_schemas.model import AgentId, Count
from planchain_schemas.records import Plan, Record
from planchain_schemas.stamps import VerdictName
from planchain_verifier.log import signature_holds

MAX_BODY_BYTES = MAX_DETAIL_BYTES * 4 // 3 + 2**20
PASS_LIFETIME = 60_000
TIME_HEADER = "planchain-time"
RECORDS = "/v1/records"
STALE = "stale_lineage"


class Body(BaseModel):
    model_config = ConfigDict(strict=True, ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)

    def encoded(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_defaults=True)


class Health(Body):
    log: Annotated[str, Field(description="The log's origin.")]


class Problem(Body):
    code: str
    error: str


class SignedRecord(Body):
    record: Annotated[bytes, Field(description="The COSE_Sign1 envelope.")]
    detail: Annotated[bytes | None, Field(description="The CBOR detail that the record commits to.")] = None
    lineage: Annotated[
        Count | None,
        Field(description="How many records the agent's lineage had. If it has grown, nothing is logged."),
    ] = None


class Stamped(Body):
    id: str
    verdict: VerdictName
    code: str
    stamp: bytes
    message: str | None = None
    example: Annotated[bytes | None, Field(description="For `widens`, as CBOR.")] = None
    replayed: bool = False


class Trial(Body):
    agent: AgentId
    detail: Annotated[bytes, Field(description="A CBOR detail with a call.")]
    lineage: Annotated[Count | None, Field(description="As for a record.")] = None


class Previewed(Body):
    verdict: VerdictName
    code: str
    message: str
    observed: str | None = None


class Scrubbed(Body):
    remains: Annotated[str, Field(description="Where erased details can still be, in words.")]


class Snapshot(Body):
    """One agent's share of its run's state, at one moment."""

    last: Annotated[bytes, Field(description="The stamp of the run's latest entry, without its digests.")]
    cells: dict[str, bytes | None]
    records: list[bytes] = []
    trust: str | None = None
    params: Annotated[bytes | None, Field(description="A CBOR detail with the run's parameters alone.")] = None
    own_params: Annotated[list[bytes] | None, Field(description="In CBOR, those of the lineage's records.")] = None
    key: Annotated[bytes | None, Field(description="The key of the run's digests. No agent is given it.")] = None


class Entry(Body):
    number: int
    id: bytes
    run: str
    seq: int
    agent: str
    kind: str
    verdict: Literal["allow", "ask", "deny"]
    time: int
    envelope: bytes
    stamp: bytes
    hashes: bytes
    tool: str | None = None
    message: str | None = None
    detail: bytes | None = None
    reading: bytes | None = None


class Page(Body):
    entries: list[Entry]
    last: Annotated[int | None, Field(description="Where the search stopped, if more may follow.")] = None


class Flaw(Body):
    code: str
    first: str
    count: Count


class Examined(Body):
    """One line of an examination. Only the last is `done`."""

    entries: Count = 0
    done: bool = False
    problems: list[Flaw] = []
    repairable: bool = False


class Pass(NamedTuple):
    """A key's short-lived signature on one request to one log."""

    key: str
    agent: str  # whose key it is; empty for an owner's
    expires: int
    signature: bytes = b""

    @classmethod
    def parse(cls, text: str) -> "Pass":
        """Raises `ValueError`."""
        key, agent, expires, signature = text.split(".")
        return cls(key, base64.urlsafe_b64decode(agent).decode(), int(expires), base64.urlsafe_b64decode(signature))

    def header(self) -> str:
        agent, signature = (base64.urlsafe_b64encode(part).decode() for part in (self.agent.encode(), self.signature))
        return f"Planchain {self.key}.{agent}.{self.expires}.{signature}"

    def signed(self, signer: Signer, log: str, method: str, target: str) -> "Pass":
        return self._replace(signature=signer.sign(self._message(log, method, target)))

    def holds(self, log: str, method: str, target: str) -> bool:
        return signature_holds(public_key(self.key), self._message(log, method, target), self.signature)

    def _message(self, log: str, method: str, target: str) -> bytes:
        """What a record's signature covers starts with the byte 0x84, so neither can stand for the other."""
        return f"planchain request 1\n{log}\n{method} {target}\n{self.expires}\n{self.agent}".encode()


def submitter_of(record: Record) -> str:
    """The agent that a pass must name. A run has no key of its own in the log until it has been started."""
    return record.issued.name if isinstance(record, Plan) and record.issued else record.agent


def body_digest(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()
