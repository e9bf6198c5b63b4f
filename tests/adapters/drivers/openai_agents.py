"""The OpenAI Agents SDK, with its own scripted model. A pause goes through JSON and freshly guarded agents."""

import asyncio

import pytest

pytest.importorskip("agents", reason="needs openai-agents")

from agents import Agent, Runner, RunState, function_tool

from planchain.adapters.openai_agents import guard
from support.scripted_openai import Script
from support.stage import Clerk, Driver, Talker, allowing


class Handoffs(Driver):
    features = frozenset({"pause", "subagents", "delegates", "usage", "prices", "real tools", "spans"})
    start = "transfer_to_clerk", {}

    def __init__(self, stage):
        super().__init__(stage)
        self.model, self.plan = Script(), None

    def call(self, *amounts):
        self.model.plays([("refund", {"amount": amount}) for amount in amounts])
        return asyncio.run(self._play())

    def call_as_subagent(self, *amounts, plan=None):
        self.plan = plan
        self.model.plays([self.start], [("refund", {"amount": amount}) for amount in amounts])
        return asyncio.run(self._play())

    def answer(self, approved):
        return asyncio.run(self._play(approved))

    def shop(self, refund, clerk):
        return Agent("shop", model=self.model, tools=[refund], handoffs=[clerk])

    async def run(self, agent, start):
        return await Runner.run(agent, start)

    async def _play(self, approved=None):
        @function_tool
        def refund(amount: int) -> str:
            return self.stage.refund(amount)

        clerk = Agent("clerk", model=self.model, tools=[refund])
        agent, start = (
            guard(self.shop(refund, clerk), self.stage.run, delegates={"clerk": self.plan or "inherit"}),
            "Go",
        )
        if approved is not None:
            start = await RunState.from_string(agent, self.saved)
            (start.approve if approved else start.reject)(*start.get_interruptions())
        result = await self.run(agent, start)
        self.saved = result.to_state().to_string()
        return None if result.interruptions else self.model.heard()


class StreamedAgentsAsTools(Handoffs):
    start = "ask_clerk", {"input": "Refund them"}

    @staticmethod
    def extend(plan):
        return allowing(plan, "ask_clerk")

    def shop(self, refund, clerk):
        return Agent("shop", model=self.model, tools=[refund, clerk.as_tool("ask_clerk", "Ask the clerk")])

    async def run(self, agent, start):
        result = Runner.run_streamed(agent, start)
        async for _ in result.stream_events():
            pass
        return result


class Talk(Talker):
    start = "transfer_to_clerk", {}
    run = Handoffs.run

    def __init__(self, stage):
        super().__init__(stage)
        self.model, self.result = Script(), None
        clerk = Agent("clerk", model=self.model, tools=list(map(function_tool, self.tools())))
        self.agent = guard(self.shop(clerk), stage.run)

    def shop(self, clerk):
        return clerk.clone(name="shop", handoffs=[clerk])

    def say(self, words, *turns):
        self.model.plays(*(each for turn in turns for each in self._played(turn)))
        history = self.result.to_input_list() if self.result else []
        self.result = asyncio.run(self.run(self.agent, [*history, {"role": "user", "content": words}]))

    def approve(self):
        state = asyncio.run(RunState.from_string(self.agent, self.result.to_state().to_string()))
        state.approve(*state.get_interruptions())
        self.result = asyncio.run(self.run(self.agent, state))

    def _played(self, turn):
        return [[self.start], *turn] if isinstance(turn, Clerk) else [turn]


class StreamedTalk(Talk):
    start = "clerk", {"input": Clerk.PROMPT}
    run = StreamedAgentsAsTools.run

    def shop(self, clerk):
        return clerk.clone(name="shop", tools=[*clerk.tools, clerk.as_tool("clerk", "Ask the clerk")])


DRIVERS = [Handoffs, StreamedAgentsAsTools]
TALKERS = [Talk, StreamedTalk]
