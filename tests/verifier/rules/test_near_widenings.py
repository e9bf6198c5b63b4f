"""Patterns that differ by a little, each against each: where a sample shows a widening, none may be accepted."""

from contextlib import suppress
from decimal import Decimal
from itertools import product

import pytest

from planchain_verifier.kinds import find_widening
from planchain_verifier.narrowing import Unprovable, Work
from support import patterns as p

FAMILIES = {}


def listed(text, separator=" "):
    return text.split(separator)


def family(name, rule, effect, patterns, samples):
    FAMILIES[name] = [*map(rule, patterns)], [*map(effect, samples)]


def values(name, patterns, samples):
    family(name, lambda it: p.call({"x": it}), lambda it: p.called({} if it is None else {"x": it}), patterns, samples)


def texts(name, key, patterns, samples):
    """Each pattern, and its negation."""
    constraints = [{key: pattern} for pattern in patterns.split()]
    values(name, [*constraints, *({"not": it} for it in constraints)], samples.split())


def ranges(*bounds):
    return [{key: bound} for key in ("min", "max") for bound in bounds]


family(
    "paths",
    p.read,
    p.path,
    listed("a a/** a/**/b a/**/*b a/* a/? a* a*/** ab/** b/** **/b a/*/** a/{b,c} a/b* a/*.b a/.*"),
    listed("a b ab a/b a/c a/bb a/a/b a/a/a a/a/ab ab/b b/b a/a.b a/.a"),
)
family(
    "urls",
    lambda it: p.fetch(f"https://{it}"),
    lambda it: p.url(f"https://{it}"),
    listed("*/** *.example/** *.a.example/** a.example/** a.example/* a.example/b a.example:81/** b.example/**"),
    listed("a.test/ a.example/ a.example/b a.example/b/c a.example:81/ b.example/ b.a.example/ c.example/"),
)
family(
    "commands",
    p.shell,
    lambda it: p.command(*it.split()),
    listed("a|a $|a b|a b $|a * $|a ? $|a b c|a b c $|a * c|a b*|a *b|b|A=1 a|A=* a|B=1 a|A=1 B=1 a|A=1", "|"),
    listed("a|a b|a c|a bc|a cb|a b c|a c c|a b c d|b|A=1 a|A=2 a|B=1 a|A=1 B=1 a|A=1", "|"),
)
family(
    "tools",
    lambda it: p.call(it[1], it[0]),
    lambda it: p.called(it[1], it[0]),
    product(["a", "a*", "*a", "a?", "{a,b}"], ["any", {"x": 1}]),
    product(["a", "b", "aa", "ab", "ba", "abc"], [{}, {"x": 1}]),
)
family(
    "arguments",
    p.call,
    p.called,
    [
        {key: it for key, it in zip("xy*", written, strict=True) if it}
        for written in product([0, 1, "any", {"equals": 1, "optional": True}], [0, 1], [0, "any"])
        if any(written)
    ],
    [{key: it for key, it in zip("xyz", sent, strict=True) if it} for sent in product(range(3), range(3), range(2))],
)
values(
    "numbers",
    [
        *ranges(0, 1, Decimal("0.5")),
        *(0, 1, [0, 1], True, False, "any", {}, {"min": 0, "max": 1}, {"not": 0}, {"not": True}, {"not": False}),
        *([{"max": 0}, {"min": 1}], [0, {"min": 1}], {"min": 0, "not": 1}, {"optional": True, "min": 0}),
    ],
    [None, -1, 0, Decimal("0.25"), Decimal("0.5"), Decimal("0.75"), 1, 2, True, False, "a"],
)
values(
    "times",
    [
        *ranges("2027-01-15", "2027-01-16", "2027-01-15T12:00", "2027-01-15T12:00Z", "2027-01-15T12:00+01:00"),
        *ranges("12:00", "12:00:00.000000001"),
        *({"not": it} for it in ranges("2027-01-15", "12:00")),
    ],
    [
        *(f"2027-01-{day}" for day in range(13, 19)),
        *map(
            "".join,
            product(["2027-01-14T", "2027-01-15T", "2027-01-16T"], ["00:00", "11:30", "12:00", "23:59"], ["", "Z"]),
        ),
        *("11:59", "12:00", "12:00:00.000000001", "12:01"),
    ],
)
values(
    "lists",
    [
        *({"each": it} for it in (1, [1, 2], {"min": 1}, {"not": 1}, {"each": 1}, "any", [])),
        *({"not": it} for it in (1, 2, [1, 2], {"each": 1}, {"each": [1, 2]}, {"not": {"each": 1}})),
        *([{"each": 1}, {"each": 2}], {"each": [1, 2], "not": {"each": 1}}, {"each": {"min": 1}, "not": 2}),
        *([{"not": 1}, {"not": 2}], [{"not": 1}, {"min": 1, "max": 1}]),
    ],
    [0, 1, 2, 3, [], [0], [1], [2], [3], [1, 2], [2, 3], [1, 3], [[1]], [[2]], [[]], [None], ["a"]],
)
OBJECTS = [{"fields": it} for it in ({"a": 1}, {"a": [1, 2]}, {"a": 1, "b": 1}, {"b": "any"}, {"a": 1, "*": "any"})]
values(
    "objects",
    [*OBJECTS, *({"not": it} for it in OBJECTS), OBJECTS[1:3], {"fields": {"other": "any", "a": 1}}],
    [{}, {"a": 1}, {"a": 2}, {"a": 3}, {"b": 1}, {"a": 1, "b": 1}, {"a": 1, "b": 2}, {"a": 1, "other": 1}],
)
texts("globs", "glob", "a a* *a a*a a*b ? ?? *?? {a,b} *ab* ab*", "a b c aa ab ba abc aba cab")
texts("regexes", "regex", "a a+ a|b [ab]+", "a aa b ab c")
texts("emails", "email", "* *@a.b a@a.b A@a.b a*@a.b *@*.b {a,b}@{a,c}.b", "a@a.b A@a.b a@A.b b@a.b aa@a.b a@c.b a@a.c")
texts("path arguments", "path", "a A a/** a/* a/b b/** **/b é", "a A b a/b A/B a/c a/b/c b/b c é")
texts(
    "url arguments",
    "url",
    "https://a.b/** https://a.b/c https://*.b/** http://a.b/** https://a.b:81/** https://a.b/%63 https://*/c",
    "https://a.b/ https://a.b/c https://a.b/%63 https://c.b/ http://a.b/ https://a.b:81/ https://a.c/ https://a.c/c",
)
PLACES = ["a/b", "a/../b", "./a/b", "~/a", "/w/a/b", "/a/b", "https://a.b/c", "https://a.b:81/c", "http://a.b/c"]
values(
    "texts of different kinds",
    [
        *PLACES,
        *({"glob": it} for it in ("a/*", "*", "https://a.b/*", "*@a.b", "2027-*")),
        *({"path": "a/**"}, {"path": "**"}, {"url": "https://a.b/**"}, {"email": "*@a.b"}, {"regex": "a/.*"}),
        *({"min": "2027-01-01"}, {"glob": "*b", "path": "a/**"}, {"glob": "*c", "url": "https://a.b/**"}),
    ],
    [*(it for it in PLACES if it[0] != "~"), "a", "a/c", "@a.b", "a@a.b", "2027-", "2028-01-01", "https://a.b"],
)


@pytest.mark.parametrize(
    ("name", "number"), [(name, number) for name, (rules, _) in FAMILIES.items() for number in range(len(rules))]
)
def test_no_widening_of_a_rule_or_of_two_is_accepted(name, number):
    rules, samples = FAMILIES[name]
    parents = [p.rules(rules[number]), p.rules(rules[number - 3], rules[number])]
    if name == "paths":
        parents.append(p.rules(p.read("**"), p.read("!**/c"), p.read(f"!{rules[number].glob}")))
    for parent in parents:
        outside = [sample for sample in samples if not parent.strict(sample)]
        for child in map(p.rules, rules):
            if any(map(child.strict, outside)):
                with suppress(Unprovable):
                    example = find_widening(child, [parent], p.WORKSPACE, Work())
                    assert example is not None, (child.rules, parent.rules)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_samples_tell_most_rules_apart(name):
    rules, samples = FAMILIES[name]
    matched = {tuple(bool(rule.strict(sample)) for sample in samples) for rule in map(p.rules, rules)}
    assert len(matched) > 0.7 * len(rules)
