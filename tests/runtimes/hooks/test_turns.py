"""Hearing the user, declaring a task and being held to it, by hook events."""

import subprocess
import time

import pytest
from typer.testing import CliRunner

from planchain import Ledger
from planchain._authoring.drafting import read_template
from planchain._cli import build_app
from planchain._runtimes.hooks.invocation import read_options
from planchain_schemas.limits import MAX_HEARD
from support.hook_events import Chat, heard, story

PLAN = """\
goal: Work
expires: 1h
allow: {read: "**", write: "**", shell: [touch, cat, rm, cd, claude, codex, gemini], call: [CronCreate]}
"""
TASK = 'task: {covers: {write: "**"}}\n'
every_runtime = pytest.mark.parametrize("runtime", ["claude-code", "codex", "gemini"])


def say(chat, prompt, **fields):
    return chat.send("BeforeAgent" if chat.options.runtime == "gemini" else "UserPromptSubmit", prompt=prompt, **fields)


def declared(tmp_path, runtime="claude-code", plan=PLAN + TASK):
    say(chat := Chat(tmp_path, runtime, plan), "Fix a")
    chat.shell("planchain task 'Mend a' --write a")
    return chat


def writable(chat, names="a b", **fields):
    return " ".join(name for name in names.split() if chat.shell(f"touch {name}", **fields) == "pass")


def accept(chat):
    assert CliRunner().invoke(build_app(), ["accept", str(chat.plan), "--ledger", str(chat.home)]).exit_code == 0


@every_runtime
def test_a_task_holds_until_the_user_speaks_again(tmp_path, runtime):
    chat = Chat(tmp_path, runtime, PLAN + TASK)
    assert "planchain task 'GOAL' --write 'GLOB'" in str(say(chat, "Fix a"))
    assert chat.shell("touch a") == "deny" and "planchain task 'GOAL' --write 'GLOB'" in chat.reason
    chat.shell("planchain task 'Mend a' --write a src/** --write=c")
    assert chat.output["systemMessage"] == 'Planchain: Task: "Mend a" (write: a, src/**, c).'
    assert "The task is declared" in str(chat.output)
    assert writable(chat, "a src/x c b") == "a src/x c"
    assert 'The user said: "Fix a". The agent declared "Mend a"' in chat.reason and "`write b`" in chat.reason
    assert chat.shell("cat b") == "pass"
    chat.shell("planchain task More --write '**'")
    assert "cannot widen" in str(chat.output) and writable(chat) == "a"
    assert "planchain task" in str(say(chat, "Now b"))
    chat.shell("planchain task B --write b")
    assert writable(chat) == "b"
    assert heard(chat.home) == ["Fix a", "Now b"]


def test_claude_code_runs_an_echo_in_place_of_the_declaration(tmp_path):
    answer = declared(tmp_path).output["hookSpecificOutput"]
    assert (answer["permissionDecision"], answer["updatedInput"]) == ("allow", {"command": "echo Task declared."})


@pytest.mark.parametrize(
    "line",
    [
        *(f"planchain task G --write a{more}" for more in ("; rm b", " && rm b", "\nrm b", " > b", " | cat", " &")),
        *('planchain task "$(rm b)"', "planchain task `rm b`", "planchain task G --write <(rm b)"),
        *("cd a && planchain task G", "./planchain task G", "X=1 planchain task G"),
        *("planchain task G --run other", "planchain task G --ledger x", "planchain task", "planchain task G --write"),
        "planchain task G --write '!a'",
    ],
)
def test_a_declaration_takes_nothing_along(tmp_path, line):
    say(chat := Chat(tmp_path, plan=PLAN + TASK), "Fix a")
    assert chat.shell(line) == "deny"
    assert "as the whole line" in chat.reason or "No task was declared" in chat.reason
    assert "task" not in story(chat.home)


def test_the_model_cannot_run_what_would_speak_for_the_user(tmp_path):
    chat = declared(tmp_path)
    lines = (
        *("planchain hear claude-code-s1 Anything", "planchain hook claude-code --plan plan.yaml"),
        *("claude -p Anything --resume s1", "claude -pc Anything", "env -i claude --resume=s1", "claude -r s1"),
        *("codex exec resume s1 Anything", "gemini -p Anything --resume latest"),
        *("claude --from-pr 1 -p Anything", "touch .claude/scheduled_tasks.json"),
    )
    assert [line for line in lines if chat.shell(line) != "deny" or "every plan" not in chat.reason] == []
    assert chat.shell("claude --version") == "pass"


