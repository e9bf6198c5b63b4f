"""One conversation is one run: its calls, outcomes, sub-agents and model use."""

import json
import re
import shutil
import sysconfig

import pytest

from planchain import Ledger
from planchain._runtimes.hooks import conversation
from planchain._runtimes.hooks.respond import respond
from support.hook_events import PLAN, STEPS, Chat, entries, story

RUNTIMES = pytest.mark.parametrize("runtime", ["claude-code", "codex", "gemini"])


def notes_of(chat):
    return json.loads((chat.home / f"hooks/{chat.options.runtime}-s1.json").read_text())


def outcomes(chat):
    return [record.ok for _, record in entries(chat.home, "outcome")]


@RUNTIMES
def test_the_runtimes_contracts_apply_without_use_and_an_allowed_call_is_left_to_the_runtime(tmp_path, runtime):
    chat = Chat(tmp_path, runtime)
    assert chat.shell("echo hi > deploy/a") == "pass"
    assert chat.reply.stdout == ""
    assert chat.shell("echo hi > deploy/prod/a") == "deny"
    assert 'Denied by "Tidy the deployment", plan.yaml:11' in chat.reason
    assert story(chat.home) == ["plan", "allow", "deny"]


@RUNTIMES
@pytest.mark.parametrize(
    "line",
    [
        "rm plan.yaml",
        "touch .claude/settings.local.json",
        "touch .codex/hooks.json",
        "touch .gemini/settings.json",
        "cat ../ledger/keys/owner.pem",
        "rm ../ledger/hooks/x.sock",
        "planchain approve 12345678",
        "planchain uninstall codex",
        "planchain accept",
        "touch ~/.gemini/extensions/planchain/hooks/hooks.json",
        f"touch {sysconfig.get_path('purelib')}/off.pth",
    ],
)
def test_no_plan_lets_the_agent_switch_its_limits_off(tmp_path, runtime, line):
    chat = Chat(tmp_path, runtime, 'goal: g\nallow: {read: ["/**"], write: ["/**"], shell: ["*"]}')
    assert chat.shell(line) == "deny"
    assert "every plan" in chat.reason


def test_each_conversation_has_its_own_run_whatever_its_id(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "budget: {calls: 1}")
    sessions = ["s1", "../../s1", "x" * 500]
    assert [chat.shell("true", session_id=session) for session in sessions * 2] == ["pass"] * 3 + ["deny"] * 3
    assert entries(chat.home, "plan")[0][0].run == "claude-code-s1"


def test_the_events_directory_is_where_the_call_starts(tmp_path):
    chat = Chat(tmp_path)
    (chat.workspace / "deploy/prod").mkdir(parents=True)
    assert chat.shell("touch a") == "deny"
    assert chat.shell("touch a", cwd=str(chat.workspace / "deploy")) == "pass"
    assert chat.shell("touch a", cwd=str(chat.workspace / "deploy/prod")) == "deny"


@RUNTIMES
def test_one_call_is_one_decision_however_many_hooks_of_a_plan_hear_it(tmp_path, runtime):
    chat = Chat(tmp_path, runtime, PLAN + "budget: {calls: 2}")
    hooks = [chat.options._replace(command="plugin"), chat.options._replace(command="install", plan=str(chat.plan))]

    def to_both(name, **fields):
        hooks.reverse()
        return [respond(options, json.dumps(chat.event(name, **fields)).encode()) for options in hooks]

    first, second = to_both("SessionStart")
    assert "Planchain: On, under" in first.stdout and second.stdout == ""
    tool, gate = ("run_shell_command", "BeforeTool") if runtime == "gemini" else ("Bash", "PreToolUse")
    replies = [to_both(gate, tool_name=tool, tool_input={"command": "echo hunter2"}) for _ in range(3)]
    assert [(first.status, first == second) for first, second in replies] == [(0, True), (0, True), (2, True)]
    assert story(chat.home) == ["plan", "allow", "allow", "deny"]
    assert "hunter2" not in (chat.home / f"hooks/{runtime}-s1.json").read_text()


def test_a_hook_that_falls_far_behind_another_judges_nothing_again(tmp_path):
    chat = Chat(tmp_path)
    hooks = [chat.options._replace(command=command) for command in ("quick", "slow")]
    calls = [chat.event("PreToolUse", tool_name="Read", tool_input={"file_path": str(n)}) for n in range(30)]
    for events in ([chat.event("SessionStart")], calls):
        assert {respond(options, json.dumps(event).encode()).status for options in hooks for event in events} == {0}
    assert story(chat.home) == ["plan", *["allow"] * 30]


