"""The export file: a magic line, then frames. It is written and read in one pass.

    frame = kind (1 byte) ‖ length (4) ‖ body ‖ CRC-32 of all that (4)

The CRC finds any changed byte and says where it is. It proves nothing: signatures and the tree do that.
"""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol
from zlib import crc32

from planchain_schemas.limits import MAX_DETAIL_BYTES
from planchain_schemas.stamps import entry_bytes

from ._errors import Invalid
from ._merkle import HASH_BYTES, Hashes, leaf_hash, prove_consistency, prove_inclusion
from ._notes import MAX_NOTE_BYTES, unsafe_read_checkpoint

MAGIC = b"planchain export 1\n"
LOG, TAIL, RUN, ENTRY, EXTENSION, CHECKPOINT = b"L", b"T", b"R", b"E", b"X", b"C"
MAX_EXTENSIONS = 1024

_MAX_BODY = {ENTRY: 2 * MAX_DETAIL_BYTES + 2**24} | dict.fromkeys(
    (LOG, TAIL, RUN, EXTENSION, CHECKPOINT), MAX_NOTE_BYTES
)
_HEAD = struct.Struct(">cI")
_PARTS = struct.Struct(">4I")
_SIZE_BYTES, _CRC_BYTES = 8, 4
_CUT_OFF = "the export ends before its checkpoint: it was cut off, or a length in it was changed"


class Stored(NamedTuple):
    """An entry, and what lies beside it."""

    envelope: bytes
    stamp: bytes
    detail: bytes | None = None
    reading: bytes | None = None

    @property
    def leaf(self) -> bytes:
        """Its hash in the tree."""
        return leaf_hash(entry_bytes(self.envelope, self.stamp))


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def export_chunks(origin: str, entries: Iterable[Stored], checkpoint: str, *, start: int = 0) -> Iterator[bytes]:
    """The whole log: every entry that the checkpoint covers, in order, but for the first `start`."""
    yield MAGIC + (frame(TAIL, start.to_bytes(_SIZE_BYTES) + origin.encode()) if start else frame(LOG, origin.encode()))
    for stored in entries:
        yield frame(ENTRY, pack_entry(stored))
    yield frame(CHECKPOINT, checkpoint.encode())


def run_export_chunks(
    run: str, entries: Iterable[tuple[int, Stored]], checkpoint: str, hashes: Hashes, *, since: Iterable[int] = ()
) -> Iterator[bytes]:
    """One run: its entries, each with its index. `since` are the sizes of checkpoints that the auditor holds."""
    size = unsafe_read_checkpoint(checkpoint).size
    yield MAGIC + frame(RUN, size.to_bytes(_SIZE_BYTES) + run.encode())
    for index, stored in entries:
        yield frame(ENTRY, pack_entry(stored, prove_inclusion(hashes, index=index, size=size)))
    for old_size in sorted(set(since)):
        proof = prove_consistency(hashes, old_size=old_size, size=size)
        yield frame(EXTENSION, old_size.to_bytes(_SIZE_BYTES) + b"".join(proof))
    yield frame(CHECKPOINT, checkpoint.encode())


def frame(kind: bytes, body: bytes) -> bytes:
    head = _HEAD.pack(kind, len(body))
    return b"".join((head, body, crc32(body, crc32(head)).to_bytes(_CRC_BYTES)))


def pack_entry(stored: Stored, proof: Sequence[bytes] = ()) -> bytes:
    parts = [part or b"" for part in stored]
    return b"".join((_PARTS.pack(*map(len, parts)), *parts, *proof))


