"""A command as other agents' rules write it: text, in which `*` stands for any text, spaces included."""

import re
import shlex
from itertools import product, takewhile
from pathlib import Path

from planchain_verifier.patterns import escape_glob

from .draft import ANY_COMMAND, Draft, Pattern, Section, command

_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/|\*|$)")
_EXPANSION = re.compile(r"\$\{[^}]*\}|\$\w+")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*\"""", re.DOTALL)
_OPERATOR = re.compile(r"[;&|<>()`\n]|\$\(")
_MAX_STARS = 6


def carry_command(draft: Draft, section: Section, rule: str, text: str, *, prefix: bool) -> None:
    """With `prefix`, any further words may follow."""
    words = _words(text)
    if section == "allow":
        if not words or _EXPANSION.search(" ".join(words)):
            draft.omit(section, rule, "it is not one plain command")
        else:  # here a star keeps to its own word, which allows less
            words = [_HOME.sub(lambda _: str(Path.home()), word) for word in words]
            draft.carry(section, rule, [command(list(map(_glob, words)), exact=not (prefix or text.endswith("*")))])
    elif words and (patterns := restrictions(words, exact=not prefix)):
        draft.carry(section, rule, patterns)
    else:
        draft.omit(section, rule, "a pattern is one plain command", around(text))


def around(text: str) -> list[Pattern]:
    """Patterns that match a part of every line that `text` does."""
    for part in _OPERATOR.split(text := re.sub(r":+\*", " *", text)):
        words = list(takewhile(lambda word: not re.search(r"""['"\\]""", word), part.split()))
        if part.strip("* ") and (target := re.search(rf">\s*({re.escape(part.strip())})", text)):
            return [("write", "/**" if target[1].startswith("/") else "**")]
        if "".join(words).strip("*") and (patterns := restrictions(words, exact=False)):
            return patterns
    return [ANY_COMMAND]


def restrictions(words: list[str], *, exact: bool) -> list[Pattern]:
    """Other words may come between those of a restriction, so a star is left with the word or words that it touches."""
    words = [_glob(_EXPANSION.sub("*", _at_home(word))) for word in words]
    pieces = re.split(r"\*+", "\0".join(words))
    if len(pieces) > _MAX_STARS + 1:
        return []
    found = []
    for stars in product(("*", "*\0*"), repeat=len(pieces) - 1):
        program, *rest = "".join(piece + star for piece, star in zip(pieces, (*stars, ""), strict=True)).split("\0")
        found.append((program, *(word for word in rest if word != "*")))
    for place, word in enumerate(words):
        if word.startswith("*") and " " in (phrase := " ".join(words[place:]).strip("* ")) and "*" not in phrase:
            found.append((*(words[:place] or ["*"]), f"*{phrase}*"))  # as one quoted word, such as a query
    return [command(spelling, exact=exact and len(pieces) == 1) for spelling in dict.fromkeys(found)]


def _words(text: str) -> list[str]:
    try:
        return [] if _OPERATOR.search(_QUOTED.sub("", text)) else list(map(_at_home, shlex.split(text)))
    except ValueError:
        return []


def _at_home(word: str) -> str:
    """A restriction knows `~` only as a whole name."""
    return _HOME.sub(lambda home: str(Path.home()) if word[home.end() :].startswith("*") else "~", word)


def _glob(word: str) -> str:
    return "*".join(map(escape_glob, re.split(r"\*+", word)))
