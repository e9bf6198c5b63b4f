"""Refinements, delegations, requests and re-anchorings that the rules refuse, and what accepted ones change."""

import pytest

from planchain_schemas.scope import Budget, Grant, Limits, Step
from planchain_schemas.values import normalise
from planchain_verifier.rules._cells import delegate_key
from support.forge import NOW, Key, rule, scope
from support.invalid import invalid

WIRE = Grant(allow=(rule("wire"),))
START = NOW * 1000


def links(agent, denied, **fields):
    """The code of one record of each kind that adds to a lineage."""
    return [
        agent.delegate("late", scope("note"), **fields).first.stamp.code,
        agent.request(WIRE, **fields).stamp.code,
        agent.reanchor(denied, WIRE, **fields).stamp.code,
        agent.refine(scope("note"), **fields).stamp.code,
    ]


def test_nothing_branches_from_a_superseded_plan(agent):
    denied = agent.act("wire")
    agent.refine(scope("note", delegate=1))
    assert links(agent, denied, parent=agent.first.id) == ["superseded"] * 4


def test_a_full_lineage_takes_no_more_records_and_reanchorings_count(agent, monkeypatch):
    monkeypatch.setattr("planchain_verifier.rules._judge.MAX_LINEAGE", 3)
    denied = agent.act("wire")
    assert agent.refine(scope("note", delegate=1)).stamp.code == "ok"
    assert agent.reanchor(denied, Grant(allow=(rule("look"),))).stamp.code == "ok"
    assert links(agent, denied) == ["too_large"] * 4


def test_a_revoked_agent_gets_no_grant_and_no_approval(agent):
    request, question = agent.request(WIRE), agent.act("email")
    agent.revoke()
    assert [agent.reanchor(request, WIRE).stamp.code, agent.approve(question).stamp.code] == ["revoked"] * 2
    assert agent.approve(question, False).stamp.code == "ok"


@pytest.mark.parametrize(("expires", "code"), [(None, "expired"), (START + 20, "expired"), (START + 21, "ok")])
def test_only_a_grant_of_time_that_is_still_to_come_revives_an_expired_agent(forge, expires, code):
    agent = forge.start("a", scope("note", expires=START + 10))
    request = agent.request(grant := Grant(allow=(rule("wire"),), expires=expires))
    forge.clock += 20
    assert [agent.reanchor(request, grant).stamp.code, agent.act("note").stamp.code] == [code, code]


def test_the_earliest_deadline_of_the_lineage_holds(forge):
    agent = forge.start("a", scope("note", expires=START + 20))
    agent.refine(scope("note", expires=START + 10))
    forge.clock += 10
    assert agent.act("note").stamp.code == "expired"


def test_the_fewest_levels_of_the_lineage_hold(agent):
    agent.refine(scope("note", delegate=0))
    assert agent.delegate("helper", scope("note")).first.stamp.code == "too_deep"


def test_a_refinement_takes_levels_from_existing_delegates(agent):
    helper = agent.delegate("helper", scope("note", delegate=1))
    agent.refine(scope("note", delegate=1))
    assert helper.delegate("below", scope("note")).first.stamp.code == "too_deep"


def test_a_delegate_cannot_have_a_key_that_approves(forge):
    approver = Key("a/helper").key_id
    agent = forge.start("a", scope("note", delegate=1), approvers=(approver,))
    assert agent.delegate("helper", scope("note")).first.stamp.code == "name_taken"


def test_every_delegate_that_is_kept_is_spared_and_no_other(agent):
    helpers = [agent.delegate(name, scope("note")) for name in ("one", "two", "one-more")]
    agent.refine(scope(), keep=("one", "two"))
    assert [helper.act("note").stamp.code for helper in helpers] == ["ok", "ok", "out_of_scope"]


def test_a_grant_raises_only_the_numbers_that_it_names(forge):
    steps = {"pay": Step(rules=(rule("pay"),), max_calls=5, max_total={"amount": 0, "fee": 0})}
    agent = forge.start("a", scope("pay", steps=steps, budget=Budget(calls=0, tokens=10)))
    grant = Grant(budget=Budget(calls=9), steps={"pay": Limits(max_total={"amount": 5})})
    agent.reanchor(agent.request(grant), grant)
    assert agent.act("pay", {"amount": 1, "fee": 1}).stamp.code == "over_limit"
    assert agent.act("pay", {"amount": 6, "fee": 0}).stamp.code == "over_limit"
    assert agent.act("pay", {"amount": 1, "fee": 0}).stamp.code == "ok"
    agent.spend(tokens=10)
    assert agent.act("pay", {"amount": 1, "fee": 0}).stamp.code == "over_limit"


def test_spending_too_large_to_add_up_is_refused(agent):
    assert agent.spend(usd=normalise(1e300)).stamp.code == "too_large"


def test_a_revocation_ends_every_delegate(agent):
    helpers = [agent.delegate(name, scope("note")) for name in ("one", "two", "three")]
    agent.revoke()
    assert [helper.act("note").stamp.code for helper in helpers] == ["revoked"] * 3


def test_a_revocation_does_not_pass_over_a_delegate_that_a_store_has_lost(forge, agent):
    agent.delegate("helper", scope("note"))
    del forge.states["a"].cells[delegate_key("a", 0)]
    with invalid("missing_parent", cause="missing from the state"):
        agent.revoke()


def test_a_grant_raises_every_number_that_it_names_and_sets_none(forge):
    steps = dict.fromkeys(("one", "two"), Step(rules=(rule("pay"),), max_total={"amount": 0, "fee": 0}))
    agent = forge.start("a", scope("pay", steps=steps))
    limits = dict.fromkeys(steps, Limits(max_calls=0, max_total={"amount": 1, "fee": 1}))
    grant = Grant(steps=limits, budget=Budget(calls=0), expires=START)
    agent.reanchor(agent.request(grant), grant)
    assert [agent.act("pay", {"amount": 1, "fee": 1}).stamp.code for _ in range(2)] == ["ok", "over_limit"]


def test_a_request_that_was_refused_cannot_be_granted(agent):
    agent.refine(scope("note"))
    refused = agent.request(WIRE, parent=agent.first.id)
    with invalid("missing_parent", cause="names no earlier record"):
        agent.reanchor(refused, WIRE, parent=agent.first.id)


def test_a_clock_may_lag_by_a_minute_and_no_more(forge, agent):
    forge.clock -= 60_000
    assert agent.act("note").stamp.code == "ok"
    forge.clock -= 1
    assert agent.act("note").stamp.code == "expired"
