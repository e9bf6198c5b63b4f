"""Keyed digests, through which the fold can compare values that it must not keep."""

import decimal
import hmac

from planchain_schemas import cbor
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_DIGITS
from planchain_schemas.values import Value, number

from ..log._errors import Invalid


def keyed(key: bytes | None, *parts: object) -> bytes:
    """HMAC-SHA-256 of the CBOR array of `parts`. The first part says what the digest is for."""
    if key is None:
        raise Invalid("missing_detail", "the key of the run's digests is missing")
    return hmac.digest(key, cbor.encode(parts), "sha256")


def one_spelling(value: Value) -> Value:
    """`1`, `1.0` and `"1"` name the same order to most tools, so `once_per` must not tell them apart."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict):
        return {name: one_spelling(item) for name, item in value.items()}
    if isinstance(value, list):
        return [one_spelling(item) for item in value]
    if not isinstance(value, str):
        return value
    text = value.strip()
    try:
        return number(decimal.Decimal(text)) if len(text) <= MAX_DIGITS else text
    except (decimal.InvalidOperation, Malformed):
        return text
