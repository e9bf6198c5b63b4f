"""A budget holds only if the runtime counts it."""

from decimal import Decimal

import pytest

from planchain import PlanchainError
from planchain._runtimes.costs import Costs, Tokens
from planchain._runtimes.gate import Gate
from support.stage import PLAN

ONE = {"amount": 1}
PRICES = {"big-*": {"input": 2, "output": 10, "cached": 0.5}, "big-old*": 4, "big[1m]": 7}


@pytest.fixture
def open_gate(make_stage):
    def open_gate(budget, *costs, **options):
        stage = make_stage(PLAN | {"budget": budget})
        return stage, Gate(stage.run, "test", costs=Costs(*costs), **options)

    return open_gate


@pytest.mark.parametrize(
    ("budget", "costs", "mend"),
    [({"usd": 1}, (), "prices="), ({"tokens": 1}, (None, ()), "run.spend"), ({"usd": 1}, (PRICES, ()), "run.spend")],
)
def test_a_budget_that_nothing_counts_is_refused(open_gate, budget, costs, mend):
    _, gate = open_gate(budget, *costs)
    with pytest.raises(PlanchainError, match=f"cannot be measured.*{mend}"):
        gate.check_budget()
    assert not gate.ask("refund", ONE) and not gate.check("refund", ONE)


def test_an_application_may_report_use_itself(open_gate):
    stage, gate = open_gate({"usd": 1, "tokens": 9}, "reported", ())
    gate.check_budget()
    assert gate.ask("refund", ONE)
    stage.run.spend(usd=1)
    assert gate.ask("refund", ONE).decision.code == "over_limit"


@pytest.mark.parametrize(
    ("model", "tokens", "usd"),
    [
        ("big-2", Tokens(1000, output=100, cached=400), "0.0022"),
        ("big-2", 1000, "0.01"),
        ("big-old-2", Tokens(1000, output=100), "0.004"),
        ("big[1m]", 1000, "0.007"),
    ],
)
def test_tokens_are_priced_and_charged(open_gate, model, tokens, usd):
    stage, gate = open_gate({"usd": 0.002}, PRICES)
    assert gate.ask("refund", ONE)
    gate.spend(model, tokens)
    assert [(usage.tokens, usage.usd) for usage in stage.records("usage")] == [(1000, Decimal(usd))]
    assert gate.ask("refund", ONE).decision.code == "over_limit"


def test_a_model_with_no_price_stops_calls_though_another_has_one(open_gate):
    _, gate = open_gate({"usd": 1}, PRICES)
    gate.spend("small", 5)
    gate.spend("big-2", 5)
    assert "the model small has no price" in gate.ask("refund", ONE).message


@pytest.mark.parametrize(("budget", "allowed"), [({"tokens": 99}, False), ({"calls": 9}, True)])
def test_a_response_without_tokens_stops_calls_only_under_such_a_budget(open_gate, budget, allowed):
    _, gate = open_gate(budget)
    gate.spend("quiet", None)
    assert bool(gate.ask("refund", ONE)) == allowed


def test_a_sub_agents_own_budget_must_be_counted_too(open_gate):
    _, gate = open_gate({"calls": 9}, delegates={"clerk": {"budget": {"usd": 1}}})
    assert gate.ask("refund", ONE)
    assert "cannot be measured" in gate.delegate("clerk").ask("refund", ONE).message


@pytest.mark.parametrize(
    "price", [-1, "3", True, None, float("nan"), {"input": 1}, {"input": 1, "output": 2, "cache": 1}]
)
def test_a_bad_price_is_named(price):
    with pytest.raises(PlanchainError, match="the price of 'big'"):
        Costs({"big": price})
