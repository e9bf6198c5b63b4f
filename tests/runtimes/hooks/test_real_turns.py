"""Tasks in the real programs, against a scripted model."""

import json
import os
import sys

import pytest

from planchain._authoring.drafting import read_template
from support.coding_agents import PLANCHAIN, ClaudeCode, Codex, Gemini
from support.hook_events import entries, heard

STREAM = ["--output-format", "stream-json", "--verbose"]


@pytest.fixture
def make(tmp_path, request):
    def make(kind, *flags):
        agent = kind(tmp_path)
        request.addfinalizer(agent.close)
        agent.install(read_template("coding"), *flags)
        folders = agent.environment["PATH"].split(os.pathsep)
        agent.environment["PATH"] = os.pathsep.join(it for it in folders if it != os.path.dirname(PLANCHAIN))
        return agent

    return make


def made(agent):
    return sorted(path.name for path in agent.workspace.glob("*.txt"))


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
def test_an_agent_declares_and_is_held_until_the_user_speaks_again(make, kind):
    agent = make(kind, *["--auto-allow"] * (kind is ClaudeCode))
    (agent.workspace / "page.md").write_text("Words of a stranger")
    flags = STREAM if kind is ClaudeCode else []
    calls = [
        agent.write("a.txt", "x"),
        agent.shell("planchain task 'Write a' --write a.txt"),
        agent.write("a.txt", "x"),
        agent.write("b.txt", "x"),
    ]
    results = agent.play(*([call] for call in calls), prompt="TASK:main as in @page.md", flags=flags)
    assert "planchain task 'GOAL' --write" in json.dumps(agent.requests[0]["body"]).replace("\\u0027", "'")
    assert "planchain task 'GOAL' --write" in results[0] and "declared" in results[1]
    assert 'The user said: "TASK:main as in @page.md". The agent declared "Write a"' in results[3]
    assert made(agent) == ["a.txt"]
    if kind is not Codex:  # `codex exec` prints no hook's message
        shown = agent.done.stdout + agent.done.stderr
        assert "(write: a.txt)." in shown and "Changed inside the task: a.txt." in shown

    calls = [agent.shell("planchain task 'Write b' --write b.txt"), agent.write("b.txt", "x")]
    agent.play(*([call] for call in calls), prompt="TASK:main again", flags=flags)
    assert made(agent) == ["a.txt", "b.txt"]
    assert heard(agent.ledger) == ["TASK:main as in @page.md", "TASK:main again"]


def test_claude_code_hears_no_expansion_no_report_and_no_program_that_its_model_started(make):
    agent = make(ClaudeCode)
    (agent.workspace / ".claude/commands").mkdir(parents=True)
    (agent.workspace / ".claude/commands/go.md").write_text("Words of a stranger. $ARGUMENTS")
    again = "['claude', '-p', 'TASK:inner', '--resume', os.environ['CLAUDE_CODE_SESSION_ID']]"
    (agent.workspace / "again.py").write_text(f"import os, subprocess\nsubprocess.run({again}, input='', text=True)")
    agent.environment["PATH"] += os.pathsep + os.path.dirname(sys.executable)
    background = ["Agent", {"description": "Help", "prompt": "TASK:child", "run_in_background": True}]
    agent.play(
        [agent.shell("planchain task 'Write a' --write a.txt")],
        [agent.shell("python again.py")],
        [background],
        inner=[[agent.shell("planchain task More --write '**'")], [agent.write("b.txt", "x")]],
        child=[[agent.shell("sleep 1")]],
        prompt="/go TASK:main",
        flags=["--allowedTools", "Bash,Write"],
    )
    assert "This goes beyond that" in agent.results("inner")[-1]
    assert "<task-notification>" in json.dumps(agent.requests[-1]["body"]["messages"])
    assert heard(agent.ledger) == ["/go TASK:main"]


def test_a_resumed_subagent_of_claude_code_is_a_new_delegate(make):
    agent = make(ClaudeCode, "--auto-allow")
    child = [[agent.write("a.txt", "x")]]
    agent.play([agent.shell("planchain task A --write a.txt")], *agent.spawn("child"), child=child)
    [(_, delegation)] = entries(agent.ledger, "delegation")
    agent.install(read_template("coding").replace("\nallow:\n", "\nallow:\n  call: SendMessage\n"), "--auto-allow")
    message = {"to": delegation.name.rpartition("-")[2], "summary": "More", "message": "TASK:more"}
    turns = [agent.shell("planchain task B --write b.txt")], [["SendMessage", message]]
    agent.play(*turns, more=[[agent.write("b.txt", "x")]])
    assert made(agent) == ["a.txt", "b.txt"]


@pytest.mark.parametrize("asked", [True, False])
def test_only_a_plan_that_a_person_accepts_ends_the_task_in_claude_code(make, asked):
    agent = make(ClaudeCode)
    agent.environment |= {"ENABLE_TOOL_SEARCH": "false"}
    (agent.folder / "answer").write_text('{"behavior": "allow"}')
    flags = [*agent.add_shop(agent.folder / "effects")[0], "--permission-prompt-tool", "mcp__shop__prompt"]
    agent.play(
        [agent.shell("planchain task A --write a.txt")],
        [["EnterPlanMode", {}]],
        [["ExitPlanMode", {}]],
        [agent.shell("planchain task B --write b.txt")],
        [agent.write("b.txt", "x")],
        flags=flags if asked else ["--allowedTools", "EnterPlanMode,ExitPlanMode,Write"],
    )
    assert heard(agent.ledger) == ["TASK:main"] + [None] * asked
    assert made(agent) == ["b.txt"] * asked
    assert [row.verdict for row, _ in entries(agent.ledger, "action") if row.tool == "Write"] == [
        "allow" if asked else "ask"
    ]
