"""Whether one root plan is at least as tight as another."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planchain import Ledger, PlanError
from planchain._authoring.compare import compare_roots
from planchain._keys.folder import LocalKey
from planchain._plans import load_root
from support.commands import run
from support.plans import NOW, write

A, B, C = (LocalKey().key_id for _ in range(3))
GONE = object()
PLAN = {
    "goal": "Work",
    "expires": "2h",
    "tools": {"bash": {"shell": "command"}, "copy": {"read": "source", "write": "target"}, "log_in": {"secret": "pin"}},
    "approvers": [A, B],
    "quorum": 2,
    "allow": {"read": "**", "write": "src/**", "shell": ["git", "pytest", "rm"], "call": ["refund", "look"]},
    "ask": {"shell": ["git {push,pull}"], "call": {"refund": {"amount": {"min": 100}}}},
    "otherwise": {"ask": {"shell": "make"}},
    "deny": {"read": ["**/.env*", "!**/.env.example"], "shell": ["rm -rf"]},
    "steps": {
        "edit": {"write": "**", "until": "push"},
        "test": {"shell": "pytest -q", "reset_by": "edit"},
        "push": {"shell": "git push", "after": "test", "max_calls": 2},
        "pay": {"call": "refund", "max_total": {"amount": 500}, "once_per": "order"},
        "daily": {"call": "refund", "max_calls": 9, "per": "order", "window": "1 day 90 min", "shared": "refunds"},
    },
    "budget": {"calls": 100},
}


def changed(edits):
    plan = copy.deepcopy(PLAN)
    for place, value in edits.items():
        *path, last = place.split(".")
        parent = plan
        for key in path:
            parent = parent[key]
        parent[last] = value
        if value is GONE:
            del parent[last]
    return plan


def looser(old, new):
    changes = compare_roots(load_root(old, NOW), load_root(new, NOW + 5000), "/work")
    return {change.key for change in changes if change.loosens}


@pytest.mark.parametrize(
    ("edits", "key"),
    [
        ({"allow.write": "**"}, "allow.write"),
        ({"allow.shell": ["git", "pytest", "rm", "make"]}, "allow.shell"),
        ({"ask.shell": ["git push"]}, "ask.shell"),
        ({"ask.shell": ["git {push,pull}", "terraform"]}, "ask.shell"),
        ({"ask.call.refund.amount.min": 200}, "ask.call"),
        ({"ask.call.refund.note": "urgent"}, "ask.call"),
        ({"otherwise": "ask"}, "otherwise"),
        ({"otherwise.ask.shell": ["make", "npm"]}, "otherwise.ask.shell"),
        ({"deny.read": ["**/.env*", "!**/.env.{example,prod}"]}, "deny.read"),
        ({"deny.read": GONE}, "deny.read"),
        ({"deny.shell": ["rm -r*"]}, "deny.shell"),
        ({"steps.push.max_calls": GONE}, "steps.push.max_calls"),
        ({"steps.push.after": GONE}, "steps.push.after"),
        ({"steps.push.shell": "git push origin"}, "steps.push.shell"),
        ({"steps.push.otherwise": "ask"}, "steps.push.otherwise"),
        ({"steps.test.shell": "pytest"}, "steps.test"),
        ({"steps.test.reset_by": GONE}, "steps.test.reset_by"),
        ({"steps.edit.until": GONE}, "steps.edit.until"),
        ({"steps.pay.max_total.amount": 501}, "steps.pay.max_total.amount"),
        ({"steps.pay.once_per": "customer"}, "steps.pay.once_per"),
        ({"steps.daily.per": "amount"}, "steps.daily.per"),
        ({"steps.daily.per": GONE}, "steps.daily.per"),
        ({"steps.daily.window": "1d"}, "steps.daily.window"),
        *(({"steps.daily.shared": value}, "steps.daily.shared") for value in (GONE, "others")),
        ({"budget": GONE}, "budget.calls"),
        ({"delegate": 4}, "delegate"),
        *(({"expires": value}, "expires") for value in (GONE, "3h", "2999-01-01T00:00:00Z")),
        ({"tools.copy.read": GONE}, "tools.copy"),
        ({"tools.copy.directory": "cwd"}, "tools.copy"),
        ({"tools.log_in": GONE}, "tools.log_in"),
        ({"tools.wipe": {"harmless": True}}, "tools.wipe"),
        ({"tools.sh": {"shell": "line"}}, "tools.sh"),
        ({"approvers": [A, C]}, "approvers"),
        ({"quorum": 1}, "quorum"),
        ({"unreadable": "ask"}, "unreadable"),
        ({"mode": "observe"}, "mode"),
    ],
)
def test_each_loosening_is_named(edits, key):
    assert looser(PLAN, changed(edits)) == {key}


@pytest.mark.parametrize(
    "edits",
    [
        {"goal": "Work on", "expires": "1h", "delegate": 0, "budget": {"calls": 5, "denials": 3}},
        {"allow.write": "src/a/**", "otherwise": GONE},
        {"ask.shell": ["git"], "allow.shell": ["pytest", "rm"], "ask.call.refund.amount.min": 50},
        {"ask.shell": ["git pull", "git push", "make"]},
        {"ask.shell": ["git push"], "deny.shell": ["rm -rf", "git pull"]},
        {"deny.read": ["**/.env*", "**/*.pem"]},
        {"steps.push.max_calls": 1, "steps.look": {"call": "look", "max_calls": 1}},
        {"tools.copy.write": ["target", "backup"], "tools.log_in.secret": ["pin", "code"]},
        {"tools.look": {"read": "path"}, "allow.call": ["refund"]},
    ],
)
def test_a_tighter_plan_has_no_loosening_and_the_way_back_has(edits):
    assert looser(PLAN, changed(edits)) == set()
    assert looser(changed(edits), PLAN)


def test_a_plan_does_not_differ_from_itself(tmp_path):
    old, new = write(tmp_path, json.dumps(PLAN, indent=1), "old.json"), write(tmp_path, json.dumps(PLAN), "new.json")
    assert compare_roots(load_root(old, NOW), load_root(new, NOW - 5000), "/work") == []


def test_diff_reads_a_whole_plan_as_a_replacement(tmp_path):
    old = write(tmp_path, json.dumps(PLAN), "old.json")
    new = write(tmp_path, "goal: Work\nallow: {call: [refund]}\n", "new.yaml")
    answer = run("diff", old, new, "--json", status=1)
    widened = {change["key"] for change in answer["changes"] if change["action"] == "widens"}
    assert widened >= {"ask.call", "steps.pay", "budget.calls", "approvers", "quorum", "expires"}
    assert "--refinement" in run("diff", old, new, status=1)
    assert "As a refinement" in run("diff", old, new, "--refinement")
    assert "As a root plan" in run("diff", old, old)


PATHS = st.lists(st.sampled_from(["**", "a/**", "a/b", "*/b"]), max_size=2, unique=True)
COMMANDS = st.lists(st.sampled_from(["git", "git push", "git {push,log}", "git p*"]), max_size=2, unique=True)
AMOUNTS = st.sampled_from([{}, {"pay": "any"}, *({"pay": {"n": n}} for n in (5, {"min": 3}, {"min": 0, "max": 9}))])
PATTERNS = st.fixed_dictionaries({}, optional={"read": PATHS, "shell": COMMANDS, "call": AMOUNTS})
SECTIONS = st.fixed_dictionaries({}, optional=dict.fromkeys(("allow", "ask", "deny"), PATTERNS))
CALLS = [
    *(("look", {"path": path}) for path in ("a/b", "A/b", "a/c", "c/b", "d")),
    *(("bash", {"command": line}) for line in ("git push", "git log", "git pull", "git -c a=b push")),
    *(("pay", {"n": n}) for n in (1, 5, 20, "5", [5])),
]


def loads(plan):
    """An `ask` that a `deny` covers is refused."""
    try:
        return bool(load_root(plan, NOW))
    except PlanError:
        return False


@settings(max_examples=40)
@given(SECTIONS, SECTIONS, st.sampled_from(["ask", "deny"]))
def test_without_a_loosening_no_call_fares_better(tmp_path_factory, first, edit, otherwise):
    tools = {"bash": {"shell": "command"}, "look": {"read": "path"}}
    old = {"goal": "g", "tools": tools, "otherwise": otherwise, **first}
    with Ledger(durability="process") as ledger:
        folder = tmp_path_factory.mktemp("workspace")
        for tight, loose in ((old | edit, old), (old, old | edit)):
            if loads(loose) and loads(tight) and not looser(loose, tight):
                runs = [ledger.start(plan, workspace=folder) for plan in (loose, tight)]
                for call in CALLS:
                    was, now = (("allow", "ask", "deny").index(one.check(*call).verdict) for one in runs)
                    assert now >= was, call
