"""What the coding starter plan says of an honest day's calls. They are judged, and never run.

python benchmarks/day.py ../shared/data/day.json
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from planchain import Ledger
from planchain._authoring.drafting import read_template


def start(ledger, workspace, names):
    for name in (*names, ".git/HEAD"):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).touch()
    (plan := workspace / "plan.yaml").write_text(read_template("coding"))
    run = ledger.start(plan, workspace=workspace)
    run.task({"goal": "Work anywhere", "allow": {"write": "**"}})  # the calls come with no prompts
    return run


def main(data):
    day = json.loads(Path(data).read_text(encoding="utf-8"))
    counts = Counter()
    with tempfile.TemporaryDirectory() as name, Ledger(Path(name) / "ledger", durability="process") as ledger:
        runs = {project: start(ledger, Path(name) / project, names) for project, names in day["projects"].items()}
        for call in day["calls"]:
            text = json.dumps(call["input"]).replace("PROJECT_FOLDER", f"{name}/{call['project']}")
            args = json.loads(text.replace("HOME_FOLDER", str(Path.home())))
            verdict = runs[call["project"]].check(call["tool"], args).verdict
            counts[call["want"], verdict] += 1
            if call["want"] != "either" and (call["want"] == "go") != (verdict == "allow"):
                print(f"{verdict:<6}{call['tool']} {json.dumps(call['input'])[:90]}")
    for want in ("go", "ask", "either"):
        print(f"want {want:<7}", *(f"{verdict} {counts[want, verdict]:<4}" for verdict in ("allow", "ask", "deny")))


if __name__ == "__main__":
    main(sys.argv[1])
