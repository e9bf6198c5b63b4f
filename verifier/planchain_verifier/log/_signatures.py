"""Opening a record checks its signature before handing over the contents."""

from typing import Generic, NamedTuple, TypeVar

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError

from planchain_schemas import cbor
from planchain_schemas.envelope import Envelope, split, unsafe_payload
from planchain_schemas.errors import Malformed
from planchain_schemas.keys import public_key
from planchain_schemas.records import Record, parse_record

from ._errors import Invalid

R_co = TypeVar("R_co", bound=Record, covariant=True)


class Signed(NamedTuple, Generic[R_co]):
    """A record whose signature is known to hold."""

    record: R_co
    id: bytes
    signer: str
    envelope: bytes


def signature_holds(key: bytes, message: bytes, signature: bytes) -> bool:
    """libsodium, unlike OpenSSL, refuses small-order keys, for which one signature fits any message."""
    if len(key) != 32 or len(signature) != 64:
        return False
    try:
        crypto_sign_open(signature + message, key)
    except BadSignatureError:
        return False
    return True


def open_record(envelope: bytes) -> Signed[Record]:
    try:
        return _contents(check_signature(envelope))
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None


def check_signature(envelope: bytes) -> Envelope:
    try:
        parts = split(envelope)
        if not signature_holds(public_key(parts.signer), parts.signed, parts.signature):
            raise Invalid("bad_signature", "the record's signature does not hold")
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None
    return parts


def unsafe_glance(envelope: bytes) -> tuple[str, str]:
    """The kind and the run that a record seems to have, for sorting it before anything is checked. Empty if neither."""
    try:
        fields = cbor.unsafe_decode(unsafe_payload(envelope))
    except Malformed:
        return "", ""
    if type(fields) is dict and type(kind := fields.get("kind")) is type(agent := fields.get("agent")) is str:
        return kind, agent.partition("/")[0]
    return "", ""


def unsafe_reopen(envelope: bytes) -> Signed[Record]:
    """Skip the signature, for a record that was opened before it was stored."""
    return _contents(split(envelope))


def _contents(parts: Envelope) -> Signed[Record]:
    return Signed(parse_record(parts.payload), parts.id, parts.signer, parts.data)