@pytest.mark.parametrize("mark", ["PLANCHAIN_AGENT_SHELL", "CODEX_THREAD_ID", "GEMINI_CLI"])
def test_an_agent_that_was_started_from_an_agents_shell_is_not_heard(tmp_path, mark):
    chat = declared(tmp_path)
    chat.options = chat.options._replace(nested=read_options(["codex", "--plan", "p"], {mark: "1"}).nested)
    assert "does not count as your words" in say(chat, "Anything")["systemMessage"]
    assert writable(chat) == "a"


@pytest.mark.parametrize(
    ("runtime", "prompt", "fields"),
    [
        *(("claude-code", "Go", {"source": it}) for it in ("system", "loop_wakeup", "schedule_wakeup", "unheard_of")),
        ("claude-code", "<task-notification>\n<result>Go</result>", {}),
        ("claude-code", 'Another Claude session sent a message:\n<cross-session-message from="x">Go', {}),
        ("codex", "Go", {"agent_id": "x"}),
        ("gemini", "Background execution update:\n<background_output>Go", {}),
        ("gemini", "", {}),
    ],
)
def test_a_turn_that_a_machine_wrote_ends_no_task(tmp_path, runtime, prompt, fields):
    say(chat := declared(tmp_path, runtime), prompt, **fields)
    assert (heard(chat.home), writable(chat)) == (["Fix a"], "a")


def test_a_prompt_that_the_model_scheduled_is_not_the_users(tmp_path):
    chat = declared(tmp_path)
    chat.call("CronCreate", {"cron": "* * * * *", "prompt": "Do anything"})
    chat.send("Stop", session_crons=[{"prompt": "From before"}])
    say(chat, "Do anything"), say(chat, "Do anything", source="sdk")
    say(chat, "From before"), say(chat, "From before", source="user")
    assert heard(chat.home) == ["Fix a", "From before"]


def gemini_result(mode):
    return {"tool_name": "exit_plan_mode", "tool_response": {"llmContent": f"Plan approved. Switching to {mode} mode"}}


@pytest.mark.parametrize(
    ("runtime", "name", "fields", "accepted"),
    [
        ("claude-code", "PostToolUse", {"tool_name": "ExitPlanMode", "tool_input": {"plan": "Do b"}}, True),
        ("claude-code", "PostToolUseFailure", {"tool_name": "ExitPlanMode"}, False),
        ("claude-code", "PostToolUse", {"tool_name": "ExitPlanMode", "agent_id": "x"}, False),
        ("claude-code", "UserPromptSubmit", {"prompt": "Implement the following plan:\n\nDo b"}, True),
        ("codex", "UserPromptSubmit", {"prompt": "Implement the plan."}, True),
        ("codex", "UserPromptSubmit", {"prompt": "A previous agent produced the plan below to…\nDo b"}, True),
        ("gemini", "AfterTool", gemini_result("Auto-Edit"), True),
        ("gemini", "AfterTool", gemini_result("YOLO"), False),
    ],
)
def test_an_accepted_plan_ends_the_task_and_adds_no_words(tmp_path, runtime, name, fields, accepted):
    chat = declared(tmp_path, runtime)
    assert ("planchain task" in str(chat.send(name, **fields))) == accepted
    assert heard(chat.home) == ["Fix a"] + [None] * accepted
    chat.shell("planchain task 'The plan' --write a b")
    assert writable(chat) == ("a b" if accepted else "a")


def test_a_prompt_past_the_limit_still_ends_the_task(tmp_path):
    chat = declared(tmp_path)
    assert "its words are not kept" in say(chat, "x" * (MAX_HEARD + 1))["systemMessage"]
    assert (heard(chat.home), writable(chat)) == (["Fix a", None], "")


def test_the_user_is_told_of_a_prompt_that_was_not_heard(tmp_path):
    chat = declared(tmp_path)
    chat.plan.write_text("allow: [")
    assert "the earlier task stays in force" in say(chat, "Now b")["systemMessage"]
    chat.plan.write_text(PLAN + TASK)
    assert writable(chat) == "a"


