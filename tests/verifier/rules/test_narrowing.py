"""Every number and every rule of a child is compared with every plan that judges its author."""

import pytest

from planchain_schemas.envelope import seal
from planchain_schemas.records import Refinement
from planchain_schemas.scope import Budget, Step
from planchain_verifier.log import open_record
from planchain_verifier.rules import Details, Proof, judge
from support.forge import rule, scope


def limited(calls=5, tokens=5, looks=5, pays=5, amount=5, fee=0):
    pay = Step(rules=(rule("pay"),), max_calls=pays, max_total={"amount": amount, "fee": fee})
    steps = {"look": Step(rules=(rule("look"),), max_calls=looks), "pay": pay}
    return scope("pay", steps=steps, budget=Budget(calls=calls, tokens=tokens))


@pytest.mark.parametrize("number", ["calls", "tokens", "looks", "pays", "amount", "fee"])
def test_no_number_of_a_plan_above_can_be_raised(forge, number):
    agent = forge.start("a", limited())
    assert agent.refine(scope("pay")).stamp.code == "ok"
    assert agent.refine(limited(**{number: 6})).stamp.code == "widens"
    assert agent.refine(limited(**{number: 0})).stamp.code == "ok"


def test_a_delegate_has_fewer_levels_than_its_parent(agent):
    assert agent.delegate("same", scope("note", delegate=2)).first.stamp.code == "widens"
    assert agent.delegate("fewer", scope("note", delegate=1)).first.stamp.code == "ok"


def test_a_plan_that_asks_about_everything_does_not_hide_a_narrower_one_above(agent):
    agent.refine(scope("note", otherwise="ask"))
    assert agent.refine(scope("wire")).stamp.code == "widens"


def test_a_plan_that_asks_about_everything_has_everything_in_scope(forge):
    agent = forge.start("a", scope("note", otherwise="ask"))
    assert [agent.refine(scope("wire")).stamp.code, agent.act("wire").stamp.code] == ["ok", "needs_approval"]


def test_a_proof_made_before_another_plan_came_to_judge_is_made_again(forge, agent):
    helper = agent.delegate("helper", scope("note"))
    state = forge.states["a"]
    proof = Proof(state.agent(helper.name).judges, None)
    agent.refine(scope(delegate=1))
    record = Refinement(
        kind="refinement", version=1, nonce=forge.salt(), agent=helper.name, parent=helper.head, scope=scope("{note}")
    )
    signed = open_record(seal(record.to_bytes(), helper.key).data)
    assert judge(state, signed, Details(), clock=forge.clock, index=3, proof=proof).stamp.code == "widens"
