"""Replaying a log: the state of each run, rebuilt from records and stamps. Audits, views and repairs all do it here."""

import struct
from collections import OrderedDict
from functools import lru_cache
from typing import Protocol

from planchain_schemas import cbor
from planchain_schemas.details import Detail
from planchain_schemas.records import Erasure, Record
from planchain_schemas.stamps import Stamp

from ..log import Invalid, Signed, Trust, unsafe_reopen
from ..rules._apply import apply
from ..rules._cells import home_of
from ..rules._own_params import own_digest
from ..rules._state import Changes, Past, State, Storage, is_scoped
from ._entry import Entry

RUNS_IN_MEMORY = 512
_KEPT = struct.Struct(">Q32s")  # the `seq` and the id of an entry whose detail is kept


class Scratch(Protocol):
    """A mapping of bytes to bytes, such as a `dict` or a `dbm` file."""

    def get(self, key: bytes, /) -> bytes | None: ...

    def __setitem__(self, key: bytes, value: bytes, /) -> None: ...


class Replay:
    """What grows with the log is kept in `scratch`, empty at the log's start. Memory is bounded if that is on disk."""

    def __init__(self, trust: Trust, scratch: Scratch | None = None) -> None:
        self._trust = trust
        self._scratch: Scratch = dict[bytes, bytes]() if scratch is None else scratch
        self._runs: OrderedDict[str, tuple[State, _RunScratch]] = OrderedDict()

    def state(self, run: str) -> State:
        """The run's state, which is empty if it has not begun. Ask again after touching other runs."""
        if run not in self._runs:
            if len(self._runs) >= RUNS_IN_MEMORY:
                self._runs.popitem(last=False)
            storage = _RunScratch(self._scratch, run)
            self._runs[run] = State(run, self._trust, storage), storage
        self._runs.move_to_end(run)
        return self._runs[run][0]

    def state_before(self, entry: Entry) -> State:
        """Raises `Invalid` unless the entry is the next of its run."""
        signed, seq = entry.signed, entry.stamp.seq
        state = self.state(signed.record.run)
        if state.past(signed.id) is not None:
            raise Invalid("repeated", f"the {signed.record.kind} {signed.id.hex()[:12]} is already in the log")
        if seq != state.next_seq:
            cause = f"it is stamped as number {seq} of the run {state.run!r}, where {state.next_seq} is due"
            raise Invalid("missing_entry" if seq > state.next_seq else "wrong_stamp", cause)
        return state

    def advance(self, entry: Entry) -> Changes:
        """Take the entry's stamp as it is. Whether the rules agree is for `judge_again` to say, before this."""
        state = self.state(entry.signed.record.run)
        try:
            changes = apply(state, entry.signed, entry.stamp)
        except (ArithmeticError, AttributeError, LookupError, ValueError):  # `apply` is for entries that were judged
            cause = f"this {entry.signed.record.kind} cannot follow the entries before it; audit the log"
            raise Invalid("malformed", cause) from None
        state.advance(entry.signed, entry.stamp, changes, entry.stored.reading)
        self._runs[state.run][1].save(entry, changes)
        state.trim()
        return changes


class _RunScratch(Storage):
    def __init__(self, scratch: Scratch, run: str) -> None:
        self._scratch, self._run = scratch, run
        self._prefix = run.encode() + b"/"  # no run's name has a slash, so runs cannot reach each other's keys

    def save(self, entry: Entry, changes: Changes) -> None:
        signed, stamp, stored = entry.signed, entry.stamp, entry.stored
        # Only an outcome needs more than the verdict, and only of a call that was charged or that feeds a source.
        more = stored.stamp if stamp.charges or stamp.feeds else None
        known = (signed.record.kind, signed.record.agent, stamp.verdict)
        values = {
            b"last": stored.stamp,
            b"p" + signed.id: cbor.encode((*known, more)) if more else _packed(*known, None),
        }
        if stored.detail and (
            signed.record.kind in ("plan", "hearing", "task", "approval") or own_digest(signed.record)
        ):
            values[b"d" + signed.id] = stored.detail
            values[b"kept"] = (self._get(b"kept") or b"") + _KEPT.pack(stamp.seq, signed.id)
        if isinstance(signed.record, Erasure):
            values |= self._erased(signed.record)
        if is_scoped(signed.record, stamp):
            values[b"r" + signed.id] = stored.envelope
        if signed.record.kind == "plan" and stored.reading:
            values[b"key"] = stored.reading
        for key, value in values.items():
            self._scratch[self._prefix + key] = value
        for name, cell in changes.items():
            self._scratch[self._cell_key(name)] = cell.to_bytes()

    def _erased(self, erasure: Erasure) -> dict[bytes, bytes]:
        """A state that is saved for a later audit must not hold what the ledger has erased."""
        kept = self._get(b"kept") or b""
        gone = [b"d" + record_id for seq, record_id in _KEPT.iter_unpack(kept) if seq < erasure.before]
        return dict.fromkeys([*gone, *[b"key"] * erasure.key], b"") | {b"kept": kept[len(gone) * _KEPT.size :]}

    def last_stamp(self) -> Stamp | None:
        return Stamp.from_bytes(stamp) if (stamp := self._get(b"last")) else None

    def key(self) -> bytes | None:
        return self._get(b"key") or None

    def cell(self, key: str) -> bytes | None:
        return self._scratch.get(self._cell_key(key))

    def record(self, record_id: bytes) -> Signed[Record] | None:
        return unsafe_reopen(envelope) if (envelope := self._get(b"r" + record_id)) else None

    def past(self, record_id: bytes) -> Past | None:
        if (packed := self._get(b"p" + record_id)) is None:
            return None
        kind, agent, verdict, more = cbor.decode(packed)
        if more is None:
            return Past(kind, agent, verdict, ())
        stamp = Stamp.from_bytes(more)
        return Past(kind, agent, verdict, stamp.charges, stamp.feeds, stamp.time)

    def detail(self, record_id: bytes) -> Detail | None:
        return Detail.from_bytes(detail) if (detail := self._get(b"d" + record_id)) else None

    def _cell_key(self, key: str) -> bytes:
        return f"{home_of(self._run, key)}/c{key}".encode()

    def _get(self, key: bytes) -> bytes | None:
        return self._scratch.get(self._prefix + key)


@lru_cache(maxsize=1024)  # most entries of a run have the same few
def _packed(*past: object) -> bytes:
    return cbor.encode(past)
