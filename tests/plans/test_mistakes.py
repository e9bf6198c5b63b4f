"""Every mistake is a `PlanError` with its place and likely fix, and the JSON Schema sees those of shape."""

import json
from importlib.resources import files

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from planchain import PlanError
from planchain._plans import constraints as _constraints
from planchain._plans import load as _load
from planchain._plans import load_root
from planchain._plans import steps as _steps
from planchain._plans import tools as _contracts
from planchain._plans.document import parse_document
from planchain._plans.kinds import NOTATIONS
from planchain._plans.rule_sets import rule_set_names
from planchain_schemas.keys import did_key
from planchain_verifier.kinds._rule_set import KINDS
from support.plans import EXAMPLES, NOW, TEMPLATES, write

SCHEMA = json.loads(files("planchain_schemas").joinpath("plan.schema.json").read_text())
VALIDATOR = Draft202012Validator(SCHEMA)
KEY = did_key(bytes(range(32)))

# Each follows a line with the goal, and is wrong on its own last line.
OF_SHAPE = [
    ("alow: {}", "`alow`: did you mean `allow`?"),
    ("allow:\n  wrte: [a]", "did you mean `write`?"),
    ("allow:\nread: [a]", "indent it"),
    ("allow: [git status]", "expected patterns by kind"),
    ("allow: {shell: git status, git diff}", "[brackets]"),
    ("allow:\n  read:\n    - a\n    - '!b'", "under `deny`"),
    ("deny: {read: any}", '"**"'),
    ("allow: {read: ''}", "empty"),
    ("allow: {shell: {exactly: a}}", "did you mean `exact`?"),
    ("allow:\n  shell:\n    - git commit -m fix: x", "quotes"),
    ("allow:\n  call:\n    refund:", "write `any`"),
    ("allow: {call: {t: {a: {mx: 1}}}}", "did you mean `max`?"),
    ("allow: {call: {t: {a: {max: 1,000}}}}", "comma"),
    ("allow: {call: {t: {a: {max: null}}}}", "has no value"),
    ("allow: {call: {t: {a: {max: true}}}}", "expected a number"),
    ("allow: {call: {t: {a: {max: soon}}}}", "soon"),
    ("allow: {call: {t: {a: {email: [a@b.example]}}}}", "for a choice"),
    ("allow: {call: {t: {a: inherit}}}", "leave the argument out"),
    ("allow: {call: {t: {'*': 5}}}", "takes only `any`"),
    ("expires: 30", "write 30s, 30m, 30h or 30d"),
    ("otherwise: allow", "`ask`, `deny`"),
    ("mode: obsrve", "did you mean `observe`?"),
    ("use: claude", "did you mean `claude-code`?"),
    ("tools: {a: {reads: path}}", "did you mean `read`?"),
    ("tools: {a: {read: {recursive: true}}}", "no name"),
    ("tools: {a: read}", "a contract such as"),
    ("budget: {usd: -1}", "zero or more"),
    ("budget: {calls: 1.5}", "whole number"),
    ("budget:\n  tokens: 2,000", "digits alone"),
    ("budget: {token: 5}", "did you mean `tokens`?"),
    ("budget: {calls:5}", "space after the colon"),
    ("delegate: true", "expected a number"),
    ("steps: {a/b: {shell: x}}", "cannot name a step"),
    ("steps: {a: {shell: x, max_total: 5}}", "{amount: 200}"),
    ("approvers: [someone]", "did:key"),
    ("quorum: 0", "cannot work"),
    ("tests: [{allow: a, deny: a}]", "needs one of"),
    ("tests: [{deny: a, code: out_of_scop}]", "did you mean `out_of_scope`?"),
]
OF_MEANING = [
    ("deny: {read: a}\ndeny: {read: b}", "join it with the one on line 2"),
    ("deny: {read: a}\nDeny: {read: b}", "appears twice"),
    ("allow:\n  read: **/a", "put quotes around"),
    ("allow:\n  read: [*]", "put quotes around"),
    ("deny:\n  read:\n    - !**/.env.example", "put quotes around"),
    ("deny:\n  read: {a,b}/**", "put quotes around"),
    ("deny:\n  read: {a,b}", "put quotes around"),
    ("deny:\n  read: a/**, b/**", "[brackets]"),
    ("deny: {[a]: b}", "must be text"),
    ("deny: !!python/object/apply:print [a]", "as a tag"),
    ("deny:\n\tread: a", "spaces, not tabs"),
    ("deny: {read: [a, b}", "bracket"),
    ('deny: {read: "a', "close the quote"),
    ('allow: {call: {t: {a: {regex: "\\d"}}}}', "single quotes"),
    ('deny: {read: "\\ud800"}', "lone surrogate"),
    ('deny: {read: "\\UFFFFFFFF"}', "not valid YAML"),
    ("deny: {shell: git\xa0push}", "no-break space"),
    ("deny:\xa0{read: a}", "no-break space"),
    ("deny: {read: [\u201c**/.env\u201d]}", "curly quotes"),
    ("```", "Markdown fence"),
    ("deny: {read: \x00}", "control character"),
    ("deny: &a [*a]", "alias"),
    ("---\ngoal: other", "second YAML document"),
    ("allow: {call: {t: {a: {regex: '('}}}}", "("),
    ("allow: {call: {t: {a: 01234}}}", "could be a number or text"),
    ("allow: {call: {t: {a: 0xAB12}}}", "could be a number or text"),
    ("allow: {call: {t: {a: ANY}}}", "could be a keyword or text"),
    ("allow: {call: {t: {a: 1,000}}}", "without commas"),
    ("allow: {call: {t: {a: {max: .inf}}}}", "leave the key out"),
    ("allow: {call: {t: {a: 1e99999999999999999999}}}", "too large"),
    ("allow: {read: inherit}", "a root plan cannot `inherit`"),
    ("deny: {read: inherit}", "belongs under `allow`"),
    ("allow: {read: ~root/a}", "another user's home"),
    ("allow: {shell: cd a && make}", "a pattern is one command"),
    ("allow: {shell: echo it's}", "nothing closes"),
    ("deny: {shell: '!git push'}", "only `read` and `write`"),
    ("allow: {fetch: 'https://a.example/?q=1'}", "any query is allowed"),
    ("allow: {fetch: 'https://me@a.example'}", "credentials"),
    ("allow: {fetch: 'a*.example'}", "is not a host"),
    ("allow: {fetch: 'a.example:99999'}", "not a URL pattern"),
    ("use: claude-code\nallow:\n  call:\n    Bash: any", "under `allow.shell`"),
    ("tools: {t: {secret: pin}}\ndeny: {call: {'*': {pin: 1}}}", "is secret"),
    ("tools: {t: {secret: pin}}\nsteps: {s: {call: t, once_per: pin}}", "is secret"),
    ("tools: {t: {secret: path, read: path}}", "cannot be secret"),
    ("use: claude-code\ntools: {Write: {secret: content}}", "`write: file_path`"),
    ("tools:\n  log_in:\n    secret: password, token", "[brackets]"),
    ("tools: {log_in: {secret: 'pass*'}}", "not an argument's name"),
    ("tools: {t: {harmless: true, read: path}}", "not harmless"),
    ("tools: {t: {directory: cwd}}", "beside"),
    ("tools: {'t*': {read: path}}", "names one tool"),
    ("steps:\n  test: {shell: x}\n  b: {shell: y, after: tests}", "did you mean `test`?"),
    ("steps: {a: {max_calls: 1}}", "has no pattern"),
    ("expires: 1 month", "a duration such as"),
    ("expires: P1M", "a duration such as"),
    ("expires: 0s", "above zero"),
    ("expires:", "found nothing"),
    ("expires: 2030-01-01", "2030-01-01T00:00:00Z"),
    (f"approvers: [{KEY}, {KEY}]", "twice"),
    (f"approvers: {KEY}\nquorum: 2", "list more `approvers`"),
    ("keep: [a]", "only a refinement"),
]


