"""When a `confined` rule matches in a hook: only where the rewritten line is sure to be the one that runs."""

import json
import os
import shlex
import subprocess

import pytest

from planchain._runtimes.hooks import shell_check
from support.commands import run
from support.effects import make_files
from support.hook_events import Chat, entries
from support.sandbox import Server, get, python

PLAN = """\
goal: Build
otherwise: ask
allow: {read: "**", write: "**", shell: [{confined: "*"}, ls, git log, grep]}
deny: {read: "**/.env"}
"""
RUNTIMES = ["claude-code", "codex", "gemini"]


def hooks(event, matcher=""):
    return json.dumps({"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": "other"}]}]}})


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, sandbox):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "user").mkdir()
    return tmp_path / "user"


def rewritten(chat, line, **fields):
    """The arguments that the runtime is to run instead, if any."""
    chat.shell(line, **fields)
    answer = chat.output.get("hookSpecificOutput", {})
    return answer.get("updatedInput") or answer.get("tool_input")


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_original_is_judged_and_ends_the_rewritten_line(tmp_path, runtime):
    chat, line = Chat(tmp_path, runtime, PLAN), "make 'a b'\necho $HOME"
    assert rewritten(chat, "ls") is None
    assert shlex.split(rewritten(chat, line)["command"])[-1] == line
    assert line.encode() in entries(chat.home, "action")[-1][0].detail


@pytest.mark.parametrize(
    ("runtime", "files", "named"),
    [
        ("claude-code", {".claude/settings.json": hooks("PreToolUse", "Bash")}, "settings.json"),
        ("claude-code", {".claude/settings.json": "{ // mine"}, "settings.json"),
        ("claude-code", {".claude/settings.json": '{"permissions": {"deny": ["Bash(make ship:*)"]}}'}, "A rule in"),
        (
            "claude-code",
            {".claude/settings.json": '{"sandbox": {"enabled": true}}'},
            "/sandbox",
        ),
        (
            "claude-code",
            {
                ".claude/settings.json": '{"enabledPlugins": {"a@b": true}}',
                ".claude/plugins/installed_plugins.json": '{"plugins": {"a@b": [{"installPath": "HOME/a"}]}}',
                "a/hooks/hooks.json": hooks("PreToolUse"),
            },
            "a/hooks/hooks.json",
        ),
        ("codex", {".codex/hooks.json": hooks("PreToolUse")}, "hooks.json"),
        ("codex", {".codex/config.toml": '[hooks.state."a@b:hooks.json:pre_tool_use:0:0"]\ntrusted_hash = "1"'}, "a@b"),
        (
            "codex",
            {".codex/rules/a.rules": 'prefix_rule(pattern=["make", ["a", "ship"]], decision="prompt")'},
            "a.rules",
        ),
        ("codex", {"../chat.jsonl": '{"payload": {"cli_version": "0.120.0"}}\n'}, "Upgrade Codex"),
        ("gemini", {".gemini/extensions/a/hooks/hooks.json": hooks("BeforeTool")}, "extensions/a"),
        ("gemini", {".gemini/policies/a.toml": '[[rule]]\ncommandPrefix = "make"\ndecision = "deny"'}, "a.toml"),
        ("gemini", {".gemini/settings.json": '{"security": {"toolSandboxing": true}}'}, "toolSandboxing"),
    ],
)
def test_where_a_rewrite_could_be_lost_or_would_hide_the_line_the_rule_does_not_match(
    tmp_path, home, runtime, files, named
):
    make_files(home, {name: text.replace("HOME", str(home)) for name, text in files.items()})
    chat = Chat(tmp_path, runtime, PLAN)
    assert rewritten(chat, "make 'ship'") is None
    assert "planchain approve" in chat.reason and named in chat.reason
    assert chat.shell("ls") == "pass"


@pytest.mark.parametrize(
    ("runtime", "files"),
    [
        ("claude-code", {".claude/settings.json": hooks("PreToolUse", "Edit|Write")}),
        ("claude-code", {".claude/settings.json": '{"permissions": {"ask": ["Bash(make ship *)", "Bash(rm:*)"]}}'}),
        ("codex", {".codex/config.toml": '[hooks.state."/elsewhere/.codex/hooks.json:pre_tool_use:0:0"]'}),
        ("codex", {".codex/rules/a.rules": 'prefix_rule(pattern=["make"], decision="allow")'}),
        ("gemini", {".gemini/extensions/a/hooks/hooks.json": hooks("AfterTool")}),
    ],
)
def test_settings_about_other_things_do_not_stand_in_the_way(tmp_path, home, runtime, files):
    make_files(home, files)
    assert rewritten(Chat(tmp_path, runtime, PLAN), "make perform")


