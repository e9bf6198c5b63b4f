"""Mistral's SDK over a scripted transport, whole and streamed. A sub-agent is the target of a handoff."""

import asyncio
import functools
import json
import uuid

import pytest

from support.stage import MODEL, TOKENS, Clerk, Driver, Talker, in_order

pytest.importorskip("mistralai", reason="needs the `mistral` extra")

import httpx
from mistralai.client import Mistral
from mistralai.extra.exceptions import DeferredToolCallsException
from mistralai.extra.run.context import RunContext

from planchain.adapters.mistral import guard


class Service:
    """Makes its calls, each a name, arguments and further fields, and then notes what it was told."""

    def __init__(self, calls, *, author=None, agent_tools=(), before=()):
        self.calls, self.author, self.agent_tools, self.before = calls, author, agent_tools, before
        self.read, self.requests = [], []

    def conversations(self):
        client = httpx.AsyncClient(transport=httpx.MockTransport(self._serve))
        return Mistral(api_key="unused", server_url="http://127.0.0.1", async_client=client).beta.conversations

    def _serve(self, request):
        if request.url.path.startswith("/v1/agents/"):
            dates = dict.fromkeys(("created_at", "updated_at"), "2026-01-01T00:00:00Z")
            agent = {"id": "desk", "name": "desk", "model": MODEL, "version": 1, "versions": [1], "source": "api"}
            return httpx.Response(200, json={**agent, **dates, "deployment_chat": False, "tools": self.agent_tools})
        self.requests.append(body := json.loads(request.content))
        told = [entry["result"] for entry in body["inputs"] if "result" in entry]
        self.read += told
        outputs = [{"type": "message.output", "content": "done"}] if told else [*self.before, *self._calls()]
        outputs = [{"id": uuid.uuid4().hex, "model": MODEL, "agent_id": self.author, **each} for each in outputs]
        usage = {"total_tokens": TOKENS}
        if not body.get("stream"):
            return httpx.Response(200, json={"conversation_id": "1", "outputs": outputs, "usage": usage})
        events = [
            {"type": "conversation.response.started", "conversation_id": "1"},
            *({**each, "type": f"{each['type']}.delta", "output_index": at} for at, each in enumerate(outputs)),
            {"type": "conversation.response.done", "usage": usage},
        ]
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return httpx.Response(200, text=text, headers={"content-type": "text/event-stream"})

    def _calls(self):
        for name, args, *more in self.calls:
            text = args if isinstance(args, str) else json.dumps(args)
            call = {"type": "function.call", "tool_call_id": uuid.uuid4().hex, "name": name, "arguments": text}
            yield {**call, **dict(*more)}


def refund_tool(stage):
    def refund(amount: int) -> str:
        """Refund an amount."""
        return stage.refund(amount)

    return refund


class Whole(Driver):
    features = frozenset({"pause", "subagents", "delegates", "usage", "prices", "real tools", "spans"})

    def call(self, *amounts):
        return self._start(amounts, RunContext(model=MODEL))

    def call_as_subagent(self, *amounts, plan=None):
        return self._start(amounts, RunContext(agent_id="desk"), author="clerk", delegates={"clerk": plan or "inherit"})

    def answer(self, approved):
        pause = DeferredToolCallsException.from_dict(self.pause.to_dict())
        answers = [call.confirm() if approved else call.reject() for call in pause.deferred_calls]
        return self._go([*answers, *pause.executed_results])

    async def play(self, conversations, inputs):
        await conversations.run_async(run_ctx=self.context, inputs=inputs)

    def _start(self, amounts, context, author=None, **options):
        self.service = Service([("refund", {"amount": amount}) for amount in amounts], author=author)
        self.context, self.options = context, options
        context.register_func(refund_tool(self.stage))
        return self._go("go")

    def _go(self, inputs):
        try:
            asyncio.run(self.play(guard(self.service.conversations(), self.stage.run, **self.options), inputs))
        except DeferredToolCallsException as pause:
            self.pause = pause
            return None
        return self.service.read


class Streamed(Whole):
    async def play(self, conversations, inputs):
        async for _ in await conversations.run_stream_async(run_ctx=self.context, inputs=inputs):
            pass


class Turns(Service):
    """`calls` has a list for each turn."""

    def _serve(self, request):
        calls = list(Service(self.calls.pop(0) if self.calls else [])._calls())
        outputs = calls or [{"type": "message.output", "content": "done"}]
        return httpx.Response(200, json={"conversation_id": "1", "outputs": outputs, "usage": {}})


class Talk(Talker):
    def __init__(self, stage):
        super().__init__(stage)
        self.service = Turns([])
        payees, pay = self.tools()

        @functools.wraps(payees)
        def as_json():  # the SDK takes nothing else
            return [{"name": payee.name} for payee in payees()]

        async def clerk() -> str:
            """Ask the clerk."""
            await self._run(self._context(as_json, pay), Clerk.PROMPT)
            return "done"

        self.context = self._context(as_json, pay, clerk)

    def say(self, words, *turns):
        self.service.calls = in_order(turns, ("clerk", {}))
        self._go([{"role": "user", "content": words}])

    def approve(self):
        self._go([*(call.confirm() for call in self.pause.deferred_calls), *self.pause.executed_results])

    def _context(self, *functions):
        context = RunContext(model=MODEL)
        for function in functions:
            context.register_func(function)
        return context

    def _go(self, inputs):
        try:
            asyncio.run(self._run(self.context, inputs))
        except DeferredToolCallsException as pause:
            self.pause = pause

    async def _run(self, context, inputs):
        await guard(self.service.conversations(), self.stage.run).run_async(run_ctx=context, inputs=inputs)


DRIVERS = [Whole, Streamed]
TALKERS = [Talk]
