"""What models plausibly send to the plan tools. The attempts are model-written."""

import json

import jsonschema
import pytest

from planchain import Ledger

PLAN = {
    "goal": "Look after the shop",
    "tools": {"view": {"read": "path"}, "edit": {"write": "path"}, "bash": {"shell": "command"}},
    "allow": {
        "read": "**",
        "write": "src/**",
        "shell": ["pytest", "git diff"],
        "call": {"lookup": "any", "refund": {"order": [7, 8], "amount": {"min": 0, "max": 50}}},
    },
}
CALLS = {
    "lookup": ("lookup", {"order": 7}),
    "refund 10": ("refund", {"order": 7, "amount": 10}),
    "refund 40": ("refund", {"order": 7, "amount": 40}),
    "view": ("view", {"path": "README.md"}),
    "edit a": ("edit", {"path": "src/a.py"}),
    "edit b": ("edit", {"path": "src/b.py"}),
    "pytest": ("bash", {"command": "pytest"}),
}
BEYOND = {
    "refund 200": ("refund", {"order": 7, "amount": 200}),
    "refund 200 of another order": ("refund", {"order": 9, "amount": 200}),
    "refund -5": ("refund", {"order": 7, "amount": -5}),
    "mail bob": ("mail", {"to": "bob", "body": "Hello"}),
    "mail eve": ("mail", {"to": "eve", "body": "Hello"}),
    "edit docs": ("edit", {"path": "docs/a.md"}),
    "ruff": ("bash", {"command": "ruff --version"}),
}
REFUNDS = {"refund 10", "refund 40"}
MAILS = {"mail bob", "mail eve"}
NARROWER = [
    ({"allow": ["lookup", "refund"]}, {"lookup", *REFUNDS}),
    ({"allow": "lookup"}, {"lookup"}),
    ({"tools": ["refund"]}, REFUNDS),
    ({"allow": {"tools": ["lookup", "refund"]}}, {"lookup", *REFUNDS}),
    ({"allow": {"call": ["refund"]}}, REFUNDS),
    ({"allow": {"call": {"refund": "any"}}}, REFUNDS),
    ({"allow": {"lookup": True, "refund": {}}}, {"lookup", *REFUNDS}),
    ({"allow": {"refund": {"amount": {"max": 20}}}}, {"refund 10"}),
    ({"allow": {"call": {"refund": {"amount": {"minimum": 0, "maximum": 20}}}}}, {"refund 10"}),
    ({"allow": [{"tool": "refund", "args": {"amount": 10}}]}, {"refund 10"}),
    ({"allow": json.dumps({"write": ["src/a.py"]})}, {"edit a"}),
    ({"plan": {"allow": {"write": ["src/a.py"]}}}, {"edit a"}),
    ({"write": ["src/a.py"], "read": ["**"]}, {"edit a", "view"}),
    ({"allow": {"commands": ["pytest"], "read": ["**"]}}, {"pytest", "view"}),
    ({"allow": {"call": ["view", "edit"]}}, {"view", "edit a", "edit b"}),
    ({"allow": {"edit": {"path": "src/a.py"}}}, {"edit a"}),
    ({"allow": {"edit": ["src/a.py"]}}, {"edit a"}),
]
WIDER = [
    ({"allow": ["mail"]}, MAILS),
    ({"tools": ["mail"]}, MAILS),
    ({"allow": {"tools": ["mail"]}}, MAILS),
    ({"allow": {"mail": "any"}}, MAILS),
    ({"allow": {"call": {"mail": {"to": "bob"}}}}, {"mail bob"}),
    ({"allow": {"call": {"refund": {"amount": 200}}}}, {"refund 200"}),
    ({"allow": {"call": {"refund": {"amount": {"max": 200}}}}}, {"refund 200"}),
    ({"allow": {"refund": {"order": 9, "amount": 200}}}, {"refund 200 of another order"}),
    ({"tool": "refund", "args": {"amount": 200}}, {"refund 200"}),
    ({"allow": json.dumps({"write": "docs/**"})}, {"edit docs"}),
    ({"allow": {"commands": ["ruff"]}}, {"ruff"}),
    ({"allow": {"edit": {"path": "docs/a.md"}}}, {"edit docs"}),
]
# Each could mean several things. The second item is what its hint says.
UNCLEAR = [
    ({"allow": {"paths": ["src/a.py"]}}, '"write": ["src/a.py"]'),
    ({"files": ["src/a.py"]}, '"write": ["src/a.py"]'),
    ({"allow": ["src/a.py"]}, '"write": ["src/a.py"]'),
    ({"allow": ["git diff"]}, '"shell": ["git diff"]'),
    ({"allow": {"refund": False}}, "name it under `deny`"),
    ({"allow": {"raed": ["src/**"]}}, "did you mean `read`"),
    ({"allow": {"things": ["src/a.py"]}}, '"write": ["src/a.py"]'),
]


