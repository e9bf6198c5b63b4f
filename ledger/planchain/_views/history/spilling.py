"""A table with a row for each run, of which only the busiest are in memory."""

import pickle
from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

from planchain_verifier.auditing import Scratch

IN_MEMORY = 1024

Row = TypeVar("Row")


class RunTable(Generic[Row]):
    """A row may be changed in place until the next is asked for. Only this process can write to the scratch."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._size = scratch, 0
        self._held: OrderedDict[str, Row] = OrderedDict()

    def add(self, run: str, row: Row) -> None:
        self._scratch[b"/%d" % self._size] = run.encode()  # no run's name starts with a slash
        self._size += 1
        self._hold(run, row)

    def get(self, run: str) -> Row | None:
        if run in self._held:
            self._held.move_to_end(run)
        elif stored := self._scratch.get(b"//" + run.encode()):
            self._hold(run, pickle.loads(stored))
        return self._held.get(run)

    def items(self) -> Iterator[tuple[str, Row]]:
        """In the order of adding."""
        for position in range(self._size):
            if (row := self.get(run := (self._scratch.get(b"/%d" % position) or b"").decode())) is not None:
                yield run, row

    def _hold(self, run: str, row: Row) -> None:
        self._held[run] = row
        if len(self._held) > IN_MEMORY:
            oldest, spilled = self._held.popitem(last=False)
            self._scratch[b"//" + oldest.encode()] = pickle.dumps(spilled)
