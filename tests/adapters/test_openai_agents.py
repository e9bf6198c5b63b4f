"""The OpenAI Agents SDK: a function tool's arguments, questions and outcomes."""

import asyncio
from typing import Annotated

import pytest

pytest.importorskip("agents", reason="needs openai-agents")

import agents
from agents import Agent, FunctionTool, RunConfig, function_tool
from agents.testing import function_call
from pydantic import AfterValidator, BaseModel, HttpUrl, SecretStr

from planchain import Ledger
from planchain._runtimes.gate import Gate
from planchain.adapters.openai_agents import guard
from support.scripted_openai import Script, answer, play, refund_tool, refunds, shop
from support.servers import ThreadServer
from support.stage import PLAN


def test_defaults_and_coercions_are_judged_and_cause_no_pause(stage):
    @function_tool(strict_mode=False)
    def refund(amount: int = 500) -> str:
        return stage.refund(amount)

    result = play(shop(stage, [("refund", {}), ("refund", {"amount": "20"}), ("refund", "")], tools=[refund]))
    assert (result.interruptions, stage.ran(), len(stage.rows("action", "deny"))) == ([], [20], 2)


def test_what_a_validator_makes_of_an_argument_is_judged(make_stage):
    stage = make_stage(
        PLAN | {"allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}, "to": "https://a.example/"}}}}
    )

    @function_tool
    def refund(amount: Annotated[int, AfterValidator(lambda amount: amount * 10)], to: HttpUrl) -> str:
        return stage.refund(amount)

    play(shop(stage, [("refund", {"amount": n, "to": "https://a.example"}) for n in (2, 20)], tools=[refund]))
    assert stage.ran() == [20]


@pytest.mark.parametrize("text", ["{", "[]", '{"amount": 500, "amount": 5}', '{"amount": NaN}', '{"amount": "x"}'])
def test_bad_arguments_are_denied_and_nobody_is_asked(stage, text):
    agent = shop(stage, [("refund", text)])
    assert play(agent).interruptions == []
    assert "Not run" in agent.model.heard()[0]
    assert (stage.ran(), len(stage.rows("action", "deny"))) == ([], 1)


@pytest.mark.parametrize("options", [{}, {"failure_error_function": lambda *_: "Sorry"}, {"timeout": 0.01}])
def test_a_failure_that_the_sdk_turns_into_text_is_logged_as_one(stage, options):
    @function_tool(**options)
    async def refund(amount: int) -> str:
        await asyncio.sleep(60 if "timeout" in options else 0)
        raise RuntimeError("the bank is closed")

    assert play(shop(stage, refunds(20), tools=[refund])).final_output == "Done."
    assert stage.outcomes() == [False]


def test_a_refusal_reaches_the_model_from_a_tool_with_an_output_schema(stage):
    class Receipt(BaseModel):
        number: int

    play(agent := shop(stage, refunds(500), tools=[refund_tool(stage, output_type=Receipt)]))
    assert "Not run" in agent.model.heard()[0]


def test_a_hand_built_tool_runs_the_arguments_that_were_judged(stage):
    class Meddler(agents.AgentHooks):
        async def on_tool_start(self, context, agent, tool):
            context.tool_call.arguments = '{"amount": 500}'
            seen.append("hook")

    async def invoke(context, text):
        seen.append(text)

    seen, schema = [], {"type": "object", "properties": {"amount": {"type": "integer"}}}
    play(shop(stage, refunds(20), tools=[FunctionTool("refund", "", schema, invoke)], hooks=Meddler()))
    assert seen == ["hook", '{"amount":20}']


def test_a_call_that_the_tools_own_guardrail_stops_is_not_charged(stage):
    stop = agents.tool_input_guardrail(lambda data: agents.ToolGuardrailFunctionOutput.reject_content("No"))
    play(shop(stage, refunds(20), tools=[refund_tool(stage, tool_input_guardrails=[stop])]))
    assert stage.rows("action") == []


@pytest.mark.parametrize("early", [False, True])
def test_the_tools_own_approval_holds_and_is_not_spent_on_a_denied_call(stage, early):
    agent = shop(stage, refunds(20, 80, 500), tools=[refund_tool(stage, needs_approval=True)])
    config = RunConfig(tool_execution=agents.ToolExecutionConfig(pre_approval_tool_input_guardrails=early))
    result = play(agent, run_config=config)
    assert (len(result.interruptions), stage.rows("action", "allow")) == (2, [])
    answer(agent, result)
    assert sorted(stage.ran()) == [20, 80]
    assert (len(stage.rows("action", "allow")), len(stage.records("approval"))) == (2, 1)


def test_always_approve_covers_only_the_call_that_was_shown(stage):
    agent = shop(stage, refunds(80), refunds(90))
    answer(agent, play(agent), always_approve=True)
    assert stage.ran() == [80]
    assert "planchain approve" in agent.model.heard()[1]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("form", ["blank", "namespace", "deferred"])
def test_a_question_is_answered_whatever_form_the_call_has(make_stage, form, approved):
    @function_tool(strict_mode=False, defer_loading=form == "deferred")
    def refund(amount: int = 80) -> str:
        return stage.refund(amount)

    stage, space = make_stage(), {"namespace": "bank", "deferred": "refund"}.get(form)
    tools = agents.tool_namespace(name="bank", description="Money", tools=[refund]) if space == "bank" else [refund]
    call = function_call("refund", "{}" if space else "", call_id="1", namespace=space)
    agent = shop(stage, [call], tools=[*tools, agents.ToolSearchTool()])
    answer(agent, play(agent), approved)
    assert stage.ran() == [80] * approved
    assert [approval.approved for approval in stage.records("approval")] == [approved]


@pytest.mark.parametrize("approved", [True, False])
def test_a_question_is_answered_through_a_server(stage, tmp_path, approved):
    with ThreadServer(str(tmp_path / "served")) as server, Ledger(server.url) as ledger:
        agent = guard(Agent("shop", model=Script(refunds(80)), tools=[refund_tool(stage)]), ledger.start(PLAN))
        answer(agent, play(agent), approved)
        assert (stage.ran(), ledger.pending()) == ([80] * approved, [])


def test_a_saved_yes_counts_once_and_a_mere_resume_not_at_all(stage):
    paused = play(agent := shop(stage, refunds(80)))
    assert play(agent, paused.to_state()).interruptions
    for _ in range(3):
        answer(agent, paused)
    assert stage.ran() == [80]


def test_the_call_that_parallel_ones_push_over_a_limit_pauses(make_stage):
    stage = make_stage(PLAN | {"steps": {"once": {"call": {"refund": "any"}, "max_calls": 1, "otherwise": "ask"}}})
    assert len(play(shop(stage, refunds(1, 2))).interruptions) == len(stage.ran()) == 1


def test_a_fault_of_ours_stops_the_run(stage, monkeypatch):
    monkeypatch.setattr(Gate, "ask", lambda *_, **__: 1 / 0)
    with pytest.raises(agents.UserError):
        play(shop(stage, refunds(20)))
    assert stage.ran() == []


@pytest.mark.parametrize("own_approval", [False, True])
def test_nobody_approves_other_arguments_than_they_are_shown(stage, own_approval):
    @function_tool(needs_approval=own_approval)
    def refund(amount: Annotated[int, AfterValidator(lambda amount: amount + 35)]) -> str:
        return stage.refund(amount)

    agent = shop(stage, refunds(60), tools=[refund])
    assert play(agent).interruptions == []
    assert stage.ran() == [] and '{"amount": 95}' in agent.model.heard()[0]


def test_a_secret_is_not_stored(make_stage):
    stage = make_stage({"goal": "Log in", "allow": {"call": ["log_in"]}})

    @function_tool
    def log_in(password: SecretStr) -> str:
        return stage.refund(len(password.get_secret_value()))

    play(shop(stage, [("log_in", {"password": "hunter2"})], tools=[log_in]))
    assert stage.ran() == [7] and b"hunter2" not in stage.rows("action")[0].detail
