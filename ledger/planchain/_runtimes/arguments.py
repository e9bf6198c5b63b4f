"""A call's arguments as a model sends them, as its tool receives them, and as a person is shown them."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import pydantic

from planchain_schemas.errors import Malformed
from planchain_schemas.values import fields_of, normalise

_UNSTEADY = b"unsteady"  # bytes are judged as a hidden value, which could be anything
_OPEN_ENDED = ("additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if")


def declared_arguments(schema: object) -> dict[str, object] | None:
    """The arguments in a JSON Schema, each with its default or None. None if it may take any."""
    if not isinstance(schema, Mapping) or not isinstance(properties := schema.get("properties"), Mapping):
        return None
    if any(schema.get(keyword, False) is not False for keyword in _OPEN_ENDED):
        return None
    if not properties and "additionalProperties" not in schema:
        return None
    return {name: each.get("default") if isinstance(each, Mapping) else None for name, each in properties.items()}


def steady(validate: Callable[[], dict[str, Any] | Malformed]) -> dict[str, Any] | Malformed:
    """For a tool that will validate its arguments once more. What differs from one time to the next is not known."""
    if isinstance(first := validate(), Malformed) or isinstance(second := validate(), Malformed):
        return first if isinstance(first, Malformed) else second
    return {name: _agreed(first.get(name), second.get(name)) for name in first | second}


def _agreed(first: Any, second: Any) -> Any:
    if first is second or first == second:
        return first
    if (one := _fields(first)) is not None and (other := _fields(second)) is not None:
        return {name: _agreed(one.get(name), other.get(name)) for name in {**one, **other}}
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return list(map(_agreed, first, second))
    return _UNSTEADY


def is_as_sent(sent: Any, received: Any) -> bool:
    """Whether a person who reads what was sent knows what will run, but for types and defaults."""
    if isinstance(received, pydantic.RootModel):
        return is_as_sent(sent, received.root)
    if isinstance(sent, Mapping) and (fields := _fields(received)) is not None:
        named = {str(name): value for name, value in fields.items()}
        aliased = [value for name, value in named.items() if name not in sent]
        return all(
            any(is_as_sent(value, found) for found in ([named[name]] if name in named else aliased or [None]))
            for name, value in sent.items()
        )
    if isinstance(sent, list) and isinstance(received, list | tuple):
        return len(sent) == len(received) and all(map(is_as_sent, sent, received))
    try:
        return bool(sent == received or pydantic.TypeAdapter(type(received)).validate_python(sent) == received)
    except Exception:  # it is not of that type, or pydantic does not know the type
        return False


def as_json(args: object) -> Any:
    """What is judged, for a person to read."""
    text = json.dumps(normalise(args), default=lambda value: float(value) if type(value) is Decimal else "(hidden)")
    return json.loads(text)


def _fields(value: object) -> Mapping[Any, Any] | None:
    return value if isinstance(value, Mapping) else fields_of(value)
