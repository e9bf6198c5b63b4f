"""What a log is made of: signed records, the Merkle tree, checkpoints, the trust file and the export's framing."""

from ._errors import Absent, Invalid
from ._export import MAX_EXTENSIONS, Export, Readable, Stored, export_chunks, run_export_chunks
from ._merkle import (
    EMPTY_ROOT,
    HASH_BYTES,
    Frontier,
    Hashes,
    check_consistency,
    check_inclusion,
    implied_root,
    leaf_hash,
    node_hash,
    prove_consistency,
    prove_inclusion,
)
from ._notes import (
    MAX_NOTE_BYTES,
    MAX_SIGNATURES,
    WITNESS_KEY,
    Checkpoint,
    NoteKey,
    cosign,
    open_note,
    parse_checkpoint,
    sign_checkpoint,
    split_note,
    unsafe_read_checkpoint,
    verifier_key,
)
from ._signatures import Signed, check_signature, open_record, signature_holds, unsafe_glance, unsafe_reopen
from ._trust import Trust, check_person, named_key
from ._witnessing import MAX_REQUEST_BYTES, SIZE_TYPE, Addition, check_addition, cosigning_times

__all__ = [
    "EMPTY_ROOT", "HASH_BYTES", "MAX_EXTENSIONS", "MAX_NOTE_BYTES", "MAX_REQUEST_BYTES", "MAX_SIGNATURES", "SIZE_TYPE",
    "WITNESS_KEY", "Absent", "Addition", "Checkpoint", "Export", "Frontier", "Hashes", "Invalid", "NoteKey", "Readable",
    "Signed", "Stored", "Trust", "check_addition", "check_consistency", "check_inclusion", "check_person",
    "check_signature", "cosign", "cosigning_times", "export_chunks", "implied_root", "leaf_hash", "named_key",
    "node_hash", "open_note", "open_record", "parse_checkpoint", "prove_consistency", "prove_inclusion",
    "run_export_chunks", "sign_checkpoint", "signature_holds", "split_note", "unsafe_glance", "unsafe_read_checkpoint",
    "unsafe_reopen", "verifier_key",
]  # fmt: skip
