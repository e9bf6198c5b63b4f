"""Deterministic CBOR (RFC 8949, section 4.2.1): whatever decodes here has exactly one encoding.

Maps have text keys, there are no floats, and the only tag is the decimal fraction (4), whose mantissa may be a
bignum. The models and `check_value` refuse the other types; this module refuses other spellings and other tags.
"""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import cbor2

from .errors import Malformed
from .limits import MAX_DIGITS, MAX_NESTING
from .values import number

_MAX_DEPTH = 3 * MAX_NESTING  # a constraint takes two levels for each level of the value
_KEY_ORDERS_KEPT, _KEY_CHARACTERS_KEPT = 4096, 512
_key_orders: dict[tuple[str, ...], tuple[str, ...]] = {}

LEAVES = frozenset((str, bytes, int, bool, type(None), Decimal))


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
    return encode_ordered(ordered(value))


def encode_ordered(value: object) -> bytes:
    """For a value whose maps are in order already. cbor2's own sorting takes four times as long as the encoding."""
    try:
        return cbor2.dumps(value)
    except (cbor2.CBORError, UnicodeEncodeError) as error:
        raise Malformed(f"not encodable as CBOR: {error}") from None


def ordered(value: Any) -> Any:
    """A copy with each map in order. A model becomes its map."""
    kind = type(value)
    if kind is dict:
        copy = {}
        for key in key_order(tuple(value)):
            item = value[key]
            copy[key] = item if type(item) in LEAVES else ordered(item)
        return copy
    if kind is list or kind is tuple:
        return [item if type(item) in LEAVES else ordered(item) for item in value]
    return value.to_map() if hasattr(value, "to_map") else value


def key_order(keys: tuple[str, ...]) -> tuple[str, ...]:
    """Shorter first, then by their bytes, which is the order of their encodings."""
    if (order := _key_orders.get(keys)) is None:
        if any(type(key) is not str for key in keys):
            raise Malformed("a map's keys must be text")
        order = tuple(sorted(keys, key=lambda key: (len(key.encode(errors="surrogatepass")), key)))
        if len(keys) + sum(map(len, keys)) <= _KEY_CHARACTERS_KEPT:
            if len(_key_orders) >= _KEY_ORDERS_KEPT:
                _key_orders.clear()
            _key_orders[keys] = order
    return order


def _in_order(fields: Any, _immutable: bool) -> Any:
    keys = tuple(fields)
    if (_key_orders.get(keys) or key_order(keys)) != keys:
        raise Malformed("a map's keys are out of order, which is not deterministic CBOR")
    return fields


def decode(data: bytes) -> Any:
    value = _loaded(data, _in_order)
    if encode_ordered(value) != data:  # cbor2 accepts trailing bytes and long integers
        raise Malformed("not deterministic CBOR")
    return value


def unsafe_decode(data: bytes) -> Any:
    """What `decode` would give, if it gives anything. This takes other spellings too, and a third of the time."""
    return _loaded(data, None)


def _loaded(data: bytes, check_map: Callable[[Any, bool], Any] | None) -> Any:
    try:
        return cbor2.loads(
            data,
            semantic_decoders=_EVERY_TAG,
            object_hook=check_map,
            max_depth=_MAX_DEPTH,
            allow_indefinite=False,
            allow_duplicate_keys=False,
        )
    except (cbor2.CBORError, ValueError, TypeError, OverflowError) as error:
        raise Malformed(f"not valid CBOR: {error.__cause__ or error}") from None
