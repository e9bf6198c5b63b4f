import json
import random

import pytest

from planchain import Ledger
from support.commands import run as planchain
from support.ledgers import Clock, open_ledger
from support.servers import ThreadServer

REFUND = {"customer": "any", "amount": {"min": 0, "max": 100}}


def support(limit=300, most=100, **more):
    daily = {"call": ["refund"], "max_total": {"amount": limit}, "per": "customer", "window": "24h", "shared": "daily"}
    refund = REFUND | {"amount": {"min": 0, "max": most}}
    return {"goal": "Support", "allow": {"call": {"refund": refund, "look": "any"}}, "steps": {"daily": daily}, **more}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(tmp_path, clock):
    with open_ledger(tmp_path / "ledger", clock) as opened:
        yield opened


@pytest.fixture
def replay(tmp_path):
    def replay(plan, *options, source=("--ledger", tmp_path / "ledger"), as_json=True, status=0):
        (path := tmp_path / "new.yaml").write_text(plan if isinstance(plan, str) else json.dumps(plan, indent=1))
        return planchain("replay", path, *source, *options, *["--json"] * as_json, status=status)

    return replay


def changed(result):
    return {call["id"]: group["now"] for group in result["changes"] for call in group["calls"]}


def refund(run, amount, customer="kim"):
    return run.authorize("refund", {"customer": customer, "amount": amount})


def play(ledger, clock, plan, seed):
    """The same tickets, whatever the plan says of them."""
    pick, decisions = random.Random(seed), []
    for _ in range(8):
        run = ledger.start(plan)
        run.hear("Please refund kim")
        if pick.random() < 0.4:
            run.task({"goal": "Refund", "allow": {"call": ["refund"]}})
        agents = [run, run.delegate("helper", {"budget": {"calls": 2}})]
        for _ in range(6):
            clock.now += pick.choice([1, 9000])
            agent, amount, customer = pick.choice(agents), pick.randrange(100), pick.choice(["kim", "lee"])
            decision = agent.authorize("look") if pick.random() < 0.3 else refund(agent, amount, customer)
            decisions.append(decision)
            if decision:
                agent.finish(decision)
    return decisions


TASK = {"task": {"covers": {"call": ["look"]}, "otherwise": "deny"}}
ORDERED = {"looked": {"call": ["look"]}, "pays": {"call": ["refund"], "after": "looked", "max_calls": 2}}
CANDIDATES = {
    "same": support(),
    "lower cap": support(limit=120),
    "higher cap": support(limit=900),
    "smaller refunds": support(most=40),
    "order": support(steps=ORDERED),
    "task": support(**TASK),
    "origin": support(deny={"call": {"refund": {"customer": {"not": {"from": "user"}}}}}),
    "expiry": support(expires="3h"),
    "budget": support(budget={"calls": 3}),
}


@pytest.mark.parametrize("name", CANDIDATES)
def test_it_foresees_what_a_ledger_under_the_candidate_decides(ledger, clock, replay, tmp_path, name):
    never = {"task": {"covers": {"call": ["nothing"]}}}
    logged = play(ledger, clock, support(**never), seed=1)
    with open_ledger(tmp_path / "other", other_clock := Clock()) as other:
        really = play(other, other_clock, never | CANDIDATES[name], seed=1)
    expected = {old.id: new.verdict for old, new in zip(logged, really, strict=True) if old.verdict != new.verdict}
    result = replay(never | CANDIDATES[name], "--each", 100)
    assert (changed(result), result["judged"], result["unjudged"]) == (expected, len(logged), [])
    assert bool(expected) == (name != "same")


def test_it_quotes_the_rule_and_counts_earlier_runs_charges(ledger, clock, replay, tmp_path):
    refund(ledger.start(support()), 90)
    clock.now += 7200
    late = refund(ledger.start(support(), id="late"), 90)
    ledger.export(export := tmp_path / "log.export")
    plan = "goal: Support\nallow: {call: [refund]}\nsteps:\n  daily: {call: [refund], max_total: {amount: 100}, "
    plan += "window: 1d, shared: daily}\n"
    for options in (("--since", f"@{clock.now - 60:.0f}"), ("--run", "late")):
        result = replay(plan, *options, source=("--export", export))
        assert (changed(result), result["judged"], result["runs"]) == ({late.id: "deny"}, 1, 1)
    assert "allow → deny  1 call: new.yaml:4 `daily: {call: [refund]" in replay(plan, as_json=False)


def test_a_call_before_the_period_is_judged_by_the_window_before_it(ledger, clock, replay):
    for hours, verdict in ((0, "allow"), (20, "deny"), (10, "allow")):
        clock.now += hours * 3600
        assert refund(ledger.start(support(limit=100)), 90).verdict == verdict
    result = replay(support(limit=100), "--since", f"@{clock.now - 60:.0f}")
    assert (changed(result), result["judged"]) == ({}, 1)


def test_other_plans_runs_still_charge_the_counts_that_they_share(ledger, replay, tmp_path):
    (tmp_path / "chat.yaml").write_text(json.dumps(support(limit=100, goal="Chat")))
    chat = ledger.start(tmp_path / "chat.yaml")
    chat.finish(refund(chat, 50), ok=False, undone=True)
    assert refund(chat, 90)
    run = ledger.start(support(limit=100))
    refused, allowed = refund(run, 20), refund(run, 10)
    assert not refused and allowed
    assert (changed(same := replay(support(limit=100))), same["runs"], same["other_runs"]) == ({}, 1, 1)
    assert changed(replay(support(limit=95))) == {allowed.id: "deny"}


