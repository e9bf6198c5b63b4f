"""Changes by someone who has the file, but no key."""

import itertools

import pytest

from planchain_schemas.stamps import Stamp
from planchain_verifier import Invalid, Trust
from planchain_verifier.log import export_chunks, verifier_key
from planchain_verifier.log._export import CHECKPOINT, ENTRY, LOG, MAGIC, frame, pack_entry
from support.audits import audit
from support.forge import ORIGIN, Forge, Key, scope, story, trusting
from support.invalid import invalid


@pytest.fixture
def forge():
    return story("a", "b")[0]


@pytest.fixture
def small():
    forge = Forge()
    forge.start("a", scope("note")).act("note", {"text": "hello"})
    return forge


def flipped(data, position, bits=1):
    changed = bytearray(data)
    changed[position] ^= bits
    return bytes(changed)


def test_any_changed_byte_is_caught_and_one_in_an_entry_gives_its_number(small):
    chunks = list(export_chunks(ORIGIN, small.entries, small.checkpoint()))
    export, ends = b"".join(chunks), list(itertools.accumulate(map(len, chunks)))
    for position, bits in itertools.product(range(len(export)), (0x01, 0x80)):
        with pytest.raises(Invalid) as caught:
            audit(flipped(export, position, bits), small.trust)
        if ends[0] <= position < ends[2]:
            assert caught.value.index == (position >= ends[1])


def test_any_changed_byte_of_one_runs_export_is_caught(small):
    export = small.export_run("a", since=[1])
    for position in range(len(export)):
        with pytest.raises(Invalid):
            audit(flipped(export, position), small.trust)


@pytest.mark.parametrize("part", ["envelope", "stamp", "detail", "reading"])
def test_any_changed_byte_is_caught_when_the_checksums_are_made_again(small, part):
    for index, stored in enumerate(small.entries):
        data = getattr(stored, part) or b""
        for position in range(len(data)):
            entries = list(small.entries)
            entries[index] = stored._replace(**{part: flipped(data, position)})
            with pytest.raises(Invalid) as caught:
                audit(small.export(entries), small.trust)
            assert caught.value.index == index or part == "stamp"  # another time is wrong only for the tree


def test_a_file_cut_off_anywhere_is_caught(small):
    export = small.export()
    for length in range(len(export)):
        with pytest.raises(Invalid) as caught:
            audit(export[:length], small.trust)
        assert caught.value.code == ("cut_off" if length >= len(MAGIC) else "not_an_export")


def test_nothing_may_follow_the_checkpoint(small):
    with invalid("damaged", cause="goes on after"):
        audit(small.export() + b"\n", small.trust)


@pytest.mark.parametrize("index", [0, 7, 35])
def test_a_dropped_entry(forge, index):
    with invalid("missing_entry", index, "dropped"):
        audit(forge.export(forge.entries[:index] + forge.entries[index + 1 :]), forge.trust)


def test_a_repeated_entry(forge):
    with invalid("repeated", 8, "entry 7 stands here a second time"):
        audit(forge.export(forge.entries[:8] + forge.entries[7:]), forge.trust)


def test_reordered_entries_of_different_runs(forge):
    with invalid("missing_entry", 0, "moved: entry 1"):
        audit(forge.export([forge.entries[1], forge.entries[0], *forge.entries[2:]]), forge.trust)


def test_an_entry_beyond_the_checkpoint():
    forge = Forge()
    agent = forge.start("a", scope("note"))
    checkpoint = forge.checkpoint()
    agent.act("note")
    with invalid("wrong_root", 1):
        audit(forge.export(checkpoint=checkpoint), forge.trust)


def test_a_changed_time_that_the_rules_would_accept(small):
    stamp = Stamp.from_bytes(small.entries[1].stamp)
    later = small.entries[1]._replace(stamp=stamp.model_copy(update={"time": stamp.time + 1}).to_bytes())
    with invalid("wrong_root"):
        audit(small.export([small.entries[0], later]), small.trust)


def test_a_reading_added_to_an_action_that_has_none(small):
    added = small.entries[1]._replace(reading=b"\xa1\x64salt\x50" + bytes(16))
    with invalid("wrong_detail", 1):
        audit(small.export([small.entries[0], added]), small.trust)


def test_a_checkpoint_signed_by_a_stranger(small):
    small.log_key = Key("stranger")
    with invalid("bad_checkpoint", cause="not signed by a log key"):
        audit(small.export(), trusting())


def test_the_trust_file_of_another_log(small):
    with invalid("wrong_log"):
        audit(small.export(), Trust.parse(f"log {verifier_key('other', small.log_key.key_id)}"))


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (b"", "not_an_export", "not a Planchain export"),
        (b"planchain export 2\n", "not_an_export", "later Planchain"),
        (b"planchain export 1\r\n", "not_an_export", "as if it were text"),
        (MAGIC + frame(CHECKPOINT, b""), "damaged", "no header"),
        (MAGIC + frame(LOG, b"\xff"), "damaged", "UTF-8"),
        (MAGIC + frame(LOG, ORIGIN.encode()) * 2, "damaged", "out of place"),
    ],
)
def test_other_files_get_a_clear_cause(data, code, cause):
    with invalid(code, cause=cause):
        audit(data, trusting())


def test_a_whole_log_has_no_room_for_bytes_that_nothing_signs(small):
    start = MAGIC + frame(LOG, ORIGIN.encode())
    with invalid("damaged", 0, "do not add up"):
        audit(start + frame(ENTRY, pack_entry(small.entries[0], [bytes(32)])), small.trust)
    with invalid("damaged", 0, "impossible"):
        audit(start + ENTRY + b"\xff\xff\xff\xff", small.trust)
