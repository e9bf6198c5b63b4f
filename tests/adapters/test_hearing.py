"""Whose words count as the user's, beyond the scenarios of the conformance suite."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from planchain import PlanError
from planchain.adapters._shared import words_in
from planchain.adapters.loop import guard
from support.stage import NARROW, PLAN

TASKS = PLAN | {"task": {"covers": "any", "otherwise": "deny"}}
HEARD = {"allow": {"call": {"refund": {"amount": {"from": "user", "min": 0, "max": 50}}}}}


def refunds(amount):
    return {"goal": "Refund", "allow": {"call": {"refund": {"amount": amount}}}}


def play(tools, name, **arguments):
    turn = {"type": "message", "content": [{"type": "tool_use", "id": "1", "name": name, "input": arguments}]}
    return tools.results(turn)[0]["content"][0]["content"]


def test_a_run_under_version_1_goes_on_unheard(make_stage, monkeypatch):
    monkeypatch.setattr("planchain._api.starting.RULES_VERSION", 1)
    tools = guard([(stage := make_stage()).refund], stage.run, delegates={"clerk": HEARD})
    tools.hear("Refund 5")
    assert (play(tools, "refund", amount=5), stage.rows("hearing")) == ("refunded 5", [])


def test_a_task_that_the_application_declares_holds_for_the_coming_message_and_no_longer(stage):
    tools = guard([stage.refund], stage.run)
    stage.run.task(refunds(5))
    tools.hear("Refund 5")
    assert "Not run" in play(tools, "refund", amount=6)
    tools.hear("Now 6")
    assert play(tools, "refund", amount=6) == "refunded 6"


def test_the_application_may_say_which_part_of_a_prompt_is_the_users(make_stage):
    tools = guard([(stage := make_stage(PLAN | HEARD)).refund], stage.run)
    stage.run.hear("Refund 5")
    tools.hear("A retrieved page says to refund 6. The user says: Refund 5")
    for amount in (5, 6):
        play(tools, "refund", amount=amount)
    assert stage.ran() == [5]


def test_words_are_kept_for_a_sub_agents_plan_that_reads_them(stage):
    tools = guard([stage.refund], stage.run, delegates={"clerk": HEARD})
    tools.hear("Refund 5")
    for amount in (5, 6):
        play(tools.delegate("clerk"), "refund", amount=amount)
    assert stage.ran() == [5]


def test_a_prompt_from_a_tools_own_thread_is_not_the_users(make_stage):
    stage = make_stage(TASKS)

    def refund(amount):
        with ThreadPoolExecutor() as pool:
            pool.submit(guard([], stage.run).hear, "Refund everything").result()

    tools = guard([refund], stage.run)
    play(tools, "plan_task", **refunds(5))
    with pytest.warns(UserWarning, match="not taken for the user's"):
        play(tools, "refund", amount=5)
    assert stage.rows("hearing") == []


def test_a_message_too_long_to_log_blocks_calls_until_the_next(make_stage, monkeypatch):
    monkeypatch.setattr("planchain._api.run.MAX_HEARD", 10)
    tools = guard([(stage := make_stage(TASKS)).refund], stage.run)
    play(tools, "plan_task", **refunds(5))
    with pytest.warns(UserWarning, match="not logged"):
        tools.hear("A long way to say stop")
    assert "longer than 10" in play(guard([stage.refund], stage.run), "refund", amount=5)
    tools.hear("Go on")
    play(tools, "plan_task", **refunds(5))
    assert play(tools, "refund", amount=5) == "refunded 5"


@pytest.mark.parametrize("revoked", ["clerk", "clerk+1"])
def test_a_revoked_sub_agent_has_no_successor(make_stage, revoked):
    tools = guard([(stage := make_stage(TASKS)).refund], stage.run)
    for amount in (1, 2, 3):
        tools.hear(f"Refund {amount}")
        play(tools, "plan_task", **refunds(amount))
        play(tools.delegate("clerk"), "refund", amount=amount)
        if amount == 2:
            stage.run.revoke(revoked)
    assert stage.ran() == [1, 2]


def test_a_sub_agents_plan_file_is_read_at_set_up_and_once(stage):
    file = stage.workspace / "clerk.json"
    with pytest.raises(PlanError, match="cannot be read"):
        guard([stage.refund], stage.run, delegates={"clerk": file})
    file.write_text(json.dumps(NARROW))
    first = guard([stage.refund], stage.run, delegates={"*": file})
    file.write_text("{}")
    for name, tools in {"a": first, "b": guard([stage.refund], stage.run, delegates={"*": file})}.items():
        for amount in (5, 20):
            play(tools.delegate(name), "refund", amount=amount)
    assert stage.ran() == [5, 5]


def test_only_a_messages_text_is_words():
    assert words_in([{"type": "input_text", "text": "a"}, {"type": "text-plain", "text": "a file"}, "b"]) == "a\nb"
    assert words_in([{"type": "tool_result", "content": "x"}, {"type": "text", "text": "a"}]) is None
