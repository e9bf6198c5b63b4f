"""Keyed digests, through which the fold can compare values that it must not keep."""

import decimal
import hmac
import re

from planchain_schemas import cbor
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_DIGITS
from planchain_schemas.records import RULES_VERSION
from planchain_schemas.values import Value, number

from .._versions import VERSIONS, RulesVersion
from ..log import Absent

_SPACES = "\t\n\v\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_SPACE = re.compile(f"[{_SPACES}]+")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE](.+))?")


def keyed(key: bytes | None, *parts: object) -> bytes:
    """HMAC-SHA-256 of the CBOR array of `parts`. The first part says what the digest is for."""
    if key is None:
        raise Absent("the key of the run's digests is missing")
    return hmac.digest(key, cbor.encode(parts), "sha256")


def trimmed(text: str) -> str:
    return text.strip(_SPACES)


def without_spaces(text: str) -> str:
    return _SPACE.sub("", text)


def caseless(value: Value, version: RulesVersion) -> Value:
    """As `one_spelling`, in any letter case too."""
    if isinstance(value, dict):
        return {name: caseless(item, version) for name, item in value.items()}
    if isinstance(value, list):
        return [caseless(item, version) for item in value]
    return one_spelling(version.unicode.forms[1](trimmed(value)) if isinstance(value, str) else value, version)


def same_value(first: Value, second: Value) -> bool:
    """Whether `per` would count them together in a new run."""
    return caseless(first, VERSIONS[RULES_VERSION]) == caseless(second, VERSIONS[RULES_VERSION])


def one_spelling(value: Value, version: RulesVersion) -> Value:
    """`1`, `1.0` and `"1"` name the same order to most tools, so `once_per` must not tell them apart."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict):
        return {name: one_spelling(item, version) for name, item in value.items()}
    if isinstance(value, list):
        return [one_spelling(item, version) for item in value]
    if not isinstance(value, str):
        return value
    text = trimmed(value)
    found = _NUMBER.fullmatch(version.unicode.classified(text).replace("_", "")) if len(text) <= MAX_DIGITS else None
    try:
        return number(decimal.Decimal(found[0])) if found and version.exponent.fullmatch(found[1] or "0") else text
    except (decimal.InvalidOperation, Malformed):
        return text
