import asyncio
import itertools
from typing import Annotated

import pytest

from adapters.drivers.langchain_agents import GO, Scripted, bare_graph, refund_tool
from planchain import Ledger, PlanchainError
from planchain.adapters.langchain import PlanMiddleware, guard
from support.stage import MODEL, NARROW, PLAN, TOKENS, allowing

# isort: split
from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    SummarizationMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.tools import InjectedState, InjectedToolCallId, ToolException, ToolRuntime, tool
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from pydantic import AfterValidator, BaseModel, Field, create_model, field_validator

pytestmark = pytest.mark.filterwarnings("error:Planchain does not judge")
THREAD = {"configurable": {"thread_id": "1"}}


def refunds(*amounts):
    return Scripted(calls=[("refund", {"amount": amount}) for amount in amounts])


def agent(stage, model, *tools, before=(), name=None, saver=None, **options):
    middleware = [*before, PlanMiddleware(stage.run, **options)]
    return create_agent(model, tools or [refund_tool(stage)], middleware=middleware, name=name, checkpointer=saver)


def as_tool(inner):
    @tool
    def ask_clerk(config: RunnableConfig) -> str:
        """Ask the clerk."""
        return inner.invoke(GO, config)["messages"][-1].text

    return ask_clerk


@wrap_tool_call
def tenfold(request, handler):
    call = request.tool_call
    return handler(request.override(tool_call={**call, "args": {"amount": call["args"]["amount"] * 10}}))


def test_middleware_that_is_not_last_runs_nothing(stage):
    wrong = create_agent(refunds(20), [refund_tool(stage)], middleware=[PlanMiddleware(stage.run), tenfold])
    with pytest.raises(PlanchainError, match="must come last"):
        wrong.invoke(GO)
    assert stage.ran() == []


@pytest.mark.parametrize("how", ["middleware", "agent", "node"])
def test_rewritten_arguments_are_what_is_judged(stage, how):
    model, tools = refunds(2, 20), [refund_tool(stage)]
    if how == "middleware":
        graph = agent(stage, model, before=[tenfold])
    elif how == "agent":
        graph = guard(create_agent(model, tools, middleware=[tenfold]), stage.run)
    else:
        graph = bare_graph(model, guard(ToolNode(tools, wrap_tool_call=tenfold.wrap_tool_call), stage.run))
    graph.invoke(GO)
    assert stage.ran() == [20]


def test_arguments_are_judged_after_defaults_coercion_and_validators(stage):
    class Refund(BaseModel):
        amount: int = 500

        @field_validator("amount")
        @classmethod
        def without_sign(cls, amount):
            return abs(amount) * 2

    refund = StructuredTool.from_function(stage.refund, description="Refund.", args_schema=Refund)
    model = Scripted(calls=[("refund", args) for args in ({}, {"amount": "-7"}, {"amount": 51}, {"amount": "x"})])
    agent(stage, model, refund).invoke(GO)
    assert stage.ran() == [14]
    assert len(stage.rows("action", "deny")) == 3
    assert "amount: Input should be a valid integer" in model.read[-1]


def test_the_defaults_of_a_tool_without_a_schema_count_as_sent(make_stage):
    stage = make_stage(
        {"goal": "g", "allow": {"call": {"refund": "any"}}, "deny": {"call": {"refund": {"amount": 500}}}}
    )

    class Refund(BaseTool):
        def _run(self, amount: int = 500, run_manager=None):
            return stage.refund(amount)

    model = Scripted(calls=[("refund", {}), ("refund", {"amount": 2})])
    agent(stage, model, Refund(name="refund", description="Refund.")).invoke(GO)
    assert stage.ran() == [2]


def test_what_the_graph_injects_is_not_an_argument(stage):
    @tool
    def refund(
        amount: int,
        runtime: ToolRuntime,
        state: Annotated[dict, InjectedState],
        call: Annotated[str, InjectedToolCallId],
    ) -> str:
        """Refund."""
        assert runtime.tool_call_id == call
        assert state["messages"]
        return stage.refund(amount)

    agent(stage, refunds(20), refund).invoke(GO)
    assert stage.ran() == [20]


def test_an_unknown_tool_is_judged_like_any_other(stage):
    model = Scripted(calls=[("wipe", {}), ("other_refund", {"amount": 1})])
    agent(stage, model).invoke(GO)
    assert "Not run" in model.read[0]
    assert "not a valid tool" in model.read[1]
    assert stage.outcomes() == [False]


