"""The Claude Agent SDK with its bundled program. It is paused for as long as `can_use_tool` has not returned."""

import pytest

pytest.importorskip("claude_agent_sdk", reason="needs claude-agent-sdk")

from claude_agent_sdk import PermissionResultAllow, PermissionResultDeny

from planchain.adapters.claude_agent_sdk import guard
from support.claude_sdk import ClaudeSdk, refunds
from support.stage import CallbackDriver, allowing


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


DRIVERS = [ClaudeAgentSdk]
