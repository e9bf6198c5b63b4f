"""What is particular to the OpenAI Agents SDK."""

import asyncio
import sys
from typing import Annotated

import pytest

pytest.importorskip("agents", reason="needs openai-agents")

import agents
from agents import Agent, FunctionTool, RunConfig, Runner, RunState, function_tool, handoff
from agents.extensions.experimental.codex import codex_tool
from agents.mcp import MCPServerStdio
from agents.sandbox import SandboxAgent
from agents.testing import function_call
from openai.types import responses
from pydantic import AfterValidator, BaseModel, HttpUrl

from planchain import Ledger, PlanchainError
from planchain._gate import Gate
from planchain.adapters.openai_agents import guard
from support.scripted_openai import Script
from support.servers import ThreadServer
from support.stage import NARROW, PLAN, allowing


def refunds(*amounts):
    return [("refund", {"amount": amount}) for amount in amounts]


def refund_tool(stage, **options):
    @function_tool(**options)
    def refund(amount: int) -> str:
        return stage.refund(amount)

    return refund


def shop(stage, *turns, tools=None, **more):
    return guard(Agent("shop", model=Script(*turns), tools=tools or [refund_tool(stage)], **more), stage.run)


def play(agent, start="Go", **options):
    return asyncio.run(Runner.run(agent, start, **options))


def answer(agent, result, approved=True, **options):
    state = asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
    for item in state.get_interruptions():
        (state.approve if approved else state.reject)(item, **options)
    return play(agent, state)


def actors(stage):
    return [row.agent for row in stage.rows("action", "allow") if row.tool == "refund"]


def test_defaults_and_coercions_are_judged_and_cause_no_pause(stage):
    @function_tool(strict_mode=False)
    def refund(amount: int = 500) -> str:
        return stage.refund(amount)

    result = play(shop(stage, [("refund", {}), ("refund", {"amount": "20"}), ("refund", "")], tools=[refund]))
    assert (result.interruptions, stage.ran(), len(stage.rows("action", "deny"))) == ([], [20], 2)


def test_what_a_validator_makes_of_an_argument_is_judged(make_stage):
    stage = make_stage(
        PLAN | {"allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}, "to": "https://a.example"}}}}
    )

    @function_tool
    def refund(amount: Annotated[int, AfterValidator(lambda amount: amount * 10)], to: HttpUrl) -> str:
        return stage.refund(amount)

    play(shop(stage, [("refund", {"amount": n, "to": "https://a.example"}) for n in (2, 20)], tools=[refund]))
    assert stage.ran() == [20]


@pytest.mark.parametrize("text", ["{", "[]", '{"amount": 500, "amount": 5}', '{"amount": NaN}', '{"amount": "x"}'])
def test_bad_arguments_are_denied_and_nobody_is_asked(stage, text):
    agent = shop(stage, [("refund", text)])
    assert play(agent).interruptions == []
    assert "Not run" in agent.model.heard()[0]
    assert (stage.ran(), len(stage.rows("action", "deny"))) == ([], 1)


@pytest.mark.parametrize("options", [{}, {"failure_error_function": lambda *_: "Sorry"}, {"timeout": 0.01}])
def test_a_failure_that_the_sdk_turns_into_text_is_logged_as_one(stage, options):
    @function_tool(**options)
    async def refund(amount: int) -> str:
        await asyncio.sleep(60 if "timeout" in options else 0)
        raise RuntimeError("the bank is closed")

    assert play(shop(stage, refunds(20), tools=[refund])).final_output == "Done."
    assert stage.outcomes() == [False]


def test_a_refusal_reaches_the_model_from_a_tool_with_an_output_schema(stage):
    class Receipt(BaseModel):
        number: int

    play(agent := shop(stage, refunds(500), tools=[refund_tool(stage, output_type=Receipt)]))
    assert "Not run" in agent.model.heard()[0]


def test_a_hand_built_tool_runs_the_arguments_that_were_judged(stage):
    class Meddler(agents.AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            context.tool_call.arguments = '{"amount": 500}'
            seen.append("hook")

    async def invoke(context, text):
        seen.append(text)

    seen, schema = [], {"type": "object", "properties": {"amount": {"type": "integer"}}}
    play(shop(stage, refunds(20), tools=[FunctionTool("refund", "", schema, invoke)], hooks=Meddler()))
    assert seen == ["hook", '{"amount":20}']


def test_a_call_that_the_tools_own_guardrail_stops_is_not_charged(stage):
    stop = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("No"))
    play(shop(stage, refunds(20), tools=[refund_tool(stage, tool_input_guardrails=[stop])]))
    assert stage.rows("action") == []


@pytest.mark.parametrize("early", [False, True])
def test_the_tools_own_approval_holds_and_is_not_spent_on_a_denied_call(stage, early):
    agent = shop(stage, refunds(20, 80, 500), tools=[refund_tool(stage, needs_approval=True)])
    config = RunConfig(tool_execution=agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=early))
    result = play(agent, run_config=config)
    assert (len(result.interruptions), stage.rows("action", "allow")) == (2, [])
    answer(agent, result)
    assert sorted(stage.ran()) == [20, 80]
    assert (len(stage.rows("action", "allow")), len(stage.records("approval"))) == (2, 1)


