"""Single calls: lines that cannot be read, what an approval is bound to, and what is protected or hidden."""

import pytest

from planchain_schemas.effects import Fault, PathEffect, Reading
from planchain_schemas.scope import Argument, Contract, PathRule, ShellRule, Step
from support.forge import Key, rule, scope

GIT, READ = ShellRule(kind="shell", words=("git",)), PathRule(kind="read", glob="**")
CONTRACTS = {
    "bash": Contract(arguments=(Argument(name="command", role="shell"),)),
    "cat": Contract(arguments=(Argument(name="path", role="read"),)),
}


def reading(**fields):
    return Reading(salt=bytes(16), **fields).to_bytes()


def reads(path):
    return PathEffect(kind="read", path=path)


def bad_line(agent, code="unreadable"):
    fault = Fault(code=code, message="It holds a loop", in_shell=True)
    return agent.act("bash", {"command": "while"}, reading=reading(fault=fault))


def asking_of_bad_lines(forge, **fields):
    return forge.start("a", scope(GIT, READ, **fields), contracts=CONTRACTS, ask_unreadable=True)


def test_nobody_is_asked_about_a_line_that_is_too_large(forge):
    assert bad_line(asking_of_bad_lines(forge), "too_large").stamp.code == "too_large"


@pytest.mark.parametrize(
    "keeping", [scope(READ, GIT), scope(READ, ask=(GIT,)), scope(READ, otherwise=(GIT,)), scope(otherwise="ask")]
)
def test_an_unreadable_line_is_asked_about_only_while_every_plan_keeps_the_shell(forge, keeping):
    agent = asking_of_bad_lines(forge)
    agent.refine(keeping)
    assert bad_line(agent).stamp.code == "needs_approval"
    agent.refine(scope(READ) if keeping.allow else scope())
    assert bad_line(agent).stamp.code == "unreadable"


def test_a_call_whose_effects_could_not_be_read_is_denied(forge):
    agent = forge.start("a", scope(GIT), contracts=CONTRACTS)
    assert bad_line(agent).stamp.code == "unreadable"


def test_an_approval_does_not_cover_the_same_arguments_with_other_effects(forge):
    agent = forge.start("a", scope(ask=(READ,)), contracts=CONTRACTS)

    def cat(target):
        return agent.act("cat", {"path": "link"}, reading=reading(effects=(reads(target),)))

    agent.approve(cat("/work/notes"))
    assert [cat("/work/keys").stamp.code, cat("/work/notes").stamp.code] == ["needs_approval", "ok"]


def test_a_further_signature_does_not_prolong_an_approval(forge):
    first, second = Key("first"), Key("second")
    agent = forge.start("a", scope(ask=(rule("email"),)), approvers=(first.key_id, second.key_id))
    question = agent.act("email")
    agent.approve(question, signer=first)
    forge.clock += 3_599_999
    agent.approve(question, signer=second)
    forge.clock += 1
    assert agent.act("email").stamp.code == "needs_approval"


def test_a_protected_tool_is_denied_though_the_plan_allows_everything(forge):
    agent = forge.start("a", scope("*"), protected=(READ, rule("wire")))
    assert [agent.act(tool).stamp.code for tool in ("wire", "note")] == ["denied", "ok"]


@pytest.mark.parametrize(("restriction", "code"), [("deny", "denied"), ("ask", "needs_approval")])
def test_a_later_plan_restricts_a_tool_that_the_root_leaves_free(forge, restriction, code):
    agent = forge.start("a", scope("*"))
    agent.refine(scope("*", **{restriction: (rule("wire"),)}))
    assert agent.act("wire").stamp.code == code


def test_a_long_value_that_a_step_counts_is_not_hidden(forge):
    steps = {"look": Step(rules=(rule("look"),)), "pay": Step(rules=(rule("pay"),), once_per="order")}
    agent = forge.start("a", scope("pay", steps=steps))
    orders = ["x" * 2000, "x" * 2000 + " "]
    assert [agent.act("pay", {"order": order}).stamp.code for order in orders] == ["ok", "over_limit"]


def test_a_long_value_that_any_rule_reads_is_not_hidden(forge):
    free = {"optional": True}
    allow = rule("post", title={"glob": "Re: *"}, body={"glob": "Dear *"}, footer=free)
    agent = forge.start("a", scope(allow, deny=(rule("post", footer={"glob": "*secret*"}),)))
    args = {name: start + "x" * 2000 for name, start in [("title", "Re: "), ("body", "Dear "), ("footer", "")]}
    assert agent.act("post", args).stamp.code == "ok"


def test_every_secret_of_a_call_is_hidden(forge):
    agent = forge.start("a", scope("login"), contracts={"login": Contract(secret=("code", "password"))})
    action = agent.act("login", {"user": "ops", "code": "open sesame", "password": "open barley"})
    assert b"open" not in forge.entries[action.index].detail


@pytest.mark.parametrize(("tool", "shown"), [("post", True), ("note", False)])
def test_a_long_value_is_kept_for_the_approver_if_any_step_could_ask(forge, tool, shown):
    steps = {"notes": Step(rules=(rule("note"),)), "posts": Step(rules=(rule("post"),), max_calls=0, ask=True)}
    action = forge.start("a", scope("*", steps=steps)).act(tool, {"to": ["a", {"b": "c", "text": "x" * 2000}]})
    assert (b"x" * 2000 in forge.entries[action.index].detail) == shown
