"""Globs over file paths."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from planchain_schemas.effects import PathEffect
from planchain_schemas.errors import Malformed

from .._unicode import Unicode
from .._versions import LATEST
from ._globs import from_segments, split_glob
from ._patterns import (
    SEGMENTS,
    STAR,
    STARS,
    Choice,
    Matcher,
    Pattern,
    either,
    head,
    literal,
    matcher,
    respell,
    shown,
    spellings,
)

# Longer than any file system allows. Normalising a longer run of combining marks would take quadratic time.
_LONGEST_FOLDED = 4096
_MOST_SPELLINGS = 256


class Twinned(PathEffect):
    """A path in another worktree. It is never written down: rules derive it from an effect and the facts."""

    twins: tuple[PathEffect, ...]  # the same place in the workspace's own worktree; restrictions on any of them hold
    granted_as: PathEffect | None = None  # the twin whose grants hold too


class Route(NamedTuple):
    """One spelling of a glob, for whoever must find on a disk where it leads."""

    start: tuple[str | Matcher, ...]  # a name or a test of one for each segment, up to the first `**`
    rest: tuple[str | Matcher, ...]  # the same for those after it. With none, it treats all beneath `start` alike


class PathGlob:
    """Its patterns match absolute paths, with the root folder written as no text."""

    def __init__(self, glob: str, workspace: str, unicode: Unicode = LATEST.unicode) -> None:
        if not glob or "\0" in glob:
            raise Malformed("a path pattern cannot be empty or hold a NUL character")
        self.source, self.forms = glob, unicode.forms
        self._layouts = [_absolute(glob, segments, workspace) for segments in split_glob(glob, "/")]
        self.pattern = either([from_segments(segments) for segments in self._layouts])
        self.matches = matcher(self.pattern)
        self.marks = lru_cache(maxsize=32)(self._marks)

    def strict(self, effect: PathEffect) -> bool:
        return any(self.matches(name_of(place.path)) for place in granted_places(effect))

    def loose(self, effect: PathEffect) -> bool:
        return any(map(self.resembles, restricted_places(effect)))

    def leads_through(self, folder: str) -> bool:
        """Whether it matches something beneath the folder."""
        return self._above(name_of(folder))

    @cached_property
    def _above(self) -> Matcher:
        starts = [from_segments(layout[:end]) for layout in self._layouts for end in range(1, len(layout))]
        return matcher(either(starts or [("\0",)]))

    def resembles(self, effect: PathEffect) -> bool:
        if self._resembles(name_of(effect.path)):
            return True
        return bool(effect.written) and any(self._resembles(name_of(path)) for path in effect.written)

    @cached_property
    def routes(self) -> list[Route]:
        routes = []
        for layout in self._layouts:
            spelled = [spellings(segment, _MOST_SPELLINGS) or [segment] for segment in layout]
            if prod(map(len, spelled)) > _MOST_SPELLINGS:
                spelled = [[segment] for segment in layout]
            for segments in product(*spelled):
                end = next((place for place, it in enumerate(segments) if _has_stars(it)), len(segments))
                rest = [segment for segment in segments[end:] if segment != (STARS,)]
                routes.append(Route(_tests(segments[:end]), () if rest == [(STAR,)] else _tests(rest)))
        return routes

    def _marks(self, folder: str) -> list[str]:
        """Lower-case texts. It treats alike all ASCII names beneath the folder that hold none of them."""
        if self._holds_all(folder):
            return []
        forms, inside = [form(folder) for form in self.forms], folder.lower() + "/"
        marks = []
        for spelling in self._loose_spellings:
            start = head(spelling).lower() + "/" * (spelling[1:2] == (SEGMENTS,) and bool(head(spelling)))
            may_match = start.startswith(inside) or (literal(spelling) is None and inside.startswith(start))
            if may_match or not (head(spelling) + folder).isascii():
                pieces = (piece for node in spelling if isinstance(node, str) for piece in node.split("/"))
                needed = (piece.lower() for piece in pieces if piece.isascii())
                in_name = (piece for piece in needed if not any(piece in form for form in forms))
                marks.append(max(in_name, key=len, default=""))
        return marks

    @cached_property
    def _loose_spellings(self) -> list[Pattern]:
        return spellings(self.loose_pattern, _MOST_SPELLINGS) or [(STAR,)]

    @cached_property
    def _holds_all(self) -> Matcher:
        """Whether it matches everything beneath a folder."""
        layouts = (layout[:-1] if layout[-2:] == [(STARS,), (STAR,)] else layout for layout in self._layouts)
        return matcher(either([from_segments(layout) for layout in layouts if layout[-1:] == [(STARS,)]] or [("\0",)]))

    def _resembles(self, name: str) -> bool:
        if name.isascii():
            return self._folded[0](name.lower())
        if len(name) > _LONGEST_FOLDED:
            return True
        return any(matches(form(name)) for form, matches in zip(self.forms, self._folded, strict=True))

    @cached_property
    def loose_pattern(self) -> Pattern:
        """Before letter case and Unicode forms are folded."""
        return either([from_segments(segments, loose=True) for segments in self._layouts])

    @cached_property
    def _folded(self) -> list[Matcher]:
        return [matcher(respell(self.loose_pattern, form)) for form in self.forms]


path_glob = lru_cache(maxsize=4096)(PathGlob)


def _has_stars(pattern: Pattern) -> bool:
    return any(node == STARS or (isinstance(node, Choice) and any(map(_has_stars, node.options))) for node in pattern)


def _tests(segments: Sequence[Pattern]) -> tuple[str | Matcher, ...]:
    return tuple(literal(segment) or matcher(segment) for segment in segments)


def granted_places(effect: PathEffect) -> tuple[PathEffect, ...]:
    return (effect, effect.granted_as) if type(effect) is Twinned and effect.granted_as else (effect,)


def restricted_places(effect: PathEffect) -> tuple[PathEffect, ...]:
    return (effect, *effect.twins) if type(effect) is Twinned else (effect,)


def name_of(path: str) -> str:
    return "" if path == "/" else path


def _absolute(glob: str, segments: list[Pattern], workspace: str) -> list[Pattern]:
    rooted = len(segments) > 1 and not segments[0]
    resolved: list[Pattern] = [] if rooted else [(name,) for name in workspace.split("/") if name]
    for segment in segments:
        if segment == ("..",):
            if resolved and literal(resolved.pop()) is None:
                raise Malformed(f"{shown(glob)} has `..` after a wildcard. Name the folder that you mean")
        elif segment and segment != (".",):
            resolved.append(segment)
    # People write `secrets/` for a folder and what is in it.
    if not segments[-1] and any(segments):
        resolved.append((STARS,))
    return resolved
