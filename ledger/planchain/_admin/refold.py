"""What a store should hold beside its log, worked out again from each entry's number, envelope and stamp."""

from collections.abc import Iterator

from planchain._scratch import Scratch
from planchain._writer.stores import Query, Row
from planchain._writer.stores.sql import SqlStore
from planchain_verifier.auditing import Entry, Replay, at_entry
from planchain_verifier.log import Frontier, Invalid, Trust
from planchain_verifier.rules import attempt_of, home_of


class Refold:
    """Fills the scratch table `cells`."""

    def __init__(self, store: SqlStore, scratch: Scratch, trust: Trust) -> None:
        self.tree = Frontier()
        self._store, self._scratch, self._replay = store, scratch, Replay(trust, scratch)

    def rest(self) -> Iterator[tuple[Row, Row, list[str]]]:
        """Each further row as it is, as it should be, and the cells that it sets. Raises `Invalid` at a bad entry."""
        for row in self._store.all_rows(Query(start=self.tree.size)):
            with at_entry(self.tree.size):
                right, cells = self._take(row)
            yield row, right, cells

    def _take(self, row: Row) -> tuple[Row, list[str]]:
        if row.number != self.tree.size:
            raise Invalid("missing_entry", "it is missing")
        if not isinstance(row.envelope, bytes) or not isinstance(row.stamp, bytes):
            raise Invalid("malformed", "its record or stamp is not bytes")
        if (entry := Entry(row.stored)).stamp.index != row.number:
            raise Invalid("wrong_stamp", "it is stamped for another place in the log")
        run = self._replay.state_before(entry).run
        changes = self._replay.advance(entry)
        for key, cell in changes.items():
            self._scratch.run("INSERT OR REPLACE INTO cells VALUES (?, ?, ?)", home_of(run, key), key, cell.to_bytes())
        return derived(row, entry)._replace(hashes=b"".join(self.tree.append(entry.stored.leaf))), list(changes)


def derived(row: Row, entry: Entry) -> Row:
    """The row with the look-up columns that its entry gives. Its `detail` is None if that or the reading is damaged."""
    record, stamp = entry.signed.record, entry.stamp
    row = row._replace(
        id=entry.signed.id,
        run=record.run,
        seq=stamp.seq,
        agent=record.agent,
        kind=record.kind,
        verdict=stamp.verdict,
        time=stamp.time,
    )
    try:
        details = entry.details
        named = record.kind == "action" and row.detail is not None
        return row._replace(tool=attempt_of(details).tool.replace("\0", "") if named else None)
    except (Invalid, TypeError):
        return row._replace(detail=None, reading=None)