@pytest.mark.parametrize(("text", "advice"), OF_SHAPE + OF_MEANING)
def test_a_mistake_gets_its_file_line_and_fix(tmp_path, text, advice):
    path = write(tmp_path, f"goal: g\n{text}\n")
    with pytest.raises(PlanError) as caught:
        load_root(path, NOW)
    assert str(caught.value).startswith(f"{path}:{text.count(chr(10)) + 2}: ")
    assert advice in str(caught.value).removeprefix(str(path))


@pytest.mark.parametrize("text", [text for text, _ in OF_SHAPE])
def test_the_schema_refuses_the_same_shapes(text):
    assert not VALIDATOR.is_valid(json.loads(json.dumps(YAML(typ="safe").load(f"goal: g\n{text}"))))


@pytest.mark.parametrize("path", EXAMPLES + TEMPLATES, ids=str)
def test_the_schema_accepts_our_plans(path):
    VALIDATOR.validate(YAML(typ="safe").load(path))


def test_the_schema_accepts_the_plans_of_the_shared_cases(shared):
    cases = [case for path in (shared / "cases").glob("*.yaml") for case in YAML(typ="safe").load(path)]
    plans = [case["plan"] for case in cases]
    lines = [line for case in cases for line in case["script"] if line.get("expect") != "plan_error"]
    plans += [line[key] for line in lines for key in ("plan", "refine", "request") if key in line]
    assert len(plans) > 50
    for plan in plans:
        VALIDATOR.validate(plan)


