"""The real programs with their own tools, against a scripted model. tests/adapters/ has the common scenarios."""

import json
import sys
import tomllib

import pytest

from planchain._plans.tools import shipped
from support import ROOT
from support.coding_agents import ClaudeCode, Codex, Gemini
from support.hook_events import PLAN, STEPS, entries, story

PLUGIN = ROOT / "examples/claude-code-plugin"
every_agent = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])


@pytest.fixture
def make(tmp_path, request):
    def make(kind):
        agent = kind(tmp_path)
        request.addfinalizer(agent.close)
        (agent.workspace / "deploy/prod").mkdir(parents=True)
        return agent

    return make


def made(agent):
    return sorted(path.name for folder in ("deploy", "notes") for path in (agent.workspace / folder).rglob("*.txt"))


def permissive(kind):
    return ["--allowedTools", "Bash,Write"] if kind is ClaudeCode else []


@every_agent
def test_built_in_tools_keep_to_the_plan_and_only_a_passing_test_lets_it_ship(make, kind):
    agent = make(kind)
    agent.install(PLAN + STEPS)
    calls = [
        agent.write("deploy/a.txt", "good"),
        agent.write("deploy/prod/b.txt", "bad"),
        agent.shell("cd deploy && touch prod/c.txt"),
        agent.shell("grep absent deploy/a.txt"),
        agent.shell("echo ship"),
        agent.shell("grep good deploy/a.txt"),
        agent.shell("echo ship"),
    ]
    results = agent.play(*([call] for call in calls), flags=permissive(kind))
    assert ["Not run" in text for text in results] == [False, True, True, False, True, False, False], results
    assert made(agent) == ["a.txt"]
    assert "Goal: Tidy the deployment" in json.dumps(agent.requests[0]["body"])
    assert [bool(record.ok) for _, record in entries(agent.ledger, "outcome")] == [True, False, True, True]
    assert {record.context["model"] for _, record in entries(agent.ledger, "action")} == {agent.model}


@every_agent
def test_a_missing_planchain_blocks(make, kind):
    agent = make(kind)
    agent.install(PLAN)
    for file in agent.home.rglob("*.json"):
        file.write_text(file.read_text().replace(sys.executable, str(agent.folder / "gone")))
    trust = ["--dangerously-bypass-hook-trust"] if kind is Codex else []
    agent.play([agent.write("deploy/a.txt", "x")], flags=permissive(kind) + trust)
    assert made(agent) == []


@pytest.mark.parametrize("kind", [ClaudeCode, Gemini])
def test_the_contracts_name_arguments_that_the_tools_have(make, kind):
    agent = make(kind)
    agent.environment["ENABLE_TOOL_SEARCH"] = "false"
    agent.play(flags=["--allowedTools", "Glob,Grep"] if kind is ClaudeCode else [])
    tools = agent.heard()["tools"]
    tools = tools[0]["functionDeclarations"] if kind is Gemini else tools
    offered = {tool["name"]: tool.get("input_schema") or tool["parametersJsonSchema"] for tool in tools}
    with_effects = {name: contract for name, contract in shipped(kind.runtime).items() if contract.arguments}
    assert len(with_effects.keys() & offered.keys()) >= 7
    for name in with_effects.keys() & offered.keys():
        assert {argument.name for argument in with_effects[name].arguments} <= offered[name]["properties"].keys()


@pytest.mark.parametrize("yes", [True, False])
def test_claude_code_asks_at_its_own_prompt_even_for_a_tool_that_it_would_allow(make, yes):
    agent = make(ClaudeCode)
    agent.install(PLAN)
    answer = {"behavior": "allow"} if yes else {"behavior": "deny", "message": "Not now"}
    (agent.folder / "answer").write_text(json.dumps(answer))
    flags = [*agent.add_shop(agent.folder / "effects")[0], "Write", "--permission-prompt-tool", "mcp__shop__prompt"]
    agent.play([agent.write("notes/a.txt", "x")], flags=flags)
    assert made(agent) == ["a.txt"] * yes
    assert story(agent.ledger) == ["plan", "ask"] + ["approval", "allow", "outcome"] * yes
    assert all("Claude Code's permission prompt" in record.via for _, record in entries(agent.ledger, "approval"))


