"""The server's rounds of input, and the plan's questions."""

import pytest

from planchain._runtimes.mcp import outcomes
from planchain._runtimes.mcp.connection import Outgoing
from runtimes.mcp.wire import DONE, META, MODERN, NEEDS_INPUT, YES, Wire, refusal, state_of


def test_rounds_of_input_are_one_action_with_one_outcome(wire):
    wire = wire(budget={"calls": 1})
    outgoing = wire.refund(50)
    for _ in range(2):
        state = wire.serve(outgoing, NEEDS_INPUT)["result"]["requestState"]
        outgoing = wire.refund(50, requestState=state, inputResponses={"why": YES})
        assert outgoing.to_server["params"]["requestState"] == "the server's"
        assert outgoing.to_server["params"]["inputResponses"] == {"why": YES}
    assert wire.stage.outcomes() == []
    wire.serve(outgoing, DONE)
    assert (len(wire.stage.rows("action")), wire.stage.outcomes()) == (1, [True])
    assert "Not run" in refusal(wire.refund(50, requestState=state))


def test_a_round_with_other_arguments_is_a_new_call(wire):
    wire = wire()
    state = wire.serve(wire.refund(5), NEEDS_INPUT)["result"]["requestState"]
    assert "Not run" in refusal(wire.refund(500, requestState=state))
    assert wire.stage.outcomes() == [None]
    params = wire.refund(5, requestState="the server's", inputResponses={}).to_server["params"]
    assert params.keys() == {"name", "arguments", "_meta"}


def test_a_revocation_stops_a_call_between_rounds(wire):
    wire = wire()
    state = wire.serve(wire.refund(5), NEEDS_INPUT)["result"]["requestState"]
    wire.stage.ledger.revoke("shop")
    assert "revoked" in refusal(wire.refund(5, requestState=state))


def test_a_round_that_nobody_returns_to_ends_unknown(wire, monkeypatch):
    wire = wire()
    monkeypatch.setattr(outcomes, "MAX_OPEN", 1)
    wire.serve(wire.refund(1), NEEDS_INPUT)
    wire.serve(wire.refund(2), NEEDS_INPUT)
    assert wire.stage.outcomes() == [None]
    wire.gateway.close()
    monkeypatch.setattr(wire.gateway._pauses, "_seconds", -1)
    wire.serve(wire.refund(3), NEEDS_INPUT)
    assert wire.stage.outcomes() == [None] * 3


def test_our_question_and_then_the_servers_use_one_approval(wire):
    wire = wire()
    asked = wire.refund(80)
    assert '{"amount": 80}' in asked.to_client[0]["result"]["inputRequests"]["planchain"]["params"]["message"]
    outgoing = wire.refund(80, requestState=state_of(asked), inputResponses={"planchain": YES})
    assert outgoing.to_server["params"].keys() == {"name", "arguments", "_meta"}
    state = wire.serve(outgoing, NEEDS_INPUT)["result"]["requestState"]
    wire.serve(wire.refund(80, requestState=state), DONE)
    assert (len(wire.stage.rows("action", "allow")), wire.stage.outcomes()) == (1, [True])
    assert state_of(wire.refund(80, requestState=state_of(asked), inputResponses={"planchain": YES}))


@pytest.mark.parametrize(
    ("amount", "state", "answer"),
    [
        (90, None, YES),
        (80, "planchain-guessed", YES),
        (80, None, {"action": "accept", "content": {}}),
        (80, None, {"action": "accept", "content": {"approve": "true"}}),
        (80, None, {"action": "cancel", "content": {"approve": True}}),
    ],
)
def test_only_a_plain_yes_to_this_very_question_approves(wire, amount, state, answer):
    wire = wire()
    given = state_of(wire.refund(80))
    assert refusal(wire.refund(amount, requestState=state or given, inputResponses={"planchain": answer}))
    assert wire.stage.rows("approval") == []


def test_no_form_is_shown_where_it_cannot_be_or_is_not_wanted(staged):
    stage = staged()
    only_urls = MODERN | {f"{META}clientCapabilities": {"elicitation": {"url": {}}}}
    assert "planchain approve" in refusal(Wire(stage).refund(80, _meta=only_urls))
    assert "planchain approve" in refusal(Wire(stage, elicit=False).refund(80))


def test_a_yes_after_the_call_was_cancelled_runs_nothing(wire):
    wire = wire()
    wire.request("initialize", capabilities={"elicitation": {}})
    question = wire.refund(80, _meta={}).question
    wire.send({"method": "notifications/cancelled", "params": {"requestId": 2}})
    assert wire.send({"id": question, "result": YES}) == Outgoing()
    assert wire.stage.rows("approval") == []
