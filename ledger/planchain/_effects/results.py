"""The values that a plan's sources select from a tool's result."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from planchain_schemas import Malformed
from planchain_schemas.limits import MAX_SOURCE_VALUES
from planchain_schemas.values import Value, normalise
from planchain_verifier.rules import Lineage, offer

Unwrap = Callable[[Any], object]


class Wrapped(NamedTuple):
    """A result in a runtime's own wrapping. Its digest is of the whole, and sources read what the tool returned."""

    whole: object
    unwrap: Unwrap


def offered(lineage: Lineage, tool: str, result: object) -> dict[str, tuple[bytes, ...]] | None:
    """The outcome is logged whatever the result is. One that cannot be read gives no value, which allows less."""
    if not (fed := lineage.tool(tool).feeds):
        return None
    found, room, left_some = {}, MAX_SOURCE_VALUES, False
    try:
        document = _as_json(result.unwrap(result.whole) if isinstance(result, Wrapped) else result)
        for source, paths in fed.items():
            values = list(islice(_selected(document, paths), room + 1))
            left_some |= len(values) > room
            found[source] = offer(lineage, values[:room])
            room -= len(found[source])
    except Exception as error:
        warnings.warn(f"sources took nothing more from the result of {tool}: {error}", stacklevel=3)
    if left_some:
        warnings.warn(f"sources took only the first {MAX_SOURCE_VALUES:,} values from {tool}", stacklevel=3)
    return found


def _as_json(result: object) -> Any:
    if not isinstance(result, str | bytes):
        return json.loads(json.dumps(result, default=_plain))
    with suppress(ValueError):
        return json.loads(result.removeprefix("\ufeff") if isinstance(result, str) else result)
    return result


def _plain(value: object) -> object:
    return float(value) if isinstance(value, Decimal) else None if isinstance(value, bytes) else normalise(value)


def _selected(document: Any, paths: list[str]) -> Iterator[Value]:
    import jsonpath_rfc9535  # slow to import, and only a plan with sources needs it

    for path in paths:
        for node in jsonpath_rfc9535.finditer(path, document):
            for value in node.value if isinstance(node.value, list) else [node.value]:
                with suppress(Malformed):
                    yield normalise(value) if isinstance(value, str | int | float) else None
