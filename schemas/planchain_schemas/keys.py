"""Ed25519 public keys written as `did:key`, and the protocol through which private ones are used."""

from functools import lru_cache
from typing import Protocol

from .errors import Malformed

_PREFIX = "did:key:z"
_ED25519 = b"\xed\x01"
_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
KEY_ID_LENGTH = 56


class Signer(Protocol):
    """An Ed25519 private key, wherever it lives."""

    @property
    def key_id(self) -> str:
        """The public key, as `did:key:z6Mk…`."""

    def sign(self, payload: bytes) -> bytes:
        """Return the 64-byte signature."""


def did_key(public_key: bytes) -> str:
    remaining, digits = int.from_bytes(_ED25519 + public_key), []
    while remaining:
        remaining, digit = divmod(remaining, 58)
        digits.append(_BASE58[digit])
    return _PREFIX + "".join(reversed(digits))


@lru_cache(maxsize=4096)
def public_key(key_id: str) -> bytes:
    digits = key_id.removeprefix(_PREFIX)
    if len(key_id) == KEY_ID_LENGTH and digits != key_id and all(digit in _BASE58 for digit in digits):
        value = 0
        for digit in digits:
            value = value * 58 + _BASE58.index(digit)
        if value >> 256 == int.from_bytes(_ED25519):
            return value.to_bytes(34)[2:]
    raise Malformed(f"{key_id[:80]!r} is not an Ed25519 key of the form did:key:z6Mk…")


def check_key(key_id: str) -> str:
    public_key(key_id)
    return key_id
