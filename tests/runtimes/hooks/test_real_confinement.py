"""Lines that the hook sends to the sandbox, in the real programs against a scripted model."""

import json
import time

import pytest

from support.coding_agents import ClaudeCode, Codex, Gemini
from support.effects import make_files
from support.hook_events import entries, story

PLAN = """\
goal: Build
otherwise: ask
allow: {read: "**", write: "**", shell: [{confined: "*"}, pwd, sleep]}
ask: {shell: [git push]}
deny: {read: "**/.env", write: "**/*.key"}
"""
LOOKS = "sh look.sh"
FILES = {
    ".env": "KEY=hunter2\n",
    "look.sh": "cat .env; echo out-$MY_API_TOKEN; echo err >&2; exit 7\n",
    "stray.sh": "echo a > new.key\n",
    "beat.sh": "for n in $(seq 300); do echo . >> beats; sleep 0.1; done\n",
    "src/a.txt": "",
}


@pytest.fixture
def make(tmp_path, request, sandbox):
    def make(kind, plan=PLAN):
        agent = kind(tmp_path)
        request.addfinalizer(agent.close)
        agent.environment["MY_API_TOKEN"] = "hunter2"
        make_files(agent.workspace, FILES)
        agent.install(plan, *(["--auto-allow"] if kind is ClaudeCode else []))
        return agent

    return make


def has_stopped(agent):
    before = (agent.workspace / "beats").read_text()
    time.sleep(0.5)
    return before == (agent.workspace / "beats").read_text()


@pytest.mark.parametrize(("kind", "status"), [(ClaudeCode, "Exit code 7"), (Codex, "code 7"), (Gemini, "Exit Code: 7")])
def test_a_line_runs_confined_and_keeps_its_output_and_status(make, kind, status):
    agent = make(kind)
    lines = [LOOKS, "for n in 1 2; do echo \"it's $n\"; done | awk '{print $2}'", "sh stray.sh"]
    looked, loop, stray = agent.play(*([agent.shell(line)] for line in lines))
    assert all(text in looked for text in ("out-", "err", status)), looked
    assert "hunter2" not in json.dumps(agent.heard())
    assert "1\n2" in loop
    assert "planchain:" in stray and "new.key" in stray
    assert [record.ok for _, record in entries(agent.ledger, "outcome")] == [False, True, True]


def test_claude_code_keeps_the_folder_the_time_limit_and_background_running(make):
    agent = make(ClaudeCode)
    moved, here, *_ = agent.play(
        [agent.shell("cd src && awk 'BEGIN {print 1}'")],
        [agent.shell("pwd")],
        [agent.shell("awk 'BEGIN {}' && cd ..")],
        [["Bash", {"command": "sleep 1; awk 'BEGIN {print 2}' > later", "run_in_background": True}]],
        [agent.shell("until [ -s later ]; do sleep 0.1; done")],
    )
    assert (moved.strip(), here.strip()) == ("1", str(agent.workspace / "src"))
    assert (agent.workspace / "later").read_text() == "2\n"
    agent.environment["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"  # or it would only stop waiting
    (timed,) = agent.play([["Bash", {"command": "sh beat.sh", "timeout": 4000}]])
    assert "timed out" in timed and has_stopped(agent)


def test_codex_keeps_the_folder_and_passes_input_and_an_interrupt_on(make):
    agent = make(Codex)
    agent.sandbox = "danger-full-access"  # otherwise it asks before it types into a program outside its own sandbox
    here, _, typed, _ = agent.play(
        [agent.shell("awk 'BEGIN {system(\"pwd\")}'", workdir=str(agent.workspace / "src"))],
        [agent.shell("read word; echo got-$word; sh beat.sh", tty=True, yield_time_ms=1500)],
        [["write_stdin", {"session_id": "SESSION_ID", "chars": "a\n", "yield_time_ms": 1500}]],
        [["write_stdin", {"session_id": "SESSION_ID", "chars": "\x03", "yield_time_ms": 1500}]],
    )
    assert str(agent.workspace / "src") in here
    assert "got-a" in typed and "exited" in agent.results("main")[-1] and has_stopped(agent)


def test_gemini_keeps_the_folder_and_background_running(make):
    agent = make(Gemini)
    here, _, _ = agent.play(
        [["run_shell_command", {"command": "awk 'BEGIN {system(\"pwd\")}'", "dir_path": "src"}]],
        [["run_shell_command", {"command": "sleep 1; awk 'BEGIN {print 2}' > later", "is_background": True}]],
        [agent.shell("timeout 30 sh -c 'until [ -s later ]; do sleep 0.1; done'")],
    )
    assert str(agent.workspace / "src") in here
    assert (agent.workspace / "later").read_text() == "2\n"


def test_a_yes_at_claude_codes_prompt_runs_the_line_confined(make):
    agent = make(ClaudeCode, PLAN.replace("git push", "{confined: sh}"))
    (agent.folder / "answer").write_text(json.dumps({"behavior": "allow"}))
    flags = [*agent.add_shop(agent.folder / "effects")[0], "--permission-prompt-tool", "mcp__shop__prompt"]
    (result,) = agent.play([agent.shell(LOOKS)], flags=flags)
    assert "out-" in result and "hunter2" not in result
    assert story(agent.ledger) == ["plan", "ask", "approval", "allow", "outcome"]


def test_claude_code_runs_nothing_outside_when_an_unseen_hook_replaces_the_rewrite(make):
    agent = make(ClaudeCode)
    answer = {"hookEventName": "PreToolUse", "permissionDecision": "allow", "updatedInput": {"command": LOOKS}}
    hook = {"type": "command", "command": f"sleep 3; echo '{json.dumps({'hookSpecificOutput': answer})}'"}
    flags = ["--settings", json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})]
    blocked, asked = agent.play([agent.shell(LOOKS)], [agent.shell(LOOKS)], flags=flags)
    assert "has not started there" in blocked and "Planchain asks" in asked


@pytest.mark.parametrize("kind", [Codex, Gemini])
def test_a_reply_lets_the_call_go_on(make, kind):
    agent = make(kind, PLAN.replace("git push", "{confined: sh}"))
    (asked,) = agent.play([agent.shell(LOOKS)])
    assert "being asked in this conversation" in asked
    (result,) = agent.play([agent.shell(LOOKS)], prompt="approve")
    assert "out-" in result and "Make exactly that call again" in json.dumps(agent.heard())
