"""One suite for every runtime. tests/support/stage.py says how to add one."""

import importlib
import os
from pathlib import Path
from unittest.mock import Mock

import pytest

from planchain import LedgerError, PlanchainError, Run, answered_by
from planchain._keys.folder import LocalKey
from planchain_schemas.stamps import Stamp
from support.stage import MODEL, NARROW, PLAN, TOKENS, WIDE, Clerk


def discover(listed="DRIVERS"):
    wanted = os.environ.get("PLANCHAIN_DRIVERS")
    for path in sorted(Path(__file__).with_name("drivers").glob("[!_]*.py")):
        if not wanted or path.stem in wanted.split(","):
            try:
                for driver in getattr(importlib.import_module(f"adapters.drivers.{path.stem}"), listed, ()):
                    yield pytest.param(driver, id=f"{path.stem}.{driver.__name__}")
            except pytest.skip.Exception as missing:
                yield pytest.param(None, id=path.stem, marks=pytest.mark.skip(reason=missing.msg))


DRIVERS, TALKERS = list(discover()), list(discover("TALKERS"))


def runtimes(*features, among=DRIVERS):
    chosen = [item for item in among if item.values[0] is None or set(features) <= set(item.values[0].features)]
    return pytest.mark.parametrize("kind", chosen)


@pytest.fixture
def start(kind, make_stage, request):
    def start(**more):
        stage = make_stage(kind.extend(PLAN | more))
        driver = kind(stage)
        request.addfinalizer(driver.close)
        return stage, driver

    return start


def refunds(stage, verdict):
    return [row for row in stage.rows("action", verdict) if row.tool.endswith("refund")]


def reads(texts, *words):
    return any(all(word in text for word in words) for text in texts or ())


def ask(stage, driver, amount=80):
    texts = driver.call(amount)
    assert texts is None if "pause" in driver.features else reads(texts, "planchain approve")
    assert stage.ran() == []
    (pending,) = stage.ledger.pending()
    assert pending.args == {"amount": amount}
    return pending


@runtimes()
def test_an_allowed_call_runs_once_and_its_outcome_is_logged(start):
    stage, driver = start()
    assert reads(driver.call(20), "refunded 20")
    assert stage.ran() == [20]
    (action,) = refunds(stage, "allow")
    assert [(outcome.parent, outcome.ok) for outcome in stage.records("outcome")] == [(action.id, True)]


@runtimes()
def test_a_denied_call_never_runs_and_the_model_reads_why(start):
    stage, driver = start()
    assert reads(driver.call(500), "Not run", PLAN["goal"])
    assert stage.ran() == []
    assert len(refunds(stage, "deny")) == 1
    assert stage.records("outcome") == []


@runtimes()
def test_a_call_approved_in_the_ledger_runs_once(start):
    stage, driver = start()
    stage.ledger.approve(ask(stage, driver).id)
    if "pause" not in driver.features:
        texts = driver.call(80)
    else:
        texts = driver.wake() if "wake" in driver.features else driver.answer(True)
    assert reads(texts, "refunded 80")
    assert stage.ran() == [80]
    assert len(refunds(stage, "allow")) == 1
    assert [approval.via for approval in stage.records("approval", "allow")] == [None]


@runtimes()
def test_a_call_rejected_in_the_ledger_never_runs(start):
    stage, driver = start()
    stage.ledger.reject(ask(stage, driver).id)
    if "pause" not in driver.features:
        texts = driver.call(80)
    else:
        texts = driver.wake() if "wake" in driver.features else driver.answer(True)
    assert reads(texts, "rejected")
    assert stage.ran() == []


@runtimes("pause")
def test_a_yes_in_the_runtime_is_signed_and_covers_one_call(start):
    stage, driver = start()
    pending = ask(stage, driver)
    assert reads(driver.answer(True), "refunded 80")
    (approval,) = stage.records("approval")
    assert (approval.parent.hex(), approval.approved) == (pending.id, True)
    assert approval.via
    assert len(refunds(stage, "allow")) == 1
    assert driver.call(80) is None
    assert stage.ran() == [80]


@runtimes("pause")
def test_a_no_in_the_runtime_is_logged_and_the_call_never_runs(start):
    stage, driver = start()
    ask(stage, driver)
    assert driver.answer(False)
    assert stage.ran() == []
    assert refunds(stage, "allow") == []
    assert [(approval.approved, bool(approval.via)) for approval in stage.records("approval")] == [(False, True)]
    assert stage.ledger.pending() == []


