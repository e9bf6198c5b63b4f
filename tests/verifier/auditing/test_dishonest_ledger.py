"""The ledger holds the real log key, and signs a well-formed log of whatever it likes."""

import pytest

from planchain_schemas.scope import Argument, Budget, Contract, Grant
from support.audits import audit
from support.forge import ALLOW, OWNER, Forge, Key, refunds, rule, scope, trusting
from support.invalid import invalid


@pytest.fixture
def forge():
    return Forge()


@pytest.fixture
def agent(forge):
    return forge.start("a", refunds())


def fails(forge, code, cause="", index=None):
    with invalid(code, len(forge.entries) - 1 if index is None else index, cause):
        audit(forge.export(), forge.trust)


def test_an_untrusted_owner(forge):
    forge.start("a", scope("wire"), signer=Key("stranger"), lie=ALLOW)
    fails(forge, "untrusted_owner", Key("stranger").key_id)


def test_a_plan_taken_from_another_log(forge):
    forge.start("a", scope("wire"), log="example.org/staging", lie=ALLOW)
    fails(forge, "wrong_log")


def test_a_second_run_with_the_same_id(forge, agent):
    forge.start("a", scope("wire"), lie=ALLOW)
    fails(forge, "name_taken")


def test_an_action_signed_by_another_key(forge, agent):
    agent.act("note", signer=forge.log_key, lie=ALLOW)
    fails(forge, "wrong_signer")


def test_an_agent_that_approves_its_own_call(forge, agent):
    agent.approve(agent.act("email"), signer=agent.key, lie=ALLOW)
    fails(forge, "wrong_signer")


def test_an_agent_that_grants_its_own_request(forge, agent):
    grant = Grant(allow=(rule("wire"),))
    agent.reanchor(agent.request(grant), grant, signer=agent.key, lie=ALLOW)
    fails(forge, "wrong_signer")


def test_another_owner_has_no_say_in_a_run():
    forge = Forge(trusting(f"owner {Key('other').key_id}"))
    forge.start("a", scope("note")).revoke(signer=Key("other"), lie=ALLOW)
    fails(forge, "wrong_signer")


def test_a_parent_that_never_was(forge, agent):
    agent.act("note", parent=bytes(32), lie=ALLOW)
    fails(forge, "missing_parent")


def test_a_parent_that_was_cut_out(forge, agent):
    agent.refine(scope("note"))
    agent.act("note")
    forge.rewrite([forge.entries[0], forge.entries[2]])
    fails(forge, "missing_parent")


def test_an_outcome_whose_action_is_of_another_run(forge, agent):
    forge.start("b", refunds()).finish(agent.act("note"), lie=ALLOW)
    fails(forge, "missing_parent")


def test_an_accepted_widening(forge, agent):
    agent.refine(scope("note", "wire"), lie=ALLOW)
    fails(forge, "wrong_verdict", "it widens a plan above it, for example to {'call': 'wire'")


def test_an_accepted_delegation_that_widens(forge, agent):
    agent.delegate("helper", scope("wire"), lie=ALLOW)
    fails(forge, "wrong_verdict", "(widens)")


def test_an_action_under_a_superseded_record(forge, agent):
    agent.refine(scope("note"))
    agent.act("note", parent=agent.first.id, lie=ALLOW)
    fails(forge, "wrong_verdict", "(superseded)")


def test_an_action_under_a_revoked_record(forge, agent):
    helper = agent.delegate("helper", scope("note"))
    agent.revoke()
    helper.act("note", lie=ALLOW)
    fails(forge, "wrong_verdict", "(revoked)")


def test_an_action_after_the_plans_time(forge):
    agent = forge.start("a", scope("note", expires=forge.clock + 1000))
    forge.clock += 1000
    agent.act("note", lie=ALLOW)
    fails(forge, "wrong_verdict", "(expired)")


@pytest.mark.parametrize(
    ("tool", "code"), [("wire", "out_of_scope"), ("email", "needs_approval"), ("refund", "out_of_order")]
)
def test_a_wrong_allow(forge, agent, tool, code):
    agent.act(tool, {"order": 1, "amount": 1}, lie=ALLOW)
    fails(forge, "wrong_verdict", f"({code})")


@pytest.mark.parametrize("code", ["denied", "unprovable"])
def test_a_wrong_refusal(forge, agent, code):
    agent.act("note", lie={"verdict": "deny", "code": code})
    fails(forge, "wrong_verdict", "the rules give allow")


def test_unprovable_cannot_come_with_an_allow(forge, agent):
    agent.refine(scope("wire"), lie={"verdict": "allow", "code": "unprovable"})
    fails(forge, "wrong_verdict")


def test_a_call_that_is_not_charged(forge, agent):
    agent.finish(agent.act("lookup"))
    agent.act("refund", {"order": 1, "amount": 100}, lie={"charges": ()})
    fails(forge, "wrong_stamp", "charges")


def test_a_second_call_for_one_order(forge, agent):
    agent.finish(agent.act("lookup"))
    first = agent.act("refund", {"order": 1, "amount": 1})
    agent.act("refund", {"order": 1, "amount": 1}, lie=ALLOW | {"charges": first.stamp.charges})
    fails(forge, "wrong_verdict", "(over_limit)")


def test_an_approval_used_twice(forge, agent):
    agent.approve(agent.act("email"))
    first = agent.act("email").stamp
    agent.act("email", lie=ALLOW | {"question": first.question})
    fails(forge, "wrong_verdict", "(needs_approval)")


def test_one_record_logged_twice(forge, agent):
    agent.act("note")
    forge.rewrite([*forge.entries, forge.entries[1]])
    fails(forge, "repeated")


def test_time_that_runs_backwards(forge, agent):
    agent.act("note", lie={"time": forge.clock - 1})
    fails(forge, "wrong_stamp", "time")


def test_effects_left_out_to_dodge_a_contract(forge):
    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read"),))}
    forge.start("a", scope("cat"), contracts=contracts).act("cat", {"path": "/etc/passwd"}, lie=ALLOW)
    fails(forge, "missing_detail", "no effects")


@pytest.mark.parametrize("key", [None, b"short"])
def test_a_run_without_a_proper_key(forge, agent, key):
    other = Forge()
    other.submit(agent.first.envelope, reading=key)
    fails(other, "wrong_stamp", "key")


def test_hiding_a_detail_does_not_hide_a_spent_budget(forge):
    agent = forge.start("a", scope("note", budget=Budget(calls=1)))
    agent.act("note")
    agent.act("note", lie=ALLOW)
    agent.erase()
    fails(forge, "wrong_verdict", "(over_limit)", index=2)


@pytest.mark.parametrize(("stolen", "code"), [(OWNER, "untrusted_owner"), (Key("b"), "distrusted_key")])
def test_a_stolen_key_counts_only_before_the_entry_named(forge, agent, stolen, code):
    forge.start("b", refunds()).act("note")
    first_use = 1 if stolen is OWNER else 2
    assert audit(forge.export(), trusting(f"distrust {stolen.key_id} from {first_use + 1}")).entries == 3
    with invalid(code, first_use):
        audit(forge.export(), trusting(f"distrust {stolen.key_id} from {first_use}"))
