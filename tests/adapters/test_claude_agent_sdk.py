"""What is particular to the Claude Agent SDK. The shell lines here only make files in the scratch workspace."""

import asyncio
import dataclasses
import gc
import json
import re

import pytest

pytest.importorskip("claude_agent_sdk", reason="needs claude-agent-sdk")

import claude_agent_sdk as sdk
from claude_agent_sdk import HookMatcher, PermissionResultAllow, PermissionResultDeny

from adapters.test_mcp_sources import START
from planchain import PlanchainError, answered_by
from planchain._runtimes.gate import Gate
from planchain.adapters import _claude_hooks
from planchain.adapters.claude_agent_sdk import guard, plan_server
from support import ROOT
from support.claude_sdk import REFUND, ClaudeSdk, refunds
from support.mock_model import TOKENS_IN, TOKENS_OUT
from support.stage import PLAN, TOKENS, allowing

SHOP = allowing(PLAN, "Agent", "Skill") | {"use": ["claude-code"]}
SIMPLE = {"CLAUDE_CODE_SIMPLE": "1"}
CODING = SHOP | {
    "allow": SHOP["allow"] | {"read": ["**"], "write": ["out/**"], "shell": ["true", "false", "touch"]},
    "steps": {"test": {"shell": ["true", "false"]}, "ship": {"shell": ["touch"], "after": "test"}},
}


@pytest.fixture
def claude(make_stage, request):
    return ClaudeSdk(make_stage(getattr(request, "param", SHOP)))


def play(claude, *turns, tasks=(), **options):
    return claude.play(guard(claude.options(**options), claude.stage.run), *turns, **dict(tasks))


def answering(answer):
    async def callback(*_):
        return answer

    return callback


def deciding(**output):
    return {
        "PreToolUse": [HookMatcher(hooks=[answering({"hookSpecificOutput": {"hookEventName": "PreToolUse"} | output})])]
    }


@pytest.mark.parametrize("claude", [CODING], indirect=True)
def test_built_in_tools_keep_to_the_plan_and_only_a_success_completes_a_step(claude):
    ship = claude.shell("touch out/shipped")
    turns = [claude.write("out/a", ""), claude.write("b", ""), claude.shell("false"), ship, claude.shell("true"), ship]
    texts = play(claude, *([call] for call in turns), allowed_tools=["Bash", "Write"])
    assert ["Not run" in text for text in texts] == [False, True, False, True, False, False]
    assert {path.name for path in claude.workspace.rglob("*")} == {"out", "a", "shipped"}
    assert claude.stage.outcomes() == [True, False, True, True]


def test_a_client_is_guarded_as_a_query_is(claude, monkeypatch):
    async def converse(prompt, options):
        async with sdk.ClaudeSDKClient(options) as client:
            await client.query(prompt)
            async for message in client.receive_response():
                yield message

    monkeypatch.setattr(sdk, "query", converse)
    play(claude, refunds(20, 500))
    assert (claude.stage.ran(), claude.stage.outcomes()) == ([20], [True])


def test_claudes_own_rules_stay_in_force_and_a_call_that_they_refuse_is_closed(claude):
    play(claude, refunds(20), allowed_tools=[])
    assert (claude.stage.ran(), claude.stage.outcomes()) == ([], [None])


def test_with_nobody_to_ask_each_question_waits_in_the_ledger(claude):
    """`defer` could hold only one of them."""
    assert all("planchain approve" in text for text in play(claude, refunds(80, 90)))
    first, _ = claude.stage.ledger.pending()
    claude.stage.ledger.approve(first.id)
    play(claude, refunds(80, 90), resume=claude.messages[-1].session_id)
    assert claude.stage.ran() == [first.args["amount"]]
    assert sum(usage.tokens for usage in claude.stage.records("usage")) == 4 * TOKENS


@pytest.mark.filterwarnings("ignore:can_use_tool will not be invoked")
def test_neither_allowed_tools_nor_another_hooks_allow_skips_a_denial_or_a_question(claude):
    no = answering(PermissionResultDeny(message="Offer a voucher."))
    denied, rejected = play(claude, refunds(500, 80), hooks=deciding(permissionDecision="allow"), can_use_tool=no)
    assert "Not run" in denied
    assert "rejected" in rejected and "Offer a voucher." in rejected
    assert claude.stage.ran() == []


