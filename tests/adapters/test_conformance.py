"""One suite for every runtime. tests/support/stage.py says how to add one."""

import importlib
import os
from pathlib import Path

import pytest

from planchain import PlanchainError
from planchain._keys.folder import LocalKey
from support.stage import MODEL, NARROW, PLAN, TOKENS, WIDE


def discover():
    wanted = os.environ.get("PLANCHAIN_DRIVERS")
    for path in sorted(Path(__file__).with_name("drivers").glob("[!_]*.py")):
        if not wanted or path.stem in wanted.split(","):
            try:
                for driver in importlib.import_module(f"adapters.drivers.{path.stem}").DRIVERS:
                    yield pytest.param(driver, id=f"{path.stem}.{driver.__name__}")
            except pytest.skip.Exception as missing:
                yield pytest.param(None, id=path.stem, marks=pytest.mark.skip(reason=missing.msg))


DRIVERS = list(discover())


def runtimes(*features):
    chosen = [item for item in DRIVERS if item.values[0] is None or set(features) <= set(item.values[0].features)]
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
