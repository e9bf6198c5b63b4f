"""What a witness is asked and what it checks, as c2sp.org/tlog-witness defines. It sees hashes, never entries."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from ._errors import Invalid
from ._merkle import EMPTY_ROOT, check_consistency
from ._notes import MAX_NOTE_BYTES, Checkpoint, NoteKey, split_note

MAX_REQUEST_BYTES = MAX_NOTE_BYTES + 4096
SIZE_TYPE = "text/x.tlog.size"  # of the answer that tells a log where the witness stands

_HEAD = re.compile(rb"old (0|[1-9][0-9]{0,18})\n((?:[A-Za-z0-9+/]{43}=\n){0,63})\n")


class Addition(NamedTuple):
    """A checkpoint, and the proof that it extends the one of `old_size` entries."""

    old_size: int
    proof: Sequence[bytes]
    note: str

    @classmethod
    def parse(cls, body: bytes) -> Self:
        if not (head := _HEAD.match(body)):
            raise Invalid("malformed", "expected `old SIZE`, up to 63 hashes, a blank line and a checkpoint")
        try:
            return cls(int(head[1]), [b64decode(line) for line in head[2].split()], body[head.end() :].decode())
        except UnicodeDecodeError:
            raise Invalid("malformed", "the checkpoint is not UTF-8") from None

    def encoded(self) -> bytes:
        return b"\n".join((b"old %d" % self.old_size, *map(b64encode, self.proof), b"", self.note.encode()))


def check_addition(addition: Addition, new: Checkpoint, latest: Checkpoint | None) -> None:
    """Raises unless a witness that last cosigned `latest` may cosign `new`, the checkpoint in `addition`."""
    size, root = (latest.size, latest.root) if latest else (0, EMPTY_ROOT)
    if addition.old_size > new.size:
        raise Invalid("malformed", "the old size is larger than the checkpoint's")
    if addition.old_size != size:
        raise Invalid("stale", f"the latest checkpoint that was cosigned has {size} entries")
    if size:
        check_consistency(addition.proof, old_size=size, old_root=root, size=new.size, root=new.root)
    elif addition.proof or (new.size == 0 and new.root != EMPTY_ROOT):
        raise Invalid("bad_proof", "an empty log has one root hash, and no proof leads from it")


def cosigning_times(note: str, witnesses: Iterable[NoteKey]) -> dict[str, int]:
    """When each witness, by name, saw no later checkpoint, in Unix seconds. The note must have been opened by them."""
    known = {(key.name, key.hint) for key in witnesses}
    return {name: int.from_bytes(line[4:12]) for name, line in split_note(note)[1] if (name, line[:4]) in known}
