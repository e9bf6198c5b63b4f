"""Markup and terminal escapes in a goal, a tool's name or an argument show as text, in every command."""

import json
import re

import pytest

from planchain._cli.output import console
from support import stories
from support.stories import HOSTILE, HOSTILE_NAME, assert_inert, cli

ARGS = json.dumps({HOSTILE: HOSTILE})


@pytest.fixture(params=["pipe", "terminal"])
def printed(request, monkeypatch):
    """Runs a command, and gives all that it printed but for our own colours."""
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(request.param == "terminal")))
    monkeypatch.setenv("TERM", "xterm")
    console.cache_clear()
    assert console().is_terminal == (request.param == "terminal")

    def run(*words):
        result = cli(*words)
        raw = (result.stdout_bytes + result.stderr_bytes).decode()
        assert "\nsecond line" not in raw
        return re.sub(r"\x1b\[[\d;]*m", "", raw) if request.param == "terminal" else raw

    yield run
    console.cache_clear()


def test_the_commands_that_read(hostile, printed):
    entries = [["explain", "--entry", line["entry"]] for line in stories.answer("log", *hostile.live)]
    for words in (["show"], ["show", HOSTILE_NAME], ["show", "closed"], ["log"], ["report"], ["pending"], *entries):
        assert_inert(printed(*words, *hostile.live))
    for words in (
        ["show", HOSTILE],
        ["log", "--verdict", HOSTILE],
        ["explain", HOSTILE],
        ["log", "--since", HOSTILE[:80]],
    ):
        assert "\x1b" not in printed(*words, *hostile.live)


def test_the_commands_that_act_and_answer(tmp_path, printed):
    story = stories.hostile(tmp_path)
    story.ledger.close()
    agent, (_, refused, asked) = f"{HOSTILE_NAME}/{HOSTILE_NAME}", story.calls
    wider = json.dumps({"goal": HOSTILE, "allow": {"call": {"more": {"to": HOSTILE}}}})
    for words in (
        ["authorize", agent, f"no{HOSTILE}", ARGS],
        ["authorize", agent, f"ask{HOSTILE}", ARGS],
        ["refine", agent, wider],
        ["delegate", agent, HOSTILE_NAME],
        ["request", agent, json.dumps({"allow": {"call": {"more": {"to": HOSTILE}}}}), "--why", HOSTILE],
        ["brief", agent],
        ["pending", asked.id, "--save", tmp_path / "question"],
        ["approve", asked.id],
        ["reject", story.request.id],
        ["grant", refused.id],
        ["close", agent, HOSTILE],
        ["revoke", HOSTILE_NAME],
    ):
        assert_inert(printed(*words, "--ledger", story.folder))
    assert_inert(printed("sign", tmp_path / "question", "--key", story.folder / "keys" / "owner.pem"))


def test_the_commands_for_a_plans_author(tmp_path, printed):
    plan, child = tmp_path / "plan.json", tmp_path / "child.json"
    tests = [{"allow": f"no{HOSTILE}", "args": {HOSTILE: HOSTILE}}]
    scope = {"goal": HOSTILE, "tools": {"bash": {"shell": "command"}, "edit": {"write": "path"}}}
    plan.write_text(json.dumps(scope | {"allow": {"call": {"ok*": "any"}}, "tests": tests}, ensure_ascii=True))
    child.write_text(json.dumps({"allow": {"call": {"more": {"to": HOSTILE}}}}))
    for words in (
        ["check", plan, f"ok{HOSTILE}", ARGS],
        ["check", plan, f"no{HOSTILE}", ARGS],
        ["check", plan, "edit", json.dumps({"path": HOSTILE_NAME})],
        ["check", plan, "bash", json.dumps({"command": f"echo {HOSTILE_NAME.replace(chr(39), '')!r}"})],
        ["test", plan],
        ["diff", plan, child],
    ):
        assert_inert(printed(*words))


def test_json_is_ascii_and_gives_the_text_back(hostile):
    result = cli("log", *hostile.live, "--json")
    assert re.fullmatch(r"[ -~\n]+", result.stdout)
    call = next(line for line in map(json.loads, result.stdout.splitlines()) if line["kind"] == "action")
    assert (call["tool"], call["args"][HOSTILE], call["why"]) == (f"ok{HOSTILE}", HOSTILE, HOSTILE)
