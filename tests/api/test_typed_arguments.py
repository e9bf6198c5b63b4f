"""What is judged is what a typed tool reads, whatever its model would dump."""

import dataclasses
import datetime
import enum
import ipaddress
import re
from typing import Annotated

import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, PlainSerializer, PrivateAttr, RootModel, SecretStr

from planchain._writer.stores import Query
from planchain_schemas.limits import MAX_SECRETS
from planchain_verifier import Invalid, Trust, check_receipt


class Excluded(BaseModel):
    amount: int = Field(exclude=True)


class ExcludedIfLarge(BaseModel):
    amount: int = Field(exclude_if=lambda amount: amount > 50)


class Serialized(BaseModel):
    amount: Annotated[int, PlainSerializer(lambda _: 0)]


class Renamed(BaseModel):
    amount: int

    @pydantic.model_serializer
    def dump(self):
        return {}


class Aliased(BaseModel, serialize_by_alias=True, validate_by_name=True):
    amount: int = Field(alias="sum")


class ByAlias(BaseModel):
    total: int = Field(validation_alias=pydantic.AliasChoices("sum", "amount"))


class Extra(BaseModel, extra="allow"):
    pass


@pydantic.dataclasses.dataclass(config=ConfigDict(extra="allow"))
class ExtraData:
    pass


class Computed(BaseModel):
    cents: int

    @pydantic.computed_field
    def amount(self) -> int:
        return self.cents // 100


@dataclasses.dataclass
class Plain:
    amount: int


MAKERS = [
    *(Excluded, ExcludedIfLarge, Serialized, Renamed, Aliased, ByAlias, Extra, ExtraData, Plain),
    lambda amount: Computed(cents=100 * amount),
    lambda amount: RootModel[Excluded](Excluded(amount=amount)),
]


@pytest.mark.parametrize("make", MAKERS)
def test_a_field_is_judged_however_it_is_dumped(start, make):
    run = start(allow={"call": "pay"}, deny={"call": {"pay": {"order": {"fields": {"amount": {"min": 100}}}}}})
    assert run.authorize("pay", {"order": make(amount=5)})
    assert run.authorize("pay", {"order": make(amount=900)}).code == "denied"


def test_an_extra_cannot_stand_in_for_a_field(start):
    class Order(BaseModel, extra="allow"):
        amount: int = Field(alias="sum")

    assert start(allow={"call": "pay"}).check("pay", {"order": Order(sum=900, amount=5)}).code == "unreadable"


def test_a_private_value_is_seen_and_not_stored(ledger, start):
    class Order(BaseModel):
        amount: int
        _to: str = "shop"
        _client: object = PrivateAttr(default_factory=object)

    run, order = start(allow={"call": {"pay": {"order": {"fields": {"amount": 5}}}}}), Order(amount=5)
    assert run.authorize("pay", {"order": order})
    order._to = "stranger"
    assert run.authorize("pay", {"order": order}).code == "out_of_scope"
    assert not any(b"stranger" in row.detail for row in ledger._backend.rows(Query(kinds=("action",))))


@pytest.mark.parametrize(
    ("kind", "sent", "judged"),
    [
        (HttpUrl, "https://A.example", "https://a.example/"),
        (pydantic.PostgresDsn, "postgresql://a,b/c", "postgresql://a,b/c"),
        (datetime.timedelta, "PT1M0.5S", 60.5),
        (pydantic.IPvAnyAddress, "::0001", "::1"),
        (ipaddress.IPv4Network, "192.0.2.0/24", "192.0.2.0/24"),
        (re.Pattern, "ab", "ab"),
        (dict[int, str], {"7": "a"}, {"fields": {"7": "a"}}),
        (dict[enum.StrEnum("Size", "big"), int], {"big": 1}, {"fields": {"big": 1}}),
    ],
)
def test_ordinary_types_are_read(start, kind, sent, judged):
    run = start(allow={"call": {"use": {"given": {"fields": {"value": judged}}}}})
    assert run.authorize("use", {"given": pydantic.create_model("Given", value=kind)(value=sent)})


def test_keys_that_read_alike_are_refused(start):
    assert start(allow={"call": "use"}).check("use", {"names": {1: "a", "1": "b"}}).code == "unreadable"


def test_a_secret_is_kept_as_a_salted_digest_that_binds_approvals_and_receipts(ledger, start):
    class Login(BaseModel):
        password: SecretStr

    run, args = start(ask={"call": ["log_in"]}), {"login": Login(password="hunter2")}
    other = {"login": Login(password="hunter3")}
    ledger.approve(run.authorize("log_in", args).id)
    start(ask={"call": ["log_in"]}).authorize("log_in", other)
    assert not run.authorize("log_in", other)
    decision = run.authorize("log_in", args)
    first, second = ledger.pending()
    assert first.args != second.args
    assert not any(b"hunter" in row.detail for row in ledger._backend.rows(Query(kinds=("action",))))
    receipt, trust, now = run.receipt(decision), Trust.parse(ledger.trust()), ledger._backend.now() / 1000
    check_receipt(receipt, ("log_in", args), trust, now)
    with pytest.raises(Invalid, match="another value"):
        check_receipt(receipt, ("log_in", other), trust, now)


def test_a_secret_does_not_slip_past_a_restriction(start):
    run = start(allow={"call": "log_in"}, deny={"call": {"log_in": {"user": "root"}}})
    assert run.check("log_in", {"user": SecretStr("root")}).code == "denied"


def test_too_many_secrets_are_refused(start, monkeypatch):
    monkeypatch.setattr("hashlib.scrypt", lambda *_, **__: bytes(32))
    assert start(allow={"call": "use"}).check("use", {"keys": [SecretStr("a")] * (MAX_SECRETS + 1)}).code == "too_large"
