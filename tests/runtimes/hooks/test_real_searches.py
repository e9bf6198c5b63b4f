"""Searches that the hook rewrites, in the real programs against a scripted model."""

import json
import re
import subprocess

import pytest

from planchain_schemas.details import Detail
from support.coding_agents import ClaudeCode, Codex, Gemini
from support.effects import make_files
from support.hook_events import entries, story

PLAN = """\
goal: Look around
allow: {read: "**", shell: [grep, rg, find, head, git grep, bash, cat]}
deny: {read: ["**/.env"]}
"""


@pytest.fixture
def make(tmp_path, request):
    def make(kind):
        agent = kind(tmp_path)
        request.addfinalizer(agent.close)
        make_files(
            agent.workspace, {".env": "KEY=hunter2\n", "src/.env": "KEY=hunter2\n", "src/a.py": "KEY = load()\n"}
        )
        agent.install(PLAN)
        return agent

    return make


def add_hook(agent, answer):
    """Another program's hook, which always gives the same answer."""
    hook = {"type": "command", "command": f"echo '{json.dumps({'hookSpecificOutput': answer})}'"}
    return ["--settings", json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}})]


def check(agent, calls, flags=()):
    results = agent.play(*([call] for call in calls), flags=flags)
    heard = json.dumps(agent.heard())
    assert ["load()" in text for text in results] == [True] * len(calls), results
    assert "hunter2" not in heard
    assert heard.count("Planchain added") == len(calls)
    actions = entries(agent.ledger, "action")
    assert [(row.verdict, "rewritten" in record.context) for row, record in actions] == [("allow", True)] * len(calls)
    logged = [Detail.from_bytes(row.detail).call.args for row, _ in actions]
    assert all(re.search(r"\.env|\[!v]", str(args)) for args in logged)
    assert [record.ok for _, record in entries(agent.ledger, "outcome")] == [True] * len(calls)


def test_claude_code_runs_the_rewritten_search_and_does_not_ask_for_it(make):
    agent = make(ClaudeCode)
    lines = ["grep -rn KEY . 2>/dev/null | head", "rg --hidden KEY"]
    tool = ["Grep", {"pattern": "KEY", "output_mode": "content"}]
    check(agent, [*map(agent.shell, lines), tool], ["--allowedTools", "Grep"])


def test_claude_code_keeps_the_rewrite_when_another_hook_allows_the_call(make):
    agent = make(ClaudeCode)
    flags = add_hook(agent, {"hookEventName": "PreToolUse", "permissionDecision": "allow"})
    check(agent, [agent.shell("grep -rn KEY ."), agent.shell("grep KEY src")], flags)  # its grep needs no -r


def test_claude_code_still_asks_where_it_would_have(make):
    agent = make(ClaudeCode)
    (result,) = agent.play([agent.shell("find . -type f -exec grep KEY {} +")])
    assert "load()" not in result
    assert len(agent.printed()[-1]["permission_denials"]) == 1
    assert [row.verdict for row, _ in entries(agent.ledger, "action")] == ["allow"]


def test_claude_code_runs_the_rewritten_search_after_a_yes_at_its_prompt(make):
    agent = make(ClaudeCode)
    agent.install(PLAN + "ask: {shell: grep}\n")
    (agent.folder / "answer").write_text(json.dumps({"behavior": "allow"}))
    flags = [*agent.add_shop(agent.folder / "effects")[0], "--permission-prompt-tool", "mcp__shop__prompt"]
    (result,) = agent.play([agent.shell("grep -rn KEY .")], flags=flags)
    assert "load()" in result and "hunter2" not in result
    assert story(agent.ledger) == ["plan", "ask", "approval", "allow", "outcome"]


def test_codex_runs_the_rewritten_search_and_keeps_its_own_rules(make):
    agent = make(Codex)
    check(agent, [agent.shell("grep -rn KEY ."), agent.shell("rg --hidden KEY", workdir=str(agent.workspace / "src"))])
    make_files(agent.home, {".codex/rules/own.rules": 'prefix_rule(pattern=["grep"], decision="prompt")\n'})
    (result,) = agent.play([agent.shell("grep -rn KEY .")])
    assert "approval" in result and "load()" not in result


@pytest.mark.parametrize("in_repository", [True, False])  # with no `rg`, that decides which program searches
def test_gemini_runs_the_rewritten_search(make, in_repository):
    agent = make(Gemini)
    if in_repository:
        subprocess.run(["git", "init", "-q"], cwd=agent.workspace, check=True)
    check(agent, [agent.shell("grep -rn KEY ."), ["grep_search", {"pattern": "KEY"}]])


def test_gemini_searches_no_included_directory_unjudged(make, tmp_path):
    agent = make(Gemini)
    make_files(other := tmp_path / "other", {"private.txt": "KEY=hunter2\n"})
    (agent.workspace / ".env").unlink()
    (agent.workspace / "src/.env").unlink()
    calls = [["grep_search", {"pattern": "KEY"}], ["glob", {"pattern": "**/*"}]]
    results = agent.play(*([call] for call in calls), flags=["--include-directories", str(other)])
    assert ["a.py" in text for text in results] == [True, True], results
    assert "private.txt" not in json.dumps(results)
    assert "only the working folder" in json.dumps(agent.heard())


def test_gemini_hides_no_file_behind_bash_c(make):
    gemini = make(Gemini)
    refused, allowed = gemini.play([gemini.shell("bash -c cat .env")], [gemini.shell("bash -c cat src/a.py")])
    assert "read .env" in refused
    assert "load()" in allowed


def test_claude_code_trims_no_path_into_a_denied_one(make):
    agent = make(ClaudeCode)
    calls = [["Grep", {"pattern": "KEY", "output_mode": "content", "path": path}] for path in (".env ", "src/a.py ")]
    refused, allowed = agent.play(*([call] for call in calls), flags=["--allowedTools", "Grep"])
    assert "read .env" in refused
    assert "load()" in allowed
