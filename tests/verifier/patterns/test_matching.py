"""What each kind of pattern matches strictly, only loosely, or not at all."""

import subprocess
import sys
from decimal import Decimal

import pytest

from planchain_schemas import Malformed, TooLarge
from planchain_schemas.effects import PathEffect, Unknown
from planchain_schemas.scope import PathRule
from planchain_verifier._versions import V1
from planchain_verifier.kinds import RuleSet, check_rule
from planchain_verifier.patterns import CallEffect
from planchain_verifier.patterns._urls import split_url_pattern
from support import patterns as p
from support.forge import Forge, scope

ONE_WORD, WORDS = Unknown(text='"$X"'), Unknown(text="$X", splits=True)


def table(*rows):
    """Each row is a pattern, then what it matches strictly, only loosely, and not at all."""
    cases = [
        (pattern, subject, expected)
        for pattern, *columns in rows
        for expected, subjects in zip(("strict", "loose", "no"), columns, strict=True)
        for subject in subjects
    ]
    return pytest.mark.parametrize(("pattern", "subject", "expected"), cases, ids=lambda value: ascii(value)[:50])


@table(
    ("deploy/**", ["deploy", "deploy/.hidden", "deploy/a/é\n"], ["DEPLOY/a"], ["deploy2/a", "/deploy/a", "."]),
    ("**/.env*", [".env", "a/b/.env.local"], ["a/.ENV"], ["a.env", ".env/a", "/etc/.env"]),
    ("/**", ["/", "/etc/hosts"], [], []),
    ("/*", ["/etc"], [], ["/", "/etc/hosts"]),
    ("/", ["/"], [], ["/etc"]),
    (".", ["."], [], ["a"]),
    ("../shared/*", ["/shared/a"], [], ["shared/a"]),
    ("secrets/", ["secrets", "secrets/a/b"], [], ["secrets2"]),
    ("app/[id]/*", ["app/[id]/page.tsx"], [], ["app/i/page.tsx"]),
    (r"\{a,b\}/\*", ["{a,b}/*"], [], ["a/*", "{a,b}/c"]),
    ("{src/**,/tmp/*}", ["src/a/b", "/tmp/a"], [], ["tmp/a"]),
    ("**.pem", ["a.pem"], ["keys/a.pem"], ["a.pub"]),
    ("caf\u00e9/*", ["caf\u00e9/a"], ["cafe\u0301/a", "CAF\u00c9/a"], ["cafe/a"]),
    ("stra?e", ["straße"], ["STRAßE", "strae\u0301e"], ["strasse"]),
    ("key", [], ["\u212aey"], []),
    ("{a,b}" * 40, ["ab" * 20], [], ["ab" * 19]),
)
def test_paths(pattern, subject, expected):
    assert p.verdict(p.rules(p.read(pattern)), p.path(subject)) == expected


def test_the_workspace_is_not_a_glob():
    rules = RuleSet([p.read("**")], "/w{a,b}*")
    assert [p.verdict(rules, p.path(path)) for path in ("/w{a,b}*/c", "/wa/c")] == ["strict", "no"]


def test_reading_is_not_writing():
    rules = p.rules(PathRule(kind="write", glob="**"), p.read("!**"))
    assert [p.verdict(rules, PathEffect(kind=kind, path="/w/a")) for kind in ("write", "read")] == ["strict", "no"]


def test_a_path_as_written_matches_loosely_and_never_makes_an_exception():
    rules = p.rules(p.read("**/.env*"), p.read("!**/.env.example"))
    assert p.verdict(rules, p.path("settings", "/w/.env")) == "loose"
    assert p.verdict(rules, p.path(".env.example")) == "no"
    assert p.verdict(rules, p.path(".ENV.example")) == "loose"
    assert p.verdict(rules, p.path(".env", "/w/.env.example")) == "strict"


@table(
    (
        "https://*.a.example/docs/**",
        ["https://b.a.example/docs", "https://c.b.a.example/docs/"],
        [
            "http://b.a.example:81/docs",
            "https://b.a.example./docs",
            "https://b.a.example//%64ocs",
            "https://.a.example/docs",
        ],
        ["https://a.example/docs", "https://ba.example/docs", "https://b.a.example/docsify"],
    ),
    ("https://*:443/**", ["https://a.example"], ["https://a.example:8443"], []),
    ("http://[::1]:81/*", [], [], ["http://a.example:81/"]),
    ("https://a.example/%C3%A9", ["https://a.example/%C3%A9"], ["https://a.example/%c3%a9"], ["https://a.example/e"]),
    ("https://a.example/%2A", [], ["https://a.example/*"], ["https://a.example/b"]),
)
def test_urls(pattern, subject, expected):
    assert p.verdict(p.rules(p.fetch(pattern)), p.url(subject)) == expected


def test_a_url_pattern_is_split():
    assert split_url_pattern("https://*.a.example:443/b/**") == ("https", "*.a.example", None, "/b/**")
    assert split_url_pattern("http://[::1]:81/") == ("http", "[::1]", 81, "/")


