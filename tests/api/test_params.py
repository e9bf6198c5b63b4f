"""Parameters are plain values that a run's records only refer to."""

import json
from decimal import Decimal
from importlib.resources import files

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from planchain import PlanError, Refused
from planchain._plans import load_root, render
from planchain._plans.masks import Masks
from planchain._writer.drafts import send
from planchain._writer.stores import Query
from planchain_schemas.records import Plan, Refinement
from planchain_schemas.scope import CallRule, Constraint, PathRule, Scope
from planchain_verifier import Invalid, Trust, check_chain, check_receipt
from planchain_verifier.rules import bind
from support.commands import run as command
from support.ledgers import audited

PLAN = {
    "goal": "Settle one ticket",
    "params": {"customer": "text", "total": "number"},
    "allow": {
        "call": {
            "refund": {"customer": {"param": "customer"}, "amount": {"min": 0, "max": {"param": "total"}}},
            "search": "any",
            "mail": "any",
        }
    },
    "deny": {"call": {"mail": {"to": {"not": {"param": "customer"}}}}},
    "steps": {"whole": {"call": ["refund"], "max_total": {"amount": {"param": "total"}}}},
}
PARAMS = {"customer": "c-1041", "total": 180}


@pytest.fixture
def run(ledger, workspace):
    return ledger.start(PLAN, params=PARAMS, workspace=workspace)


def refund(run, amount=5, customer="c-1041"):
    return run.authorize("refund", {"customer": customer, "amount": amount})


def records(ledger):
    return b"".join(row.envelope + row.stamp for row in ledger._backend.rows(Query()))


def test_each_run_is_held_to_its_own_values(ledger, run):
    other = ledger.start(PLAN, params={"customer": "c-2", "total": Decimal("7.50")})
    assert [refund(run, *call).code for call in ((5, "c-2"), (181,), (100,), (100,))] == [
        "out_of_scope", "out_of_scope", "ok", "over_limit",
    ]  # fmt: skip
    assert refund(other, 7.5, "c-2") and not refund(other, 1)
    assert '"c-1041"' in run.brief() and "100 of 180" in run.brief()


@pytest.mark.parametrize("value", ["any", "*", "inherit", "{a,b}", "⟨total⟩", ""])
def test_a_value_is_never_a_pattern_or_a_keyword(ledger, value):
    child = ledger.start(PLAN, params={"customer": value, "total": 9}).delegate("clerk")
    assert refund(child, customer=value) and not any(refund(child, customer=other) for other in ("a", "9", None))


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        (None, "`customer` is missing"),
        (PARAMS | {"vip": True}, "no parameter `vip`"),
        (PARAMS | {"@subject": "x"}, "no parameter `@subject`"),
        (PARAMS | {"total": "180"}, "must be a number"),
        (PARAMS | {"total": True}, "must be a number"),
        (PARAMS | {"total": -1}, "zero or more"),
        (PARAMS | {"total": float("nan")}, "NaN"),
        (PARAMS | {"customer": ["a", "b"]}, "must be text"),
        (PARAMS | {"customer": None}, "must be text"),
        (PARAMS | {"customer": "x" * 5000}, "longer than"),
    ],
)
def test_a_wrong_value_starts_nothing(ledger, params, cause):
    with pytest.raises(PlanError, match=cause):
        ledger.start(PLAN, params=params)
    assert not records(ledger)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"deny": {"call": {"mail": {"to": {"param": "custmer"}}}}}, "did you mean `customer`"),
        ({"deny": {"call": {"mail": {"to": {"glob": {"param": "customer"}}}}}}, "never a pattern"),
        ({"deny": {"call": {"mail": {"to": {"param": None}}}}}, "no value"),
        ({"budget": {"calls": {"param": "customer"}}}, "declared as text"),
        ({"params": {"customer": "list"}}, "use one of"),
        ({"params": {"@subject": "text"}}, "cannot name"),
    ],
)
def test_a_wrong_reference_is_refused_when_the_plan_is_read(change, cause):
    with pytest.raises(PlanError, match=cause):
        load_root(PLAN | change, 0)


