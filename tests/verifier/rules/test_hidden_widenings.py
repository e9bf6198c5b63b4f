"""Widenings that the first guesses of a search miss. Each comes with a value that shows it."""

import string
from contextlib import suppress

import pytest

from planchain_schemas.scope import PathRule
from planchain_verifier.kinds import RuleSet, find_widening
from planchain_verifier.narrowing import Unprovable, Work
from planchain_verifier.narrowing._languages import language, shortest
from planchain_verifier.patterns._patterns import Char
from support import patterns as p

PLAIN = ",".join(string.ascii_letters + string.digits + "-_")
IN_ADDRESSES = PLAIN + ",.,+,',=,#,&,$,/,~"
ANY_LIST = {"each": "any"}
PERHAPS_ONE = {"equals": 1, "optional": True}


def is_refused(children, parents):
    with suppress(Unprovable):
        return find_widening(children, [p.rules(*parents)], p.WORKSPACE, Work()) is not None
    return True


def check(child, parents, value):
    child, parents = p.call({"x": child}), [p.call({"x": parent}) for parent in parents]
    if value is not None:
        assert p.rules(child).strict(p.called({"x": value}))
        assert not p.rules(*parents).strict(p.called({"x": value}))
    assert is_refused([child], parents)


def no(key, pattern):
    return {"not": {key: pattern}}


def fields(**named):
    return {"fields": named}


def with_others(**named):
    return {"fields": named | {"*": "any"}}


def both(first, second):
    return first | {"any_of": [second]}


def test_patterns_are_told_apart_by_more_than_their_hashes():
    assert language("a", ("a",)) == language("a", ("a",)) != language("b", ("b",))


def test_a_character_that_only_one_class_lists_is_tried():
    first, second = (Char("!"),), (Char("#"),)
    assert [shortest([first], [second], Work()), shortest([second], [first], Work())] == ["#", "!"]


def test_each_kind_of_path_is_compared():
    assert is_refused([p.read("a"), PathRule(kind="write", glob="a")], [p.read("**")])


def test_a_few_exact_commands_do_not_cover_one_with_any_further_words():
    assert is_refused([p.shell("a")], map(p.shell, ["a $", "a * $", "a * * $"]))


@pytest.mark.parametrize(
    ("text", "parent"),
    [
        *((text, {"path": "**"}) for text in ("", "~/a", "a\0")),
        ("a/b/../c", {"path": "c"}),
        ("a/./..", {"path": "a/**"}),
        ("https://a.b@c.d/", {"url": "https://a.b/**"}),
        ("https://a.b/c/../d", {"url": "https://a.b/c/**"}),
        ("https://xn--a.b/", {"url": "https://*/**"}),
        *((f"https://a.b/c/{end}", {"url": "https://a.b/c/**"}) for end in ("..", "..;/d", ".;d")),
        pytest.param(f"https://{'a' * 1024}.b/", {"url": "https://*/**"}, id="long host"),
    ],
)
def test_a_text_that_only_looks_like_a_place_within_the_parents(text, parent):
    check(text, [parent], None)


@pytest.mark.parametrize(
    ("child", "parents", "value"),
    [
        ({"glob": "*"}, [{"glob": "?"}], ""),
        ({"glob": "a*"}, ["a*", "aa", "ax", "aaa"], "ab"),
        ({"not": "b"}, [{"glob": "?*"}, ANY_LIST], ""),
        ({"glob": "?"}, [{"glob": f"{{{PLAIN}}}"}], "!"),
        ({"glob": "?"}, [{"glob": f"{{{PLAIN},\u4e00}}"}], "!"),
        ({"glob": "?@a.b"}, [{"email": "?@a.b"}, {"glob": "{a,x}*"}], "!@a.b"),
        ({"email": "?@a.b"}, [{"email": f"{{{PLAIN}}}@a.b"}], "+@a.b"),
        ({"email": "??@a.b"}, [{"email": f"{{{IN_ADDRESSES}}}{{a,x}}@a.b"}], "ab@a.b"),
        ({"email": "?@a.b"}, [no("email", "b@a.b"), {"email": "b@a.b"}], "B@a.b"),
        (no("email", "a@a.b"), [no("email", "{a,b}@a.b"), {"email": "b@a.b"}, ANY_LIST], "B@a.b"),
        ({"url": "https://*/**", "any_of": [{"url": "https://a.b/**"}]}, [{"url": "https://a.b/c"}], "https://a.b/"),
        ({"url": "https://a.b/**", "any_of": [{"url": "https://*/**"}]}, [{"url": "https://a.b/c"}], "https://a.b/"),
        (no("url", "https://a.b/*/c"), [no("url", "https://a.b/%2F/c"), ANY_LIST], "https://a.b/c"),
        (no("path", "**/?"), [no("path", "\ufb01"), ANY_LIST], "fi"),
        ({"path": "{a,A}"}, [no("path", "a"), {"path": "a"}], "A"),
        ({"glob": "{a\\*,ab,a\\*}"}, ["a*"], "ab"),
        ({"glob": "{a,b}"}, [{"regex": "a"}], "b"),
        ({"glob": "*"}, [{"path": "/**"}], ""),
        ({"glob": "{12:00,a*}"}, [{"min": "00:00"}], "a"),
        ({"glob": "{12:00,a*}"}, [{"not": {"min": "13:00", "max": "12:00"}}], "a"),
        ({"email": "a@?.b"}, [{"email": "a@{a,b,x}.b"}], "a@c.b"),
        ({"glob": "{b@a.b,A@a.b}", "regex": ".*"}, [no("email", "a@a.b")], "A@a.b"),
        ({"url": "https://a.b/**"}, [no("url", "https://a.b/c"), {"url": "https://a.b/c"}], "https://a.b/%63"),
        (no("url", "https://a.b/%61*"), [no("url", "https://a.b/a*"), ANY_LIST], "https://a.b/a%2Fb"),
        ({"regex": ".*[b-d]{2}"}, [{"glob": "*", "regex": "a"}], "bb"),
        ([[{"glob": "b*"}, {"glob": "c*"}], {"glob": "d*"}], [{"glob": "{b,d}*"}], "c"),
    ],
)
def test_texts(child, parents, value):
    check(child, parents, value)


