"""A plan as people really type and save it."""

import datetime
import json
import os
from decimal import Decimal

import pytest

from planchain._effects import read_url
from planchain._plans import load_root, render
from planchain._plans.tools import shipped, shipped_names
from planchain_schemas.scope import Argument, Constraint, Contract
from planchain_verifier.kinds import RuleSet
from planchain_verifier.patterns import escape_glob
from support.plans import NOW, said, write

CLEAN = """\
goal: Refund
expires: 2h
allow:
  shell: [git status]
  call:
    refund: {amount: {min: 0, max: 50.10}}
otherwise: ask
steps:
  refunds: {call: {refund: any}, max_calls: 1000}
"""
AS_DATA = {
    "goal": "Refund",
    "expires": "2h",
    "allow": {"shell": ["git status"], "call": {"refund": {"amount": {"min": 0, "max": 50.1}}}},
    "otherwise": "ask",
    "steps": {"refunds": {"call": {"refund": "any"}, "max_calls": 1000}},
}


@pytest.fixture
def load(tmp_path):
    return lambda text: load_root(write(tmp_path, "goal: g\n" + text), NOW)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "%YAML 1.2\n---\n" + CLEAN + "...\n",
        "---\n" + CLEAN + "---\n",
        CLEAN.replace("\n", "  \n").rstrip(),
        CLEAN.replace("\n", "\t\n"),
        CLEAN.replace("goal: ", "goal:\t"),
        CLEAN.replace("allow", "Allow").replace("ask", "ASK").replace("any", "Any").replace("max:", "MAX:"),
        CLEAN.replace("max_calls: 1000", "max-calls: 1_000"),
        CLEAN.replace("max_calls: 1000", 'maxCalls: "1000"'),
        CLEAN.replace("1000", "1e3"),
        CLEAN.replace("50.10", '"50.10"'),
        CLEAN.replace("[git status]", "git   status"),
        CLEAN.replace("{refund: any}", "refund"),
        CLEAN + "deny:\n  # write: [a]\nbudget: null\n",
        json.dumps(AS_DATA, indent="\t") + "\n\t\n",
        json.dumps({"$schema": "plan.schema.json", **AS_DATA}, separators=(",", ":")),
    ],
)
def test_every_way_to_save_it_reads_the_same(tmp_path, text):
    assert render(load_root(write(tmp_path, text), NOW).scope) == render(load_root(AS_DATA, NOW).scope)


def test_rules_know_their_file_and_line(tmp_path):
    plan = load_root(path := write(tmp_path, CLEAN.replace("\n", "\r\n")), NOW)
    assert (plan.path, plan.scope.source, plan.scope.delegate) == (path, "plan.yaml", 3)
    assert [rule.line for rule in plan.scope.allow] == [4, 6]
    assert plan.scope.steps["refunds"].line == 9


def test_json_escapes_of_an_emoji_are_one_character(tmp_path):
    assert load_root(write(tmp_path, json.dumps({"goal": "Ship 🚀"})), NOW).scope.goal == "Ship 🚀"


@pytest.mark.parametrize(
    ("written", "seconds"),
    [
        *((text, 7200) for text in ("2h", "2H", "2 hours", "2 hrs.", "PT2H", "in 2 hours", "120m", "7200s")),
        *((text, 5400) for text in ("90 min", "1h30m", "1h 30m", "1.5h", "1 hour and 30 minutes", "PT1H30M")),
        *((text, 172_800) for text in ("2 days", "2d", "P2D", "P1DT24H")),
        ("1 week", 604_800),
        (datetime.timedelta(minutes=5), 300),
    ],
)
def test_durations(written, seconds):
    scope = load_root({"goal": "g", "expires": written}, NOW).scope
    assert (scope.lifetime, scope.expires) == (seconds * 1000, NOW + seconds * 1000)


@pytest.mark.parametrize(
    "written",
    ["2030-01-01T00:00:00Z", "2030-01-01 00:00 UTC", "2030-01-01t02:00:00+02:00", "2029-12-31 19:00:00 -05:00"],
)
def test_times(load, written):
    scope = load(f"expires: {written}").scope
    assert (scope.expires, scope.lifetime) == (1_893_456_000_000, None)


