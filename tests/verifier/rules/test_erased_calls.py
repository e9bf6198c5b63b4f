"""With an action's detail gone, the audit takes the ledger's word, except where no call could have earned it."""

import pytest

from planchain_schemas.scope import Step
from planchain_schemas.stamps import Charge
from planchain_verifier import audit
from support.forge import ALLOW, Key, rule, scope
from support.invalid import invalid


def audit_without(forge, *actions):
    for action in actions:
        forge.remove(action.index, "detail")
    return audit(forge.export(), forge.trust, allow_missing=True)


def fails(forge, action, code, cause=""):
    with invalid(code, action.index, cause):
        audit_without(forge, action)


def test_it_must_be_signed_by_its_agent(forge, agent):
    fails(forge, agent.act("note", signer=Key("stranger"), lie=ALLOW), "wrong_signer")


def test_it_cannot_be_allowed_after_a_revocation(forge, agent):
    agent.revoke()
    fails(forge, agent.act("note", lie=ALLOW), "wrong_verdict", "(revoked)")


def test_it_cannot_be_allowed_under_a_superseded_plan(forge, agent):
    agent.refine(scope())
    fails(forge, agent.act("note", parent=agent.first.id, lie=ALLOW), "wrong_verdict", "(superseded)")


def test_only_an_observed_run_has_observed_codes(forge, agent):
    fails(forge, agent.act("wire", lie={**ALLOW, "observed": "out_of_scope"}), "wrong_stamp", "observed")


@pytest.mark.parametrize(("tool", "step"), [("note", "unknown"), ("wire", "notes")])
def test_only_an_allowed_call_is_charged_and_only_to_its_agents_steps(forge, tool, step):
    agent = forge.start("a", scope("note", steps={"notes": Step(rules=(rule("note"),))}))
    charges = (Charge(plan=agent.first.id, step=step, calls=1),)
    fails(forge, agent.act(tool, lie={"charges": charges}), "wrong_stamp", "charges")


def test_an_honest_observed_run_passes(forge):
    steps = dict.fromkeys(("one", "two"), Step(rules=(rule("note"),)))
    agent = forge.start("a", scope("note", steps=steps), observe=True)
    agent.refine(scope())
    assert audit_without(forge, agent.act("note", parent=agent.first.id)).calls["allow"] == 1