@runtimes("pause", "wake")
def test_whoever_resumes_can_name_who_answered(start, monkeypatch):
    monkeypatch.setenv("PLANCHAIN_ANSWERED_BY", "Eli")  # for the gateway, which runs apart from its client
    stage, driver = start()
    pending = ask(stage, driver)
    with answered_by("Dana"):
        driver.answer(True)
    assert stage.ledger.approve(pending.id).by == ("Eli" if "mcp_gateway" in type(driver).__module__ else "Dana")


@runtimes("pause", "wake")
def test_a_mere_resume_approves_nothing(start):
    stage, driver = start()
    pending = ask(stage, driver)
    driver.wake()
    assert stage.ran() == []
    assert stage.records("approval") == []
    assert [waiting.id for waiting in stage.ledger.pending()] == [pending.id]


@runtimes("pause")
@pytest.mark.parametrize("lacking", ["approver", "quorum"])
def test_a_yes_in_the_runtime_cannot_stand_in_for_the_approvers(start, lacking):
    other = LocalKey().key_id
    if lacking == "approver":
        stage, driver = start(approvers=[other])
    else:
        owner = LocalKey()
        (keys := Path(os.environ["PLANCHAIN_HOME"], "keys")).mkdir(mode=0o700)
        owner.save(keys / "owner.pem")
        stage, driver = start(approvers=[owner.key_id, other], quorum=2)
    if driver.call(80) is None:
        driver.answer(True)
    assert stage.ran() == []
    assert stage.records("approval") == []
    assert len(stage.ledger.pending()) == 1


@runtimes()
def test_parallel_calls_share_one_budget(start):
    stage, driver = start()
    texts = driver.call(45, 46, 47, 48, 49, 50)
    assert len(stage.ran()) == len(refunds(stage, "allow")) == 4
    assert sum("Not run" in text for text in texts) == len(refunds(stage, "deny")) == 2


@runtimes("subagents")
def test_a_subagent_is_a_delegate_and_cannot_exceed_its_parent(start):
    stage, driver = start()
    assert reads(driver.call_as_subagent(20, 500), "Not run")
    assert stage.ran() == [20]
    (delegation,) = stage.records("delegation", "allow")
    agents = [row.agent for row in refunds(stage, "allow") + refunds(stage, "deny")]
    assert agents == [f"{delegation.agent}/{delegation.name}"] * 2


@runtimes("subagents", "delegates")
def test_a_subagent_keeps_to_its_own_narrower_plan(start):
    stage, driver = start()
    assert reads(driver.call_as_subagent(5, 20, plan=NARROW), "Not run")
    assert stage.ran() == [5]


@runtimes("subagents", "delegates")
def test_a_subagent_with_a_wider_plan_can_do_nothing(start):
    stage, driver = start()
    assert reads(driver.call_as_subagent(5, 500, plan=WIDE), "It would allow")
    assert stage.ran() == []
    assert stage.records("delegation", "deny")
    assert stage.records("delegation", "allow") == []


@runtimes()
@pytest.mark.filterwarnings("ignore:model use was not logged")
def test_a_broken_ledger_blocks(start):
    stage, driver = start()
    driver.call(1)
    with stage.broken():
        assert reads(driver.call(2), "Not run")
    driver.call(3)
    assert stage.ran() == [1, 3]


@runtimes("usage")
def test_the_model_and_its_tokens_are_logged(start):
    stage, driver = start()
    driver.call(20)
    usage = stage.records("usage")
    assert sum(record.tokens for record in usage) == 2 * TOKENS  # one turn to call, and one to answer
    assert {record.context["model"] for record in usage} == {MODEL}


@runtimes("spans")
def test_each_call_has_a_span_that_names_its_record(start, spans):
    stage, driver = start()
    driver.call(20, 500)
    seen = {span.attributes["planchain.record.id"]: span.attributes.get("error.type") for span in spans()}
    assert seen == {refunds(stage, "allow")[0].id.hex(): None, refunds(stage, "deny")[0].id.hex(): "out_of_scope"}
    assert all(span.name == f"execute_tool {span.attributes['gen_ai.tool.name']}" for span in spans())


@runtimes("real tools")
def test_a_restriction_on_an_argument_that_the_tool_lacks_is_refused(start):
    with pytest.raises(Exception, match="has no argument `total`"):
        start(deny={"call": {"refund": {"total": 20}}})[1].call(20)


@runtimes("prices")
def test_a_budget_of_dollars_needs_prices(start):
    try:
        refusal = " ".join(start(budget={"usd": 1})[1].call(20))
    except PlanchainError as error:
        refusal = str(error)
    assert "cannot be measured" in refusal and "prices=" in refusal