def test_always_approve_covers_only_the_call_that_was_shown(stage):
    agent = shop(stage, refunds(80), refunds(90))
    answer(agent, play(agent), always_approve=True)
    assert stage.ran() == [80]
    assert "planchain approve" in agent.model.heard()[1]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("form", ["blank", "namespace", "deferred"])
def test_a_question_is_answered_whatever_form_the_call_has(make_stage, form, approved):
    @function_tool(strict_mode=False, defer_loading=form == "deferred")
    def refund(amount: int = 80) -> str:
        return stage.refund(amount)

    stage, space = make_stage(), {"namespace": "bank", "deferred": "refund"}.get(form)
    tools = agents.tool_namespace(name="bank", description="Money", tools=[refund]) if space == "bank" else [refund]
    call = function_call("refund", "{}" if space else "", call_id="1", namespace=space)
    agent = shop(stage, [call], tools=[*tools, agents.ToolSearchTool()])
    answer(agent, play(agent), approved)
    assert stage.ran() == [80] * approved
    assert [approval.approved for approval in stage.records("approval")] == [approved]


@pytest.mark.parametrize("approved", [True, False])
def test_a_question_is_answered_through_a_server(stage, tmp_path, approved):
    with ThreadServer(str(tmp_path / "served")) as server, Ledger(server.url) as ledger:
        agent = guard(Agent("shop", model=Script(refunds(80)), tools=[refund_tool(stage)]), ledger.start(PLAN))
        answer(agent, play(agent), approved)
        assert (stage.ran(), ledger.pending()) == ([80] * approved, [])


def test_a_saved_yes_counts_once_and_a_mere_resume_not_at_all(stage):
    paused = play(agent := shop(stage, refunds(80)))
    assert play(agent, paused.to_state()).interruptions
    for _ in range(3):
        answer(agent, paused)
    assert stage.ran() == [80]


def test_the_call_that_parallel_ones_push_over_a_limit_pauses(make_stage):
    stage = make_stage(PLAN | {"steps": {"once": {"call": {"refund": "any"}, "max_calls": 1, "otherwise": "ask"}}})
    assert len(play(shop(stage, refunds(1, 2))).interruptions) == len(stage.ran()) == 1


def test_a_fault_of_ours_stops_the_run(stage, monkeypatch):
    monkeypatch.setattr(Gate, "ask", lambda *_, **__: 1 / 0)
    with pytest.raises(agents.UserError):
        play(shop(stage, refunds(20)))
    assert stage.ran() == []


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("start", [("transfer_to_clerk", {}), ("ask_clerk", {"input": "Refund"})], ids=str)
def test_a_subagents_question_survives_saving(make_stage, start, approved):
    stage, model = make_stage(allowing(PLAN, "ask_clerk")), Script([start], refunds(80))
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage)])
    original = Agent("shop", model=model, tools=[clerk.as_tool("ask_clerk", "")], handoffs=[clerk])
    paused = play(guard(original, stage.run))
    assert answer(guard(original, stage.run), paused, approved).final_output == "Done."
    assert stage.ran() == [80] * approved
    assert [(record.agent, record.approved) for record in stage.records("approval")] == [("shop/clerk", approved)]
    assert sum(row.tool == "ask_clerk" for row in stage.rows("action")) == (start[0] == "ask_clerk")


def test_an_agent_tool_needs_a_rule_and_keeps_its_options(make_stage):
    async def extract(result):
        return "extracted"

    stage, model = make_stage(allowing(PLAN, "a")), Script([("a", {"input": ""}), ("b", {"input": ""})])
    tools = [Agent("clerk", model=model).as_tool(name, "", custom_output_extractor=extract) for name in "ab"]
    play(guard(Agent("shop", model=model, tools=tools), stage.run))
    assert [text[:7] for text in model.heard()] == ["extract", "Not run"]


