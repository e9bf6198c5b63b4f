"""Whether a value stands whole in what a person wrote: `bob@a.example` is not in `jim.bob@a.example`.

What parts words is a fixed list of code points, so that no table of Unicode has a say.
"""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cached_property

from .._unicode import Unicode

# Besides ASCII's: spaces, punctuation and symbols, emoji, and the scripts that are written without spaces.
_WORD = (
    r"[^\x00-/:-@\[-^`{-\xbf\xd7\xf7\u060c\u061b\u061f\u0964\u0e00-\u0eff\u2000-\u200a\u2010-\u2bff\u2e00-\u9fff"
    r"\uac00-\ud7af\ufe0f\uff00-\uff0f\uff1a-\uff1f\U0001f000-\U0001faff]"
)
_A_WORD = re.compile(f"{_WORD}+")
_JOINERS = 8  # in a row, between two parts of one name
_JOINED_BEFORE = re.compile(rf"(?:{_WORD}[-.@+'\u2019/\\%~]{{0,{_JOINERS}}}|(?<!\.)\.)\Z")
# At a value's start: the rest of a path that begins with `/`, `~` or `..`, and a number without its sign.
_CUT_SHORT = re.compile(r"(?<=[/\\])(?<!://)(?:(?<!\./)|(?<=\.\./))|(?<=[~.])[/\\]|(?<=[-\u2212])[0-9]")
_JOINED_AFTER = re.compile(rf"[-.@+/\\~]{{0,{_JOINERS}}}{_WORD}")
_IN_A_NUMBER = re.compile(r"[0-9][,:'\u2019][0-9]")
_HOST = re.compile(rf"(?:{_WORD}|-)++(?:\.(?:{_WORD}|-)++)++|(?<=://)[a-z0-9-]++")
_MAX_HOST = 253
_NUMBER = re.compile(r"-?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]+)?")
_HAS_A_WORD = re.compile(rf"{_WORD}|[\u0e00-\u0eff\u3040-\u9fff\uac00-\ud7af]")
_MOST_OVERLAP = 100  # occurrences of a value over one character, on average. It keeps a search linear
_SEARCHES_BEFORE_INDEX = 256  # by then, searching has cost about what listing the words does


class Words:
    def __init__(self, text: str, unicode: Unicode) -> None:
        self.text, self._unicode, self._searches = text, unicode, 0

    def hold(self, value: object) -> bool:
        if isinstance(value, int | Decimal):
            return value in self._numbers
        if not isinstance(value, str):
            return False
        if len(value) <= len(self.text) and _HAS_A_WORD.search(value) and self._find(self._lower(value)):
            return True
        return (host := _as_typed(value)) is not None and self._find(host)

    def _find(self, wanted: str) -> bool:
        self._searches += 1
        start = self._earliest(wanted) if self._searches > _SEARCHES_BEFORE_INDEX else 0
        for _ in range(_MOST_OVERLAP * len(self._lowered) // len(wanted)):
            if (start := self._lowered.find(wanted, start)) < 0:
                break
            if self._is_whole(start, start + len(wanted)):
                return True
            word = _A_WORD.match(self._lowered, start)
            start = word.end() if word else start + 1  # nothing that starts inside a word is whole
        return False

    def _earliest(self, wanted: str) -> int:
        """No whole occurrence starts before this, since each of its words is then a whole word of the text."""
        first, end = self._first_places, len(self._lowered)
        start = max(
            (first.get(word[0], end + word.start()) - word.start() for word in _A_WORD.finditer(wanted)), default=0
        )
        # The search for a long value can run out of tries, so where it starts could change the answer.
        return max(0, start) if len(wanted) <= _MOST_OVERLAP or start >= end else 0

    def _is_whole(self, start: int, end: int) -> bool:
        text = self._lowered
        if _JOINED_BEFORE.search(text, max(0, start - _JOINERS - 1), start) or _CUT_SHORT.match(text, start):
            return False
        if text[start - 1 : start] == "@" and _HOST.fullmatch(text, start, end):
            return False
        if (start > 1 and _IN_A_NUMBER.match(text, start - 2)) or _IN_A_NUMBER.match(text, end - 1):
            return bool(text[end : end + 1] == ":" and _HOST.fullmatch(text, start, end))  # an address and its port
        # A host is whole before its path. A folder is not.
        return not _JOINED_AFTER.match(text, end) or bool(text[end] == "/" and _HOST.fullmatch(text, start, end))

    def _lower(self, text: str) -> str:
        """The Kelvin sign would become a `k`, and so another address."""
        return "\u212a".join(map(self._unicode.lower, text.split("\u212a")))

    @cached_property
    def _lowered(self) -> str:
        return self._lower(self.text)

    @cached_property
    def _first_places(self) -> dict[str, int]:
        places: dict[str, int] = {}
        for word in _A_WORD.finditer(self._lowered):
            places.setdefault(word[0], word.start())
        return places

    @cached_property
    def _numbers(self) -> set[Decimal]:
        found = (number for number in _NUMBER.finditer(self._lowered) if self._is_whole(*number.span()))
        return {Decimal(number[0].replace(",", "")) for number in found}


def _as_typed(host: str) -> str | None:
    """A URL parser gives a host that is not ASCII in Punycode (RFC 3492), which nobody types."""
    if len(host) > _MAX_HOST or "xn--" not in host:
        return None
    with suppress(UnicodeError):
        labels = [it[4:].encode("ascii").decode("punycode") if it.startswith("xn--") else it for it in host.split(".")]
        encoded = (it if it.isascii() else "xn--" + it.encode("punycode").decode() for it in labels)
        if ".".join(encoded) == host and _HOST.fullmatch(typed := ".".join(labels)):
            return typed
    return None
