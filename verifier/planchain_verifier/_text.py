"""Values and constraints as short text, in the notation of plan files. Whatever a model sent stays inert."""

import datetime
import json
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from planchain_schemas.scope import Constraint

# Wildcards, a choice, an anchor, a comparison, a variable, and a word processor's dash.
_PATTERN_LIKE = re.compile(
    r"\*|\?\?|^[a-z]+(\|[a-z]+)+$|^![a-z]+$|\{[^{}:\s]*,[^{}:]*\}|"
    r"^(\^|[<>]=? ?[-\d]|\$(\{|[A-Z_]+/))|[\u2010-\u2015\u2212]\w"
)
_LAST_MOMENT = 253_402_300_799_000  # the end of the year 9999
# Python calls these printable, yet they are drawn as nothing: joiners, fillers, blank braille and variation selectors.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u2800\u3164\uffa0").union(
    map(chr, (*range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0)))
)


def printable(text: str, limit: int = 200) -> str:
    """One line, with no control or invisible character left to act on a terminal or mislead a reader."""
    shown = text if len(text) <= limit else text[: limit - 1] + "…"
    if shown.isprintable() and (shown.isascii() or _BLANKS.isdisjoint(shown)):
        return shown
    return "".join(
        char if char.isprintable() and char not in _BLANKS else char.encode("unicode_escape").decode() for char in shown
    )


def moment(millis: int) -> str:
    when = datetime.datetime.fromtimestamp(min(millis, _LAST_MOMENT) // 1000, datetime.UTC)
    return when.strftime("%Y-%m-%dT%H:%M:%SZ")


def flow(value: Any, limit: int = 80) -> str:
    """A value on one line, as YAML's flow style would have it. Each text is cut to `limit`."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{flow(key, limit)}: {flow(item, limit)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(flow(item, limit) for item in value) + "]"
    if isinstance(value, bytes):
        return f"<hidden {value.hex()[:8]}>"
    if isinstance(value, Decimal):
        return format(value, "f")
    if not isinstance(value, str):
        return json.dumps(value)
    if len(value) <= limit and value.isascii() and value.isidentifier() and value not in ("true", "false", "null"):
        return value
    shown = value if len(value) <= limit else value[: limit - 1] + "…"
    return printable(quoted := json.dumps(shown, ensure_ascii=False), len(quoted))


def plain_constraint(constraint: Constraint) -> Any:
    """The constraint as a plan file writes it."""
    stated: dict[str, Any] = {}
    for name, value in constraint:
        if value is None or name == "optional":
            continue
        if name == "any_of":
            value = [plain_constraint(choice) for choice in value]
        elif name == "origins":
            value = value[0] if len(value) == 1 else list(value)
        elif name == "fields":
            value = plain_arguments(value)
        elif isinstance(value, Constraint):
            value = plain_constraint(value)
        stated[{"negated": "not", "origins": "from"}.get(name, name)] = value
    if constraint.optional:
        return "any" if not stated else None if stated == {"any_of": []} else stated | {"optional": True}
    if stated.keys() == {"any_of"} or (stated.keys() == {"equals"} and _is_plain(stated["equals"])):
        return next(iter(stated.values()))
    return stated


def looks_like_pattern(text: str) -> bool:
    """Whether a plan file must write the text as `{equals: …}`, since alone it would seem to match more than itself."""
    return _PATTERN_LIKE.search(text[:2000]) is not None


def _is_plain(value: object) -> bool:
    return not isinstance(value, str) or not (value in ("any", "inherit") or looks_like_pattern(value))


def plain_arguments(arguments: Mapping[str, Constraint] | None) -> Any:
    return "any" if arguments is None else {name: plain_constraint(item) for name, item in arguments.items()}
