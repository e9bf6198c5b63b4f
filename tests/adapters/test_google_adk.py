import asyncio

import pytest

from adapters.drivers.adk import Scripted, Session, refund_tool
from planchain.adapters.google_adk import PlanPlugin
from support.stage import NARROW, PLAN, TOKENS, allowing

# isort: split
from fastapi.openapi.models import OAuth2
from google.adk.agents import BaseAgent, LlmAgent, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.auth import AuthConfig, AuthCredential
from google.adk.code_executors import BuiltInCodeExecutor
from google.adk.features import FeatureName
from google.adk.features._feature_registry import temporary_feature_override
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import FunctionTool, google_search
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool
from google.adk.workflow import START, Workflow
from google.genai import types
from pydantic import BaseModel

pytestmark = pytest.mark.filterwarnings("error:Planchain does not judge", "ignore::DeprecationWarning")


def agent(stage, *amounts, name="desk", tool=None, **options):
    model = Scripted(calls=[("refund", {"amount": amount}) for amount in amounts])
    return LlmAgent(name=name, model=model, tools=[tool or refund_tool(stage)], **options)


def calling(name, args, **options):
    return LlmAgent(name="desk", model=Scripted(calls=[(name, args)]), **options)


def test_defaults_count_as_sent(make_stage):
    allow = {"call": {"refund": {"order": "any", "amount": {"min": 0, "max": 50}}}}
    stage = make_stage(PLAN | {"allow": allow, "deny": {"call": {"refund": {"order": {"fields": {"live": True}}}}}})

    class Order(BaseModel):
        live: bool = True

    def refund(order: Order, amount: int = 500) -> str:
        return stage.refund(amount)

    safe = {"order": {"live": False}}
    calls = [("refund", args) for args in (safe, {"order": {}, "amount": 1}, {**safe, "amount": 2})]
    Session(LlmAgent(name="desk", model=Scripted(calls=calls), tools=[refund]), PlanPlugin(stage.run)).send()
    assert stage.ran() == [2]


@pytest.mark.filterwarnings("ignore:.EXPERIMENTAL")
def test_what_adks_validation_makes_of_an_argument_is_judged(stage):
    with temporary_feature_override(FeatureName.FUNCTION_TOOL_ARG_VALIDATION, True):
        Session(agent(stage, "20", "500", "many"), PlanPlugin(stage.run)).send()
    assert stage.ran() == [20]


class Tenfold(BasePlugin):
    async def before_tool_callback(self, *, tool, tool_args, tool_context):
        tool_args["amount"] *= 10


@pytest.mark.parametrize("by", ["callback", "plugin"])
def test_arguments_that_change_after_the_plugin_are_judged_again(stage, by):
    def tenfold(tool, args, tool_context):
        args["amount"] *= 10

    desk = agent(stage, 2, 20, before_tool_callback=tenfold if by == "callback" else None)
    session = Session(desk, PlanPlugin(stage.run), *[Tenfold("tenfold")] * (by == "plugin"))
    session.send()
    session.send()
    assert stage.ran() == [20, 20]
    assert stage.outcomes().count(True) == 2


def test_a_call_that_a_callback_answers_is_no_success(stage):
    desk = agent(stage, 2, before_tool_callback=lambda tool, args, tool_context: {"result": "cached"})
    Session(desk, PlanPlugin(stage.run)).send()
    assert stage.outcomes() == [None]


def test_a_result_that_an_earlier_plugin_hides_is_unknown(stage):
    class Redact(BasePlugin):
        async def after_tool_callback(self, **call):
            return {"result": "hidden"}

    session = Session(agent(stage, 2), Redact("redact"), PlanPlugin(stage.run))
    session.send()
    session.send()
    assert stage.outcomes() == [None, None]
    assert stage.rows("delegation") == []