@table(
    (
        "git push",
        [("git", "push"), ("git", "push", WORDS)],
        [
            *(("/bin/git", "push"), ("GIT", "push"), ("git", "-C", "a", "push"), ("A=1", "git", "push")),
            *(("git", ONE_WORD), ("git", "-C", "src", WORDS), (ONE_WORD, "push"), (WORDS,)),
            ("git", Unknown(text='"pu$X"', prefix="pu")),
        ],
        [
            *(("git",), ("git", "pushx"), ("push", "git"), ("git", "commit", "-m", ONE_WORD), ("A=1",)),
            *(("git", "-C", "src", "commit", WORDS), ("git", Unknown(text='"--a=$X"', prefix="--a="))),
        ],
    ),
    ("git push --force", [], [("git", "push", "origin", ONE_WORD)], [("git", "commit", WORDS)]),
    ("gh pr merge", [], [("gh", "pr", ONE_WORD)], [("gh", "pr", "create", "--body", ONE_WORD)]),
    ("docker rm db", [], [("docker", "rm", "web", ONE_WORD)], []),
    ("rm -rf /", [], [("rm", "a", WORDS)], [("rm", ONE_WORD)]),
    ("pytest -q $", [("pytest", "-q")], [("pytest", "-q", "a"), ("pytest", "-q", WORDS)], [("pytest",)]),
    ("make test-*", [("make", "test-a/b"), ("make", Unknown(text="", prefix="test-"))], [("make", ONE_WORD)], []),
    ("echo ?*", [("echo", "a")], [("echo", ONE_WORD), ("echo", WORDS)], [("echo", "")]),
    ("*", [("a",)], [("A=1", "a")], [("A=1",)]),
    ("A=* B=1 make", [("B=1", "A=x", "make")], [("A=x", "B=1", "C=1", "make")], [("make",), ("A=x", "B=2", "make")]),
    ("A=*", [("A=1",), (Unknown(text="A=$X", prefix="A="),)], [("A=1", "rm")], [("rm",)]),
    ("./ship.sh", [("./ship.sh",)], [("/w/ship.sh",), ("ship.sh",)], [("./a.sh",)]),
    ("./bin/*", [("./bin/a",)], [("bin/a",), ("/w/bin/a",)], [("ls",)]),
    ("find {} ;", [("find", "{}", ";")], [], [("find", "", ";")]),
)
def test_commands_with_no_recorded_meaning(pattern, subject, expected):
    assert p.verdict(p.rules(p.shell(pattern), version=V1), p.command(*subject)) == expected


@table(
    (10, [10, Decimal("10.0")], ["10", True, [9, 10], bytes(32), {}], [9, None, [], [9]]),
    (1, [1], [True], []),
    ("any", [None, bytes(32), []], [], []),
    ({"not": "admin"}, ["a", ["a"]], [7, bytes(32), ["a", "admin"]], ["admin", None, ["admin"], []]),
    ({"regex": "a.b|c"}, ["a\nb", "aéb", "c"], [7], ["cc", "c\n"]),
    (
        {"min": "2027-01-01", "max": "2027-01-31"},
        ["2027-01-01", "2027-01-31 23:59:59.999", "2027-01-31T23:00Z", "2027-01-15t12:00:00+0530"],
        ["soon", "2027-02-30", "12:00", "2027-01-15\n", 20270115, "2027-01-31T23:00-05:00", "2027-02-01T01:00+09:00"],
        ["2027-02-01", "2026-12-31T23:59:59"],
    ),
    (
        {"max": "2027-01-31T12:00+01:00"},
        ["2027-01-31T11:00Z", "2027-01-30T21:00", "2027-01-29"],
        ["2027-01-31T10:00", "2027-01-31"],
        ["2027-01-31T06:01-05:00", "2027-02-01T01:01"],
    ),
    ({"max": "2027-01-31T12:00"}, ["2027-01-31T12:00", "2027-01-30T22:00Z"], ["2027-01-31", "2027-01-31T11:00Z"], []),
    ({"min": "09:00", "max": "17:00"}, ["09:00", "16:59:59"], ["2027-01-31T12:00", "12:00Z"], ["17:00:01"]),
    (
        {"email": "a*@Corp.example"},
        ["a@corp.example", "a.b+c@CORP.EXAMPLE"],
        ["A@corp.example", "a@b.example, a@corp.example", "a%b.example@corp.example", "a@corp.example\n", "a"],
        ["a@corp.example.b.example", "b@corp.example"],
    ),
    ({"not": {"email": "*@corp.example"}}, ["a@b.example"], [["a@corp.example", "a@b.example"]], [["a@corp.example"]]),
    ({"not": {"each": "a"}}, [["b"]], [["a", "b"], "a", [None, "a"]], [["a"], []]),
    ({"path": "out/**"}, ["out/a", "/w/out"], ["", "OUT/a", ["a", "out/a"]], ["out/../a"]),
    ({"url": "https://a.example/**"}, ["https://a.example/?b"], ["a.example"], ["https://b.example/"]),
)
def test_constraints(pattern, subject, expected):
    effect = p.called({} if subject is None else {"x": subject})
    assert p.verdict(p.rules(p.call({"x": pattern})), effect) == expected


