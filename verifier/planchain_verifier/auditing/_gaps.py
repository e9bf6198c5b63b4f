"""Details and run keys that are absent from an export. Each needs a later erasure by its run's owner."""

from array import array
from bisect import bisect_left

from planchain_schemas.records import Erasure

from ._entry import Entry


class Gaps:
    def __init__(self) -> None:
        self.erased = 0
        self._details: dict[str, tuple[array[int], array[int]]] = {}  # by run: each one's `seq`, and its index
        self._keys: dict[str, int] = {}  # by run: the index of its root plan

    def note(self, entry: Entry) -> None:
        record, stamp = entry.signed.record, entry.stamp
        if record.kind == "plan" and entry.lacks_reading:
            self._keys[record.run] = stamp.index
        if entry.lacks_detail or (record.kind == "action" and entry.lacks_reading):
            seqs, indexes = self._details.setdefault(record.run, (array("Q"), array("Q")))
            seqs.append(stamp.seq)
            indexes.append(stamp.index)
        if isinstance(record, Erasure):
            self._cover(record)

    def unexplained(self) -> tuple[int, int | None]:
        """How many are absent with no erasure, and the first entry that lacks one."""
        keys, details = self._keys.values(), [indexes for _, indexes in self._details.values()]
        return len(keys) + sum(map(len, details)), min((*keys, *(indexes[0] for indexes in details)), default=None)

    def _cover(self, erasure: Erasure) -> None:
        if erasure.key:
            self._keys.pop(erasure.run, None)
        if erasure.run in self._details:
            seqs, indexes = self._details[erasure.run]
            covered = bisect_left(seqs, erasure.before)
            del seqs[:covered], indexes[:covered]
            self.erased += covered
            if not seqs:
                del self._details[erasure.run]
