"""Receipts that are put together by hand from entries that the log really holds."""

import pytest

from planchain_schemas.details import Call
from planchain_schemas.effects import Fault, PathEffect, Reading
from planchain_schemas.records import Action
from planchain_schemas.scope import Argument, Contract, Grant, PathRule
from planchain_verifier import check_chain, check_receipt
from planchain_verifier.auditing._receipts import Proved, Receipt
from planchain_verifier.log import prove_inclusion
from planchain_verifier.rules._hiding import digest
from support.forge import ALLOW, LOG_KEY, NOW, rule, scope, trusting
from support.invalid import invalid

WIRE = Grant(allow=(rule("wire"),))


def receipt(forge, action, *lineage, **fields):
    def proved(logged):
        proof = prove_inclusion(forge.tree, index=logged.index, size=len(forge.entries))
        return Proved(envelope=logged.envelope, stamp=logged.stamp.to_bytes(), proof=tuple(proof))

    stored = forge.entries[action.index]
    fields = {"detail": stored.detail, "reading": stored.reading, "checkpoint": forge.checkpoint(), **fields}
    return Receipt(receipt=1, lineage=tuple(map(proved, lineage)), action=proved(action), **fields).to_bytes()


def check(forge, data, tool, args=None, now=NOW):
    return check_receipt(data, (tool, args), forge.trust, now)


def test_a_grant_made_after_the_call_does_not_cover_it(forge, agent):
    action = agent.act("wire", lie=ALLOW)
    grant = agent.reanchor(agent.request(WIRE), WIRE)
    with invalid("missing_parent", grant.index, "no place"):
        check(forge, receipt(forge, action, agent.first, grant), "wire")


def test_a_grant_that_the_ledger_refused_does_not_cover_it(forge, agent):
    request = agent.request(WIRE)
    agent.approve(request, False)
    grant = agent.reanchor(request, WIRE)
    with invalid("missing_parent", grant.index, "no place"):
        check(forge, receipt(forge, agent.act("wire", lie=ALLOW), agent.first, grant), "wire")


def test_a_grant_cannot_be_moved_before_the_delegation_that_it_followed(forge, agent):
    helper = agent.delegate("helper", scope("note"))
    grant = agent.reanchor(agent.request(WIRE), WIRE)
    with invalid("missing_parent", helper.first.index, "no place"):
        check(forge, receipt(forge, helper.act("note"), agent.first, grant, helper.first), "note")


def test_a_lineage_holds_nothing_but_the_plans_above(forge, agent):
    others = agent.delegate("sibling", scope("note")).first, agent.spend(tokens=1)
    for other in others:
        with invalid("missing_parent", other.index, "no place"):
            check(forge, receipt(forge, agent.act("note"), agent.first, other), "note")


def test_a_receipt_for_a_record_that_is_no_action(forge, agent):
    usage = agent.spend(tokens=1, call=Call(tool="wire", args={}))
    with invalid("wrong_call", usage.index, "not for an action"):
        check(forge, receipt(forge, usage, agent.first), "wire")


def test_the_effects_must_be_those_that_were_logged(forge):
    def reading(path):
        return Reading(salt=bytes(16), effects=(PathEffect(kind="read", path=path),)).to_bytes()

    contracts = {"cat": Contract(arguments=(Argument(name="path", role="read"),))}
    agent = forge.start("a", scope(PathRule(kind="read", glob="**")), contracts=contracts)
    action = agent.act("cat", {"path": "/etc/keys"}, reading=reading("/etc/keys"), lie=ALLOW)
    with invalid("wrong_detail", action.index):
        check(forge, receipt(forge, action, agent.first, reading=reading("/work/a")), "cat", {"path": "/etc/keys"})


def test_arguments_that_could_not_be_written_down_are_not_taken_for_none(forge):
    agent = forge.start("a", scope("note"), observe=True)
    call = Call(tool="note", args={}, fault=Fault(code="unreadable", message="NaN"))
    action = forge.write(Action, "a", agent.key, parent=agent.head, call=call)
    with invalid("wrong_call"):
        check_receipt(forge.receipt(action), ("note", None), forge.trust, NOW, accept_observed=True)


def test_a_receipt_is_stale_a_millisecond_after_its_time(forge, agent):
    with invalid("stale", 1):
        check(forge, forge.receipt(agent.act("note")), "note", now=NOW + 60.0015)


def test_a_receipt_is_bytes_up_to_a_limit(forge, agent, monkeypatch):
    data = forge.receipt(agent.act("note"))
    with invalid("malformed", cause="not list"):
        check(forge, list(data), "note")
    monkeypatch.setattr("planchain_verifier.auditing._receipts.MAX_RECEIPT_BYTES", len(data) - 1)
    with invalid("too_large"):
        check(forge, data, "note")


def test_a_chain_cannot_answer_a_plan_with_a_grant(forge, agent):
    agent.reanchor(agent.first, WIRE, lie=ALLOW)
    with invalid("missing_parent", 1):
        check_chain(agent.chain, ("wire", {}), forge.trust, NOW)


def test_a_log_key_that_is_distrusted_vouches_for_no_tree_however_small(forge, agent):
    with invalid("distrusted_key"):
        trusting(f"distrust {LOG_KEY.key_id} from 9").for_receipts().open_checkpoint(forge.checkpoint())


@pytest.mark.parametrize(("name", "value"), [("to", "a@b.example"), ("to", {"name": "a"}), ("token", None)])
def test_a_digest_stands_for_no_short_value_and_no_absent_one(forge, name, value):
    agent = forge.start("a", scope("note"), contracts={"note": Contract(secret=("token",))})
    call = Call(tool="note", args={name: digest(agent.first.id, value, secret=name == "token")})
    action = forge.write(Action, "a", agent.key, parent=agent.head, call=call)
    with invalid("wrong_call", cause="another value"):
        check(forge, forge.receipt(action), "note", {name: value})