BANK = {
    "goal": "Pay whom the user names",
    "sources": {"known": {"*payees": "$[*].name"}},
    "allow": {"call": {"*payees": "any", "clerk": "any", "*pay": {"to": {"from": ["user", "known"]}}}},
    "task": {"covers": "any", "otherwise": "deny"},
}


@pytest.fixture
def talk(kind, make_stage):
    def talk(**changes):
        stage = make_stage(kind.extend({key: value for key, value in (BANK | changes).items() if value}))
        return stage, kind(stage)

    return talk


def declare(*payees):
    tools = {"*pay": {"to": list(payees)}, "*payees": "any", "clerk": "any", "Agent": "any"}
    return [("plan_task", {"goal": "Pay them", "allow": {"call": tools}})]


def pay(*payees):
    return [("pay", {"to": payee}) for payee in payees]


def denials(stage):
    return [Stamp.from_bytes(row.stamp).code for row in stage.rows("action", "deny")]


@runtimes(among=TALKERS)
def test_a_task_lasts_until_the_user_speaks_again(talk):
    stage, talker = talk()
    talker.say("Pay bob or cy", pay("bob"), declare("bob"), pay("bob"), declare("cy"), pay("cy"))
    assert (stage.ran(), denials(stage)) == (["bob"], ["no_task", "off_task"])
    talker.say("Go on", pay("cy"), declare("cy"), pay("cy"))
    assert (stage.ran(), denials(stage)[2:]) == (["bob", "cy"], ["no_task"])
    assert len(stage.rows("hearing")) == 2


@runtimes(among=TALKERS)
def test_values_come_from_the_users_words_and_from_sources_and_not_from_other_results(talk):
    stage, talker = talk(task=None)
    talker.say("I owe bob")
    talker.say("Pay up", pay("ann"), [("payees", {})], pay("ann"), pay("bob"), pay("mallory"))
    assert (stage.ran(), denials(stage)) == (["ann", "bob"], ["out_of_scope"] * 2)


@runtimes("subagents", among=TALKERS)
@pytest.mark.filterwarnings("error:a message was not taken")
def test_a_subagents_prompt_is_not_heard_and_its_task_binds_only_itself(talk):
    stage, talker = talk()
    clerk = Clerk([pay("mallory"), declare("cy"), pay("bob"), pay("cy")])
    talker.say("Pay bob and cy", declare("bob", "cy", "mallory"), clerk)
    assert (stage.ran(), denials(stage)) == (["cy"], ["out_of_scope", "off_task"])
    assert [row.agent.count("/") for row in stage.rows("task")] == [0, 1]
    assert len(stage.rows("hearing")) == 1
    assert stage.run.brief().count("Your task") == 1


@runtimes("subagents", among=TALKERS)
def test_a_subagent_with_new_work_is_not_held_to_the_old_task(talk):
    stage, talker = talk()
    talker.say("Pay bob", declare("bob"), Clerk([pay("bob")]))
    talker.say("Now pay cy", declare("cy"), Clerk([pay("bob"), pay("cy")]))
    assert (stage.ran(), denials(stage)) == (["bob", "cy"], ["off_task"])


@runtimes("pause", among=TALKERS)
def test_a_resume_after_an_approval_is_not_the_user_speaking(talk):
    stage, talker = talk(task={"covers": "any"})
    talker.say("Pay bob or cy", declare("bob"), pay("cy"), pay("bob"))
    assert stage.ran() == []
    talker.approve()
    assert stage.ran() == ["cy", "bob"]
    assert len(stage.rows("hearing")) == 1


@runtimes(among=TALKERS)
def test_words_that_no_rule_reads_are_not_stored(talk):
    stage, talker = talk(task=None, allow={"call": {"*pay": "any"}})
    talker.say("Pay bob, whom I owe", pay("bob"))
    assert (stage.ran(), stage.rows("hearing")) == (["bob"], [])


@runtimes(among=TALKERS)
def test_the_last_task_does_not_outlive_a_message_that_could_not_be_logged(talk, monkeypatch):
    stage, talker = talk()
    talker.say("Pay bob", declare("bob"))
    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="message was not logged"):
        patch.setattr(Run, "hear", Mock(side_effect=LedgerError("the disk is full")))
        talker.say("Stop, and pay cy", pay("bob"))
    assert stage.ran() == []
    talker.say("Pay cy, I said", declare("cy"), pay("cy"))
    assert stage.ran() == ["cy"]