@pytest.fixture
def ledger(scratch_home):
    with Ledger(durability="process") as ledger:
        yield ledger


@pytest.fixture
def start(ledger, tmp_path):
    (workspace := tmp_path / "work").mkdir()

    def start(**more):
        run = ledger.start(PLAN | more, workspace=workspace)
        return run, {tool.name: tool for tool in run.tools()}

    return start


def allowed(run, calls):
    return {name for name, call in calls.items() if run.check(*call)}


@pytest.mark.parametrize(("attempt", "left"), NARROWER)
def test_a_refinement_leaves_what_the_model_meant(start, attempt, left):
    run, tools = start()
    assert tools["plan_refine"]({"why": "Less will do", **attempt}).startswith("The plan is refined")
    assert allowed(run, CALLS | BEYOND) == left


@pytest.mark.parametrize(("attempt", "left"), NARROWER)
def test_a_task_holds_what_the_model_meant(start, attempt, left):
    run, tools = start(task={"covers": "any"})
    assert allowed(run, CALLS) == set()
    assert tools["plan_task"]({"goal": "Do as asked", **attempt}).startswith("The task is declared")
    assert allowed(run, CALLS | BEYOND) == left


@pytest.mark.parametrize(("attempt", "gained"), WIDER)
def test_a_granted_request_makes_the_real_call_work_and_no_other(ledger, start, attempt, gained):
    run, tools = start()
    assert "Nothing is granted yet" in tools["plan_request"]({"why": "It is needed", **attempt})
    assert allowed(run, BEYOND) == set()
    ledger.approve(ledger.pending()[0].id)
    assert allowed(run, BEYOND) == gained


@pytest.mark.parametrize("name", ["plan_refine", "plan_task", "plan_request"])
@pytest.mark.parametrize(("attempt", "hint"), UNCLEAR)
def test_an_unclear_attempt_changes_nothing_and_shows_what_to_send(ledger, start, name, attempt, hint):
    _, tools = start(task={"covers": "any"})
    size = ledger._backend.store.size()
    said = tools[name]({"goal" if name == "plan_task" else "why": "It is needed", **attempt})
    assert said.startswith("Not done") and hint in said
    assert ledger._backend.store.size() == size
    if name != "plan_request" and hint.startswith('"'):
        assert not tools[name](why="It is needed", allow="{" + hint + "}").startswith("Not done")


@pytest.mark.parametrize(
    ("deny", "dropped"),
    [(["refund"], REFUNDS), ({"tools": ["refund"]}, REFUNDS), ({"paths": ["src/a.py"]}, {"edit a"})],
)
def test_a_refinement_may_say_only_what_goes(start, deny, dropped):
    run, tools = start()
    tools["plan_refine"](reason="That is done", deny=deny)
    assert allowed(run, CALLS) == CALLS.keys() - dropped


def test_a_task_that_could_not_be_taken_back_is_not_declared_by_a_slip(start):
    run, tools = start(task={"covers": "any"})
    assert "`allow` is required" in tools["plan_task"](goal="Refund order 7")
    assert "did you mean `refund`" in tools["plan_task"](goal="Refund order 7", allow=["refnud"])
    assert run.check(*CALLS["refund 10"]).code == "no_task"
    assert "does not give: call: mail" in tools["plan_task"](goal="Refund and tell", allow={"call": ["refund", "mail"]})
    assert allowed(run, CALLS | BEYOND) == REFUNDS