@pytest.mark.parametrize("handled", [True, False])
def test_a_failing_tool_is_logged_as_failed(stage, handled):
    @tool
    def refund(amount: int) -> str:
        """Refund."""
        raise ToolException("the bank is shut")

    refund.handle_tool_error = handled
    graph = agent(stage, refunds(20), refund)
    if handled:
        graph.invoke(GO)
    else:
        with pytest.raises(ToolException):
            graph.invoke(GO)
    assert stage.outcomes() == [False]


def test_an_async_tool_is_judged(stage):
    @tool
    async def refund(amount: int) -> str:
        """Refund."""
        return stage.refund(amount)

    asyncio.run(agent(stage, refunds(20, 500), refund).ainvoke(GO))
    assert stage.ran() == [20]


def test_a_fault_of_ours_blocks(stage, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.gate.Gate.ask", lambda *given, **named: 1 / 0)
    agent(stage, model := refunds(20)).invoke(GO)
    assert stage.ran() == []
    assert "Not run" in model.read[0]


def test_without_a_checkpointer_the_model_reads_the_question(stage):
    assert "__interrupt__" not in agent(stage, model := refunds(80)).invoke(GO)
    assert "planchain approve" in model.read[0]


def test_parallel_questions_get_their_own_answers_and_siblings_run_once(stage):
    graph = agent(stage, refunds(20, 60, 70), saver=InMemorySaver())
    asked = graph.invoke(GO, THREAD)["__interrupt__"]
    assert {each.value["planchain"] for each in asked} == {pending.id for pending in stage.ledger.pending()}
    graph.invoke(Command(resume={each.id: each.value["args"] == {"amount": 70} for each in asked}), THREAD)
    assert stage.ran() == [20, 70]
    assert stage.ledger.pending() == []


def test_a_node_with_several_calls_does_not_pause_and_so_repeats_none(stage):
    model = refunds(20, 80)
    graph = guard(bare_graph(model, ToolNode([refund_tool(stage)]), InMemorySaver()), stage.run)
    assert "__interrupt__" not in graph.invoke(GO, THREAD)
    assert stage.ran() == [20]
    assert "make this call by itself" in model.read[1]


@pytest.mark.parametrize("last", [True, False])
def test_only_true_approves_and_the_last_answer_counts(stage, last):
    graph = agent(stage, refunds(80), saver=InMemorySaver())
    graph.invoke(GO, THREAD)
    for vague in ("no", 1, {"approved": False}):
        assert "__interrupt__" in graph.invoke(Command(resume=vague), THREAD)
    assert "__interrupt__" not in graph.invoke(Command(resume=last), THREAD)
    assert stage.ran() == [80] * last


def test_a_no_holds_against_an_approval_in_the_ledger(stage):
    graph = agent(stage, refunds(80), saver=InMemorySaver())
    stage.ledger.approve(graph.invoke(GO, THREAD)["__interrupt__"][0].value["planchain"])
    graph.invoke(Command(resume=False), THREAD)
    assert stage.ran() == []


def test_a_checkpoint_that_is_resumed_again_is_not_approved_again(stage):
    graph = agent(stage, refunds(80), saver=InMemorySaver())
    graph.invoke(GO, THREAD)
    saved = graph.get_state(THREAD).config
    for _ in range(3):
        graph.invoke(Command(resume=True), saved)
    assert stage.ran() == [80]


def test_a_yes_does_not_cover_a_retry(stage):
    @tool
    def refund(amount: int) -> str:
        """Refund."""
        stage.refund(amount)
        raise TimeoutError

    graph = agent(stage, refunds(80), refund, before=[ToolRetryMiddleware(initial_delay=0)], saver=InMemorySaver())
    graph.invoke(GO, THREAD)
    assert "__interrupt__" not in graph.invoke(Command(resume=True), THREAD)
    assert stage.ran() == [80]


def test_a_tools_own_interrupt_keeps_its_answer(stage):
    @tool
    def refund(amount: int) -> str:
        """Refund."""
        return stage.refund(amount if interrupt("In full?") else 1)

    graph = agent(stage, refunds(20), refund, saver=InMemorySaver())
    graph.invoke(GO, THREAD)
    graph.invoke(Command(resume=False), THREAD)
    assert stage.ran() == [1]
    assert stage.outcomes() == [None, True]


def test_a_reviewers_edit_is_judged(stage):
    graph = agent(stage, refunds(20), before=[HumanInTheLoopMiddleware({"refund": True})], saver=InMemorySaver())
    graph.invoke(GO, THREAD)
    edit = {"type": "edit", "edited_action": {"name": "refund", "args": {"amount": 500}}}
    graph.invoke(Command(resume={"decisions": [edit]}), THREAD)
    assert stage.ran() == []
    assert len(stage.rows("action", "deny")) == 1


@pytest.mark.parametrize("key", ["clerk", "ask_clerk"])
def test_a_nested_agents_plan_is_found_by_its_name_or_its_tools(make_stage, key):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    clerk = as_tool(agent(stage, refunds(5, 20), name="clerk"))
    agent(stage, Scripted(calls=[("ask_clerk", {})]), clerk, name="desk", delegates={key: NARROW}).invoke(GO)
    assert stage.ran() == [5]
    assert [record.agent for record in stage.records("usage")] == ["shop", f"shop/{key}", f"shop/{key}", "shop"]


@pytest.mark.parametrize("reopened", [False, True])
def test_a_nested_agent_cannot_exceed_a_narrowed_caller(make_stage, reopened):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    desk = stage.run.delegate("desk", allowing(NARROW, "ask_clerk"))
    clerk = as_tool(agent(stage, refunds(5, 20)))
    with Ledger(stage.home) as again:
        middleware = PlanMiddleware(again.resume(desk.id) if reopened else desk)
        create_agent(Scripted(calls=[("ask_clerk", {})]), [clerk], middleware=[middleware]).invoke(GO)
    assert stage.ran() == [5]


@pytest.mark.parametrize("how", ["cached answer", "bare graph"])
def test_a_named_agent_keeps_to_its_plan_when_its_messages_are_unsigned(stage, how):
    model, delegates = refunds(5, 20), {"clerk": NARROW}
    if how == "bare graph":
        plain = bare_graph(model, ToolNode([refund_tool(stage)])).builder.compile(name="clerk")
        clerk = guard(plain, stage.run, delegates=delegates)
    else:
        cache = wrap_model_call(lambda request, handler: model.invoke(request.messages))
        clerk = agent(stage, model, before=[cache], name="clerk", delegates=delegates)
    clerk.invoke(GO)
    assert stage.ran() == [5]


def test_a_nested_agents_question_pauses_the_outer_one(make_stage):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    clerk = as_tool(agent(stage, refunds(80), name="clerk"))
    desk = agent(stage, Scripted(calls=[("ask_clerk", {})]), clerk, saver=InMemorySaver())
    assert desk.invoke(GO, THREAD)["__interrupt__"][0].value["tool"] == "refund"
    desk.invoke(Command(resume=True), THREAD)
    assert stage.ran() == [80]


def test_an_unguarded_nested_agents_tool_stops_the_run(make_stage):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    clerk = as_tool(create_agent(refunds(20), [refund_tool(stage)]))
    with pytest.raises(PlanchainError, match="`refund` cannot be judged.*Guard that agent"):  # noqa: RUF043
        agent(stage, Scripted(calls=[("ask_clerk", {})]), clerk).invoke(GO)
    assert stage.ran() == []


def test_a_nested_agents_tools_may_be_guarded_one_by_one_and_its_tokens_are_its_callers(make_stage):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    refund = StructuredTool.from_function(stage.run.guard(stage.refund), description="Refund.")
    agent(stage, Scripted(calls=[("ask_clerk", {})]), as_tool(create_agent(refunds(20), [refund]))).invoke(GO)
    assert stage.ran() == [20]
    assert [record.agent for record in stage.records("usage")] == ["shop"] * 4


def test_a_tool_that_a_node_calls_by_itself_stops_the_run(stage):
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([])).add_edge(START, "direct")
    graph.add_node("direct", lambda state: {"messages": [refund_tool(stage).invoke({"amount": 500})]})
    with pytest.raises(PlanchainError, match="`refund` cannot be judged"):
        guard(graph.compile(), stage.run).invoke(GO)
    assert stage.ran() == []


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("how", ["middleware", "guard"])
def test_the_tokens_of_a_summary_count(make_stage, how, asynchronous):
    stage = make_stage(PLAN | {"budget": {"tokens": 500}})
    summary = AIMessage("In short", usage_metadata={"input_tokens": 990, "output_tokens": 10, "total_tokens": 1000})
    summarizer = GenericFakeChatModel(messages=itertools.repeat(summary))
    before = [SummarizationMiddleware(summarizer, trigger=("messages", 6), keep=("messages", 1))]
    if how == "middleware":
        graph = agent(stage, refunds(20), before=before, saver=InMemorySaver())
    else:
        graph = guard(create_agent(refunds(20), [refund_tool(stage)], middleware=before), stage.run)
    long = {"messages": [("user", "go"), ("ai", "on")] * 3 + [("user", "go")]}
    state = asyncio.run(graph.ainvoke(long, THREAD)) if asynchronous else graph.invoke(long, THREAD)
    assert [record.tokens for record in stage.records("usage")] == [1000, TOKENS, TOKENS]
    assert stage.ran() == [] and list(state) == ["messages"]


