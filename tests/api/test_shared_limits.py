"""Limits for each value, over a sliding window and over many runs."""

import random
from decimal import Decimal

import pytest

from planchain import PlanchainError, PlanError, Refused
from planchain._keys.folder import LocalKey
from planchain_verifier import Trust, check_receipt
from support.ledgers import audited, exported, open_ledger

HOUR = 3600


def refunds(**step):
    return {"allow": {"call": ["refund"]}, "steps": {"cap": {"call": ["refund"], **step}}}


DAILY = refunds(max_total={"amount": 300}, per="customer", window="24h", shared="by-customer")


def refund(run, amount=1, customer="ann", **more):
    return run.authorize("refund", {"customer": customer, "amount": amount, **more})


@pytest.mark.parametrize("seed", range(4))
def test_counts_agree_with_a_list_of_every_charge(start, clock, seed):
    """Runs with different windows and numbers share one name. Some calls are undone, long after."""
    draw, plans = random.Random(seed), [(600, 100), (3600, 250), (90, 40), (None, 1500)]
    runs = [
        start(
            **refunds(
                max_total={"amount": most}, per="customer", shared="pot", **{"window": f"{window}s"} if window else {}
            )
        )
        for window, most in plans
    ]
    charges, open_calls, codes = [], [], set()
    for _ in range(350):
        clock.now += draw.choice([0, 1, 7, 31, 61, 200, 900 * (draw.random() < 0.2)])
        if open_calls and draw.random() < 0.15:
            run, decision, charge = open_calls.pop(draw.randrange(len(open_calls)))
            run.finish(decision, ok=False, undone=True)
            charges.remove(charge)
            continue
        (window, most), run = draw.choice(list(zip(plans, runs, strict=True)))
        customer, amount = draw.choice("ab"), Decimal(draw.randrange(1, 200)) / 4

        def held(slack, window=window, customer=customer):
            recent = (it for it in charges if window is None or it[0] >= clock.now - window - slack)
            return sum(size for _, whose, size in recent if whose == customer)

        decision = refund(run, amount, customer)
        codes.add(decision.code)
        if decision:
            assert held(0) + amount <= most
            charges.append(charge := (clock.now, customer, amount))
            open_calls.append((run, decision, charge))
        else:
            assert held(60) + amount > most
    assert codes == {"ok", "over_limit"}


def test_a_refusal_says_what_is_left_and_when_there_is_room(start, clock):
    first, second = start(**DAILY), start(**DAILY)
    assert refund(first, 50)
    clock.now += 2 * HOUR
    assert refund(first, 200)
    clock.now += HOUR
    message = refund(second, 150).message
    assert "of 300 for each `customer` in any 24 h over all runs, and 50 is left" in message
    assert "room for this call in 23 h 1 min" in message
    assert "room for this call in 21 h 1 min" in refund(second, 100).message
    assert "room" not in refund(second, 301).message
    clock.now += 23 * HOUR
    assert not refund(second, 150)
    clock.now += 0.002
    assert refund(second, 300)


def test_the_brief_and_a_question_show_the_count_of_the_one_customer_that_the_plan_allows(start, ledger, clock):
    assert refund(start(**DAILY), 280, " ANN")
    assert "at most 300 amount for each `customer`" in start(**DAILY).brief()
    step = DAILY["steps"]["cap"] | {"otherwise": "ask"}
    run = start(allow={"call": {"refund": {"customer": "Ann", "amount": "any"}}}, steps={"cap": step})
    clock.now += HOUR
    assert "20 is left for Ann, and more comes free in 23 h 1 min" in run.brief()
    assert refund(run, 30, "Ann").code == "needs_approval"
    (question,) = ledger.pending()
    assert "20 is left; there will be room" in question.rule and "20 is left for Ann" in question.spent[0]
    ledger.approve(question.id)
    assert refund(run, 30, "Ann")
    assert "0 is left for Ann" in run.brief()


