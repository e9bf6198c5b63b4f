"""Go's checksum database has the reference implementations of signed notes and of these proofs."""

import json
import os
import subprocess
from base64 import b64encode

import pytest

from planchain_schemas.stamps import Stamp, entry_bytes
from planchain_verifier import Trust
from planchain_verifier.auditing._receipts import Receipt
from planchain_verifier.log import (
    Export,
    Frontier,
    cosign,
    prove_consistency,
    prove_inclusion,
    sign_checkpoint,
    verifier_key,
)
from support.forge import LOG_KEY, NOW, ORIGIN, Key, story
from support.ledgers import open_ledger
from support.servers import PLAN
from support.witnesses import ThreadWitness


def accepted(claims):
    program = os.environ.get("PLANCHAIN_SUMDB_CHECK")
    if not program:
        pytest.skip("needs Go and golang.org/x/mod: source .ci/setup/go.sh")
    claims = [{"Key": verifier_key(ORIGIN, LOG_KEY.key_id), **claim} for claim in claims]
    text = json.dumps(claims, default=lambda data: b64encode(data).decode())
    return json.loads(f"[{','.join(subprocess.check_output([program], input=text, text=True).split())}]")


def test_go_accepts_our_checkpoints_and_proofs_and_not_changed_ones():
    forge, _ = story("a")
    tree, sizes = forge.tree, range(1, len(forge.entries) + 1)
    notes = {size: sign_checkpoint(ORIGIN, size, Frontier.load(tree, size).root(), LOG_KEY) for size in sizes}
    notes[5] += cosign(notes[5], "witness", Key("witness"), time=NOW)
    inclusions = [
        {
            "Checkpoint": notes[size],
            "Entry": entry_bytes(stored.envelope, stored.stamp),
            "Index": index,
            "Proof": prove_inclusion(tree, index=index, size=size),
        }
        for size in sizes
        for index, stored in enumerate(forge.entries[:size])
    ]
    extensions = [
        {"Checkpoint": notes[size], "Old": notes[old], "Proof": prove_consistency(tree, old_size=old, size=size)}
        for size in sizes
        for old in range(1, size + 1)
    ]
    assert accepted(inclusions + extensions) == [True] * 342
    changed = [
        inclusions[-1] | {"Entry": b"another"},
        inclusions[-1] | {"Key": verifier_key(ORIGIN, Key("stranger").key_id)},
        extensions[-2] | {"Old": notes[3]},
    ]
    assert accepted(changed) == [False] * 3


def inclusion(checkpoint, entry, proof):
    leaf, index = entry_bytes(entry.envelope, entry.stamp), Stamp.from_bytes(entry.stamp).index
    return {"Checkpoint": checkpoint, "Entry": leaf, "Index": index, "Proof": proof}


def test_go_accepts_the_proofs_in_a_real_ledgers_receipts_and_exports(tmp_path):
    claims, notes = [], {}
    with open_ledger(tmp_path / "ledger") as ledger, ThreadWitness(tmp_path / "w", ledger.trust()) as witness:
        witness.serve(tmp_path / "ledger")
        mine, other = ledger.start(PLAN, id="mine"), ledger.start(PLAN)
        for size in range(4, 24, 2):
            other.authorize("note")
            receipt = Receipt.from_bytes(mine.receipt(mine.authorize("note")))
            claims += (inclusion(receipt.checkpoint, it, it.proof) for it in (*receipt.lineage, receipt.action))
            notes[size] = ledger.checkpoint()
        ledger.export(tmp_path / "export", run="mine", checkpoints=notes.values())
        key = str(Trust.parse(ledger.trust()).logs[0])
    with open(tmp_path / "export", "rb") as file:
        entries = list((export := Export(file)).entries())
    claims += (inclusion(export.checkpoint, *entry) for entry in entries)
    claims += ({"Checkpoint": export.checkpoint, "Old": notes[old], "Proof": export.extensions[old]} for old in notes)
    assert accepted([claim | {"Key": key} for claim in claims]) == [True] * 41
