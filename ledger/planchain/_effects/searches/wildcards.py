"""The globs that search programs take, as far as the programs and their versions agree on them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

_MAX_LENGTH = 1024
_MAX_CHOICES = 64
_MAX_DOUBLE_STARS = 2  # each one multiplies the time that a match may take

# A range of letters depends on the locale, and programs differ on what a backslash escapes.
_SET = r"\[!?(?:[0-9]-[0-9]|[A-Za-z0-9_.])+\]"
_UNDERSTOOD = re.compile(rf"(?:{_SET}|[^\[\]\\\x00-\x1f])+")
_ONE = re.compile(rf"({_SET}|\?)")
_BRACES = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class Wildcard:
    """`*` matches slashes too, unless `by_segment`. Then `**` stands for any number of folders."""

    texts: tuple[str, ...]  # any of them
    by_segment: bool = False
    any_case: bool = False
    plain: bool = False  # no character is special, and a folder's name fits all that is in it

    def fitting(self, names: Iterable[str], *, in_doubt: bool) -> list[str]:
        """`in_doubt` is the answer for a name on which programs, or locales, may differ."""
        if self._regex is None:
            return list(names) if in_doubt else []
        fits = self._regex.fullmatch
        if self._counts_characters:  # which are bytes to some
            return [name for name in names if (fits(name) if name.isascii() else in_doubt)]
        if self.any_case and not in_doubt:
            return list(filter(fits, filter(str.isascii, names)))
        return list(filter(fits, names))

    @cached_property
    def _counts_characters(self) -> bool:
        return not self.plain and any("?" in text or "[!" in text for text in self.texts)

    @cached_property
    def _regex(self) -> re.Pattern[str] | None:
        if self.plain:
            options = (re.escape(text) + (".*" if text.endswith("/") else "(?:/.*)?") for text in self.texts)
            return re.compile("|".join(options), re.DOTALL)
        if not self.texts or not all(map(self._understands, self.texts)):
            return None
        options = (_path_regex(text) if self.by_segment else _name_regex(text, ".") for text in self.texts)
        return re.compile("|".join(options), re.DOTALL | (re.IGNORECASE if self.any_case else 0))

    def _understands(self, text: str) -> bool:
        if len(text) > _MAX_LENGTH or not _UNDERSTOOD.fullmatch(text) or "\ufffd" in text:
            return False
        if any(low > high for listed in re.findall(_SET, text) for low, high in re.findall(r"(.)-(.)", listed)):
            return False
        if self.any_case and (not text.isascii() or "[" in text):
            return False
        segments = text.split("/") if self.by_segment else []
        doubles = [segment for segment in segments if "**" in segment]
        if segments and re.search(r"\[![^\]]*\].", text):  # whether that may match a slash differs too
            return False
        return len(doubles) <= _MAX_DOUBLE_STARS and set(doubles) <= {"**"}


UNKNOWN = Wildcard(())


def choices(text: str) -> tuple[str, ...]:
    """What the braces in a glob stand for. Empty where that is in doubt."""
    first, *rest = _BRACES.split(text)
    if re.search(r"[{}]", first + "".join(rest[1::2])) or (rest and re.search(r"\[[^\]]*[{},]", text)):
        return ()
    texts = [first]
    for listed, after in zip(rest[::2], rest[1::2], strict=True):
        options = listed.split(",")
        if not all(options) or re.search(r"/|\*\*", listed) or len(texts) * len(options) > _MAX_CHOICES:
            return ()
        texts = [start + option + after for start in texts for option in options]
    return tuple(texts) if all(spelt.count("**") == text.count("**") for spelt in texts) else ()


def _path_regex(text: str) -> str:
    *folders, last = text.split("/")
    start = "".join("(?:.*/)?" if folder == "**" else _name_regex(folder, "[^/]") + "/" for folder in folders)
    return start + (".+" if last == "**" else _name_regex(last, "[^/]"))


def _name_regex(text: str, one: str) -> str:
    first, *others = (_fixed_regex(piece, one) for piece in re.split(r"\*+", text))
    # The first place that fits a piece between two stars is as good as any, so no other is tried.
    middle = "".join(f"(?>{one}*?{piece})" for piece in others[:-1])
    return first + middle + "".join(f"{one}*{piece}" for piece in others[-1:])


def _fixed_regex(text: str, one: str) -> str:
    return "".join(
        re.escape(piece) if index % 2 == 0 else one if piece == "?" else piece.replace("[!", "[^")
        for index, piece in enumerate(_ONE.split(text))
    )
