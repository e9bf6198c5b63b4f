"""Hand-written loops over the real OpenAI and Anthropic clients."""

import pytest

pytest.importorskip("openai", reason="needs openai")
pytest.importorskip("anthropic", reason="needs anthropic")

from planchain.adapters.loop import guard
from support import mock_clients
from support.stage import CallbackDriver, Clerk, Driver, Talker


class ChatCompletions(Driver):
    features = frozenset({"subagents", "delegates", "usage", "prices", "real tools", "spans"})
    api_class = mock_clients.ChatCompletions

    def call(self, *amounts):
        return self._play(guard([self.stage.refund], self.stage.run), amounts)

    def call_as_subagent(self, *amounts, plan=None):
        tools = guard([self.stage.refund], self.stage.run, delegates={"clerk": plan or "inherit"})
        return self._play(tools.delegate("clerk"), amounts)

    def _play(self, tools, amounts):
        api, calls = self.api_class(), [("refund", {"amount": amount}) for amount in amounts]
        while results := tools.results(api.ask(*calls)):
            api.messages += results
            calls = []
        return api.heard()


class Responses(ChatCompletions):
    api_class = mock_clients.Responses


class Messages(ChatCompletions):
    api_class = mock_clients.Messages


class AsyncMessagesWithConfirm(CallbackDriver):
    features = frozenset({"pause", "usage", "prices", "real tools", "spans"})

    async def play(self, amounts):
        api = mock_clients.Messages()
        tools = guard([self.stage.refund], self.stage.run, confirm=lambda pending: self.person())
        api.messages += await tools.results_async(api.ask(*(("refund", {"amount": amount}) for amount in amounts)))
        await tools.results_async(api.ask())
        return api.heard()


class Loop(Talker):
    features = frozenset({"subagents"})

    def say(self, words, *turns):
        self._play(guard(self.tools(), self.stage.run), words, turns)

    def _play(self, tools, words, turns):
        tools.hear(words)
        for turn in turns:
            if isinstance(turn, Clerk):
                self._play(tools.delegate("clerk"), Clerk.PROMPT, turn)
            else:
                tools.results(mock_clients.Messages().ask(*turn))


DRIVERS = [ChatCompletions, Responses, Messages, AsyncMessagesWithConfirm]
TALKERS = [Loop]
