"""When a question goes to the runtime's own prompt, and what the log then says."""

import re
import time

import pytest

from planchain import Ledger
from planchain._keys.folder import LocalKey
from support.hook_events import PLAN, Chat, entries, story

ONE_NOTE = 'steps: {note: {write: ["**"], max_calls: 1}}'


def vias(chat):
    return [(record.approved, record.via) for _, record in entries(chat.home, "approval")]


@pytest.mark.parametrize(
    ("runtime", "mode"),
    [
        ("codex", "default"),
        ("gemini", "default"),
        *(("claude-code", mode) for mode in ("bypassPermissions", "dontAsk", "auto", "new", None)),
    ],
)
def test_without_a_safe_prompt_the_call_is_refused_until_it_is_approved(tmp_path, runtime, mode):
    chat = Chat(tmp_path, runtime)
    assert chat.shell("git push", permission_mode=mode) == "deny"
    (question,) = re.findall(r"planchain approve (\w+)", chat.reason)
    assert question in chat.output["systemMessage"]
    assert f"--ledger {chat.home}" in chat.output["systemMessage"]
    with Ledger(chat.home) as ledger:
        ledger.approve(question)
    assert [chat.shell("git push", permission_mode=mode) for _ in range(2)] == ["pass", "deny"]
    assert vias(chat) == [(True, None)]


def test_the_prompt_cannot_stand_in_for_named_approvers(tmp_path):
    chat = Chat(tmp_path, plan=f"{PLAN}approvers: [{LocalKey().key_id}]")
    assert chat.shell("git push") == "deny"


def test_a_yes_is_logged_with_the_disk_as_it_was_and_covers_one_call(tmp_path):
    chat = Chat(tmp_path)
    (notes := chat.workspace / "notes").mkdir()
    (notes / "a").touch()
    assert chat.shell("rm notes/*") == "ask"
    assert vias(chat) == []
    (notes / "a").unlink()
    chat.report({})
    assert story(chat.home) == ["plan", "ask", "approval", "allow", "outcome"]
    assert vias(chat) == [(True, "Claude Code's permission prompt, in default mode")]
    assert chat.shell("rm notes/*") == "ask"


def test_a_no_is_logged_and_the_next_try_asks_again(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("git push")
    no = "The user doesn't want to proceed with this tool use. The tool use was rejected."
    result = {"type": "tool_result", "tool_use_id": "call-0", "is_error": True, "content": no}
    chat.write_line(type="user", message={"content": [result]})
    assert chat.shell("git push") == "ask"
    assert story(chat.home) == ["plan", "ask", "approval", "deny", "ask"]
    assert [approved for approved, _ in vias(chat)] == [False]


def test_a_prompt_that_nobody_saw_leaves_the_question_waiting(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("git push")
    chat.send("PostToolBatch", tool_calls=[chat.last])
    chat.report({})
    assert story(chat.home) == ["plan", "ask"]


@pytest.mark.parametrize(("limit", "other"), [(ONE_NOTE, "touch deploy/a"), ("budget: {calls: 1}", "true")])
def test_a_limit_holds_while_the_prompt_is_open(tmp_path, limit, other):
    chat = Chat(tmp_path, plan=PLAN + limit)
    assert chat.shell("touch notes/a") == "ask"
    asked = chat.last
    assert [chat.shell(line, agent_id="a1") for line in (other, "touch notes/b")] == ["deny", "deny"]
    assert "waiting for the user" in chat.reason
    assert chat.report({}, asked) == {}
    assert chat.shell(other) == "deny"
    assert story(chat.home).count("allow") == 1


def test_an_open_prompt_holds_back_no_other_call_and_frees_its_share_when_it_closes(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + ONE_NOTE)
    chat.shell("touch notes/a")
    assert chat.shell("true") == "pass"
    chat.send("UserPromptSubmit")
    assert chat.shell("touch deploy/a") == "pass"


def test_two_prompts_for_the_same_call_are_two_approvals(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("git push")
    first = chat.last
    chat.shell("git push")
    chat.report({}, first)
    chat.report({})
    assert story(chat.home).count("allow") == story(chat.home).count("outcome") == 2


def test_a_yes_after_the_question_has_lapsed_is_still_charged(tmp_path, monkeypatch):
    chat = Chat(tmp_path, plan=PLAN + ONE_NOTE)
    chat.shell("touch notes/a")
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    chat.report({})
    assert story(chat.home)[-3:] == ["approval", "allow", "outcome"]
    assert chat.shell("touch deploy/a") == "deny"


def test_a_call_that_ran_after_a_revocation_is_logged_as_such(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("git push")
    with Ledger(chat.home) as ledger:
        ledger.revoke("claude-code-s1")
    assert "did not allow it by then (revoked)" in chat.report({})["systemMessage"]
    row, record = entries(chat.home, "action")[-1]
    assert (row.verdict, "ran" in record.context) == ("deny", True)


def test_a_call_edited_at_the_prompt_is_logged_as_it_ran(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("git push")
    chat.report({}, tool_input={"command": "git push origin topic"})
    (allowed,) = [row for row, _ in entries(chat.home, "action") if row.verdict == "allow"]
    assert b"origin topic" in allowed.detail
    assert [approved for approved, _ in vias(chat)] == [False, True]
