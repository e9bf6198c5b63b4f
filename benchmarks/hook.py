"""How long a user waits for a hook, for a conversation's first call and for the help.

    python benchmarks/hook.py [--rounds N] [--conversations N]

The hook is the whole command that `planchain install claude-code` writes, under the coding template. Each judges, signs
and durably logs a different call. The baseline is `python -c pass` of an empty virtual environment. Each conversation
begins with no resident process: it starts, the user types, the model thinks, and the calls follow.

Times are medians, and the cases take turns. The target is for the wall clock, and the exit status is 1 if it is missed.
The ratio of CPU times, which includes the resident process's, is steadier on a busy machine.
"""

import argparse
import contextlib
import itertools
import json
import os
import resource
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections import defaultdict
from pathlib import Path

from planchain import Ledger
from planchain._runtimes.hooks import resident
from planchain._sandbox import tickets
from planchain._writer.stores import Query

TARGET = 2
TYPING_SECONDS, THINKING_SECONDS, LATER_CALLS = 2, 1, 3
PLANCHAIN = [str(Path(sys.executable).with_name("planchain"))]
# The least that a durable hook in Python can do: start with nothing loaded, and wait for one write to reach the disk.
LEAST = "import _socket, posix; f = posix.open('floor', posix.O_WRONLY); posix.write(f, bytes(4096)); posix.fsync(f)"
LEAST_HELP = "import typer; app = typer.Typer(rich_markup_mode=None); app.command()(lambda: None); app()"
CALLS = {
    "shell": ("Bash", "command", "cd src && git status --short {number}.py | head -50"),
    "confined": ("Bash", "command", "cd src && seq {number} | head -50"),
    "read": ("Read", "file_path", "{project}/src/{number}.py"),
}
_numbers = itertools.count()


def children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def resident_cpu(ledger):
    """It is not our child, so only Linux's clock for another process knows. Zero on another system."""
    seconds = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.fsencode(ledger / "hooks") in (process / "cmdline").read_bytes():
                seconds += time.clock_gettime(~int(process.name) << 3 | 2)  # as clock_getcpuclockid(3) gives
    return seconds


