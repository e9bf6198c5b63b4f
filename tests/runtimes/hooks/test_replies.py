"""Answering a question in the conversation itself, and answers that last."""

import re

import pytest

from planchain._keys.folder import LocalKey
from support.commands import run
from support.hook_events import PLAN, Chat, entries, heard

ASKING = f"# Mine.\n{PLAN}otherwise: ask  # the rest\n"


def say(chat, words, **fields):
    name = "BeforeAgent" if chat.options.runtime == "gemini" else "UserPromptSubmit"
    return chat.send(name, prompt=words, **fields)


def end_turn(chat):
    return chat.send("AfterAgent" if chat.options.runtime == "gemini" else "Stop").get("systemMessage", "")


def begun(tmp_path, runtime="codex", plan=ASKING):
    say(chat := Chat(tmp_path, runtime, plan), "Ship it")
    return chat


def verdict(chat, line):
    return chat.shell(line, permission_mode="bypassPermissions")


def question(chat):
    return re.findall(r"planchain approve (\w+)", chat.reason)[0]


@pytest.mark.parametrize("runtime", ["claude-code", "codex", "gemini"])
def test_a_reply_approves_the_call_that_was_shown_once(tmp_path, runtime):
    chat = begun(tmp_path, runtime)
    assert [verdict(chat, "git push origin topic") for _ in range(2)] == ["deny", "deny"]
    assert "Question: run `git push origin topic`?" in end_turn(chat)
    output = say(chat, " Approve.\n")
    assert "Make exactly that call again" in output["hookSpecificOutput"]["additionalContext"]
    assert [verdict(chat, "git push origin topic") for _ in range(2)] == ["pass", "deny"]
    assert [record.via for _, record in entries(chat.home, "approval")] == [f"a reply in {runtime}"]
    assert heard(chat.home) == ["Ship it"]
    assert "topic" not in "".join(path.read_text() for path in (chat.home / "hooks").glob("*.json"))


def test_a_reply_keeps_the_task_and_adds_the_file_to_it(tmp_path):
    chat = begun(tmp_path, plan=PLAN + 'task: {covers: {write: "**"}}')
    chat.shell("planchain task A --write deploy/a")
    assert chat.shell("touch deploy/b") == "deny"
    end_turn(chat), say(chat, "approve")
    assert [chat.shell(f"touch deploy/{name}") for name in "babc"] == ["pass", "pass", "pass", "deny"]


def test_a_rejection_holds(tmp_path):
    verdict(chat := begun(tmp_path), "git push")
    say(chat, "reject")
    assert verdict(chat, "git push") == "deny"
    assert "A person rejected" in chat.reason


@pytest.mark.parametrize("words", ["yes", "do not approve", "approve nothing", "approve 2", "always"])
def test_other_words_approve_nothing(tmp_path, words):
    verdict(chat := begun(tmp_path), "git push")
    end_turn(chat), say(chat, words)
    assert (verdict(chat, "git push"), entries(chat.home, "approval")) == ("deny", [])


def test_a_question_that_the_user_passed_over_is_not_answered_later(tmp_path):
    verdict(chat := begun(tmp_path), "git push")
    end_turn(chat), say(chat, "Leave that. Review my patch")
    assert end_turn(chat) == ""
    say(chat, "approve")
    assert entries(chat.home, "approval") == []


def test_no_model_can_reply(tmp_path):
    chat = begun(tmp_path, "claude-code")
    verdict(chat, "git push"), chat.call("CronCreate", {"prompt": "approve"}), end_turn(chat)
    say(chat, "approve"), say(chat, "approve", agent_id="x"), say(chat, "approve", source="task")
    chat.options = chat.options._replace(nested=True)
    say(chat, "Approve", source="user")
    assert entries(chat.home, "approval") == []


def test_several_questions_are_answered_by_number(tmp_path):
    chat = begun(tmp_path)
    lines = ["git push a", "git push b", "git push c"]
    assert [verdict(chat, line) for line in lines] == ["deny"] * 3
    assert "Question 2: run `git push b`?" in end_turn(chat)
    assert "Say which" in say(chat, "approve")["systemMessage"]
    say(chat, "approve 1, 3")
    assert [verdict(chat, line) for line in lines] == ["pass", "deny", "pass"]


def test_a_reply_cannot_stand_in_for_named_approvers(tmp_path):
    verdict(chat := begun(tmp_path, plan=f"{PLAN}approvers: [{LocalKey().key_id}]"), "git push")
    assert "planchain approve" in chat.output["systemMessage"]
    say(chat, "approve")
    assert entries(chat.home, "approval") == []


def test_always_adds_the_rule_that_was_shown_for_later_conversations_too(tmp_path):
    verdict(chat := begun(tmp_path), "cargo tree --depth 1")
    assert "`always` also adds `allow.shell: [cargo tree]`" in end_turn(chat)
    say(chat, "always")
    assert chat.plan.read_text() == ASKING.replace("grep]", "grep, cargo tree]")
    assert [verdict(chat, "cargo tree"), chat.shell("cargo tree", session_id="s2")] == ["pass", "pass"]
    assert verdict(chat, "cargo publish") == "deny"


def test_the_command_line_shows_the_change_and_keeps_the_file_as_it_was_saved(tmp_path):
    chat = Chat(tmp_path)
    chat.plan.write_bytes(saved := b"\xef\xbb\xbf" + ASKING.replace("\n", "\r\n").encode())
    chat.plan.chmod(0o664)
    assert chat.shell("date -u > notes/today") == "ask"
    assert f"planchain grant {question(chat)} --always" in chat.reason
    shown = run("grant", question(chat), "--always", "--ledger", chat.home)
    assert '+  write: ["notes/**", "!notes/today"]' in shown
    for old, more in [
        (b'"deploy/**"', b"notes/today"),
        (b"grep", b"{exact: date -u}"),
        (b'"notes/**"', b'"!notes/today"'),
    ]:
        saved = saved.replace(old, old + b", " + more)
    assert (chat.plan.read_bytes(), chat.plan.stat().st_mode & 0o777) == (saved, 0o664)
    assert run("pending", "--json", "--ledger", chat.home) == []
    assert [chat.shell(f"date -u > notes/{name}") for name in ("today", "other")] == ["pass", "ask"]


@pytest.mark.parametrize(
    ("plan", "edit", "line", "reason"),
    [
        (ASKING, "", "git push", "plan.yaml:10"),
        (ASKING, "", "for a in b; do date; done", "No added rule lifts this"),
        (ASKING, "unreadable: ask\n", "date", "planchain accept"),
    ],
)
def test_no_rule_is_written_that_would_not_do_just_what_it_says(tmp_path, plan, edit, line, reason):
    chat = Chat(tmp_path, plan=plan + "unreadable: ask\n" * (not edit))
    assert chat.shell(line) == "ask"
    chat.plan.write_text(text := chat.plan.read_text() + edit)
    assert reason in " ".join(
        run("grant", question(chat), "--always", "--ledger", chat.home, status=1 + bool(edit)).split()
    )
    assert chat.plan.read_text() == text


def test_a_list_that_stands_for_two_is_left_alone(tmp_path):
    chat = Chat(tmp_path, plan="goal: Work\notherwise: ask\nallow: {read: &files [src/**], write: *files}\n")
    assert chat.call("Read", {"file_path": "a"}) == "ask"
    assert "anchor" in run("grant", question(chat), "--always", "--ledger", chat.home, status=2)
