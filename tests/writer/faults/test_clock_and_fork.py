import threading

import pytest

from planchain import Ledger, Refused
from support.faults import PLAN, Child, Witness, assert_sound
from support.ledgers import Clock, open_ledger
from support.postgres import new_database

DAY = 86_400


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, folder):
    return new_database() if request.param == "postgresql" else folder


def test_a_clock_that_goes_back_denies_until_it_has_caught_up(place):
    clock, witness = Clock(), Witness()
    with open_ledger(place, clock) as ledger:
        agent = ledger.start(PLAN)
        witness.note("checkpoint", ledger.checkpoint())
        clock.now -= 30  # as a time service might set it
        assert witness.call(agent, amount=1)
        clock.now -= DAY
        refusal = witness.call(agent, amount=1)
        assert not refusal and "clock" in refusal.message
        assert witness.call(ledger.start(PLAN), amount=1)
        witness.note("checkpoint", ledger.checkpoint())
        clock.now += DAY
        assert witness.call(agent, amount=1)
        assert_sound(ledger, witness)


def test_what_a_leap_forward_has_ended_stays_ended(place):
    clock, witness = Clock(), Witness()
    with open_ledger(place, clock) as ledger:
        expiring = ledger.start({**PLAN, "expires": "1h"})
        asking, idle = ledger.start({"goal": "Ask", "ask": {"call": {"note": "any"}}}), ledger.start(PLAN)
        ledger.approve(asking.authorize("note").id)
        clock.now += 365 * DAY
        assert witness.call(expiring, amount=1).code == "expired"
        question = asking.authorize("note")
        assert question.verdict == "ask"
        witness.note("checkpoint", ledger.checkpoint())
        clock.now -= 365 * DAY
        assert not witness.call(expiring, amount=1) and not witness.call(asking, "note")
        with pytest.raises(Refused, match="clock"):
            ledger.approve(question.id)
        assert witness.call(idle, amount=1)
        assert_sound(ledger, witness)


@pytest.mark.parametrize("reading", [float("nan"), float("inf"), -1, 1e18, None])
def test_a_broken_clock_denies_and_logs_nothing(folder, reading):
    with open_ledger(folder, clock := Clock()) as ledger:
        agent, clock.now = ledger.start(PLAN), reading
        refusal = agent.authorize("note")
        assert refusal.code == "unavailable" and "clock" in refusal.message
        assert assert_sound(ledger).entries == 1


def test_forks_of_a_busy_process_share_its_limits_and_its_log(place):
    def spend(witness):
        for _ in range(8):
            witness.call(agent, amount=5)
            witness.note("checkpoint", ledger.checkpoint())

    def spend_and_close(witness):
        spend(witness)
        ledger.close()

    def keep_writing():
        while not forked.wait(0.001):
            busy.call(agent, "note")

    ours, busy, forked = Witness(), Witness(), threading.Event()
    with Ledger(place, durability="process") as ledger:
        agent = ledger.start(PLAN)
        (thread := threading.Thread(target=keep_writing)).start()
        try:
            children = [Child(work).go() for work in (spend, spend_and_close, spend, spend_and_close)]
        finally:
            forked.set()
            thread.join()
        spend(ours)
        witnesses = [ours, *(child.end() for child in children)]
        assert [error for witness in (*witnesses, busy) for error in witness["error"]] == []
        assert sum(len(witness["allow"]) for witness in witnesses) == 100 / 5
        assert ours.call(agent, "note")
        assert_sound(ledger, busy, *witnesses)


def test_a_child_goes_on_when_its_parent_has_closed_the_ledger(place):
    with open_ledger(place) as ledger:
        agent = ledger.start(PLAN)
        child = Child(lambda witness: witness.call(agent, amount=50))
    witness = child.go().end()
    with open_ledger(place) as ledger:
        assert len(witness["allow"]) == assert_sound(ledger, witness).calls["allow"] == 1
