"""What a decision costs in a run whose source has taken 100,000 values, against one that has taken 100.

    python benchmarks/sources.py

Each run has a ledger of its own. Times are CPU time, and the two take turns.
"""

import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import HEADER, compare

from planchain import Ledger

FEW, MANY, TARGET, ROUNDS, BATCH = 100, 100_000, 1.5, 15, 100
PLAN = {
    "goal": "Pay known payees",
    "sources": {"payees": {"list_payees": "$[*]"}},
    "allow": {"call": {"list_payees": "any", "pay": {"to": {"from": "payees"}}}},
}


def run_with_payees(ledger, count):
    run = ledger.start(PLAN)
    run.finish(run.authorize("list_payees"), result=[f"payee-{number}" for number in range(count)])
    return run


def microseconds(run, count, prefix, verdict):
    calls = [{"to": f"{prefix}-{random.randrange(count)}"} for _ in range(BATCH)]
    started = time.process_time()
    verdicts = {run.authorize("pay", args).verdict for args in calls}
    taken = time.process_time() - started
    if verdicts != {verdict}:
        sys.exit(f"Every verdict should be {verdict}, but they were {sorted(verdicts)}.")
    return taken / BATCH * 1e6


def main():
    with (
        tempfile.TemporaryDirectory() as folder,
        Ledger(Path(folder, "many"), durability="process") as large,
        Ledger(Path(folder, "few"), durability="process") as small,
    ):
        started = time.process_time()
        many = run_with_payees(large, MANY)
        print(f"Taking {MANY:,} values from one result took {time.process_time() - started:.1f} s.\n")
        few = run_with_payees(small, FEW)
        print(HEADER.format(f"{MANY:,} values", FEW))
        for name, *call in (("a value that was taken", "payee", "allow"), ("one that was not", "stranger", "deny")):
            sides = partial(microseconds, many, MANY, *call), partial(microseconds, few, FEW, *call)
            compare(name, *sides, ROUNDS, TARGET)


if __name__ == "__main__":
    main()
