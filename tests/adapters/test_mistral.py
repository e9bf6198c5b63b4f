import asyncio
import re
from types import SimpleNamespace

import pytest

from adapters.drivers.mistral_agents import Service, refund_tool
from planchain import PlanchainError
from planchain.adapters.mistral import guard
from support import ROOT
from support.stage import MODEL, NARROW, PLAN, allowing

# isort: split
from mistralai.client.models import Function, FunctionTool
from mistralai.extra.exceptions import DeferredToolCallsException, RunException
from mistralai.extra.run.context import RunContext

pytestmark = pytest.mark.filterwarnings("error:Planchain does not judge")


def refunds(*amounts, **options):
    return Service([("refund", {"amount": amount}) for amount in amounts], **options)


def context(function, *, confirm=False, **options):
    made = RunContext(**options if "agent_id" in options else {"model": MODEL, **options})
    made.register_func(function, requires_confirmation=confirm)
    return made


def play(run, service, run_ctx, inputs="go", *, stream=False, tools=None, **options):
    """The pause, if there is one."""

    async def go():
        conversations = guard(service.conversations(), run, **options)
        if not stream:
            return await conversations.run_async(run_ctx, inputs, tools=tools)
        return [event async for event in await conversations.run_stream_async(run_ctx, inputs)]

    try:
        asyncio.run(go())
    except DeferredToolCallsException as pause:
        return pause
    return None


def test_defaults_count_and_text_that_is_not_one_clear_object_never_runs(stage):
    async def refund(amount: int = 500) -> str:
        """Refund."""
        return stage.refund(amount)

    texts = ["{}", '{"amount": "20"}', '{"amount": 1, "amount": 2}', "[1]", '{"amount":', '{"amount": 3}']
    play(stage.run, service := Service([("refund", text) for text in texts]), context(refund))
    assert stage.ran() == [3]
    assert sum("Not run" in text for text in service.read) == len(stage.rows("action", "deny")) == 5


def test_an_unknown_function_is_answered_and_its_siblings_run(stage):
    service = Service([("wipe", {}), ("other_refund", {"amount": 1}), ("refund", {"amount": 2})])
    play(stage.run, service, context(refund_tool(stage)))
    assert "Not run" in service.read[0]
    assert service.read[1:] == ["Error while executing other_refund: there is no such function", "refunded 2"]
    assert sorted(stage.outcomes()) == [False, True]


def test_a_failing_function_is_logged_as_failed(stage):
    def refund(amount: int) -> str:
        """Refund."""
        raise TimeoutError

    play(stage.run, refunds(1), context(refund, continue_on_fn_error=True))
    with pytest.raises(RunException):
        play(stage.run, refunds(1), context(refund))
    assert stage.outcomes() == [False, False]


def test_an_mcp_tool_is_judged_and_its_outcome_unknown(stage):
    class Server:
        _name = "shop"

        async def initialize(self, exit_stack):
            pass

        async def get_tools(self):
            return [FunctionTool(function=Function(name="refund", parameters={}))]

        async def execute_tool(self, name, arguments):
            return stage.refund(**arguments)

    asyncio.run((run_ctx := RunContext(model=MODEL)).register_mcp_client(Server()))
    play(stage.run, refunds(2, 500), run_ctx)
    assert stage.ran() == [2]
    assert stage.outcomes() == [None]


def test_a_fault_of_ours_blocks(stage, monkeypatch):
    monkeypatch.setattr("planchain._runtimes.gate.Gate.ask", lambda *given, **named: 1 / 0)
    play(stage.run, service := refunds(2), context(refund_tool(stage)))
    assert stage.ran() == []
    assert "Not run" in service.read[0]


@pytest.mark.parametrize("stream", [False, True])
def test_parallel_questions_get_their_own_answers_and_siblings_run_once(stage, stream):
    service, run_ctx = refunds(20, 60, 70), context(refund_tool(stage))
    pause = play(stage.run, service, run_ctx, stream=stream)
    assert {call.metadata["planchain"] for call in pause.deferred_calls} == {each.id for each in stage.ledger.pending()}
    assert [entry.type for entry in pause.outputs] == ["function.call"] * 3 + ["function.result"]
    answers = [call.confirm() if "70" in call.arguments else call.reject("no") for call in pause.deferred_calls]
    assert play(stage.run, service, run_ctx, [*answers, *pause.executed_results], stream=stream) is None
    assert sorted(service.read) == ["no", "refunded 20", "refunded 70"]
    assert stage.ran() == [20, 70]


def test_one_pause_holds_the_servers_question_and_the_plans(stage):
    service = Service([("refund", {"amount": 80}), ("send", {}, {"confirmation_status": "pending"})])
    pause = play(stage.run, service, context(refund_tool(stage)))
    assert sorted(call.tool_name for call in pause.deferred_calls) == ["refund", "send"]


@pytest.mark.parametrize(("edited", "ran"), [(500, []), (90, []), (20, [20])])
def test_an_approvers_edit_is_judged_anew(stage, edited, ran):
    service, run_ctx = refunds(80), context(refund_tool(stage))
    (call,) = play(stage.run, service, run_ctx).deferred_calls
    play(stage.run, service, run_ctx, [call.confirm({"amount": edited})])
    assert stage.ran() == ran
    assert stage.records("approval") == []