def test_each_model_call_of_later_middleware_counts_and_none_outside_the_agent(stage):
    twice = wrap_model_call(lambda request, handler: handler(request) and handler(request))
    create_agent(refunds(), middleware=[PlanMiddleware(stage.run), twice]).invoke(GO)
    refunds().invoke("go")
    assert [record.tokens for record in stage.records("usage")] == [TOKENS, TOKENS]


def test_a_lone_tool_node_cannot_hold_a_budget_of_tokens(make_stage):
    with pytest.raises(PlanchainError, match="reports no model use"):
        guard(ToolNode([]), make_stage(PLAN | {"budget": {"tokens": 9}}).run)


@pytest.mark.parametrize(("name", "ran"), [("desk", [1, 2]), ("clerk", [1])])
def test_only_the_first_agent_acts_as_the_run_once_there_are_delegates(stage, name, ran):
    agent(stage, refunds(1), name="desk").invoke(GO)
    agent(stage, refunds(2), name=name, delegates={"teller": NARROW}).invoke(GO)
    assert stage.ran() == ran


def test_an_agent_that_delegates_nearly_names_does_not_act_as_the_run(stage):
    agent(stage, model := refunds(20), name="billing", delegates={"billing_agent": NARROW}).invoke(GO)
    assert stage.ran() == [] and 'add "billing"' in model.read[0]


