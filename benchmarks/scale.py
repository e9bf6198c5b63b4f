"""A ledger of a million entries against one of ten thousand.

    python benchmarks/scale.py [--entries N] [--folder DIR]

Each ledger is one run, which is the hardest case for `resume`. The two take turns in short batches, and a ratio is the
median over those pairs. `export` and `verify` are whole processes, and their memory is the peak resident size.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import HEADER, compare
from workload import TOOL, agent, calls, micros, proven

from planchain import Ledger

SMALL = 10_000


class Filled:
    def __init__(self, folder, entries):
        self.folder, self.ledger = folder, Ledger(folder, durability="process")
        self.run = agent(self.ledger, 4)
        self.allows = proven(lambda args: self.run.authorize(TOOL, args))
        self.spread = []  # ids from all over the log
        for _ in range(entries // 100):
            micros(self.allows, 99)
            self.spread.append(self.run.authorize(TOOL, calls(1)[0]).id)
        (folder / "trust.txt").write_text(self.ledger.trust())
        self.entries, self.random = self.ledger._backend.store.size(), random.Random(0)

    def authorize(self):
        return micros(self.allows, 25, time.perf_counter)

    def resume(self):
        def reopened(args):
            with Ledger(self.folder, durability="process") as ledger:
                return ledger.resume(self.run.id).check(TOOL, args)

        return micros(reopened, 1, time.perf_counter)

    def prove(self):
        return micros(lambda _: self.run.receipt(self.random.choice(self.spread)), 1, time.perf_counter)

    def command(self, *words):
        """Seconds and peak megabytes."""
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "planchain", *words], cwd=self.folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return time.perf_counter() - began, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--folder", help="where the ledgers go; a million entries and their export need 1.3 GB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        sizes = (SMALL, options.entries // 10, options.entries)
        small, _, large = ledgers = [Filled(Path(name) / str(n), entries) for n, entries in enumerate(sizes)]
        print(header := HEADER.format(f"{large.entries:,} entries", f"{small.entries:,}"))
        for measure in ("authorize", "resume", "prove"):
            compare(measure, getattr(large, measure), getattr(small, measure), 100, 1.5)
        print("\n| Command | Entries | Seconds | µs an entry | Peak MB |\n|---|---|---|---|---|")
        for words in (
            ("export", "log.export", "--ledger", "."),
            ("verify", "log.export", "--trust", "trust.txt", "--jobs", "1"),
        ):
            for filled in ledgers:
                seconds, peak = filled.command(*words)
                each = seconds / filled.entries * 1e6
                print(f"| {words[0]} | {filled.entries:,} | {seconds:.1f} | {each:.0f} | {peak:.0f} |", flush=True)
        print("", header, sep="\n")
        # By now the system may have dropped the index of ids from its cache.
        compare("authorize, after minutes without a call", large.authorize, small.authorize, 100, 1.5)


if __name__ == "__main__":
    main()
