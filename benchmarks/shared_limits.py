"""What a decision costs after 1,000,000 charges to 100,000 values of `per`, against a hundredth of that.

    python benchmarks/shared_limits.py [LARGE_STORE SMALL_STORE]

The history is made by real calls a minute apart, each for 50 customers. Each measured call is for one of them, is
charged to that customer's day and to the fleet's, and comes ten seconds after the last. The stores are SQLite folders
unless two empty databases are named. Times are CPU time, and the two take turns.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from timing import HEADER, compare

from planchain import Ledger

CHARGES, VALUES, IN_A_CALL, TARGET, ROUNDS, BATCH = 1_000_000, 100_000, 50, 1.5, 15, 100
DAY = {"call": ["refund"], "max_total": {"amount": 10**9}, "window": "24h"}
PLAN = {
    "goal": "Refund",
    "allow": {"call": ["refund"]},
    "steps": {"customer": DAY | {"per": "customer", "shared": "by-customer"}, "fleet": DAY | {"shared": "refunds"}},
}


class History:
    def __init__(self, location, charges, values):
        self.now, self.values = time.time(), values
        self.ledger = Ledger(location, durability="process", clock=lambda: self.now)
        self.run = self.ledger.start(PLAN)
        for first in range(0, charges, IN_A_CALL):
            self.refund([f"c-{number % values}" for number in range(first, first + IN_A_CALL)], 60)
        self.run = self.ledger.start(PLAN)

    def refund(self, customer, after):
        self.now += after
        if not (decision := self.run.authorize("refund", {"customer": customer, "amount": 1})):
            sys.exit(decision.message)

    def microseconds(self):
        started = time.process_time()
        for _ in range(BATCH):
            self.refund(f"c-{random.randrange(self.values)}", 10)
        return (time.process_time() - started) / BATCH * 1e6


def main():
    with tempfile.TemporaryDirectory() as folder:
        places = sys.argv[1:] or [Path(folder, "large"), Path(folder, "small")]
        large, small = History(places[0], CHARGES, VALUES), History(places[1], CHARGES // 100, VALUES // 100)
        print(HEADER.format(f"After {CHARGES:,}", f"After {CHARGES // 100:,}"))
        compare("`authorize` under two shared limits", large.microseconds, small.microseconds, ROUNDS, TARGET)


if __name__ == "__main__":
    main()
