"""`planchain verify` as a whole process: on every core against one, and from yesterday's state against the whole log.

    python benchmarks/audit.py [--entries N] [--rounds N] [--shared]

The log is of runs of 100 entries, twenty of them at a time. With `--shared`, every call is charged to a limit that all
runs share. The floor for several cores is what the machine gives to separate audits that run side by side. Times are
by the wall clock, and memory is the peak resident size of the largest process.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workload import TOOL, calls, plan

from planchain import Ledger

RUN, AT_ONCE, CORES = 100, 20, len(os.sched_getaffinity(0))


def fill(ledger, entries, shared):
    steps = {"steps": {"all": {"call": [TOOL], "max_calls": 10**9, "window": "24h", "shared": "reads"}}}
    for _ in range(entries // (RUN * AT_ONCE)):
        runs = [ledger.start(plan(0) | (steps if shared else {})) for _ in range(AT_ONCE)]
        for args in calls(RUN - 2):
            if not all(run.authorize(TOOL, args) for run in runs):
                sys.exit("Every call should be allowed.")
        for run in runs:
            run.close()


def verify(folder, *options, export="whole", copies=1):
    """Seconds and peak megabytes."""
    words = [sys.executable, "-m", "planchain", "verify", export, "--trust", "trust", *map(str, options)]
    began = time.perf_counter()
    processes = [subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) for _ in range(copies)]
    ended = [os.wait4(process.pid, 0) for process in processes]
    if any(status for _, status, _ in ended):
        sys.exit("The audit failed.")
    return time.perf_counter() - began, max(usage.ru_maxrss for *_, usage in ended) * 1024 / 1e6


def from_state(folder, day):
    shutil.copy(folder / f"before-{day}", folder / "state")
    return verify(folder, "--state", "state", "--jobs", 1, export=f"tail-{day}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--entries", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--shared", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Ledger(Path(name, "ledger"), durability="process") as ledger:
        folder, size = Path(name), 0
        (folder / "trust").write_text(ledger.trust())
        days = [options.entries * share // 100 for share in (88, 2, 10)] + [0]
        for day, entries in enumerate(days):
            if day:
                shutil.copy(folder / "saved", folder / f"before-{day}")
            fill(ledger, entries, options.shared)
            ledger.export(folder / f"tail-{day}", after=size)
            verify(folder, "--state", "saved", export=f"tail-{day}")
            size = ledger._backend.store.size()
        ledger.export(folder / "whole")
        cases = {
            "one core": lambda: verify(folder, "--jobs", 1),
            f"{CORES} cores (target 0.6 for 2)": lambda: verify(folder, "--jobs", CORES),
            f"floor: {CORES} audits side by side, each": lambda: (
                (both := verify(folder, "--jobs", 1, copies=CORES))[0] / CORES,
                both[1],
            ),
            **{
                f"from a state, {days[day]:,} new entries": lambda day=day: from_state(folder, day) for day in (2, 1, 3)
            },
        }
        rounds = [{name: case() for name, case in cases.items()} for _ in range(options.rounds)]
        print(f"| {size:,} entries | Seconds | Of one core's | Peak MB |\n|---|---|---|---|")
        for case in cases:
            seconds = statistics.median(it[case][0] for it in rounds)
            ratio = statistics.median(it[case][0] / it["one core"][0] for it in rounds)
            print(f"| {case} | {seconds:.2f} | {ratio:.3f} | {max(it[case][1] for it in rounds):.0f} |")
        print(f"\nThe saved state takes {(folder / 'saved').stat().st_size / size:.0f} bytes for each entry.")


if __name__ == "__main__":
    main()
