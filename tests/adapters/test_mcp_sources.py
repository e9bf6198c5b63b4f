"""A source reads an MCP tool's own return value, through each framework that has an MCP client."""

import asyncio
import sys

import pytest

pytest.importorskip("mcp", reason="needs mcp")

from mcp import StdioServerParameters

PLAN = {
    "goal": "Refund what is owed",
    "sources": {"debts": {"debts": "$[*].owed"}},
    "allow": {"call": {"debts": "any", "refund": {"amount": {"from": "debts"}}}},
}
SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("shop")
@server.tool()
def debts() -> list[dict[str, int]]:
    return [{"owed": 7, "paid": 9}]
server.run()
"""
START = {"command": sys.executable, "args": ["-c", SERVER]}


async def openai_agents(run):
    pytest.importorskip("agents", reason="needs openai-agents")
    from agents import Agent, Runner
    from agents.mcp import MCPServerStdio

    from planchain.adapters.openai_agents import guard
    from support.scripted_openai import Script

    async with MCPServerStdio(START, client_session_timeout_seconds=120) as server:
        await Runner.run(guard(Agent("shop", model=Script([("debts", {})]), mcp_servers=[server]), run), "Go")


async def mistral(run):
    from adapters.drivers.mistral_agents import RunContext, Service, guard

    # isort: split
    from mistralai.extra.mcp.stdio import MCPClientSTDIO

    async with RunContext(model="any") as context:
        await context.register_mcp_client(MCPClientSTDIO(StdioServerParameters(**START)))
        await guard(Service([("debts", {})]).conversations(), run).run_async(run_ctx=context, inputs="Go")


async def google_adk(run):
    from adapters.drivers.adk import LlmAgent, PlanPlugin, Scripted, Session

    # isort: split
    from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams

    tools = McpToolset(
        connection_params=StdioConnectionParams(server_params=StdioServerParameters(**START), timeout=120)
    )
    session = Session(LlmAgent(name="shop", model=Scripted(calls=[("debts", {})]), tools=[tools]), PlanPlugin(run))
    await session.runner.run_debug("Go", quiet=True)
    await tools.close()


@pytest.mark.parametrize("framework", [openai_agents, mistral, google_adk])
def test_a_source_reads_the_value_that_the_server_returned(make_stage, framework):
    run = make_stage(PLAN).run
    asyncio.run(framework(run))
    assert run.check("refund", {"amount": 7}) and not run.check("refund", {"amount": 9})
