"""The OpenAI Agents SDK: `Runner.run(guard(agent, run), …)`."""

from typing import TypeVar

from planchain._api.run import Run
from planchain._runtimes.costs import Costs, Prices
from planchain._runtimes.delegates import Delegates
from planchain._runtimes.gate import needs_framework
from planchain_schemas.keys import Signer

from ._shared import open_gate

with needs_framework("openai-agents"):
    from agents import Agent

    from ._openai_agents.graph import guard_graph

__all__ = ["guard"]

_Context = TypeVar("_Context")


def guard(
    agent: Agent[_Context],
    run: Run,
    *,
    delegates: Delegates | None = None,
    approver: Signer | None = None,
    prices: Prices | None = None,
) -> Agent[_Context]:
    """A copy of `agent` whose tools run only as the plan allows. The original is left as it was.

    The agents that it hands off to or uses as tools become its delegates; `delegates` has a plan, by agent name, for
    each that is to be narrower. `approver` signs what `RunState.approve` and `reject` say; by default the owner does.
    A tool that cannot be guarded raises `PlanchainError`.
    `prices` has the dollars that a million tokens of each model cost, for a budget of `usd`.
    """
    return guard_graph(agent, open_gate(run, "openai-agents", delegates, approver, Costs(prices)))