@pytest.mark.parametrize(
    ("written", "constraint"),
    [
        ("0.10000000000000000001", Constraint(equals=Decimal("0.10000000000000000001"))),
        ("9007199254740993.0", Constraint(equals=9007199254740993)),
        ("{min: 2027-01-01, max: 2027-01-31 12:00}", Constraint(min="2027-01-01", max="2027-01-31 12:00")),
        ("no", Constraint(equals="no")),
        ("True", Constraint(equals=True)),
        ("12:30", Constraint(equals="12:30")),
        ('"01234"', Constraint(equals="01234")),
        ('"ANY"', Constraint(equals="ANY")),
        ("{equals: any}", Constraint(equals="any")),
        ("any", Constraint(optional=True)),
        ("null", Constraint(any_of=(), optional=True)),
        ("[a, null]", Constraint(any_of=(Constraint(equals="a"),), optional=True)),
        ("{not: null}", Constraint(negated=Constraint(any_of=(), optional=True))),
        ("{glob: 1.10}", Constraint(glob="1.10")),
        ("{url: Docs.Example}", Constraint(url="https://docs.example/**")),
    ],
)
def test_constraints(load, written, constraint):
    [rule] = load(f"allow: {{call: {{t: {{a: {written}}}}}}}").scope.allow
    assert rule.args["a"].to_bytes() == constraint.to_bytes()


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("true", ("true",)),
        ("sleep 010", ("sleep", "010")),
        ("""git commit -m 'fix *' "a \\"b\\"" c\\ d ''""", ("git", "commit", "-m", "fix *", 'a "b"', "c d", "")),
        (r"find . -name \*.py -exec rm {} \;", ("find", ".", "-name", r"\*.py", "-exec", "rm", "{}", ";")),
        ("CI=1 grep 'a|b'", ("CI=1", "grep", "a|b")),
    ],
)
def test_shell_patterns_split_like_shell_words(load, written, words):
    assert load(f"allow:\n  shell:\n    - {written}").scope.allow[0].words == words


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("docs.example", "https://docs.example/**"),
        ("HTTPS://Docs.Example:443", "https://docs.example/**"),
        ("docs.example/Guide/*", "https://docs.example/Guide/*"),
        ("http://localhost:8080", "http://localhost:8080/**"),
        ("*.bücher.example/é x/{a,b}?", "https://*.xn--bcher-kva.example/%C3%A9%20x/{a,b}?"),
        ("*", "https://*/**"),
        ("http://[0:0::1]:80/", "http://[::1]/"),
        ("http://0x7f.1", "http://127.0.0.1/**"),
    ],
)
def test_url_patterns_get_their_defaults(written, url):
    assert load_root({"goal": "g", "allow": {"fetch": written}}, NOW).scope.allow[0].url == url


def test_a_urls_path_is_encoded_as_calls_are():
    for char in {*map(chr, range(0x20, 0x7F)), "é", "🚀"} - set("#?\\*{}"):
        url = f"https://a.example/x{char}y"
        rules = load_root({"goal": "g", "allow": {"fetch": url}}, NOW).scope.allow
        assert RuleSet(rules, "/").strict(read_url(url)), char


def test_path_patterns(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "a*b"))
    written = ["./src//a", "secrets/", "~/.ssh/**", "!~/.ssh/config", "./~x", "./!x", "."]
    rules = load_root({"goal": "g", "use": "codex", "deny": {"read": written}}, NOW).scope.deny
    ssh = escape_glob(os.path.realpath(home)) + "/.ssh"
    assert [rule.glob for rule in rules] == ["src/a", "secrets/**", f"{ssh}/**", f"{ssh}/config", "~x", "!x", "."]
    assert [rule.exception for rule in rules] == [False, False, False, True, False, False, False]


def test_anchors_and_merges(load):
    scope = load("use: codex\ndeny: &d {read: [a], write: [b]}\notherwise: {ask: {<<: *d, write: [c]}}").scope
    assert said(scope.otherwise) == said(load("allow: {read: a, write: c}").scope.allow)


def test_contracts(load):
    plan = load("""\
use: Codex
tools:
  copy: {write: [to, {arg: backup, optional: true}], read: {arg: from, recursive: true, default: "."}}
  Bash: {shell: line, directory: cwd}
  view_image: {}
  log_in: {secret: password}
""")
    assert plan.contracts["copy"].arguments == (
        Argument(name="from", role="read", recursive=True, default="."),
        Argument(name="to", role="write"),
        Argument(name="backup", role="write", optional=True),
    )
    assert plan.contracts["Bash"].arguments == (
        Argument(name="line", role="shell"),
        Argument(name="cwd", role="directory", optional=True),
    )
    assert plan.contracts["log_in"] == Contract(secret=("password",))
    assert plan.contracts["update_plan"].harmless
    assert plan.contracts["view_image"] == Contract()


def test_all_shipped_contracts_can_be_used_together():
    contracts = load_root({"goal": "g", "use": shipped_names()}, NOW).contracts
    for name in shipped_names():
        for tool, contract in shipped(name).items():
            assert contracts[tool].harmless == contract.harmless
            assert {(a.name, a.role) for a in contract.arguments} <= {
                (a.name, a.role) for a in contracts[tool].arguments
            }
    assert {argument.name for argument in contracts["read_file"].arguments} == {"path", "file_path"}
