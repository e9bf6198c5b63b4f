"""Installing keeps every other setting, and uninstalling undoes it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from planchain._cli import build_app
from planchain._runtimes.hooks.exchange import DEADLINE_SECONDS
from planchain._runtimes.hooks.respond import RUNTIMES
from planchain._runtimes.hooks.settings import handlers
from support import ROOT
from support.hook_events import PLAN

FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}
GATES = {"claude-code": "PreToolUse", "codex": "PreToolUse", "gemini": "BeforeTool"}
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint-it"}]}
every_runtime = pytest.mark.parametrize("runtime", FILES)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "it's a $project").mkdir()
    (folder / "plan.yaml").write_text(PLAN)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "0")
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(shutil, "which", lambda _: None)  # the real Codex is in test_real_agents.py


def planchain(*words):
    return CliRunner().invoke(build_app(), words)


def settings(runtime, text):
    (path := Path(FILES[runtime])).parent.mkdir()
    path.write_bytes(text.encode())
    return path


def gate(runtime):
    return json.loads(Path(FILES[runtime]).read_text())["hooks"][GATES[runtime]][-1]["hooks"][0]


@every_runtime
def test_install_keeps_other_settings_is_idempotent_and_can_be_undone(runtime):
    before = {"theme": "dünkel", "hooks": {GATES[runtime]: [THEIRS], "Notification": []}, "env": {"A": "1"}}
    path = settings(runtime, text := json.dumps(before, indent=4, ensure_ascii=False) + "\n")
    path.chmod(0o640)
    assert json.loads(planchain("install", runtime, "--json").stdout)["changed"]
    installed = path.read_text()
    assert json.loads(installed)["hooks"][GATES[runtime]][0] == THEIRS
    assert not json.loads(planchain("install", runtime, "--json").stdout)["changed"]
    assert path.read_text() == installed
    assert planchain("uninstall", runtime).exit_code == 0
    assert (path.read_text(), path.stat().st_mode & 0o777) == (text, 0o640)


def test_another_plan_replaces_the_first_and_a_file_of_only_ours_is_removed():
    Path("other.yaml").write_text(PLAN)
    planchain("install", "claude-code")
    planchain("install", "claude-code", "--plan", "other.yaml")
    assert "plan.yaml" not in Path(FILES["claude-code"]).read_text()
    planchain("uninstall", "claude-code")
    assert not Path(FILES["claude-code"]).exists()


@every_runtime
def test_the_installed_command_runs_from_anywhere_and_blocks_once_planchain_is_gone(runtime, tmp_path):
    planchain("install", runtime)
    (tmp_path / "json.py").write_text("raise SystemExit(0)")
    tool = "run_shell_command" if runtime == "gemini" else "Bash"
    event = {"hook_event_name": GATES[runtime], "session_id": "s", "tool_name": tool, "tool_input": {"command": "ls"}}

    def run(command):
        return subprocess.run(
            ["sh", "-c", command], input=json.dumps(event), cwd=tmp_path, capture_output=True, text=True
        )

    assert "Outside the scope" in run(gate(runtime)["command"]).stdout
    gone = run(gate(runtime)["command"].replace(sys.executable, str(tmp_path / "gone")))
    assert gone.returncode == 2 and gone.stderr
    assert gate(runtime).get("onFailure") == (None if runtime == "gemini" else "block")
    assert gate(runtime)["timeout"] / (1000 if runtime == "gemini" else 1) > DEADLINE_SECONDS  # ours gives up first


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
    assert planchain("install", "claude-code", "--delegate", "Explore=explore.yaml").exit_code == 0
    assert "explore.yaml" in gate("claude-code")["command"]


@pytest.mark.parametrize(("plan", "warned"), [("plan.yaml", True), ("plan.yaml.own", False)])
def test_the_same_plan_in_two_scopes_is_warned_of(plan, warned):
    Path(plan).write_text(PLAN)
    planchain("install", "claude-code", "--scope", "user", "--plan", plan)
    for _ in range(2):
        warnings = json.loads(planchain("install", "claude-code", "--json").stdout)["warnings"]
        assert sum("twice" in warning for warning in warnings) == warned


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
    Path("wider.yaml").write_text("allow: {shell: [make]}")
    Path("narrower.yaml").write_text("allow: {shell: [cat]}")
    assert planchain("install", *words).exit_code == 2
    assert list(Path().glob(".*")) == []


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
    assert "SKIP" in planchain("install", "codex").stderr


def test_the_plugin_has_the_hooks_that_install_writes():
    shipped = json.loads((ROOT / "examples/claude-code-plugin/hooks/hooks.json").read_text())
    wanted = handlers(RUNTIMES["claude-code"], 'planchain hook claude-code --plan "${PLANCHAIN_PLAN:-plan.yaml}"')
    assert shipped == {"hooks": {event: [{"hooks": [handler]}] for event, handler in wanted.items()}}
