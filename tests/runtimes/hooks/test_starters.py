"""The starter plans against real agents' commands, which are parsed and never run."""

import json
from collections import Counter

from planchain import Ledger
from planchain._authoring.drafting import read_template


def start(template, tmp_path):
    (plan := tmp_path / "plan.yaml").write_text(read_template(template))
    (workspace := tmp_path / "testbed").mkdir()
    run = Ledger(durability="process").start(plan, workspace=workspace)
    run.task({"goal": "Work anywhere", "allow": {"write": "**"}})
    return run, workspace


def test_the_coding_starter_rarely_interrupts_real_work(shared, tmp_path):
    run, workspace = start("coding", tmp_path)
    lines = (json.loads(line)["command"] for line in (shared / "data/shell/commands.jsonl").read_text().splitlines())
    verdicts = Counter(
        run.check("Bash", {"command": line.replace("/testbed", str(workspace))}).verdict for line in lines
    )
    assert verdicts["deny"] == 0
    assert verdicts["allow"] >= 0.97 * verdicts.total()


def test_the_coding_starter_opens_the_runtimes_notes_and_not_their_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    run, _ = start("coding", tmp_path)
    paths = ["projects/p/memory/a.md", "projects/p/s/tool-results/a.txt", ".credentials.json", "projects/p/s.jsonl"]
    verdicts = [run.check("Read", {"file_path": f"/home/someone/.claude/{path}"}).verdict for path in paths]
    assert verdicts == ["allow", "allow", "ask", "ask"]