@pytest.mark.parametrize(
    ("child", "parents", "value"),
    [
        ({"each": {"each": 1}}, [{"not": 2, "each": [1]}, {"each": []}], [[1]]),
        ({"not": 2}, [{"each": {"min": -9}}, {"each": {"not": 2}, "not": {"each": {"each": 1}}}, {"min": 2}], 1),
        ({"each": [1, 2]}, [{"each": 1}, {"not": 1}], [1, 2]),
        ({"each": [1, 2]}, [{"each": 2}, {"not": 2}], [1, 2]),
        ({"each": [1, "a"]}, [{"not": {"not": 1}}, {"each": "a"}, {"each": 1}], [1, "a"]),
        ({"each": "a"}, [{"not": 1}, {"each": []}], ["a"]),
        (fields(a="a"), [{"not": fields(a=1)}], {"a": "a"}),
        (fields(a=1, b=1), [{"not": fields(a=1)}], {"a": 1, "b": 1}),
        ({"any_of": [fields(a=1), fields(b=1)]}, [fields(a=1)], {"b": 1}),
        ([fields(a=[1, 2], b=[1, 2])], [[fields(a=1, b=[1, 2]), fields(a=2, b=1)]], {"a": 2, "b": 2}),
        ([fields(a=[1, 2], b=[1, 2])], [{"not": [fields(a=1, b=2), fields(a=3, b=3)]}], {"a": 1, "b": 2}),
        ({"regex": "a+", "glob": "a*"}, [{"regex": "a", "glob": "*"}], "aa"),
        ({"regex": "a+"}, [{"glob": "*", "regex": "a"}], "aa"),
        (with_others(), [[1, fields(other="any")]], {"a": 1}),
        (fields(a=["b", 1]), [{"not": fields(a="c")}], {"a": 1}),
        (fields(a=[2, 1], b=1), [{"not": [fields(a=1), fields(a=3)]}], {"a": 1, "b": 1}),
        (fields(a={"each": [2, "b"]}), [{"not": fields(a=1)}], {"a": ["b"]}),
        (fields(a={"each": [], "optional": True}), [{"not": fields(a={})}], {"a": []}),
        (
            {"each": fields(a=[2, 3]), "not": {"each": []}},
            [{"not": both(fields(a=1), {"each": fields(a=3)})}],
            [{"a": 3}],
        ),
        (
            {"each": {"each": 1}},
            [{"each": {"not": 2}}, {"not": {"not": 1, "any_of": [{"each": 1}]}}],
            [[], [1]],
        ),
        (
            [with_others(a=PERHAPS_ONE) | {"any_of": [with_others(b=1), with_others(b=2)]}, with_others(b=1)],
            [with_others(a=PERHAPS_ONE)],
            {"a": 2, "b": 1},
        ),
    ],
)
def test_lists_objects_and_several_keys(child, parents, value):
    check(child, parents, value)


