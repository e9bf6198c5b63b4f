"""What a hook takes, and stores, for a search of a large project.

    python benchmarks/search.py --rg RG [--rounds N]

The project has the coding starter plan and a `.env`, so a search with no filter is also rewritten. The cases take
turns, so that a busy machine slows them alike. Exits with 1 if a search stores more than 10 kB, or takes more than
twice the time of `rg --files --no-ignore` and one plain hook together.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from hook import PLANCHAIN, children_cpu, resident_cpu

from planchain import Ledger
from planchain._runtimes.hooks import resident
from planchain._sandbox import tickets
from planchain._writer.stores import Query

LISTING, PLAIN = "rg --files --no-ignore", "a hook that reads one file"
SEARCHES = {
    "Grep, rewritten": ("Grep", {"pattern": "TODO"}),
    "grep -r, rewritten": ("Bash", {"command": "grep -rn TODO . | head"}),
    "rg with a glob": ("Bash", {"command": "rg TODO -g '*.py'"}),
}


def make_project(project, files):
    """Twenty files to a folder, three levels deep."""
    for number in range(files):
        folder = project / f"package_{number // 2000}" / f"part_{number // 200 % 10}" / f"unit_{number // 20 % 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"module_{number}.{('py', 'js', 'md', 'json')[number % 4]}").touch()
    (project / ".env").touch()
    subprocess.run([*PLANCHAIN, "init", "--template", "coding"], cwd=project, check=True, capture_output=True)


def measure(project, ledger, rg, rounds):
    """Each case's wall times, and its CPU times with those of the resident process."""
    walls, cpus = defaultdict(list), defaultdict(list)
    hook = [*PLANCHAIN, "hook", "claude-code", "--plan", "plan.yaml", "--ledger", str(ledger)]

    def timed(case, command, text=None):
        cpu, start = children_cpu() + resident_cpu(ledger), time.perf_counter()
        subprocess.run(command, input=text, cwd=project, stdout=subprocess.DEVNULL, text=True, check=True)
        walls[case].append(time.perf_counter() - start)
        cpus[case].append(children_cpu() + resident_cpu(ledger) - cpu)

    for number in range(rounds + 2):
        timed(LISTING, [rg, "--files", "--no-ignore", "."])
        for case, (tool, args) in {PLAIN: ("Read", {"file_path": "plan.yaml"}), **SEARCHES}.items():
            event = {"hook_event_name": "PreToolUse", "session_id": "bench", "cwd": str(project), "tool_name": tool}
            timed(case, hook, json.dumps(event | {"tool_input": args, "tool_use_id": f"{case} {number}"}))
            if number == 0 and case == PLAIN:
                time.sleep(3)  # for the resident process to start
    return ({case: times[2:] for case, times in measured.items()} for measured in (walls, cpus))


def stored(ledger):
    """The most bytes that one search of each case left in the log."""
    with Ledger(ledger) as opened:
        rows = list(opened._backend.rows(Query(kinds=("action",))))
    if any(row.verdict != "allow" for row in rows):
        sys.exit("a call was not allowed")
    sizes = [sum(len(part) for part in row if isinstance(part, bytes)) for row in rows]
    cases = [PLAIN, *SEARCHES]
    return {case: max(sizes[index :: len(cases)]) for index, case in enumerate(cases)}


def main(folder, rg, rounds):
    missed = False
    print(
        "| Files | Case | Wall, ms | CPU, ms | Wall ratio | CPU ratio | Bytes stored |\n|---|---|---|---|---|---|---|"
    )
    for files in (5_000, 50_000):
        project, ledger = folder / f"project-{files}", folder / f"ledger-{files}"
        make_project(project, files)
        try:
            walls, cpus = measure(project, ledger, rg, rounds)
        finally:
            resident.stop(str(ledger))
            tickets.stop(str(ledger))
        sizes = stored(ledger)
        for case in walls:
            rounds_of = zip(walls[case], walls[LISTING], walls[PLAIN], strict=True)
            wall_ratio = statistics.median(own / (listing + plain) for own, listing, plain in rounds_of)
            cpu_ratio = sum(cpus[case]) / (sum(cpus[LISTING]) + sum(cpus[PLAIN]))  # /proc counts in whole ticks
            ratios = f"{wall_ratio:.2f} | {cpu_ratio:.2f}" if case in SEARCHES else " | "
            times = f"{statistics.median(walls[case]) * 1000:.0f} | {statistics.mean(cpus[case]) * 1000:.0f}"
            print(f"| {files:,} | {case} | {times} | {ratios} | {sizes.get(case, '')} |", flush=True)
            missed |= case in SEARCHES and (wall_ratio > 2 or sizes[case] > 10_000)
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return missed


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rg", default="rg")
    parser.add_argument("--rounds", type=int, default=15)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch).resolve(), **vars(parser.parse_args())))