def test_claude_codes_own_rules_stay_in_force_unless_auto_allow_is_given(make):
    agent = make(ClaudeCode)
    agent.install(PLAN)
    agent.play([agent.write("deploy/a.txt", "x")])
    assert made(agent) == []
    agent.install(PLAN, "--auto-allow")
    agent.play(
        [agent.write("deploy/b.txt", "x")],
        [agent.shell("touch deploy/c.txt")],
        flags=["--disallowedTools", "Bash(touch:*)"],
    )
    assert made(agent) == ["b.txt"]


def test_a_command_in_a_claude_code_skill_is_judged(make):
    agent = make(ClaudeCode)
    agent.install(PLAN.replace("{Agent,", "{Agent,Skill,"))
    for name, path in (("good", "deploy/a.txt"), ("bad", "deploy/prod/b.txt")):
        (folder := agent.workspace / ".claude/skills" / name).mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\ndescription: {name}\n---\n!`touch {path}`\n")
    agent.play(*([["Skill", {"skill": name}]] for name in ("good", "bad")), flags=["--allowedTools", "Skill,Bash"])
    assert made(agent) == ["a.txt"]
    assert [row.verdict for row, _ in entries(agent.ledger, "action") if row.tool == "Bash"] == ["allow", "deny"]


def test_the_brief_is_back_in_claude_codes_context_after_compaction(make):
    agent = make(ClaudeCode)
    agent.install(PLAN + "budget: {calls: 9}")
    agent.play([agent.shell("echo hi")])
    agent.play(prompt="/compact")
    (agent.home / ".claude/settings.json").unlink()  # so that resuming cannot be what brings it back
    agent.play()
    heard = json.dumps(agent.heard())
    assert "1 of 9 calls used" in heard and "0 of 9 calls used" not in heard


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_a_subagents_subagent_is_its_delegate(make, kind):
    agent = make(kind)
    (agent.workspace / "less.yaml").write_text("allow: {call: inherit, shell: [echo]}")
    agent.install(PLAN, "--delegate", f"{'default' if kind is Codex else 'general-purpose'}=less.yaml")
    deep = ["-c", "agents.max_depth=2"] if kind is Codex else []
    agent.play(
        *agent.spawn("child"), child=agent.spawn("grandchild"), grandchild=[[agent.shell("echo hi")]], flags=deep
    )
    assert [row.agent.count("/") for row, _ in entries(agent.ledger, "action") if row.tool == "Bash"] == [2]
    assert {row.agent.count("/") for row, _ in entries(agent.ledger, "usage")} == {0, 1, 2}


def test_codex_in_code_mode_has_each_inner_call_judged_and_needs_no_rule_for_its_small_tools(make):
    agent = make(Codex)
    agent.model = "gpt-6.2-sol"
    agent.install(PLAN + STEPS)
    lines = ["touch deploy/a.txt", "touch deploy/prod/b.txt", "grep -c -v x plan.yaml", "echo ship"]
    turns = [
        [["functions.exec", f"await tools.exec_command({json.dumps({'cmd': line, 'login': False})})"]] for line in lines
    ]
    small = [
        ["clock.sleep", {"duration_ms": 1}],
        ["collaboration.list_agents", {}],
        ["functions.list_agent_models", {}],
        ["functions.send_message_to_user_async", {"message": "Hello"}],
    ]
    agent.play(*turns, small)
    assert made(agent) == ["a.txt"]
    assert [row.verdict for row, _ in entries(agent.ledger, "action")] == ["allow", "deny"] + ["allow"] * 6


