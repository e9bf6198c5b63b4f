"""Narrowings that must be accepted, the examples of those that are not, and what cannot be decided."""

from decimal import Decimal

import pytest

from planchain_schemas.limits import MAX_NESTING
from planchain_verifier.kinds import find_widening
from planchain_verifier.narrowing import Unprovable, Work, maps_overlap
from support import patterns as p
from support.patterns import fetch, read, shell

JANUARY = {"min": "2027-01-01", "max": "2027-01-31"}


def x(written):
    return p.call({"x": written})


def widening(child, parents, work=None):
    return find_widening([child], [p.rules(*parents)], p.WORKSPACE, work or Work())


@pytest.mark.parametrize(
    ("child", "parents"),
    [
        (read("/data/*.pdf"), [read("/data/*")]),
        (read("{data,docs}/a*.md"), [read("data/**"), read("docs/*.md")]),
        (read("a/**"), [read("a"), read("a/*/**")]),
        (read("a/*"), [read("a/?"), read("a/??*")]),  # no name is empty
        (read("a/.*"), [read("a/..?*"), read("a/.?"), read("a/.??*")]),  # or is `.`
        (read("src/*.py"), [read("/w/**"), read("!**/*.pem")]),
        (fetch("https://*.eu.a.example/b/*"), [fetch("https://*.a.example/**")]),
        (fetch("https://a.example/{b,c}"), [fetch("https://*/b"), fetch("https://a.example:443/c")]),
        (shell("make"), [shell("make $"), shell("make *")]),
        (shell("B=1 A=1 {git,hg} log"), [shell("A=* B=1 git"), shell("A=1 B=* hg log")]),
        (x({"min": 10, "max": 90}), [x({"min": 0, "max": 50}), x({"min": 50, "max": 100})]),
        (x({"min": "2027-01-31T09:00", "max": "2027-01-31T17:00"}), [x({"max": "2027-02-01"})]),
        (x(JANUARY), [x({"max": "2027-01-15"}), x({"min": "2027-01-15"})]),
        (x(["dev", "stage"]), [x({"regex": "dev|stage|prod"})]),
        (x({"glob": "{dev,stage}"}), [x({"regex": "dev|stage"})]),
        (x({"regex": r"\bd.*", "glob": "*v"}), [x({"regex": "a"}), x({"regex": r"\bd.*"})]),
        (x({"regex": "a+"}), [x("any")]),
        (x({"regex": "a+"}), [x({"glob": "*"})]),
        (x({"each": {"email": "a*@CORP.example"}}), [x({"each": [{"email": "*@corp.example"}, "b@b.example"]})]),
        (x({"not": ["a", "b"]}), [x({"not": "a"})]),
        (x({"not": {"path": "a/**"}}), [x({"not": {"path": "A/b/*"}})]),
        (x({"not": {"path": "é/**"}}), [x({"not": {"path": "é/a?"}})]),
        (x({"not": {"url": "https://*.example/**"}}), [x({"not": {"url": "http://a.example/b"}})]),
        (x("out/a"), [x({"path": "out/**"})]),
        (x("https://a.example/b?c=d"), [x({"url": "https://a.example/b"})]),
        (x("https://a.example/.b/..c;d"), [x({"url": "https://a.example/**"})]),
        (p.call({"x": 1}, "{get,list}_a*"), [p.call("any", "get_*"), p.call({"x": {"max": 1}}, "list_*")]),
        (p.call({"x": [1, 2], "y": [1, 2]}), [p.call({"x": 1, "y": "any"}), p.call({"x": 2, "*": "any"})]),
    ],
)
def test_narrowings_are_accepted(child, parents):
    assert widening(child, parents) is None


