"""The example in docs/sandbox.md."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/sandbox.md").read_text()


def test_the_example_runs(sandboxes, project, tmp_path, monkeypatch):
    plan, program = re.findall(r"^```\w+[^\n]*\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
    (project / "plan.yaml").write_text(plan)
    monkeypatch.chdir(project)
    monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path / "ledger"))
    exec(program, names := {})
    assert names["done"].returncode == 1
