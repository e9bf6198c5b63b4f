"""Durable decisions per second through `planchain serve`, against an empty FastAPI POST route.

    python benchmarks/server.py [--clients 32] [--requests 3000] [--rounds 5]

Everything is on loopback. Each server runs under the same uvicorn settings, and gets the same requests from the same
light client. Ours starts a second process to check signatures. Records are signed beforehand, as agents do that on
their own machines. Rounds are interleaved, and the ratio is the median of each round's own. Every decision is charged
to one budget and one total.
"""

import argparse
import contextlib
import logging
import multiprocessing
import os
import selectors
import socket
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import httpx
from fastapi import FastAPI
from prometheus_client.parser import text_string_to_metric_families

from planchain import Ledger
from planchain._http.server.routes import NO_TELEMETRY
from planchain._http.server.serve import configure, listen, run
from planchain._http.wire import PASS_LIFETIME, Pass, SignedRecord
from planchain._writer.drafts import draft
from planchain._writer.stores.opening import open_store
from planchain_schemas.records import Action
from support.ledgers import planchain
from support.postgres import Postgres
from support.servers import ProcessServer

PLAN = {
    "goal": "Refund what is owed",
    "allow": {"call": {"refund": {"order": {"glob": "eu-*"}, "amount": {"min": 0, "max": 50}}}},
    "steps": {"refunds": {"call": {"refund": "any"}, "max_total": {"amount": 10**9}}},
    "budget": {"calls": 10**9},
}
TARGET = 0.30


def serve_empty(listener):
    logging.getLogger("server").propagate = False  # the tests' helpers send the log there, and a warning would loop
    app = FastAPI(telemetry=NO_TELEMETRY)

    @app.post("/v1/records")
    async def empty():
        return None

    run(configure(app), listener)


