"""What a store keeps: entries, the cells that cache their fold, and a few settings. A store holds no rules."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from planchain_verifier.log import Stored

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_storable(text: str) -> bool:
    """No entry has other text, and a database would take a search for it as an error."""
    return not _UNSTORABLE.search(text)


class Row(NamedTuple):
    """An entry. `envelope` and `stamp` are the log; the fields before them repeat parts of it, for look-up."""

    number: int  # its index in the log
    id: bytes
    run: str
    seq: int
    agent: str
    kind: str
    verdict: str
    time: int
    envelope: bytes
    stamp: bytes
    hashes: bytes  # of the complete subtrees that end at this leaf, lowest first
    # The rest can be erased.
    tool: str | None
    message: str | None
    detail: bytes | None
    reading: bytes | None

    @property
    def stored(self) -> Stored:
        return Stored(self.envelope, self.stamp, self.detail, self.reading)


class Query(NamedTuple):
    start: int = 0  # entries numbered from `start` and below `stop`
    stop: int | None = None
    run: str | None = None
    agent: str | None = None
    kinds: Sequence[str] = ()
    verdict: str | None = None
    tool: str | None = None
    since: int | None = None
    until: int | None = None
    newest_first: bool = False
    # Only questions that, at this time, may still wait for an answer; or may have an approval that is not yet used.
    waiting_at: int | None = None
    approved_at: int | None = None
