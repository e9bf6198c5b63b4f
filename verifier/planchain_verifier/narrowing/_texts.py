"""Find a text of which some claims hold: about globs, addresses, regexes, times, paths and URLs.

Each kind but regexes is decided exactly. Where kinds meet, each proposes texts, and if none of these will do and no
kind alone rules the claims out, the answer is `Undecided`.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .._versions import V1
from ..patterns._constraints import CallEffect, Test
from ..patterns._emails import ADDRESS, EmailGlob, is_address
from ..patterns._globs import parse_glob
from ..patterns._paths import PathGlob
from ..patterns._patterns import (
    Char,
    Choice,
    Node,
    Pattern,
    either,
    joined,
    literal,
    regex_range,
    respell,
    shown,
    spellings,
)
from ..patterns._urls import url_glob
from ._languages import find_text, language, shortest
from ._places import PathReadings, UrlReadings, find_path, find_url, path_language, path_text, typical_host
from ._points import times_around
from ._search import NOTHING, Atom, Claim, Claims, Formula, group, sides
from ._work import Undecided, Work

_ADDRESSES = language("addresses", ADDRESS, is_address)
_MOST_LISTED = 1024
_AWKWARD = ("*/../../../a*", "*A*", "*0*", "* *", "*.*")  # what a glob admits and others may not
_STOCK = ("", "a", "1", "A", "a a", "a" * 300, "a@a.example", "https://a.example/", "2000-01-01")


class Texts:
    def __init__(self, workspace: str, work: Work) -> None:
        self.workspace, self.work, self._urls = workspace, work, UrlReadings()
        readings: Any = (PathReadings(workspace), self._urls)
        self.call = CallEffect("", {}, *readings)

    def formula(self, test: Test, strict: bool, wanted: bool) -> Formula:
        """What one key of a constraint says about text."""
        if test.kind in ("range", "each", "fields") or (test.kind == "equals" and not isinstance(test.data, str)):
            return strict != wanted  # a value of the wrong type
        if test.kind == "email":
            fits = Claim(_email_language(test.data, strict), wanted)
            return group(strict == wanted, [fits, Claim(_ADDRESSES, strict == wanted)])
        check = test.strict if strict else test.loose

        def contains(text: str) -> bool:
            return check(text, self.call)

        if test.kind in ("equals", "glob"):
            pattern = parse_glob(test.data) if test.kind == "glob" else joined([test.data])
            return Claim(language((test.kind, test.data), pattern, contains), wanted)
        if test.kind == "regex":
            return Claim(Atom("regex", test.data, test.data, contains), wanted)
        return Claim(Atom(test.kind if strict else f"loose {test.kind}", test.data.source, test.data, contains), wanted)

    def find(self, claims: Claims) -> Any:
        inside, outside = sides(claim for claim in claims if claim.atom.kind == "language")
        if len(inside) + len(outside) == len(claims):
            return NOTHING if (text := find_text(inside, outside, self.work)) is None else text
        for atom in inside:
            spelled = spellings(atom.data, _MOST_LISTED)
            self.work.spend(len(atom.data) * (_MOST_LISTED if spelled is None else len(spelled)))
            listed = [literal(spelling) for spelling in spelled or [atom.data]]
            if None not in listed:
                return next((text for text in listed if self._hold(claims, text or "")), NOTHING)
        typical = find_text(inside, outside, self.work)
        proposals = [self._times(claims), self._paths(claims), self._urls_of(claims)]
        if typical is None or None in proposals:
            return NOTHING
        proposed = [text for texts in proposals for text in texts or ()]
        for text in self._guesses([*proposed, typical], claims, inside, outside):
            try:
                if self._hold(claims, text):
                    return text
            except Undecided:
                continue
        raise Undecided(_advice(claims))

    def _hold(self, claims: Claims, text: str) -> bool:
        for claim in claims:
            self.work.spend(6 + len(text) // 16)
            if claim.atom.contains(text) != claim.wanted:
                return False
        return True

    def _guesses(self, first: list[str], claims: Claims, inside: list[Atom], outside: list[Atom]) -> Iterator[str]:
        yield from first
        for source in _data(claims, "regex", True):
            self.work.spend(200 + len(source))
            yield from _regex_guesses(source)
        yield from _STOCK
        for glob in _AWKWARD:
            if (text := find_text([*inside, language(glob, parse_glob(glob))], outside, self.work)) is not None:
                yield text

    # Each of these returns None if its own claims cannot hold, and otherwise texts that are worth a try.

    def _times(self, claims: Claims) -> list[str] | None:
        if not (_data(claims, "time", True) or _data(claims, "loose time", False)):
            return []
        own = tuple(claim for claim in reversed(claims) if claim.atom.kind.endswith("time"))
        found = (text for text in times_around(claim.atom.data for claim in own) if self._hold(own, text))
        return list(islice(found, 1 if len(own) == len(claims) else 8)) or None

    def _paths(self, claims: Claims) -> list[str] | None:
        inside, unlike = _data(claims, "path", True), _data(claims, "loose path", False)
        if not (inside or unlike):
            return []
        like = _data(claims, "loose path", True)
        if any(self._loosely_within(glob, unlike) for glob in like):
            return None
        outside = [path_language(glob) for glob in _data(claims, "path", False) + unlike]
        if (name := find_path([*map(path_language, inside)], outside, self.work)) is None:
            return None
        if like and (better := find_path([*map(path_language, inside + like)], outside, self.work)) is not None:
            name = better
        return [path_text(name, self.workspace), name or "/", "/." + name]

    def _loosely_within(self, glob: PathGlob, others: list[PathGlob]) -> bool:
        """A name resembles a pattern if any one form of it does, and a form can change how many characters it has."""
        # What such a pattern matches as written, it also matches in lower case. A `?` would not: `İ` becomes two.
        plain = (self.workspace + glob.source).isascii() and "?" not in glob.source
        for form in glob.forms:
            if not (plain and form is str):
                theirs = [respell(other.loose_pattern, form) for other in others]
                if shortest([respell(glob.loose_pattern, form)], theirs, self.work) is not None:
                    return False
        return True

    def _urls_of(self, claims: Claims) -> list[str] | None:
        inside, unlike = _data(claims, "url", True), _data(claims, "loose url", False)
        if not (inside or unlike):
            return []
        like, outside = _data(claims, "loose url", True), _data(claims, "url", False)
        for glob in like:
            host = typical_host(glob, unlike)
            rivals = [other for other in unlike if other.resembles(host)]
            raw = shortest([glob.pattern], [other.pattern for other in rivals], self.work)
            plain = shortest([glob.loose_pattern], [other.loose_pattern for other in rivals], self.work)
            if raw is None and plain is None:
                return None
        url = find_url(inside or like[:1] or [url_glob("https://*/**")], outside, self.work, unlike)
        if url is None:
            return None if inside else []
        text = self._urls.write(url)
        return [text, text + "?a", text.removesuffix("/")]


def _data(claims: Claims, kind: str, wanted: bool) -> list[Any]:
    return [claim.atom.data for claim in claims if claim.atom.kind == kind and claim.wanted == wanted]


def _email_language(email: EmailGlob, strict: bool) -> Atom:
    """Agrees with the matcher on addresses, which is all that it is asked about."""
    options = [
        (*(local if strict else _in_any_case(local)), "@", *_in_any_case(domain)) for local, domain in email.halves
    ]
    return language(("email", email.source, strict), either(options), email.fits if strict else email.resembles)


_CASES = {letter: Char(letter + letter.upper(), only=True) for letter in "abcdefghijklmnopqrstuvwxyz"}


def _in_any_case(pattern: Pattern) -> Pattern:
    nodes: list[Node] = []
    for node in pattern:
        if isinstance(node, str):
            nodes += (_CASES.get(char.lower(), char) for char in node)
        else:
            nodes.append(Choice(*map(_in_any_case, node.options)) if isinstance(node, Choice) else node)
    return joined(nodes)


def _regex_guesses(source: str) -> Iterator[str]:
    """Texts that the regex may well match. They are only ever tried, so they need not be right."""
    bounds = (bound.decode(errors="ignore") for bound in regex_range(source) or ())
    yield from (text for text in bounds if text.isprintable() and V1.unicode.classified(text) == text)
    for option in re.split(r"[|()]", source)[:64]:
        yield re.sub(r"\.[*+]|[\\^$?*+]", "", option)


def _advice(claims: Claims) -> str:
    regexes = _data(claims, "regex", True) + _data(claims, "regex", False)
    if regexes:
        return (
            f"the regex {shown(regexes[-1])} can be compared only with itself and with literal values."
            " Repeat the parent's constraint unchanged (you may add other keys beside it), list the values,"
            " or use `inherit`"
        )
    return (
        "these constraints on text cannot be compared. Use the same kind as the parent (`glob`, `path`, `url`,"
        " or `min` and `max`), list the values, or use `inherit`"
    )
