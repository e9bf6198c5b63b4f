"""The published CDDL, against real bytes and against the models."""

import platform
import re
import sys
from decimal import Decimal
from importlib.resources import files
from typing import get_args

import pytest

from planchain_schemas import cbor
from planchain_schemas import details as _details
from planchain_schemas import effects as _effects
from planchain_schemas import records as _records
from planchain_schemas import scope as _scope
from planchain_schemas import stamps as _stamps
from planchain_schemas.details import Call, Detail, Facts, Source
from planchain_schemas.effects import Fault, FetchEffect, PathEffect, Reading, ShellEffect, Unknown
from planchain_schemas.envelope import split
from planchain_schemas.model import Model
from planchain_schemas.scope import (
    Argument,
    Budget,
    Constraint,
    Contract,
    FetchRule,
    Grant,
    Limits,
    PathRule,
    ShellRule,
)
from planchain_verifier.auditing import _receipts
from support.forge import Forge, Key, add_later_kinds, refunds, rule, scope, story

if sys.version_info >= (3, 14) or platform.machine() == "aarch64":  # CI accepts this skip, so it must be no wider
    pytest.skip("needs pycddl, which has no wheel for Linux on Arm or Python 3.14", allow_module_level=True)

import pycddl

CDDL = files("planchain_schemas").joinpath("planchain.cddl").read_text(encoding="utf-8")
MODELS = {
    model
    for module in (_details, _effects, _records, _scope, _stamps, _receipts)
    for name, model in vars(module).items()
    if isinstance(model, type) and issubclass(model, Model) and model is not Model and not name.startswith("_")
}


def validate(name, data):
    pycddl.Schema(f"start = {name}\n{CDDL}").validate_cbor(data)


@pytest.fixture(scope="module")
def entries():
    forge, kept, erased = story("a", "b")
    add_later_kinds(kept)
    erased.erase(key=True)
    nested = {"any_of": (Constraint(equals=True), Constraint(min="2026-01-01"), Constraint(max=Decimal("0.5")))}
    rules = (
        PathRule(kind="write", glob="src/**", line=3),
        FetchRule(kind="fetch", url="https://example.org/**"),
        ShellRule(kind="shell", words=("git", "status"), exact=True),
        rule("pay", to={"each": Constraint(email="*@example.org")}, when={"fields": {"x": Constraint(**nested)}}),
    )
    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read", default="."),), secret=("token",))}
    plan = scope(*rules, otherwise="ask", expires=forge.clock + 1, budget=Budget(usd=Decimal("1.5")))
    agent = forge.start("c", plan, contracts=contracts, approvers=(Key("approver").key_id,), observe=True)
    agent.act("wire")
    agent.request(Grant(steps={"pay": Limits(max_total={"amount": 200})}, budget=Budget(usd=2)))
    forge.clock -= 100_000
    agent.act("wire")
    return forge.entries


def test_real_entries_of_every_kind(entries):
    kinds = set()
    for stored in entries:
        payload = split(stored.envelope).payload
        kinds.add(kind := cbor.decode(payload)["kind"])
        validate("entry", _stamps.entry_bytes(stored.envelope, stored.stamp))
        validate("header", stored.envelope[4:66])
        validate("record", payload)
        validate(kind, payload)
        if stored.detail:
            validate("detail", stored.detail)
    assert kinds == {model.__name__.lower() for model in get_args(_records.Record)}


def test_a_full_detail_and_reading():
    fault = Fault(code="unreadable", message="no", in_shell=True)
    args = {"a": [None, True, -1, Decimal("1e30"), Decimal("0." + "3" * 40)], "b": {"c": bytes(32)}}
    facts = Facts(directory="/w", resolved={"/w/a": ("/w/b",)}, folders={"/w": True}, beneath={"/w": ("a",)})
    evidence = (bytes(32), Source(uri="https://example.org", date="2026-01-01"))
    call = Call(tool="t", args=args, fault=fault)
    validate("detail", Detail(salt=bytes(16), call=call, facts=facts, evidence=evidence, result=bytes(32)).to_bytes())
    path = PathEffect(kind="read", path="/w", written=("/v",), beneath="/w", part=1, vouched=False)
    url = FetchEffect(kind="fetch", scheme="https", host="example.org", port=8443, path="/")
    shell = ShellEffect(kind="shell", assignments=("A=1",), words=("ls", Unknown(text="$x", splits=True)))
    reading = Reading(salt=bytes(16), effects=(path, url, shell), fault=fault, paths={"a": path}, urls={"u": url})
    validate("reading", reading.to_bytes())


def test_a_receipt():
    forge = Forge()
    validate("receipt", forge.receipt(forge.start("a", refunds()).act("lookup")))


@pytest.mark.parametrize(
    "change",
    [{"extra": 1}, {"kind": "wish"}, {"version": 2}, {"nonce": b"short"}, {"holder": 5}, {"scope": {"goal": "g"}}],
)
def test_it_refuses_what_the_models_refuse(entries, change):
    payload = cbor.encode(cbor.decode(split(entries[0].envelope).payload) | change)
    with pytest.raises(pycddl.ValidationError):
        validate("record", payload)
    with pytest.raises(ValueError, match=r"plan|record"):
        _records.parse_record(payload)


def definition(name):
    text = re.sub(r";.*", "", CDDL)
    body = re.search(rf"^{name} = (.*?)(?=^[\w-]+ = |\Z)", text, re.M | re.S)[1]
    return body.replace("common,", definition("common")) if "common," in body else body


@pytest.mark.parametrize("model", sorted(MODELS, key=str), ids=lambda model: model.__name__)
def test_it_has_each_field_of_each_model_and_no_other(model):
    name = re.sub(r"(?<!^)(?=[A-Z])", "-", model.__name__).lower()
    required = {field: not optional for optional, field in re.findall(r'(\? )?"(\w+)":', definition(name))}
    assert required == {field: info.is_required() for field, info in model.model_fields.items()}


def test_it_has_each_code():
    assert re.findall(r'"(\w+)"', definition("code")) == list(get_args(_stamps.Code))


@pytest.mark.parametrize("bad", [{"kind": "call", "glob": "a"}, {"kind": "wish"}, {"kind": "shell", "words": []}])
def test_it_looks_at_every_rule_of_a_list(bad):
    good = {"kind": "call", "tool": "t"}
    validate("grant", cbor.encode({"allow": [good, good]}))
    for rules in ([bad, good], [good, bad]):
        with pytest.raises(pycddl.ValidationError):
            validate("grant", cbor.encode({"allow": rules}))
