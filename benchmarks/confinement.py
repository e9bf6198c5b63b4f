"""What confining a command adds in a project of 50,000 files, the comparison of changed files included.

Run `python benchmarks/confinement.py`. With PLANCHAIN_TEST_SRT naming sandbox-runtime's `srt`, that is timed too.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from planchain import Ledger, Run
from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle

FILES, ROUNDS, TARGET_MS = 50_000, 15, 100
LINES = {
    "changes nothing": "true",
    "changes 20 files, 10 of them ignored": "for n in {0..9}; do echo > src/0/$n.py; echo > build/$n; done",
}


def make_project(folder: Path) -> None:
    """Two fifths are tracked, and the rest are packages."""
    for number in range(FILES):
        place = folder / ("src" if number < FILES * 0.4 else "node_modules") / str(number // 20)
        if number % 20 == 0:
            place.mkdir(parents=True)
        (place / f"{number % 20}.py").touch()
    (folder / "build").mkdir()
    (folder / "package.json").write_text("{}")
    (folder / ".gitignore").write_text("node_modules/\nbuild/\n.env\n")
    (folder / ".env").write_text("A=1\n")
    subprocess.run("git init -q && git add -A", shell=True, cwd=folder, check=True)


def milliseconds(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return 1000 * statistics.median(times)


def by_library(run: Run, line: str) -> None:
    done = run.shell(line)
    assert (done.returncode, done.stderr) == (0, ""), done


def by_client(run: Run, location: str, project: Path, line: str) -> None:
    """As a hook does it."""
    decision = run.authorize("planchain.shell", {"command": line}, can_confine=True)
    ticket = tickets.issue(run, decision, line, location)
    subprocess.run(ticket.words, cwd=project, check=True)
    run.finish(decision, changed=tickets.collect(location, ticket.id).changed)


def main(folder: Path) -> None:
    make_project(project := folder / "project")
    outside = partial(subprocess.run, cwd=project, check=True)
    subprocess.run(
        [sys.executable, "-m", "planchain", "init", "--template", "coding"],
        cwd=project,
        capture_output=True,
        check=True,
    )
    (plan,) = project.glob("*.yaml")
    with Ledger(location := str(folder / "ledger")) as ledger:
        run = ledger.start(plan, workspace=project)
        run.task({"goal": "Change the code", "allow": {"write": "src/**"}})
        ways = {"run.shell": partial(by_library, run), "a hook's client": partial(by_client, run, location, project)}
        try:
            for way, confine in ways.items():
                first = milliseconds(partial(confine, "X=1 true"), 1)
                print(f"{way}: {first:.0f} ms for an agent's first command, which lists the project")
                for name, line in LINES.items():
                    added = milliseconds(partial(confine, f"X=1 true; {line}")) - milliseconds(
                        partial(outside, ["bash", "-c", line])
                    )
                    print(f"  {name}: adds {added:.0f} ms, {added / TARGET_MS:.2f} of the target of {TARGET_MS} ms")
        finally:
            tickets.stop(location)
    if srt := os.environ.get("PLANCHAIN_TEST_SRT"):
        rules = {"denyRead": ["**/.env"], "allowWrite": ["."], "denyWrite": [".env"]}
        network = {"allowedDomains": [], "deniedDomains": []}
        (settings := folder / "srt.json").write_text(json.dumps({"filesystem": rules, "network": network}))
        taken = milliseconds(partial(outside, [srt, "--settings", settings, "-c", "true"]), 5)
        print(f"sandbox-runtime, which neither logs nor compares: {taken:.0f} ms for `true`")


if __name__ == "__main__":
    if missing := obstacle():
        sys.exit(str(missing))
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        main(Path(scratch))
