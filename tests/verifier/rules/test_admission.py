"""Records that have no place in a log. The forge judges each as a ledger would, and as the audit does again."""

import pytest

from planchain_schemas.records import Action, Erasure, Revocation
from planchain_schemas.scope import Grant, PathRule, Step, StepRef
from support.forge import OWNER, Forge, Key, rule, scope, trusting
from support.invalid import invalid

WIRE = Grant(allow=(rule("wire"),))
APPROVER = Key("approver")
EXCEPTED = (PathRule(kind="read", glob="**"), PathRule(kind="read", glob="secrets/**", exception=True))


@pytest.mark.parametrize(
    "fields", [{"holder": OWNER.key_id}, {"holder": APPROVER.key_id, "approvers": (APPROVER.key_id,)}]
)
def test_an_agent_cannot_hold_a_key_that_approves(forge, fields):
    with invalid("malformed", cause="approve its own calls"):
        forge.start("a", scope("note"), **fields)


@pytest.mark.parametrize("approvers", [(), (APPROVER.key_id,), (APPROVER.key_id, APPROVER.key_id)])
def test_a_quorum_needs_as_many_different_approvers(forge, approvers):
    with invalid("malformed", cause="quorum"):
        forge.start("a", scope("note"), approvers=approvers, quorum=2)


def test_a_root_with_a_pattern_that_cannot_be_compiled(forge):
    with invalid("malformed", cause="with no `}`"):
        forge.start("a", scope("{note"))
    with invalid("malformed", cause="with no `}`"):
        forge.start("a", scope("note"), protected=(rule("{wire"),))


def test_a_request_with_a_pattern_that_cannot_be_compiled(agent):
    with invalid("malformed", cause="with no `}`"):
        agent.request(Grant(allow=(rule("{wire"),)))


def test_no_allow_can_hold_an_exception(forge, agent):
    with invalid("malformed", cause="exception"):
        forge.start("b", scope(*EXCEPTED))
    with invalid("malformed", cause="exception"):
        agent.reanchor(agent.act("wire"), Grant(allow=EXCEPTED))


def test_a_step_can_name_only_a_step_of_a_plan_that_judges_the_agent(forge, agent):
    def after(**ref):
        return scope("note", steps={"last": Step(rules=(rule("note"),), after=(StepRef(**ref),))})

    helper = agent.delegate("helper", scope("note", steps={"first": Step(rules=(rule("note"),))}))
    with invalid("malformed", cause="does not judge this agent"):
        agent.refine(after(name="first", plan=helper.first.id))
    with invalid("malformed", cause="does not judge this agent"):
        forge.start("b", after(name="first", plan=agent.first.id))
    for plan in (None, agent.first.id):
        with invalid("malformed", cause="no step 'first'"):
            agent.refine(after(name="first", plan=plan))


def test_only_a_waiting_call_of_that_agent_can_be_approved(agent):
    helper = agent.delegate("helper", scope(ask=(rule("email"),)))
    unknown = agent.first._replace(id=bytes(32))
    for action in (agent.act("note"), agent.act("wire"), helper.act("email"), unknown):
        with invalid("missing_parent"):
            agent.approve(action)


def test_only_the_owner_rejects_a_request_and_no_approval_grants_it(forge):
    agent = forge.start("a", scope("note"), approvers=(APPROVER.key_id,))
    request = agent.request(WIRE)
    for signer, approved in [(OWNER, True), (APPROVER, True), (APPROVER, False), (agent.key, False)]:
        with invalid("wrong_signer"):
            agent.approve(request, approved, signer)
    assert agent.approve(request, False).stamp.code == "ok"


def test_an_owner_who_named_approvers_can_still_reject(forge):
    agent = forge.start("a", scope(ask=(rule("email"),)), approvers=(APPROVER.key_id,))
    agent.approve(agent.act("email"), False)
    assert agent.act("email").stamp.code == "rejected"


