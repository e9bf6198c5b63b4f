"""Signatures, proofs, notes and trust files that are nearly right."""

from base64 import b64encode

import pytest

from planchain_schemas import Malformed
from planchain_schemas.keys import public_key
from planchain_verifier.log import (
    MAX_NOTE_BYTES,
    WITNESS_KEY,
    NoteKey,
    check_consistency,
    check_inclusion,
    leaf_hash,
    node_hash,
    parse_checkpoint,
    sign_checkpoint,
    signature_holds,
    verifier_key,
)
from support.forge import LOG_KEY, ORIGIN, Key, trusting
from support.invalid import invalid

NOTE = sign_checkpoint(ORIGIN, 7, bytes(32), LOG_KEY)
TEXT, LINE = NOTE.split("\n\n")
LOG = NoteKey(ORIGIN, LOG_KEY.key_id)


def encoded(data):
    return b64encode(data).decode()


def witness(name, key):
    return f"witness {verifier_key(name, Key(key).key_id, WITNESS_KEY)}"


def test_bytes_cannot_be_moved_between_a_message_and_its_signature():
    key, signature = public_key(LOG_KEY.key_id), LOG_KEY.sign(b"never allow")
    assert signature_holds(key, b"never allow", signature)
    assert not signature_holds(key, b"allow", signature + b"never ")
    assert not signature_holds(key + b"\0", b"never allow", signature)


def test_a_known_keys_name_and_hint_with_a_short_signature():
    with invalid("bad_checkpoint", cause="does not hold"):
        trusting().open_checkpoint(f"{TEXT}\n\n— {ORIGIN} {encoded(LOG.hint + bytes(1))}\n")


def test_every_hash_of_a_proof_has_the_length_of_a_hash():
    leaf, long = leaf_hash(b"a"), bytes(33)
    with invalid("bad_proof", 0, "wrong length"):
        check_inclusion([long], leaf=leaf, index=0, size=2, root=node_hash(leaf, long))
    with invalid("bad_proof", cause="wrong length"):
        check_consistency([long], old_size=1, old_root=leaf, size=2, root=node_hash(leaf, long))


@pytest.mark.parametrize(
    "note",
    [
        NOTE + "unsigned",
        NOTE[:-1] + " unsigned\n",
        f"{NOTE}— {'é' * (MAX_NOTE_BYTES // 2)} {encoded(bytes(68))}\n",
        f"{NOTE}— stranger {encoded(bytes(4))}\n",
        NOTE[:-3] + chr(ord(NOTE[-3]) + 1) + "=\n",
        f"{TEXT}\n\x1b\n\n— {ORIGIN} {encoded(LOG.hint + LOG_KEY.sign(TEXT.encode() + bytes([10, 27, 10])))}\n",
    ],
    ids=["after the end", "after a signature", "too long", "only a hint", "spare bits", "control character"],
)
def test_a_note_whose_signature_holds_but_whose_form_is_wrong(note):
    with invalid("bad_checkpoint"):
        trusting().open_checkpoint(note)


@pytest.mark.parametrize("text", [f"{ORIGIN}\n7\n{encoded(bytes(31))}\n", f"{TEXT}\n\nmore\n"])
def test_a_checkpoint_has_a_whole_root_and_no_blank_line(text):
    with invalid("bad_checkpoint"):
        parse_checkpoint(text)


@pytest.mark.parametrize("vkey", [f"{LOG} more", str(LOG._replace(kind=2)), f"a+00000000+{encoded(bytes([1] * 32))}"])
def test_a_verifier_key_of_another_form(vkey):
    with pytest.raises(Malformed, match="not an Ed25519 verifier key"):
        NoteKey.parse(vkey)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([witness("a", "one"), witness("b", "two"), witness("c", "two")], "count twice"),
        ([witness("a", "one"), "quorum 1", "quorum 0"], "an earlier line"),
        ([f"distrust {LOG_KEY.key_id} until 5"], "expected `distrust"),
        ([f"{witness('a', 'one')} https://a.example more"], "expected `witness"),
    ],
)
def test_a_trust_file_that_could_be_read_as_asking_for_less(lines, cause):
    with pytest.raises(Malformed, match=cause):
        trusting(*lines)


def test_a_trust_file_that_is_written_again_keeps_every_witness():
    trust = trusting(witness("a", "one"), witness("b", "two"))
    assert trust.parse(trust.text()) == trust


def test_a_trust_file_that_is_written_again_keeps_every_distrusted_key():
    trust = trusting(*(f"distrust {Key(name).key_id} from 5" for name in ("one", "two")))
    assert len(trust.parse(trust.text()).distrusted) == 2
