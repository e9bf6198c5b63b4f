from decimal import Decimal

import pytest

from planchain import Ledger
from planchain._views.history import spilling
from planchain._views.history.report import Durations
from support.stories import answer, cli

NO_TIMES = {"count": 0, "p50": None, "p95": None}


def test_the_figures_by_task_class_and_model(place):
    (report,) = answer("report", *place)
    large = {
        "runs": 2,
        "dispositions": {"done": 1, "revoked": 1},
        "calls": {"allow": 5, "ask": 3, "deny": 2},
        "denials": {"denied": 1, "rejected": 1},
        "observed": 0,
        "strayed": 0,
        "widenings": 0,
        "questions": 3,  # two calls and a request; the retry of a waiting call is no new question
        "approved": 2,
        "rejected": 1,
        "failures": 1,
        "tokens": 3000,
        "usd": Decimal("0.3"),
        "latency_ms": {"count": 4, "p50": 2000, "p95": 40_000},
        "answer_ms": {"count": 3, "p50": 30_000, "p95": 60_000},
    }
    small = dict.fromkeys(large, 0) | {
        "runs": 2,
        "dispositions": {"revoked": 1, "not closed": 1},
        "calls": {"allow": 2, "ask": 0, "deny": 1},
        "denials": {"out_of_scope": 1},
        "observed": 1,
        "widenings": 1,
        "latency_ms": NO_TIMES,
        "answer_ms": NO_TIMES,
    }
    assert report["groups"] == [
        {"task_class": "refunds", "model": "large"} | large,
        {"task_class": "refunds", "model": "small"} | small,
    ]
    assert report["total"] == large | {
        "runs": 3,  # one used both models
        "dispositions": {"done": 1, "revoked": 1, "not closed": 1},
        "calls": {"allow": 7, "ask": 3, "deny": 3},
        "denials": {"denied": 1, "rejected": 1, "out_of_scope": 1},
        "observed": 1,
        "widenings": 1,
    }


@pytest.mark.parametrize(
    ("words", "runs", "allowed"),
    [
        ("--run tuesday", 1, 2),
        ("--until 2026-03-10T09:00:01Z", 1, 4),
        ("--since 2026-03-10T09:00:01Z", 2, 3),
        ("--since 2026-03-13Z", 0, 0),
    ],
)
def test_a_period_takes_whole_runs_by_their_start(place, words, runs, allowed):
    total = answer("report", *place, *words.split())[0]["total"]
    assert (total["runs"], total["calls"]["allow"]) == (runs, allowed)


def test_lines_for_people(fleet):
    assert cli("report", *fleet.live, "--run", "monday").stdout.splitlines() == [
        "refunds · large",
        "  runs       1 (1 done)",
        "  calls      5 (4 allowed, 1 denied)",
        "  denials    1 (1 denied)",
        "  widenings  0 refused",
        "  questions  0",
        "  spend      3,000 tokens, $0.30",
        "  latency    median 2 s, p95 40 s",
    ]


def test_percentiles_are_by_nearest_rank():
    assert Durations(range(1, 101)).plain() == {"count": 100, "p50": 50, "p95": 95}
    assert Durations([0] * 19 + [9]).plain() == {"count": 20, "p50": 0, "p95": 0}


def test_runs_that_overlap_are_counted_alike_when_few_fit_in_memory(tmp_path, monkeypatch):
    step = {"call": ["pay"], "max_total": {"amount": 100}, "shared": "payments"}
    plan = {"goal": "Pay", "allow": {"call": ["pay"]}, "ask": {"call": ["mail"]}, "steps": {"daily": step}}
    with Ledger(durability="process") as ledger:
        runs = [ledger.start(plan, workspace=tmp_path) for _ in range(4)]
        paid = [run.authorize("pay", {"amount": 30}, context={"model": "small"}) for run in runs]
        asked = [run.authorize("mail") for run in runs]
        runs[0].finish(paid[0], ok=False, undone=True)
        ledger.approve(asked[1].id)
    (whole,) = answer("report")
    assert [(it["calls"], it["totals"], it["full"]) for it in whole["shared"]] == [(2, {"amount": 60}, 1)]
    assert [(it["failures"], it["approved"]) for it in whole["groups"]] == [(1, 0), (0, 1)]
    monkeypatch.setattr(spilling, "IN_MEMORY", 1)
    assert answer("report") == [whole]