@pytest.mark.parametrize(
    ("child", "parents", "example"),
    [
        (read("src/**"), [], {"read": "src/a"}),
        (read("src/**"), [read("src/*/**")], {"read": "src"}),
        (read("../a"), [read("**")], {"read": "/a"}),
        (read("src/*"), [read("**"), read("!**/.env")], {"read": "src/.env"}),
        (fetch("https://*.example/**"), [fetch("https://a.example/**")], {"fetch": "https://b.example/a"}),
        (shell("make"), [shell("make test-*")], {"shell": "make a"}),
        (shell("A=1 make $"), [shell("*")], {"shell": "A=1 make"}),
        (x({"min": 0, "max": 99}), [x({"min": 0, "max": 50})], {"x": 51}),
        (x({"min": 0, "max": 99}), [x({"max": 50}), x({"min": 51})], {"x": Decimal("50.5")}),
        (x(True), [x(1)], {"x": True}),
        (x({"min": "2027-01-01"}), [x(JANUARY)], {"x": "2027-02-01"}),
        (x({"regex": "dev|prod"}), [x({"regex": "dev|stage"})], {"x": "prod"}),
        (x({"glob": "out/*"}), [x({"path": "out/**"})], {"x": "out/../../../a"}),
        (x({"glob": "*@a.example"}), [x({"email": "*@a.example"})], {"x": "@a.example"}),
        (x({"each": [1, 2]}), [x({"each": 1}), x({"each": 2})], {"x": [2, 1]}),
        (p.call({"x": 1, "*": "any"}), [x(1)], {"x": 1, "other": 1}),
    ],
)
def test_a_widening_has_a_readable_example(child, parents, example):
    assert widening(child, parents) == ({"call": "t", "args": example} if child.kind == "call" else example)


@pytest.mark.parametrize(
    ("child", "parent", "says"),
    [
        ({"regex": "dev"}, {"regex": "dev|stage"}, "regex `dev|stage`.*Repeat the parent's"),
        ({"glob": "a*"}, {"regex": "a.*"}, "list the values"),
        ("https://A.example/é", {"url": "https://a.example/**"}, "Write it as {url"),
    ],
)
def test_what_cannot_be_decided_says_what_to_write(child, parent, says):
    with pytest.raises(Unprovable, match=says):
        widening(x(child), [x(parent)])


def test_an_example_from_any_rule_is_preferred_to_a_doubt():
    child, parent = [x({"regex": "a"}), p.call("any", "u")], p.rules(x({"regex": "a|b"}))
    assert find_widening(child, [parent], p.WORKSPACE, Work()) == {"call": "u", "args": {}}


def test_the_work_limit_stops_an_exponential_proof():
    tail = "{a,b}" * 24
    with pytest.raises(Unprovable, match="too intricate"):
        widening(read("*{a,b}" + tail), [read("*a" + tail), read("*b" + tail)], Work(100_000))


def test_work_is_the_same_whatever_is_cached():
    spent = []
    for _ in range(2):
        work = Work()
        assert widening(x({"glob": "{p,q}/*.z"}), [x({"glob": "p/*"}), x({"glob": "q*z"})], work) is None
        spent.append(Work().left - work.left)
    assert spent[0] == spent[1] > 0


@pytest.mark.parametrize("wrap", [lambda inner: {"each": inner}, lambda inner: {"fields": {"a": inner}}])
def test_the_deepest_constraints_are_compared(wrap):
    child, parent = {"min": 0, "max": 2}, [{"max": 1}, {"min": 1}]
    for _ in range(MAX_NESTING - 1):
        child, parent = wrap(child), wrap(parent)
    assert widening(x(child), [x(parent)]) is None
    assert p.rules(x(parent)).strict(p.called(widening(x(parent), [x(child)])["args"]))


def test_a_grid_of_maps_is_within_the_limit():
    cells = [{"x": {"min": i, "max": i + 1}, "y": {"min": j, "max": j + 1}} for i in range(14) for j in range(14)]
    whole = p.call({"x": {"min": 0, "max": 14}, "y": {"min": 0, "max": 14}})
    assert widening(whole, map(p.call, cells)) is None
    hole = widening(whole, map(p.call, cells[:100] + cells[101:]))["args"]
    assert 7 < hole["x"] < 8 and 2 < hole["y"] < 3


@pytest.mark.parametrize(
    ("stated", "parent", "expected"),
    [
        ({"x": 1}, {"x": {"max": 1}, "y": 2}, True),
        ({"x": 2}, {"x": {"max": 1}}, False),
        ({"x": True}, {"x": 1}, False),
        ({"y": 1}, {"x": 1}, False),
        ({"y": 1}, {"*": "any"}, True),
        ({"y": "any", "*": "any"}, {"x": 1}, True),
        ({"x": {"glob": "a*"}}, {"x": {"glob": "*b"}}, True),
        ({"x": {"glob": "a*"}}, {"x": {"glob": "b*"}}, False),
        ({"x": {"each": {"glob": "a?"}}}, {"x": {"each": {"glob": "a??"}}}, False),
        ({"x": {"regex": "a"}}, {"x": {"regex": "b"}}, None),
    ],
)
def test_maps_overlap_on_the_stated_arguments(stated, parent, expected):
    assert maps_overlap(p.constraints(stated), p.constraints(parent), p.WORKSPACE) is expected