def test_the_schema_has_the_loaders_keys():
    Draft202012Validator.check_schema(SCHEMA)
    top, defined = SCHEMA["properties"], SCHEMA["$defs"]
    assert top.keys() == set(_load.KEYS)
    assert top["use"]["anyOf"][0]["enum"] == [*_contracts.shipped_names(), *rule_set_names()]
    assert top["budget"]["properties"].keys() == set(_steps.BUDGET_KEYS)
    assert defined["patterns"]["properties"].keys() == set(NOTATIONS)
    assert defined["step"]["properties"].keys() == set(_steps.STEP_KEYS)
    assert defined["contract"]["properties"].keys() == {*_contracts.ROLES, "secret", "harmless", "stores", "loads"}
    assert defined["constraint"]["anyOf"][-1]["properties"].keys() == set(_constraints.KEYS)


def test_every_kind_of_rule_has_a_notation():
    assert NOTATIONS.keys() == KINDS.keys()


def test_a_mapping_gets_the_path_of_keys():
    with pytest.raises(PlanError) as caught:
        load_root({"goal": "g", "allow": {"call": {"pay": [{"amount": {"mx": 1}}]}}}, NOW)
    assert str(caught.value) == "allow.call.pay[0].amount.mx: `mx`: did you mean `max`?"


def cyclic():
    plan = {"goal": "g"}
    plan["allow"] = plan
    return plan


def much_shared():
    value = ["a"]
    for _ in range(60):
        value = [value, value]
    return {"goal": "g", "allow": {"read": value}}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: 7, "a path or a mapping"),
        (lambda: "nowhere.yaml", "No such file"),
        (lambda: "goal: g\nallow: {}", "give the path of a plan file"),
        (lambda: "a\0b", "cannot be read"),
        (dict, "no `goal`"),
        (lambda: {"goal": "g", "allow": {"call": {1: "any"}}}, "a key must be text"),
        (lambda: {"goal": object()}, "object"),
        (lambda: {"goal": b"g"}, "bytes"),
        (lambda: {"goal": "\ud800"}, "lone surrogate"),
        (lambda: {"goal": "g", "budget": {"usd": float("nan")}}, "NaN"),
        (lambda: {"goal": "g" * 2**21}, "larger than 1 MiB"),
        (lambda: {"goal": "g" * 2**16}, "a signed record holds"),
        (lambda: {"goal": "g", "allow": {"read": [f"a{n}" for n in range(5000)]}}, "more than 4,096 patterns"),
        (cyclic, "nested more than"),
        (much_shared, "more than 50,000 values"),
    ],
)
def test_hostile_sources(make, cause):
    with pytest.raises(PlanError, match=cause):
        load_root(make(), NOW)


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("- a", "expected a plan"),
        ("goal: é".encode("latin-1"), "save it as UTF-8"),
        ("goal: g".encode("utf-16"), "save it as UTF-8"),
        ("%YAML 1.9\n---\ngoal: g", "not valid YAML"),
        ("#" * 2**21, "larger than 1 MiB"),
        ("[" * 100_000, "nested more than"),
        ("a: b: " + "{" * 1_000_000, "not valid YAML"),
        ("goal: g\nallow: {fetch: " + "é" * 5000 + "}", "too long to be a host"),
        (ALIAS_BOMB, "more than 50,000 values"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 100}]", "with its aliases written out"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_hostile_files(tmp_path, content, cause):
    with pytest.raises(PlanError, match=cause):
        load_root(write(tmp_path, content), NOW)


def test_a_message_holds_no_control_character():
    with pytest.raises(PlanError) as caught:
        load_root({"goal": "g", "allow": {"\x1b[2J\n": 1}}, NOW)
    assert str(caught.value).isprintable()


WORDS = st.sampled_from(
    [*_load.KEYS, *_steps.STEP_KEYS, *_constraints.KEYS, *_contracts.ROLES, "any", "inherit", "exact", "arg", "*", ""]
)
DATA = st.recursive(
    WORDS | st.text("a/{}*!~:. '\\@", max_size=6) | st.integers() | st.floats() | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=5,
)
PLACES = [
    *((key,) for key in _load.KEYS),
    *(("allow", kind) for kind in NOTATIONS),
    *(("allow", "call", "t", "a", key) for key in _constraints.KEYS),
    *(("steps", "s", key) for key in _steps.STEP_KEYS),
    *(("tools", "t", key) for key in _contracts.ROLES),
]


@settings(max_examples=600)
@given(st.sampled_from(PLACES), DATA)
def test_any_data_loads_or_is_a_plan_error(place, value):
    for key in reversed(place):
        value = {key: value}
    try:
        scope = load_root({"goal": "g", **value}, NOW).scope
    except PlanError as error:
        assert str(error).isprintable()
    else:
        assert type(scope).from_bytes(scope.to_bytes()) == scope


@settings(max_examples=400)
@given(st.text("a1 :-[]{},*&!|>'\"\\#?%<\t\n", max_size=14))
def test_any_text_parses_or_is_a_plan_error(text):
    try:
        assert parse_document(text).line >= 1
    except PlanError as error:
        assert str(error).isprintable()


def test_an_empty_list_for_a_tool_is_a_mistake():
    with pytest.raises(PlanError, match="`wipe` has no value"):
        load_root({"goal": "g", "deny": {"call": {"wipe": []}}}, NOW)
