"""Many threads and real processes on one folder."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

from support.ledgers import audited, open_ledger

REFUNDS = {
    "goal": "Refund",
    "allow": {"call": {"refund": "any"}},
    "ask": {"call": {"push": "any"}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 500}}},
}


def race(work, count=8):
    context = multiprocessing.get_context("fork")
    gate, results = context.Barrier(count), context.Queue()

    def racer(number):
        gate.wait(60)
        try:
            results.put(work(number))
        except Exception as error:
            results.put(error)

    racers = [context.Process(target=racer, args=(number,)) for number in range(count)]
    for process in racers:
        process.start()
    found = [results.get(timeout=120) for _ in racers]
    for process in racers:
        process.join()
    return found


def refund_all(run):
    codes = [run.authorize("refund", {"amount": 2.5}).code for _ in range(40)]
    assert set(codes) <= {"ok", "over_limit"}
    return 2.5 * codes.count("ok")


def test_eight_processes_share_one_total(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger.start(REFUNDS, id="r")
    assert sum(race(lambda number: refund_all(open_ledger(tmp_path).resume("r").delegate(str(number))))) == 500
    with open_ledger(tmp_path) as ledger:
        assert audited(ledger).calls == {"allow": 200, "ask": 0, "deny": 120}


def test_threads_and_forked_children_share_an_open_ledger(tmp_path):
    with open_ledger(tmp_path) as ledger, ThreadPoolExecutor(4) as pool:
        run = ledger.start(REFUNDS)
        threads = [pool.submit(refund_all, run) for _ in range(4)]
        assert sum(race(lambda _: refund_all(run), 4)) + sum(thread.result() for thread in threads) == 500
        assert audited(ledger).calls["allow"] == 200


def test_runs_in_eight_processes_share_one_count(tmp_path):
    plan = REFUNDS | {"steps": {"refunds": REFUNDS["steps"]["refunds"] | {"window": "1d", "shared": "pot"}}}
    assert sum(race(lambda _: refund_all(open_ledger(tmp_path).start(plan)))) == 500
    with open_ledger(tmp_path) as ledger:
        assert audited(ledger).calls == {"allow": 200, "ask": 0, "deny": 120}


def test_racing_retries_use_one_approval_once(tmp_path):
    with open_ledger(tmp_path) as ledger:
        ledger.approve(ledger.start(REFUNDS, id="r").authorize("push").id)
        codes = race(lambda _: open_ledger(tmp_path).resume("r").authorize("push").code)
        assert sorted(codes) == ["needs_approval"] * 7 + ["ok"]
        assert len(ledger.pending()) == 1


def test_racing_first_uses_make_one_ledger_and_one_owner(tmp_path):
    def begin(_):
        ledger = open_ledger(tmp_path / "new")
        ledger.start(REFUNDS)
        return ledger.trust()

    assert len(set(race(begin))) == 1
    with open_ledger(tmp_path / "new") as ledger:
        assert audited(ledger).runs == 8


def test_a_revocation_by_another_process_holds_on_the_very_next_call(tmp_path):
    with open_ledger(tmp_path) as ledger, open_ledger(tmp_path) as other:
        run = ledger.start(REFUNDS, id="r")
        assert run.check("refund", {"amount": 1})
        other.revoke("r")
        assert run.check("refund", {"amount": 1}).code == "revoked"
