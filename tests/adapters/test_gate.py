"""What the gate promises every runtime, beyond the scenarios of the conformance suite."""

import pytest

from planchain._runtimes.gate import Gate
from support.stage import NARROW

EIGHTY = {"amount": 80}


@pytest.mark.parametrize("call_id", ["call__thought__" + "x" * 5000, "\ud800"], ids=["long", "not Unicode"])
def test_a_pause_is_found_again_whatever_its_call_id(stage, call_id):
    gate = Gate(stage.run, "test")
    assert gate.ask("refund", EIGHTY, call_id=call_id).waits
    assert not gate.resume("refund", EIGHTY, call_id="another", via="the test")
    assert gate.resume("refund", EIGHTY, call_id=call_id, via="the test")


def test_a_plan_tool_reports_any_failure_to_the_model(stage, monkeypatch):
    monkeypatch.setattr("planchain._api.run.Run.brief", lambda run: 1 / 0)
    assert Gate(stage.run, "test").use_plan_tool("plan_show", {}).startswith("Not done")


@pytest.mark.parametrize("typed", ["Code-Reviewer", "code-reviewer", "code_reviewer", "Code Reviewer"])
def test_a_sub_agent_gets_its_plan_however_its_name_was_typed(stage, typed):
    reviewer = Gate(stage.run, "test", delegates={typed: NARROW}).delegate("a1", role="Code-Reviewer")
    assert reviewer.check("refund", {"amount": 10}) and not reviewer.check("refund", {"amount": 11})


def test_an_exact_name_comes_before_another_spelling(stage):
    gate = Gate(stage.run, "test", delegates={"Clerk": {}, "clerk": NARROW})
    assert not gate.delegate("clerk").check("refund", {"amount": 11})


def test_a_misspelt_name_is_pointed_out(stage):
    gate = Gate(stage.run, "test", delegates={"reveiwer": NARROW})
    with pytest.warns(UserWarning, match="'reviewer' has its parent's whole scope.*'reveiwer'") as caught:
        gate.delegate("reviewer"), gate.delegate("reviewer"), gate.delegate("clerk")
    assert len(caught) == 1
