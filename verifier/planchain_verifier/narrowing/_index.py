"""Finds the few `call` rules that could overlap a given one, without comparing it with each.

A constraint confines a value to a span on some axes: a number to its range, a text to those with its first or last
letters. Two rules whose spans on one axis do not meet share no call. Sets of rules are the bits of an integer.
"""

import posixpath
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from operator import or_
from typing import Any, TypeAlias

from planchain_schemas.scope import CallRule, Constraint

from ..patterns._constraints import Test, compile_constraint
from ..patterns._globs import parse_glob
from ..patterns._patterns import head, regex_range, tail
from ..patterns._times import WIDEST_ZONE, Moment, read_moment

_Span: TypeAlias = tuple[Any, Any]  # both ends included
_Spans: TypeAlias = dict[tuple[object, ...], _Span]  # by the way to a value, then what is measured of it

_ENDLESS = Decimal("Infinity")
_PLAIN_HOST = re.compile(r"https?://((?:[a-z0-9-]+\.)+[a-z]+)(?:/|\Z)")  # which no URL parser would rewrite


class _Axis:
    def __init__(self, spans: Mapping[int, _Span]) -> None:
        starts = sorted((low, 1 << rule) for rule, (low, _) in spans.items())
        ends = sorted((high, 1 << rule) for rule, (_, high) in spans.items())
        self._starts, self._started = [low for low, _ in starts], [0, *accumulate((bit for _, bit in starts), or_)]
        self._ends, self._ended = [high for high, _ in ends], [0, *accumulate((bit for _, bit in ends), or_)]

    def apart(self, low: Any, high: Any) -> int:
        later = self._started[-1] ^ self._started[bisect_right(self._starts, high)]
        return later | self._ended[bisect_left(self._ends, low)]


class CallIndex:
    def __init__(self, rules: Sequence[CallRule], workspace: str) -> None:
        self._rules, self._workspace = rules, workspace
        by_axis: dict[tuple[object, ...], dict[int, _Span]] = {}
        for number, rule in enumerate(rules):
            for axis, span in self._of_rule(rule.tool, rule.args).items():
                by_axis.setdefault(axis, {})[number] = span
        self._axes = {axis: _Axis(spans) for axis, spans in by_axis.items()}

    def near(self, tool: str, args: Mapping[str, Constraint] | None = None) -> Iterator[CallRule]:
        """In their order, every rule that `names_overlap` and `maps_overlap` this one, and perhaps some others."""
        left = (1 << len(self._rules)) - 1
        for axis, span in self._of_rule(tool, args).items():
            if axis in self._axes:
                left &= ~self._axes[axis].apart(*span)
        while left:
            yield self._rules[(left & -left).bit_length() - 1]
            left &= left - 1

    def _of_rule(self, tool: str, args: Mapping[str, Constraint] | None) -> _Spans:
        spans = _of_glob(tool)
        for name, constraint in (args or {}).items():
            spans |= _under(name, self._of(compile_constraint(constraint, self._workspace), top=True))
        return spans

    def _of(self, test: Test, *, top: bool = False) -> _Spans:
        data = test.data
        match test.kind:
            case "all":
                return {axis: span for part in test.parts for axis, span in self._of(part, top=top).items()}
            case "any_of":
                return _hull([self._of(part, top=top) for part in test.parts])
            case "each" if top:  # deeper down, the empty list counts, and it fits every `each`
                return _under(None, self._of(test.parts[0]))
            case "fields":
                inner = (_under(name, self._of(part)) for name, part in data.named.items())
                return {axis: span for spans in inner for axis, span in spans.items()}
            case "equals":
                return self._of_text(data) if isinstance(data, str) else {("number",): (data, data)}
            case "range":
                return {
                    ("number",): (-_ENDLESS if data[0] is None else data[0], _ENDLESS if data[1] is None else data[1])
                }
            case "time":
                return _of_times(data.low, data.high)
            case "glob":
                return _of_glob(data)
            case "regex":
                return {("start",): bounds} if (bounds := regex_range(data)) else {}
            case "email":  # only the domain is in any case
                pattern = parse_glob(data.source)
                return {("start",): _from(head(pattern).partition("@")[0]), ("end",): _from(_backwards(tail(pattern)))}
            case "path":
                return {("path",): _from(head(data.pattern)), ("path end",): _from(tail(data.pattern)[::-1])}
            case "url":
                return {("host",): _from(data.host.lstrip("*")[::-1]), ("url path",): _from(head(data.pattern))}
        return {}

    def _of_text(self, text: str) -> _Spans:
        path = posixpath.normpath("/" + posixpath.join(self._workspace, text).lstrip("/")).rstrip("/")
        measures = {"start": text, "end": _backwards(text), "path": path, "path end": path[::-1]}
        if host := _PLAIN_HOST.match(text):
            measures["host"] = host[1][::-1]
        spans: _Spans = {(axis,): (value.encode(), value.encode()) for axis, value in measures.items()}
        return spans | _of_times(moment, moment) if (moment := read_moment(text)) else spans


def _of_glob(glob: str) -> _Spans:
    pattern = parse_glob(glob)
    return {("start",): _from(head(pattern)), ("end",): _from(_backwards(tail(pattern)))}


def _of_times(low: Moment | None, high: Moment | None) -> _Spans:
    """A zone that is given moves a time, and one that is not could be any."""
    first = -_ENDLESS if low is None else low.first - WIDEST_ZONE
    return {("time",): (first, _ENDLESS if high is None else high.last + WIDEST_ZONE)}


def _from(prefix: str) -> _Span:
    """The texts that start so. No UTF-8 has the byte 255."""
    return prefix.encode(), prefix.encode() + b"\xff"


def _backwards(text: str) -> str:
    return text.casefold()[::-1]


def _under(key: str | None, spans: _Spans) -> _Spans:
    return {(key, *axis): span for axis, span in spans.items()}


def _hull(options: list[_Spans]) -> _Spans:
    shared = [axis for axis in options[0] if all(axis in spans for spans in options)] if options else []
    return {
        axis: (min(spans[axis][0] for spans in options), max(spans[axis][1] for spans in options)) for axis in shared
    }
