"""What is signed is what was shown.

A page carries a fingerprint of all that it showed. To sign, that is worked out again from the very record that the
signature will name, and must come out the same.
"""

import hashlib
from typing import Any, NamedTuple

from planchain._errors import Refused
from planchain._views.history.entries import LogEntry
from planchain_verifier.explain import flow

MAX_SHOWN = 1_000_000  # characters of arguments on one page
WHOLE = 2**31


class Argument(NamedTuple):
    name: str
    value: str  # as a plan file would write it, so `5` and `"5"` differ
    lines: list[str]  # of a text that has several
    hidden: bool


def arguments_of(entry: LogEntry) -> list[Argument] | None:
    """Whole, or None if they are too long for a page."""
    arguments = [_argument(name, value) for name, value in (entry.call.args if entry.call else {}).items()]
    return arguments if sum(len(item.name) + len(item.value) for item in arguments) <= MAX_SHOWN else None


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def check_shown(shown: str, now: str) -> None:
    if shown != now:
        raise Refused("superseded", "It has changed since it was shown, so nothing was signed.")


def _argument(name: str, value: Any) -> Argument:
    lines = value.split("\n") if isinstance(value, str) and "\n" in value else []
    return Argument(flow(name, WHOLE), flow(value, WHOLE), lines, isinstance(value, bytes))