@pytest.mark.parametrize("amount", [20, 80])
def test_a_function_that_asks_for_itself_is_asked_about_and_charged_once(stage, amount):
    service, run_ctx = refunds(amount, 500), context(refund_tool(stage), confirm=True)
    (call,) = play(stage.run, service, run_ctx).deferred_calls
    assert stage.ran() == []
    play(stage.run, service, run_ctx, [call.confirm()])
    assert stage.ran() == [amount]
    assert len(stage.rows("action", "allow")) == 1


def test_a_confirmation_that_is_sent_again_approves_nothing(stage):
    service, run_ctx = refunds(80), context(refund_tool(stage))
    (call,) = play(stage.run, service, run_ctx).deferred_calls
    for _ in range(3):
        play(stage.run, service, run_ctx, [call.confirm()])
    assert stage.ran() == [80]


@pytest.mark.parametrize("approved", [True, False])
def test_a_stored_pause_is_answered_for_the_delegate_that_asked(stage, approved):
    service, run_ctx = refunds(80, author="clerk"), context(refund_tool(stage), agent_id="desk")
    stored = play(stage.run, service, run_ctx, stream=True).to_dict()
    (call,) = DeferredToolCallsException.from_dict(stored).deferred_calls
    play(stage.run, service, run_ctx, [call.confirm() if approved else call.reject()])
    assert stage.ran() == [80] * approved
    assert {row.agent for row in stage.rows("action")} == {"shop/clerk"}
    assert [answer.approved for answer in stage.records("approval")] == [approved]


@pytest.mark.parametrize("stream", [False, True])
def test_a_functions_own_question_does_not_free_a_delegate_of_its_plan(stage, stream):
    service, run_ctx = refunds(5, author="clerk"), context(refund_tool(stage), confirm=True, agent_id="desk")
    stored = play(stage.run, service, run_ctx, stream=stream, delegates={"clerk": NARROW}).to_dict()
    (call,) = DeferredToolCallsException.from_dict(stored).deferred_calls
    play(stage.run, service, run_ctx, [call.confirm({"amount": 20})], delegates={"clerk": NARROW})
    assert stage.ran() == []
    assert [row.agent for row in stage.rows("action")] == ["shop/clerk"]


def test_a_run_inside_a_function_is_a_delegate_and_reads_the_question(make_stage):
    stage, inner = make_stage(allowing(PLAN, "clerk")), refunds(5, 80)

    async def clerk() -> str:
        """Ask the clerk."""
        await guard(inner.conversations(), stage.run).run_async(context(refund_tool(stage)), "go")
        return "done"

    assert play(stage.run, Service([("clerk", {})]), context(clerk)) is None
    assert "planchain approve" in inner.read[1]
    assert {row.agent for row in stage.rows("action") if row.tool == "refund"} == {"shop/clerk"}


@pytest.mark.parametrize("on", ["request", "agent"])
def test_a_hosted_tool_is_refused_unless_the_plan_allows_it(stage, on):
    hosted = [{"type": "web_search"}]

    def search(run):
        if on == "request":
            play(run, refunds(1), context(refund_tool(stage)), tools=hosted)
        else:
            play(run, refunds(1, agent_tools=hosted), context(refund_tool(stage), agent_id="desk"))

    with pytest.raises(PlanchainError, match="`web_search: any`"):
        search(stage.run)
    with pytest.warns(UserWarning, match="`web_search`"):
        search(stage.ledger.start(allowing(PLAN, "web_search")))
    assert stage.ran() == [1]


def test_a_hosted_tool_that_only_shows_in_a_response_is_named_in_a_warning(stage):
    service = refunds(1, before=[{"type": "tool.execution", "name": "code_interpreter", "arguments": ""}])
    with pytest.warns(UserWarning, match="`code_interpreter`"):
        play(stage.run, service, context(refund_tool(stage)))


def test_plan_tools_need_no_rule(stage):
    service = Service([("plan_refine", {"why": "Small ones only", **NARROW}), ("plan_show", "{")])
    play(stage.run, service, context(refund_tool(stage)), plan_tools=True)
    assert "plan_request" in [tool["function"]["name"] for tool in service.requests[0]["tools"]]
    assert "The plan is refined" in service.read[0]
    assert "Not done" in service.read[1]
    assert not stage.run.check("refund", {"amount": 20})


def test_guard_says_what_it_takes(stage):
    with pytest.raises(PlanchainError, match=r"client\.beta\.conversations"):
        guard(RunContext(model=MODEL), stage.run)


@pytest.mark.parametrize(("typed", "read"), [("y", "refunded 80"), ("n", "Rejected by user")])
def test_the_pages_example(monkeypatch, capsys, typed, read):
    client = SimpleNamespace(beta=SimpleNamespace(conversations=(service := refunds(80)).conversations()))
    monkeypatch.setattr("mistralai.client.Mistral", lambda api_key: client)
    monkeypatch.setenv("MISTRAL_API_KEY", "unused")
    page = (ROOT / "docs/runtimes/mistral.md").read_text()
    exec(re.search(r"```python.*?\n(.*?)```", page, re.DOTALL)[1], {"input": lambda question: typed})
    assert (service.read, capsys.readouterr().out) == ([read], "done\n")
