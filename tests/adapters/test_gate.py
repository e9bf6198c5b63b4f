"""What the gate promises every runtime, beyond the scenarios of the conformance suite."""

import pytest

from planchain import PlanchainError
from planchain._runtimes.gate import Gate
from planchain.adapters._unjudged import check_hosted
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


@pytest.mark.parametrize("typed", ["reveiwer", "reviewer_agent", "clerk"])
def test_an_unlisted_sub_agent_is_refused_and_told_the_way_out(stage, typed):
    call = Gate(stage.run, "test", delegates={typed: NARROW}).delegate("reviewer").ask("refund", {"amount": 1})
    assert not call and 'add "reviewer", or "*"' in call.message
    assert stage.records("delegation") == []


@pytest.mark.parametrize(
    ("delegates", "narrowed"),
    [
        ({}, False),
        ({"*": NARROW}, True),
        ({"clerk": NARROW, "*": "inherit"}, False),
        ({"reviewer": "inherit", "*": NARROW}, False),
        ({"reviewer": NARROW, "*": "inherit"}, True),
    ],
)
def test_a_sub_agent_gets_its_own_plan_or_else_the_default(stage, delegates, narrowed):
    gate = Gate(stage.run, "test", delegates=delegates)
    reviewer = gate.delegate("reviewer")
    assert reviewer.check("refund", {"amount": 10})
    assert bool(reviewer.check("refund", {"amount": 11})) == (not narrowed) == (not gate.planned("reviewer"))


def test_a_missing_plan_is_not_the_parents_scope(stage):
    with pytest.raises(PlanchainError, match='a plan or "inherit"'):
        Gate(stage.run, "test", delegates={"clerk": None})


@pytest.mark.parametrize(
    "limits",
    [
        {"deny": {"call": {"web_search": {"query": "secret"}}}},
        {"steps": {"few": {"call": ["web_*"], "max_calls": 3}}},
        {"allow": {"call": {"web_search": {"query": {"equals": "news", "optional": True}}}}},
    ],
)
def test_a_limit_on_a_hosted_tool_is_refused_since_it_cannot_hold(make_stage, limits):
    run = make_stage({"goal": "Search", "allow": {"call": ["web_search"]}} | limits).run
    with pytest.raises(PlanchainError, match="limits on it cannot hold"):
        check_hosted(Gate(run, "test"), ["web_search"])


@pytest.mark.parametrize(
    ("shown", "pauses"),
    [({"amount": "80"}, True), ({}, True), ({"sum": 80}, True), ({"amount": 60}, False), ({"sum": 60}, False)],
)
def test_a_yes_counts_only_for_what_was_shown(stage, shown, pauses):
    gate = Gate(stage.run, "test")
    assert gate.ask("refund", EIGHTY, call_id="1", shown=shown).waits == pauses
    assert bool(gate.resume("refund", EIGHTY, call_id="1", via="the test", shown=shown)) == pauses
