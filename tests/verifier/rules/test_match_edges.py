"""Matches that depend on a later item of a list, or on one character at a pattern's edge."""

from decimal import Decimal

import pytest

from planchain_schemas import Malformed, TooLarge
from planchain_schemas.effects import Unknown
from planchain_schemas.limits import MAX_NESTING
from planchain_verifier._versions import V1
from planchain_verifier.kinds import check_rule
from planchain_verifier.patterns._constraints import texts_to_read
from support import patterns as p

ONE_WORD, WORDS = Unknown(text='"$X"'), Unknown(text="$X", splits=True)
A_TO_H = "{a,b,c,d,e,f,g,h}"


def word(prefix="", suffix="", splits=False):
    return Unknown(text="$X", prefix=prefix, suffix=suffix, splits=splits)


def fetched(url):
    effect = p.url(url)
    return effect.model_copy(update={"host": f"[{effect.host}]"}) if ":" in effect.host else effect


def cases(*rows):
    return pytest.mark.parametrize(("pattern", "subject", "expected"), rows, ids=lambda value: ascii(value)[:40])


def test_any_rule_of_a_list_can_restrict():
    calls = p.call({"x": 1}), p.call({"x": 2})
    rules = p.rules(p.shell("a"), p.shell("b"), p.fetch("https://a/"), p.fetch("https://b/"), *calls)
    subjects = p.command("/bin/b"), p.url("http://b/"), p.called({"x": 2, "y": 1})
    assert [p.verdict(rules, subject) for subject in subjects] == ["loose"] * 3


@cases(
    (["a", {"min": 1}], "b", "loose"),
    (["a", 1], 2, "loose"),
    ([{"glob": "a*"}, {"glob": "b*"}], ["b"], "loose"),
    ([2, {"each": 1}], [1, 3], "loose"),
    (["a", 1], "b", "loose"),
    ([1, 2], Decimal("2.0"), "strict"),
    ([Decimal("1.5"), Decimal("2.5")], 2, "no"),
    ([{"equals": 1, "min": 2}, 3], 1, "no"),
    ({}, None, "no"),
    ([1, "any"], None, "strict"),
    ([1, {"equals": 2, "optional": True}], None, "strict"),
    ([1, "any"], bytes(32), "strict"),
    ({"any_of": ["any"], "min": 1}, None, "no"),
    ([{"glob": "*"}, "any"], [], "strict"),
    ({"optional": True, "min": 1}, None, "strict"),
    ({"optional": True, "min": 1}, "a", "loose"),
    ({"optional": True, "min": 1}, 0, "no"),
    ({"each": 1}, ["a"], "loose"),
    ({"not": {"not": 1}}, bytes(32), "loose"),
    ({"any_of": []}, bytes(32), "loose"),
    ({"fields": {"a": {"each": 1}}}, [{"a": [2]}], "no"),
    ({"glob": "*", "each": 1}, [], "loose"),
    ({"not": {"glob": "*", "each": 1}}, [2], "strict"),
    ({"glob": "ab*ba"}, "aba", "no"),
    ({"glob": "*"}, "", "strict"),
    ({"glob": "*a"}, "ab", "no"),
    ({"email": "{a@a.example,b@b.example}"}, "b@b.example", "strict"),
    ({"email": "{a,b}@{A,B}.example"}, "b@b.example", "strict"),
    ({"max": "12:00"}, "11:00 tomorrow", "loose"),
    ({"max": "12:00"}, "12:00:00.5", "no"),
    ({"max": "2027-01-31"}, "2027-01-31T23:59:59.999999999", "strict"),
    ({"max": "2027-01-31T12:00Z"}, "2027-01-31T06:31-05:30", "no"),
    ({"max": "2027-01-31T12:00Z"}, "2027-01-31T17:30+05:30", "strict"),
    ({"max": "2027-01-31T12:00Z"}, "2027-01-31T13:01+01", "no"),
    ({"max": "2027-01-31T12:00+00:00"}, "2027-01-31T12:01Z", "no"),
    ({"max": "2027-01-31T12:00Z"}, "2027-02-01T02:00+14:00", "strict"),
    ({"max": "2027-01-31T12:00Z"}, "2027-02-01T02:00+14:01", "loose"),
    ({"max": "2027-01-31T12:00+01:00"}, "2027-01-30T21:01", "loose"),
    ({"min": "2027-01-31T12:00Z"}, "2027-01-31T12:00", "loose"),
)
def test_values(pattern, subject, expected):
    effect = p.called({} if subject is None else {"x": subject})
    assert p.verdict(p.rules(p.call({"x": pattern})), effect) == expected