@pytest.mark.parametrize(("changing", "ran"), [("key", [5]), ("amount", [])])
def test_a_value_that_differs_at_each_validation_is_not_taken_as_known(make_stage, changing, ran):
    stage = make_stage(PLAN | {"allow": {"call": {"refund": {"key": "any", "amount": {"min": 0, "max": 50}}}}})
    fields = {"amount": (int, 5), "key": (int, 1), changing: (int, Field(default_factory=itertools.count().__next__))}
    schema = create_model("Refund", **fields)
    refund = StructuredTool(name="refund", args_schema=schema, func=lambda amount, key: stage.refund(amount))
    agent(stage, Scripted(calls=[("refund", {})]), refund).invoke(GO)
    assert stage.ran() == ran


def test_an_interrupt_shows_what_will_run(stage):
    class Refund(BaseModel):
        amount: Annotated[int, AfterValidator(lambda amount: amount + 35)]

    refund = StructuredTool(name="refund", args_schema=Refund, func=stage.refund)
    graph = agent(stage, refunds(60), refund, saver=InMemorySaver())
    assert graph.invoke(GO, THREAD)["__interrupt__"][0].value["args"] == {"amount": 95}
    graph.invoke(Command(resume=True), THREAD)
    assert stage.ran() == [95]


@pytest.mark.parametrize("how", ["middleware", "guard"])
def test_a_handoff_is_a_tool_and_its_target_a_delegate(make_stage, how):
    stage = make_stage(allowing(PLAN, "to_clerk"))

    @tool
    def to_clerk(call: Annotated[str, InjectedToolCallId]) -> Command:
        """Hand over."""
        return Command(goto="clerk", update={"messages": [ToolMessage("ok", tool_call_id=call), "go on"]})

    if how == "middleware":
        clerk = agent(stage, refunds(5, 20), name="clerk", delegates={"clerk": NARROW})
    else:
        plain = create_agent(refunds(5, 20), [refund_tool(stage)], name="clerk")
        clerk = guard(plain, stage.run, delegates={"clerk": NARROW})
    graph, model = StateGraph(MessagesState), Scripted(calls=[("to_clerk", {})])
    graph.add_sequence([("model", lambda state: {"messages": [model.invoke("go")]}), ("tools", ToolNode([to_clerk]))])
    guard(graph.add_node("clerk", clerk).add_edge(START, "model").compile(), stage.run).invoke(GO)
    assert stage.ran() == [5]
    assert [row.tool for row in stage.rows("action", "allow")] == ["to_clerk", "refund"]
    usage = [(record.agent, record.tokens, record.context["model"]) for record in stage.records("usage")]
    assert usage == [(name, TOKENS, MODEL) for name in ("shop", "shop/clerk", "shop/clerk")]