def test_a_stranger_is_not_the_owner_of_a_run_whose_owner_is_no_longer_listed(forge, agent):
    denied = agent.act("wire")
    forge.trust.owners.clear()
    with invalid("wrong_signer"):
        agent.reanchor(denied, WIRE, signer=Key("stranger"))


def test_a_run_that_shares_no_memory_clears_none(agent):
    """An audit in parts would not carry the clearing to the runs that read the item."""
    with invalid("malformed", cause="stores or loads"):
        agent.clear(bytes(32))


def test_a_distrusted_owner_starts_no_run():
    with invalid("untrusted_owner"):
        Forge(trusting(f"distrust {OWNER.key_id} from 0")).start("a", scope("note"))


def test_only_a_holder_above_can_revoke(agent):
    helper, sibling = agent.delegate("helper", scope("note", delegate=1)), agent.delegate("sibling", scope("note"))
    below = helper.delegate("below", scope("note"))
    for signer in (sibling.key, helper.key, below.key, Key("stranger")):
        with invalid("wrong_signer"):
            helper.revoke(signer)
    assert below.revoke(agent.key).stamp.code == "ok"


def test_a_revocation_and_an_erasure_name_the_record_that_began_the_agent(forge, agent):
    later = agent.refine(scope("note"))
    with invalid("missing_parent"):
        forge.write(Revocation, "a", OWNER, parent=later.id)
    with invalid("missing_parent"):
        forge.write(Erasure, "a", OWNER, parent=later.id, before=1)


def test_an_erasure_cannot_cover_entries_to_come(forge, agent):
    with invalid("malformed", cause="already has"):
        forge.write(Erasure, "a", OWNER, parent=agent.first.id, before=2)


def test_a_delegates_end_does_not_let_the_runs_key_be_erased(forge, agent):
    agent.delegate("helper", scope("note")).close()
    with invalid("malformed", cause="must name a run"):
        forge.write(Erasure, "a/helper", OWNER, parent=agent.first.id, before=1, key=True)


def test_only_the_caller_reports_an_outcome(agent):
    helper = agent.delegate("helper", scope("note"))
    action = agent.act("note")
    with invalid("wrong_signer"):
        agent.finish(action, signer=helper.key)
    with invalid("missing_parent"):
        helper.finish(action)


def test_only_an_allowed_call_has_an_outcome(agent):
    for parent in (agent.act("wire"), agent.act("email"), agent.first):
        with invalid("missing_parent"):
            agent.finish(parent)


def test_a_reanchoring_answers_a_request_or_a_call_that_did_not_run(agent):
    helper = agent.delegate("helper", scope("note"))
    unknown = agent.first._replace(id=bytes(32))
    for answered in (unknown, agent.act("note"), agent.spend(tokens=1), agent.first, helper.request(WIRE)):
        with invalid("missing_parent"):
            agent.reanchor(answered, WIRE)


def test_a_reanchoring_follows_the_plan_under_which_it_was_requested(agent):
    request, denied = agent.request(WIRE), agent.act("wire")
    agent.refine(scope("note"))
    with invalid("missing_parent"):
        agent.reanchor(request, WIRE)
    with invalid("missing_parent"):
        agent.reanchor(denied, WIRE, parent=bytes(32))


def test_an_action_must_hold_a_call(forge, agent):
    with invalid("missing_detail", cause="no call"):
        forge.write(Action, "a", agent.key, parent=agent.head, why="Nothing in particular")
    with invalid("missing_detail", cause="no call"):
        forge.write(Action, "a", agent.key, parent=agent.head, detail=bytes(32))


def test_a_detail_or_a_reading_past_the_limit(agent, monkeypatch):
    monkeypatch.setattr("planchain_verifier.rules._judge.MAX_DETAIL_BYTES", 500)
    with invalid("too_large"):
        agent.act("note", why="x" * 500)
    with invalid("too_large"):
        agent.act("note", reading=bytes(501))
