"""Text as one version of Unicode has it, whichever Python runs this.

Unicode never changes how an assigned character folds or normalises. So Python's own functions are used on the
characters that the version had assigned, and every other character is left as it is.
"""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from unicodedata import normalize

from ._unicode_ages import ASSIGNED

# Each starts a run of ten decimal digits that the oldest Python does not know.
_LATER_ZEROS = (0x10D40, 0x116D0, 0x116DA, 0x11BF0, 0x11DE0, 0x11F50, 0x16130, 0x16D70, 0x1CCF0, 0x1E4F0, 0x1E5F1)
_LATER_DIGITS = {zero + digit: str(digit) for zero in _LATER_ZEROS for digit in range(10)}


class Unicode:
    """With `final_sigma`, `Σ` is `ς` at the end of a word. Unicode does not promise to keep what ends a word."""

    def __init__(self, version: str, *, final_sigma: bool) -> None:
        self.version, self._final_sigma = version, final_sigma
        # The forms in which file systems compare names. `?` counts characters, and each form counts them differently.
        self.forms: tuple[Callable[[str], str], ...] = (
            *(lru_cache(maxsize=16)(form) for form in (self._decomposed, self._composed)),  # each rule asks again
            self.lower,
            str,
        )

    def lower(self, text: str) -> str:
        return self._where_assigned(str.lower, text if self._final_sigma else text.replace("Σ", "\u03c3"))

    def classified(self, text: str) -> str:
        """For telling digits and letters: any Python reads the result as this version reads the text."""
        if text.isascii():
            return text
        return self._spans.sub(lambda span: span[1].translate(_LATER_DIGITS) if span[1] else "\ufffd", text)

    def _decomposed(self, text: str) -> str:
        return self._where_assigned(lambda span: normalize("NFKD", normalize("NFKD", span).casefold()), text)

    def _composed(self, text: str) -> str:
        return self._where_assigned(lambda span: normalize("NFC", normalize("NFD", span).casefold()), text)

    def _where_assigned(self, change: Callable[[str], str], text: str) -> str:
        if text.isascii():
            return change(text)
        return self._spans.sub(lambda span: change(span[1]) if span[1] else span[0], text)

    @cached_property
    def _spans(self) -> re.Pattern[str]:
        """Matches a span of assigned characters as its group 1, or else one other character."""
        ranges = " ".join(listed for version, listed in ASSIGNED.items() if version <= self.version)
        members = "".join("-".join(f"\\U{end:0>8}" for end in span.split("-")) for span in ranges.split())
        return re.compile(f"([{members}]+)|.")