def test_a_parameter_stands_wherever_a_value_a_bound_or_a_limit_does(ledger):
    def param(name):
        return {"param": name}

    book = {
        "who": {"each": ["desk", param("guest")]},
        "on": {"min": param("day")},
        "url": {"host": param("site")},
        "extras": {"fields": {"paid": {"equals": param("paid")}}},
    }
    plan = {
        "goal": "Book",
        "params": {"guest": "text", "day": "text", "site": "text", "paid": "boolean", "most": "number"},
        "allow": {"call": {"book": book, "look": "any"}},
        "steps": {"once": {"call": "book", "max_calls": param("most")}},
        "budget": {"denials": param("most")},
    }
    jsonschema.validate(plan, json.loads(files("planchain_schemas").joinpath("plan.schema.json").read_text()))
    scope = load_root(plan, 0).scope
    assert load_root(render(scope) | {"params": plan["params"]}, 0).scope == scope
    params = {"guest": "ann", "day": "2030-01-02", "site": "inn.example", "paid": True, "most": 1}
    run = ledger.start(plan, params=params)
    call = {"who": ["ann", "desk"], "on": "2030-01-02", "url": "https://inn.example/a", "extras": {"paid": True}}
    for wrong in ({"who": ["bo"]}, {"on": "2030-01-01"}, {"url": "https://x.example"}, {"extras": {"paid": 1}}):
        assert run.check("book", call | wrong).code == "out_of_scope"
    assert run.authorize("book", call) and not run.authorize("book", call) and not run.check("look")
    for wrong in ({"day": "soon"}, {"site": "Inn.example"}, {"most": 1.5}):
        with pytest.raises(PlanError, match="with these parameters"):
            ledger.start(plan, params=params | wrong)


