"""The scenarios that define what a plan means, as tests that start no process, so that a mutant reaches them."""

import runpy
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from support.ledgers import audited

CASES = Path(__file__).resolve().parents[3] / "shared" / "cases"
SCENARIOS = [it for file in sorted(CASES.glob("*.yaml")) for it in YAML(typ="safe", pure=True).load(file)]
RUNNER = runpy.run_path(str(CASES / "run.py")) if SCENARIOS else {}


def audit(stage):
    with stage.ledger:
        audited(stage.ledger)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario["name"])
def test_scenario(scenario, monkeypatch):
    monkeypatch.setattr(RUNNER["Stage"], "audit", audit)
    assert next(RUNNER["failures"](scenario), None) is None
