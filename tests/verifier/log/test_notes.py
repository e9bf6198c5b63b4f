from base64 import b64decode, b64encode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from planchain_schemas import Malformed
from planchain_schemas.keys import public_key
from planchain_verifier import Invalid, Trust
from planchain_verifier.log import (
    WITNESS_KEY,
    Frontier,
    NoteKey,
    cosign,
    leaf_hash,
    open_note,
    parse_checkpoint,
    sign_checkpoint,
)
from support.forge import LOG_KEY, NOW, ORIGIN, Key, Tree, trusting
from support.invalid import invalid

ROOT = bytes(range(32))
ROOT_TEXT = b64encode(ROOT).decode()
NOTE = sign_checkpoint(ORIGIN, 7, ROOT, LOG_KEY)


def test_the_example_of_the_c2sp_specification(shared):
    vkey = (shared / "vectors/c2sp/signed-note.vkey").read_text().strip()
    note = (shared / "vectors/c2sp/signed-note.txt").read_text(encoding="utf-8")
    key = NoteKey.parse(vkey)
    assert str(key) == vkey
    assert open_note(note, [key]) == ("This is an example message.\n", {key})
    with invalid("bad_checkpoint", cause="does not hold"):
        open_note(note.replace("an example", "another"), [key])


def test_a_log_that_tessera_wrote(shared):
    folder = shared / "vectors/tessera-log"
    trust = Trust.parse("log " + (folder / "log.vkey").read_text())
    bundle, tree = (folder / "tile/entries/000.p/15").read_bytes(), Tree()
    while bundle:
        end = 2 + int.from_bytes(bundle[:2])
        tree.append(leaf_hash(bundle[2:end]))
        bundle = bundle[end:]
    assert b"".join(tree(0, index) for index in range(15)) == (folder / "tile/0/000.p/15").read_bytes()
    for size in range(16):
        checkpoint, _ = trust.open_checkpoint((folder / f"checkpoint.{size}").read_text(encoding="utf-8"))
        assert checkpoint == (trust.origin, size, Frontier.load(tree, size).root())


def test_any_changed_character_is_caught():
    assert trusting().open_checkpoint(NOTE) == ((ORIGIN, 7, ROOT), ())
    for position, character in enumerate(NOTE):
        with pytest.raises(Invalid):
            trusting().open_checkpoint(NOTE[:position] + chr(ord(character) ^ 1) + NOTE[position + 1 :])


def test_strangers_signatures_are_ignored_up_to_a_limit():
    line = cosign(NOTE, "stranger", Key("stranger"), time=NOW)
    assert trusting().open_checkpoint(NOTE + line * 99)[0].size == 7
    with invalid("bad_checkpoint", cause="1 to 100 signatures"):
        trusting().open_checkpoint(NOTE + line * 100)


def test_a_cosignature_has_the_layout_of_its_specification():
    witness = Key("witness")
    key, line = NoteKey("w", witness.key_id, WITNESS_KEY), cosign(NOTE, "w", witness, time=NOW)
    blob = b64decode(line.removeprefix("— w ").strip())
    assert blob[:12] == key.hint + NOW.to_bytes(8)
    message = f"cosignature/v1\ntime {NOW}\n{ORIGIN}\n7\n{ROOT_TEXT}\n".encode()
    Ed25519PublicKey.from_public_bytes(public_key(witness.key_id)).verify(blob[12:], message)
    assert open_note(NOTE + line, [key])[1] == {key}
    backdated = b64encode(blob[:4] + (NOW - 1).to_bytes(8) + blob[12:]).decode()
    with invalid("bad_checkpoint", cause="does not hold"):
        open_note(f"{NOTE}— w {backdated}\n", [key])


def test_a_witness_cannot_stand_in_for_the_log():
    witness = Key("witness")
    note = NOTE.partition("—")[0] + cosign(NOTE, "w", witness, time=NOW)
    with invalid("bad_checkpoint", cause="not signed by a log key"):
        trusting(f"witness {NoteKey('w', witness.key_id, WITNESS_KEY)}").open_checkpoint(note)


@pytest.mark.parametrize("size", ["07", "-1", "+7", "7 ", "\u0667", "", "9" * 5000])
def test_a_size_has_one_spelling(size):
    with invalid("bad_checkpoint"):
        parse_checkpoint(f"{ORIGIN}\n{size}\n{ROOT_TEXT}\n")


def test_extension_lines_are_allowed():
    assert parse_checkpoint(f"{ORIGIN}\n7\n{ROOT_TEXT}\nmore\n") == (ORIGIN, 7, ROOT)


@pytest.mark.parametrize("origin", ["", "my log", "a+b", "a\nb", "a\u00a0b"])
def test_an_origin_must_be_able_to_name_a_key(origin):
    with pytest.raises(Malformed, match="cannot name a log"):
        sign_checkpoint(origin, 0, ROOT, LOG_KEY)
