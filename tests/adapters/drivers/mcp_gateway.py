"""The official MCP client, through the gateway: as a process over stdio, and in this one over HTTP."""

import contextlib

from runtimes.mcp import rig
from support.stage import Driver


class _Gateway(Driver):
    features = frozenset({"pause", "wake"})

    def __init__(self, stage):
        super().__init__(stage)
        self.stack, self.calls = contextlib.ExitStack(), []
        self.user = self.stack.enter_context(rig.User(self.server(), self.era, forms="pause" in self.features))
        assert self.user.client.protocol_version == self.era

    def call(self, *amounts):
        self.calls = [self.user.begin("refund", {"amount": amount}) for amount in amounts]
        return self._texts()

    def answer(self, approved):
        return self._reply(rig.YES if approved else rig.NO)

    def wake(self):
        return self._reply(rig.DISMISSED)

    def close(self):
        with self.stack:
            if self.user.questions:
                self.wake()

    def _reply(self, answer):
        self.user.questions.clear()
        self.user.answers.put(answer)
        return self._texts()

    def _texts(self):
        rig.eventually(lambda: self.user.questions or all(call.done() for call in self.calls))
        return None if self.user.questions else [rig.text_of(call.result()) for call in self.calls]


class Stdio(_Gateway):
    era = rig.MODERN

    def server(self):
        stage = self.stage
        options = ["--plan", stage.plan_file, "--workspace", stage.workspace]
        return rig.started(*rig.GATEWAY, *options, "--", *rig.TILL, stage.effects)


class StdioEarlier(Stdio):
    era = rig.EARLIER


class Http(_Gateway):
    features = frozenset({"pause", "wake", "spans"})
    era = rig.MODERN

    def server(self):
        from mcp.server.mcpserver import MCPServer

        shop = MCPServer("shop", log_level="ERROR")

        @shop.tool()
        def refund(amount: int) -> str:
            return self.stage.refund(amount)

        url = self.stack.enter_context(rig.serving(shop.streamable_http_app()))
        return self.stack.enter_context(rig.gateway_thread(self.stage.run, url))


class HttpEarlier(Http):
    era = rig.EARLIER


class WithoutForms(Http):
    features = frozenset()


DRIVERS = [Stdio, StdioEarlier, Http, HttpEarlier, WithoutForms]
