"""`expires`: a duration as people write it, or a moment with its time zone."""

import datetime
import re
from fractions import Fraction
from typing import NamedTuple

from .node import Node, code

_SECONDS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86_400),
    **dict.fromkeys(("w", "wk", "wks", "week", "weeks"), 604_800),
}
_AMOUNT = r"[0-9]*\.?[0-9]+"
_PART = re.compile(rf"({_AMOUNT})\s*([a-z]+)\.?")
_SPOKEN = re.compile(rf"(in\s+)?(?>{_PART.pattern}(\s*,)?(\s+and\b)?\s*)+")
_ISO = re.compile(rf"p({_AMOUNT}w)?({_AMOUNT}d)?(?:t({_AMOUNT}h)?({_AMOUNT}m)?({_AMOUNT}s)?)?")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_LONGEST = 1000 * 366 * 86_400_000
_FORMS = "write a duration such as 2h, 90 min or 7 days, or a time such as 2030-01-31T18:00:00Z; or leave it out"


class Expiry(NamedTuple):
    expires: int | None = None
    lifetime: int | None = None


def read_expiry(node: Node, now: int) -> Expiry:
    text = node.text("a duration or a time").strip()
    if len(text) > 100:
        raise node.expected("a duration or a time", _FORMS)
    if re.fullmatch(_AMOUNT, text):
        raise node.error(f"{code(text)} has no unit", f"write {text}s, {text}m, {text}h or {text}d")
    if (lifetime := _duration(text.lower())) is None:
        return Expiry(_moment(node, text))
    if not 0 < lifetime <= _LONGEST:
        raise node.error("a duration must be above zero and at most 1000 years", "for no limit, leave `expires` out")
    return Expiry(now + lifetime, lifetime)


def read_duration(node: Node) -> int:
    text = node.text("a duration").strip()
    if re.fullmatch(_AMOUNT, text[:100]):
        raise node.error(f"{code(text)} has no unit", f"write {text}s, {text}m, {text}h or {text}d")
    if len(text) > 100 or (millis := _duration(text.lower())) is None:
        raise node.expected("a duration", "write one such as 24h, 90 min or 7 days")
    if not 0 < millis <= _LONGEST:
        raise node.error("a duration must be above zero and at most 1000 years")
    return millis


def _duration(text: str) -> int | None:
    if iso := _ISO.fullmatch(text):
        text = " ".join(filter(None, iso.groups()))
    parts = _PART.findall(text)
    if not _SPOKEN.fullmatch(text) or any(unit not in _SECONDS for _, unit in parts):
        return None
    return int(sum(Fraction(amount) * _SECONDS[unit] * 1000 for amount, unit in parts))


def _moment(node: Node, text: str) -> int:
    try:
        when = datetime.datetime.fromisoformat(re.sub(r"\s*(UTC|GMT|Z)$", "Z", text.upper()).replace(" +", "+"))
    except ValueError:
        raise node.expected("a duration or a time", _FORMS) from None
    if when.tzinfo is None:
        raise node.error(f"{code(text)} has no time zone", f"write {when.isoformat()}Z for UTC, or add an offset")
    return max(0, (when - _EPOCH) // datetime.timedelta(milliseconds=1))