def test_children_tasks_and_grants_refer_to_a_parameter_and_only_narrow(ledger, run):
    child = run.delegate("clerk", {"allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}}}})
    assert refund(child, 50) and not refund(child, 51) and not refund(child, 5, "c-2")
    for wider in ({"customer": "c-2"}, {"customer": {"glob": "c-*"}}, {"amount": {"min": 0, "max": 181}}):
        with pytest.raises(Refused, match="would allow"):
            run.refine({"allow": {"call": {"refund": wider}}})
    with pytest.raises(Refused, match="from 180 to 200"):
        run.refine({"steps": {"whole": {"max_total": {"amount": 200}}}})
    run.refine({"allow": {"call": {"refund": {"customer": "c-1041"}}}, "budget": {"calls": {"param": "total"}}})
    ledger.approve(run.request({"allow": {"call": {"credit": {"to": {"param": "customer"}}}}}).id)
    ledger.grant(run.authorize("ship", {"to": "c-1041"}).id)
    run.task({"goal": "Credit", "allow": {"call": {"credit": {"to": {"param": "customer"}}, "ship": "any"}}})
    assert run.authorize("credit", {"to": "c-1041"}) and not run.authorize("credit", {"to": "c-2"})
    assert run.authorize("ship", {"to": "c-1041"}) and "of 180 calls" in run.brief()
    assert b"c-1041" not in records(ledger)


def test_after_erasure_nothing_that_depends_on_them_is_allowed(ledger, run):
    child = run.delegate("clerk", {"allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}}}})
    assert refund(child) and run.authorize("mail", {"to": "c-1041"})
    ledger.erase(run.id)
    assert not refund(run) and not refund(child) and "have been erased" in refund(run, 0).message
    assert run.authorize("mail", {"to": "c-1041"}).code == "denied" and run.authorize("search", {})
    with pytest.raises(Refused, match="its plan is final"):
        run.refine({"goal": "Refund c-1041"})
    assert {"erased", "params"} <= audited(ledger).unchecked.keys()


def test_calls_that_outlast_their_parameters_are_the_ledgers_word(ledger, run, clock):
    clock.now += 100
    assert refund(run) and "180" in refund(run, 200).message
    ledger.erase(older_than=50)
    assert "keyless" in audited(ledger).unchecked
    assert not any(row.message for row in ledger._backend.rows(Query()))


def test_the_ledger_checks_values_and_references_that_no_library_did(ledger, run):
    root = run._lineage().root
    fields = {name: getattr(root, name) for name in ("scope", "holder", "log", "rules", "workspace", "params")}
    for params in ({"customer": "c-1"}, {"customer": 1, "total": 1}, None):
        with pytest.raises(Refused, match="parameter"):
            send(ledger._backend, Plan, ledger._owner(), params and {"params": params}, agent="raw", **fields)
    rule = CallRule(kind="call", tool="search", args={"q": Constraint(params={"equals": "nobody"})})
    with pytest.raises(Refused, match="no parameter `nobody`"):
        scope = Scope(goal="", allow=(rule,), delegate=0)
        send(ledger._backend, Refinement, run._signer(), agent=run.id, parent=run._lineage().agent.head, scope=scope)


def test_a_receipt_carries_the_values_and_a_bare_chain_allows_nothing_by_them(ledger, run, clock):
    child = run.delegate("clerk", {"allow": {"call": {"refund": {"amount": {"min": 0, "max": 50}}, "search": "any"}}})
    call, trust = ("refund", {"customer": "c-1041", "amount": 5}), Trust.parse(ledger.trust())
    receipt = child.receipt(decision := child.authorize(*call))
    assert check_receipt(receipt, call, trust, clock()) == decision.id
    with pytest.raises(Invalid, match="commits to"):
        check_receipt(receipt.replace(b"etotal\x18\xb4", b"etotal\x18\xb5"), call, trust, clock())
    chain = [row.envelope for row in ledger._backend.rows(Query(kinds=("plan", "delegation")))]
    assert not (answer := check_chain(chain, call, trust, clock())) and "params" in answer.unknown
    assert check_chain(chain, ("search", {}), trust, clock())


def test_a_receipt_has_no_values_if_its_call_depends_on_none(ledger, run, clock):
    child, trust = run.delegate("clerk"), Trust.parse(ledger.trust())
    for call, has_values in ((("search", {}), False), (("mail", {"to": "c-1041"}), True)):
        receipt = child.receipt(decision := child.authorize(*call))
        assert check_receipt(receipt, call, trust, clock()) == decision.id
        assert (b"etotal\x18\xb4" in receipt) == has_values


@pytest.mark.parametrize(
    ("value", "spelling"),
    [
        ("Jürgen Straße", "JÜRGEN STRASSE"),
        ("Jos\u00e9", "Jose\u0301"),
        ("José Núñez", "jose.nunez"),
        ("José Núñez", "Jos%C3%A9+N%C3%BA%C3%B1ez"),
        ("İpek Y\u0131lmaz", "İPEK YILMAZ"),
        ("zoe@home.example", "zoe%40home.example"),
        ("Zoe Quinn", "zoe_quinn"),
        ("Zoe Quinn", "Zoe\r\nQuinn"),
        ("c-1041", "C1041"),
        ("+1 555 010 9999", "1-555-010-9999"),
    ],
)
def test_a_shown_text_is_marked_in_any_spelling(value, spelling):
    masks = Masks({"first": "zoe", "it": value})
    marked = masks.text(f"Für ⟨first⟩: {spelling}, 100% {spelling}!")
    assert marked == masks.text(marked) == "Für ⟨first⟩: ⟨it⟩, 100% ⟨it⟩!" and masks.spelled_in(spelling)


def test_a_short_name_is_found_in_a_script_without_spaces_but_not_inside_a_word():
    assert Masks({"a": "王伟", "b": "ann", "c": "\\\\\\"}).text("帮助王伟退款 planned") == "帮助⟨a⟩退款 planned"


TEXTS = st.text("ab1*/.-⟨⟩", max_size=7)


@settings(max_examples=300)
@given(TEXTS, TEXTS, st.lists(st.sampled_from([0, 1, "/", "ab", "⟨a⟩"]), max_size=4))
def test_what_is_signed_binds_to_exactly_what_was_written(first, second, parts):
    params = {"a": first, "b": second}
    text = "".join((first, second)[part] if isinstance(part, int) else part for part in parts)
    rules = (PathRule(kind="read", glob=text), CallRule(kind="call", tool="t", args={"x": Constraint(equals=text)}))
    scope = Scope(goal="", allow=rules, deny=rules, delegate=0)
    try:
        masked = Masks(params, [Scope(goal="", delegate=0)]).terms(scope)
    except PlanError:
        return
    assert bind(masked, params) == scope
    assert not any(len(value) > 5 and value in masked.allow[0].glob.replace("⟨a⟩", "\n") for value in params.values())


def test_the_command_line_starts_checks_tests_lints_and_compares(tmp_path):
    def written(name, **change):
        (tmp_path / name).write_text(json.dumps(PLAN | change))
        return tmp_path / name

    call = {"customer": "007", "amount": 9.5}
    tests = [{"allow": "refund", "args": call}, {"deny": "refund", "args": call, "params": {"total": 9}}]
    plan, values = written("plan.json", tests=tests), ("--param", "customer=007", "--param", "total=9.50")
    command("start", plan, "--id", "one", *values, "--subject", "007")
    command("authorize", "one", "refund", json.dumps(call))
    assert "must be a number" in command("start", plan, *values[:3], "total=many", status=2)
    command("check", plan, "refund", json.dumps(call | {"amount": 10}), *values, status=1)
    assert "2 passed" in command("test", plan, *values)
    assert "--param" in command("test", plan, status=2)
    assert command("lint", plan, "--json")["remarks"] == []
    assert "limits nothing" in command("lint", written("idle.json", params=PLAN["params"] | {"vip": "boolean"}))
    command("diff", plan, written("tighter.json", budget={"calls": 5}))
    fixed = written("fixed.json", steps={"whole": {"call": "refund", "max_total": {"amount": 100}}})
    command("diff", plan, fixed, status=1)
    command("diff", fixed, plan, status=1)
    command("diff", plan, written("any.json", allow={"call": {"refund": "any"}}), status=1)
    command("diff", plan, written("open.json", deny={"call": {"mail": {"to": {"not": {"glob": "c*"}}}}}), status=1)