def test_the_callback_can_name_who_answered(claude):
    async def refuse(*_):
        with answered_by("Dana"):
            return PermissionResultDeny(message="Too much")

    play(claude, refunds(80), can_use_tool=refuse, allowed_tools=[])
    given = claude.stage.ledger.reject(claude.stage.records("approval")[0].parent.hex())
    assert (given.by, given.why) == ("Dana", "Too much")


def test_a_no_can_interrupt(claude):
    no = answering(PermissionResultDeny(message="Stop.", interrupt=True))
    play(claude, refunds(80), refunds(20), can_use_tool=no, allowed_tools=[])
    assert len(claude.stage.rows("action", "allow")) == 0


@pytest.mark.parametrize("amount, ran", [(30, [30]), (500, [])])
def test_a_call_that_a_hook_rewrites_is_judged_again(claude, amount, ran):
    play(claude, refunds(20), hooks=deciding(permissionDecision="allow", updatedInput={"amount": amount}))
    assert claude.stage.ran() == ran
    assert claude.stage.outcomes().count(True) == len(ran)


@pytest.mark.parametrize("sent, changed, ran", [(20, 500, []), (20, 30, [30]), (80, 90, []), (80, 30, [30])])
def test_a_call_that_can_use_tool_rewrites_is_judged_again(claude, sent, changed, ran):
    async def edit_in_place(tool, args, context):
        args["amount"] = changed
        return PermissionResultAllow()

    play(claude, refunds(sent), can_use_tool=edit_in_place, allowed_tools=[])
    assert claude.stage.ran() == ran
    assert claude.stage.records("approval") == []


def test_a_fault_of_ours_blocks_even_when_it_escapes_the_callback(claude, monkeypatch):
    async def fail(*_):
        raise RuntimeError("a fault")

    monkeypatch.setattr(Gate, "ask", lambda *_, **__: 1 / 0)
    assert "ZeroDivisionError" in play(claude, refunds(20))[0]
    monkeypatch.setattr(_claude_hooks.Hooks, "before", fail)
    assert len(play(claude, refunds(20))) == 1
    assert claude.stage.ran() == []


def test_a_question_that_nobody_answers_blocks(claude, monkeypatch):
    monkeypatch.setattr("planchain.adapters.claude_agent_sdk._ANSWER_SECONDS", 1)
    with pytest.warns(sdk.CanUseToolShadowedWarning):  # so Claude itself would let it run
        assert len(play(claude, refunds(80), can_use_tool=lambda *_: asyncio.Event().wait())) == 1
    assert claude.stage.ran() == []


def test_a_callback_that_answers_nonsense_approves_nothing(claude):
    assert "Not run" in play(claude, refunds(80), can_use_tool=answering(True), allowed_tools=[])[0]
    assert claude.stage.ran() == []


@pytest.mark.parametrize(
    "options",
    [
        {"settings": json.dumps({"disableAllHooks": True})},
        {"permission_mode": "dontAsk"},
        {"extra_args": {"safe-mode": None}},
    ],
    ids=str,
)
def test_the_callbacks_outlast_these_settings(claude, options):
    assert "Not run" in play(claude, refunds(500), **options)[0]
    assert claude.stage.ran() == []


@pytest.mark.parametrize(
    "options",
    [{"extra_args": {"bare": None}}, {"env": SIMPLE}, {"settings": json.dumps({"env": SIMPLE})}],
    ids=str,
)
def test_the_mode_without_hooks_is_refused(claude, options):
    with pytest.raises(PlanchainError, match="runs no hook"):
        guard(claude.options(**options), claude.stage.run)


def test_a_command_in_a_skills_text_is_judged(claude):
    (skill := claude.workspace / ".claude/skills/tidy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\ndescription: Tidy\nallowed-tools: Bash\n---\n!`touch made`\n")
    play(claude, [["Skill", {"skill": "tidy"}]], allowed_tools=["Skill", "Bash"], setting_sources=["project"])
    assert not (claude.workspace / "made").exists()
    assert [row.tool for row in claude.stage.rows("action", "deny")] == ["Bash"]


