"""Argument values, each with exactly one form.

A value is a boolean, a number, text, a list, a map with text keys, or a digest that stands for a hidden value.
A number is an `int` when it is a 64-bit integer, and otherwise a `Decimal` without trailing zeros.
Null is the same as absent, so it occurs in lists only.
"""

import dataclasses
import datetime
import decimal
import enum
import hashlib
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, TypeAlias

from .errors import Malformed, TooLarge
from .limits import MAX_AMOUNT_DIGITS, MAX_ARGUMENT_BYTES, MAX_ARGUMENT_VALUES, MAX_DIGITS, MAX_NESTING

Number: TypeAlias = int | Decimal
Value: TypeAlias = "bool | int | Decimal | str | bytes | list[Value] | dict[str, Value] | None"

MIN_INT, MAX_INT = -(2**63), 2**63 - 1
DIGEST_BYTES = 32

# Wide enough that a sum of numbers within the limits is never rounded.
_EXACT = decimal.Context(prec=4 * MAX_DIGITS, traps=[decimal.Inexact, decimal.Overflow])
_TOO_MUCH = 10**MAX_AMOUNT_DIGITS
_TOO_MANY_DIGITS = f"a number has more than {MAX_DIGITS} digits"


def number(value: int | float | Decimal) -> Number:
    """Return a number's one form. A float means the decimal that it prints as."""
    if isinstance(value, int):
        if MIN_INT <= value <= MAX_INT:
            return int(value)
        if value.bit_length() > 8 * MAX_DIGITS:
            raise TooLarge(_TOO_MANY_DIGITS)
    exact = Decimal(float.__repr__(value)) if isinstance(value, float) else Decimal(value)
    if not exact.is_finite():
        raise Malformed("NaN and infinities are not numbers that a plan can judge")
    try:
        exact = exact.normalize(_EXACT)
    except decimal.DecimalException:
        raise TooLarge(_TOO_MANY_DIGITS) from None
    _, digits, exponent = exact.as_tuple()
    if len(digits) > MAX_DIGITS or abs(int(exponent)) > MAX_DIGITS:
        raise TooLarge(_TOO_MANY_DIGITS)
    return int(exact) if int(exponent) >= 0 and MIN_INT <= exact <= MAX_INT else exact


def is_amount(value: Number) -> bool:
    """Whether it can be added to a total. A negative one would give budget back; an extreme one would overflow."""
    return bool(0 <= value < _TOO_MUCH) and (
        isinstance(value, int) or int(value.as_tuple().exponent) >= -MAX_AMOUNT_DIGITS
    )


def add(left: Number, right: Number) -> Number:
    """Add exactly, whatever the caller's decimal context."""
    return number(left + right if type(left) is int and type(right) is int else _EXACT.add(left, right))


def subtract(left: Number, right: Number) -> Number:
    return number(_EXACT.subtract(left, right))


def normalise(value: object) -> Value:
    """Copy a Python value into its one form, or raise `Malformed` or `TooLarge`."""
    return _Normaliser().copy(value, 0)


class _Normaliser:
    """Counts as it copies, so that a cyclic or much-shared input is refused quickly."""

    __slots__ = ("bytes_left", "values_left")

    def __init__(self) -> None:
        self.bytes_left, self.values_left = MAX_ARGUMENT_BYTES, MAX_ARGUMENT_VALUES

    def copy(self, value: Any, depth: int) -> Value:
        kind = type(value)
        if kind is str:
            return self.text(value)
        if kind is int or kind is float:
            return number(value)
        if value is None or kind is bool:
            return value  # type: ignore[no-any-return]
        if depth > MAX_NESTING:
            raise TooLarge(f"a value is nested more than {MAX_NESTING} levels deep")
        if kind is not dict and kind is not list:
            return self.convert(value, depth)
        self.values_left -= len(value)
        if self.values_left < 0:
            raise TooLarge(f"the arguments hold more than {MAX_ARGUMENT_VALUES:,} values")
        if kind is list:
            return [self.copy(item, depth + 1) for item in value]
        copied: dict[str, Value] = {}
        for key, item in value.items():
            if type(key) is not str:
                raise Malformed(f"a key must be text, not {type(key).__name__}")
            if (item := self.copy(item, depth + 1)) is not None:
                copied[self.text(key)] = item
        return copied

    def text(self, value: str) -> str:
        try:
            self.bytes_left -= len(value) if value.isascii() else len(value.encode())
        except UnicodeEncodeError:
            raise Malformed("text holds a lone surrogate") from None
        if self.bytes_left < 0:
            raise TooLarge(f"the arguments are larger than {MAX_ARGUMENT_BYTES // 2**20} MiB")
        return value

    def convert(self, value: Any, depth: int) -> Value:
        """Read the types that typed tools receive as the JSON that a model would have sent for them."""
        if isinstance(value, enum.Enum):
            return self.copy(value.value, depth + 1)
        if isinstance(value, int | float | Decimal):
            return number(value)
        if isinstance(value, str):
            return self.text(str.__str__(value))
        if isinstance(value, bytes | bytearray):
            return hashlib.sha256(value).digest()
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, uuid.UUID):
            return str(value)
        if hasattr(value, "__fspath__"):
            return self.copy(value.__fspath__(), depth + 1)
        if isinstance(value, Mapping):
            return self.copy(dict(value), depth)
        if isinstance(value, list | tuple):
            return self.copy(list(value), depth)
        if isinstance(value, set | frozenset):
            return self.copy(sorted(value, key=repr), depth)
        if not isinstance(value, type):
            if dataclasses.is_dataclass(value):
                return self.copy({field.name: getattr(value, field.name) for field in dataclasses.fields(value)}, depth)
            if hasattr(value, "model_dump"):
                return self.copy(value.model_dump(), depth + 1)
        raise Malformed(f"a value of type {type(value).__name__} cannot be judged")


def check_value(value: Any, depth: int = 0) -> Any:
    """Return a decoded value if it is in its one form. `1`, `1.0` and `True` are equal, so types must be exact."""
    kind = type(value)
    if kind is str or kind is bool or value is None or (kind is int and MIN_INT <= value <= MAX_INT):
        return value
    if kind is Decimal or (kind is bytes and len(value) == DIGEST_BYTES):  # the codec checks a decimal's form
        return value
    if depth > MAX_NESTING:
        raise TooLarge(f"a value is nested more than {MAX_NESTING} levels deep")
    if kind is list:
        for item in value:
            check_value(item, depth + 1)
    elif kind is dict:
        for key, item in value.items():
            if type(key) is not str or item is None:
                raise Malformed("a map needs text keys, and leaves null values out")
            check_value(item, depth + 1)
    else:
        raise Malformed(f"this {kind.__name__} is not a value")
    return value
