"""What the gate promises every runtime, beyond the scenarios of the conformance suite."""

import pytest

from planchain._gate import Gate

EIGHTY = {"amount": 80}


@pytest.mark.parametrize("call_id", ["call__thought__" + "x" * 5000, "\ud800"], ids=["long", "not Unicode"])
def test_a_pause_is_found_again_whatever_its_call_id(stage, call_id):
    gate = Gate(stage.run, "test")
    assert gate.ask("refund", EIGHTY, call_id=call_id).waits
    assert not gate.resume("refund", EIGHTY, call_id="another", via="the test")
    assert gate.resume("refund", EIGHTY, call_id=call_id, via="the test")


def test_a_plan_tool_reports_any_failure_to_the_model(stage, monkeypatch):
    monkeypatch.setattr("planchain._core.run.Run.brief", lambda run: 1 / 0)
    assert Gate(stage.run, "test").use_plan_tool("plan_show", {}).startswith("Not done")