def test_what_one_of_two_installs_adds_holds_whichever_answers_first(tmp_path):
    chat = Chat(tmp_path, command="install", delegates={"Explore": "explore.yaml"}, auto_allow=True)
    (chat.workspace / "explore.yaml").write_text("allow: {shell: [cat]}")
    chat.send("SessionStart")
    install, chat.options = chat.options, chat.options._replace(command="plugin", delegates={}, auto_allow=False)
    assert chat.shell("true", agent_id="a", agent_type="Explore") == "deny"
    assert chat.shell("true") == "pass"
    chat.options = install
    assert chat.send("PreToolUse", **chat.last)["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert story(chat.home).count("allow") == 1


def test_the_notes_of_two_ledgers_share_no_digest_of_a_call(tmp_path):
    digests = []
    for name in "ab":
        (folder := tmp_path / name).mkdir()
        (chat := Chat(folder, "gemini")).shell("echo 1234")
        digests.append(set(re.findall("[0-9a-f]{64}", json.dumps(notes_of(chat)["calls"]))))
    assert digests[0] and not digests[0] & digests[1]


def test_two_installed_plans_both_judge(tmp_path):
    chat = Chat(tmp_path)
    (chat.workspace / "other.yaml").write_text("goal: Nothing")
    assert chat.shell("true") == "pass"
    chat.options = chat.options._replace(plan="other.yaml")
    assert chat.shell("true") == "deny"
    assert len(entries(chat.home, "plan")) == 2


@pytest.mark.parametrize("runtime", ["claude-code", "codex"])
def test_the_brief_returns_after_compaction_with_what_is_spent(tmp_path, runtime):
    chat = Chat(tmp_path, runtime, PLAN + "budget: {calls: 9}")
    assert "Tidy the deployment" in chat.send("SessionStart")["hookSpecificOutput"]["additionalContext"]
    assert chat.send("UserPromptSubmit") == {}
    chat.shell("true")
    assert "1 of 9 calls" in chat.send("SessionStart", source="compact")["hookSpecificOutput"]["additionalContext"]
    assert outcomes(chat) == []


def test_gemini_gets_the_brief_with_the_first_prompt_after_compression(tmp_path):
    chat = Chat(tmp_path, "gemini")
    chat.send("SessionStart")
    assert chat.send("BeforeAgent") == {}
    chat.send("PreCompress")
    assert "Tidy the deployment" in chat.send("BeforeAgent")["hookSpecificOutput"]["additionalContext"]


def test_a_revocation_stops_the_next_call(tmp_path):
    chat = Chat(tmp_path)
    chat.shell("true")
    with Ledger(chat.home) as ledger:
        ledger.revoke("claude-code-s1")
    assert chat.shell("true") == "deny"


def test_lost_notes_neither_refill_a_budget_nor_leave_a_step_stuck(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + STEPS + "budget: {calls: 3}")
    chat.shell("touch deploy/a")
    shutil.rmtree(chat.home / "hooks")
    chat.send("UserPromptSubmit")
    chat.shell("grep a deploy/a")
    chat.report({})
    assert [chat.shell("echo ship"), chat.shell("true")] == ["pass", "deny"]


@pytest.mark.parametrize(
    ("runtime", "response", "ok"),
    [
        ("claude-code", {"stdout": "", "interrupted": False}, True),
        ("claude-code", {"returnCodeInterpretation": "No matches found"}, None),
        ("claude-code", {"backgroundTaskId": "b1"}, None),
        ("claude-code", {"interrupted": True}, None),
        ("codex", "Process exited with code 0", None),
        ("gemini", {"llmContent": "<untrusted_context>\nOutput: a\nProcess Group PGID: 7\n</untrusted_context>"}, True),
        ("gemini", {"llmContent": "<untrusted_context>\nOutput: (empty)\nExit Code: 1\n</untrusted_context>"}, False),
        ("gemini", {"llmContent": "Command was cancelled by user before it could complete."}, None),
        ("gemini", {"error": {"message": "no"}}, False),
    ],
)
def test_only_a_known_success_completes_a_step(tmp_path, runtime, response, ok):
    chat = Chat(tmp_path, runtime, PLAN + STEPS)
    chat.shell("grep a b")
    chat.report(response)
    assert outcomes(chat) == [ok]
    assert chat.shell("echo ship") == ("pass" if ok else "deny")


def test_a_call_that_another_hook_rewrote_completes_no_step(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + STEPS)
    chat.shell("grep a b")
    chat.report({}, tool_input={"command": "true"})
    assert chat.shell("echo ship") == "deny"


@pytest.mark.parametrize("end", ["PostToolBatch", "Stop", "UserPromptSubmit", "SessionStart", "SessionEnd"])
def test_a_call_that_never_reports_stops_blocking_the_steps_that_it_resets(tmp_path, end):
    chat = Chat(tmp_path, plan=PLAN + STEPS)
    chat.shell("touch deploy/a")
    chat.send(end, tool_calls=[chat.last])
    assert outcomes(chat) == [None]
    chat.shell("grep a deploy/a")
    chat.report({})
    assert chat.shell("echo ship") == "pass"


def test_the_main_agents_stop_leaves_a_running_subagents_call_open(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + STEPS)
    chat.shell("touch deploy/a", agent_id="a1")
    chat.send("Stop", background_tasks=[{"id": "a1"}])
    assert outcomes(chat) == []
    chat.send("SubagentStop", agent_id="a1")
    assert outcomes(chat) == [None]


def test_a_codex_command_that_is_still_running_has_no_outcome(tmp_path):
    chat = Chat(tmp_path, "codex")
    chat.shell("true")
    running = "Wall time: 10 seconds\nProcess running with session ID 7\nOutput:\n"
    chat.write_line(
        type="response_item", payload={"type": "function_call_output", "call_id": "call-0", "output": running}
    )
    chat.shell("true")
    assert outcomes(chat) == []
    item = {"id": "call-0", "status": "failed", "exit_code": 1}
    chat.write_line(type="event_msg", payload={"type": "item_completed", "item": item})
    chat.shell("true")
    assert outcomes(chat) == [False]


def test_a_codex_review_charges_nothing_and_a_remote_target_is_refused(tmp_path):
    chat = Chat(tmp_path, "codex")
    assert [chat.shell(line, review_only=True) for line in ("true", "ls")] == ["pass", "deny"]
    assert chat.shell("true", tool_target_is_remote=True) == "deny"
    assert story(chat.home) == ["plan", "deny"]


@pytest.mark.parametrize("path", ["deploy/%70rod/a", "@deploy/a", "file:///deploy/a", "deploy/elsewhere"])
def test_a_path_that_gemini_would_guess_at_is_refused(tmp_path, path):
    chat = Chat(tmp_path, "gemini", 'goal: g\nallow: {write: ["**"]}')
    assert chat.call("replace", {"file_path": path, "old_string": "a", "new_string": "b"}) == "deny"
    assert "absolute" in chat.reason
    assert chat.call("replace", {"file_path": "new", "old_string": "", "new_string": "b"}) == "pass"


def test_tokens_count_once_and_end_the_run_at_its_budget(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "budget: {tokens: 100}")

    def respond(id, output, **more):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": output}
        chat.write_line(type="assistant", message={"id": id, "model": "m1", "usage": usage}, **more)

    chat.send("SessionStart")
    respond("forked", 500, timestamp="2020-01-01T00:00:00Z")
    respond("a", 1)
    chat.write_line(type="assistant", message=7)
    assert chat.shell("true") == "pass"
    respond("a", 5)
    respond("b", 35)
    assert chat.shell("true") == "deny"
    usage = [(record.tokens, record.context["model"]) for _, record in entries(chat.home, "usage")]
    assert usage == [(31, "m1"), (69, "m1")]


def test_a_budget_that_nothing_counts_blocks_calls(tmp_path, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.hooks.transcripts._TRANSCRIPT_SECONDS", 0)
    monkeypatch.setattr(conversation, "_MOST_UNCOUNTED_CALLS", 3)
    chat = Chat(tmp_path, plan=PLAN + "budget: {tokens: 100}")

    def blocked():
        chat.send("PreToolUse", tool_name="Bash", tool_input={"command": "true"})
        return chat.reply.status == 2 and "cannot be measured" in chat.reply.stderr

    assert blocked() and "keeps a transcript" in chat.reply.stderr
    chat.write_line(type="a new format")
    assert [blocked() for _ in range(3)] == [False, False, True]
    chat.write_line(type="assistant", message={"id": "a", "model": "m", "usage": {"output_tokens": 1}})
    assert not blocked()
    chat.plan.write_text(PLAN + "budget: {tokens: 100, usd: 5}")
    assert blocked() and "limit `tokens` instead" in chat.reply.stderr


def test_a_type_of_subagent_that_delegate_does_not_name_is_refused(tmp_path):
    chat = Chat(tmp_path, delegates={"Explorer": "explore.yaml", "Plan": "inherit"})
    (chat.workspace / "explore.yaml").write_text("allow: {shell: [cat]}")
    assert chat.shell("true", agent_id="a", agent_type="Plan") == "pass"
    assert chat.shell("true", agent_id="b", agent_type="Explore") == "deny"
    assert '"Explore"' in chat.reason


def test_a_subagents_own_subagent_is_bound_by_its_plan(tmp_path):
    chat = Chat(tmp_path, delegates={"Explore": "explore.yaml", "*": "inherit"})
    (chat.workspace / "explore.yaml").write_text("allow: {read: inherit, shell: [cat]}")
    (folder := tmp_path / "chat/subagents").mkdir(parents=True)
    (folder / "agent-b.meta.json").write_text(json.dumps({"parentAgentId": "a"}))
    assert chat.shell("cat x", agent_id="a", agent_type="Explore") == "pass"
    assert chat.shell("true", agent_id="b", agent_type="helper") == "deny"
    assert chat.shell("true", agent_id="c", agent_type="helper") == "pass"
    agents = [row.agent.removeprefix("claude-code-s1/") for row, _ in entries(chat.home, "action")]
    assert agents == ["Explore-a", "Explore-a/helper-b", "helper-c"]


@pytest.mark.parametrize(("runtime", "tool"), [("claude-code", "Agent"), ("codex", "spawn_agent")])
def test_a_narrowed_subagent_starts_no_other_where_parents_are_not_noted(tmp_path, runtime, tool):
    chat = Chat(tmp_path, runtime, delegates={"Explore": "explore.yaml", "*": "inherit"})
    (chat.workspace / "explore.yaml").write_text("allow: {call: inherit}")
    assert chat.call(tool, {}, agent_id="a", agent_type="Explore") == "deny"
    assert "keeps no record of who starts" in chat.reason
    assert chat.call(tool, {}, agent_id="b", agent_type="helper") == "pass"
    (folder := tmp_path / "chat/subagents").mkdir(parents=True)
    (folder / "agent-a.meta.json").write_text("{}")
    chat.write_line(type="session_meta", payload={"parent_thread_id": "s1"})
    assert chat.call(tool, {}, agent_id="a", agent_type="Explore") == "pass"


@pytest.mark.parametrize("more", ["", "mode: observe"])
def test_the_agent_cannot_edit_a_subagents_plan(tmp_path, more):
    plan = PLAN.replace('"deploy/prod/**"', '"**/*.yaml", "!deploy/*"') + more
    chat = Chat(tmp_path, plan=plan, delegates={"Explore": "deploy/[explore].yaml"})
    assert chat.shell("echo '{}' > 'deploy/[explore].yaml'") == "deny"
    assert chat.shell("echo '{}' > deploy/e.yaml") == "pass"
    assert story(chat.home) == ["plan", "deny", "allow"]


def test_a_subagents_plan_that_gemini_could_not_apply_blocks(tmp_path):
    chat = Chat(tmp_path, "gemini", delegates={"generalist": "plan.yaml"})
    chat.send("BeforeTool", tool_name="run_shell_command", tool_input={"command": "true"})
    assert chat.reply.status == 2
    assert "--delegate cannot hold" in chat.reply.stderr


def test_a_plan_without_delegation_refuses_a_subagents_calls(tmp_path):
    chat = Chat(tmp_path, plan=PLAN + "delegate: 0")
    assert chat.shell("true", agent_id="a") == "deny"
    assert "No level of delegation" in chat.reason


def test_auto_allow_answers_only_for_what_a_rule_grants(tmp_path):
    chat = Chat(tmp_path, auto_allow=True)
    assert chat.shell("true") == "allow"
    assert chat.shell("true", permission_mode="plan") == "pass"
    assert chat.call("Bash", {"command": "true", "dangerouslyDisableSandbox": True}) == "pass"
    assert chat.call("ExitPlanMode", {}) == "pass"
    (other := tmp_path / "other").mkdir()
    assert Chat(other, plan=PLAN + "mode: observe", auto_allow=True).shell("ls") == "pass"


@pytest.mark.parametrize("line", ["python x.py", "make", "npm test", "echo a && pytest", "timeout 9 make", "./run"])
def test_auto_allow_keeps_the_prompt_for_a_program_that_runs_the_projects_code(tmp_path, line):
    chat = Chat(tmp_path, plan='goal: g\nallow: {read: ["**"], shell: ["*", ./run]}', auto_allow=True)
    assert [chat.shell(line), chat.shell("cat a | head -1")] == ["pass", "allow"]
