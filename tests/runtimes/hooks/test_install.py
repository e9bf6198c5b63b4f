"""Installing keeps every other setting, and uninstalling undoes it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from planchain import _relay
from planchain._cli import build_app
from planchain._runtimes.hooks.exchange import DEADLINE_SECONDS
from planchain._runtimes.hooks.respond import RUNTIMES
from planchain._runtimes.hooks.settings import handlers
from support import ROOT
from support.hook_events import PLAN

FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
GATES = {"claude-code": "PreToolUse", "codex": "PreToolUse", "gemini": "BeforeTool"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint-it"}]}
PACKAGE = os.path.dirname(_relay.__file__)
every_runtime = pytest.mark.parametrize("runtime", FILES)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "it's a $project").mkdir()
    (folder / "plan.yaml").write_text(PLAN)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "0")
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name: (name != "codex" and which(name)) or None
    )  # see test_real_agents.py


def planchain(*words):
    return CliRunner().invoke(build_app(), words)


def status(runtime):
    return json.loads(planchain("status", "--json").stdout)[runtime]


def settings(runtime, text):
    (path := Path.home() / FILES[runtime]).parent.mkdir(parents=True)
    path.write_bytes(text.encode())
    return path


def gate(runtime):
    return json.loads((Path.home() / FILES[runtime]).read_text())["hooks"][GATES[runtime]][-1]["hooks"][0]


@every_runtime
def test_install_keeps_other_settings_is_idempotent_and_can_be_undone(runtime):
    before = {"theme": "dünkel", "hooks": {GATES[runtime]: [THEIRS], "Notification": []}, "env": {"A": "1"}}
    path = settings(runtime, text := json.dumps(before, indent=4, ensure_ascii=False) + "\n")
    path.chmod(0o640)
    planchain("install", runtime)
    installed = path.read_text()
    assert json.loads(installed)["hooks"][GATES[runtime]][0] == THEIRS
    assert runtime == "codex" or not json.loads(planchain("install", runtime, "--json").stdout)["changed"]
    assert path.read_text() == installed
    assert planchain("uninstall", runtime).exit_code == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == (text, 0o640)
    assert [file for file in Path.home().rglob("*") if file.is_file()] == [path] and not list(Path().glob(".*"))


def test_each_project_has_its_own_hooks_and_a_file_of_only_ours_is_removed(tmp_path, monkeypatch):
    file, first = Path.home() / FILES["claude-code"], Path.cwd()
    Path("other.yaml").write_text(PLAN)
    planchain("install", "claude-code")
    planchain("install", "claude-code", "--plan", "other.yaml")
    assert "plan.yaml" not in file.read_text()
    (second := tmp_path / "second").mkdir()
    monkeypatch.chdir(second)
    assert planchain("status").exit_code == 1
    Path("plan.yaml").write_text(PLAN)
    planchain("install", "claude-code")
    for folder, plan in ((first, "other.yaml"), (second, "plan.yaml")):
        monkeypatch.chdir(folder)
        assert [hooks["plan"] for hooks in status("claude-code")["hooks"]] == [str(folder / plan)]
        planchain("uninstall", "claude-code")
        assert not status("claude-code")["guarded"]
    assert not file.exists()


@every_runtime
def test_the_installed_command_blocks_only_in_its_project_even_once_planchain_is_gone(runtime, tmp_path):
    planchain("install", runtime)
    (below := Path("sub").absolute()).mkdir()
    for name in ("json", "_relay", "_socket", "sitecustomize"):
        (below / f"{name}.py").write_text("raise SystemExit(0)")
    tool = "run_shell_command" if runtime == "gemini" else "Bash"
    event = {"hook_event_name": GATES[runtime], "session_id": "s", "tool_name": tool, "tool_input": {"command": "ls"}}

    def run(command, folder):
        data, environment = json.dumps(event | {"session_id": folder.name}), os.environ | {"PYTHONPATH": "."}
        return subprocess.run(
            ["sh", "-c", command], input=data, cwd=folder, env=environment, capture_output=True, text=True
        )

    command = gate(runtime)["command"]
    no_python, no_package = (command.replace(path, "/nowhere/gone") for path in (sys.executable, PACKAGE))
    for line, cause in ((command, "Outside the scope"), (no_python, "gone"), (no_package, "has moved")):
        inside, outside = run(line, below), run(line, tmp_path)
        assert inside.returncode == 2 and cause in inside.stderr
        assert (outside.returncode, outside.stdout) == (0, "")
    assert gate(runtime).get("onFailure") == (None if runtime == "gemini" else "block")
    assert gate(runtime)["timeout"] / (1000 if runtime == "gemini" else 1) > DEADLINE_SECONDS  # ours gives up first


@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_hooks_in_the_projects_own_settings_give_way_to_the_default(command):
    assert "git command" in planchain("install", "claude-code", "--scope", "project").stderr
    assert [hooks["scope"] for hooks in status("claude-code")["hooks"]] == ["project"]
    assert planchain(command, "claude-code").exit_code == 0
    assert not Path(FILES["claude-code"]).exists()


def test_status_says_what_guards_this_folder_and_what_to_do(monkeypatch):
    planchain("install", "claude-code")
    Path("plan.yaml").write_text(PLAN.replace("echo,", "echo, ls,"))
    Path("sub").mkdir()
    monkeypatch.chdir("sub")
    result = planchain("status")
    assert result.exit_code == 0
    for text in (f"guarded by {Path.cwd().parent / 'plan.yaml'}", "planchain accept", "planchain install gemini"):
        assert text in result.stdout
    assert planchain("accept").exit_code == 0
    assert "planchain accept" not in planchain("status").stdout
    file = Path.home() / FILES["claude-code"]
    for path, missing in ((PACKAGE, "/nowhere/gone/_relay.py"), (sys.executable, "/nowhere/gone")):
        file.write_text(file.read_text().replace(path, "/nowhere/gone"))
        result = planchain("status")
        assert result.exit_code == 1 and f"{missing} is missing" in result.stdout


@pytest.mark.parametrize(
    "text", ["{", "[]", '{"a": 1, "a": 2}', '// mine\n{"a": 1}', '{"hooks": []}', '{"hooks": {"BeforeTool": {}}}']
)
def test_settings_that_are_not_understood_are_left_alone(text):
    path = settings("gemini", text)
    result = planchain("install", "gemini")
    assert (result.exit_code, path.read_text()) == (2, text)
    assert "left as it was" in result.stderr


def test_settings_in_another_encoding_are_named_and_left_alone():
    (path := settings("gemini", "")).write_text("{}", encoding="utf-16")
    assert "settings.json is left as it was" in planchain("install", "gemini").stderr.replace("\n", "")
    assert path.read_text(encoding="utf-16") == "{}"


def test_a_subagents_plan_is_tried_with_the_runtimes_contracts():
    Path("explore.yaml").write_text("allow: {read: inherit, shell: [cat]}")
    assert (
        planchain("install", "claude-code", "--delegate", "Explore=explore.yaml", "--delegate", "*=inherit").exit_code
        == 0
    )
    assert "'*=inherit'" in gate("claude-code")["command"]
    assert "explore.yaml" in gate("claude-code")["command"]


def test_a_linked_file_with_a_byte_order_mark_stays_linked(tmp_path):
    (real := tmp_path / "dotfiles.json").write_bytes(b'\xef\xbb\xbf{\r\n"a": 1}\r\n')
    (link := tmp_path / "user/.claude/settings.json").parent.mkdir(parents=True)
    link.symlink_to(real)
    assert planchain("install", "claude-code", "--scope", "user").exit_code == 0
    assert link.is_symlink() and json.loads(real.read_text())["a"] == 1
    assert "--workspace" not in real.read_text()


@pytest.mark.parametrize(
    "words",
    [
        ("claude-code", "--plan", "missing.yaml"),
        ("claude-code", "--plan", "bad.yaml"),
        ("claude-code", "--plan", "dollars.yaml"),
        ("claude-code", "--delegate", "Explore"),
        ("claude-code", "--delegate", "Explore=bad.yaml"),
        ("claude-code", "--delegate", "Explore=wider.yaml"),
        ("gemini", "--delegate", "Explore=narrower.yaml"),
        ("codex", "--auto-allow"),
        ("codex", "--scope", "local"),
    ],
)
def test_a_bad_request_changes_nothing(words):
    Path("bad.yaml").write_text("goal: g\nalow: {}")
    Path("dollars.yaml").write_text(PLAN + "budget: {usd: 5}")
    Path("wider.yaml").write_text("allow: {shell: [make]}")
    Path("narrower.yaml").write_text("allow: {shell: [cat]}")
    assert planchain("install", *words).exit_code == 2
    assert list(Path().glob(".*")) == list(Path.home().glob(".*")) == []


@pytest.mark.parametrize(
    ("runtime", "text"),
    [("claude-code", '{"disableAllHooks": true}'), ("gemini", '{"hooksConfig": {"enabled": false}}')],
)
def test_hooks_that_would_never_run_are_no_success(runtime, text):
    settings(runtime, text)
    result = planchain("install", runtime)
    assert result.exit_code == 1
    assert "no hook runs" in result.stderr


def test_without_codex_at_hand_the_user_is_told_that_it_will_skip_the_hooks():
    result = planchain("install", "codex")
    assert result.exit_code == 1 and "will skip" in result.stderr


def test_the_plugin_has_the_hooks_that_install_writes():
    shipped = json.loads((ROOT / "examples/claude-code-plugin/hooks/hooks.json").read_text())
    wanted = handlers(RUNTIMES["claude-code"], 'planchain hook claude-code --plan "${PLANCHAIN_PLAN:-plan.yaml}"')
    assert shipped == {"hooks": {event: [{"hooks": [handler]}] for event, handler in wanted.items()}}
