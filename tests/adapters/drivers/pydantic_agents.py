"""Pydantic AI, with the capability."""

import pytest

from support.stage import MODEL, TOKENS, Clerk, Driver, Talker, allowing, in_order

pytest.importorskip("pydantic_ai", reason="needs the `pydantic-ai` extra")

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage

from planchain.adapters.pydantic_ai import PlanCapability


def scripted(calls, read):
    """Makes its calls, each a name and arguments, and then adds what it was told to `read`."""

    def turn(messages, info):
        told = [str(part.content) for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        read.extend(told)
        parts = [TextPart("done")] if told else [ToolCallPart(name, args) for name, args in calls]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=TOKENS - 1, output_tokens=1))

    return FunctionModel(turn, model_name=MODEL)


def refund_tool(stage):
    def refund(amount: int) -> str:
        return stage.refund(amount)

    return refund


class Capability(Driver):
    features = frozenset({"pause", "subagents", "delegates", "usage", "prices", "real tools", "spans"})

    @staticmethod
    def extend(plan):
        return allowing(plan, "ask_clerk")

    def call(self, *amounts):
        self.agent = self._refunder(amounts)
        return self._go("go")

    def answer(self, approved):
        answers = DeferredToolResults(approvals={call.tool_call_id: approved for call in self.last.output.approvals})
        return self._go(message_history=self.last.all_messages(), deferred_tool_results=answers)

    def call_as_subagent(self, *amounts, plan=None):
        clerk = self._refunder(amounts, name="clerk")

        async def ask_clerk() -> str:
            return (await clerk.run("go")).output

        capability = PlanCapability(self.stage.run, delegates={"clerk": plan or "inherit"})
        self.agent = Agent(scripted([("ask_clerk", {})], []), tools=[ask_clerk], capabilities=[capability])
        return self._go("go")

    def _refunder(self, amounts, **options):
        self.read = []
        model = scripted([("refund", {"amount": amount}) for amount in amounts], self.read)
        return Agent(model, tools=[refund_tool(self.stage)], capabilities=[PlanCapability(self.stage.run)], **options)

    def _go(self, *prompt, **options):
        self.last = self.agent.run_sync(*prompt, output_type=[str, DeferredToolRequests], **options)
        return None if isinstance(self.last.output, DeferredToolRequests) else self.read


class Talk(Talker):
    def __init__(self, stage):
        super().__init__(stage)
        self.turns, self.history = [], []

        async def clerk() -> str:
            return (await self._agent(name="clerk").run(Clerk.PROMPT)).output

        self.agent = self._agent(clerk)

    def say(self, words, *turns):
        self.turns = in_order(turns, ("clerk", {}))
        self._go(words, self.history)

    def approve(self):
        answers = DeferredToolResults(approvals={call.tool_call_id: True for call in self.output.approvals})
        self._go(None, self.history, deferred_tool_results=answers)

    def _go(self, words, history, **options):
        result = self.agent.run_sync(words, message_history=history, output_type=[str, DeferredToolRequests], **options)
        self.history, self.output = result.all_messages(), result.output

    def _agent(self, *more, **options):
        def turn(messages, info):
            calls = self.turns.pop(0) if self.turns else []
            return ModelResponse([ToolCallPart(*call) for call in calls] or [TextPart("done")])

        tools, capabilities = [*self.tools(), *more], [PlanCapability(self.stage.run)]
        return Agent(FunctionModel(turn), tools=tools, capabilities=capabilities, **options)


class TalkInHistory(Talk):
    """As a chat interface does."""

    def _go(self, words, history, **options):
        super()._go(None, [*history, *([ModelRequest.user_text_prompt(words)] if words else [])], **options)


DRIVERS = [Capability]
TALKERS = [Talk, TalkInHistory]