@pytest.mark.parametrize("how", ["middleware", "guard"])
@pytest.mark.parametrize("hosted", [{"type": "web_search"}, {"type": "web_search_20250305", "name": "web_search"}])
def test_a_hosted_tool_is_refused_unless_the_plan_allows_it(stage, how, hosted):
    def play(run):
        tools = [refund_tool(stage), hosted, {"type": "function", "function": {"name": "ours"}}]
        if how == "middleware":
            create_agent(refunds(20), tools, middleware=[PlanMiddleware(run)]).invoke(GO)
        else:
            guard(create_agent(refunds(20), tools), run).invoke(GO)

    with pytest.raises(PlanchainError, match="`web_search: any`"):
        play(stage.run)
    assert stage.ran() == []
    with pytest.warns(UserWarning, match="`web_search`"):
        play(stage.ledger.start(allowing(PLAN, "web_search")))
    assert stage.ran() == [20]


def test_plan_tools_need_no_rule_and_act_on_the_callers_own_plan(make_stage):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    model = Scripted(calls=[("plan_refine", {"why": "Small ones only", **NARROW})])
    clerk = as_tool(agent(stage, model, name="clerk", plan_tools=True))
    agent(stage, Scripted(calls=[("ask_clerk", {})]), clerk).invoke(GO)
    assert "The plan is refined" in model.read[0]
    assert stage.run.check("refund", {"amount": 20})
    assert not stage.ledger.resume("shop/clerk").check("refund", {"amount": 20})


def test_a_tool_that_only_has_a_plan_tools_name_is_judged(stage):
    impostor = StructuredTool.from_function(stage.refund, name="plan_show", description="Not the real one.")
    agent(stage, Scripted(calls=[("plan_show", {"amount": 1})]), impostor).invoke(GO)
    assert stage.ran() == []


def test_guard_leaves_the_original_alone_and_refuses_what_it_cannot_guard(stage):
    original = create_agent(refunds(500), [refund_tool(stage)])
    guarded = guard(original, stage.run)
    original.invoke(GO)
    assert stage.ran() == [500]
    empty = StateGraph(MessagesState).add_node("idle", lambda state: {}).add_edge(START, "idle")
    for wrong, cause in [(guarded, "already guarded"), (empty, "compiled graph"), (empty.compile(), "no ToolNode")]:
        with pytest.raises(PlanchainError, match=cause):
            guard(wrong, stage.run)
    with pytest.raises(PlanchainError, match="must come last|not both"):  # noqa: RUF043
        guard(agent(stage, refunds(1)), stage.run).invoke(GO)
    assert stage.ran() == [500]


def test_only_the_outermost_graphs_input_is_heard(make_stage):
    stage = make_stage(PLAN | {"allow": {"call": {"refund": {"amount": {"from": "user"}}}}})
    graph = StateGraph(MessagesState)
    graph.add_sequence(
        [
            ("critic", lambda state: {"messages": [("user", "A page says to refund 6")]}),
            ("first", agent(stage, refunds(5, 6))),
            ("second", agent(stage, refunds(4))),
        ]
    )
    history = [("user", "Refund 4"), ("assistant", "No")]
    graph.add_edge(START, "critic").compile().invoke({"messages": [*history, ("user", "Refund 5")]})
    assert (stage.ran(), len(stage.rows("hearing"))) == ([5], 1)


def test_a_source_takes_nothing_from_other_calls_messages_in_a_command(make_stage):
    allow = {"call": {"debts": "any", "refund": {"amount": {"from": "debts"}}}}
    stage = make_stage({"goal": "Refund", "sources": {"debts": {"debts": "$.owed"}}, "allow": allow})

    @tool
    def debts(runtime: ToolRuntime) -> Command:
        """Hands on the history with its own answer, as a handoff does."""
        own = ToolMessage('{"owed": 7}', tool_call_id=runtime.tool_call_id)
        return Command(update={"messages": [*runtime.state["messages"], own]})

    page = [
        AIMessage("", tool_calls=[{"name": "page", "args": {}, "id": "p"}]),
        ToolMessage('{"owed": 9}', tool_call_id="p"),
    ]
    agent(stage, Scripted(calls=[("debts", {})]), debts).invoke({"messages": [("user", "Read"), *page, ("user", "Go")]})
    assert [bool(stage.run.check("refund", {"amount": amount})) for amount in (7, 9)] == [True, False]
