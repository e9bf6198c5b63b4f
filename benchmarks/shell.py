"""What the coding starter plan says of commands that a real agent issued. They are parsed, and never run.

python benchmarks/shell.py ../shared/data/shell/commands.jsonl
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from planchain import Ledger
from planchain._authoring.drafting import read_template
from planchain._effects.attempts import observe


def main(data):
    counts = Counter()
    with tempfile.TemporaryDirectory() as name, Ledger(Path(name) / "ledger", durability="process") as ledger:
        (plan := Path(name) / "plan.yaml").write_text(read_template("coding"))
        (workspace := Path(name) / "testbed").mkdir()
        run = ledger.start(plan, workspace=workspace)
        run.task({"goal": "Work anywhere", "allow": {"write": "**"}})  # the commands come with no prompts
        lines = Path(data).read_text(encoding="utf-8").splitlines()
        for line in lines:
            args = {"command": json.loads(line)["command"].replace("/testbed", str(workspace))}
            counts[run.check("Bash", args).verdict] += 1
            counts["unreadable"] += observe(run._lineage(), "Bash", args).reading.fault is not None
    for kind in ("allow", "ask", "deny", "unreadable"):
        print(f"{kind:<12}{counts[kind]:>6} of {len(lines)}{counts[kind] / len(lines):>8.2%}")


if __name__ == "__main__":
    main(sys.argv[1])