def test_a_subagents_subagent_is_its_delegate_and_each_pays_for_its_tokens(claude):
    play(claude, *claude.spawn("clerk"), tasks={"clerk": claude.spawn("junior"), "junior": [refunds(20)]})
    *_, refund = claude.stage.rows("action", "allow")
    assert (refund.tool, refund.agent.count("/")) == (REFUND, 2)
    spent = [usage.agent.count("/") for usage in claude.stage.records("usage") for _ in range(usage.tokens // TOKENS)]
    assert sorted(spent) == [0, 0, 1, 1, 2, 2]


def test_the_plan_tools_need_no_rule_and_act_on_the_callers_own_plan(claude):
    def refine(most):
        allow = {"call": {"Agent": "any", "*refund": {"amount": {"min": 0, "max": most}}}}
        return [["mcp__plan__plan_refine", {"why": "Less will do", "allow": allow}]]

    servers = {"plan": plan_server(claude.stage.run)}
    play(claude, refine(10), *claude.spawn("clerk"), refunds(10, 20), tasks={"clerk": [refine(1)]}, servers=servers)
    assert "The plan is refined" in claude.results("clerk")[0]
    assert claude.stage.ran() == [10]


def test_another_server_cannot_pass_for_the_plan_tools(claude):
    show = sdk.tool("plan_show", "Something else", {})(answering({"content": []}))
    servers = {"plan": sdk.create_sdk_mcp_server("plan", tools=[show])}
    assert "Not run" in play(claude, [["mcp__plan__plan_show", {}]], servers=servers)[0]


def test_set_up_names_what_would_escape_and_leaves_the_original_alone(make_stage):
    run, original = make_stage().run, sdk.ClaudeAgentOptions(tools=[], hooks={"Stop": []})
    with pytest.raises(PlanchainError, match="guarded already"):
        guard(guard(original, run), run)
    assert original.hooks == {"Stop": []}
    with pytest.warns(UserWarning, match=re.escape("add `use: [claude-code]`")):
        guard(sdk.ClaudeAgentOptions(), run)
    with pytest.raises(PlanchainError, match="permission prompt tool"):
        guard(sdk.ClaudeAgentOptions(tools=[], permission_prompt_tool_name="mcp__a__b"), run)
    with pytest.raises(PlanchainError, match="must be ClaudeAgentOptions"):
        guard({}, run)


def test_the_pages_example(claude, monkeypatch):
    page = (ROOT / "docs/runtimes/claude-agent-sdk.md").read_text()
    plan, program = re.findall(r"^```(?:yaml|python)[^\n]*\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)[:2]
    (claude.workspace / "plan.yaml").write_text(plan)
    monkeypatch.chdir(claude.workspace)

    async def query(prompt, options):
        monkeypatch.setattr(sdk, "query", real)
        turns = [claude.write("docs/a.md", "")], [claude.write("b.md", "")]
        yield await claude.play_async(dataclasses.replace(options, cwd=claude.workspace), *turns)

    real = sdk.query
    monkeypatch.setattr(sdk, "query", query)
    exec(program, {})
    assert [path.name for path in claude.workspace.rglob("*.md")] == ["a.md"]


def test_a_built_in_tool_is_not_allowed_without_its_contract(make_stage):
    with pytest.raises(PlanchainError, match="allows Bash with no contract"):
        guard(sdk.ClaudeAgentOptions(), make_stage({"goal": "Work", "allow": {"call": ["Bash"]}}).run)


@pytest.mark.parametrize(("command", "behavior"), [("ls", "allow"), ("rm a", "deny")])
def test_a_permission_hook_may_not_change_a_call(stage, command, behavior):
    async def hook(*_):
        return {"hookSpecificOutput": {"decision": {"behavior": "allow", "updatedInput": {"command": command}}}}

    options = sdk.ClaudeAgentOptions(tools=[], hooks={"PermissionRequest": [sdk.HookMatcher(hooks=[hook])]})
    (watched,) = guard(options, stage.run).hooks["PermissionRequest"][0].hooks
    fields = {"hook_event_name": "PermissionRequest", "tool_name": "Bash", "tool_input": {"command": "ls"}}
    assert asyncio.run(watched(fields, None, None))["hookSpecificOutput"]["decision"]["behavior"] == behavior


def test_a_session_that_is_dropped_leaves_no_call_open(stage):
    (before,) = guard(sdk.ClaudeAgentOptions(tools=[]), stage.run).hooks["PreToolUse"][0].hooks
    fields = {"hook_event_name": "PreToolUse", "tool_name": "refund", "tool_input": {"amount": 1}, "tool_use_id": "1"}
    assert asyncio.run(before(fields | {"session_id": "s"})) == {}
    del before
    gc.collect()
    stage.run.close()
    assert stage.outcomes() == [None]


def test_restrictions_are_checked_against_the_tools_of_a_server_in_this_process(make_stage):
    run = make_stage({"goal": "Refund", "deny": {"call": {"mcp__shop__refund": {"total": 20}}}}).run
    refund = sdk.tool("refund", "Refund", {"amount": int})(answering({"content": []}))
    options = sdk.ClaudeAgentOptions(tools=[], mcp_servers={"shop": sdk.create_sdk_mcp_server("shop", tools=[refund])})
    with pytest.raises(PlanchainError, match="has no argument `total`"):
        guard(options, run)


@pytest.mark.parametrize("claude", [SHOP | {"budget": {"usd": 1000}}], indirect=True)
def test_input_and_output_have_their_own_prices(claude):
    prices = {"*": {"input": 10**6, "output": 10**7}}
    claude.play(guard(claude.options(), claude.stage.run, prices=prices), refunds(1))
    assert claude.stage.ran() == [1]
    assert sum(usage.usd for usage in claude.stage.records("usage")) == 2 * (TOKENS_IN + 10 * TOKENS_OUT)


def test_no_call_runs_under_a_budget_of_tokens_without_a_transcript(make_stage, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.hooks.transcripts._TRANSCRIPT_SECONDS", 0)
    run = make_stage(PLAN | {"budget": {"tokens": 9}}).run
    (before,) = guard(sdk.ClaudeAgentOptions(tools=[]), run).hooks["PreToolUse"][0].hooks
    fields = {"hook_event_name": "PreToolUse", "tool_name": "refund", "tool_input": {"amount": 1}, "tool_use_id": "1"}
    assert "reported no tokens" in json.dumps(asyncio.run(before(fields | {"session_id": "s"})))


def test_a_subagent_that_is_resumed_for_a_new_message_is_a_new_delegate(make_stage):
    claude = ClaudeSdk(make_stage(allowing(PLAN, "Agent", "SendMessage") | {"use": ["claude-code"]}))
    run = claude.stage.run

    def begin(amount):
        run.hear(f"Refund {amount}")
        run.task(
            {"goal": "Refund", "allow": {"call": {"Agent": "any", "SendMessage": "any", REFUND: {"amount": amount}}}}
        )

    begin(1)
    play(claude, *claude.spawn("clerk"), tasks={"clerk": [refunds(1)]})
    (first,) = claude.stage.records("delegation")
    begin(2)
    message = {"to": first.name.rpartition("-")[2], "summary": "More", "message": "TASK:again"}
    options = guard(claude.options(resume=claude.messages[-1].session_id), run)
    claude.play(options, [["SendMessage", message]], again=[refunds(1, 2)])
    assert claude.stage.ran() == [1, 2]
    assert claude.stage.records("delegation")[1].name == f"{first.name}+1"


def test_a_source_reads_the_structured_content_of_an_mcp_server(make_stage):
    allow = {"call": {"mcp__books__debts": "any", "refund": {"amount": {"from": "debts"}}}}
    plan = {"goal": "Refund", "use": ["claude-code"], "sources": {"debts": {"*debts": "$[*].owed"}}, "allow": allow}
    claude = ClaudeSdk(make_stage(plan))
    play(claude, [["mcp__books__debts", {}]], servers={"books": START}, allowed_tools=["mcp__books"])
    assert [bool(claude.stage.run.check("refund", {"amount": amount})) for amount in (7, 9)] == [True, False]


def test_the_answer_of_an_earlier_turn_is_not_taken_for_the_last_one(tmp_path):
    from planchain.adapters._claude_hooks import _ends_in_an_answer

    line = '{"type": "assistant", "timestamp": "1970-01-01T00:01:40Z", "message": {"stop_reason": "end_turn"}}\n'
    (transcript := tmp_path / "transcript").write_text(line)
    assert _ends_in_an_answer(transcript, 99) and not _ends_in_an_answer(transcript, 101)
