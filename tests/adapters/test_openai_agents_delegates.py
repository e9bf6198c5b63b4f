"""The OpenAI Agents SDK: handoffs, and agents as tools."""

import pytest

pytest.importorskip("agents", reason="needs openai-agents")

import agents
from agents import Agent, handoff

from planchain.adapters.openai_agents import guard
from support.scripted_openai import Script, answer, play, refund_tool, refunds
from support.stage import NARROW, PLAN, allowing


def actors(stage):
    return [row.agent for row in stage.rows("action", "allow") if row.tool == "refund"]


@pytest.mark.parametrize("approved", [True, False])
@pytest.mark.parametrize("start", [("transfer_to_clerk", {}), ("ask_clerk", {"input": "Refund"})], ids=str)
def test_a_subagents_question_survives_saving(make_stage, start, approved):
    stage, model = make_stage(allowing(PLAN, "ask_clerk")), Script([start], refunds(80))
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage)])
    original = Agent("shop", model=model, tools=[clerk.as_tool("ask_clerk", "")], handoffs=[clerk])
    paused = play(guard(original, stage.run))
    assert answer(guard(original, stage.run), paused, approved).final_output == "Done."
    assert stage.ran() == [80] * approved
    assert [(record.agent, record.approved) for record in stage.records("approval")] == [("shop/clerk", approved)]
    assert sum(row.tool == "ask_clerk" for row in stage.rows("action")) == (start[0] == "ask_clerk")


def test_an_agent_tool_needs_a_rule_and_keeps_its_options(make_stage):
    async def extract(result):
        return "extracted"

    stage, model = make_stage(allowing(PLAN, "a")), Script([("a", {"input": ""}), ("b", {"input": ""})])
    tools = [Agent("clerk", model=model).as_tool(name, "", custom_output_extractor=extract) for name in "ab"]
    play(guard(Agent("shop", model=model, tools=tools), stage.run))
    assert [text[:7] for text in model.heard()] == ["extract", "Not run"]


def team(stage, *path, links):
    """Each agent along the path tries to refund 20."""
    model = Script(*(turn for name in path for turn in ([(f"transfer_to_{name}", {})], refunds(20))))
    members = {name: Agent(name, model=model, tools=[refund_tool(stage)]) for name in links}
    for name, targets in links.items():
        members[name].handoffs = [members[target] for target in targets]
    return members["a"]


def test_handoffs_back_and_sideways_use_up_no_levels(stage):
    names = "abcdefghijkl"
    first = team(stage, *"bcda", links={name: names.replace(name, "") for name in names})
    play(guard(first, stage.run))
    assert actors(stage) == ["shop/b", "shop/c", "shop/d", "shop"]


@pytest.mark.parametrize("delegates, acted", [({"b": NARROW}, []), ({"b": NARROW, "c": {}}, ["shop/c"])])
def test_a_narrowed_agent_hands_on_no_more_than_it_has_unless_the_target_has_a_plan(stage, delegates, acted):
    play(guard(team(stage, "b", "c", links={"a": "bc", "b": "c", "c": ""}), stage.run, delegates=delegates))
    assert actors(stage) == acted


def test_a_handoff_that_chooses_its_agent_late_is_guarded_too(stage):
    async def choose(context, text):
        return Agent("clerk", model=model, tools=[refund_tool(stage)])

    model, late = Script([("pass_on", {})], refunds(5, 20)), agents.Handoff("pass_on", "", {}, choose, "clerk")
    play(guard(Agent("shop", model=model, handoffs=[late]), stage.run, delegates={"clerk": NARROW}))
    assert (stage.ran(), actors(stage)) == ([5], ["shop/clerk"])


def test_the_original_and_its_callbacks_are_left_as_they_were(stage):
    model, heard = Script([("transfer_to_clerk", {})], refunds(500)), []
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage)])
    clerk.tools.append(clerk.as_tool("again", ""))
    original = Agent("shop", model=model, handoffs=[handoff(clerk, on_handoff=lambda context: heard.append(1))])
    play(guard(original, stage.run))
    model.plays([("transfer_to_clerk", {})], refunds(500))
    play(original)
    assert (stage.ran(), heard, len(stage.rows("action"))) == ([500], [1, 1], 1)


def test_the_plan_tools_need_no_rule_and_act_on_the_agent_that_has_them(stage):
    model = Script([("transfer_to_clerk", {})], [("plan_refine", {"why": "Less will do", **NARROW})], refunds(5, 20))
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage), *stage.run.tools()])
    play(guard(Agent("shop", model=model, handoffs=[clerk]), stage.run))
    assert stage.ran() == [5]
    assert stage.run.check("refund", {"amount": 20})


def test_the_user_is_heard_through_the_last_agent_and_added_input_but_not_through_a_handoff(make_stage):
    stage = make_stage(PLAN | {"allow": {"call": {"refund": {"amount": {"from": "user"}}}}})
    model = Script([("transfer_to_clerk", {})], refunds(5))
    clerk = Agent("clerk", model=model, tools=[refund_tool(stage)])
    rewritten = handoff(clerk, input_filter=lambda data: data.clone(input_history="Refund 6", new_items=()))
    agent = guard(Agent("shop", model=model, handoffs=[rewritten]), stage.run)
    result = play(agent, "Refund 5", run_config=agents.RunConfig(run_handoff_input_guardrails=True))
    model.plays(refunds(6, 7), refunds(80), refunds(8))
    state = play(result.last_agent, "Now 7").to_state()
    state.reject(*state.get_interruptions())
    state.add_input("Make that 8")
    play(result.last_agent, state)
    assert (stage.ran(), len(stage.rows("hearing"))) == ([5, 7, 8], 3)
