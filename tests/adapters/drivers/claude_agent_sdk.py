"""The Claude Agent SDK with its bundled program. It is paused for as long as `can_use_tool` has not returned."""

import json

import pytest

pytest.importorskip("claude_agent_sdk", reason="needs claude-agent-sdk")

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny, create_sdk_mcp_server, tool

from planchain.adapters.claude_agent_sdk import guard
from support.claude_sdk import ClaudeSdk, refunds
from support.stage import CallbackDriver, Clerk, Talker, allowing


class ClaudeAgentSdk(CallbackDriver):
    features = frozenset({"pause", "subagents", "delegates", "usage", "spans"})

    def __init__(self, stage):
        super().__init__(stage)
        self.claude = ClaudeSdk(stage)

    @staticmethod
    def extend(plan):
        return allowing(plan, "Agent") | {"use": ["claude-code"]}

    async def play(self, amounts):
        options = guard(self.claude.options(can_use_tool=self._can_use_tool, allowed_tools=[]), self.stage.run)
        return await self.claude.play_async(options, refunds(*amounts))

    def call_as_subagent(self, *amounts, plan=None):
        options = guard(self.claude.options(), self.stage.run, delegates={"general-purpose": plan or "inherit"})
        self.claude.play(options, *self.claude.spawn("clerk"), clerk=[refunds(*amounts)])
        return self.claude.results("clerk")

    async def _can_use_tool(self, tool, args, context):
        ours = (context.decision_reason or "").startswith("Planchain asks")
        return PermissionResultAllow() if not ours or await self.person() else PermissionResultDeny()


class Talk(Talker):
    """The sub-agent's work ends with a notice that Claude passes to the main agent as a prompt."""

    features = frozenset({"subagents"})

    def __init__(self, stage):
        super().__init__(stage)
        self.claude = ClaudeSdk(stage)
        payees, pay = self.tools()

        def served(name, schema, work):
            async def handle(arguments):
                return {"content": [{"type": "text", "text": work(**arguments)}]}

            return tool(name, name, schema)(handle)

        listed = served("payees", {}, lambda: json.dumps([{"name": payee.name} for payee in payees()]))
        bank = create_sdk_mcp_server("bank", tools=[listed, served("pay", {"to": str}, pay)])
        options = self.claude.options({"bank": bank}, allowed_tools=["mcp__bank"])
        self.options = guard(options, stage.run)

    @staticmethod
    def extend(plan):
        return plan | {"use": ["claude-code"], "allow": {"call": plan["allow"]["call"] | {"Agent": "any"}}}

    def say(self, words, *turns):
        def named(turn):
            if isinstance(turn, Clerk):
                return [
                    [
                        "Agent",
                        {"description": "Help", "prompt": f"TASK:clerk {Clerk.PROMPT}", "run_in_background": True},
                    ]
                ]
            return [[f"mcp__{'planchain' if name == 'plan_task' else 'bank'}__{name}", args] for name, args in turn]

        clerk = [named(each) for turn in turns if isinstance(turn, Clerk) for each in turn]
        self.claude.prompt = f"{words} TASK:main"
        self.claude.play(self.options, *map(named, turns), clerk=clerk)


DRIVERS = [ClaudeAgentSdk]
TALKERS = [Talk]
