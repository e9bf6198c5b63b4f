"""What a call costs with a task, a source of 10,000 values and a shared limit, against a plain one.

    python benchmarks/features.py [--rounds N]

Both sides pay an amount to a payee, and no two calls are the same. The plain plan has a glob and a range. Each side has
a ledger of its own. Times are CPU time, and the two take turns.
"""

import argparse
import hmac
import itertools
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from timing import HEADER, compare
from workload import signed_and_stored

from planchain import Ledger
from planchain._writer.stores import Query

PAYEES = [f"payee-{number}" for number in range(10_000)]
TARGET, BATCH = 1.5, 25
AMOUNT = {"min": 0, "max": 10**6}
LIMIT = {"call": ["pay"], "max_total": {"amount": 10**15}, "window": "24h", "shared": "payments"}
_serial = itertools.count()


def paying(ledger, *, task=False, source=False, limit=False, heard=False):
    to = {"from": "payees"} if source else {"from": "user"} if heard else {"glob": "payee-*"}
    plan = {"goal": "Pay", "allow": {"call": {"list_payees": "any", "pay": {"to": to, "amount": AMOUNT}}}}
    plan |= {"task": {"covers": "any"}} if task else {}
    plan |= {"sources": {"payees": {"list_payees": "$[*]"}}} if source else {}
    plan |= {"steps": {"daily": LIMIT}} if limit else {}
    run = ledger.start(plan)
    run.hear(f"Pay these: {', '.join(PAYEES)}" if heard else "Pay our suppliers.")
    if task:
        run.task({"goal": "Pay suppliers", "allow": {"call": {"list_payees": "any", "pay": {"amount": AMOUNT}}}})
    run.finish(run.authorize("list_payees"), result=PAYEES)
    assert not run.authorize("pay", {"to": "stranger", "amount": 1})
    return lambda args: run.authorize("pay", args)


def payments(count):
    return [{"to": PAYEES[n * 7919 % len(PAYEES)], "amount": n} for n in itertools.islice(_serial, count)]


def batches(allows):
    def micros():
        batch, began = payments(BATCH), time.process_time()
        assert all(map(allows, batch))
        return (time.process_time() - began) / BATCH * 1e6

    return micros


def digests_and_cells(store):
    """What the three features must add: two keyed digests for each of three look-ups, one read and four writes."""
    digests = [hmac.digest(bytes(32), os.urandom(32), "sha256").hex() for _ in range(6)]
    store.cell("run", f"taken/{digests[0]}")
    store.set_cells("run", [("step", os.urandom(64)), *((f"sent/{digest}", b"\xa0") for digest in digests[1:3])])
    store.set_cells("/", [("tally", os.urandom(64))])


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=120)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        ledgers = (stack.enter_context(Ledger(Path(folder, str(n)), durability="process")) for n in itertools.count())
        plain = batches(paying(first := next(ledgers)))
        print(HEADER.format("With", "Plain"))
        for name, features, target in (
            ("a task, a source of 10,000 values and a shared limit", ("task", "source", "limit"), TARGET),
            ("the task alone", ("task",), None),
            ("the source alone", ("source",), None),
            ("the shared limit alone", ("limit",), None),
            ("`from: user`, when the user has named 10,000 values", ("heard",), None),
        ):
            compare(name, batches(paying(next(ledgers), **dict.fromkeys(features, True))), plain, rounds, target)
        row = next(first._backend.rows(Query(newest_first=True)))
        bare = batches(signed_and_stored(Path(folder, "bare"), row, durable=False))
        more = batches(signed_and_stored(Path(folder, "more"), row, durable=False, also=digests_and_cells))
        compare(
            "floor: a plain call, and only the digests and cells of all three",
            lambda: plain() + more() - bare(),
            plain,
            rounds,
        )


if __name__ == "__main__":
    main()