def test_every_option_of_a_constraint_has_its_texts_read():
    [(_, test, *_)] = p.rules(p.call({"x": ["a", {"path": "**"}]})).calls.for_tool("t")
    assert list(texts_to_read(test, {"x": "b"})) == [("path", "b")]


@cases(
    ("a/{x,}/b", "a/b", "strict"),
    ("a/{x,.}/b", "a/b", "strict"),
    ("a/{x,..}/b", "b", "strict"),
    ("a/{x,**}", "a/b/c", "strict"),
    ("a/{x,y{z,/**}}", "a/y/b/c", "strict"),
    ("a/{x,?/**}", "a/b/c/d", "strict"),
    ("\ufb01le\u00b2", "file2", "loose"),
    ("a/{x,*y}", "a/b/y", "no"),
    ("{X,?Y}", "x", "loose"),
    ("/../a", "/a", "strict"),
    ("ab*ba", "aba", "no"),
    ("keys", "é" * 4097, "loose"),
)
def test_paths(pattern, subject, expected):
    assert p.verdict(p.rules(p.read(pattern)), p.path(subject)) == expected


def test_any_exception_of_a_list_excepts():
    rules = p.rules(p.read("**"), p.read("!a"), p.read("!b"))
    assert [p.verdict(rules, p.path(name)) for name in "abc"] == ["no", "no", "strict"]


def test_any_name_by_which_a_path_was_reached_can_restrict():
    assert p.verdict(p.rules(p.read("keys")), p.path("real", "/w/other", "/w/keys")) == "loose"


@cases(
    ("https://a.example/{b/c,d}", "https://a.example/d", "strict"),
    ("https://a.example/{b/c,d}", "https://a.example/%64", "loose"),
    ("https://a.example/**.pem", "https://a.example/keys/a.pem", "loose"),
    ("https://a.example/*/b", "https://a.example//b", "strict"),
    ("https://10.1.2.200/", "https://[::ffff:a01:2c8]/", "loose"),
    ("https://*.a.example/", "https://b..a.example/", "loose"),
)
def test_urls(pattern, subject, expected):
    assert p.verdict(p.rules(p.fetch(pattern)), fetched(subject)) == expected


