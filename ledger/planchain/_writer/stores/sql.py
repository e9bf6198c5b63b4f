"""The queries that every SQL store shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from planchain._errors import damaged

from . import Query, Row, is_storable
from .inbox import QUESTIONS, Listed, listed_in

COLUMNS = ", ".join(Row._fields)
INSERT = f"INSERT INTO entries ({COLUMNS}) VALUES {{}}"
SET_CELLS = "INSERT INTO cells (run, key, value) VALUES {} ON CONFLICT (run, key) DO UPDATE SET value = excluded.value"
_INSERT_ONE, _SET_CELL = INSERT.format(f"({', '.join('?' * len(Row._fields))})"), SET_CELLS.format("(?, ?, ?)")
_SET_SETTING = (
    "INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)
PAGE_BYTES = 8 * 2**20
PAGE_ROWS = 512
_HELD_BYTES = 8 * 2**20


@dataclass(slots=True)
class Held:
    """What a transaction has yet to send. Sent together, a group of any size costs the same few statements."""

    rows: dict[bytes, Row] = field(default_factory=dict)
    cells: dict[tuple[str, str], bytes] = field(default_factory=dict)
    size: int = 0
    absent: set[bytes] = field(default_factory=set)  # ids that the database is known not to have


class SqlStore(ABC):
    """Used by one thread at a time. Every failure is a `LedgerError` that names the cause."""

    name: str  # where it is, with no password
    remains: str  # where erased details can still be after `scrub`
    _held: Held | None = None
    _CELL = "SELECT value FROM cells WHERE run = ? AND key = ?"

    def execute(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """Run one statement with `?` placeholders, and return its rows."""
        if self._held is not None:
            self._send_held()
        return self._run(sql, values)

    @abstractmethod
    def _run(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """The same, blind to what is held."""

    @abstractmethod
    def _send(self, rows: Collection[Row], cells: dict[tuple[str, str], bytes]) -> None: ...

    @abstractmethod
    def _present(self, record_ids: Sequence[bytes]) -> Iterable[tuple[bytes]]: ...

    @abstractmethod
    def stream(self, sql: str, values: Sequence[object]) -> Iterator[Any]:
        """The same, a row at a time."""

    @abstractmethod
    def writing(self, *, durable: bool = False) -> AbstractContextManager[None]:
        """One transaction under the log's write lock. With `durable`, it and all before it survive power loss."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Reads that all see one moment. In a store that only reads, that moment is durable by their end."""

    @abstractmethod
    def reads_only(self) -> bool:
        """Whether it is on a read-only mount, or a standby."""

    @abstractmethod
    def changed(self) -> bool:
        """Whether anyone else may have committed since this was last asked."""

    @abstractmethod
    def scrub(self, *, wait: bool) -> bool:
        """Outside a transaction, leave no copy of what was erased. False if a reader still holds one.

        Without `wait`, do only what holds nobody up.
        """

    @abstractmethod
    def another(self) -> "SqlStore":
        """The same log, for another thread."""

    @abstractmethod
    def disconnect(self) -> None:
        """Let go of connections. The next use opens new ones."""

    def _value(self, sql: str, *values: object) -> Any:
        found = self.execute(sql, values)
        return found[0][0] if found else None

    def _send_held(self) -> None:
        if (held := self._held) is not None and (held.rows or held.cells):
            self._send(held.rows.values(), held.cells)
            self._held = Held(absent=held.absent - held.rows.keys())

    def size(self) -> int:
        return int(self._value("SELECT coalesce(max(number) + 1, 0) FROM entries"))

    def landmarks(self, number: int) -> tuple[str | None, bytes | None, int | None, bytes | None]:
        """At one moment: the trust file, this entry's envelope, and the number and envelope of the last entry."""
        ((trust, asked, last_number, last),) = self.execute(
            "SELECT (SELECT value FROM settings WHERE name = 'trust'), "
            "(SELECT envelope FROM entries WHERE number = ?), (SELECT max(number) FROM entries), "
            "(SELECT envelope FROM entries ORDER BY number DESC LIMIT 1)",
            (number,),
        )
        return trust, asked, last_number, last

    def append(self, row: Row, cells: Iterable[tuple[str, bytes]]) -> None:
        """Add an entry, and set cells of its run."""
        if (held := self._held) is None:
            self._run(_INSERT_ONE, row)
        else:
            held.rows[row.id] = row
            held.size += len(row.envelope) + len(row.detail or b"") + len(row.reading or b"")
        self.set_cells(row.run, cells)

    def set_cells(self, run: str, cells: Iterable[tuple[str, bytes]]) -> None:
        held = self._held
        for key, value in cells:
            if key.startswith(QUESTIONS):
                self._set_listed(run, key, listed_in(value))
            if held is None:
                self._run(_SET_CELL, (run, key, value))
            else:
                held.cells[run, key] = value
                held.size += len(key) + len(value)
        if held is not None and held.size > _HELD_BYTES:
            self._send_held()

    def listed(self, run: str, cell: str) -> list[Listed]:
        found = self._run("SELECT id, approved, lapses FROM inbox WHERE run = ? AND cell = ?", (run, cell))
        return [Listed(*fields) for fields in found]

    def _set_listed(self, run: str, cell: str, listed: list[Listed]) -> None:
        before = set(self.listed(run, cell))
        for gone in before.difference(listed):
            self._run("DELETE FROM inbox WHERE run = ? AND id = ? AND approved = ? AND lapses = ?", (run, *gone))
        for new in set(listed) - before:
            self._run("INSERT INTO inbox (run, cell, id, approved, lapses) VALUES (?, ?, ?, ?, ?)", (run, cell, *new))

    def _in_inbox(self, approved: int, time: int) -> str:
        """A condition on entries. It lists their numbers, since a planner might answer a join by reading them all."""
        its_number = "(SELECT number FROM entries WHERE entries.id = inbox.id)"
        sql = f"SELECT {its_number} FROM inbox WHERE approved = ? AND lapses > ?"
        numbers = (number for (number,) in self.execute(sql, (approved, time)) if number is not None)
        return f"number IN ({', '.join(map(str, (-1, *numbers)))})"

    def erase(self, run: str, before: int, *, key: bool, params: bool = False) -> None:
        """Delete what can be erased of a run's entries with a lower `seq`, and with `key` its root plan's reading."""
        if params:  # any later refusal may quote them
            self.execute("UPDATE entries SET message = NULL WHERE run = ? AND message IS NOT NULL", (run,))
        self.execute(  # a later refusal may quote the user's words, a task or a rejection's reason
            "UPDATE entries SET message = NULL WHERE run = ? AND seq >= ? AND kind = 'action' AND message IS NOT NULL "
            "AND EXISTS (SELECT 1 FROM entries WHERE run = ? AND seq < ? AND kind IN ('hearing', 'task', 'approval') "
            "AND detail IS NOT NULL)",
            (run, before, run, before),
        )
        self.execute(
            "UPDATE entries SET tool = NULL, message = NULL, detail = NULL, "
            "reading = CASE WHEN kind = 'plan' THEN reading END "
            "WHERE run = ? AND seq < ? AND (detail IS NOT NULL OR message IS NOT NULL)",
            (run, before),
        )
        if key:
            self.execute("UPDATE entries SET reading = NULL WHERE run = ? AND kind = 'plan'", (run,))

    def foresee(self, record_ids: Sequence[bytes]) -> None:
        """This transaction will judge a group of records: look them up at once, and hold its writes back."""
        self._send_held()
        self._held = Held(absent=set(record_ids).difference(found for (found,) in self._present(record_ids)))

    def row(self, record_id: bytes) -> Row | None:
        if (held := self._held) is not None and (record_id in held.rows or record_id in held.absent):
            return held.rows.get(record_id)
        found = self._run(f"SELECT {COLUMNS} FROM entries WHERE id = ?", (record_id,))
        return Row(*found[0]) if found else None

    def ids_between(self, low: bytes, high: bytes, limit: int) -> list[bytes]:
        return [
            row[0]
            for row in self.execute("SELECT id FROM entries WHERE id BETWEEN ? AND ? LIMIT ?", (low, high, limit))
        ]

    def rows(self, query: Query, limit: int) -> list[Row]:
        """The first rows that match; fewer than `limit` if they are large, but none only when none match."""
        if not is_storable(f"{query.run}{query.agent}{query.tool}"):
            return []
        run = query.run or (query.agent and query.agent.partition("/")[0])
        conditions = {
            "number >= ?": query.start,
            "number < ?": query.stop,
            "run = ?": run,
            "agent = ?": query.agent,
            "verdict = ?": query.verdict,
            "tool = ?": query.tool,
            "time >= ?": query.since,
            "time < ?": query.until,
        }
        used = {sql: value for sql, value in conditions.items() if value is not None}
        where = [*used, *[f"kind IN ({', '.join('?' * len(query.kinds))})"] * bool(query.kinds)]
        # A partial index serves only a query that repeats its condition word for word.
        where += ["verdict = 'ask'"] * (query.verdict == "ask") + ["kind = 'plan'"] * (tuple(query.kinds) == ("plan",))
        times = enumerate((query.waiting_at, query.approved_at))
        where += (self._in_inbox(approved, time) for approved, time in times if time is not None)
        order = "DESC" if query.newest_first else "ASC"
        sql = f"SELECT {COLUMNS} FROM entries WHERE {' AND '.join(where)} ORDER BY number {order} LIMIT ?"
        return self.page(sql, (*used.values(), *query.kinds, limit), order)

    def all_rows(self, query: Query, around: Callable[[], AbstractContextManager[None]] = nullcontext) -> Iterator[Row]:
        """Every row that matches. Each page is read inside `around`, and handed over outside it."""
        while True:
            with around():
                page = self.rows(query, PAGE_ROWS)
            if not page:
                return
            yield from page
            last = page[-1].number
            query = query._replace(stop=last) if query.newest_first else query._replace(start=last + 1)

    def page(self, sql: str, values: Sequence[object], order: str) -> list[Row]:
        """The rows of a query, up to the first that takes them past `PAGE_BYTES`."""
        page, size = [], 0
        for fields in self.stream(sql, values):
            page.append(row := Row(*fields))
            size += len(row.detail or b"") + len(row.reading or b"")
            if size > PAGE_BYTES:
                break
        return page

    def last_stamp(self, run: str) -> bytes | None:
        if not is_storable(run):
            return None
        stamp: bytes | None = self._value("SELECT stamp FROM entries WHERE run = ? ORDER BY number DESC LIMIT 1", run)
        return stamp

    def hashes(self, number: int) -> bytes:
        hashes: bytes | None = self._value("SELECT hashes FROM entries WHERE number = ?", number)
        if hashes is None:
            raise damaged(f"entry {number} is missing")
        return hashes

    def cell(self, run: str, key: str) -> bytes | None:
        if self._held is not None and (run, key) in self._held.cells:
            return self._held.cells[run, key]
        found = self._run(self._CELL, (run, key)) if is_storable(run + key) else None
        return found[0][0] if found else None

    def setting(self, name: str) -> str | None:
        value: str | None = self._value("SELECT value FROM settings WHERE name = ?", name)
        return value

    def set_setting(self, name: str, value: str) -> None:
        self.execute(_SET_SETTING, (name, value))