class Bench:
    def __init__(self, folder):
        self.project, self.ledger, self.calls = folder / "project", folder / "ledger", 0
        self.shell_setup = folder / "shell-setup"
        self.walls, self.cpus = defaultdict(list), defaultdict(list)
        (self.project / "src").mkdir(parents=True)
        (self.project / "floor").write_bytes(bytes(4096))
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "PLANCHAIN_HOME": str(self.ledger)}
        self.environment |= {"CLAUDE_PROJECT_DIR": str(self.project), "LANG": "C.UTF-8", "SHLVL": "1"}
        venv.create(folder / "empty", symlinks=True)
        self.bare_python = str(folder / "empty/bin/python")
        self.time("setting up", ["git", "init", "-q"])
        self.time("setting up", [*PLANCHAIN, "init", "--template", "coding"])
        self.time("setting up", [*PLANCHAIN, "install", "claude-code"])
        hooks = json.loads((folder / ".claude/settings.json").read_text())["hooks"]
        self.commands = {event: shlex.split(groups[0]["hooks"][0]["command"]) for event, groups in hooks.items()}

    def time(self, case, command, text="", **variables):
        environment = self.environment | variables
        cpu, start = children_cpu() + resident_cpu(self.ledger), time.perf_counter()
        done = subprocess.run(command, input=text, cwd=self.project, env=environment, capture_output=True, text=True)
        self.walls[case].append(time.perf_counter() - start)
        self.cpus[case].append(children_cpu() + resident_cpu(self.ledger) - cpu)
        if done.returncode:
            sys.exit(f"{case} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def hook(self, case, session, name, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(self.project), **fields}
        variables = {"CLAUDE_ENV_FILE": str(self.shell_setup)} if name == "SessionStart" else {}
        output = self.time(case, self.commands[name], json.dumps(event | {"permission_mode": "default"}), **variables)
        return json.loads(output or "{}").get("hookSpecificOutput", {})

    def call(self, case, session, kind="confined"):
        number = next(_numbers)
        tool, name, value = CALLS[kind]
        args = {name: value.format(project=self.project, number=number)}
        call = {"tool_name": tool, "tool_input": args, "tool_use_id": f"call-{number}"}
        if rewritten := self.hook(case, session, "PreToolUse", **call).get("updatedInput"):
            # A line that never reached the sandbox would switch confinement off for the later ones.
            self.time(f"running {case}", ["bash", "-c", f". {self.shell_setup}; {rewritten['command']}"])
            call["tool_input"] = rewritten
        self.hook(f"result of {case}", session, "PostToolUse", **call, tool_response={"stdout": ""})
        self.calls += 1

    def stop(self):
        resident.stop(str(self.ledger))
        tickets.stop(str(self.ledger))

    def begin(self, session):
        self.stop()
        self.shell_setup.write_text("")
        self.hook("start", session, "SessionStart", source="startup")
        time.sleep(TYPING_SECONDS)
        self.hook("prompt", session, "UserPromptSubmit", prompt="What has changed?")

    def check_log(self):
        with Ledger(self.ledger) as ledger:
            for query in (Query(kinds=("action",), verdict="allow"), Query(kinds=("outcome",))):
                if len(list(ledger._backend.rows(query))) != self.calls:
                    sys.exit("the hooks did not allow and log every call")


def measure(bench, rounds, conversations):
    for session in map(str, range(conversations)):
        bench.begin(session)
        for case in ("first", *["later"] * LATER_CALLS):  # each after the same pause, which itself slows a machine
            time.sleep(THINKING_SECONDS)
            bench.call(case, session)
    for number in range(rounds):
        bench.time("pass", [bench.bare_python, "-c", "pass"])
        for kind in CALLS:
            bench.call(kind, session, kind)
        bench.time("least", [bench.bare_python, "-I", "-S", "-c", LEAST])
        if number % 5 == 0:
            bench.time("typer", [sys.executable, "-c", "import typer"])
            bench.time("help", [*PLANCHAIN, "--help"])
            bench.time("least help", [sys.executable, "-c", LEAST_HELP, "--help"])


def main(folder, rounds, conversations):
    bench = Bench(folder)
    try:
        measure(bench, rounds, conversations)
    finally:
        bench.stop()
    bench.check_log()
    ms, cpu = ({case: statistics.median(it[case]) * 1000 for case in it} for it in (bench.walls, bench.cpus))
    rows = [
        ("A hook as installed, against `python -c pass`", "shell", "pass", "least"),
        ("  one that rewrites a line for the sandbox", "confined", "pass", "least"),
        ("  one that reads a file", "read", "pass", "least"),
        ("  one that logs an outcome", "result of shell", "pass", "least"),
        ("A conversation's first call, against its later ones", "first", "later", "later"),
        ("`planchain --help`, against `import typer`", "help", "typer", "least help"),
    ]
    print(f"{'':54}{'ms':>7}{'against':>9}{'ratio':>7}{'target':>8}{'floor':>7}{'by CPU':>8}")
    for title, case, base, floor in rows:
        ratio, least, by_cpu = ms[case] / ms[base], ms[floor] / ms[base], cpu[case] / cpu[base]
        print(f"{title:54}{ms[case]:7.1f}{ms[base]:9.1f}{ratio:7.2f}{TARGET:8}{least:7.2f}{by_cpu:8.2f}")
    print("The floors are Python without `site` syncing one page, a later call, and the help of an empty command.")
    print(f"The hook that starts a conversation and the resident process took {ms['start']:.0f} ms.")
    if "running first" in ms:
        print(f"The first confined line ran in {ms['running first']:.0f} ms, others in {ms['running later']:.0f}.")
    else:
        print("No line was confined, so no hook had to rewrite one.")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return any(ms[case] > TARGET * ms[base] for _, case, base, _ in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--conversations", type=int, default=5)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch).resolve(), **vars(parser.parse_args())))
