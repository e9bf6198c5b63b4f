"""A witness: it cosigns a log's checkpoint only if that extends the last one that it cosigned."""

import hashlib
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from planchain._errors import PlanchainError
from planchain._files import exists
from planchain._keys.folder import KeyFolder
from planchain._writer.stores.sqlite import SqliteStore
from planchain_verifier.log import (
    WITNESS_KEY,
    Addition,
    Invalid,
    Trust,
    check_addition,
    cosign,
    split_note,
    unsafe_read_checkpoint,
    verifier_key,
)


class Behind(Exception):
    """The request starts from another size than `size`, the last that was cosigned."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


class Witness:
    """Its folder holds its key and, in a store with no entries, the latest checkpoint of each log."""

    def __init__(self, folder: Path, name: str | None, logs: Iterable[Trust], clock: Callable[[], float]) -> None:
        self.logs: dict[str, Trust] = {}
        for trust in logs:
            if self.logs.setdefault(trust.origin, trust) != trust:
                raise PlanchainError(f"two trust files are of the log {trust.origin}; give only its latest")
        self._store, keys = SqliteStore(folder, durable=True), KeyFolder(folder / "keys")
        if exists(keys.path("witness")) and not exists(self._store.path):
            raise PlanchainError(
                f"{self._store.path} is gone, and a witness that has forgotten would cosign any history; "
                "start again in a new folder, with a new key"
            )
        self._store.size()  # made before the key, so that a crash cannot look like that loss
        self._signer, self._clock, self._lock = keys.named("witness", create=True), clock, threading.Lock()
        self.name = name or f"witness-{self._signer.key_id[-8:]}"
        self.key = verifier_key(self.name, self._signer.key_id, WITNESS_KEY)

    def add(self, addition: Addition) -> str:
        """The cosignature, once the checkpoint is on disk. Checking and storing are one transaction."""
        origin = unsafe_read_checkpoint(addition.note).origin
        if (trust := self.logs.get(origin)) is None:
            raise Invalid("wrong_log", "this witness does not know that log")
        try:
            checkpoint, _ = trust.open_checkpoint(addition.note, witnessed=False)
        except Invalid as error:
            raise Invalid("bad_signature", error.cause) from None
        place = _setting(hashlib.sha256(origin.encode()).hexdigest())
        with self._lock, self._store.writing(durable=True):
            note = self._store.setting(place)
            latest = unsafe_read_checkpoint(note) if note else None
            try:
                check_addition(addition, checkpoint, latest)
            except Invalid as error:
                raise (Behind(latest.size if latest else 0) if error.code == "stale" else error) from None
            line = cosign(addition.note, self.name, self._signer, time=int(self._clock()))
            self._store.set_setting(place, _with_only(addition.note, trust) + line)
        return line

    def latest(self, origin_hash: str) -> str | None:
        with self._lock:
            return self._store.setting(_setting(origin_hash))

    def close(self) -> None:
        with self._lock:
            self._store.disconnect()


def _setting(origin_hash: str) -> str:
    return f"cosigned {origin_hash}"


def _with_only(note: str, trust: Trust) -> str:
    """The note with its log's signatures alone. Anyone can add lines to a checkpoint and send it again."""
    text, signatures = split_note(note)
    known = {(key.name, key.hint) for key in trust.logs}
    lines = zip(signatures, note[len(text) + 1 :].split("\n"), strict=False)
    kept = {signature[:4]: line for (name, signature), line in lines if (name, signature[:4]) in known}
    return "\n".join((text, *kept.values(), ""))
