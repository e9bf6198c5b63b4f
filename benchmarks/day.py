"""What the coding starter plan says of an honest day's calls, with a sandbox and without. They are never run.

python benchmarks/day.py [../shared/data/day.json] [--check]

benchmarks/day.json is another day, which a model wrote and labelled, with Rust and Go projects too.

Each call goes to the hook as its runtime would send it, under the plan that `init` writes for its project.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from planchain._authoring.drafting import read_template
from planchain._authoring.stacks import stacks_in
from planchain._runtimes.hooks.exchange import Options
from planchain._runtimes.hooks.respond import respond
from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle

TARGET = 0.95
DATA = Path(__file__).resolve().parents[2] / "shared/data/day.json"
EVENTS = {"gemini": ("BeforeAgent", "BeforeTool", "run_shell_command")}


def make_project(folder, names, place):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / "plan.yaml").write_text(read_template("coding", (*stacks_in(folder), place)))


def verdict(folder, runtime, tool, args):
    options = Options(runtime, "plan.yaml", str(folder.parent / "ledger"), str(folder), None, {}, False)
    turn, call, shell = EVENTS.get(runtime, ("UserPromptSubmit", "PreToolUse", "Bash"))

    def send(name, **fields):
        event = {"hook_event_name": name, "session_id": folder.name, "cwd": str(folder), "permission_mode": "default"}
        return respond(options, json.dumps(event | fields).encode())

    send(turn, prompt="Go on")  # the calls come with no prompts, so their task is the whole project
    send(call, tool_name=shell, tool_input={"command": "planchain task Work --write '**'"})
    reply = send(call, tool_name=tool, tool_input=args)
    if "planchain approve" in reply.stdout:
        return "ask"
    return "deny" if reply.status else "allow"


def judge(day, place):
    counts = Counter()
    # Not in /tmp, all of which the plan allows.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        for project, names in day["projects"].items():
            make_project(Path(name, project), names, place)
        for call in day["calls"]:
            folder = Path(name, call["project"])
            text = json.dumps(call["input"]).replace("PROJECT_FOLDER", str(folder))
            answer = verdict(
                folder, call["runtime"], call["tool"], json.loads(text.replace("HOME_FOLDER", str(Path.home())))
            )
            counts[call["want"], answer] += 1
            if answer != {"go": "allow", "ask": "ask"}.get(call["want"], answer):
                print(f"  {answer:<6}{call['tool']} {json.dumps(call['input'])[:100]}")
        tickets.stop(f"{name}/ledger")
    return counts


def report(counts):
    wanted = Counter(want for want, _ in counts.elements())
    share = counts["go", "allow"] / wanted["go"]
    print(f"  go: {counts['go', 'allow']} of {wanted['go']}, {share:.1%} (the target with a sandbox is {TARGET:.0%})")
    print(f"  ask: {counts['ask', 'ask']} of {wanted['ask']} (the target is all)")
    print(f"  either: {counts['either', 'allow']} of {wanted['either']} go ahead")
    return share, counts["ask", "ask"] == wanted["ask"]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", nargs="?", type=Path, default=DATA)
    parser.add_argument("--check", action="store_true", help="exit with 1 if a target is missed")
    options = parser.parse_args()
    day = json.loads(options.data.read_text(encoding="utf-8"))
    print("With no sandbox")
    _, asks_outside = report(judge(day, "outside"))
    if cause := obstacle():
        sys.exit(str(cause))
    print("With a sandbox")
    share, asks = report(judge(day, "sandbox"))
    sys.exit(options.check and not (share >= TARGET and asks and asks_outside))


if __name__ == "__main__":
    main()