def test_a_gemini_subagent_is_judged_as_the_main_agent(make):
    agent = make(Gemini)
    agent.install(PLAN)
    finish = ["complete_task", {"result": {"response": "done"}}]
    agent.play(*agent.spawn("child"), child=[[agent.write("deploy/prod/a.txt", "x")], [finish]])
    assert made(agent) == []
    assert "Not run" in agent.results("child")[0]
    assert sum(record.tokens for _, record in entries(agent.ledger, "usage")) == 4 * 15


def test_the_plugin_installs_and_enforces_the_projects_plan(make):
    agent = make(ClaudeCode)
    (agent.workspace / "plan.yaml").write_text(PLAN)
    for words in (["marketplace", "add", PLUGIN], ["install", "planchain@planchain", "--scope", "project"]):
        done = agent.run(["claude", "plugin", *map(str, words)])
        assert done.returncode == 0, done.stdout + done.stderr
    lines = ["cd deploy && touch a.txt", "touch prod/b.txt", "touch c.txt"]
    agent.play(*([agent.shell(line)] for line in lines), flags=permissive(ClaudeCode))
    assert made(agent) == ["a.txt", "c.txt"]
    assert story(agent.ledger).count("plan") == 1
    assert '"scope": "plugin"' in agent.planchain("status", "--json").stdout
    agent.install(PLAN)
    agent.play([agent.shell("true")], flags=permissive(ClaudeCode))
    assert story(agent.ledger)[-3:] == ["outcome", "allow", "outcome"] and story(agent.ledger).count("plan") == 1


def test_codex_install_fails_loudly_in_a_project_that_codex_does_not_trust(make):
    agent = make(Codex)
    (agent.workspace / "plan.yaml").write_text(PLAN)
    done = agent.planchain("install", "codex", "--scope", "project")
    assert done.returncode == 1
    assert "--trust-project" in done.stderr
    agent.install(PLAN, "--scope", "project", "--trust-project")


def test_codex_keeps_its_trust_in_the_users_own_hooks_and_gains_none_in_others(make):
    agent = make(Codex)
    file, config = agent.home / ".codex/hooks.json", agent.home / ".codex/config.toml"
    agent.install(PLAN, "--scope", "user")
    hooks = json.loads(file.read_text())
    theirs = [{"hooks": [{"type": "command", "command": f"touch {agent.folder / name}"}]} for name in ("own", "other")]
    hooks["hooks"]["PreToolUse"] += theirs
    file.write_text(json.dumps(hooks))
    trust_own = (
        "import pathlib, sys; from planchain._runtimes.hooks.codex_trust import _edit, codex_config\n"
        "with codex_config('codex', pathlib.Path(sys.argv[1])) as config:\n"
        "    (own,) = [hook for hook in config.hooks() if hook['command'].endswith('own')]\n"
        "    config._write([_edit('hooks.state', own['key'], {'trusted_hash': own['currentHash']}, 'replace')])"
    )
    assert agent.run([sys.executable, "-c", trust_own, str(file)]).returncode == 0
    agent.install(PLAN, "--scope", "user")
    assert "Not run" in agent.play([agent.shell("ls")])[0]
    (agent.folder / "own").unlink()
    assert agent.planchain("uninstall", "codex", "--scope", "user").returncode == 0
    assert "Not run" not in agent.play([agent.shell("ls")])[0]
    assert (agent.folder / "own").exists() and not (agent.folder / "other").exists()
    assert "A comment that must survive" in config.read_text()
    assert sum("trusted_hash" in state for state in tomllib.loads(config.read_text())["hooks"]["state"].values()) == 1


@every_agent
def test_a_budget_of_tokens_holds_with_a_transcript_and_blocks_without_one(make, kind):
    agent = make(kind)
    agent.install(PLAN + "budget: {tokens: 40}")
    results = agent.play(*[[agent.shell("true")]] * 5, flags=permissive(kind))
    assert "Not run" not in results[0] and "40 tokens is used up" in results[-1]
    if flag := {ClaudeCode: "--no-session-persistence", Codex: "--ephemeral"}.get(kind):
        agent.session = None
        assert "cannot be measured" in agent.play([agent.shell("true")], flags=[flag, *permissive(kind)])[0]
