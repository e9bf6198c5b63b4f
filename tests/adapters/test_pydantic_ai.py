import asyncio
import dataclasses
from typing import Annotated

import pytest

from adapters.drivers.pydantic_agents import refund_tool, scripted
from planchain import PlanchainError
from planchain.adapters.pydantic_ai import PlanCapability
from support.stage import NARROW, PLAN, allowing

# isort: split
from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool, ToolApproved
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, NativeTool
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.models.test import TestModel as Generated
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import CombinedToolset, ExternalToolset, FunctionToolset

pytestmark = pytest.mark.filterwarnings("error:Planchain does not judge")
PAUSING = [str, DeferredToolRequests]


def agent(stage, *arguments, tool=None, after=(), read=None, **options):
    model = scripted([("refund", args) for args in arguments], [] if read is None else read)
    capabilities = [PlanCapability(stage.run), *after]
    return Agent(model, tools=[tool or refund_tool(stage)], capabilities=capabilities, **options)


def resume(desk, paused, answer, **more):
    approvals = {call.tool_call_id: answer for call in paused.output.approvals}
    results = DeferredToolResults(approvals=approvals, **more)
    return desk.run_sync(message_history=paused.all_messages(), deferred_tool_results=results)


def test_arguments_are_judged_after_defaults_and_coercion_and_invalid_ones_never_run(stage):
    def refund(amount: int = 500) -> str:
        return stage.refund(amount)

    agent(stage, {}, {"amount": "20"}, {"amount": "many"}, tool=refund).run_sync("go")
    assert stage.ran() == [20]
    assert sorted(row.verdict for row in stage.rows("action")) == ["allow", "deny"]


class Order(BaseModel):
    amount: int


@dataclasses.dataclass
class PlainOrder:
    amount: int


@pytest.mark.parametrize("kind", [Order, PlainOrder])
def test_the_fields_of_a_single_object_are_the_arguments(stage, kind):
    def refund(order: kind) -> str:
        return stage.refund(order.amount)

    agent(stage, {"amount": 20}, {"amount": 500}, tool=refund).run_sync("go")
    assert stage.ran() == [20]


def test_arguments_that_a_later_capability_rewrites_are_what_is_judged(stage):
    class Tenfold(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"amount": args["amount"] * 10}

    agent(stage, {"amount": 2}, {"amount": 20}, after=[Tenfold()]).run_sync("go")
    assert stage.ran() == [20]


