"""Google ADK, with the plugin. A sub-agent is either transferred to, or called as a tool."""

import asyncio
import json

import pytest

from support.stage import MODEL, TOKENS, Clerk, Driver, Talker, allowing, in_order

pytest.importorskip("google.adk", reason="needs the `google-adk` extra")

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool
from google.genai import types

from planchain.adapters.google_adk import PlanPlugin


class Scripted(BaseLlm):
    """Makes its calls, each a name and arguments, and then notes what it was told."""

    model: str = MODEL
    calls: list
    read: list = []  # noqa: RUF012
    offered: list = []  # noqa: RUF012

    async def generate_content_async(self, llm_request, stream=False):
        self.offered = list(llm_request.tools_dict)
        replies = [part.function_response for part in llm_request.contents[-1].parts if part.function_response]
        self.read += [json.dumps(reply.response, ensure_ascii=False) for reply in replies]
        calls = [types.Part.from_function_call(name=name, args=args) for name, args in self.calls]
        reply = LlmResponse(
            content=types.Content(role="model", parts=calls if calls and not replies else [types.Part(text="done")]),
            usage_metadata=types.GenerateContentResponseUsageMetadata(total_token_count=TOKENS),
            model_version=MODEL,
        )
        if stream:
            yield reply.model_copy(update={"partial": True, "content": types.ModelContent("thinking")})
        yield reply


class Session:
    def __init__(self, agent, *plugins):
        self.runner = InMemoryRunner(app=App(name="shop", root_agent=agent, plugins=list(plugins)))
        self.runner.auto_create_session = True

    def send(self, *parts, **options):
        """The confirmations that the turn ends with."""

        async def turn():
            message = types.Content(role="user", parts=list(parts) or [types.Part(text="go")])
            events = self.runner.run_async(user_id="user", session_id="1", new_message=message, **options)
            calls = [call async for event in events for call in event.get_function_calls()]
            return [call for call in calls if call.name in ("adk_request_confirmation", "adk_request_input")]

        return asyncio.run(turn())

    def confirm(self, question, confirmed):
        reply = types.FunctionResponse(id=question.id, name=question.name, response={"confirmed": confirmed})
        return self.send(types.Part(function_response=reply))


def refund_tool(stage):
    def refund(amount: int) -> str:
        """Refund an amount."""
        return stage.refund(amount)

    return refund


class Transfer(Driver):
    features = frozenset({"pause", "subagents", "delegates", "usage", "prices", "real tools", "spans"})

    @staticmethod
    def extend(plan):
        return allowing(plan, "transfer_to_agent", "clerk")

    def call(self, *amounts):
        self.session = Session(self._refunder("desk", amounts), PlanPlugin(self.stage.run))
        return self._texts(self.session.send())

    def answer(self, approved):
        return self._texts(self.session.confirm(self.questions[0], approved))

    def call_as_subagent(self, *amounts, plan=None):
        plugin = PlanPlugin(self.stage.run, delegates={"clerk": plan or "inherit"})
        return self._texts(Session(self.above(self._refunder("clerk", amounts)), plugin).send())

    def above(self, clerk):
        model = Scripted(calls=[("transfer_to_agent", {"agent_name": "clerk"})])
        return LlmAgent(name="desk", model=model, sub_agents=[clerk])

    def _refunder(self, name, amounts):
        self.model = Scripted(calls=[("refund", {"amount": amount}) for amount in amounts])
        return LlmAgent(name=name, model=self.model, tools=[refund_tool(self.stage)])

    def _texts(self, questions):
        self.questions = questions
        return None if questions else self.model.read


class AsTool(Transfer):
    def above(self, clerk):
        return LlmAgent(name="desk", model=Scripted(calls=[("clerk", {"request": "go"})]), tools=[AgentTool(clerk)])


class Turns(Scripted):
    """`calls` has a list for each turn."""

    async def generate_content_async(self, llm_request, stream=False):
        calls = [types.Part.from_function_call(name=n, args=a) for n, a in (self.calls.pop(0) if self.calls else [])]
        yield LlmResponse(content=types.Content(role="model", parts=calls or [types.Part(text="done")]))


class Talk(Talker):
    def __init__(self, stage):
        super().__init__(stage)
        self.model = Turns(calls=[])
        clerk = AgentTool(LlmAgent(name="clerk", model=self.model, tools=self.tools()))
        desk = LlmAgent(name="desk", model=self.model, tools=[*self.tools(), clerk])
        self.session = Session(desk, PlanPlugin(stage.run))

    def say(self, words, *turns):
        self.model.calls = in_order(turns, ("clerk", {"request": Clerk.PROMPT}))
        self.questions = self.session.send(types.Part(text=words))

    def approve(self):
        self.session.confirm(self.questions[0], True)


DRIVERS = [Transfer, AsTool]
TALKERS = [Talk]
