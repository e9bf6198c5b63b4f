"""A conversation follows its plan file: at once where it is tighter, and on the owner's word where it is wider."""

import shutil
import subprocess
import time

import pytest
from typer.testing import CliRunner

from planchain import Ledger
from planchain._cli import build_app
from support.hook_events import PLAN, Chat, entries, story
from support.servers import ThreadServer

WIDER = PLAN.replace("echo,", "echo, ls,")
TIGHTER = PLAN.replace("echo, ", "")
WITH_GIT = PLAN.replace("grep]", "grep, git stash]")


def accept(chat, file="plan.yaml"):
    result = CliRunner().invoke(build_app(), ["accept", str(chat.workspace / file), "--ledger", str(chat.home)])
    assert result.exit_code == 0, result.output
    return result.output


def verdicts(chat, *lines, **fields):
    return [chat.shell(line, **fields) for line in lines]


def wait(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


@pytest.mark.parametrize(
    ("tighter", "verdict"),
    [
        (TIGHTER, "deny"),
        (PLAN + "  shell: [echo]", "deny"),
        (PLAN.replace("[git push]", "[git push, echo]"), "ask"),
        (PLAN + "steps: {say: {shell: [echo], max_calls: 0}}", "deny"),
        (TIGHTER.replace("cat,", "cat, ls,"), "deny"),
        (WIDER + "  shell: [echo]", "deny"),
    ],
    ids=["allow", "deny", "ask", "step", "allow-and-wider", "deny-and-wider"],
)
def test_what_the_file_takes_away_holds_from_the_next_call(tmp_path, tighter, verdict):
    chat = Chat(tmp_path)
    assert verdicts(chat, "echo hi", agent_id="a") == ["pass"]
    chat.plan.write_text(tighter)
    for who in ({"agent_id": "a"}, {}, {"session_id": "s2"}):
        assert verdicts(chat, "echo hi", "true", "ls", **who) == [verdict, "pass", "deny"]
    assert [row.run for row, _ in entries(chat.home, "refinement")].count("claude-code-s1") == 1
    chat.plan.write_text(PLAN)
    assert chat.shell("echo hi") == verdict
    assert "planchain accept" in chat.send("SessionStart")["systemMessage"]
    accept(chat)
    assert chat.shell("echo hi") == "pass"


def test_a_lower_limit_counts_what_is_already_spent(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "budget: {calls: 9}")
    verdicts(chat, "true", "true")
    chat.plan.write_text(PLAN + "budget: {calls: 3}")
    assert verdicts(chat, "true", "true") == ["pass", "deny"]


@pytest.mark.parametrize("enforced", [PLAN, WIDER])
def test_the_end_of_observing_holds_at_once(tmp_path, enforced):
    chat = Chat(tmp_path, plan=PLAN + "mode: observe")
    assert chat.shell("make") == "pass"
    chat.plan.write_text(enforced)
    assert verdicts(chat, "make", "true") == ["deny", "pass"]


@pytest.mark.parametrize(
    ("wider", "line"),
    [
        (WIDER, "ls"),
        (PLAN.partition("deny:")[0], "touch deploy/prod/a"),
        (PLAN + "mode: observe", "ls"),
        (PLAN + "tools: {Bash: {harmless: true}}", "ls"),
    ],
    ids=["allow", "deny", "observe", "contract"],
)
def test_a_wider_file_waits_for_one_confirmation_even_in_a_new_conversation(tmp_path, wider, line):
    chat = Chat(tmp_path)
    chat.send("SessionStart")
    chat.plan.write_text(wider)
    assert f"planchain accept {chat.plan} --ledger {chat.home}" in chat.send("UserPromptSubmit")["systemMessage"]
    assert chat.send("UserPromptSubmit") == {}
    assert [chat.shell(line, session_id=session) for session in ("s1", "s2")] == ["deny", "deny"]
    assert "planchain accept" in chat.reason
    accept(chat)
    assert [chat.shell(line, session_id=session) for session in ("s1", "s2", "s3")] == ["pass"] * 3
    successor = next(record for row, record in entries(chat.home, "plan") if row.run == "claude-code-s1+1")
    assert successor.context["continues"] == "claude-code-s1"


def test_a_conversation_follows_its_plan_on_a_server_too(tmp_path):
    with ThreadServer(tmp_path / "server") as server:
        chat = Chat(tmp_path, plan=PLAN + "budget: {calls: 3}", ledger=server.url)
        chat.home = server.url
        assert chat.shell("echo hi") == "pass"
        chat.plan.write_text(TIGHTER.replace("cat,", "cat, ls,") + "budget: {calls: 3}")
        assert verdicts(chat, "echo hi", "ls") == ["deny", "deny"]
        accept(chat)
        assert verdicts(chat, "ls", "ls", "ls") == ["pass", "pass", "deny"]


def test_the_owner_sees_what_would_be_allowed(tmp_path):
    chat = Chat(tmp_path)
    chat.send("SessionStart")
    chat.plan.write_text(WIDER)
    assert "allow.shell: ls" in accept(chat).replace("`", "")


STEPS = """\
budget: {calls: 9}
steps:
  say: {shell: [echo], max_calls: 2}
  look: {shell: [cat], until: remove}
  remove: {shell: [rm]}
  pay: {call: {Agent: any}, max_total: {cost: 10}}
  once: {call: {spawn_agent: any}, once_per: name}
"""


def test_a_confirmation_refills_nothing(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + STEPS)
    chat.options = chat.options._replace(runtime="codex")
    assert verdicts(chat, "echo a", "rm deploy/a") == ["pass", "pass"]
    removal = chat.last
    assert [chat.call("Agent", {"cost": 7}), chat.call("spawn_agent", {"name": "a"})] == ["pass", "pass"]
    for plan in (WIDER, WIDER.replace("ls,", "ls, pwd,")):
        chat.plan.write_text(plan + STEPS)
        accept(chat)
        assert chat.shell("ls") == "pass"
    chat.report("", removal)
    assert [row.run for row, _ in entries(chat.home, "outcome")] == ["codex-s1"]
    shutil.rmtree(chat.home / "hooks")
    assert verdicts(chat, "echo b", "echo c", "cat a") == ["pass", "deny", "deny"]
    assert chat.call("spawn_agent", {"name": "a"}) == "deny"
    assert [chat.call("Agent", {"cost": cost}) for cost in (4, 3)] == ["deny", "pass"]
    assert verdicts(chat, "true", "true") == ["pass", "deny"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(("revoked", "main"), [("claude-code-s1", "deny"), ("claude-code-s1/agent-a", "pass")])
def test_a_confirmation_undoes_no_revocation(tmp_path, when, revoked, main):
    chat = Chat(tmp_path)
    chat.shell("true", agent_id="a")
    chat.plan.write_text(WIDER)
    if when == "after":
        accept(chat)
        assert chat.shell("ls", agent_id="a") == "pass"
    with Ledger(chat.home) as ledger:
        ledger.revoke(revoked)
    accept(chat)
    assert [chat.shell("true", agent_id="a"), chat.shell("true")] == ["deny", main]


def test_each_expiry_takes_a_confirmation_of_its_own(tmp_path, monkeypatch):
    chat = Chat(tmp_path, plan=PLAN + "expires: 1h")
    chat.shell("true")
    accept(chat)  # too early to renew anything
    for _ in range(2):
        wait(monkeypatch, 3601)
        assert chat.shell("true") == "deny"
        assert "time is up" in chat.output["systemMessage"] and "planchain accept" in chat.output["systemMessage"]
        accept(chat)
        assert chat.shell("true") == "pass"


def test_tightening_gains_no_time(tmp_path, monkeypatch):
    chat = Chat(tmp_path, plan=PLAN + "expires: 1h\nunreadable: ask")
    chat.shell("true")
    wait(monkeypatch, 3000)
    chat.plan.write_text(TIGHTER + "expires: 1h")
    assert chat.shell("true") == "pass"
    wait(monkeypatch, 700)
    assert chat.shell("true") == "deny"


@pytest.mark.parametrize("left", [None, TIGHTER, WIDER, "<<<<<<< HEAD"], ids=["gone", "tighter", "wider", "conflict"])
def test_what_git_does_to_the_file_changes_nothing(tmp_path, left):
    chat = Chat(tmp_path, plan=WITH_GIT)
    assert chat.shell("git stash") == "pass"
    chat.plan.unlink() if left is None else chat.plan.write_text(left)
    subprocess.run("git init -q && git add .", shell=True, cwd=chat.workspace, check=True)
    chat.report({})
    for session in ("s1", "s2"):
        assert verdicts(chat, "echo hi", "ls", session_id=session) == ["pass", "deny"]
        assert str(chat.plan) in chat.reason
    assert "refinement" not in story(chat.home)


def test_what_the_owner_edits_during_a_git_command_is_followed(tmp_path):
    chat = Chat(tmp_path, plan=WITH_GIT)
    subprocess.run("git init -q && git add .", shell=True, cwd=chat.workspace, check=True)
    chat.shell("git stash")
    chat.plan.write_text(TIGHTER)
    chat.report({})
    assert chat.shell("echo hi") == "deny"


def test_a_slip_in_an_edit_blocks_calls_until_it_is_mended_but_not_their_outcomes(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("true")
    chat.plan.write_text(PLAN + "  shel: [echo]")
    chat.report({})
    chat.send("PreToolUse", **chat.last)
    assert chat.reply.status == 2 and "plan.yaml:12" in chat.reply.stderr
    chat.plan.write_text(PLAN)
    assert chat.shell("true") == "pass"
    assert story(chat.home) == ["plan", "allow", "outcome", "allow"]


def test_a_subagents_plan_follows_in_the_same_way(tmp_path):
    chat = Chat(tmp_path, delegates={"Explore": "explore.yaml"})
    (file := chat.workspace / "explore.yaml").write_text("allow: {shell: [echo, cd]}")
    assert verdicts(chat, "echo hi", agent_id="a", agent_type="Explore") == ["pass"]
    file.write_text("allow: {shell: [cd, 'true']}")
    for agent in "ab":
        assert verdicts(chat, "echo hi", "cd .", "true", agent_id=agent, agent_type="Explore") == [
            "deny",
            "pass",
            "deny",
        ]
    assert f"planchain accept {file}" in chat.reason
    accept(chat, "explore.yaml")
    assert chat.shell("true", agent_id="c", agent_type="Explore") == "pass"
