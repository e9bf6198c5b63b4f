"""Narrowings that one parent rule plainly covers. Nearly all are such, and need no search. False proves nothing."""

from ..patterns._constraints import ANYTHING, CallEffect, Test
from ..patterns._globs import glob_matcher, parse_glob
from ..patterns._paths import PathGlob
from ..patterns._patterns import SEGMENTS, STAR, STARS, Matcher, Pattern, head, literal, tail
from ..patterns._shell import CommandGlob
from ..patterns._times import Moment
from ..patterns._urls import UrlGlob

_NO_READINGS = CallEffect("", {}, {}, {})


def pattern_within(inner: Pattern, outer: Pattern, outer_matches: Matcher) -> bool:
    if (text := literal(inner)) is not None:
        return outer_matches(text)
    start, end = head(outer), tail(outer)
    if not head(inner).startswith(start):
        return False
    middle = outer[bool(start) : len(outer) - bool(end)]
    if middle == (SEGMENTS,) and not end:
        # Whatever follows a `**` starts with a slash, so it stays in the folder.
        return inner[: len(outer)] == outer or head(inner).startswith(start + "/")
    return middle in ((STAR,), (STARS,)) and tail(inner).endswith(end)


def glob_within(inner: str, outer: str) -> bool:
    return inner == outer or pattern_within(parse_glob(inner), parse_glob(outer), glob_matcher(outer))


def path_within(inner: PathGlob, outer: PathGlob) -> bool:
    return inner.source == outer.source or pattern_within(inner.pattern, outer.pattern, outer.matches)


def url_within(inner: UrlGlob, outer: UrlGlob) -> bool:
    # To `serves`, the `*` of the inner host is a label that no pattern names.
    return outer.serves(inner.scheme, inner.host, inner.port) and (
        inner.source == outer.source or pattern_within(inner.pattern, outer.pattern, outer.matches)
    )


def command_within(inner: CommandGlob, outer: CommandGlob) -> bool:
    if inner.source == outer.source:
        return True
    if inner.assignments or outer.assignments or len(inner.words) < len(outer.words):
        return False
    if outer.exact and not (inner.exact and len(inner.words) == len(outer.words)):
        return False
    for ours, theirs in zip(inner.words, outer.words, strict=False):
        if not pattern_within(ours.pattern, theirs.pattern, theirs.matches):
            return False
    return True


def constraint_within(inner: Test, outer: Test) -> bool:
    kind = inner.kind
    if outer.kind == "optional":
        return constraint_within(inner.present, outer.present)
    if kind == "optional":
        return False
    if outer.kind == "all":  # a whole constraint is compared only with a whole constraint
        if len(outer.parts) == len(inner.parts) == 1:
            return constraint_within(inner.parts[0], outer.parts[0])
        return all(constraint_within(inner, part) for part in outer.parts)
    if kind == "all":
        return any(constraint_within(part, outer) for part in inner.parts)
    if kind == "any_of":
        return all(constraint_within(part, outer) for part in inner.parts)
    if kind == "equals":  # without readings, nothing fits a `path` or a `url`, or their negation
        return outer.strict(inner.data, _NO_READINGS)
    return kind == outer.kind and _key_within(inner, outer)


def _key_within(inner: Test, outer: Test) -> bool:
    ours, theirs = inner.data, outer.data
    if inner.kind == "fields":
        for name, test in theirs.named.items():
            if name in ours.named:
                if not constraint_within(ours.named[name], test):
                    return False
            elif not (test is ANYTHING if ours.open else test.kind == "optional"):
                return False
        return bool(theirs.open or (not ours.open and ours.named.keys() <= theirs.named.keys()))
    if inner.kind == "range":
        from_low = theirs[0] is None or (ours[0] is not None and ours[0] >= theirs[0])
        return bool(from_low and (theirs[1] is None or (ours[1] is not None and ours[1] <= theirs[1])))
    if inner.kind == "glob":
        return glob_within(ours, theirs)
    if inner.kind == "each":
        return constraint_within(inner.parts[0], outer.parts[0])
    if inner.kind == "origins":
        return bool(ours <= theirs)
    if inner.kind in ("host", "links"):
        return constraint_within(ours, theirs)
    if inner.kind == "path":
        return path_within(ours, theirs)
    if inner.kind == "url":
        return url_within(ours, theirs)
    if inner.kind == "email":
        return glob_within(ours.source, theirs.source)
    if inner.kind == "time":
        return _tighter(ours.low, theirs.low, 1) and _tighter(ours.high, theirs.high, -1)
    return inner.kind in ("regex", "param") and bool(ours == theirs)


def _tighter(inner: Moment | None, outer: Moment | None, direction: int) -> bool:
    """For bounds that are written alike."""
    if inner is None or outer is None:
        return outer is None
    alike = (inner.dated, inner.offset, inner.last - inner.first) == (
        outer.dated,
        outer.offset,
        outer.last - outer.first,
    )
    return alike and (inner.first - outer.first) * direction >= 0
