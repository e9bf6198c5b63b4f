"""Deterministic CBOR (RFC 8949, section 4.2.1): whatever decodes here has exactly one encoding.

Maps have text keys, there are no floats, and the only tag is the decimal fraction (4), whose mantissa may be a
bignum. The models and `check_value` refuse the other types; this module refuses other spellings and other tags.
"""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import cbor2

from ._errors import Malformed
from ._limits import MAX_DIGITS, MAX_NESTING
from ._values import number

_MAX_DEPTH = 3 * MAX_NESTING  # a constraint takes two levels for each level of the value


class _Bignum:
    """Cannot be encoded again, so a bignum anywhere but in a decimal fraction is refused."""

    def __init__(self, tag: int, magnitude: object) -> None:
        if type(magnitude) is not bytes or len(magnitude) > MAX_DIGITS:
            raise Malformed("a bignum is not a short byte string")
        self.value = int.from_bytes(magnitude) if tag == 2 else -1 - int.from_bytes(magnitude)


def _fraction(parts: Any, _immutable: bool) -> Any:
    exponent, mantissa = parts
    if type(mantissa) is _Bignum:
        mantissa = mantissa.value
    if type(exponent) is not int or type(mantissa) is not int or abs(exponent) > MAX_DIGITS:
        raise Malformed("a decimal fraction is not two integers of a usable size")
    return number(Decimal(f"{mantissa}e{exponent}"))  # any other spelling then fails the comparison in `decode`


class _EveryTag(Mapping[int, Callable[[Any, bool], Any]]):
    """cbor2 turns tags into regexes, MIME messages and cyclic lists unless a decoder answers for each one."""

    def __getitem__(self, tag: int) -> Callable[[Any, bool], Any]:
        def bignum_only(content: Any, _immutable: bool) -> _Bignum:
            if tag not in (2, 3):
                raise Malformed(f"tag {tag} is not allowed")
            return _Bignum(tag, content)

        return _fraction if tag == 4 else bignum_only

    def __iter__(self) -> Iterator[int]:
        return iter((2, 3, 4))

    def __len__(self) -> int:
        return 3


_EVERY_TAG = _EveryTag()


def encode(value: object) -> bytes:
    try:
        return cbor2.dumps(value, canonical=True)
    except (cbor2.CBORError, UnicodeEncodeError) as error:
        raise Malformed(f"not encodable as CBOR: {error}") from None


def decode(data: bytes) -> Any:
    try:
        value = cbor2.loads(
            data, semantic_decoders=_EVERY_TAG, max_depth=_MAX_DEPTH, allow_indefinite=False, allow_duplicate_keys=False
        )
    except (cbor2.CBORError, ValueError, TypeError, OverflowError) as error:
        raise Malformed(f"not valid CBOR: {error.__cause__ or error}") from None
    # cbor2 accepts trailing bytes, long integers and unsorted keys.
    if encode(value) != data:
        raise Malformed("not deterministic CBOR")
    return value