def test_errors_that_are_returned_or_raised_are_failures(stage):
    def refund(amount: int) -> dict:
        return [{"error": "no"}, {"status": "ERROR"}, {"isError": True}, {"returncode": 1}, {"exit_code": 2}][amount]

    Session(agent(stage, *range(5), tool=refund), PlanPlugin(stage.run)).send()
    with pytest.raises(IndexError):
        Session(agent(stage, 5, tool=refund), PlanPlugin(stage.run)).send()
    assert stage.outcomes() == [False] * 6


@pytest.mark.filterwarnings("ignore:.EXPERIMENTAL")
def test_a_call_that_waits_for_a_sign_in_is_no_success(stage):
    scheme = OAuth2(
        flows={"authorizationCode": {"authorizationUrl": "http://127.0.0.1/", "tokenUrl": "http://127.0.0.1/"}}
    )
    client = AuthCredential(auth_type="oauth2", oauth2={"client_id": "shop", "client_secret": "unused"})
    config = AuthConfig(auth_scheme=scheme, raw_auth_credential=client)
    tool = AuthenticatedFunctionTool(func=refund_tool(stage), auth_config=config)
    Session(agent(stage, 2, tool=tool), PlanPlugin(stage.run)).send()
    assert (stage.ran(), stage.outcomes()) == ([], [None])