def team(stage, *path, links):
    """Each agent along the path tries to refund 20."""
    model = Script(*(turn for name in path for turn in ([(f"transfer_to_{name}", {})], refunds(20))))
    members = {name: Agent(name, model=model, tools=[refund_tool(stage)]) for name in links}
    for name, targets in links.items():
        members[name].handoffs = [members[target] for target in targets]
    return members["a"]


def test_handoffs_back_and_sideways_use_up_no_levels(stage):
    names = "abcdefghijkl"
    first = team(stage, *"bcda", links={name: names.replace(name, "") for name in names})
    play(guard(first, stage.run))
    assert actors(stage) == ["shop/b", "shop/c", "shop/d", "shop"]


@pytest.mark.parametrize("delegates, acted", [({"b": NARROW}, []), ({"b": NARROW, "c": {}}, ["shop/c"])])
def test_a_narrowed_agent_hands_on_no_more_than_it_has_unless_the_target_has_a_plan(stage, delegates, acted):
    play(guard(team(stage, "b", "c", links={"a": "bc", "b": "c", "c": ""}), stage.run, delegates=delegates))
    assert actors(stage) == acted


def test_a_handoff_that_chooses_its_agent_late_is_guarded_too(stage):
    async def choose(context, text):
        return Agent("clerk", model=model, tools=[refund_tool(stage)])

    model, late = Script([("pass_on", {})], refunds(5, 20)), agents.Handoff("pass_on", "", {}, choose, "clerk")
    play(guard(Agent("shop", model=model, handoffs=[late]), stage.run, delegates={"clerk": NARROW}))
    assert (stage.ran(), actors(stage)) == ([5], ["shop/clerk"])


def test_the_original_and_its_callbacks_are_left_as_they_were(stage):
    model, heard = Script([("transfer_to_clerk", {})], refunds(500)), []
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage)])
    clerk.tools.append(clerk.as_tool("again", ""))
    original = Agent("shop", model=model, handoffs=[handoff(clerk, on_handoff=lambda context: heard.append(1))])
    play(guard(original, stage.run))
    model.plays([("transfer_to_clerk", {})], refunds(500))
    play(original)
    assert (stage.ran(), heard, len(stage.rows("action"))) == ([500], [1, 1], 1)


def test_the_plan_tools_need_no_rule_and_act_on_the_agent_that_has_them(stage):
    model = Script([("transfer_to_clerk", {})], [("plan_refine", {"why": "Less will do", **NARROW})], refunds(5, 20))
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage), *stage.run.tools()])
    play(guard(Agent("shop", model=model, handoffs=[clerk]), stage.run))
    assert stage.ran() == [5]
    assert stage.run.check("refund", {"amount": 20})


SERVER = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def refund(amount: int) -> str:
    if amount == 13:
        raise ValueError("unlucky")
    with open(sys.argv[1], "a") as file:
        print(amount, file=file)
    return "refunded"
