import pytest

from planchain_schemas.scope import Argument, Contract, Grant, PathRule
from planchain_verifier import check_chain
from support.forge import ALLOW, NOW, OWNER, Forge, Key, refunds, rule, scope, trusting
from support.invalid import invalid

ALWAYS_UNKNOWN = ["revocations", "refinements", "caller"]


@pytest.fixture
def agent():
    return Forge().start("a", scope(rule("refund", amount={"max": 100}), "note", delegate=1, expires=(NOW + 60) * 1000))


def check(agent, tool, args=None, now=NOW):
    return check_chain(agent.chain, (tool, args), trusting(), now)


def test_every_link_judges_the_last_delegates_call(agent):
    agent.refine(scope(rule("refund", amount={"max": 50}), "note", delegate=1))
    helper = agent.delegate("helper", scope(rule("refund", amount={"max": 20})))
    allowed = check(helper, "refund", {"amount": 20})
    assert allowed
    assert (allowed.agent, allowed.holder, list(allowed.unknown)) == ("a/helper", helper.key.key_id, ALWAYS_UNKNOWN)
    for refused in (check(helper, "refund", {"amount": 21}), check(helper, "note")):
        assert not refused
        assert (refused.verdict, refused.code) == ("deny", "out_of_scope")


def test_it_cannot_know_of_a_revocation_and_says_so(agent):
    agent.revoke()
    result = check(agent, "note")
    assert result
    assert "revoked" in result.unknown["revocations"]


def test_it_names_the_history_that_this_plan_depends_on():
    agent = Forge().start("a", refunds())
    assert list(check(agent, "lookup").unknown) == [*ALWAYS_UNKNOWN, "budgets", "steps"]
    assert check(agent, "refund", {"order": 1, "amount": 1}).code == "out_of_order"
    asked = check(agent, "email")
    assert not asked
    assert "approvals" in asked.unknown


def test_expiry_and_a_grant_that_extends_it(agent):
    assert check(agent, "note", now=NOW + 60).code == "expired"
    grant = Grant(allow=(rule("wire"),), expires=(NOW + 600) * 1000)
    agent.reanchor(agent.request(grant), grant)
    assert check(agent, "wire", now=NOW + 60)


def test_calls_whose_effects_need_a_ledger_are_refused():
    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read"),)), "todo": Contract(harmless=True)}
    plan = scope("cat", PathRule(kind="read", glob="**"), rule("open", file={"path": "docs/**"}))
    agent = Forge().start("a", plan, contracts=contracts)
    for result in (check(agent, "cat", {"path": "a"}), check(agent, "open", {"file": "docs/a"})):
        assert (result.code, "effects" in result.unknown) == ("unreadable", True)
    assert check(agent, "todo")


def test_arguments_that_cannot_be_read_are_refused(agent):
    assert check(agent, "note", {"text": object()}).code == "unreadable"


def test_a_link_that_widens(agent):
    with invalid("widens", 1):
        check(agent.delegate("helper", scope("wire")), "note")


def test_a_link_by_the_wrong_key(agent):
    with invalid("wrong_signer", 1):
        check(agent.delegate("helper", scope("note"), signer=Key("stranger"), lie=ALLOW), "note")


def test_a_chain_must_be_whole_and_start_with_a_trusted_plan(agent):
    agent.refine(scope("note", delegate=1))
    root, refinement, delegation = agent.delegate("helper", scope("note")).chain
    for chain, code, index in [
        ([], "missing_parent", None),
        ([refinement, delegation], "missing_parent", 0),
        ([root, delegation], "missing_parent", 1),
        ([root, refinement, refinement], "repeated", 2),
        ([root, refinement[:-1]], "malformed", 1),
    ]:
        with invalid(code, index):
            check_chain(chain, ("note", {}), trusting(), NOW)


def test_a_key_that_was_ever_distrusted_fails_since_nothing_dates_the_records(agent):
    with invalid("untrusted_owner", 0):
        check_chain(agent.chain, ("note", {}), trusting(f"distrust {OWNER.key_id} from 1000000"), NOW)
