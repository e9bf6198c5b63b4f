"""Constraints on argument values, compiled into a tree of tests. Containment reads the same tree."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from planchain_schemas.effects import FetchEffect, PathEffect
from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.limits import MAX_NESTING
from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint

from .._unicode import Unicode
from .._versions import LATEST
from ._emails import email_glob
from ._globs import glob_matcher
from ._paths import path_glob
from ._patterns import Matcher, regex_matcher
from ._times import TimeRange
from ._urls import url_glob


class Origins(Protocol):
    """Says whether a text or a number came from the user's words or from a source."""

    def certainly(self, origin: str, value: Any) -> bool: ...

    def possibly(self, origin: str, value: Any) -> bool: ...


@dataclass(slots=True)
class CallEffect:
    """A call as it is judged by name and arguments, with the readings of its texts for constraints that need one."""

    tool: str
    args: dict[str, Any]
    paths: Mapping[str, PathEffect]
    urls: Mapping[str, FetchEffect]
    hosts: Mapping[str, Sequence[str]] | None = None
    links: Mapping[str, Sequence[str]] | None = None
    origins: Origins | None = None  # None: a value could have come from anywhere
    kind: Literal["call"] = "call"


READ_KINDS = ("path", "url", "host", "links")  # these judge the ledger's reading of a text, and not the text
Fits: TypeAlias = Callable[[Any, CallEffect], bool]  # None is an absent value
Kind: TypeAlias = Literal[
    "optional", "all", "any_of", "not", "each", "fields", "equals", "range", "time", "glob", "regex", "email", "path",
    "url", "origins", "host", "links", "param",
]  # fmt: skip


class Test:
    """A constraint ("all", perhaps inside "optional") or one of its keys. Only a constraint sees absent values."""

    __slots__ = ("cost", "data", "kind", "loose", "parts", "sees_lists", "size", "strict")

    def __init__(self, kind: Kind, strict: Fits, loose: Fits, data: Any = None, parts: "Sequence[Test]" = ()) -> None:
        self.kind, self.strict, self.loose, self.data, self.parts = kind, strict, loose, data, parts
        # Whether it speaks of a list as a whole. Otherwise a list is judged element by element.
        self.sees_lists: bool = kind == "each"
        self.size: int = 1
        self.cost: int = 1  # how many tests it runs on one value
        for part in parts:
            self.sees_lists |= part.sees_lists and kind != "fields"
            self.size += part.size
            self.cost += part.cost

    def walk(self) -> "Iterator[Test]":
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def present(self) -> "Test":
        """The same test, for a value that is there."""
        return self.parts[0] if self.kind == "optional" else self


class Fields(NamedTuple):
    named: dict[str, Test]
    open: bool  # other keys are free


def _is_present(value: Any, _: CallEffect) -> bool:
    return value is not None


def _always(value: Any, _: CallEffect) -> bool:
    return True


PRESENT = Test("all", _is_present, _is_present)
ANYTHING = Test("optional", _always, _always, parts=(PRESENT,))


def compile_constraint(
    constraint: Constraint, workspace: str, unicode: Unicode = LATEST.unicode, depth: int = 0
) -> Test:
    if depth > MAX_NESTING:
        raise TooLarge(f"a constraint is nested more than {MAX_NESTING} levels deep")
    parts = _plain_keys(constraint, workspace, unicode)
    optional = constraint.optional
    if constraint.negated is not None:
        parts.append(_negation(compile_constraint(constraint.negated, workspace, unicode, depth + 1).present))
    if constraint.host is not None:
        parts.append(_hosts("host", compile_constraint(constraint.host, workspace, unicode, depth + 1).present))
    if constraint.links is not None:
        parts.append(_hosts("links", compile_constraint(constraint.links, workspace, unicode, depth + 1).present))
    if constraint.each is not None:
        parts.append(_each(compile_constraint(constraint.each, workspace, unicode, depth + 1)))
    if constraint.fields is not None:
        parts.append(compile_fields(constraint.fields, workspace, unicode, depth=depth + 1))
    if constraint.any_of is not None:
        options = [compile_constraint(option, workspace, unicode, depth + 1) for option in constraint.any_of]
        optional = optional or (not parts and any(option.kind == "optional" for option in options))
        if not any(option.present is PRESENT for option in options):
            parts.append(_any_of([option.present for option in options]))
    if not parts:
        return ANYTHING if optional else PRESENT
    return _optional(_all(parts)) if optional else _all(parts)


