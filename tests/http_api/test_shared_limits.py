"""A shared count is exact wherever the log is kept, and an agent is shown no count but its own."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from planchain import Ledger, PlanchainError
from planchain_verifier.rules import shown_tally
from support.ledgers import audited
from support.postgres import new_database
from support.servers import ThreadServer

DAY = {"call": ["refund"], "window": "24h"}
STEPS = {
    "customer": DAY | {"max_total": {"amount": 30}, "per": "customer", "shared": "by-customer"},
    "fleet": DAY | {"max_total": {"amount": 50}, "shared": "refunds"},
}


def ticket(customer):
    return {"goal": "Refund", "allow": {"call": {"refund": {"customer": customer, "amount": "any"}}}, "steps": STEPS}


@pytest.mark.parametrize("way", ["sqlite replicas", "postgresql replicas", "postgresql"])
def test_runs_on_two_replicas_race_for_two_counts(way, tmp_path, clock):
    store = new_database() if "postgresql" in way else str(tmp_path / "store")

    def work(run, customer):
        allowed = 0
        for number in range(20):
            decision = run.authorize("refund", {"customer": customer, "amount": 1})
            assert decision.code in ("ok", "over_limit"), decision
            if decision and number == 0:
                run.finish(decision, ok=False, undone=True)
            else:
                allowed += bool(decision)
        return allowed

    with contextlib.ExitStack() as stack:
        served = (stack.enter_context(ThreadServer(store, clock=clock)).url for _ in range(2))
        places = served if "replicas" in way else [store, store]
        ledgers = [stack.enter_context(Ledger(place, clock=None if "replicas" in way else clock)) for place in places]
        customers = ["ann", "ann", "ann", "ann", "bob", "bob"]
        runs = [ledgers[number % 2].start(ticket(customer)) for number, customer in enumerate(customers)]
        with ThreadPoolExecutor(len(runs)) as pool:
            allowed = list(pool.map(work, runs, customers))
        assert sum(allowed) == 50 and sum(allowed[:4]) <= 30 and sum(allowed[4:]) <= 30
        assert audited(ledgers[0]).runs == len(runs)


def test_an_agent_reads_its_own_customers_count_and_no_other(server, ledger, clock, elsewhere):
    other = ledger.start(ticket("bob"), id="theirs")
    run = ledger.start(ticket("ann"), id="ours")
    for _ in range(3):
        assert run.authorize("refund", {"customer": "ann", "amount": 4})
        assert other.authorize("refund", {"customer": "bob", "amount": 1})
        clock.now += 9 * 3600
    lineage = other._lineage()
    bobs = ledger._backend.inspect("theirs", lambda state: shown_tally(state, lineage, lineage.steps[0]))
    key = run._signer()
    elsewhere()
    with Ledger(server.url) as remote:
        assert "22 is left for ann" in remote.resume("ours", key=key).brief()
        with pytest.raises(PlanchainError, match="only the counters that bind it"):
            remote._backend.inspect("ours", lambda state: state.storage.cell(bobs))