@pytest.mark.parametrize(
    ("first", "again"), [("Ann", " aNN\u00a0"), (7, "7.0"), ("É", "e\u0301"), ({"id": "A"}, {"id": "a"})]
)
def test_other_spellings_of_a_value_have_the_same_count(start, first, again):
    assert refund(start(**DAILY), 300, first)
    assert refund(start(**DAILY), 1, again).code == "over_limit"


@pytest.mark.parametrize("customer", [None, "", "  ", [], ["a", "A"], [["a"]], b"a"])
def test_a_value_that_names_no_one_count_is_unreadable_even_where_the_step_asks(start, customer):
    run = start(**refunds(max_calls=5, per="customer", otherwise="ask"))
    assert refund(run, 1, customer).code == "unreadable"


def test_a_list_is_charged_to_each_of_its_values(start):
    run = start(**refunds(max_calls=1, per="customer"))
    assert refund(run, 1, ["a", "b"])
    assert [refund(run, 1, it).code for it in ("b", ["c", "a"], "c")] == ["over_limit", "over_limit", "ok"]


def test_without_shared_each_run_counts_alone(start, clock):
    plan = refunds(max_calls=1, per="customer", window="10s")
    first, second = start(**plan), start(**plan)
    assert refund(first) and refund(second) and not refund(first.delegate("helper"))
    clock.now += 11
    assert refund(first)


def test_two_steps_that_share_a_count_charge_it_once(start, clock):
    hourly = {"call": ["refund"], "max_calls": 2, "window": "1h", "shared": "pot"}
    run = start(allow={"call": ["refund"]}, steps={"hour": hourly, "day": hourly | {"max_calls": 3, "window": "1d"}})
    assert [bool(refund(run)) for _ in range(3)] == [True, True, False]
    clock.now += 2 * HOUR
    assert [bool(refund(run)) for _ in range(2)] == [True, False]


def test_one_line_adds_to_a_count_for_each_step_that_shares_it(start):
    steps = {name: {"shell": [name], "max_calls": 3, "shared": "pot"} for name in ("deploy", "release")}
    run = start(tools={"bash": {"shell": "command"}}, allow={"shell": list(steps)}, steps=steps)
    lines = ("deploy && release", "deploy && release", "release", "deploy")
    assert [bool(run.authorize("bash", {"command": line})) for line in lines] == [True, False, True, False]


def test_once_per_holds_over_runs_and_within_a_window(start, clock):
    plan = refunds(once_per="order", shared="orders", window="1h")
    first, second = start(**plan), start(**plan)
    first.finish(refund(first, order=1), ok=False, undone=True)
    assert refund(second, order="1")
    assert "room for this call in 1 h 1 min" in refund(first, order=1).message
    clock.now += HOUR + 1
    assert refund(first, order=1)


def test_another_owners_runs_have_their_own_count(tmp_path, ledger, start, workspace, clock):
    assert refund(start(**DAILY), 300)
    with open_ledger(tmp_path / "ledger", clock, owner=LocalKey()) as theirs:
        assert refund(theirs.start({"goal": "Theirs", **DAILY}, workspace=workspace), 300)


def test_a_clock_that_is_behind_shortens_no_charge(start, clock):
    plan = refunds(max_calls=2, window="1h", shared="pot")
    behind = start(**plan)
    clock.now += 600
    assert refund(start(**plan))
    clock.now -= 300
    assert refund(behind)
    clock.now += HOUR + 200
    assert not refund(behind)


def test_only_a_failed_call_is_undone_and_only_once(start):
    run = start(**refunds(max_calls=1, shared="pot"), budget={"calls": 3})
    decision = refund(run)
    with pytest.raises(PlanchainError, match="only a call that failed"):
        run.finish(decision, undone=True)
    run.finish(decision, ok=False, undone=True)
    second = refund(run)
    with pytest.raises(Refused, match="already reported"):
        run.finish(decision, ok=False, undone=True)
    assert not refund(run)
    run.finish(second, ok=False, undone=True)
    run.finish(refund(run), ok=False, undone=True)
    assert "budget of 3 calls" in refund(run).message