def compile_fields(
    fields: Mapping[str, Constraint], workspace: str, unicode: Unicode, *, open: bool = False, depth: int = 0
) -> Test:
    named = {name: compile_constraint(constraint, workspace, unicode, depth) for name, constraint in fields.items()}
    if OTHER_ARGUMENTS in named:
        if named.pop(OTHER_ARGUMENTS).present is not PRESENT:
            raise Malformed(f'"{OTHER_ARGUMENTS}" stands for the arguments that are not named, and can only be `any`')
        open = True
    return fields_test(named, open=open)


def fields_test(named: dict[str, Test], *, open: bool) -> Test:
    names = frozenset(named)
    checks = [(name, test.strict, test.loose) for name, test in named.items() if test is not ANYTHING]

    def strict(value: Any, call: CallEffect) -> bool:
        if type(value) is not dict:
            return False
        for name, fits, _ in checks:
            if not fits(value.get(name), call):
                return False
        return open or value.keys() <= names

    def loose(value: Any, call: CallEffect) -> bool:
        return type(value) is not dict or not checks or all(fits(value.get(name), call) for name, _, fits in checks)

    return Test("fields", strict, loose, Fields(named, open), tuple(named.values()))


def _plain_keys(constraint: Constraint, workspace: str, unicode: Unicode) -> list[Test]:
    parts = []
    if constraint.equals is not None:
        parts.append(_equals(constraint.equals))
    if constraint.min is not None or constraint.max is not None:
        parts.append(_range(constraint.min, constraint.max))
    if constraint.glob is not None:
        parts.append(_text("glob", constraint.glob, glob_matcher(constraint.glob)))
    if constraint.regex is not None:
        parts.append(_text("regex", constraint.regex, regex_matcher(constraint.regex)))
    if constraint.email is not None:
        email = email_glob(constraint.email)
        parts.append(_text("email", email, email.strict, email.loose))
    if constraint.path is not None:
        parts.append(_reading("path", path_glob(constraint.path, workspace, unicode), lambda call: call.paths))
    if constraint.url is not None:
        parts.append(_reading("url", url_glob(constraint.url), lambda call: call.urls))
    if constraint.origins is not None:
        parts.append(_origins(constraint.origins))
    # A parameter that is still here has no value: it was erased, or no run has started.
    parts += (Test("param", lambda *_: False, _always, unbound) for unbound in (constraint.params or {}).items())
    return parts


def _equals(expected: bool | int | Decimal | str) -> Test:
    types = (type(expected),) if isinstance(expected, bool | str) else (int, Decimal)
    return Test(
        "equals",
        lambda value, _: value == expected and type(value) in types,
        lambda value, _: value == expected or type(value) not in types,
        expected,
    )


def _range(low: Any, high: Any) -> Test:
    if isinstance(low, str) or isinstance(high, str):
        if isinstance(low, int | Decimal) or isinstance(high, int | Decimal):
            raise Malformed("`min` and `max` must both be numbers, or both be dates or times")
        times = TimeRange(low, high)
        return _text("time", times, lambda text: times.fits(text, strict=True), lambda t: times.fits(t, strict=False))

    def strict(value: Any, _: CallEffect) -> bool:
        is_number = type(value) is int or type(value) is Decimal
        return is_number and (low is None or value >= low) and (high is None or value <= high)

    return Test(
        "range", strict, lambda value, call: type(value) not in (int, Decimal) or strict(value, call), (low, high)
    )


def _text(kind: Kind, data: Any, strict: Matcher, loose: Matcher | None = None) -> Test:
    resembles = loose or strict
    return Test(
        kind,
        lambda value, _: type(value) is str and strict(value),
        lambda value, _: type(value) is not str or resembles(value),
        data,
    )


def _reading(kind: Kind, glob: Any, readings: Callable[[CallEffect], Mapping[str, Any]]) -> Test:
    def strict(value: Any, call: CallEffect) -> bool:
        return type(value) is str and (effect := readings(call).get(value)) is not None and glob.strict(effect)

    def loose(value: Any, call: CallEffect) -> bool:
        return type(value) is not str or (effect := readings(call).get(value)) is None or glob.loose(effect)

    return Test(kind, strict, loose, glob)


