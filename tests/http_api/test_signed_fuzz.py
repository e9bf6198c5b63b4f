"""Schemathesis cannot sign, so its records end at the signature. These are rightly signed, and wrong in other ways."""

import copy
import random
from decimal import Decimal

import pytest

from planchain import Refused
from planchain._http.wire import SignedRecord, Trial, body_digest
from planchain._writer.stores import Query
from planchain_schemas import cbor
from planchain_schemas.details import commitment
from planchain_schemas.envelope import seal, split
from support.ledgers import audited

PLAN = {
    "goal": "Deploy",
    "tools": {"bash": {"shell": "command"}, "edit": {"write": "path"}, "get": {"fetch": "url"}},
    "allow": {
        "read": ["**"],
        "write": ["src/**"],
        "shell": ["cat", "cd", "rm", "grep"],
        "fetch": ["example.com"],
        "call": {"pay": {"amount": {"min": 0, "max": 50}, "to": {"regex": "a+"}, "file": {"path": "src/*"}}},
    },
    "ask": {"shell": ["git push"]},
    "steps": {"paid": {"call": {"pay": "any"}, "max_total": {"amount": 10**6}, "once_per": "to"}},
    "budget": {"calls": 10**6},
}
ODD = [None, True, 0, -1, 2**63 - 1, 2**64 - 1, Decimal("1e399"), Decimal("-0.5"), b"", bytes(32), [], {}, [[]], [""]]
ODD += ["", "\0", "a\0b", "/", "..", "**", "{", "\\", "\n", "\U0010ffff", "shop", "shop/a", "x" * 9000, {"\0": "\0"}]


def samples(ledger, workspace):
    """One record of each kind, with its detail and its signer."""
    (workspace / "src").mkdir(parents=True)
    (workspace / "src" / "link").symlink_to("..")
    run = ledger.start(PLAN, id="shop", workspace=workspace)
    worker, ended = run.delegate("a", {"allow": "inherit", "steps": {"paid": {"write": "**"}}}), run.delegate("b")
    worker.authorize("bash", {"command": "cd src && cat * link/x > out; rm -r ."}, directory="src")
    worker.authorize("edit", {"path": "src/link/src/a"})
    worker.authorize("get", {"url": "https://example.com/a"})
    paid = worker.authorize("pay", {"amount": 5, "to": "a", "file": "src/a"}, why="Owed", context={"model": "m"})
    worker.finish(paid, result="done")
    worker.spend(tokens=5, usd=0.5)
    with pytest.raises(Refused):
        worker.refine({"allow": {"call": {"pay": {"amount": {"max": 60}}}, "write": "**"}, "budget": {"calls": 5}})
    ledger.approve(worker.authorize("bash", {"command": "git push"}, evidence=paid).id)
    ledger.approve(worker.request({"allow": {"shell": ["ls"]}, "steps": {"paid": {"max_total": {"amount": 10**7}}}}).id)
    ended.close()
    ledger.revoke("shop/b")
    holders = [(ledger._owner(), ""), *((handle._signer(), handle.id) for handle in (run, worker, ended))]
    by_key = {signer.key_id: (signer, agent) for signer, agent in holders}
    for row in ledger._backend.rows(Query()):
        parts = split(row.envelope)
        yield by_key[parts.signer], cbor.decode(parts.payload), row.detail and cbor.decode(row.detail)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def spoil(fields, dice):
    holder, key = dice.choice(list(places(fields)))
    old, odd = holder[key], copy.deepcopy(dice.choice(ODD))
    if (roll := dice.random()) < 0.15:
        del holder[key]
    elif roll < 0.25 and isinstance(holder, dict) and isinstance(odd, str):
        holder[odd] = holder.pop(key)
    elif roll < 0.75:  # of the same type, so that it gets past the schema
        holder[key] = copy.deepcopy(dice.choice([item for item in ODD if type(item) is type(old)]))
    else:
        holder[key] = odd


@pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)
def test_no_signed_record_makes_the_server_fail_or_spoils_its_log(server, ledger, tmp_path):
    records, dice, statuses = list(samples(ledger, tmp_path / "work")), random.Random(1), set()
    for _ in range(400):
        who, fields, detail = dice.choice(records)
        fields, detail = copy.deepcopy(fields) | {"nonce": dice.randbytes(16)}, copy.deepcopy(detail)
        if fields["kind"] in ("plan", "delegation"):
            fields["agent" if fields["kind"] == "plan" else "name"] = dice.randbytes(4).hex()
        spoil(detail if detail and dice.random() < 0.8 else fields, dice)
        if data := detail and cbor.encode(detail):
            fields["detail"] = commitment(data)
        record = SignedRecord(record=seal(cbor.encode(fields), who[0]).data, detail=data or None)
        requests = {"/v1/records": record.encoded()}
        if data:
            trial = Trial(agent="shop/a", detail=data).encoded()
            requests[f"/v1/check?sha256={body_digest(trial)}"] = trial
        for target, body in requests.items():
            size = server.service.size()
            status, answer = server.ask(who, target, body)
            statuses.add(status)
            assert status == 200 or (status < 500 and server.service.size() == size), (target, fields, detail, answer)
    assert {200, 400, 403, 409} <= statuses
    assert audited(ledger).entries > 2 * len(records)