def test_a_command_in_a_skill_is_not_confined(tmp_path):
    chat = Chat(tmp_path, plan=PLAN)
    chat.send("PreSkillShellCommand", tool_name="Bash", tool_input={"command": "make"})
    assert chat.reply.status == 2 and "skill" in chat.reply.stderr


@pytest.mark.parametrize("reports_the_rewrite", [True, False])
def test_a_line_that_never_reached_the_sandbox_ends_the_rule_and_proves_no_success(tmp_path, reports_the_rewrite):
    chat = Chat(tmp_path, plan=PLAN)
    args = rewritten(chat, "make")
    told = chat.report({}, tool_input=args if reports_the_rewrite else {"command": "make"})["systemMessage"]
    assert "no `confined` rule matches" in told
    assert entries(chat.home, "outcome")[0][1].ok is None
    assert (rewritten(chat, "make"), "start a new one" in chat.reason) == (None, True)


def test_with_no_sandbox_the_question_status_and_install_say_why(tmp_path, monkeypatch):
    for module in ("_runtimes.hooks.confining", "_runtimes.hooks.status", "_sandbox.availability"):
        monkeypatch.setattr(f"planchain.{module}.obstacle", lambda: "It is missing. Run `mend`.")
    chat = Chat(tmp_path, "gemini", PLAN)
    chat.send("BeforeAgent", prompt="Build")
    assert rewritten(chat, "make") is None
    assert "Run `mend`" in chat.reason and "Run `mend`" in chat.send("AfterAgent")["systemMessage"]
    monkeypatch.chdir(chat.workspace)
    for command in (["install", "gemini", "--ledger", chat.home], ["status"], ["init", "-", "--template", "coding"]):
        assert "Run `mend`" in " ".join((printed := run(*command)).split())
    assert "confined:" not in printed


def test_with_no_sandbox_a_piped_grep_with_context_goes_ahead(tmp_path):
    chat = Chat(tmp_path, plan=PLAN.replace('{confined: "*"}, ', ""))
    (chat.workspace / ".env").touch()  # which the `grep` of Claude Code would read
    assert rewritten(chat, "git log | grep -3 x") == {"command": "git log | grep -3 x --exclude=.env"}


def test_the_shell_lets_no_other_line_start_before_a_confined_one(tmp_path, home):
    make_files(home, {".claude/settings.json": hooks("PreToolUse")})
    chat = Chat(tmp_path, plan=PLAN)
    shell_check.add_to(str(script := tmp_path / "env.sh"), str(chat.home), "s1")

    def start(line):
        whole = f"{script.read_text()}\n: && eval {shlex.quote(line)}"
        return subprocess.Popen(["bash", "-c", whole], cwd=chat.workspace, stdout=subprocess.PIPE, text=True)

    confined = rewritten(chat, "awk 'BEGIN {print 1}'")["command"]
    with start("echo outside") as outside, start(confined) as inside:
        assert (inside.communicate()[0], outside.communicate()[0]) == ("1\n", "outside\n")
    assert rewritten(chat, "make")
    with start("touch replaced") as replaced:
        assert (replaced.wait(), os.path.exists(chat.workspace / "replaced")) == (126, False)


def run_confined(chat, line):
    """As a runtime would. Gives what the model and the user are told."""
    args = rewritten(chat, line)
    done = subprocess.run(["bash", "-c", args["command"]], cwd=chat.workspace, capture_output=True, text=True)
    return done.stdout + done.stderr, chat.report({}, tool_input=args).get("systemMessage", "")


def test_a_change_beyond_the_task_is_shown_to_both_and_the_next_write_asks(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + 'task: {covers: {write: "**"}}')
    chat.send("UserPromptSubmit", prompt="Fix a"), chat.shell("planchain task A --write a")
    assert ["stray" in text for text in run_confined(chat, python("open('stray', 'w')"))] == [True, True]
    assert chat.call("Write", {"file_path": "a"}) == "ask"


def test_a_connection_that_waits_is_answered_in_the_conversation_for_good(tmp_path):
    chat = Chat(tmp_path, plan=PLAN)
    chat.send("UserPromptSubmit", prompt="Get it")
    with Server() as server:
        server.pages["/a"] = b"the page"
        for_model, for_user = run_confined(chat, get(f"{server.url}/a"))
        assert "the page" not in for_model and "Reply `approve`" in for_user
        chat.send("Stop"), chat.send("UserPromptSubmit", prompt="always")
        assert server.url in chat.plan.read_text()
        assert "the page" in run_confined(chat, get(f"{server.url}/a"))[0]