def _origins(names: Sequence[str]) -> Test:
    def strict(value: Any, call: CallEffect) -> bool:
        known = call.origins if type(value) in (str, int, Decimal) else None
        return known is not None and any(known.certainly(name, value) for name in names)

    def loose(value: Any, call: CallEffect) -> bool:
        known = call.origins if type(value) in (str, int, Decimal) else None
        return known is None or any(known.possibly(name, value) for name in names)

    return Test("origins", strict, loose, frozenset(names))


def _hosts(kind: Kind, inner: Test) -> Test:
    def hosts(value: Any, call: CallEffect) -> Sequence[str] | None:
        readings = call.hosts if kind == "host" else call.links
        return readings.get(value) if readings and type(value) is str else None

    def strict(value: Any, call: CallEffect) -> bool:
        return (found := hosts(value, call)) is not None and all(inner.strict(host, call) for host in found)

    def loose(value: Any, call: CallEffect) -> bool:
        return not (found := hosts(value, call)) or any(inner.loose(host, call) for host in found)

    return Test(kind, strict, loose, inner)


def _any_of(options: list[Test]) -> Test:
    # A long list of literals is looked up, so that it costs a list of values no more than a short one does.
    literals: dict[type, set[Any]] = {}
    others = []
    for option in options:
        if len(option.parts) == 1 and option.parts[0].kind == "equals":
            literals.setdefault(_type_of(option.parts[0].data), set()).add(option.parts[0].data)
        else:
            others.append(option)

    def strict(value: Any, call: CallEffect) -> bool:
        if (alike := literals.get(_type_of(value))) and value in alike:
            return True
        return any(option.strict(value, call) for option in others)

    def loose(value: Any, call: CallEffect) -> bool:
        if type(value) is list:
            return any(option.loose(value, call) for option in options)
        if any(kind is not _type_of(value) or value in alike for kind, alike in literals.items()):
            return True
        return any(option.loose(value, call) for option in others)

    test = Test("any_of", strict, loose, parts=options)
    test.cost = 1 + sum(option.cost for option in others)
    return test


def _type_of(value: Any) -> type:
    return int if type(value) is Decimal else type(value)


def _negation(inner: Test) -> Test:
    def strict(value: Any, call: CallEffect) -> bool:
        if type(value) is list and not inner.sees_lists:
            # An empty list has no element to match loosely, so it must not match strictly.
            return bool(value) and all(strict(item, call) for item in value)
        return value is not None and not inner.loose(value, call)

    return Test("not", strict, lambda value, call: not inner.strict(value, call), parts=(inner,))


def _each(inner: Test) -> Test:
    return Test(
        "each",
        lambda value, call: type(value) is list and all(inner.strict(item, call) for item in value),
        lambda value, call: type(value) is not list or not value or any(inner.loose(item, call) for item in value),
        parts=(inner,),
    )


def _all(parts: list[Test]) -> Test:
    by_element = not any(part.sees_lists for part in parts)

    def strict(value: Any, call: CallEffect) -> bool:
        return all(part.strict(value, call) for part in parts)

    def loose(value: Any, call: CallEffect) -> bool:
        if value is None or type(value) is bytes:
            return value is not None  # a hidden value could be anything
        if by_element and type(value) is list:
            return any(loose(item, call) for item in value)
        return all(part.loose(value, call) for part in parts)

    return Test("all", parts[0].strict if len(parts) == 1 else strict, loose, parts=parts)


def _optional(inner: Test) -> Test:
    strict, loose = inner.strict, inner.loose
    return Test(
        "optional",
        lambda value, call: value is None or strict(value, call),
        lambda value, call: value is None or loose(value, call),
        parts=(inner,),
    )


def texts_to_read(test: Test, value: Any) -> Iterator[tuple[str, str]]:
    """Each text in `value` whose reading `test` could look at, after the kind of that reading."""
    if type(value) is list and (test.kind == "each" or not test.sees_lists):
        for item in value:
            yield from texts_to_read(test.parts[0] if test.kind == "each" else test, item)
    elif test.kind == "fields":
        if type(value) is dict:
            for name, inner in test.data.named.items():
                yield from texts_to_read(inner, value.get(name))
    elif test.kind in READ_KINDS:
        if type(value) is str:
            yield test.kind, value
    elif test.kind != "each":
        for part in test.parts:
            yield from texts_to_read(part, value)