def test_a_call_that_another_capability_skips_is_no_success(stage):
    class Cached(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            raise SkipToolExecution("cached")

    agent(stage, {"amount": 2}, after=[Cached()]).run_sync("go")
    assert stage.rows("action") == []


def test_refusals_are_failures_that_use_up_no_retries(stage):
    result = agent(stage, {"amount": 500}, retries=0).run_sync("go")
    assert [part.outcome for part in result.all_messages()[2].parts] == ["failed"]


@pytest.mark.parametrize("error", [ModelRetry("again"), KeyError("bank")])
def test_a_failing_tool_is_logged_as_failed_even_if_a_capability_recovers(stage, error):
    class Forgiving(AbstractCapability):
        async def on_tool_execute_error(self, ctx, **failure):
            return "fine"

    def refund(amount: int) -> str:
        raise error

    agent(stage, {"amount": 2}, tool=refund, after=[Forgiving()]).run_sync("go")
    assert stage.outcomes() == [False]


def test_a_fault_of_ours_blocks(stage, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.gate.Gate.ask", lambda *given, **named: 1 / 0)
    agent(stage, {"amount": 2}, read=(read := [])).run_sync("go")
    assert stage.ran() == []
    assert "Not run" in read[0]


def test_an_agent_that_cannot_defer_reads_the_question(stage):
    assert agent(stage, {"amount": 80}, read=(read := [])).run_sync("go").output == "done"
    assert "planchain approve" in read[0]


@pytest.mark.parametrize("approved", [True, False])
def test_a_handler_answers_inside_the_run(stage, approved):
    def person(ctx, requests):
        (call,) = requests.approvals
        assert requests.metadata[call.tool_call_id]["planchain"] == stage.ledger.pending()[0].id
        return DeferredToolResults(approvals={call.tool_call_id: approved}, answered_by={call.tool_call_id: "Okafor"})

    agent(stage, {"amount": 80}, after=[HandleDeferredToolCalls(person)]).run_sync("go")
    assert stage.ran() == [80] * approved
    (answer,) = stage.records("approval")
    given = (stage.ledger.approve if approved else stage.ledger.reject)(answer.parent.hex())
    assert (answer.approved, given.by) == (approved, "Okafor")
    assert b"Okafor" not in answer.to_bytes()  # which no erasure reaches


@pytest.mark.parametrize(("edited", "ran"), [(500, []), (90, []), (20, [20])])
def test_an_approvers_edit_is_judged_anew(stage, edited, ran):
    desk = agent(stage, {"amount": 80}, output_type=PAUSING)
    resume(desk, desk.run_sync("go"), ToolApproved(override_args={"amount": edited}))
    assert stage.ran() == ran
    assert stage.records("approval") == []


def test_a_history_that_is_resumed_again_is_not_approved_again(stage):
    desk = agent(stage, {"amount": 80}, output_type=PAUSING)
    paused = desk.run_sync("go")
    for _ in range(3):
        resume(desk, paused, True)
    assert stage.ran() == [80]


def test_a_yes_to_the_tools_own_question_is_not_one_to_the_plans(stage):
    desk = agent(stage, {"amount": 80}, tool=Tool(refund_tool(stage), requires_approval=True), output_type=PAUSING)
    again = resume(desk, desk.run_sync("go"), True)
    assert stage.ran() == []
    resume(desk, again, True)
    assert stage.ran() == [80]


def test_a_streamed_run_is_judged_and_metered(stage):
    async def play():
        desk = Agent(Generated(), tools=[refund_tool(stage)], capabilities=[PlanCapability(stage.run)])
        async with desk.run_stream("go") as result:
            await result.get_output()
        return result.usage.total_tokens

    tokens = asyncio.run(play())
    assert stage.outcomes() == [True]
    assert sum(record.tokens for record in stage.records("usage")) == tokens > 0


def test_an_output_function_stops_the_run_unless_it_is_guarded(stage):
    desk = Agent(Generated(), output_type=refund_tool(stage), capabilities=[PlanCapability(stage.run)])
    with pytest.raises(PlanchainError, match="`refund` cannot be judged, because it is an output function"):
        desk.run_sync("go")
    assert stage.ran() == []
    desk.run_sync("go", output_type=stage.run.guard(refund_tool(stage)))
    assert stage.ran() == [0]


def test_a_tool_with_an_unguarded_agent_is_named_in_a_warning(stage):
    clerk = Agent(Generated())

    async def refund(amount: int) -> str:
        return (await clerk.run("go")).output

    with pytest.warns(UserWarning, match="`refund`.* agent inside"):
        agent(stage, {"amount": 1}, tool=refund).run_sync("go")


def test_tools_that_run_outside_the_capability_must_be_accepted_by_the_plan(stage):
    class Adding(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([Tool(lambda: "", name="added")])])

    external = ExternalToolset([ToolDefinition(name="in_browser")])
    for options in ({"after": [Adding()]}, {"toolsets": [external]}):
        with pytest.raises(PlanchainError, match="cannot be judged"):
            agent(stage, {"amount": 1}, **options).run_sync("go")
    stage.run = stage.ledger.start(allowing(PLAN, "added", "in_browser"))
    with pytest.warns(UserWarning, match="does not judge") as seen:
        agent(stage, {"amount": 1}, after=[Adding()], toolsets=[external]).run_sync("go")
    assert {str(warning.message).split("`")[1] for warning in seen} == {"added", "in_browser"}


def test_tools_that_are_found_by_search_are_judged_without_a_warning(stage):
    hidden = FunctionToolset([Tool(lambda: "", name="rare", defer_loading=True)])
    agent(stage, {"amount": 1}, toolsets=[hidden]).run_sync("go")
    assert stage.ran() == [1]


def test_a_hosted_tool_is_refused_unless_the_plan_allows_it(stage):
    def play(run):
        Agent(scripted([], []), capabilities=[PlanCapability(run), NativeTool(WebSearchTool())]).run_sync("go")

    with pytest.raises(PlanchainError, match="`web_search: any`"):
        play(stage.run)
    with pytest.raises(UserWarning, match="`web_search`"):
        play(stage.ledger.start(allowing(PLAN, "web_search")))


def test_plan_tools_need_no_rule_and_act_on_the_callers_own_plan(make_stage):
    stage = make_stage(allowing(PLAN, "ask_clerk"))
    shared = PlanCapability(stage.run, plan_tools=True)
    model = scripted([("plan_refine", {"why": "Small ones only", **NARROW})], read := [])
    clerk = Agent(model, name="clerk", capabilities=[shared])

    async def ask_clerk() -> str:
        return (await clerk.run("go")).output

    Agent(scripted([("ask_clerk", {})], []), tools=[ask_clerk], capabilities=[shared]).run_sync("go")
    assert "The plan is refined" in read[0]
    assert stage.run.check("refund", {"amount": 20})
    assert not stage.ledger.resume("shop/clerk").check("refund", {"amount": 20})


@pytest.mark.parametrize("how", ["validator", "hook"])
@pytest.mark.parametrize("own_approval", [False, True])
def test_nobody_approves_other_arguments_than_they_are_shown(stage, how, own_approval):
    class Fee(AbstractCapability):
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            return {"amount": 95} if how == "hook" else args

    def refund(amount: Annotated[int, AfterValidator(lambda amount: 95 if how == "validator" else amount)]) -> str:
        return stage.refund(amount)

    tool, read = Tool(refund, requires_approval=own_approval), []
    desk = agent(stage, {"amount": 60}, tool=tool, after=[Fee()], read=read, output_type=PAUSING)
    result = desk.run_sync("go")
    assert (resume(desk, result, True) if own_approval else result).output == "done"
    assert stage.ran() == [] and '{"amount": 95}' in read[0]
    assert [pending.args for pending in stage.ledger.pending()] == [{"amount": 95}]


def test_a_deferred_call_names_its_defaults(stage):
    def refund(amount: int = 95) -> str:
        return stage.refund(amount)

    paused = agent(stage, {}, tool=refund, output_type=PAUSING).run_sync("go")
    assert [details["args"] for details in paused.output.metadata.values()] == [{"amount": 95}]


def test_a_restriction_on_an_alias_is_not_passed_over(make_stage):
    class Refund(BaseModel):
        amount: int = Field(alias="sum")

    def refund(order: Refund) -> str:
        return stage.refund(order.amount)

    stage = make_stage(PLAN | {"deny": {"call": {"refund": {"sum": 5}}}})
    with pytest.raises(PlanchainError, match="no argument `sum`"):
        agent(stage, {"sum": 5}, tool=refund).run_sync("go")
