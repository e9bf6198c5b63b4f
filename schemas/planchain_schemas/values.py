"""Argument values, each with exactly one form.

A value is a boolean, a number, text, a list, a map with text keys, or a digest that stands for a hidden value.
A number is an `int` when it is a 64-bit integer, and otherwise a `Decimal` without trailing zeros.
Null is the same as absent, so it occurs in lists only.
"""

import collections
import dataclasses
import datetime
import decimal
import enum
import hashlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

import pydantic
from pydantic_core import MultiHostUrl, Url

from .errors import Malformed, TooLarge
from .limits import MAX_AMOUNT_DIGITS, MAX_ARGUMENT_BYTES, MAX_ARGUMENT_VALUES, MAX_DIGITS, MAX_NESTING, MAX_SECRETS

Number: TypeAlias = int | Decimal
Value: TypeAlias = "bool | int | Decimal | str | bytes | list[Value] | dict[str, Value] | None"

MIN_INT, MAX_INT = -(2**63), 2**63 - 1
DIGEST_BYTES = 32

# Wide enough that a sum of numbers within the limits is never rounded.
_EXACT = decimal.Context(prec=4 * MAX_DIGITS, traps=[decimal.Inexact, decimal.Overflow])
_TOO_MUCH = 10**MAX_AMOUNT_DIGITS
_TOO_MANY_DIGITS = f"a number has more than {MAX_DIGITS} digits"
_PLAIN = (str, int, float, Decimal, list, tuple, dict)
_TEXT_MODULES = {"uuid", "ipaddress", "fractions", "zoneinfo", "pydantic.networks"}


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
    return number(left - right if type(left) is int and type(right) is int else _EXACT.subtract(left, right))


def normalise(value: object, hide: Callable[[Value], bytes] | None = None, named: Collection[str] = ()) -> Value:
    """Copy a Python value into its one form, or raise `Malformed` or `TooLarge`.

    `hide` gives the digest of a pydantic secret. Without it the digest is unsalted, and must not be stored.
    `named` is for `fields_of`.
    """
    return _Normaliser(hide or _plain_digest, named).copy(value, 0)


def fields_of(value: Any, named: Collection[str] = ()) -> dict[str, Any] | None:
    """What a tool can read of a dataclass or a pydantic model. Its dump may leave fields out, or change them.

    A field with aliases goes by each of its names that is in `named`, so that a rule holds whichever it uses.
    """
    is_model = isinstance(value, pydantic.BaseModel)
    if not is_model and (isinstance(value, type) or not dataclasses.is_dataclass(value)):
        return None
    kind = type(value)
    if not hasattr(kind, "__pydantic_fields__"):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    declared = kind.__pydantic_fields__ | (kind.model_computed_fields if is_model else {})
    by_alias = is_model and kind.model_config.get("serialize_by_alias")
    pairs: list[tuple[str, Any]] = []
    for name, field in declared.items():
        if not getattr(field, "init_var", False):
            usual = (by_alias and getattr(field, "serialization_alias", field.alias)) or name
            spellings = [each for each in dict.fromkeys((name, usual, *_aliases(field))) if each in named]
            pairs += ((spelling, getattr(value, name)) for spelling in spellings or [usual])
    if is_model:
        return _each_once([*pairs, *(value.model_extra or {}).items(), *_private_values(value)])
    return _each_once([*pairs, *(pair for pair in getattr(value, "__dict__", {}).items() if pair[0] not in declared)])


def _aliases(field: object) -> list[str]:
    alias = getattr(field, "validation_alias", None)
    return [choice for choice in getattr(alias, "choices", [alias]) if isinstance(choice, str)]


def _private_values(model: pydantic.BaseModel) -> Iterator[tuple[str, Any]]:
    """A validator may keep there what was sent. A default is the author's own, and so is a client or a lock.

    They are hidden, since an application may keep a credential there too.
    """
    for name, value in (model.__pydantic_private__ or {}).items():
        declared = model.__private_attributes__.get(name)
        if isinstance(value, _PLAIN) and value != getattr(declared, "default", None) and value not in ([], {}):
            yield name, pydantic.Secret(value)


def _is_written_as_text(value: object) -> bool:
    """By module, since loading these would slow the start of every hook."""
    return any(kind.__module__ in _TEXT_MODULES for kind in type(value).__mro__) or isinstance(
        value, Url | MultiHostUrl
    )


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        raise Malformed("two fields or keys have the same name as text")
    return fields


def _plain_digest(value: Value) -> bytes:
    return hashlib.sha256(repr(value).encode()).digest()


class _Normaliser:
    """Counts as it copies, so that a cyclic or much-shared input is refused quickly."""

    __slots__ = ("bytes_left", "hide", "named", "secrets_left", "values_left")

    def __init__(self, hide: Callable[[Value], bytes], named: Collection[str]) -> None:
        self.bytes_left, self.values_left = MAX_ARGUMENT_BYTES, MAX_ARGUMENT_VALUES
        self.hide, self.named, self.secrets_left = hide, named, MAX_SECRETS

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
                self.values_left += len(value)
                return self.copy(_each_once([(self.key(key, depth), item) for key, item in value.items()]), depth)
            if (item := self.copy(item, depth + 1)) is not None:
                copied[self.text(key)] = item
        return copied

    def key(self, key: object, depth: int) -> str:
        """As JSON writes it."""
        read = self.copy(key, depth + 1)
        if not isinstance(read, str | int | Decimal):
            raise Malformed(f"a key must be text or a number, not {type(key).__name__}")
        return str(read).lower() if isinstance(read, bool) else str(read)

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
        if isinstance(value, datetime.timedelta):
            return number(Decimal(f"{value // datetime.timedelta.resolution}e-6"))
        if _is_written_as_text(value):
            return self.text(str(value))
        if isinstance(value, re.Pattern):
            return self.copy(value.pattern, depth + 1)
        if hasattr(type(value), "get_secret_value"):
            self.secrets_left -= 1
            if self.secrets_left < 0:
                raise TooLarge(f"the arguments hold more than {MAX_SECRETS} secrets")
            return self.hide(self.copy(value.get_secret_value(), depth + 1))
        if hasattr(value, "__fspath__"):
            return self.copy(value.__fspath__(), depth + 1)
        if isinstance(value, Mapping):
            return self.copy(dict(value), depth)
        if isinstance(value, list | tuple | collections.deque):
            return self.copy(list(value), depth)
        if isinstance(value, set | frozenset):
            return self.copy(sorted(value, key=repr), depth)
        if isinstance(value, pydantic.RootModel):
            return self.copy(value.root, depth + 1)
        if (fields := fields_of(value, self.named)) is not None:
            return self.copy(fields, depth)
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
