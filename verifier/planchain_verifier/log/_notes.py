"""Signed notes, checkpoints and cosignatures, as c2sp.org/signed-note, tlog-checkpoint and tlog-cosignature define."""

import re
from base64 import b64decode, b64encode
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple, Self

from planchain_schemas.errors import Malformed
from planchain_schemas.keys import Signer, did_key, public_key

from ._errors import Invalid
from ._merkle import HASH_BYTES
from ._signatures import signature_holds

LOG_KEY, WITNESS_KEY = 0x01, 0x04  # Ed25519 over the text, and over a time and the text
MAX_NOTE_BYTES = 128 * 1024
MAX_SIGNATURES = 100

_NAME = r"[^\s+\x00-\x1f\ud800-\udfff]+"
_SIGNATURE_LINE = re.compile(rf"— ({_NAME}) (\S+)")
_VERIFIER_KEY = re.compile(rf"({_NAME})\+([0-9a-fA-F]{{8}})\+(\S+)")
_FORBIDDEN = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")
_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]+)\n(?:[^\n]+\n)*")
_TIME_BYTES = 8


class NoteKey(NamedTuple):
    """A named public key. `str` gives its usual form, the vkey."""

    name: str
    key_id: str  # did:key
    kind: int = LOG_KEY

    @classmethod
    def parse(cls, vkey: str) -> Self:
        match = _VERIFIER_KEY.fullmatch(vkey)
        material = _unbase64(match[3]) if match else b""
        if not match or len(material) != 33 or material[0] not in (LOG_KEY, WITNESS_KEY):
            raise Malformed(f"{vkey[:120]!r} is not an Ed25519 verifier key of the form NAME+HASH+KEY")
        key = cls(match[1], did_key(material[1:]), material[0])
        if key.hint.hex() != match[2].lower():
            raise Malformed(f"the verifier key of {key.name!r} does not match its hash; copy it again")
        return key

    @property
    def hint(self) -> bytes:
        """The four bytes with which this key's signatures start."""
        return sha256(self.name.encode() + b"\n" + self._material).digest()[:4]

    @property
    def _material(self) -> bytes:
        return bytes((self.kind,)) + public_key(self.key_id)

    def __str__(self) -> str:
        return f"{self.name}+{self.hint.hex()}+{b64encode(self._material).decode()}"


class Checkpoint(NamedTuple):
    origin: str
    size: int
    root: bytes


def verifier_key(name: str, key_id: str, kind: int = LOG_KEY) -> str:
    return str(NoteKey(_checked_name(name), key_id, kind))


def sign_checkpoint(origin: str, size: int, root: bytes, signer: Signer) -> str:
    text = f"{_checked_name(origin)}\n{size}\n{b64encode(root).decode()}\n"
    return f"{text}\n{_line(NoteKey(origin, signer.key_id), signer.sign(text.encode()))}"


def cosign(note: str, name: str, signer: Signer, *, time: int) -> str:
    """A witness's signature line, to be appended to the note. `time` is in Unix seconds."""
    signature = signer.sign(_cosigned(split_note(note)[0], time))
    return _line(NoteKey(_checked_name(name), signer.key_id, WITNESS_KEY), time.to_bytes(_TIME_BYTES) + signature)


def split_note(note: str) -> tuple[str, list[tuple[str, bytes]]]:
    """A note's text, and the name and bytes of each signature. Nothing here says that any of them holds."""
    if len(note) > MAX_NOTE_BYTES or _FORBIDDEN.search(note) or len(note.encode()) > MAX_NOTE_BYTES:
        raise Invalid("bad_checkpoint", "the checkpoint is too long, or holds a control character")
    text, blank, block = note.rpartition("\n\n")
    *lines, rest = block.split("\n")
    if not blank or rest or not 0 < len(lines) <= MAX_SIGNATURES:
        raise Invalid(
            "bad_checkpoint", f"the checkpoint is not text, a blank line and 1 to {MAX_SIGNATURES} signatures"
        )
    signatures = []
    for line in lines:
        match = _SIGNATURE_LINE.fullmatch(line)
        if not match or len(signature := _unbase64(match[2])) <= 4:
            raise Invalid("bad_checkpoint", "the checkpoint has a malformed signature line")
        signatures.append((match[1], signature))
    return text + "\n", signatures


def open_note(note: str, keys: Iterable[NoteKey]) -> tuple[str, set[NoteKey]]:
    """The text, and those of `keys` that signed it. Strangers are ignored; a known key's bad signature is not."""
    text, signatures = split_note(note)
    known = {(key.name, key.hint): key for key in keys}
    signers = set()
    for name, signature in signatures:
        if key := known.get((name, signature[:4])):
            if not _holds(key, text, signature[4:]):
                raise Invalid("bad_checkpoint", f"the signature of {name} on the checkpoint does not hold")
            signers.add(key)
    return text, signers


def parse_checkpoint(text: str) -> Checkpoint:
    """Read a note's text. Extension lines are allowed and mean nothing to us."""
    match = _CHECKPOINT.fullmatch(text)
    if not match or len(root := _unbase64(match[3])) != HASH_BYTES:
        raise Invalid("bad_checkpoint", "the checkpoint is not an origin, a size and a root hash on three lines")
    return Checkpoint(match[1], int(match[2]), root)


def unsafe_read_checkpoint(note: str) -> Checkpoint:
    """Skip the signatures, for a note that is our own or is yet to be opened."""
    return parse_checkpoint(split_note(note)[0])


def _holds(key: NoteKey, text: str, signature: bytes) -> bool:
    message = text.encode()
    if key.kind == WITNESS_KEY:
        message, signature = _cosigned(text, int.from_bytes(signature[:_TIME_BYTES])), signature[_TIME_BYTES:]
    return signature_holds(public_key(key.key_id), message, signature)


def _cosigned(text: str, time: int) -> bytes:
    return f"cosignature/v1\ntime {time}\n{text}".encode()


def _line(key: NoteKey, signature: bytes) -> str:
    return f"— {key.name} {b64encode(key.hint + signature).decode()}\n"


def _checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise Malformed(f"{name[:120]!r} cannot name a log or a witness: use no spaces and no '+'")
    return name


def _unbase64(text: str) -> bytes:
    """Empty unless `text` is the one spelling of its bytes: decoders ignore the spare bits of the last digit."""
    try:
        data = b64decode(text, validate=True)
    except ValueError:
        return b""
    return data if b64encode(data).decode() == text else b""
