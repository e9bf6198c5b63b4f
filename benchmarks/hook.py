"""What a whole `planchain hook` process costs, against `python -c "import tenuo"` in the same run.

    python benchmarks/hook.py [--rounds N] [--tenuo-python PYTHON]

Each hook judges, signs and durably logs a different shell line under the coding starter plan. The cases take turns,
so that a busy machine slows them alike. Exits with 1 if the median warm hook takes longer than the import.

Tenuo imports every agent framework that it finds, which makes it ten times slower beside our extras. For a fair
figure, give the interpreter of an environment that has only Tenuo.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from planchain import Ledger
from planchain._runtimes.hooks import resident
from planchain._writer.stores import Query

PLANCHAIN = [sys.executable, "-P", "-m", "planchain"]
TENUO, WARM, RESULT = "import tenuo", "hook, warm", "hook, warm, logging the outcome"
ALONE, COLD = "hook, no resident process", "first hook: signs the plan, starts the resident"


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def resident_cpu(ledger):
    """It is not our child, so only /proc knows. Zero on a system without it."""
    ticks = 0
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.fsencode(ledger / "hooks") in (process / "cmdline").read_bytes():
                ticks += sum(map(int, (process / "stat").read_text().rpartition(")")[2].split()[11:13]))
        except OSError:
            continue
    return ticks / os.sysconf("SC_CLK_TCK")


class Bench:
    def __init__(self, folder):
        self.project, self.samples = folder / "project", defaultdict(list)
        (self.project / "src").mkdir(parents=True)
        subprocess.run([*PLANCHAIN, "init", "--template", "coding"], cwd=self.project, check=True, capture_output=True)

    def time(self, case, command, text="", **variables):
        environment, cpu, start = os.environ | variables, children_cpu(), time.perf_counter()
        done = subprocess.run(command, input=text, cwd=self.project, env=environment, capture_output=True, text=True)
        self.samples[case].append((time.perf_counter() - start, children_cpu() - cpu))
        if done.returncode or done.stdout:
            sys.exit(f"{case} failed: {done.stdout}{done.stderr}")

    def hook(self, case, ledger, number, name="PreToolUse", idle="120"):
        write = "" if case == COLD else f" > ../diff-{number}.txt"  # a conversation's first call has no task yet
        event = {
            "hook_event_name": name,
            "session_id": "bench",
            "cwd": str(self.project),
            "tool_name": "Bash",
            "tool_input": {"command": f"cd src && git diff HEAD~{number} | head -50{write}"},
            "tool_use_id": f"call-{number}",
        }
        command = [*PLANCHAIN, "hook", "claude-code", "--plan", "plan.yaml", "--ledger", str(ledger)]
        self.time(case, command, json.dumps(event), PLANCHAIN_HOOK_IDLE=idle)


def main(folder, rounds, tenuo_python):
    bench, warm, cold = Bench(folder), folder / "warm", folder / "cold"
    try:
        bench.hook(COLD, warm, -1)
        with Ledger(warm) as ledger:
            ledger.resume("claude-code-bench").task({"goal": "Save the diffs", "allow": {"write": "diff-*.txt"}})
        time.sleep(3)
        bench.hook("warming up", warm, -2)
        spent = resident_cpu(warm)
        for number in range(rounds):
            bench.time(TENUO, [tenuo_python, "-c", TENUO])
            bench.hook(WARM, warm, number)
            bench.hook(RESULT, warm, number, "PostToolUse")
            if number % 10 == 0:
                bench.hook(ALONE, warm, rounds + number, idle="0")
                bench.hook(COLD, cold / str(number), number)
                resident.stop(str(cold / str(number)))
        spent = resident_cpu(warm) - spent
    finally:
        for ledger in (warm, *cold.glob("*")):
            resident.stop(str(ledger))
    with Ledger(warm) as ledger:
        if len(list(ledger._backend.rows(Query(kinds=("outcome",))))) != rounds:
            sys.exit("the hooks did not log every call")

    medians = {case: statistics.median(wall for wall, _ in samples) for case, samples in bench.samples.items()}
    print(f"{'':50}{'runs':>5}{'wall ms':>9}{'worst':>7}{'CPU ms':>8}{'ratio':>7}")
    for case in (TENUO, WARM, RESULT, ALONE, COLD):
        walls, cpus = zip(*bench.samples[case], strict=True)
        times = f"{medians[case] * 1000:9.0f}{max(walls) * 1000:7.0f}{statistics.median(cpus) * 1000:8.0f}"
        print(f"{case:50}{len(walls):5}{times}{medians[case] / medians[TENUO]:7.2f}")
    print(f"The resident process used another {spent * 1000 / (2 * rounds):.0f} ms of CPU for each warm hook.")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return medians[WARM] > medians[TENUO]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--tenuo-python", default=sys.executable)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch).resolve(), **vars(parser.parse_args())))