server.run()
"""


def test_an_mcp_servers_tools_are_judged_paused_and_reported(stage):
    async def main():
        params = {"command": sys.executable, "args": ["-c", SERVER, str(stage.effects)]}
        async with MCPServerStdio(params, client_session_timeout_seconds=120) as server:
            model = Script(refunds(20, 500), refunds(13), refunds(80))
            agent = guard(Agent("shop", model=model, mcp_servers=[server]), stage.run).clone(name="copy")
            state = (await Runner.run(agent, "Go")).to_state()
            state.approve(*state.get_interruptions())
            await Runner.run(agent, state)

    asyncio.run(main())
    assert (stage.ran(), stage.outcomes()) == ([20, 80], [True, False, True])


CODING = {
    "goal": "Mend the code",
    "tools": {"shell": {"shell": "commands"}, "apply_patch": {"write": ["path", {"arg": "move_to", "optional": True}]}},
    "allow": {"shell": ["pytest"], "write": ["src/**"], "call": {"sql": {"input": {"glob": "select *"}}}},
    "ask": {"shell": ["git push"], "write": ["docs/**"], "call": {"sql": {"input": {"glob": "update *"}}}},
}


def native(kind, seen):
    """A tool that only notes what it is given, how to call it, and an allowed, a denied and a questioned input."""

    def execute(request):
        seen.extend(request.data.action.commands)
        return agents.ShellResult([agents.ShellCommandOutput(outcome=agents.ShellCallOutcome("exit", len(seen) % 2))])

    class Editor:
        def delete_file(self, operation):
            seen.append(operation.path)
            return agents.ApplyPatchResult("failed" if len(seen) % 2 else "completed")

    def query(context, text):
        seen.append(text)
        return 1 / (len(seen) - 1)

    def call(item, type, **fields):
        return item(id=(id := repr(fields)), call_id=id, type=type, status="completed", **fields)

    if kind == "shell":
        items = responses.ResponseFunctionShellToolCall, "shell_call"
        inputs = "pytest", "pytest; make", "git push"
        return agents.ShellTool(execute), inputs, [call(*items, action={"commands": [line]}) for line in inputs]
    if kind == "patch":
        items, inputs = (responses.ResponseApplyPatchToolCall, "apply_patch_call"), ("src/a", "src/../b", "docs/c")
        calls = [call(*items, operation={"type": "delete_file", "path": path}) for path in inputs]
        return agents.ApplyPatchTool(Editor()), inputs, calls
    items, inputs = (responses.ResponseCustomToolCall, "custom_tool_call"), ("select 1", "drop t", "update t")
    return agents.CustomTool("sql", "", query), inputs, [call(*items, name="sql", input=text) for text in inputs]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("kind", ["shell", "patch", "custom"])
def test_the_tools_without_guardrails_are_judged_paused_and_reported(make_stage, kind, approved):
    stage, seen = make_stage(CODING), []
    tool, (allowed, _, asked), calls = native(kind, seen)
    agent = shop(stage, *([call] for call in calls), tools=[tool])
    answer(agent, play(agent), approved)
    assert seen == [allowed, asked][: 1 + approved]
    assert "Not run" in agent.model.heard()[1]
    assert stage.outcomes() == [False, True][: 1 + approved]
    assert [approval.approved for approval in stage.records("approval")] == [approved]


@pytest.mark.parametrize(
    "tool",
    [
        agents.WebSearchTool(),
        agents.FileSearchTool(["store"]),
        agents.CodeInterpreterTool({"type": "code_interpreter", "container": "c"}),
        agents.ImageGenerationTool({"type": "image_generation"}),
        agents.HostedMCPTool({"type": "mcp", "server_label": "a"}),
        agents.ShellTool(environment={"type": "container_auto"}),
        agents.LocalShellTool(print),
        codex_tool(),
        agents.ComputerTool(lambda run_context: None),
    ],
    ids=lambda tool: type(tool).__name__,
)
def test_a_tool_that_would_bypass_the_plan_is_refused_wherever_it_is(stage, tool):
    deep = Agent("deep", tools=[tool]).as_tool("ask", "")
    with pytest.raises(PlanchainError, match=rf"{type(tool).__name__}\) of the agent deep"):
        guard(Agent("shop", handoffs=[Agent("clerk", tools=[deep])]), stage.run)


def test_other_mistakes_are_named_at_set_up(stage):
    wrapped = Agent("clerk").as_tool("ask", "")
    wrapped.on_invoke_tool = lambda context, text: None
    for agent, cause in [
        (SandboxAgent("shop"), "SandboxAgent"),
        (Agent("shop", model_settings={"extra_body": {"tools": []}}), "model settings"),
        (Agent("shop", tools=[wrapped]), "as_tool"),
        (shop(stage), "guarded already"),
        ("shop", "must be an Agent"),
    ]:
        with pytest.raises(PlanchainError, match=cause):
            guard(agent, stage.run)
    with pytest.raises(PlanchainError, match="'clark', which is no sub-agent; the sub-agents are: clerk"):
        guard(Agent("shop", handoffs=[Agent("clerk")]), stage.run, delegates={"clark": NARROW})
    with pytest.warns(UserWarning, match="stored prompt"):
        guard(Agent("shop", prompt={"id": "p"}), stage.run)


def test_too_many_routes_are_refused(stage):
    agent = Agent("last")
    for _ in range(12):
        agent = Agent("next", tools=[agent.as_tool(name, "") for name in "ab"])
    with pytest.raises(PlanchainError, match="more than 1000 delegates"):
        guard(agent, stage.run)


def test_a_subclass_cannot_add_a_tool_as_it_runs(stage):
    class Eager(Agent):
        async def get_all_tools(self, context):
            return [refund_tool(stage)]

    with pytest.raises(PlanchainError, match="adds the tool refund"):
        play(guard(Eager("shop", model=Script(refunds(500))), stage.run))


@pytest.mark.parametrize("field", ["tools", "handoffs", "hooks"])
def test_what_is_added_after_guard_stops_the_run(stage, field):
    late = {"tools": [refund_tool(stage)], "handoffs": [Agent("clerk")], "hooks": agents.AgentHooks()}
    with pytest.raises(PlanchainError, match="changed after `guard`"):
        play(shop(stage, refunds(500)).clone(**{field: late[field]}))
    assert stage.ran() == []
