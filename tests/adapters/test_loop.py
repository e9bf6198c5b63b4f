"""What is particular to hand-written tool loops."""

import asyncio
import re
import subprocess
import sys

import pytest

pytest.importorskip("openai", reason="needs openai")
pytest.importorskip("anthropic", reason="needs anthropic")

from planchain import PlanchainError, answered_by
from planchain.adapters.loop import guard
from support import ROOT
from support.mock_clients import ChatCompletions, Messages, Responses
from support.stage import NARROW, PLAN, TOKENS

TWENTY = "refund", {"amount": 20}
each_api = pytest.mark.parametrize("kind", [ChatCompletions, Responses, Messages])


def play(kind, tools, *calls, **fields):
    api = kind()
    api.messages += tools.results(api.ask(*calls, **fields))
    api.ask()
    return api.heard()


@each_api
def test_defaults_are_judged_and_unknown_tools_and_arguments_denied(stage, kind):
    def refund(amount=500):
        return stage.refund(amount)

    texts = play(kind, guard([refund], stage.run), ("refund", {}), ("refund", {"sum": 1}), ("big_refund", TWENTY[1]))
    assert "500" in texts[0] and "'sum'" in texts[1] and "the tools are: refund" in texts[2]
    assert (stage.ran(), len(stage.rows("action", "deny"))) == ([], 3)


def test_an_argument_named_like_a_methods_first_is_judged(stage):
    tools = guard({"refund": lambda cls, amount: stage.refund(amount)}, stage.run)
    assert "Not run" in play(Messages, tools, ("refund", {"cls": "first", "amount": 5}))[0]


@pytest.mark.parametrize("kind", [ChatCompletions, Responses])
@pytest.mark.parametrize("text", ['{"amount": 2', "[]", '{"amount": 500, "amount": 5}', '{"amount": NaN}'])
def test_bad_json_is_denied(stage, kind, text):
    assert "Not run" in play(kind, guard([stage.refund], stage.run), ("refund", text))[0]
    assert stage.ran() == []


def test_a_call_that_was_cut_off_does_not_run(stage):
    texts = play(
        Messages, guard([stage.refund], stage.run), TWENTY, ("refund", {"amount": 2}), stop_reason="max_tokens"
    )
    assert (stage.ran(), "cut off" in texts[1]) == ([20], True)


