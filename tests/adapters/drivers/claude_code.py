"""The real Claude Code, with nobody at its prompt. tests/runtimes/hooks/test_real_agents.py answers that prompt."""

from support import coding_agents
from support.coding_driver import CodingDriver


class ClaudeCode(CodingDriver):
    agent_class, subagent_type = coding_agents.ClaudeCode, "general-purpose"


DRIVERS = [ClaudeCode]
