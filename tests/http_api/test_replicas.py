import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from planchain import Ledger
from planchain._writer.stores import Query
from planchain_verifier import Trust, audit
from support.postgres import PASSWORD, Postgres
from support.servers import PLAN, ProcessServer

CLIENTS, TOTAL = 32, 900


def test_clients_race_on_one_budget_while_a_replica_dies_and_the_database_crashes(tmp_path):
    plan = PLAN | {"steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": TOTAL}}}}
    allowed, failures, stop = [], [], threading.Event()

    def client(agent, url):
        with Ledger(url) as ledger:
            run = ledger.resume(agent)
            ready.wait(120)
            while not stop.is_set():
                decision = run.authorize("refund", {"amount": 1})
                if decision.code == "over_limit":
                    return
                assert decision or decision.code == "unavailable", decision
                (allowed if decision else failures).append(decision)

    def wait_until(condition):
        deadline = time.monotonic() + 180
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    with contextlib.ExitStack() as stack:
        postgres = stack.enter_context(contextlib.closing(Postgres()))
        database, ready = postgres.new_database(), threading.Barrier(CLIENTS)
        steady, doomed = (stack.enter_context(ProcessServer(tmp_path, "--db", database)) for _ in range(2))
        owner = stack.enter_context(Ledger(steady.url))
        run = owner.start(plan, id="fleet")
        agents = [run.delegate(f"worker-{number}").id for number in range(CLIENTS)]
        pool = stack.enter_context(ThreadPoolExecutor(CLIENTS))
        stack.callback(stop.set)
        racing = [pool.submit(client, agent, (steady, doomed)[number % 2].url) for number, agent in enumerate(agents)]

        wait_until(lambda: len(allowed) >= 100)
        checkpoints = [owner.checkpoint(), Ledger(doomed.url).checkpoint()]
        doomed.kill()
        wait_until(lambda: len(allowed) >= 200)
        postgres.crash()
        at_the_crash = len(allowed)
        wait_until(lambda: any("cannot use its store" in failure.message for failure in failures))
        postgres.start()
        revived = stack.enter_context(ProcessServer(tmp_path, "--db", database, port=doomed.port))
        for future in racing:
            future.result(300)

        logged = {row.id.hex() for row in owner._backend.rows(Query(kinds=("action",), verdict="allow"))}
        acknowledged = {decision.id for decision in allowed}
        assert at_the_crash < len(allowed) == len(acknowledged) and acknowledged <= logged and len(logged) == TOTAL
        with Ledger(revived.url) as auditor:
            export = b"".join(auditor._backend.export())
        assert audit(export, Trust.parse(owner.trust()), checkpoints=checkpoints).calls["allow"] == TOTAL
    events = [event for server in (steady, doomed, revived) for event in server.events()]
    assert PASSWORD not in str(events) and not [event for event in events if event["event"] == "fault"]