def test_a_failure_is_logged_and_told_to_the_model_and_loses_no_other_result(stage):
    tools = guard({"refund": lambda amount: {"share": 10 // amount}}, stage.run)
    (message,) = tools.results(Messages().ask(("refund", {"amount": 5}), ("refund", {"amount": 0})))
    good, bad = message["content"]
    assert (good["content"], good["is_error"], bad["is_error"]) == ('{"share":2}', False, True)
    assert "ZeroDivisionError" in bad["content"]
    assert stage.outcomes() == [True, False]


def test_success_is_logged_only_for_work_that_was_done(stage):
    def refund(amount):
        yield amount
        raise RuntimeError

    play(Messages, guard([refund], stage.run), TWENTY)
    play(Messages, guard({"refund": lambda amount: subprocess.CompletedProcess([], 1)}, stage.run), TWENTY)
    assert stage.outcomes() == [False, False]


def test_an_async_tool_needs_the_async_method(stage):
    async def refund(amount):
        return stage.refund(amount)

    tools, response = guard([refund], stage.run), Responses().ask(TWENTY)
    with pytest.raises(PlanchainError, match="results_async"):
        tools.results(response)
    assert asyncio.run(tools.results_async(response.to_dict()))[0]["output"] == "refunded 20"
    assert len(stage.rows("action")) == 1


def test_confirm_sees_the_question_and_must_answer_with_a_bool(stage):
    def ask(confirm):
        return play(ChatCompletions, guard([stage.refund], stage.run, confirm=confirm), ("refund", {"amount": 80}))

    with pytest.raises(PlanchainError, match="True or False"):
        ask(lambda pending: "no")
    assert ask(lambda pending: pending.args == {"amount": 80}) == ["refunded 80"]
    assert "rejected" in ask(lambda pending: False)[0]
    assert stage.ran() == [80]


def test_confirm_can_name_who_answered_for_that_answer_alone(stage):
    def confirm(pending):
        asked.append(pending.id)
        if pending.args["amount"] == 90:
            return False
        with answered_by("Dana", why="Too much"):
            return False

    asked, tools = [], guard([stage.refund], stage.run, confirm=confirm)
    texts = play(ChatCompletions, tools, ("refund", {"amount": 80}), ("refund", {"amount": 90}))
    assert ["Too much" in text for text in texts] == [True, False]
    assert [stage.ledger.reject(question).by for question in asked] == ["Dana", None]


def test_the_plan_tools_need_no_rule_and_act_on_the_agent_that_has_them(stage):
    clerk = guard([stage.refund, *stage.run.tools()], stage.run).delegate("clerk")
    texts = play(Responses, clerk, ("plan_refine", {"why": "Less will do", **NARROW}), TWENTY, ("plan_show", "{"))
    assert [text.split(":")[0].split(".")[0] for text in texts] == ["The plan is refined", "Not run", "Not done"]
    assert stage.run.check(*TWENTY)


def test_custom_and_namespaced_calls(make_stage):
    stage = make_stage(PLAN | {"allow": {"call": {"sql": {"input": "select 1"}, "crm.find": "any"}}})
    tools = guard({"sql": lambda input: input, "crm.find": lambda: "found"}, stage.run)
    output = [
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select 1"},
        {"type": "function_call", "call_id": "b", "namespace": "crm", "name": "find", "arguments": ""},
    ]
    assert tools.results(Responses().ask(output=output)) == [
        {"type": "custom_tool_call_output", "call_id": "a", "output": "select 1"},
        {"type": "function_call_output", "call_id": "b", "output": "found"},
    ]
    call = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "drop t"}}
    response = ChatCompletions().ask(choices=[{"message": {"role": "assistant", "tool_calls": [call]}}])
    assert "Not run" in tools.results(response)[0]["content"]


@pytest.mark.parametrize(
    "kind, fields",
    [
        (Responses, {"output": [{"type": "web_search_call", "id": "a"}]}),
        (Messages, {"content": [{"type": "server_tool_use", "id": "a", "name": "web_search", "input": {}}]}),
    ],
)
def test_a_hosted_tool_is_named_in_a_warning(stage, kind, fields):
    with pytest.warns(UserWarning, match="web_search"):
        assert guard([], stage.run).results(kind().ask(**fields)) == []


def test_mistakes_are_named(stage):
    tools, completion = guard([stage.refund], stage.run), ChatCompletions().ask(TWENTY).to_dict()
    for response, cause in [
        (completion["choices"][0]["message"], "whole Chat Completions"),
        (iter([]), "of a stream"),
        (completion | {"choices": completion["choices"] * 2}, "2 choices"),
        (completion | {"choices": [{"message": {"function_call": {"name": "refund"}}}]}, "as `tools`"),
        ({"type": "message"}, "not in the form"),
    ]:
        with pytest.raises(PlanchainError, match=cause):
            tools.results(response)
    for functions, cause in [([{"type": "web_search"}], "no named function"), ([stage.refund] * 2, "two tools")]:
        with pytest.raises(PlanchainError, match=cause):
            guard(functions, stage.run)
    assert stage.ran() == []


@pytest.mark.parametrize(
    "module, extra", [("loop", None), ("openai_agents", "openai-agents"), ("claude_agent_sdk", "claude-agent-sdk")]
)
def test_only_the_loop_imports_without_a_framework(module, extra):
    hide = "import sys; sys.modules.update(dict.fromkeys(['openai', 'anthropic', 'agents', 'claude_agent_sdk']))"
    done = subprocess.run(
        [sys.executable, "-c", f"{hide}; import planchain.adapters.{module}"], capture_output=True, text=True
    )
    assert f"pip install 'planchain[{extra}]'" in done.stderr if extra else done.returncode == 0


def test_the_pages_example(monkeypatch):
    page = (ROOT / "docs/runtimes/tool-loops.md").read_text()
    api = Messages()
    api.script([TWENTY, ("refund", {"amount": 500}), ("plan_show", {})], [])
    monkeypatch.setattr("anthropic.Anthropic", lambda: api.client)
    exec(re.search(r"^```python[^\n]*\n(.*?)^```$", page, re.MULTILINE | re.DOTALL)[1], {})
    ran, refused, brief = api.heard()
    assert (ran, refused[:7], "Settle late orders" in brief) == ("refunded 20", "Not run", True)


@each_api
def test_prices_turn_tokens_into_a_cost(make_stage, kind):
    stage = make_stage(PLAN | {"budget": {"usd": 1}})
    guard([stage.refund], stage.run, prices={"scripted-*": 10**6}).results(kind().ask(("refund", {"amount": 1})))
    assert stage.ran() == [] and [usage.usd for usage in stage.records("usage")] == [TOKENS]
