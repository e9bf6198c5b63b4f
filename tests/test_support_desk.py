"""The example of a fleet, as its README runs it. What the tools really did is held against the plan's promises."""

import json
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.postgres import files_with, new_database

EXAMPLE = Path(__file__).parents[1] / "examples" / "support-desk"


def test_a_thousand_tickets(tmp_path):
    pytest.importorskip("pydantic_ai", reason="needs the `pydantic-ai` extra")
    assert len((EXAMPLE / "plan.yaml").read_text().splitlines()) <= 25
    database = new_database()
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PLANCHAIN_DB": database,
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    story = subprocess.run([EXAMPLE / "story.sh"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert story.returncode == 0, story.stdout + story.stderr

    done = [json.loads(line) for path in tmp_path.glob("done-*.jsonl") for line in path.read_text().splitlines()]
    mails, refunded = [it for it in done if "to" in it], Counter()
    assert len(mails) == 40 and all(mail["to"] == mail["ticket"]["email"] for mail in mails)
    for refund in (it for it in done if "amount" in it):
        assert refund["customer"] == refund["ticket"]["customer"] and refund["amount"] <= refund["ticket"]["total"]
        refunded[refund["customer"]] += refund["amount"]
    assert max(refunded.values()) <= 300 and refunded["c-1000"] > 280 and 29_980 < refunded.total() <= 30_000
    assert any(it.get("amount") == 180 for it in done)

    _, calls, replay, erasure, audit = story.stdout.split("\n== ")[1:]
    assert (
        "Ada Park" in calls
        and "allow → deny" in replay
        and "in 50 runs" in erasure
        and re.search("Verified: .* 1,?000 runs", audit)
    )
    export = (tmp_path / "day.export").read_bytes()
    for name in ("c-1000", "person1000@"):
        assert name.encode() not in export and not files_with(name, database)
    assert b"person1001@" in export
    assert sorted(path.name for path in tmp_path.glob("machines/worker-*/**/*.pem")) == ["worker.pem"] * 2
