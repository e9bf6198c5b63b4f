"""Where an export's entries stand in the tree: by rebuilding a whole log's, or by one run's inclusion proofs."""

from collections.abc import Iterable, Iterator, Sequence

from ..log import EMPTY_ROOT, Checkpoint, Export, Frontier, Invalid, Stored, check_consistency, implied_root
from ._entry import Entry

_NOT_SIGNED = "the entries are not those that the checkpoint signs: one was changed by someone without the log's key"
_OR_FORKED = ", or the log no longer begins with the entries of the saved state"


class WholeLog:
    def __init__(self, export: Export, earlier: Iterable[Checkpoint], peaks: Sequence[bytes]) -> None:
        """`peaks` stand for the entries that the export leaves out."""
        if export.start and len(peaks) != export.start.bit_count():
            raise Invalid("wrong_state", "the saved state is damaged; delete it, and audit the whole log")
        self.entries = export.start
        self._export, self._frontier = export, Frontier(export.start, peaks if export.start else ())
        self._roots = dict.fromkeys((checkpoint.size for checkpoint in earlier), EMPTY_ROOT)
        self._roots[export.start] = self._frontier.root()

    @property
    def peaks(self) -> tuple[bytes, ...]:
        return tuple(self._frontier.peaks)

    @property
    def next_index(self) -> int | None:
        return self.entries

    def read(self) -> Iterator[tuple[Stored, list[bytes]]]:
        return self._export.entries()

    def place(self, entry: Entry) -> None:
        if (index := entry.stamp.index) < self.entries:
            raise Invalid("repeated", f"entry {index} stands here a second time")
        if index > self.entries:
            raise Invalid("missing_entry", f"it was dropped or moved: entry {index} stands in its place")
        self.pass_over(entry)

    def pass_over(self, entry: Entry) -> None:
        """Without reading its stamp, which is for whoever judges it."""
        self._frontier.append(entry.stored.leaf)
        self.entries += 1
        if self.entries in self._roots:
            self._roots[self.entries] = self._frontier.root()

    def check(self, checkpoint: Checkpoint) -> None:
        if checkpoint.size > self.entries:
            cause = f"it was dropped: the checkpoint signs {checkpoint.size} entries"
            raise Invalid("missing_entry", cause, self.entries)
        if checkpoint.size < self.entries:
            raise Invalid("wrong_root", f"the checkpoint signs only {checkpoint.size} entries", checkpoint.size)
        if checkpoint.root != self._frontier.root():
            raise Invalid("wrong_root", _NOT_SIGNED + _OR_FORKED * bool(self._export.start))

    def extends(self, earlier: Checkpoint, checkpoint: Checkpoint) -> bool:
        if 0 < earlier.size < self._export.start:
            cause = f"this export begins after the checkpoint of {earlier.size} entries, and cannot be compared with it"
            raise Invalid("no_consistency_proof", f"{cause}; leave that checkpoint out, or audit the whole log")
        return self._roots[earlier.size] == earlier.root


class OneRun:
    """The replay shows that no entry is hidden between two others, since `seq` has no gaps."""

    next_index = None  # only its stamp tells
    peaks = ()

    def __init__(self, export: Export) -> None:
        self.entries = 0
        self._export, self._last, self._root = export, -1, b""

    def read(self) -> Iterator[tuple[Stored, list[bytes]]]:
        try:
            yield from self._export.entries()
        except Invalid as error:  # a position in the file is not an index in the log
            where = "" if error.index is None else f" (at number {error.index} of the run)"
            raise Invalid(error.code, error.cause + where) from None

    def place(self, entry: Entry) -> None:
        if (index := entry.stamp.index) <= self._last:
            raise Invalid("repeated", f"it is repeated or moved: it stands after entry {self._last}", index)
        root = implied_root(entry.proof, leaf=entry.stored.leaf, index=index, size=self._export.size)
        if self.entries and root != self._root:
            raise Invalid("bad_proof", "it is not in the same tree as the entries before it", index)
        self._last, self._root = index, root
        self.entries += 1

    pass_over = place

    def check(self, checkpoint: Checkpoint) -> None:
        if not self.entries:
            raise Invalid("missing_entry", "the export holds no entry of its run")
        if (checkpoint.size, checkpoint.root) != (self._export.size, self._root):
            raise Invalid("wrong_root", _NOT_SIGNED)

    def extends(self, earlier: Checkpoint, checkpoint: Checkpoint) -> bool:
        if earlier.size in (0, checkpoint.size):
            return earlier.root == (checkpoint.root if earlier.size else EMPTY_ROOT)
        if earlier.size not in self._export.extensions:
            cause = f"this run's export has no proof that the log extends the checkpoint of {earlier.size} entries"
            raise Invalid("no_consistency_proof", f"{cause}; ask for an export with one, or for the whole log")
        proof = self._export.extensions[earlier.size]
        try:
            check_consistency(
                proof, old_size=earlier.size, old_root=earlier.root, size=checkpoint.size, root=checkpoint.root
            )
        except Invalid as error:  # a damaged proof fails too, so this does not show that the log's key is to blame
            raise Invalid("forked", f"{error.cause}, by the export's own proof") from None
        return True
