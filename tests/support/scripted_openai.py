"""The Agents SDK's scripted model, and a shop to play it in."""

import asyncio
import uuid

from agents import Agent, Runner, RunState, Usage, function_tool
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from planchain.adapters.openai_agents import guard

from .stage import MODEL, TOKENS


class Script(ScriptedModel):
    """Told only which calls to make. With no turn left, it says that it is done."""

    model = MODEL

    def __init__(self, *turns):
        super().__init__([ModelStep.respond(self._next)] * 100)
        self.plays(*turns)

    def plays(self, *turns):
        """A turn is a list of (tool, arguments), or of the API's own items."""
        self._turns, self._heard = list(turns), {}

    def heard(self):
        """The tools' results since `plays`."""
        return list(self._heard.values())

    def _next(self, request):
        for item in request.input:
            if item.get("type", "").endswith("_output"):
                self._heard[item["call_id"]] = str(item.get("output"))
        turn = self._turns.pop(0) if self._turns else [assistant_message("Done.")]
        output = [function_call(*item, call_id=uuid.uuid4().hex) if type(item) is tuple else item for item in turn]
        return ModelStep(output=output, usage=Usage(requests=1, total_tokens=TOKENS))


def refunds(*amounts):
    return [("refund", {"amount": amount}) for amount in amounts]


def refund_tool(stage, **options):
    @function_tool(**options)
    def refund(amount: int) -> str:
        return stage.refund(amount)

    return refund


def shop(stage, *turns, tools=None, **more):
    return guard(Agent("shop", model=Script(*turns), tools=tools or [refund_tool(stage)], **more), stage.run)


def play(agent, start="Go", **options):
    return asyncio.run(Runner.run(agent, start, **options))


def answer(agent, result, approved=True, **options):
    state = asyncio.run(RunState.from_string(agent, result.to_state().to_string()))
    for item in state.get_interruptions():
        (state.approve if approved else state.reject)(item, **options)
    return play(agent, state)