def test_an_undone_call_resets_and_closes_nothing(start):
    steps = {
        "edit": {"call": ["edit"]},
        "test": {"call": ["test"], "reset_by": "edit"},
        "ship": {"call": ["ship"], "after": "test", "until": "edit"},
    }
    run = start(allow={"call": ["edit", "test", "ship"]}, steps=steps)
    run.finish(run.authorize("test"))
    edit = run.authorize("edit")
    assert not run.check("ship")
    run.finish(edit, ok=False, undone=True)
    assert run.check("ship")


def test_a_grant_raises_the_number_for_its_own_run_alone(start, ledger):
    first, second = start(**DAILY), start(**DAILY)
    ledger.approve(first.request({"steps": {"cap": {"max_total": {"amount": 400}}}}).id)
    assert refund(first, 350)
    assert not refund(second, 1)


def test_counts_outlast_erasure(start, ledger):
    first = start(**DAILY)
    assert refund(first, 300)
    first.close()
    ledger.erase(first.id)
    assert refund(start(**DAILY)).code == "over_limit"


@pytest.mark.parametrize("otherwise", ["deny", "ask"])
def test_one_runs_audit_takes_shared_counts_on_the_ledgers_word(start, ledger, tmp_path, clock, otherwise):
    plan = refunds(max_total={"amount": 300}, shared="pot", otherwise=otherwise)
    assert refund(start(**plan), 250)
    run = start(**plan)
    allowed = refund(run, 10)
    stopped = refund(run, 100)
    assert not stopped
    if otherwise == "ask":
        ledger.approve(stopped.id)
        assert refund(run, 100)
    assert "shared counts are the ledger's word" in exported(ledger, tmp_path, run.id).unchecked["shared"]
    assert "shared" not in audited(ledger).unchecked
    call = ("refund", {"customer": "ann", "amount": 10})
    assert check_receipt(run.receipt(allowed), call, Trust.parse(ledger.trust()), clock.now) == allowed.id


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        ({"per": "customer"}, "`per` has no limit"),
        ({"once_per": "order", "per": "customer"}, "`per` has no limit"),
        ({"window": "1h"}, "`window` has no limit"),
        ({"max_calls": 1, "window": 24}, "has no unit"),
        ({"max_calls": 1, "window": "0s"}, "above zero"),
        ({"max_calls": 1, "window": "daily"}, "a duration"),
        ({"max_calls": 1, "shared": True}, "a name for the count"),
        ({"max_calls": 1, "shared": "a/b"}, "cannot be a name"),
        ({"max_calls": 1, "per": None}, "has no value"),
    ],
)
def test_a_count_that_cannot_work_is_a_mistake(start, step, cause):
    with pytest.raises(PlanError, match=cause):
        start(**refunds(**step))


def test_a_slip_in_the_argument_is_a_mistake(start):
    with pytest.raises(PlanError, match="custmer"):
        start(**refunds(max_calls=1, per="custmer") | {"allow": {"call": {"refund": {"customer": "any"}}}})


def test_only_a_root_plan_shares(start):
    with pytest.raises(PlanError, match="only a root plan"):
        start(**DAILY).delegate("helper", refunds(max_calls=1, shared="other"))


def test_a_call_is_too_old_to_give_back_once_its_count_has_moved_on(monkeypatch, start, clock):
    monkeypatch.setattr("planchain_verifier.rules._tallies.MAX_UNDO_MINUTES", 1)
    run, decisions = start(**refunds(max_calls=3, shared="pot")), []
    for _ in range(3):
        decisions.append(refund(run))
        clock.now += 60
    run.finish(decisions[0], ok=False, undone=True)
    assert not run.check("refund")
    run.finish(decisions[1], ok=False, undone=True)
    assert run.check("refund")


def test_a_count_that_one_handle_remembers_gives_way_to_anothers_charge(start, ledger, clock):
    first, second = start(**DAILY), start(**DAILY)
    with open_ledger(ledger._folder, clock) as other:
        assert refund(first, 100) and refund(second, 100) and first.check("refund", {"customer": "ann", "amount": 100})
        assert refund(other.resume(second.id), 1)
    assert first.check("refund", {"customer": "ann", "amount": 100}).code == refund(first, 100).code == "over_limit"
    assert refund(second, 99) and not refund(first, 1)