@cases(
    # Only a whole plain word is a subcommand, and each of a program's spellings has a base name.
    ("git keys.txt", ("git", "add", ONE_WORD), "loose"),
    ("git push", ("git", "a.txt", ONE_WORD), "loose"),
    ("{./bin/a,./bin/b}", ("b",), "loose"),
    # A word that may become none or several.
    ("git *", ("git", WORDS), "loose"),
    ("git *", ("git", ONE_WORD), "strict"),
    ("cat a*", ("cat", word("a", splits=True)), "strict"),
    ("cat *a", ("cat", word(suffix="a", splits=True)), "strict"),
    ("cat a* $", ("cat", word("a", splits=True)), "loose"),
    ("cp a* b", ("cp", word("a", splits=True), "b"), "loose"),
    ("cp a* b", ("cp", word("a"), "b"), "strict"),
    # What an unknown word could become.
    ("rm {a,b}", ("rm", word("b")), "loose"),
    (f"rm -{A_TO_H * 3}", ("rm", word("-")), "loose"),
    ("rm a.key", ("rm", word(suffix=".txt")), "no"),
    ("rm aa", ("rm", word("aa", "a")), "no"),
    ("rm a*.key", ("rm", word("abc")), "loose"),
    ("rm a*.key", ("rm", word(suffix="y")), "loose"),
    ("rm a*.key", ("rm", word(suffix="b.key")), "loose"),
    ("rm a*.key", ("rm", word("b")), "no"),
    ("rm a*.key", ("rm", word(suffix=".txt")), "no"),
    # Whether it could be the subcommand.
    ("git {push,--force}", ("git", "commit", ONE_WORD), "loose"),
    ("rm a/b", ("rm", "c", ONE_WORD), "loose"),
    ("rm keys", ("rm", "a.txt", ONE_WORD), "loose"),
    ("git push", ("git", "--a=b", "commit", ONE_WORD), "no"),
    ("git push", ("git", "--no-pager", "log", ONE_WORD), "no"),
    ("git push", ("git", word("-C"), "src", ONE_WORD), "loose"),
    ("git push", ("git", word(suffix="C"), "src", ONE_WORD), "loose"),
    ("git push", ("git", word("--a="), "commit", ONE_WORD), "no"),
    ("git push", ("git", word("x"), "commit", ONE_WORD), "no"),
    ("make deploy", ("make", "test", ONE_WORD), "loose"),
    ("gitk deploy", ("gitk", "test", ONE_WORD), "loose"),
    ("git stash drop", ("git", "stash", "push", ONE_WORD), "no"),
    ("git stashed drop", ("git", "stashed", "push", ONE_WORD), "loose"),
    ("docker volume rm db", ("docker", "volume", "rm", "web", ONE_WORD), "loose"),
    ("docker rm db", ("docker", "rm", "web", "--name", WORDS), "loose"),
    # Assignments.
    ("A=1 make", (word("A="), "make"), "loose"),
    ("make A=1", ("make", "A=1"), "strict"),
    ("make A=1", ("A=1", "make"), "no"),
    # Other ways to write the program.
    ("{curl,wget}", ("/bin/WGET",), "loose"),
    ("./a/b/ship", ("ship",), "loose"),
    ("./a/*/ship", ("ship",), "loose"),
    ("?", ("İ",), "strict"),
    ("planchain approve", ("python", "-m", "planchain", "approve"), "loose"),
    ("planchain approve", ("uvx", "planchain", "approve"), "loose"),
    ("planchain approve", ("uvx", ONE_WORD, "planchain", "approve"), "loose"),
    ("planchain approve", ("uvx", "planchain", "status"), "no"),
    ("planchain approve", ("uvx", "planchainsaw", "approve"), "no"),
    ("planchain approve", ("pytest", "planchain", "approve"), "no"),
    ("python ship", ("python", "ship"), "strict"),
)
def test_commands_with_no_recorded_meaning(pattern, subject, expected):
    assert p.verdict(p.rules(p.shell(pattern), version=V1), p.command(*subject)) == expected


@pytest.mark.parametrize(
    "rule",
    [
        p.call("any", ""),
        p.read("a\0"),
        p.shell("a\0b"),
        p.call({"x": {"email": "*@café.example"}}),
        p.call({"x": {"email": "@a.example"}}),
        p.call({"x": {"min": "2027-01-01", "max": 1}}),
        p.call({"x": {"max": "12:00Z"}}),
    ],
)
def test_a_pattern_that_would_silently_match_nothing_is_refused(rule):
    with pytest.raises(Malformed):
        check_rule(rule)


@pytest.mark.parametrize(
    "wrap", [lambda it: {"not": it}, lambda it: {"each": it}, lambda it: {"fields": {"a": it}}, lambda it: [it]]
)
def test_every_kind_of_nesting_counts_towards_the_limit(wrap):
    written = 1
    for _ in range(MAX_NESTING):
        written = wrap(written)
    check_rule(p.call({"x": written}))
    with pytest.raises(TooLarge, match="nested"):
        check_rule(p.call({"x": wrap(written)}))