class Fleet:
    """One run on a server, with a delegate for each client."""

    def __init__(self, server, place, clients):
        self.url, self.port, self.place, self.ledger = server.url, server.port, place, Ledger(server.url)
        root = self.ledger.start(PLAN)
        self.workers = [root.delegate(f"worker-{number}") for number in range(clients)]

    def requests(self, clients, count):
        log = self.ledger._backend.trust().origin
        for worker in self.workers[:clients]:
            signer, lineage = worker._signer(), worker._lineage()
            shown = Pass(signer.key_id, worker.id, int(time.time() * 1000) + 2 * PASS_LIFETIME - 1000)
            head = "POST /v1/records HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            head += f"Authorization: {shown.signed(signer, log, 'POST', '/v1/records').header()}\r\n"
            queue = []
            for number in range(count // clients):
                call = {"tool": "refund", "args": {"order": f"eu-{os.urandom(4).hex()}", "amount": number % 50}}
                action = draft(Action, signer, {"call": call}, agent=worker.id, parent=lineage.agent.head)
                record = SignedRecord(record=action.signed.envelope, detail=action.detail_bytes, lineage=lineage.length)
                queue.append(f"{head}Content-Length: {len(body := record.encoded())}\r\n\r\n".encode() + body)
            yield queue

    def costs(self, empty_rate):
        """What limits one log: the time for which each decision holds its lock, and the room that it takes."""
        token = planchain("token", "create", "benchmark", "--role", "monitor", "--db", self.place).stdout.strip()
        text = httpx.get(f"{self.url}/metrics", headers={"Authorization": f"Bearer {token}"}, trust_env=False).text
        value = {sample.name: sample.value for item in text_string_to_metric_families(text) for sample in item.samples}
        records, store = value["planchain_commit_records_sum"], open_store(self.place)
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ((stored,),) = store.execute("SELECT pg_total_relation_size('entries')" if "://" in self.place else size)
        store.disconnect()
        held = value["planchain_commit_seconds_sum"] / records
        return (
            f"{records / value['planchain_commit_records_count']:.0f} decisions a commit, each holding the lock for "
            f"{held * 1000:.2f} ms and taking {stored / records:,.0f} bytes. "
            f"Floor: if nothing else took time, the lock would allow {1 / held / empty_rate:.0%} of the empty route."
        )


def drive(port, queues, ending, holding):
    """Each client sends its next request when the last is answered. Returns the rate, and the latencies."""
    latencies = []
    with selectors.DefaultSelector() as selector, contextlib.ExitStack() as stack:
        links = [stack.enter_context(socket.create_connection(("127.0.0.1", port))) for _ in queues]
        began = time.perf_counter()
        for link, queue in zip(links, map(iter, queues), strict=True):
            selector.register(link, selectors.EVENT_READ, [queue, time.perf_counter(), b""])
            link.sendall(next(queue))
        while selector.get_map():
            ready = selector.select(30)
            assert ready, "the server has stopped answering"
            for key, _ in ready:
                queue, sent, reply = key.data
                more = key.fileobj.recv(65_536)
                assert more, reply
                key.data[2] = reply = reply + more
                if reply.endswith(ending):
                    assert reply.startswith(b"HTTP/1.1 200") and holding in reply and b"replayed" not in reply, reply
                    latencies.append((now := time.perf_counter()) - sent)
                    key.data[1:] = now, b""
                    if request := next(queue, None):
                        key.fileobj.sendall(request)
                    else:
                        selector.unregister(key.fileobj)
        return len(latencies) / (time.perf_counter() - began), latencies


def measure(fleets, empty_port, clients, count, rounds):
    rates, latencies = {}, {}
    for round_number in range(rounds + 1):  # the first warms up
        queues = {name: list(fleet.requests(clients, count)) for name, fleet in fleets.items()}
        results = {"empty route": drive(empty_port, queues["SQLite"], b"null", b"")}
        results |= {name: drive(fleets[name].port, queues[name], b"}", b'"verdict":"allow"') for name in fleets}
        for name, (rate, times) in results.items() if round_number else ():
            rates.setdefault(name, []).append(rate)
            latencies.setdefault(name, []).extend(times)
    print(f"\n{f'{clients} clients':<14}{'per second':>12}{'of empty':>10}{'range':>12}{'median ms':>11}{'p99 ms':>9}")
    shares = {}
    for name, times in latencies.items():
        ratios = [rate / floor for rate, floor in zip(rates[name], rates["empty route"], strict=True)]
        shares[name], cuts = statistics.median(ratios), statistics.quantiles(times, n=100)
        spread = f"{min(ratios):.0%}-{max(ratios):.0%}"
        print(
            f"{name:<14}{statistics.median(rates[name]):>12,.0f}{shares[name]:>10.0%}{spread:>12}"
            f"{cuts[49] * 1000:>11.2f}{cuts[98] * 1000:>9.2f}"
        )
    return shares, statistics.median(rates["empty route"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("clients", 32), ("requests", 3000), ("rounds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1", 0))
        (empty := multiprocessing.Process(target=serve_empty, args=(listener,))).start()
        stack.callback(lambda: (empty.kill(), empty.join()))
        folder = os.environ["PLANCHAIN_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        postgres = stack.enter_context(contextlib.closing(Postgres()))
        fleets = {
            name: Fleet(
                stack.enter_context(ProcessServer(folder, "--db", place, "--rate", 10**6)), place, options.clients
            )
            for name, place in (("SQLite", folder), ("PostgreSQL", postgres.new_database()))
        }
        port = listener.getsockname()[1]
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
        shares, empty_rate = measure(fleets, port, options.clients, options.requests, options.rounds)
        for name, fleet in fleets.items():
            print(f"{name}: {fleet.costs(empty_rate)}")
        measure(fleets, port, 1, options.requests // 10, options.rounds)
    missed = [name for name in fleets if shares[name] < TARGET]
    print(f"\nThe target of {TARGET:.0%} at {options.clients} clients is", f"missed on {missed}" if missed else "met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
