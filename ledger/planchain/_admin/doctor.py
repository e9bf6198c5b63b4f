"""Holding all that a store keeps beside its log against the log, and putting it right.

A rebuild never changes an entry, and refuses a log that is not whole: new hashes over an edited entry would hide the
edit, and the next checkpoint would fork the log. The long part reads a snapshot, so writers wait only for the repair.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from planchain._errors import LedgerError
from planchain._scratch import Scratch
from planchain._writer.stores import Query, Row, repair
from planchain._writer.stores.inbox import QUESTIONS, Listed, listed_in
from planchain._writer.stores.sql import SqlStore
from planchain_schemas.errors import Malformed
from planchain_verifier.auditing import Entry
from planchain_verifier.log import EMPTY_ROOT, HASH_BYTES, Checkpoint, Invalid, Trust, open_note, parse_checkpoint
from planchain_verifier.rules import home_of

from .refold import Refold, derived

_PROGRESS_EVERY = 256  # entries
_REPAIRABLE = ("file", "checkpoint", "hashes", "look_up", "cells")
_TABLES = (
    "cells (run, key, value, PRIMARY KEY (run, key)) WITHOUT ROWID",  # as they should be
    "rows (number INTEGER PRIMARY KEY, hashes)",  # that are wrong
    "suspects (run, key, PRIMARY KEY (run, key)) WITHOUT ROWID",
    "seen (run, key, PRIMARY KEY (run, key))",
)


@dataclass
class Problem:
    """All the faults of one kind."""

    code: str
    first: str
    count: int = 1


@dataclass(frozen=True)
class Diagnosis:
    entries: int
    problems: list[Problem]  # that remain
    repaired: list[Problem]
    repairable: bool  # whether a rebuild would mend any that remain


def examine(store: SqlStore, *, rebuild: bool = False, progress: Callable[[int], object] | None = None) -> Diagnosis:
    with Scratch(*_TABLES) as scratch:
        doctor = _Doctor(store, scratch, progress)
        whole = doctor.examine()
        repairable = whole and not doctor.problems.keys().isdisjoint(_REPAIRABLE)
        if not (rebuild and repairable):
            return Diagnosis(doctor.entries, list(doctor.problems.values()), [], repairable)
        doctor.rebuild()
        repaired = [doctor.problems.pop(code) for code in _REPAIRABLE if code in doctor.problems]
        return Diagnosis(doctor.entries, list(doctor.problems.values()), repaired, False)


class _Doctor:
    _refold: Refold

    def __init__(self, store: SqlStore, scratch: Scratch, progress: Callable[[int], object] | None) -> None:
        self.problems: dict[str, Problem] = {}
        self.entries = 0
        self._store, self._scratch, self._progress = store, scratch, progress
        self._head: Checkpoint | None = None
        self._doubted: int | None = None  # the first entry for which no stored hash or checkpoint vouches

    def examine(self) -> bool:
        """Whether the log itself is whole."""
        try:
            for flaw in repair.flaws(self._store):
                self._note("file", f"the database is damaged: {flaw}")
            with self._store.snapshot():
                trust = Trust.parse(self._store.setting("trust") or "")
                self._refold, self._head = Refold(self._store, self._scratch, trust), self._checkpoint(trust)
                self._follow_log(to_repair=False)
                if "file" not in self.problems:  # or all that is beside the log is made anew anyway
                    self._compare_cells()
            # If all else agrees with an entry, it is the hash that changed. Otherwise nothing says which did.
            if self._doubted is not None and self.problems.keys() != {"hashes"}:
                raise Invalid("damaged", "it is not the entry that its hash was made of", self._doubted)
        except Malformed as error:
            self._note("trust", f"the ledger's copy of its trust file is lost or damaged: {error}")
        except Invalid as error:
            self._note("log", str(error))
        except LedgerError as error:
            if "file" not in self.problems:
                raise  # not damage, but a database that is out of reach
            self._note("log", f"the log cannot be read from entry {self.entries} on: {error}")
        return self.problems.keys().isdisjoint(("trust", "log"))

    def rebuild(self) -> None:
        store = self._store
        if moved := store.setting("sealed"):
            raise LedgerError(f"this copy of the ledger is not rebuilt: {moved}")
        if "file" in self.problems:
            return repair.rewrite(store, self._fill)
        with store.writing(durable=True):
            self._follow_log(to_repair=True)
            if self._scratch.run("SELECT 1 FROM rows LIMIT 1"):
                with repair.unguarded(store):
                    for number, hashes in self._scratch.stream("SELECT number, hashes FROM rows"):
                        repair.set_derived(store, _mended(store.rows(Query(start=number), 1)[0], hashes))
            wanted = "SELECT run, key, value FROM suspects LEFT JOIN cells USING (run, key)"
            for run, key, value in self._scratch.stream(wanted):
                if value is None:
                    repair.delete_cell(store, run, key)
                else:
                    store.set_cells(run, [(key, value)])
            self._drop_bad_checkpoint(store)
        return None

    def _fill(self, fresh: SqlStore) -> None:
        self._follow_log(to_repair=True)
        for row in self._store.all_rows(Query()):
            wrong = self._scratch.run("SELECT hashes FROM rows WHERE number = ?", row.number)
            fresh.append(_mended(row, wrong[0][0]) if wrong else row, ())
        for run, key, value in self._scratch.stream("SELECT run, key, value FROM cells"):
            fresh.set_cells(run, [(key, value)])
        for name, value in self._store.execute("SELECT name, value FROM settings"):
            fresh.set_setting(name, value)
        self._drop_bad_checkpoint(fresh)

    def _drop_bad_checkpoint(self, store: SqlStore) -> None:
        if "checkpoint" in self.problems:
            store.execute("DELETE FROM settings WHERE name = 'checkpoint'")

    def _checkpoint(self, trust: Trust) -> Checkpoint | None:
        """A key that has since been distrusted will do: the question is what this log once said."""
        if (note := self._store.setting("checkpoint")) is None:
            return None
        with contextlib.suppress(Invalid, TypeError):
            text, signers = open_note(note, trust.logs)
            if signers and ((head := parse_checkpoint(text)).size or head.root == EMPTY_ROOT):
                return head
        self._note("checkpoint", "the copy of the last checkpoint is damaged, so it cannot vouch for the log")
        return None

    def _follow_log(self, *, to_repair: bool) -> None:
        """With `to_repair`, over what was logged since the snapshot, perhaps on top of wrong cells."""
        tree, head = self._refold.tree, self._head
        for row, right, cells in self._refold.rest():
            self._compare_row(row, right)
            for key in cells if to_repair else ():
                self._suspect(home_of(right.run, key), key)
            if head and head.size == tree.size:
                if head.root != tree.root():
                    cause = f"the first {head.size} entries are not those of the last checkpoint"
                    raise Invalid("forked", cause, self._doubted)
                self._doubted = None
            self.entries = tree.size
            if self._progress and tree.size % _PROGRESS_EVERY == 0:
                self._progress(tree.size)
        if head and head.size > tree.size:
            raise Invalid(
                "rolled_back", f"it is missing, though the log once signed a checkpoint of {head.size}", tree.size
            )
        if "file" in self.problems and max(self._store.size(), repair.entries_indexed(self._store)) > tree.size:
            raise Invalid("missing_entry", "it is missing", tree.size)

    def _compare_row(self, row: Row, right: Row) -> None:
        stored = row.hashes if isinstance(row.hashes, bytes) else b""
        if self._doubted is None and stored != right.hashes:
            self._doubted = row.number
        if self._doubted is not None:
            for level, start in enumerate(range(0, len(right.hashes), HASH_BYTES)):
                node = slice(start, start + HASH_BYTES)  # over the last 2^level entries
                if stored[node] == right.hashes[node] and row.number - 2**level < self._doubted:
                    self._doubted = None
                    break
        if row == right:
            return
        if stored != right.hashes:
            self._note("hashes", f"entry {row.number}: its Merkle hashes are not those that the log gives")
        if wrong := [name for name in repair.LOOK_UP if getattr(row, name) != getattr(right, name)]:
            self._note("look_up", f"entry {row.number}: its look-up columns are wrong: {', '.join(wrong)}")
        if (row.detail, row.reading) != (right.detail, right.reading):
            self._note(
                "detail", f"entry {row.number}, of the run {right.run}: its detail is not the one that was logged"
            )
        self._scratch.run("INSERT INTO rows VALUES (?, ?)", row.number, right.hashes)

    def _compare_cells(self) -> None:
        scratch = self._scratch
        for run, key, value in self._store.stream("SELECT run, key, value FROM cells", ()):
            scratch.run("INSERT OR IGNORE INTO seen VALUES (?, ?)", run, key)
            if (right := scratch.run("SELECT value FROM cells WHERE run = ? AND key = ?", run, key)) != [(value,)]:
                self._wrong_cell(run, key, "is not what the log gives" if right else "has no entry behind it")
            elif key.startswith(QUESTIONS) and not _covers(self._store.listed(run, key), listed_in(value)):
                self._wrong_cell(run, key, "has a question that the inbox does not list")
        unseen = (
            "SELECT run, key FROM cells WHERE NOT EXISTS (SELECT 1 FROM seen WHERE (run, key) = (cells.run, cells.key))"
        )
        for run, key in scratch.stream(unseen):
            self._wrong_cell(run, key, "is missing")

    def _wrong_cell(self, run: str, key: str, fault: str) -> None:
        self._note("cells", f"the counter {key} of the run {run} {fault}")
        self._suspect(run, key)

    def _suspect(self, run: str, key: str) -> None:
        self._scratch.run("INSERT OR IGNORE INTO suspects VALUES (?, ?)", run, key)

    def _note(self, code: str, fault: str) -> None:
        self.problems.setdefault(code, Problem(code, fault, 0)).count += 1


def _covers(listed: list[Listed], open_questions: list[Listed]) -> bool:
    lapses = {item[:2]: item.lapses for item in sorted(listed)}
    return all(lapses.get(item[:2], 0) >= item.lapses for item in open_questions)


def _mended(row: Row, hashes: bytes) -> Row:
    """From the row as it is now, since an erasure may have come between. A damaged detail stays, as evidence."""
    right = derived(row, Entry(row.stored))
    return right._replace(hashes=hashes, detail=row.detail, reading=row.reading)
