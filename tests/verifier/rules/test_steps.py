"""Steps and budgets where there are several of something: plans, earlier steps, resets, totals or values."""

import pytest

from planchain_schemas.limits import MAX_DIGITS
from planchain_schemas.scope import Budget, Step, StepRef
from support.forge import rule, scope


def step(*tools, plan=None, **fields):
    for key in fields.keys() & {"after", "reset_by", "until"}:
        fields[key] = tuple(StepRef(name=name, plan=plan) for name in fields[key].split())
    return Step(rules=tuple(map(rule, tools)), **fields)


def working(**steps):
    return scope("*", steps=steps)


def code(agent, tool, **args):
    return agent.act(tool, args).stamp.code


@pytest.fixture
def shipper(forge):
    """Shipping comes after a test, which either of two steps resets."""
    resets = {"edit": step("edit"), "pull": step("pull", "pull_and_*")}
    test, ship = step("*test", reset_by="edit pull"), step("*ship", after="test")
    return forge.start("a", working(**resets, test=test, ship=ship))


@pytest.mark.parametrize(("first", "second"), [("build", "test"), ("test", "build")])
def test_a_step_waits_for_every_step_before_it(forge, first, second):
    agent = forge.start("a", working(build=step("build"), test=step("test"), ship=step("ship", after="build test")))
    agent.finish(agent.act(first))
    assert code(agent, "ship") == "out_of_order"
    agent.finish(agent.act(second))
    assert code(agent, "ship") == "ok"


@pytest.mark.parametrize("closer", ["keys", "mail"])
def test_any_of_its_closers_closes_a_step(forge, closer):
    agent = forge.start("a", working(keys=step("keys"), mail=step("mail"), post=step("post", until="keys mail")))
    assert [code(agent, tool) for tool in ("post", closer, "post")] == ["ok", "ok", "closed"]


@pytest.mark.parametrize("reset", ["edit", "pull"])
def test_any_of_its_resets_undoes_a_step_until_it_is_done_again(shipper, reset):
    shipper.finish(shipper.act("test"))
    shipper.finish(shipper.act(reset))
    assert code(shipper, "ship") == "out_of_order"
    shipper.finish(shipper.act("test"))
    assert code(shipper, "ship") == "ok"


@pytest.mark.parametrize("reset", ["edit", "pull"])
def test_a_step_begun_while_any_reset_runs_is_not_done(shipper, reset):
    running, test = shipper.act(reset), shipper.act("test")
    shipper.finish(running)
    shipper.finish(test)
    assert code(shipper, "ship") == "out_of_order"


def test_a_call_that_resets_a_step_neither_completes_nor_follows_it(shipper):
    both = shipper.act("pull_and_test")
    assert [charge.done for charge in both.stamp.charges if charge.step == "test"] == [None]
    shipper.finish(both)
    shipper.finish(shipper.act("test"))
    assert [code(shipper, "pull_and_ship"), code(shipper, "ship")] == ["out_of_order", "ok"]


def test_a_late_outcome_of_an_earlier_call_does_not_undo_a_step(shipper):
    early = shipper.act("test")
    shipper.finish(shipper.act("edit"))
    shipper.finish(shipper.act("test"))
    shipper.finish(early)
    assert code(shipper, "ship") == "ok"


def test_a_step_is_reset_by_a_step_of_a_plan_above(forge):
    agent = forge.start("a", working(edit=step("edit")))
    agent.refine(working(test=step("test", reset_by="edit", plan=agent.first.id), ship=step("ship", after="test")))
    agent.finish(agent.act("test"))
    assert [code(agent, tool) for tool in ("ship", "edit", "ship")] == ["ok", "ok", "out_of_order"]


def test_a_step_is_closed_by_a_step_of_a_plan_above(forge):
    agent = forge.start("a", working(keys=step("keys")))
    agent.refine(working(post=step("post", until="keys", plan=agent.first.id)))
    assert [code(agent, tool) for tool in ("post", "keys", "post")] == ["ok", "ok", "closed"]


@pytest.mark.parametrize("name", ["amount", "fee"])
def test_every_total_of_a_step_is_added_up(forge, name):
    agent = forge.start("a", working(pay=step("pay", max_total={"amount": 10, "fee": 10})))
    args = {"amount": 1, "fee": 1, name: 6}
    assert [code(agent, "pay", **args), code(agent, "pay", **args)] == ["ok", "over_limit"]


@pytest.mark.parametrize("order", [[1, None], [1, [2]], [[1]]])
def test_every_value_in_a_list_under_once_per_must_be_plain(forge, order):
    agent = forge.start("a", working(pay=step("pay", once_per="order")))
    assert code(agent, "pay", order=order) == "unreadable"


def test_a_step_that_asks_does_not_hide_one_that_denies(forge):
    agent = forge.start("a", working(asks=step("pay", max_calls=0, ask=True), denies=step("pay", max_calls=0)))
    assert code(agent, "pay") == "over_limit"


def test_the_budget_and_the_denials_of_every_plan_apply(forge):
    agent = forge.start("a", scope("*", budget=Budget(calls=9), deny=(rule("wire"),)))
    agent.refine(scope("*", budget=Budget(calls=1), deny=(rule("post"),)))
    assert [code(agent, tool) for tool in ("wire", "post", "note", "note")] == ["denied", "denied", "ok", "over_limit"]


def test_a_question_is_not_a_denial(forge):
    agent = forge.start("a", scope("note", ask=(rule("email"),), budget=Budget(denials=1)))
    assert [code(agent, "email"), code(agent, "note")] == ["needs_approval", "ok"]


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        (True, "true", False),
        (False, "false", True),
        ({"a": 1, "b": [1, 2]}, {"a": 1, "b": ["1", "2"]}, {"a": 1, "b": [1, 3]}),
    ],
)
def test_another_spelling_of_a_value_has_had_its_call(forge, first, same, other):
    agent = forge.start("a", working(pay=step("pay", once_per="order")))
    assert [code(agent, "pay", order=order) for order in (first, same, other)] == ["ok", "over_limit", "ok"]


def test_the_longest_number_has_one_spelling(forge):
    agent = forge.start("a", working(pay=step("pay", once_per="order")))
    assert [code(agent, "pay", order=order) for order in (7, "7".zfill(MAX_DIGITS))] == ["ok", "over_limit"]


@pytest.mark.parametrize("again", [1, 2, 3])
def test_every_value_of_a_list_has_had_its_call(forge, again):
    agent = forge.start("a", working(refunds=step("refund", once_per="order")))
    assert [code(agent, "refund", order=order) for order in ([1, 2, 3], again)] == ["ok", "over_limit"]