class Export:
    """Reads the framing, and vouches for nothing else. `checkpoint` and `extensions` are set once `entries` ends."""

    def __init__(self, stream: Readable) -> None:
        self._stream = stream
        self.bytes_read = 0
        self.origin: str | None = None  # of a whole log
        self.start = 0  # how many of its first entries are left out
        self.run: str | None = None
        self.size = 0  # of the tree in which one run's entries are proved
        self.checkpoint = ""
        self.extensions: Mapping[int, list[bytes]] = {}  # consistency proofs, by the earlier size
        if (magic := self._read_up_to(len(MAGIC))) != MAGIC:
            if magic[:-2] == MAGIC[:-2] and magic[-2:-1] in b"23456789" and len(magic) == len(MAGIC):
                raise Invalid("not_an_export", "the export has a format that needs a later Planchain")
            raise Invalid("not_an_export", "this is not a Planchain export, or it was changed as if it were text")
        kind, body = self._frame(None)
        if kind == LOG:
            self.origin = _text(body)
        elif kind == TAIL and len(body) > _SIZE_BYTES:
            self.start, self.origin = int.from_bytes(body[:_SIZE_BYTES]), _text(body[_SIZE_BYTES:])
        elif kind == RUN and len(body) > _SIZE_BYTES:
            self.size, self.run = int.from_bytes(body[:_SIZE_BYTES]), _text(body[_SIZE_BYTES:])
        else:
            raise Invalid("damaged", "the export has no header")

    def entries(self) -> Iterator[tuple[Stored, list[bytes]]]:
        """Each entry, with its inclusion proof if this is one run's export. Errors give its position in the file."""
        position = self.start
        kind, body = self._frame(position)
        while kind == ENTRY:
            yield self._entry(body, position)
            position += 1
            kind, body = self._frame(position)
        extensions: dict[int, list[bytes]] = {}
        while kind == EXTENSION and self.run is not None and len(extensions) < MAX_EXTENSIONS:
            old_size = int.from_bytes(body[:_SIZE_BYTES])
            if old_size in extensions:
                break
            extensions[old_size] = split_hashes(body[_SIZE_BYTES:])
            kind, body = self._frame(None)
        if kind != CHECKPOINT:
            raise Invalid("damaged", "the export has a frame out of place")
        if self._read_up_to(1):
            raise Invalid("damaged", "the export goes on after its checkpoint")
        self.checkpoint, self.extensions = _text(body), extensions

    def _entry(self, body: bytes, position: int) -> tuple[Stored, list[bytes]]:
        if len(body) >= _PARTS.size:
            envelope, stamp, detail, reading = _PARTS.unpack_from(body)
            a = _PARTS.size + envelope
            b = a + stamp
            c = b + detail
            end = c + reading
            if end == len(body) or (end < len(body) <= end + 64 * HASH_BYTES and self.run is not None):
                stored = Stored(body[_PARTS.size : a], body[a:b], body[b:c] or None, body[c:end] or None)
                return stored, split_hashes(body[end:]) if end < len(body) else []
        raise Invalid("damaged", "the entry's parts do not add up to its length", position)

    def _frame(self, position: int | None) -> tuple[bytes, bytes]:
        head = self._read_up_to(_HEAD.size)
        if len(head) < _HEAD.size:
            raise Invalid("cut_off", _CUT_OFF, position)
        kind, length = _HEAD.unpack(head)
        if length > _MAX_BODY.get(kind, -1):
            raise Invalid("damaged", "a byte was changed: the frame has an impossible kind or length", position)
        body, check = self._read_up_to(length), self._read_up_to(_CRC_BYTES)
        if len(check) < _CRC_BYTES:
            raise Invalid("cut_off", _CUT_OFF, position)
        if crc32(body, crc32(head)) != int.from_bytes(check):
            if kind == CHECKPOINT and body.endswith(b"\n"):
                raise Invalid("damaged", "a byte was changed: the checkpoint does not match its checksum")
            raise Invalid("damaged", "a byte was changed: the contents do not match their checksum", position)
        return kind, body

    def _read_up_to(self, size: int) -> bytes:
        data = self._stream.read(size)
        if len(data) < size:  # a pipe or a socket may hand over less than it has coming
            gathered = bytearray(data)
            while len(gathered) < size and (more := self._stream.read(size - len(gathered))):
                gathered += more
            data = bytes(gathered)
        self.bytes_read += len(data)
        return data


def split_hashes(data: bytes) -> list[bytes]:
    return [data[start : start + HASH_BYTES] for start in range(0, len(data), HASH_BYTES)]


def _text(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid("damaged", "the export's header or checkpoint is not UTF-8") from None
