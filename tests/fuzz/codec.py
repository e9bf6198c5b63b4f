"""Fuzz everything that reads bytes: CBOR, envelopes, records, exports, receipts, checkpoints and trust files.

python tests/fuzz/codec.py -max_total_time=600 -timeout=20
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))

with atheris.instrument_imports(include=["planchain_schemas", "planchain_verifier"]):
    from planchain_schemas import Malformed, cbor
    from planchain_schemas.details import Detail
    from planchain_schemas.effects import PathEffect, Reading
    from planchain_schemas.envelope import seal, split
    from planchain_schemas.records import parse_record
    from planchain_schemas.stamps import Stamp
    from planchain_verifier import Invalid, Trust, audit, check_chain, check_receipt
    from planchain_verifier.log._export import ENTRY, LOG, MAGIC, frame, pack_entry
    from support.forge import NOW, ORIGIN, OWNER, TRUST_TEXT, Forge, refunds, story

STORY, _ = story("a")
SMALL = Forge()
ACTION = SMALL.start("a", refunds()).act("lookup")
TRUST, CALL = SMALL.trust, ("lookup", {})


def cbor(data):
    assert cbor.encode(cbor.decode(data)) == data


def envelope(data):
    assert split(data).data == data


def structure(model):
    def check(data):
        parsed = model.from_bytes(data)
        assert model.from_bytes(parsed.to_bytes()) == parsed

    return check


def record(data):
    parsed = parse_record(data)
    assert parse_record(parsed.to_bytes()) == parsed
    check_chain([seal(data, OWNER).data], CALL, TRUST, NOW)  # signed, so that it reaches the rules


def export(data):
    assert audit(data, TRUST).checkpoint == SMALL.checkpoint()


def entry(data):
    """Under a right checksum, which the fuzzer could not find."""
    audit(MAGIC + frame(LOG, ORIGIN.encode()) + frame(ENTRY, data), TRUST)
    raise AssertionError("an export without a checkpoint passed")


def receipt(data):
    assert check_receipt(data, CALL, TRUST, NOW) == ACTION.id.hex()


def checkpoint(data):
    assert TRUST.open_checkpoint(data.decode(errors="surrogateescape"))[0].root == SMALL.tree.frontier.root()


def trust_file(data):
    trust = Trust.parse(data.decode(errors="replace"))
    assert Trust.parse(trust.text()) == trust


PAYLOADS = [split(stored.envelope).payload for stored in STORY.entries]
DETAILS = [stored.detail for stored in STORY.entries if stored.detail]
SEEDS = {
    cbor: DETAILS,
    envelope: [ACTION.envelope],
    record: PAYLOADS,
    structure(Stamp): [stored.stamp for stored in STORY.entries],
    structure(Detail): DETAILS,
    structure(Reading): [Reading(salt=bytes(16), effects=(PathEffect(kind="read", path="/a"),)).to_bytes()],
    export: [SMALL.export(), SMALL.export_run("a", since=[1])],
    entry: [pack_entry(SMALL.entries[0])],
    receipt: [SMALL.receipt(ACTION)],
    checkpoint: [SMALL.checkpoint().encode()],
    trust_file: [f"{TRUST_TEXT}quorum 0\ndistrust {OWNER.key_id} from 3 # stolen".encode()],
}
TARGETS = list(SEEDS)


def check(data):
    if data:
        target = TARGETS[data[0] % len(TARGETS)]
        with suppress(Invalid if target in (export, entry, receipt, checkpoint) else (Invalid, Malformed)):
            target(data[1:])


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp(prefix="planchain-fuzz-"))
    for number, seeds in enumerate(SEEDS.values()):
        for position, seed in enumerate(seeds):
            (corpus / f"{number}-{position}").write_bytes(bytes([number]) + seed)
    atheris.Setup([*sys.argv, str(corpus)], check)
    atheris.Fuzz()