@pytest.mark.parametrize(
    ("child", "value"),
    [
        ({"url": "https://*.b/**"} | no("url", "https://a.b/**"), "https://c.b/"),
        ({"url": "https://a.b/**"} | no("url", "https://c.b/**"), "https://a.b/"),
        ({"equals": "https://a.b", "url": "https://a.b/"}, "https://a.b"),
        ({"not": fields(a={"glob": "a", "optional": True})}, {"a": "b"}),
        (both(fields(a={"not": 2}), fields(a={"each": {"each": 1}})), {"a": [[1]]}),
        ({"min": "20:00"}, "20:00"),
        ({"max": "00:00"}, "00:00"),
        ({"max": "00:00:59.999999999"}, "00:00"),
        (no("min", "02:00"), "01:59"),
        (no("max", "22:00"), "22:01"),
        ({"min": "2027-01-14T23:59:59.999999999", "max": "2027-01-14"}, "2027-01-14T23:59:59.999999999"),
        ({"max": "2027-01-15T04:00Z"} | no("min", "2027-01-15T15:00"), "2027-01-13"),
        ({"min": "2027-01-15T14:00Z"} | no("max", "2027-01-15T09:00"), "2027-01-17"),
        (both({"max": "2027-01-10"}, {"max": "2027-01-20"}), "2027-01-10"),
    ],
)
def test_a_child_that_allows_little_is_not_taken_to_allow_nothing(child, value):
    check(child, [ANY_LIST], value)


def test_a_url_with_its_default_port_is_the_url_without():
    check({"equals": "https://a.b:443/", "url": "https://a.b/"}, [], None)


@pytest.mark.parametrize("zone", ["", "Z", "+01:00", "-09:30"])
@pytest.mark.parametrize(
    ("last", "between", "first"),
    [("12:00", "12:00:00.000000001", "12:00:00.000000002"), ("23:58", "23:58:30", "23:59")],
)
def test_the_smallest_gap_between_two_times(zone, last, between, first):
    for day in ("2027-01-15T",) if zone else ("2027-01-15T", ""):
        last_, between_, first_ = (day + time + zone for time in (last, between, first))
        check({"min": last_, "max": first_}, [{"max": last_}, {"min": first_}], between_)


@pytest.mark.parametrize(
    ("child", "parents", "value"),
    [
        (
            {"min": "2027-01-15", "max": "2027-01-16"},
            [{"max": "2027-01-15"}, {"min": "2027-01-16"}],
            "2027-01-16T01:00+09:00",
        ),
        (
            {"min": "2027-01-15", "max": "2027-01-15"},
            [{"max": "2027-01-15T12:00"}, {"min": "2027-01-15T12:00"}],
            "2027-01-15",
        ),
        ({"min": "2027-01-01"}, [{"max": "2027-01-15T12:00Z"}, {"min": "2027-01-15T12:00Z"}], "2027-01-15T12:00"),
        ({"max": "2027-01-15"}, [{"max": "2027-01-16T00:00Z"}], "2027-01-15T23:00"),
        ({"min": "2027-01-15"}, [{"min": "2027-01-14T10:01Z"}], "2027-01-15T00:00"),
        ({"max": "2027-01-15T12:00Z"}, [{"max": "2027-01-15"}], "2027-01-16T01:00+14:00"),
        ({"min": "2027-01-15T12:00Z"}, [{"min": "2027-01-15"}], "2027-01-14T23:00-14:00"),
        ({"max": "2027-01-15T12:00Z"}, [{"max": "2027-01-16T01:59"}], "2027-01-15T12:00Z"),
        ({"min": "2027-01-15T12:00Z"}, [{"min": "2027-01-14T22:01"}], "2027-01-15T12:00Z"),
        ({"min": "2027-01-01"}, [{"min": "2027-01-15T12:00Z"}, no("min", "2027-01-15T12:00Z")], "2027-01-15T12:00"),
        ({"max": "0001-01-01"}, [{"min": "0001-01-02"}], "0001-01-01"),
        ({"min": "9999-12-31"}, [{"max": "9999-12-30"}], "9999-12-31"),
    ],
)
def test_times_that_only_another_zone_or_a_whole_day_shows(child, parents, value):
    check(child, parents, value)


@pytest.mark.parametrize(
    ("workspace", "ours", "theirs", "value"),
    [
        ("/w", "A?", "a?", "a\u0130"),
        ("/\ufb01", "/?/a", "a", "/fi/a"),
        ("/w", "{?,a}", "{\ufb01,a}", "fi"),
        ("/w", "\u03b1\u03c2\u0301*", "\u0391\u03a3\u0301*", "\u0391\u03a3\u0301\u0323b"),
    ],
)
def test_a_path_that_only_one_unicode_form_excludes(workspace, ours, theirs, value):
    child, parent = (RuleSet([p.call({"x": no("path", glob)})], workspace) for glob in (ours, theirs))
    assert child.strict(p.called({"x": value})) and not parent.strict(p.called({"x": value}))
    with suppress(Unprovable):
        assert find_widening(child, [parent], workspace, Work()) is not None
