"""LangChain's agents with the middleware, and LangGraph's bare graphs with `guard`, each sync and async."""

import asyncio
import uuid

import pytest

from support.stage import MODEL, TOKENS, Clerk, Driver, Talker, allowing, in_order

pytest.importorskip("langchain", reason="needs the `langchain` extra")

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command

from planchain.adapters.langchain import PlanMiddleware, guard

GO = {"messages": [{"role": "user", "content": "go"}]}


class Scripted(BaseChatModel):
    """Makes its calls, each a name and arguments, and then notes what it was told."""

    calls: list
    read: list = []  # noqa: RUF012
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind(tools=[each for each in tools if isinstance(each, dict)])

    def _generate(self, messages, stop=None, run_manager=None, **options):
        answered = isinstance(messages[-1], ToolMessage)
        self.read += [message.text for message in messages if isinstance(message, ToolMessage)]
        message = AIMessage(
            "done",
            tool_calls=[] if answered else [{"name": n, "args": a, "id": uuid.uuid4().hex} for n, a in self.calls],
            usage_metadata={"input_tokens": TOKENS - 1, "output_tokens": 1, "total_tokens": TOKENS},
            response_metadata={"model_name": MODEL},
        )
        return ChatResult(generations=[ChatGeneration(message=message)])


def bare_graph(model, node, checkpointer=None):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", node)
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(checkpointer)


def refund_tool(stage):
    @tool
    def refund(amount: int) -> str:
        """Refund an amount."""
        return stage.refund(amount)

    return refund


class Middleware(Driver):
    features = frozenset({"pause", "wake", "subagents", "delegates", "usage", "prices", "real tools", "spans"})

    @staticmethod
    def extend(plan):
        return allowing(plan, "clerk")

    def build(self, model, tools, checkpointer=None, **options):
        middleware = [PlanMiddleware(self.stage.run, **options)]
        return create_agent(model, tools, middleware=middleware, checkpointer=checkpointer)

    def invoke(self, given):
        return self.agent.invoke(given, {"configurable": {"thread_id": "1"}})

    def call(self, *amounts):
        self.model = Scripted(calls=[("refund", {"amount": amount}) for amount in amounts])
        self.agent = self.build(self.model, [refund_tool(self.stage)], InMemorySaver())
        return self._go(GO)

    def answer(self, approved):
        return self._go(Command(resume=approved))

    def wake(self):
        return self._go(None)

    def call_as_subagent(self, *amounts, plan=None):
        self.model = Scripted(calls=[("refund", {"amount": amount}) for amount in amounts])
        inner = self.build(self.model, [refund_tool(self.stage)])

        @tool
        def clerk() -> str:
            """Ask the clerk."""
            return inner.invoke(GO)["messages"][-1].text

        self.agent = self.build(Scripted(calls=[("clerk", {})]), [clerk], delegates={"clerk": plan or "inherit"})
        return self._go(GO)

    def _go(self, given):
        return None if "__interrupt__" in self.invoke(given) else self.model.read


class Graph(Middleware):
    def build(self, model, tools, checkpointer=None, **options):
        return guard(bare_graph(model, ToolNode(tools), checkpointer), self.stage.run, **options)


class Node(Middleware):
    features = Middleware.features - {"usage"}

    def build(self, model, tools, checkpointer=None, **options):
        return bare_graph(model, guard(ToolNode(tools), self.stage.run, **options), checkpointer)


class AsyncMiddleware(Middleware):
    def invoke(self, given):
        return asyncio.run(self.agent.ainvoke(given, {"configurable": {"thread_id": "1"}}))


class AsyncGraph(AsyncMiddleware, Graph):
    pass


class Turns(Scripted):
    """`calls` has a list for each turn."""

    def _generate(self, messages, stop=None, run_manager=None, **options):
        calls = [{"name": n, "args": a, "id": uuid.uuid4().hex} for n, a in (self.calls.pop(0) if self.calls else [])]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("done", tool_calls=calls))])


class Talk(Talker):
    build, invoke = Middleware.build, Middleware.invoke

    def __init__(self, stage):
        super().__init__(stage)
        self.model, tools = Turns(calls=[]), list(map(tool, self.tools()))
        if self.build.__func__ is not Middleware.build:
            tools += PlanMiddleware(stage.run).tools
        inner = self.build(self.model, tools)

        @tool
        def clerk() -> str:
            """Ask the clerk."""
            return inner.invoke({"messages": [("user", Clerk.PROMPT)]})["messages"][-1].text

        self.agent = self.build(self.model, [*tools, clerk], InMemorySaver())

    def say(self, words, *turns):
        self.model.calls = in_order(turns, ("clerk", {}))
        self.invoke({"messages": [{"role": "user", "content": words}]})

    def approve(self):
        self.invoke(Command(resume=True))


class AsyncTalk(Talk):
    invoke = AsyncMiddleware.invoke


class GraphTalk(Talk):
    build = Graph.build


class AsyncGraphTalk(AsyncTalk, GraphTalk):
    pass


DRIVERS = [Middleware, AsyncMiddleware, Graph, AsyncGraph, Node]
TALKERS = [Talk, AsyncTalk, GraphTalk, AsyncGraphTalk]
