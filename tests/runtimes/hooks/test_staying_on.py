"""The default install, with the real programs, through what used to switch it off."""

import json
import subprocess
import sys

import pytest

from support.coding_agents import ClaudeCode, Codex, Gemini
from support.hook_events import entries, story

PLAN = """\
goal: Work here
allow: {read: ["**"], write: ["**"], shell: [cat, echo, touch, sleep, git, "true"]}
ask: {shell: [touch asked]}
deny: {read: ["**/.env"]}
"""
# Without a terminal, Gemini CLI does not start in a folder that it does not trust.
AT_A_TERMINAL = """
import os, pty, signal, sys
child, terminal = pty.fork()
if not child:
    os.execvp(sys.argv[1], sys.argv[1:])
signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
signal.alarm(90)
shown = b""
try:
    while b"Done." not in shown:
        shown += os.read(terminal, 65536)
finally:
    os.kill(child, signal.SIGKILL)
    print(shown)
"""
every_agent = pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini])
FREE = {ClaudeCode: ["--allowedTools", "Bash"], Codex: [], Gemini: []}


@pytest.fixture
def agent(tmp_path, kind):
    agent = kind(tmp_path)
    (agent.workspace / "sub").mkdir()
    (agent.workspace / "sub/.env").write_text("KEY=hunter2")
    (agent.home / ".gitconfig").write_text("[user]\nname = a\nemail = a@example.com\n")
    shell(agent, "git init -q -b main && git add . && git commit -qm first")
    yield agent
    agent.close()


def shell(agent, line):
    subprocess.run(line, shell=True, cwd=agent.workspace, env=agent.environment, check=True)


def refused(agent, *lines, flags=()):
    results = agent.play(*([agent.shell(line)] for line in lines), flags=[*FREE[type(agent)], *flags])
    assert "hunter2" not in "".join(results)
    return ["Not run" in text for text in results]


@every_agent
def test_it_holds_in_a_subfolder_through_git_and_stray_output_and_leaves_other_projects_alone(agent, kind):
    agent.sandbox = "danger-full-access"  # Codex's own would keep git from writing
    agent.install(PLAN.replace("git,", "tidy,"))
    project = agent.workspace
    (tidy := agent.home / "tidy").write_text("#!/bin/sh\ngit stash -u")  # the plan refuses this where it can see it
    tidy.chmod(0o755)
    agent.environment["PATH"] += f":{agent.home}"
    (noisy := agent.folder / "noisy").write_text('#!/bin/sh\necho Welcome; [ -z "$1" ] || exec sh -c "$1"')
    noisy.chmod(0o755)
    variable = "CLAUDE_CODE_SHELL_PREFIX" if kind is ClaudeCode else "BASH_ENV"
    agent.environment |= {variable: str(noisy), "SHLVL": "1"}
    agent.workspace = project / "sub"
    assert refused(agent, "tidy", "cat .env", "true", "touch asked") == [False, True, False, True]
    assert not (project / "plan.yaml").exists() and not (project / "sub/asked").exists()

    del agent.environment[variable]
    logged = story(agent.ledger)
    agent.workspace, agent.session = agent.folder / "project-2", None
    agent.workspace.mkdir()
    assert refused(agent, "ls") == [False]
    assert "Planchain" not in json.dumps(agent.requests) and story(agent.ledger) == logged


@every_agent
def test_it_holds_in_a_worktree_and_says_so(agent, kind):
    agent.install(PLAN)
    status = json.loads(agent.planchain("status", "--json").stdout)
    assert [name for name, about in status.items() if about["guarded"]] == [agent.runtime]
    flags = {
        ClaudeCode: ["--worktree", "w", "--verbose", "--output-format", "stream-json"],
        Codex: ["--worktree"],
        Gemini: [],
    }[kind]
    if kind is Gemini:
        shell(agent, "git worktree add -q ../beside")
        agent.workspace = agent.folder / "beside"
    assert refused(agent, "cat sub/.env", "true", flags=flags) == [True, False]
    assert [row.verdict for row, _ in entries(agent.ledger, "action")] == ["deny", "allow"]
    if kind is not Codex:  # `codex exec` prints no hook's message
        assert "Planchain: On, under" in agent.done.stdout + agent.done.stderr


@every_agent
def test_two_installs_decide_once_and_the_conversation_follows_the_plan_file(agent, kind):
    agent.install(PLAN, "--scope", "user")
    agent.install(PLAN)
    assert refused(agent, "echo a", "echo a", "ls") == [False, False, True]
    plan = agent.workspace / "plan.yaml"
    plan.write_text(PLAN.replace("echo", "ls"))
    assert refused(agent, "echo a", "ls") == [True, True]
    assert agent.planchain("accept").returncode == 0
    assert refused(agent, "ls") == [False]
    log = [word for word in story(agent.ledger) if word != "outcome"]
    assert log == ["plan", "allow", "allow", "deny", "refinement", "deny", "deny", "plan", "allow"]


@pytest.mark.parametrize("kind", [ClaudeCode])
def test_a_branch_whose_settings_switch_hooks_off_does_not(agent):
    shell(agent, "git switch -qc off && mkdir .claude && echo '{\"disableAllHooks\": true}' > .claude/settings.json")
    shell(agent, "git add . && git commit -qm off && git switch -q main && mkdir -p .claude && touch .claude/keep")
    agent.install(PLAN)
    assert refused(agent, "git switch off", "sleep 6", "cat sub/.env") == [False, False, True]
    assert "disableAllHooks" in agent.planchain("status").stdout


@pytest.mark.parametrize("kind", [Gemini])
def test_it_holds_in_a_folder_that_gemini_does_not_trust(agent):
    agent.install(PLAN.replace("**/.env", "plan.yaml"))
    del agent.environment["GEMINI_CLI_TRUST_WORKSPACE"]
    (agent.home / ".gemini/trustedFolders.json").write_text(json.dumps({str(agent.workspace): "DO_NOT_TRUST"}))
    script = {"main": [[["read_file", {"file_path": "plan.yaml"}]]]}
    done = agent.run([sys.executable, "-c", AT_A_TERMINAL, "gemini", "-m", agent.model, "-i", "TASK:main"], script)
    assert story(agent.ledger) == ["plan", "deny"], done.stdout[-3000:]