def test_shared_counts_are_not_guessed_from_an_export_that_cannot_give_them(ledger, clock, replay, tmp_path):
    plan, source = support(limit=100), ("--export", export := tmp_path / "log.export")
    assert refund(ledger.start(plan), 90)
    planchain("keys", "rotate", "owner", "--ledger", tmp_path / "ledger")
    with open_ledger(tmp_path / "ledger", clock) as rotated:
        assert not refund(rotated.start(plan, id="late"), 90)
    ledger.export(export, run="late")
    assert "of one run" in replay(plan, source=source, status=2)["error"]
    ledger.export(export, after=2)
    assert "without --after" in replay(plan, source=source, status=2)["error"]
    ledger.export(export)
    assert "--trust" in replay(plan, source=source, status=2)["error"]
    (trust := tmp_path / "trust").write_text(ledger.trust())
    assert changed(replay(plan, "--trust", trust, source=source)) == {}


def test_answers_are_kept_dropped_or_assumed(ledger, replay):
    asking = support(limit=150, ask={"call": {"refund": {"amount": {"min": 50}}}})
    run = ledger.start(asking)
    first = refund(run, 80)
    ledger.approve(first.id)
    run.finish(refund(run, 80), ok=False, undone=True)
    small, last = refund(run, 45), refund(run, 40)
    assert changed(replay(asking)) == {}
    # Unasked, the call runs once, and has its charge back as it did.
    assert changed(replay(support(limit=90))) == {first.id: "allow"}
    # A call that ran is taken to be approved, so it still counts.
    stricter = support(limit=80, ask={"call": {"refund": {"amount": {"min": 45}}}})
    assert changed(replay(stricter)) == {small.id: "ask", last.id: "deny"}


def test_an_erased_call_is_not_judged_but_still_counts(ledger, replay):
    refund(gone := ledger.start(support()), 90)
    gone.close()
    ledger.erase(gone.id)
    later = refund(ledger.start(support()), 90)
    result = replay(support(limit=100))
    assert changed(result) == {later.id: "deny"}
    assert [(item["count"], "erased" in item["why"]) for item in result["unjudged"]] == [(1, True)]


def test_sources_hold_unless_they_differ(ledger, replay):
    def plan(path, customer):
        return {
            "goal": "Pay",
            "sources": {"known": {"look": path}},
            "allow": {"call": {"look": "any", "refund": REFUND | {"customer": customer}}},
        }

    run = ledger.start(plan("$.name", "any"))
    run.finish(run.authorize("look"), result={"name": "kim"})
    refund(run, 1, "kim")
    stranger = refund(run, 1, "mallory")
    assert changed(replay(plan("$.name", {"from": "known"}))) == {stranger.id: "deny"}
    (unjudged,) = replay(plan("$.other", {"from": "known"}))["unjudged"]
    assert (unjudged["count"], "source `known`" in unjudged["why"]) == (2, True)


def test_effects_are_judged_as_logged_unless_a_contract_needs_new_facts(ledger, replay, tmp_path):
    (workspace := tmp_path / "work").mkdir()
    tools = {"bash": {"shell": "command"}}
    allow = {"shell": ["cat"], "read": "**"}
    run = ledger.start({"goal": "Code", "tools": tools, "allow": allow | {"call": ["view"]}}, workspace=workspace)
    secret = run.authorize("bash", {"command": "cat .env"})
    assert secret and run.authorize("view", {"path": "notes"})
    result = replay({"goal": "Code", "tools": {"view": {"read": "path"}}, "allow": allow, "deny": {"read": "**/.env"}})
    assert changed(result) == {secret.id: "deny"}
    assert "paths of `view`" in result["unjudged"][0]["why"]


def test_runs_of_other_plans_are_left_out_and_counted(ledger, replay):
    refund(ledger.start(support()), 1)
    other = ledger.start({"goal": "Mail", "allow": {"call": ["mail"]}}).authorize("mail")
    assert (replay(support())["other_runs"], changed(replay(support()))) == (1, {})
    assert changed(replay(support(), "--plan", "*")) == {other.id: "deny"}
    assert "no run's plan" in replay(support(), "--plan", "old.yaml", status=2)["error"]


def test_an_observed_run_shows_what_enforcing_would_stop(tmp_path, replay):
    with ThreadServer(tmp_path / "server") as server, Ledger(server.url) as ledger:
        large = refund(ledger.start(plan := support(mode="observe")), 500)
        assert changed(replay(plan, source=("--ledger", server.url))) == {large.id: "deny"}


def test_a_delegate_that_could_not_have_begun_makes_no_call(ledger, replay):
    call = refund(ledger.start(support()).delegate("helper"), 1)
    assert changed(replay(support(delegate=0))) == {call.id: "deny"}


def test_each_run_keeps_its_parameters(ledger, replay):
    def plan(amount, **params):
        refund = {"customer": {"param": "customer"}, "amount": amount}
        return {"goal": "Support", "params": {"customer": "text", **params}, "allow": {"call": {"refund": refund}}}

    calls = []
    for customer, total in (("kim-1041", 50), ("lee-2052", 500), ("max-3063", 50)):
        run = ledger.start(plan("any", total="number"), params={"customer": customer, "total": total}, subject=customer)
        calls.append(refund(run.delegate("helper"), 80, customer))
    run.close()
    ledger.erase(subject="max-3063")
    result = replay(plan({"max": {"param": "total"}}, total="number"))
    assert (changed(result), result["judged"], result["unjudged"][0]["count"]) == ({calls[0].id: "deny"}, 2, 1)
    (unjudged,) = replay(plan({"max": {"param": "cap"}}, cap="number"))["unjudged"]
    assert (unjudged["count"], "no parameter `cap`" in unjudged["why"]) == (3, True)
