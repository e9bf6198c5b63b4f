"""The real Gemini CLI. Its events do not tell a sub-agent's calls from the main agent's."""

from support import coding_agents
from support.coding_driver import CodingDriver


class Gemini(CodingDriver):
    agent_class, features = coding_agents.Gemini, frozenset({"usage"})


DRIVERS = [Gemini]
