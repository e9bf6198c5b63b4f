"""COSE_Sign1 (RFC 9052) with one algorithm, one header layout and no room for anything unsigned.

    18([<< {1: -19, 4: kid} >>, {}, payload, signature])        kid is the signer's did:key, in ASCII

Every byte but the key, the payload and the signature is fixed, so envelopes are matched, never parsed.
"""

import hashlib
from typing import NamedTuple

from .errors import Malformed, TooLarge
from .keys import KEY_ID_LENGTH, Signer, check_key
from .limits import MAX_ENVELOPE_BYTES

_PROTECTED = b"\x58\x3e\xa2\x01\x32\x04\x58\x38"  # 62 bytes: the map, up to the key's 56
_START = b"\xd2\x84" + _PROTECTED
_SIG_STRUCTURE = b"\x84\x6aSignature1" + _PROTECTED
_SIGNATURE_HEAD, _SIGNATURE_BYTES = b"\x58\x40", 64
_HEAD_BYTES = {b"\x58": 2, b"\x59": 3}  # of a byte string, by its first
_KEY_END = len(_START) + KEY_ID_LENGTH
_TOO_LARGE = f"a record is larger than {MAX_ENVELOPE_BYTES:,} bytes"


class Envelope(NamedTuple):
    """An envelope's parts. Nothing here says that the signature holds."""

    data: bytes
    signer: str
    payload: bytes
    signature: bytes
    signed: bytes  # the Sig_structure
    id: bytes  # its SHA-256, so a second signature makes no new id


def _byte_string(content: bytes) -> bytes:
    size = len(content)
    if size < 24:
        return bytes((0x40 + size,)) + content
    return (b"\x58" + size.to_bytes(1) if size < 256 else b"\x59" + size.to_bytes(2)) + content


def seal(payload: bytes, signer: Signer) -> Envelope:
    key_id = check_key(signer.key_id)
    if _KEY_END + len(payload) + 6 + _SIGNATURE_BYTES > MAX_ENVELOPE_BYTES:
        raise TooLarge(_TOO_LARGE)
    key, body = key_id.encode(), _byte_string(payload)
    signed = _SIG_STRUCTURE + key + b"\x40" + body
    signature = signer.sign(signed)
    if len(signature) != _SIGNATURE_BYTES:
        raise Malformed("the signer did not return a 64-byte Ed25519 signature")
    data = b"".join((_START, key, b"\xa0", body, _SIGNATURE_HEAD, signature))
    return Envelope(data, key_id, payload, signature, signed, hashlib.sha256(signed).digest())


def unsafe_payload(data: bytes) -> bytes:
    """Where the payload is, if this is an envelope at all."""
    return data[_KEY_END + 1 + _HEAD_BYTES.get(data[_KEY_END + 1 : _KEY_END + 2], 1) : -2 - _SIGNATURE_BYTES]


def split(data: bytes) -> Envelope:
    if len(data) > MAX_ENVELOPE_BYTES:
        raise TooLarge(_TOO_LARGE)
    key, body, payload = data[len(_START) : _KEY_END], data[_KEY_END + 1 : -2 - _SIGNATURE_BYTES], unsafe_payload(data)
    signature = data[-_SIGNATURE_BYTES:]
    if data != b"".join((_START, key, b"\xa0", _byte_string(payload), _SIGNATURE_HEAD, signature)):
        raise Malformed("not a Planchain COSE_Sign1 envelope")
    signed = _SIG_STRUCTURE + key + b"\x40" + body
    return Envelope(data, check_key(key.decode("latin-1")), payload, signature, signed, hashlib.sha256(signed).digest())
