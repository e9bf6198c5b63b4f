"""Sources behind the gateway, and what it says of the user whom it cannot hear."""

import pytest

from runtimes.mcp.test_command import call, piped
from runtimes.mcp.wire import refusal

TO_USER = {"refund": {"amount": {"from": "user"}}}


def texts(*items):
    return [{"type": "text", "text": text} for text in items]


@pytest.mark.parametrize(
    ("path", "result"),
    [
        ("$.owed", {"content": texts('{"owed": 7}')}),
        ("$.owed", {"content": texts("9 is not owed"), "structuredContent": {"owed": 7}}),
        ("$[*].owed", {"content": texts('{"owed": 7}', '{"owed": 8}')}),
        ("$[*].owed", {"content": texts('{"owed": 7}'), "structuredContent": {"result": [{"owed": 7}]}}),
        ("$.result", {"content": texts('{"result": 7}'), "structuredContent": {"result": 7}}),
    ],
)
def test_a_source_reads_what_the_tool_returned(wire, path, result):
    allow = {"call": {"debts": "any", "refund": {"amount": {"from": "debts"}}}}
    wire = wire(sources={"debts": {"debts": path}}, allow=allow)
    wire.serve(wire.call("debts", {}), result)
    assert wire.refund(7).to_server
    assert "Not run" in refusal(wire.refund(9))


@pytest.mark.parametrize(
    ("plan", "status", "said"),
    [
        ({"task": {"covers": "any"}}, 2, "remove `task`"),
        ({"allow": {"call": TO_USER}, "ask": {}}, 2, "allows nothing else"),
        ({"allow": {"call": TO_USER | {"lookup": "any"}}}, 0, "in the rules for refund"),
    ],
)
def test_what_needs_the_users_words_is_named_at_the_start(staged, plan, status, said):
    done, _ = piped(staged(**plan), [])
    assert done.returncode == status and said in " ".join(done.stderr.split())


def test_a_joined_run_can_have_tasks(staged):
    stage = staged(task={"covers": "any"})
    lines = [call(1, "plan_task", goal="Refund 5", allow=["refund"]), call(2, "refund", amount=5)]
    for line in lines:
        done, _ = piped(stage, [line], "--run", stage.run.id)
    assert "hears no user" in done.stderr and stage.ran() == [5]