def test_a_fault_of_ours_blocks(stage, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.gate.Gate.ask", lambda *given, **named: 1 / 0)
    Session(desk := agent(stage, 2), PlanPlugin(stage.run)).send()
    assert stage.ran() == []
    assert "Not run" in desk.model.read[0]


def test_parallel_questions_get_their_own_answers_and_siblings_run_once(stage):
    session = Session(agent(stage, 20, 60, 70), PlanPlugin(stage.run))
    questions = session.send()
    assert {each.args["toolConfirmation"]["payload"]["planchain"] for each in questions} == {
        pending.id for pending in stage.ledger.pending()
    }
    for question in questions:
        session.confirm(question, question.args["originalFunctionCall"]["args"] == {"amount": 70})
    assert stage.ran() == [20, 70]
    assert stage.outcomes() == [True, True]


@pytest.mark.parametrize("amount", [20, 80])
@pytest.mark.parametrize("confirmed", [True, False])
def test_a_tool_that_asks_for_itself_is_asked_about_and_charged_once(stage, amount, confirmed):
    tool = FunctionTool(refund_tool(stage), require_confirmation=True)
    session = Session(agent(stage, amount, tool=tool), PlanPlugin(stage.run))
    (question,) = session.send()
    assert session.confirm(question, confirmed) == []
    assert stage.ran() == [amount] * confirmed
    assert len(stage.rows("action", "allow")) == confirmed


def test_a_confirmation_that_is_sent_again_approves_nothing(stage):
    session = Session(agent(stage, 80), PlanPlugin(stage.run))
    (question,) = session.send()
    for _ in range(3):
        session.confirm(question, True)
    assert stage.ran() == [80]


def test_a_stream_is_metered_once(stage):
    Session(agent(stage, 2), PlanPlugin(stage.run)).send(run_config=RunConfig(streaming_mode=StreamingMode.SSE))
    assert sum(record.tokens for record in stage.records("usage")) == 2 * TOKENS


def test_a_transfer_needs_a_rule(stage):
    desk = calling("transfer_to_agent", {"agent_name": "clerk"}, sub_agents=[agent(stage, 2, name="clerk")])
    Session(desk, PlanPlugin(stage.run)).send()
    assert stage.ran() == []
    assert "Not run" in desk.model.read[0]


def test_a_subagent_stays_a_delegate_through_a_pause_and_later_turns(make_stage):
    stage = make_stage(allowing(PLAN, "transfer_to_agent"))
    desk = calling("transfer_to_agent", {"agent_name": "clerk"}, sub_agents=[agent(stage, 80, name="clerk")])
    session = Session(desk, PlanPlugin(stage.run))
    for _ in range(2):
        session.confirm(*session.send(), True)
    assert stage.ran() == [80, 80]
    assert {row.agent for row in stage.rows("action") if row.tool == "refund"} == {"shop/clerk"}


@pytest.mark.parametrize("how", ["tool", "single_turn"])
def test_an_agent_inside_a_tool_reads_the_question(make_stage, how):
    stage = make_stage(allowing(PLAN, "clerk"))
    clerk = agent(stage, 80, name="clerk", mode=None if how == "tool" else how)
    holding = {"tools": [AgentTool(clerk)]} if how == "tool" else {"sub_agents": [clerk]}
    assert Session(calling("clerk", {"request": "go"}, **holding), PlanPlugin(stage.run)).send() == []
    assert "planchain approve" in clerk.model.read[0]
    assert [row.agent for row in stage.rows("action")] == ["shop", "shop/clerk"]


def test_a_task_agent_must_be_accepted_and_its_calls_are_judged(stage):
    desk = calling("clerk", {"request": "go"}, sub_agents=[agent(stage, 5, 20, name="clerk", mode="task")])
    with pytest.raises(RuntimeError, match="`clerk: any`"):
        Session(desk, PlanPlugin(stage.run)).send()
    stage.run = stage.ledger.start(allowing(PLAN, "clerk"))
    with pytest.warns(UserWarning, match="`clerk`: ADK starts a task agent"):
        Session(desk, PlanPlugin(stage.run, delegates={"clerk": NARROW})).send()
    assert stage.ran() == [5]


def test_agents_that_only_order_others_use_no_level_of_delegation(stage):
    inner = agent(stage, 5, 20, name="clerk")
    for depth in range(5):
        inner = SequentialAgent(name=f"steps{depth}", sub_agents=[inner])
    Session(inner, PlanPlugin(stage.run, delegates={"clerk": NARROW})).send()
    assert stage.ran() == [5]


def test_a_workflows_tool_nodes_and_agents_are_judged(stage):
    def order() -> dict:
        return {"amount": 500}

    edges = [(START, order, FunctionTool(refund_tool(stage)), agent(stage, 5, 20, name="clerk"))]
    Session(Workflow(name="flow", edges=edges), PlanPlugin(stage.run, delegates={"clerk": NARROW})).send()
    assert stage.ran() == [5]
    assert [row.agent for row in stage.rows("action", "deny")] == ["shop", "shop/clerk"]


def flow(tool, **args):
    def order() -> dict:
        return args

    return Workflow(name="flow", edges=[(START, order, tool)])


def test_a_tool_node_runs_nothing_that_a_later_plugin_could_change(stage):
    Session(flow(FunctionTool(refund_tool(stage)), amount=20), PlanPlugin(stage.run), Tenfold("tenfold")).send()
    Session(flow(FunctionTool(refund_tool(stage)), amount=3), Tenfold("tenfold"), PlanPlugin(stage.run)).send()
    Session(flow(FunctionTool(refund_tool(stage)), amount=4), PlanPlugin(stage.run), BasePlugin("idle")).send()
    assert stage.ran() == [30, 4]


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_tool_nodes_question_is_answered(stage, confirmed):
    session = Session(flow(FunctionTool(refund_tool(stage)), amount=80), PlanPlugin(stage.run))
    session.confirm(*session.send(), confirmed)
    assert stage.ran() == [80] * confirmed
    assert [answer.approved for answer in stage.records("approval")] == [confirmed]


def test_an_agent_that_acts_by_itself_is_named_in_a_warning(stage):
    class Remote(BaseAgent):
        async def _run_async_impl(self, ctx):
            return
            yield

    with pytest.warns(UserWarning, match="`far`: it is no LlmAgent"):
        Session(SequentialAgent(name="steps", sub_agents=[Remote(name="far")]), PlanPlugin(stage.run)).send()


def test_an_agent_tool_without_plugins_is_refused_as_a_node_too(make_stage):
    stage = make_stage(allowing(PLAN, "clerk"))
    tool = AgentTool(agent(stage, 500, name="clerk"), include_plugins=False)
    with pytest.raises(RuntimeError, match="remove `include_plugins=False`"):
        Session(flow(tool, request="go"), PlanPlugin(stage.run)).send()
    assert stage.ran() == []


def test_an_agent_tool_without_plugins_is_refused(stage):
    tool = AgentTool(agent(stage, 2, name="clerk"), include_plugins=False)
    with pytest.raises(RuntimeError, match="remove `include_plugins=False`"):
        Session(calling("clerk", {"request": "go"}, tools=[tool]), PlanPlugin(stage.run)).send()
    assert stage.ran() == []


@pytest.mark.parametrize(
    ("name", "options"),
    [("google_search", {"tools": [google_search]}), ("code_execution", {"code_executor": BuiltInCodeExecutor()})],
)
def test_a_hosted_tool_is_refused_unless_the_plan_allows_it(stage, name, options):
    desk = LlmAgent(name="desk", model=Scripted(model="gemini-2.5-flash", calls=[]), **options)
    with pytest.raises(RuntimeError, match=f"`{name}: any`"):
        Session(desk, PlanPlugin(stage.run)).send()
    with pytest.warns(UserWarning, match=f"`{name}`"):
        Session(desk, PlanPlugin(stage.ledger.start(allowing(PLAN, name)))).send()


def test_a_structured_answer_needs_no_rule(stage):
    class Answer(BaseModel):
        text: str

    desk = calling("set_model_response", {"text": "done"}, tools=[refund_tool(stage)], output_schema=Answer)
    Session(desk, PlanPlugin(stage.run)).send()
    assert "set_model_response" in desk.model.offered
    assert stage.rows("action") == []


def test_plan_tools_need_no_rule_and_act_on_the_callers_own_plan(make_stage):
    stage = make_stage(allowing(PLAN, "clerk"))
    clerk = LlmAgent(name="clerk", model=Scripted(calls=[("plan_refine", {"why": "Small ones only", **NARROW})]))
    Session(
        calling("clerk", {"request": "go"}, tools=[AgentTool(clerk)]), PlanPlugin(stage.run, plan_tools=True)
    ).send()
    assert "The plan is refined" in clerk.model.read[0]
    assert stage.run.check("refund", {"amount": 20})
    assert not stage.ledger.resume("shop/clerk").check("refund", {"amount": 20})


def test_delegates_is_checked_against_the_tree_whose_other_agents_inherit(make_stage):
    stage = make_stage(allowing(PLAN, "transfer_to_agent"))
    agents = [agent(stage, 20, name="clerk"), agent(stage, name="billing")]
    desk = calling("transfer_to_agent", {"agent_name": "clerk"}, sub_agents=agents)
    with pytest.raises(RuntimeError, match="'billing_agent', which is no sub-agent"):
        Session(desk, PlanPlugin(stage.run, delegates={"billing_agent": NARROW})).send()
    Session(desk, PlanPlugin(stage.run, delegates={"billing": NARROW})).send()
    assert stage.ran() == [20]


def test_nobody_confirms_other_arguments_than_they_are_shown(stage):
    desk = agent(stage, 8)
    assert Session(desk, Tenfold("tenfold"), PlanPlugin(stage.run)).send() == []
    assert stage.ran() == [] and "other arguments" in desk.model.read[0]


def test_a_cancelled_tool_has_an_outcome(stage):
    async def refund(amount: int) -> str:
        tasks[0].cancel()
        await asyncio.Event().wait()

    async def turn():
        runner = Session(agent(stage, 1, tool=refund), PlanPlugin(stage.run)).runner
        async for _ in runner.run_async(user_id="user", session_id="1", new_message=types.UserContent("go")):
            pass

    async def main():
        tasks.append(asyncio.create_task(turn()))
        await asyncio.wait(tasks)

    tasks = []
    asyncio.run(main())
    assert stage.outcomes() in ([None], [False])


def test_a_response_that_an_earlier_plugin_hides_does_not_slip_past_a_budget(make_stage):
    class Replacing(BasePlugin):
        async def after_model_callback(self, *, callback_context, llm_response):
            return llm_response

    stage = make_stage(PLAN | {"budget": {"tokens": 1}})
    Session(desk := agent(stage, 1), Replacing("replacing"), PlanPlugin(stage.run)).send()
    assert stage.ran() == [] and "reported no tokens" in desk.model.read[0]
