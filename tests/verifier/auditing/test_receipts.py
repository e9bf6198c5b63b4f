import hashlib

import pytest

from planchain_schemas import cbor
from planchain_schemas.scope import Contract, Grant
from planchain_verifier import Invalid, check_receipt
from planchain_verifier.auditing import build_receipt
from planchain_verifier.auditing._receipts import Receipt
from planchain_verifier.log import WITNESS_KEY, verifier_key
from planchain_verifier.rules._hiding import digest
from support.forge import ALLOW, LOG_KEY, NOW, Forge, Key, entries_of, refunds, rule, scope, story, trusting
from support.invalid import invalid

ARGS = {"order": 1, "amount": 12.5}
CALL = ("refund", ARGS)


@pytest.fixture
def forge():
    return Forge()


@pytest.fixture
def agent(forge):
    return forge.start("a", scope("refund", "note", delegate=1), why="a private reason")


@pytest.fixture
def receipt(forge, agent):
    return forge.receipt(agent.act(*CALL))


def edited(receipt, **fields):
    return Receipt.from_bytes(receipt).model_copy(update=fields).to_bytes()


@pytest.mark.parametrize(
    "call",
    [
        CALL,
        ["refund", {"amount": 12.50, "order": 1.0, "note": None}],
        {"tool": "refund", "args": ARGS},
        {"name": "refund", "arguments": ARGS, "_meta": {}},
    ],
)
def test_a_receipt_gives_the_id_of_its_call(forge, agent, call):
    action = agent.act(*CALL)
    assert check_receipt(forge.receipt(action), call, forge.trust, NOW + 1.5) == action.id.hex()


def test_every_allowed_call_of_a_long_story_has_a_receipt():
    forge, *_ = story("a", "b")
    entries = [it for it in entries_of(forge.export()) if it.signed.record.kind == "action"]
    allowed = [entry for entry in entries if entry.stamp.verdict == "allow"]
    assert {entry.details.detail.call.tool for entry in allowed} == {"lookup", "refund", "email", "wire"}
    for entry in allowed:
        receipt = build_receipt(forge.entries[entry.stamp.index], forge.entries, forge.checkpoint(), forge.tree)
        call = entry.details.detail.call
        assert check_receipt(receipt, (call.tool, call.args), forge.trust, NOW) == entry.signed.id.hex()


@pytest.mark.parametrize(
    "call",
    [
        ("refund", ARGS | {"amount": 125}),
        ("refund", ARGS | {"order": True}),
        ("refund", ARGS | {"order": "1"}),
        ("refund", ARGS | {"to": "elsewhere"}),
        ("refund", ARGS | {"amount": float("nan")}),
        ("refund", {"order": 1}),
        ("note", ARGS),
        "refund",
    ],
)
def test_a_receipt_used_for_another_call(forge, receipt, call):
    with invalid("wrong_call"):
        check_receipt(receipt, call, forge.trust, NOW)


def test_arguments_under_an_unknown_key_are_not_taken_for_none(forge, agent):
    receipt = forge.receipt(agent.act("refund"))
    assert check_receipt(receipt, {"name": "refund"}, forge.trust, NOW)
    with invalid("wrong_call"):
        check_receipt(receipt, {"name": "refund", "input": ARGS}, forge.trust, NOW)


def test_hidden_arguments_are_compared_by_their_digests(forge):
    agent = forge.start("a", scope("login"), contracts={"login": Contract(secret=("password",))})
    args = {"password": "hunter2", "text": "long " * 500, "file": b"\x00"}
    receipt = forge.receipt(agent.act("login", args))
    assert b"hunter2" not in receipt
    assert b"long long" not in receipt
    assert check_receipt(receipt, ("login", args), forge.trust, NOW)
    for change in ({"password": "hunter3"}, {"password": None}, {"text": "long " * 501}, {"file": b"\x01"}):
        with invalid("wrong_call", cause=next(iter(change))):
            check_receipt(receipt, ("login", args | change), forge.trust, NOW)


