"""The real Codex."""

from support import coding_agents
from support.coding_driver import CodingDriver


class Codex(CodingDriver):
    agent_class, subagent_type = coding_agents.Codex, "default"


DRIVERS = [Codex]
