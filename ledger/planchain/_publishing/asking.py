"""One round of asking a log's witnesses, all at once, to cosign one checkpoint.

Only the requests run in other threads. Proofs are read in the caller's, so a late answer touches no store.
"""

import functools
import queue
import re
import threading
import time
from collections.abc import Callable

from planchain._errors import PlanchainError
from planchain._transport import Reply, Transport
from planchain_verifier.log import (
    MAX_NOTE_BYTES,
    MAX_SIGNATURES,
    SIZE_TYPE,
    Addition,
    Invalid,
    NoteKey,
    Trust,
    open_note,
)

TIMEOUT = 5.0  # seconds; half of what a server's clients wait
_UNANSWERED = 32  # requests to one witness, so that a silent one cannot use up the threads
_CORRECTIONS = 8  # of the size that a witness last saw

_REFUSALS = {
    403: "does not know this log's key; give its operator the present trust file",
    404: "does not know this log; give its operator the trust file",
    **dict.fromkeys((409, 422), "has cosigned another history of this log, which has forked"),
}


class Line:
    """The way to one witness. Its answers are signed, so plain HTTP will do."""

    def __init__(self, url: str) -> None:
        try:
            if not re.fullmatch(r"[!-~]+", url):  # it is one word of a trust file
                raise PlanchainError
            self._transport = Transport(url, timeout=TIMEOUT, plain=True, max_reply=MAX_NOTE_BYTES)
        except PlanchainError:
            raise PlanchainError("a witness's address is http[s]://HOST[:PORT][/PATH][?timeout=SECONDS]") from None
        self._transport.name = "it"  # a failure can reach a server's public route, which must not show addresses
        self.timeout, self._room = self._transport.timeout, threading.Semaphore(_UNANSWERED)

    def send(self, addition: Addition, hear: Callable[[Reply | Exception], object]) -> None:
        def request() -> None:
            try:
                hear(self._transport.request("POST", "/add-checkpoint", {}, addition.encoded()))
            except Exception as error:
                hear(error)
            finally:
                self._room.release()

        if self._room.acquire(blocking=False):
            threading.Thread(target=request, name="planchain-witness", daemon=True).start()
        else:
            hear(PlanchainError(f"it has left {_UNANSWERED} requests unanswered"))


line_to = functools.lru_cache(MAX_SIGNATURES)(Line)


class Round:
    """`note` grows by each cosignature. `prove(old_size)` is the consistency proof that leads to it."""

    def __init__(self, trust: Trust, size: int, note: str, prove: Callable[[int], list[bytes]]) -> None:
        self.note = self._signed = note
        self.witnesses: tuple[str, ...] = ()
        self.failures: dict[str, str] = {}  # by name: the rest of a sentence
        self.ahead: dict[str, int] = {}  # by name: the larger size that it has cosigned
        self._trust, self._size, self._prove = trust, size, prove
        self._waiting: dict[NoteKey, list[int]] = {}  # the old sizes that each was sent
        self._replies: queue.SimpleQueue[tuple[NoteKey, Reply | Exception]] = queue.SimpleQueue()

    def ask(self, likely_size: int, *, enough: int | None, deadline: float) -> None:
        """Until `enough` have cosigned, all have answered, or the monotonic clock reaches `deadline`."""
        for key, url in self._trust.witnesses.items():
            if url is None:
                self.failures[key.name] = "has no address in the ledger's trust file"
            else:
                self._send(key, [min(likely_size, self._size)])
        while self._waiting and (enough is None or len(self.witnesses) < enough):
            try:
                key, reply = self._replies.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                self.failures |= {key.name: "did not answer in time" for key in self._waiting}
                break
            if failure := self._hear(key, self._waiting.pop(key), reply):
                self.failures[key.name] = failure
        self.failures = {name: why for name, why in sorted(self.failures.items()) if name not in self.witnesses}

    def _send(self, key: NoteKey, old_sizes: list[int]) -> None:
        self._waiting[key] = old_sizes
        addition = Addition(old_sizes[-1], self._prove(old_sizes[-1]), self._signed)
        line_to(self._trust.witnesses[key]).send(addition, lambda reply: self._replies.put((key, reply)))

    def _hear(self, key: NoteKey, old_sizes: list[int], reply: Reply | Exception) -> str | None:
        if isinstance(reply, Exception):
            return f"failed: {reply}"
        if reply.status == 200:
            return self._take(key, reply.body)
        media_type = reply.headers.get("content-type", "").partition(";")[0].strip().lower()
        told = reply.status == 409 and media_type == SIZE_TYPE
        if not (told and re.fullmatch(rb"[0-9]{1,19}\n", reply.body)) or (seen := int(reply.body)) == old_sizes[-1]:
            return _REFUSALS.get(reply.status, f"answered with status {reply.status}")
        if seen > self._size:
            self.ahead[key.name] = seen
            return f"has cosigned a later checkpoint, of {seen} entries"
        if len(old_sizes) > _CORRECTIONS:
            return "keeps changing the size that it last saw"
        self._send(key, [*old_sizes, seen])
        return None

    def _take(self, key: NoteKey, body: bytes) -> str | None:
        """Only a line that holds is kept: a bad one would spoil the whole note."""
        for line in body.decode(errors="replace").split("\n")[:MAX_SIGNATURES]:
            try:
                if open_note(f"{self._signed}{line}\n", [key])[1]:
                    note = f"{self.note}{line}\n"
                    self.note, self.witnesses = note, self._trust.open_checkpoint(note, witnessed=False)[1]
                    return None if key.name in self.witnesses else "signs with a distrusted key"
            except Invalid:
                continue
        return "gave no cosignature by the key in the ledger's trust file"