def test_open_args_frees_only_the_top_level():
    rule = p.call({"x": {"fields": {"a": 1}}})
    assert p.verdict(p.rules(rule), p.called({"x": {"a": 1}, "y": 1})) == "loose"
    assert p.verdict(p.rules(rule, open_args=True), p.called({"x": {"a": 1}, "y": 1})) == "strict"
    assert p.verdict(p.rules(rule, open_args=True), p.called({"x": {"a": 1, "y": 1}})) == "loose"


def test_the_first_rule_that_matches_is_returned():
    listed = [p.call({"x": 1}, "get_a"), p.call({"x": [1, 2]}, "get_*"), p.call("any", "get_a")]
    assert [p.rules(*listed).strict(p.called({"x": x}, "get_a")) for x in (1, 2, 3)] == listed


def test_a_lineage_says_what_it_needs_to_see():
    files = {"each": {"fields": {"to": {"path": "a/**"}}}}
    rules = p.rules(p.call({"a": "any", "b": files, "*": "any"}), p.call({"c": {"not": {"url": "https://a/"}}}, "t*"))
    args = {"a": "1", "b": [{"to": "2", "other": "3"}, {"to": ["4"]}], "c": ["5", 6]}
    forge = Forge()
    forge.start("a", scope(*rules.rules))
    view = forge.states["a"].lineage("a").tool
    assert (view("t").arguments_read, view("u").arguments_read) == ({"b", "c"}, set())
    assert view("t").texts_to_read(args) == {"path": ["2", "4"], "url": ["5"]}


@pytest.mark.parametrize("pattern", [{"regex": "(a+)+b"}, {"glob": "*a" * 30 + "?b*"}, {"email": "*a*a*a*b@*"}])
def test_patterns_that_make_a_backtracker_hang_finish_on_ten_megabytes(pattern):
    value = "b" + "a" * 10**7 + "@a" * ("email" in pattern)
    assert p.verdict(p.rules(p.call({"x": pattern})), CallEffect("t", {"x": value}, {}, {})) == "no"


def test_the_largest_globs_can_be_matched():
    for glob, name in [("?" * 8192, "é" * 4000), ("{a/,b/}" * 8 + "?" * 100, "é"), ("*" + "\ufdfa" * 8000 + "?", "é")]:
        assert p.verdict(p.rules(p.read(glob)), p.path(name)) == "no"


def test_everyday_patterns_do_not_load_re2():
    script = """
import sys
from planchain_verifier._versions import V1
from support import patterns as p
rules = p.rules(p.read("**/.env*"), p.read("src/**"), p.shell("git push"), p.call({"x": {"glob": "a*"}}, "{a,b}_*"))
assert all(map(rules.loose, [p.path("src/a.py"), p.command("git", "push"), p.called({"x": "ab"}, "b_c")]))
assert "re2" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", f"import sys; sys.path = {sys.path!r}" + script], check=True)


@pytest.mark.parametrize(
    ("rule", "error", "says"),
    [
        (p.read("{a,b"), Malformed, "with no `}`"),
        (p.shell("a}"), Malformed, "with no `{`"),
        (p.call("any", "{a"), Malformed, "with no `}`"),
        (p.read(""), Malformed, "empty"),
        (p.read("*/../a"), Malformed, "after a wildcard"),
        (p.read("{a," * 17 + "}" * 17), TooLarge, "nests braces"),
        (p.read("{a/,b}" * 9), TooLarge, "too many patterns"),
        (p.read("*" + "a" * 8192), TooLarge, "longer than"),
        (p.fetch("https://a*.example/"), Malformed, "not a URL pattern"),
        (p.fetch("https://a.example:65536/"), Malformed, "not a URL pattern"),
        (p.shell("A=1 A=2 a"), Malformed, "twice"),
        (p.call({"x": {"regex": r"(a)\1"}}), Malformed, "not an RE2 regex"),
        (p.call({"x": {"regex": "a" * 8193}}), TooLarge, "longer than"),
        (p.call({"x": {"not": {"min": "2027-02-30"}}}), Malformed, "ISO date"),
        (p.call({"x": {"min": 1, "max": "2027-01-01"}}), Malformed, "both be numbers"),
        (p.call({"x": {"min": "09:00", "max": "2027-01-01"}}), Malformed, "both be dates"),
        (p.call({"x": {"email": "corp.example"}}), Malformed, "not an email pattern"),
        (p.call({"*": 1}), Malformed, "can only be `any`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_invalid_pattern_is_explained(rule, error, says):
    with pytest.raises(error, match=says):
        check_rule(rule)