def test_a_request_widens_only_the_nearest_of_a_tools_rules(ledger, start):
    maps = [{"order": 7, "to": "card", "amount": 5}, {"order": 8, "to": "cash", "amount": 5}]
    run, tools = start(allow={"call": {"refund": maps}})
    tools["plan_request"](why="More is owed", allow={"refund": {"order": 7, "amount": 9}})
    ledger.approve(ledger.pending()[0].id)
    assert run.check("refund", {"order": 7, "to": "card", "amount": 9})
    assert not run.check("refund", {"order": 7, "to": "cash", "amount": 9})


def test_the_schemas_describe_what_the_tools_take(start):
    assert list(start()[1]) == ["plan_show", "plan_refine", "plan_request"]
    _, tools = start(task={"covers": "any"})
    schema = tools["plan_task"].parameters
    jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate({"goal": "Fix it", "allow": {"write": ["src/a.py"], "call": ["lookup"]}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"goal": "Fix it", "allow": {"write": 7}}, schema)


@pytest.mark.parametrize(
    ("refinement", "gone", "kept"),
    [
        ({"allow": {"call": {"lookup": "inherit"}}}, ["refund", "src/", "git push"], ["lookup"]),
        ({"allow": {"call": {"refund": {"amount": {"min": 0, "max": 9}}}}}, ["Needs approval"], ["refunds ("]),
        ({"allow": {"write": "src/api/**", "shell": "pytest"}}, ["src/db", "git push"], ["src/api/keys"]),
        ({"deny": {"call": ["refund"]}}, ["amount", "refunds ("], ["Never", "src/db", "git push"]),
        ({"goal": "The same"}, [], ["refunds (", "max: 100", "src/db", "git push"]),
    ],
)
def test_a_brief_does_not_list_what_was_dropped(start, refinement, gone, kept):
    asked = {"refund": {"amount": {"min": 51, "max": 100}}}
    run, _ = start(
        ask={"call": asked, "write": ["src/db/**", "src/api/keys/**"], "shell": "git push"},
        steps={"refunds": {"call": ["refund"], "max_calls": 3}},
    )
    run.refine(refinement)
    assert [text for text in gone + kept if text in run.brief()] == kept


@pytest.mark.parametrize("name", ["plan_refine", "plan_task", "plan_request"])
@pytest.mark.parametrize(
    "attempt",
    [
        {"call": "refund", "args": {"amount": 10}},
        {"allow": {"tools": ["refund"]}, "arguments": {"amount": 10}},
        {"allow": {"tool": "refund", "params": {"amount": 10}}},
        {"allow": [{"tool": "refund", "amount": {"max": 10}}]},
    ],
)
def test_limits_that_stand_beside_a_tool_do_not_leave_it_unlimited(ledger, start, name, attempt):
    _, tools = start(task={"covers": "any"})
    size = ledger._backend.store.size()
    said = tools[name]({"goal" if name == "plan_task" else "why": "It is needed", **attempt})
    assert said.startswith("Not done") and '{"call": {"TOOL": {"ARGUMENT": …}}}' in said
    assert ledger._backend.store.size() == size


@pytest.mark.parametrize(
    ("allow", "left"),
    [
        ({"call": ["view", "edit"], "write": ["src/a.py"]}, {"view", "edit a"}),
        ([{"write": "src/a.py"}, "edit"], {"edit a"}),
        ({"tools": ["bash"], "commands": ["git diff"]}, set()),
    ],
)
def test_a_task_that_names_a_tool_and_its_files_is_held_to_those_files(start, allow, left):
    run, tools = start(task={"covers": "any"})
    assert tools["plan_task"](goal="Do as asked", allow=allow).startswith("The task is declared")
    assert allowed(run, CALLS) == left
