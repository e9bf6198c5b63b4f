"""The OpenAI Agents SDK: the other kinds of tool, each either judged or refused at set-up."""

import asyncio
import sys

import pytest

pytest.importorskip("agents", reason="needs openai-agents")

import agents
from agents import Agent, Runner
from agents.extensions.experimental.codex import codex_tool
from agents.mcp import MCPServerStdio
from agents.sandbox import SandboxAgent
from openai.types import responses

from planchain import PlanchainError
from planchain.adapters.openai_agents import guard
from support.scripted_openai import Script, answer, play, refund_tool, refunds, shop
from support.stage import NARROW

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
    with pytest.raises(PlanchainError, match="`stored_prompt: any`"):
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
