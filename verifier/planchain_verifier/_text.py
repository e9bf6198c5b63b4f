"""Values and constraints as short text, in the notation of plan files. Whatever a model sent stays inert."""

import datetime
import json
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from planchain_schemas.scope import Constraint, Step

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
# Where such characters belong to the writing. Anywhere else they could only hide something.
_EMOJI = "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u27bf\u2934\u2935\u2b05-\u2b55\u3297\u3299\U0001f000-\U0001faff]"
_JOINING = "[\u0620-\u065f\u066e-\u06d3\u0710-\u07f5\u0900-\u0dff]"  # Arabic to Sinhala
_BESIDE_A_SPACE = r"""[^\s/\\#|&<>=*@~'"`-]"""  # beside these, a shell or a path would read it unlike a person
_ORDINARY = (
    f"({_EMOJI}[\ufe0e\ufe0f]?(?:\u200d{_EMOJI}\ufe0f?)*"
    "(?:(?<=\U0001f3f4)\U000e0067\U000e0062(?:\U000e0065\U000e006e\U000e0067|\U000e0073\U000e0063\U000e0074"
    "|\U000e0077\U000e006c\U000e0073)\U000e007f)?"  # the flags of England, Scotland and Wales
    "|[0-9#*]\ufe0f\u20e3"
    f"|(?<={_JOINING})[\u200c\u200d](?={_JOINING})|(?<=[\u094d\u09cd\u0ccd\u0d4d\u0dca])[\u200c\u200d]"
    f"|(?<={_BESIDE_A_SPACE})[\xa0\u2009\u202f\u3000](?={_BESIDE_A_SPACE}))"
)
_LEAST_SHARE = 24  # characters of each text, where several share a line


def printable(text: str, limit: int = 200) -> str:
    """One line, with no control or invisible character left to act on a terminal or mislead a reader."""
    shown = text if len(text) <= limit else text[: limit - 1] + "…"
    if shown.isprintable() and (shown.isascii() or _BLANKS.isdisjoint(shown)):
        return shown
    return re.sub(f"{_ORDINARY}|[^ -~]", lambda found: found[1] or _visible(found[0]), shown)


def _visible(char: str) -> str:
    return char if char.isprintable() and char not in _BLANKS else char.encode("unicode_escape").decode()


def fitted(describe: Callable[[int], str], limit: int) -> str:
    """`describe` cuts each of several texts to a length. The longest give way, so that the last is not lost."""
    each = limit
    while len(text := describe(each)) > limit and each > _LEAST_SHARE:
        each = max(_LEAST_SHARE, each * 2 // 3)
    return text


def moment(millis: int) -> str:
    when = datetime.datetime.fromtimestamp(min(millis, _LAST_MOMENT) // 1000, datetime.UTC)
    return when.strftime("%Y-%m-%dT%H:%M:%SZ")


def duration(millis: int) -> str:
    """Exactly, and as a plan file can write it: `24 h`, `1 h 30 min`, `7 days`."""
    units = [("days", 86_400_000)] * (millis >= 2 * 86_400_000) + [("h", 3_600_000), ("min", 60_000)]
    parts = []
    for unit, size in units:
        whole, millis = divmod(millis, size)
        parts += [f"{whole} {unit}"] if whole else []
    return " ".join(parts + [f"{millis / 1000:g} s"] * bool(millis or not parts))


def wait(millis: int) -> str:
    """Rounded up, so that it is long enough."""
    step = 1000 if millis < 60_000 else 60_000
    return duration(-(-millis // step) * step)


def describe_counting(step: Step) -> str:
    """What follows a limit's number: ` for each `customer` in any 24 h over all runs`, or nothing."""
    per = "" if step.per is None else f" for each `{printable(step.per)}`"
    return per + (f" in any {duration(step.window)}" if step.window else "") + " over all runs" * bool(step.shared)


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
        if value is None or name in ("optional", "params"):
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
    for key, param in (constraint.params or {}).items():
        stated |= {"param": param} if key == "equals" else {key: {"param": param}}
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
