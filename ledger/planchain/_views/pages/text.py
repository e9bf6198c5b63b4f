"""Anyone's text as HTML: ordinary writing reads as it should, and what could deceive is marked."""

import re

from markupsafe import Markup, escape

from planchain._views.history.entries import Words, shortened
from planchain_verifier.explain import printable

_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_WITHIN_A_PHRASE = r"\d \xa0\u200c\u200d.,:!?%-"
# A phrase ends at a quote, a bracket, a slash or a shell's operator, so it cannot change places with its neighbours.
_PHRASE = rf'[{_RTL}](?:[{_RTL}{_WITHIN_A_PHRASE}]*[{_RTL}])?(?:(?: \d[\d.,]*+)?[.!?…]*+(?="|$))?'
_ESCAPE = r"(?P<escape>\\(?:u[0-9a-f]{4}|U[0-9a-f]{8}|x[0-9a-f]{2}))|(?P<space>[^\S ])|\\\\"
_MARKED, _MARKED_WITH_PHRASES = re.compile(_ESCAPE), re.compile(f"(?P<phrase>{_PHRASE})|{_ESCAPE}")


def text(value: str) -> Markup:
    """Exact, and from left to right but for each phrase of a script that runs the other way."""
    lines = value.lines if isinstance(value, Words) else [value]
    marked = (_marked(printable(line, len(line)), _MARKED_WITH_PHRASES) for line in lines)
    return Markup('<span class="text">{}</span>').format(Markup("\n").join(marked))


def prose(value: str, limit: int = 1000) -> Markup:
    """Someone's own words, with their line breaks and in their own direction."""
    lines = Words(shortened(value, limit).expandtabs(4)).lines
    marked = (_marked(printable(line, len(line)), _MARKED) for line in lines)
    return Markup('<bdi class="prose">{}</bdi>').format(Markup("\n").join(marked))


def _marked(line: str, pattern: re.Pattern[str]) -> Markup:
    parts, position = [], 0
    for found in pattern.finditer(line):
        if found.lastgroup == "phrase":
            mark = Markup('<bdi dir="rtl">{}</bdi>').format(_marked(found[0], _MARKED))
        elif found.lastgroup:
            title = "An invisible character" if found.lastgroup == "escape" else f"The space U+{ord(found[0]):04X}"
            mark = Markup('<span class="{}" title="{}">{}</span>').format(found.lastgroup, title, found[0])
        else:
            continue
        parts += [escape(line[position : found.start()]), mark]
        position = found.end()
    return Markup().join([*parts, line[position:]])
