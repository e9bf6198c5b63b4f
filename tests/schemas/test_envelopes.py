import hashlib
import json
import os
import subprocess
from typing import get_args

import cbor2
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from planchain_schemas import Malformed, TooLarge, cbor
from planchain_schemas.envelope import seal, split
from planchain_schemas.keys import did_key, public_key
from planchain_schemas.records import Record
from planchain_verifier.log import open_record, signature_holds
from support.forge import OWNER, Forge, add_later_kinds, scope, story
from support.invalid import invalid

GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493
IDENTITY = (1).to_bytes(32, "little")

CWT_PROGRAM = """
import json, sys
from cwt import COSE, COSEKey
for envelope, key, kid in json.load(sys.stdin):
    key = COSEKey.new({1: 1, 2: kid.encode(), 3: -19, -1: 6, -2: bytes.fromhex(key)})
    try:
        print(COSE.new().decode(bytes.fromhex(envelope), key).hex())
    except Exception as error:
        print(type(error).__name__)
"""


@pytest.fixture
def envelope():
    return Forge().start("a", scope("note")).first.envelope


def test_the_vectors_of_rfc_8032(shared):
    vectors = json.loads((shared / "vectors/ed25519/rfc8032.json").read_text())
    assert len(vectors) >= 4
    for vector in vectors:
        seed, key, message, signature = (bytes.fromhex(vector[it]) for it in ("seed", "public", "message", "signature"))
        assert Ed25519PrivateKey.from_private_bytes(seed).sign(message) == signature
        assert signature_holds(public_key(did_key(key)), message, signature)
        assert not signature_holds(key, message + b"x", signature)
        assert not signature_holds(key, signature[-1:] + message, signature[:-1])


def test_a_small_order_key_signs_nothing(envelope):
    class Weak:
        key_id = did_key(IDENTITY)

        def sign(self, payload):
            return IDENTITY + bytes(32)  # satisfies the equation for every message

    with invalid("bad_signature"):
        open_record(seal(split(envelope).payload, Weak()).data)


def test_a_signature_has_no_second_form_and_is_no_part_of_the_id(envelope):
    scalar = int.from_bytes(envelope[-32:], "little") + GROUP_ORDER
    other = envelope[:-32] + scalar.to_bytes(32, "little")
    assert split(other).id == open_record(envelope).id
    with invalid("bad_signature"):
        open_record(other)


def test_did_key_agrees_with_its_specification():
    key_id = "did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp"  # of the all-zero seed
    assert did_key(Ed25519PrivateKey.from_private_bytes(bytes(32)).public_key().public_bytes_raw()) == key_id
    for key in (bytes(32), b"\xff" * 32):
        assert public_key(did_key(key)) == key
    for wrong in (key_id[:-1], key_id + "1", key_id.replace("z6Mk", "z6LS"), key_id[:-1] + "0", key_id.upper(), ""):
        with pytest.raises(Malformed):
            public_key(wrong)


@pytest.mark.parametrize("size", [0, 23, 24, 255, 256, 65_399])
def test_an_envelope_is_cose_sign1(size):
    sealed = seal(b"x" * size, OWNER)
    protected = cbor2.dumps({1: -19, 4: OWNER.key_id.encode()})
    assert sealed.data == cbor2.dumps(cbor2.CBORTag(18, [protected, {}, sealed.payload, sealed.signature]))
    assert sealed.id == hashlib.sha256(cbor2.dumps(["Signature1", protected, b"", sealed.payload])).digest()
    assert split(sealed.data) == sealed


def test_the_size_limit():
    largest = seal(b"x" * 65_399, OWNER).data
    assert len(largest) == 65_535
    with pytest.raises(TooLarge):
        seal(b"x" * 65_400, OWNER)
    with pytest.raises(TooLarge):
        split(largest + b"x")


def test_no_other_layout_is_accepted(envelope):
    protected, _, payload, signature = cbor2.loads(envelope).value
    for other in (
        envelope[1:],
        envelope + b"\x00",
        b"\xd8\x12" + envelope[1:],
        cbor2.dumps(cbor2.CBORTag(18, [protected, {5: b"unsigned"}, payload, signature])),
        cbor2.dumps(cbor2.CBORTag(18, [protected, {}, None, signature])),
        cbor2.dumps(cbor2.CBORTag(18, [cbor2.dumps({1: -8, 4: OWNER.key_id.encode()}), {}, payload, signature])),
        *(envelope[:length] for length in range(len(envelope))),
    ):
        with invalid("malformed"):
            open_record(other)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 2}, "needs a later Planchain"),
        ({"version": True}, "plan.version"),
        ({"rules": 3}, "plan.rules"),
        ({"kind": "wish"}, "kind is not known"),
        ({"kind": ["plan"]}, "kind is not known"),
        ({"admin": True}, "plan.admin"),
        ({"agent": "a/b"}, "plan.agent"),
        ({"agent": "a\n"}, "plan.agent"),
        ({"holder": "did:web:example.org"}, "not an Ed25519 key"),
        ({"approvers": {OWNER.key_id: 1}}, "plan.approvers"),
        ({"approvers": ""}, "plan.approvers"),
    ],
)
def test_a_well_signed_record_must_still_be_well_formed(envelope, change, cause):
    payload = cbor.encode(cbor.decode(split(envelope).payload) | change)
    with invalid("malformed", cause=cause):
        open_record(seal(payload, OWNER).data)


def test_an_independent_cose_library_verifies_our_records():
    python = os.environ.get("PLANCHAIN_CWT_PYTHON")
    if not python:
        pytest.skip("needs cwt in an environment of its own: source .ci/setup/cwt.sh")
    forge, agent = story("a")
    add_later_kinds(agent)
    agent.erase()
    assert {type(open_record(stored.envelope).record) for stored in forge.entries} == set(get_args(Record))
    envelopes = [split(stored.envelope) for stored in forge.entries]
    forged = split(envelopes[0].data.replace(b"refund", b"REFUND"))
    jobs = [(it.data.hex(), public_key(it.signer).hex(), it.signer) for it in (*envelopes, forged)]
    done = subprocess.run([python, "-c", CWT_PROGRAM], input=json.dumps(jobs), capture_output=True, text=True)
    assert done.stdout.split() == [*(it.payload.hex() for it in envelopes), "VerifyError"], done.stderr