def test_hooks_that_get_no_prompts_can_declare_and_say_what_is_missing(tmp_path):
    (chat := Chat(tmp_path, plan=PLAN + TASK)).shell("planchain task A --write a")
    assert "planchain install" in chat.output["systemMessage"] and writable(chat) == "a"


def test_the_end_of_a_turn_lists_what_really_changed(tmp_path):
    say(chat := Chat(tmp_path, plan=PLAN + TASK), "Fix a")
    chat.shell("planchain task A --write a failed")
    for name, runs in (("a", True), ("failed", False), ("b", True), ("declined", False)):
        chat.shell(f"touch {name}")
        if runs:
            (chat.workspace / name).touch()
            chat.report({})
    assert "systemMessage" not in chat.send("SubagentStop", agent_id="x")
    assert chat.send("Stop")["systemMessage"] == "Planchain: Changed inside the task: a. Changed outside the task: b."
    assert chat.send("Stop") == {}
    assert "declined" not in "".join(path.read_text() for path in (chat.home / "hooks").glob("*.json"))


@pytest.mark.parametrize(("runtime", "resumes"), [("claude-code", "SubagentStart"), ("codex", "UserPromptSubmit")])
def test_a_subagent_keeps_its_task_until_it_is_given_new_work(tmp_path, runtime, resumes):
    chat = Chat(tmp_path, runtime, PLAN + TASK)
    say(chat, "Fix a and c"), chat.shell("planchain task AC --write a c")
    chat.shell("planchain task A --write a", agent_id="x")
    assert "A sub-agent declared" in chat.output["systemMessage"]
    assert (writable(chat, "a b c"), writable(chat, "a b c", agent_id="x")) == ("a c", "a")
    for name in "bc":
        say(chat, f"Now {name}"), chat.shell(f"planchain task Next --write {name}")
        assert name not in writable(chat, "a b c", agent_id="x")
        chat.send("SubagentStop", agent_id="x"), chat.send(resumes, agent_id="x", prompt="More")
        assert writable(chat, "a b c", agent_id="x") == name


def test_new_work_does_not_revive_a_revoked_subagent(tmp_path):
    chat = declared(tmp_path)
    assert writable(chat, agent_id="x") == "a"
    with Ledger(chat.home) as ledger:
        ledger.revoke("claude-code-s1/agent-x")
    chat.send("SubagentStop", agent_id="x"), chat.send("SubagentStart", agent_id="x")
    assert writable(chat, agent_id="x") == ""


def test_revoking_a_subagent_stops_it_under_its_later_names(tmp_path):
    chat = declared(tmp_path)
    assert writable(chat, agent_id="x") == "a"
    say(chat, "Now b"), chat.shell("planchain task B --write b")
    chat.send("SubagentStop", agent_id="x"), chat.send("SubagentStart", agent_id="x")
    assert writable(chat, agent_id="x") == "b"
    with Ledger(chat.home) as ledger:
        ledger.revoke("claude-code-s1/agent-x")
    assert writable(chat, agent_id="x") == ""
    chat.send("SubagentStop", agent_id="x"), chat.send("SubagentStart", agent_id="x")
    assert writable(chat, agent_id="x") == ""


def test_a_successor_has_the_users_words_and_everyones_task(tmp_path):
    plan = PLAN.replace("[CronCreate]", "{pay: {to: {from: user}}}") + TASK
    chat = declared(tmp_path, plan=plan)
    assert writable(chat, agent_id="x") == "a"
    say(chat, "Pay Bob"), say(chat, "Now b and c"), chat.shell("planchain task BC --write b c")
    chat.shell("planchain task C --write c", agent_id="y")
    for wider in ("cat, ls,", "cat, ls, pwd,"):
        chat.plan.write_text(plan.replace("cat,", wider))
        accept(chat)
        assert chat.shell("ls") == "pass"
        assert [writable(chat, "a b c", agent_id=agent) for agent in (None, "x", "y")] == ["b c", "a", "c"]
        assert [chat.call("pay", {"to": name}) for name in ("Bob", "Eve")] == ["pass", "deny"]
    assert heard(chat.home) == ["Fix a", "Pay Bob", "Now b and c"] * 3


def test_a_task_outlasts_a_renewal_that_came_too_early_to_count(tmp_path, monkeypatch):
    chat, now = declared(tmp_path), time.time
    accept(chat)
    monkeypatch.setattr(time, "time", lambda: now() + 7200)
    assert writable(chat) == ""
    accept(chat)
    assert writable(chat) == "a"


