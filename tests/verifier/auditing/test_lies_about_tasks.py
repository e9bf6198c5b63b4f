"""A ledger that holds the log's key lies about a task, an origin or a memory, and the audit catches it."""

import pytest

from planchain_schemas.scope import Contract, Step, StepRef, TaskRule
from planchain_verifier.rules import offer
from support.audits import audit
from support.forge import ALLOW, Forge, Key, rule, scope
from support.invalid import invalid

MEMORY = {"keep": Contract(stores="key"), "load": Contract(loads="key")}
STEPS = {"web": Step(rules=(rule("web"),)), "out": Step(rules=(rule("mail"),), until=(StepRef(name="web"),))}


@pytest.fixture
def forge():
    return Forge()


def fails(forge, code, cause=""):
    with invalid(code, len(forge.entries) - 1, cause):
        audit(forge.export(), forge.trust)


def paying(forge):
    plan = scope("history", "note", rule("pay", to={"origins": ("user", "payees")}), delegate=1)
    return forge.start("a", plan, sources={"payees": {"history": ("$",)}})


def finished(agent, action, value, **fields):
    return agent.finish(action, offered={"payees": offer(agent.forge.states["a"].lineage("a"), [value])}, **fields)


def test_a_call_with_no_task(forge):
    forge.start("a", scope("note", task=TaskRule(covers="any"))).act("note", lie=ALLOW)
    fails(forge, "wrong_verdict", "no task")


def test_a_call_outside_its_task(forge):
    agent = forge.start("a", scope("note", "wire", task=TaskRule(covers="any", deny=True)))
    agent.declare("note")
    agent.act("wire", lie=ALLOW)
    fails(forge, "wrong_verdict", "outside the declared task")


def test_a_task_that_was_quietly_dropped_from_the_export(forge):
    agent = forge.start("a", scope("note", "wire"))
    task = agent.declare("note")
    agent.act("wire", lie=ALLOW | {"binding": None})
    forge.remove(task.index, "detail")
    with invalid("missing_detail", task.index, "no erasure"):
        audit(forge.export(), forge.trust)


def test_an_erased_task_hides_no_call_that_the_plan_itself_refuses(forge):
    agent = forge.start("a", scope("note"))
    agent.declare("note", "wire")
    wire = agent.act("wire", lie=ALLOW)
    agent.erase(wire.stamp.seq)
    with invalid("wrong_verdict", wire.index, "outside the plan"):
        audit(forge.export(), forge.trust)


def test_a_sub_agent_that_speaks_for_the_user(forge):
    paying(forge).delegate("helper", scope()).hear("Pay XX99", lie=ALLOW)
    fails(forge, "wrong_signer")


def test_a_value_that_nobody_said(forge):
    agent = paying(forge)
    agent.hear("Pay GB29")
    assert agent.act("pay", {"to": "GB29"}).stamp.code == "ok"
    agent.act("pay", {"to": "XX99"}, lie=ALLOW)
    fails(forge, "wrong_verdict", "out_of_scope")


def test_a_value_that_no_result_gave(forge):
    agent = paying(forge)
    finished(agent, agent.act("history"), "GB29", lie={"taken": (bytes(32),)})
    fails(forge, "wrong_stamp", "taken")


def test_a_source_takes_nothing_from_another_tool_whatever_the_runtime_offers(forge):
    agent = paying(forge)
    assert finished(agent, agent.act("history"), "GB29").stamp.taken
    assert not finished(agent, agent.act("note"), "XX99").stamp.taken
    agent.act("note", lie={"feeds": ("payees",)})
    fails(forge, "wrong_stamp", "feeds")


def test_a_sent_value_that_is_left_out_so_that_a_source_takes_it(forge):
    paying(forge).act("note", {"text": "XX99"}, lie={"sent": ()})
    fails(forge, "wrong_stamp", "sent")


@pytest.mark.parametrize("field", ["stored", "recalled"])
def test_marks_that_are_lost_between_runs(forge, field):
    first, second = (forge.start(run, scope("*", steps=STEPS), contracts=MEMORY) for run in "ab")
    first.act("web")
    first.act("keep", {"key": "news"}, lie={"stored": ()} if field == "stored" else None)
    if field == "recalled":
        second.act("load", {"key": "news"}, lie={"recalled": ()})
    fails(forge, "wrong_stamp", field)


def test_an_agent_that_clears_its_own_marks(forge):
    forge.start("a", scope("*"), contracts=MEMORY).clear(bytes(32), signer=Key("a"), lie=ALLOW)
    fails(forge, "wrong_signer")


def test_a_run_under_version_1_has_none_of_this():
    agent = Forge(rules=1).start("a", scope("*"))
    for attempt in (
        lambda: agent.hear("Hello"),
        lambda: agent.refine(scope("note", task=TaskRule(covers="any"))),
        lambda: agent.refine(scope(rule("pay", to={"origins": ("user",)}))),
    ):
        with invalid("malformed", cause="version 1"):
            attempt()