def test_a_digest_does_not_stand_for_a_value_that_would_have_been_shown(forge, agent):
    # A byte string is logged as its SHA-256, and these bytes are the outer input of the HMAC that hides long text.
    key = agent.first.id.ljust(64, b"\0")
    inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in key) + cbor.encode(9999)).digest()
    disguise = bytes(byte ^ 0x5C for byte in key) + inner
    assert hashlib.sha256(disguise).digest() == digest(agent.first.id, 9999, secret=False)
    receipt = forge.receipt(agent.act("refund", {"amount": disguise}))
    with invalid("wrong_call", cause="amount"):
        check_receipt(receipt, ("refund", {"amount": 9999}), forge.trust, NOW)


def test_a_receipt_holds_only_for_a_moment(forge, receipt):
    assert check_receipt(receipt, CALL, forge.trust, NOW + 60)
    assert check_receipt(receipt, CALL, forge.trust, NOW + 300, max_age=300)
    for now in (NOW + 61, NOW - 61):
        with invalid("stale", 1, "61 seconds"):
            check_receipt(receipt, CALL, forge.trust, now)
    for now in (NOW * 1000, float("nan")):
        with pytest.raises(ValueError, match="seconds since 1970"):
            check_receipt(receipt, CALL, forge.trust, now)


@pytest.mark.parametrize("tool", ["wire", "email"])
def test_a_call_that_was_not_allowed(forge, tool):
    receipt = forge.receipt(forge.start("a", refunds()).act(tool))
    with invalid("not_allowed", 1):
        check_receipt(receipt, (tool, {}), forge.trust, NOW)


@pytest.mark.parametrize("tool", ["wire", "email"])
def test_a_dishonest_ledger_cannot_vouch_for_a_call_outside_the_plan(forge, tool):
    receipt = forge.receipt(forge.start("a", refunds()).act(tool, lie=ALLOW))
    with invalid("wrong_verdict", 1):
        check_receipt(receipt, (tool, {}), forge.trust, NOW)


def test_nor_for_one_under_a_widening_that_it_accepted(forge, agent):
    agent.refine(scope("wire"), lie=ALLOW)
    with invalid("wrong_verdict", 2, "out_of_scope"):
        check_receipt(forge.receipt(agent.act("wire", lie=ALLOW)), ("wire", {}), forge.trust, NOW)


def test_nor_for_a_grant_that_the_owner_did_not_sign(forge, agent):
    agent.reanchor(agent.act("wire"), Grant(allow=(rule("wire"),)), signer=LOG_KEY, lie=ALLOW)
    with invalid("wrong_signer", 2):
        check_receipt(forge.receipt(agent.act("wire", lie=ALLOW)), ("wire", {}), forge.trust, NOW)


def test_a_receipt_shows_only_its_own_lineage(forge, agent):
    agent.delegate("sibling", scope("note")).refine(scope())
    receipt = forge.receipt(agent.delegate("sib", scope("refund")).act(*CALL))
    assert check_receipt(receipt, CALL, forge.trust, NOW)
    assert b"sibling" not in receipt
    assert b"a private reason" not in receipt
    assert forge.states["a"].key not in receipt


def test_a_link_left_out_of_the_lineage(forge, agent):
    agent.refine(scope("refund"))
    receipt = forge.receipt(agent.act(*CALL))
    with invalid("missing_parent", 2):
        check_receipt(edited(receipt, lineage=Receipt.from_bytes(receipt).lineage[:1]), CALL, forge.trust, NOW)


def test_any_changed_byte_is_caught(forge, receipt):
    for position in range(len(receipt)):
        changed = bytearray(receipt)
        changed[position] ^= 1
        with pytest.raises(Invalid):
            check_receipt(bytes(changed), CALL, forge.trust, NOW)


def test_the_trust_file_decides_whose_receipts_count(receipt):
    witness = f"witness {verifier_key('w', Key('w').key_id, WITNESS_KEY)}"
    with invalid("too_few_witnesses"):
        check_receipt(receipt, CALL, trusting(witness), NOW)
    with invalid("distrusted_key"):  # however small the tree that the thief signs
        check_receipt(receipt, CALL, trusting(f"distrust {LOG_KEY.key_id} from 1000"), NOW)
    with invalid("untrusted_owner", 0):
        check_receipt(receipt, CALL, trusting(f"distrust {Key('owner').key_id} from 0"), NOW)


def test_only_an_action_with_its_detail_has_a_receipt(forge, agent):
    with invalid("wrong_call", 0):
        forge.receipt(agent.first)
    action = agent.act(*CALL)
    agent.erase()
    with invalid("missing_detail", 1):
        forge.receipt(action)