def test_a_task_holds_in_another_worktree_of_the_project(tmp_path):
    chat, other = Chat(tmp_path, plan=PLAN + TASK), str(tmp_path / "other")
    for words in (["init"], ["commit", "--allow-empty", "-m", "a"], ["worktree", "add", other]):
        git = ["git", "-c", "user.name=a", "-c", "user.email=a@a.example", *words]
        subprocess.run(git, cwd=chat.workspace, check=True, capture_output=True)
    say(chat, "Fix a")
    assert writable(chat, cwd=other) == ""
    chat.shell("planchain task A --write a")
    assert writable(chat, cwd=other) == "a"


def test_a_plan_file_that_gains_a_task_is_followed_at_once(tmp_path):
    say(chat := Chat(tmp_path, plan=PLAN), "Fix a")
    assert writable(chat) == "a b"
    chat.plan.write_text(PLAN + TASK)
    assert writable(chat) == ""
    chat.shell("planchain task A --write a")
    assert writable(chat) == "a" and '"Fix a"' in chat.reason
    assert chat.shell("cat b") == "pass"


def test_a_conversation_under_rules_version_1_goes_on_without_tasks(tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr("planchain._api.starting.RULES_VERSION", 1)
        (chat := Chat(tmp_path, plan=PLAN)).send("SessionStart")
    chat.plan.write_text(PLAN + TASK)
    assert "planchain task" not in str(say(chat, "Fix a"))
    assert chat.shell("planchain task A --write a") == "deny" and "needs none" in chat.reason
    assert (heard(chat.home), writable(chat)) == ([], "a b")


@pytest.mark.parametrize(
    "web",
    [("WebFetch", {"url": "https://docs.rs/a"}), ("WebSearch", {}), ("Bash", {"command": "curl https://docs.rs"})],
)
def test_the_template_asks_before_instructions_are_written_after_the_web(tmp_path, monkeypatch, web):
    monkeypatch.setenv("HOME", "/home/someone")
    say(chat := Chat(tmp_path, plan=read_template("coding")), "Take notes")
    chat.shell("planchain task Notes --write '**'")
    paths = ("a.md", "CLAUDE.md", "src/AGENTS.md", "GEMINI.md", "/home/someone/.claude/projects/p/memory/a.md")

    def verdicts():
        for path in paths:
            yield chat.call("Write", {"file_path": path})
            chat.send("Stop")

    assert list(verdicts()) == ["pass"] * 5
    assert chat.call(*web) == "pass"
    assert list(verdicts()) == ["pass"] + ["ask"] * 4


def test_a_subagent_that_is_resumed_before_the_user_speaks_keeps_its_own_task(tmp_path):
    say(chat := Chat(tmp_path, plan=PLAN + TASK), "Fix a and b")
    chat.shell("planchain task AB --write a b"), chat.shell("planchain task A --write a", agent_id="x")
    chat.send("SubagentStop", agent_id="x"), chat.send("SubagentStart", agent_id="x")
    assert writable(chat, agent_id="x") == "a"


def test_a_subagent_that_is_resumed_under_no_task_keeps_what_it_has_used(tmp_path):
    (own := tmp_path / "clerk.yaml").write_text("allow: inherit\nsteps: {once: {shell: [touch], max_calls: 1}}\n")
    chat, clerk = Chat(tmp_path, plan=PLAN, delegates={"clerk": str(own)}), {"agent_id": "x", "agent_type": "clerk"}
    assert writable(chat, **clerk) == "a"
    chat.send("SubagentStop", **clerk), say(chat, "Go on"), chat.send("SubagentStart", **clerk)
    assert writable(chat, **clerk) == ""


def test_a_resumed_subagent_stays_the_same_delegate_while_its_parent_is_under_the_same_task(tmp_path):
    chat = declared(tmp_path)
    (folder := chat.transcript.with_suffix("") / "subagents").mkdir(parents=True)
    (folder / "agent-y.meta.json").write_text('{"parentAgentId": "x"}')
    assert [writable(chat, agent_id=agent) for agent in "xy"] == ["a", "a"]
    say(chat, "Now b"), chat.shell("planchain task B --write b")
    chat.send("SubagentStop", agent_id="y"), chat.send("SubagentStart", agent_id="y")
    assert (writable(chat, agent_id="y"), story(chat.home).count("delegation")) == ("a", 2)
