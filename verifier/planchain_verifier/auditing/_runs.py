"""The states of all the runs in a log, small enough to hold for millions of entries.

What grows with every entry is packed into one table, and a run that has been idle for long is compressed.
"""

import zlib
from collections import OrderedDict
from hashlib import blake2s

from planchain_schemas import cbor
from planchain_schemas.records import Record
from planchain_schemas.stamps import Charge, Stamp

from ..log._signatures import Signed, unsafe_reopen
from ..log._trust import Trust
from ..rules._cells import Used
from ..rules._state import Cell, Changes, Past, State

AWAKE_RUNS = 512

_DIGEST_BYTES, _NUMBER_BYTES = 32, 4
_ROW_BYTES = _DIGEST_BYTES + _NUMBER_BYTES
_ZLIB_WINDOW, _MAX_PRIMERS = 2**15, 256


class _Table:
    """Maps digests to small numbers in 36 bytes each, where a `dict` takes 150."""

    def __init__(self) -> None:
        self._buckets: dict[int, bytes] = {}

    def add(self, digest: bytes, number: int) -> None:
        slot = hash(digest) & 0xFFFF  # seeded for each process, so a log cannot be made to fill one bucket
        self._buckets[slot] = self._buckets.get(slot, b"") + digest + number.to_bytes(_NUMBER_BYTES)

    def get(self, digest: bytes) -> int | None:
        bucket = self._buckets.get(hash(digest) & 0xFFFF, b"")
        start = bucket.find(digest)
        while start > 0 and start % _ROW_BYTES:
            start = bucket.find(digest, start + 1)
        return None if start < 0 else int.from_bytes(bucket[start + _DIGEST_BYTES : start + _ROW_BYTES])


class _PackedState(State):
    def __init__(self, run: str, trust: Trust, table: _Table) -> None:
        super().__init__(run, trust)
        self._table = table
        self._prefix = run.encode() + b"/"  # no run's name has a slash, so runs cannot reach each other's rows
        self._asked = b"", b""  # an entry is looked for just before it is added
        self._distinct: list[Past] = []  # most entries of a run have the same few
        self._numbers: dict[Past, int] = {}
        self._packed_cells: dict[str, bytes] = {}
        self._envelopes: dict[bytes, bytes] = {}

    def load_cell(self, key: str, kind: type[Cell]) -> Cell | None:
        return kind.from_bytes(self._packed_cells[key]) if key in self._packed_cells else None

    def load_record(self, record_id: bytes) -> Signed[Record] | None:
        return unsafe_reopen(self._envelopes[record_id]) if record_id in self._envelopes else None

    def past(self, record_id: bytes) -> Past | None:
        self._asked = record_id, self._row(b"entry/" + record_id)
        number = self._table.get(self._asked[1])
        return None if number is None else self._distinct[number]

    def remember(self, signed: Signed[Record], stamp: Stamp) -> None:
        past = Past.of(signed.record, stamp)
        if past.charges:  # amounts and `once_per` values differ for each call, and its outcome needs neither
            charges = (Charge(plan=it.plan, step=it.step, calls=it.calls, done=it.done) for it in past.charges)
            past = past._replace(charges=tuple(charges))
        row = self._asked[1] if self._asked[0] is signed.id else self._row(b"entry/" + signed.id)
        self._table.add(row, self._number(past))

    def is_used(self, key: str) -> bool:
        return self._table.get(self._row(key.encode())) is not None

    def advance(self, signed: Signed[Record], stamp: Stamp, changes: Changes) -> None:
        super().advance(signed, stamp, changes)
        for key, cell in changes.items():
            if type(cell) is Used:
                del self.cells[key]
                self._table.add(self._row(key.encode()), 0)

    def pack(self) -> bytes:
        cells = self._packed_cells | {key: cell.to_bytes() for key, cell in self.cells.items() if cell is not None}
        envelopes = self._envelopes | {record_id: signed.envelope for record_id, signed in self.records.items()}
        pasts = [(*past[:-1], [charge.to_bytes() for charge in past.charges]) for past in self._distinct]
        return cbor.encode((self.last and self.last.to_bytes(), self.key, cells, [*envelopes.items()], pasts))

    def unpack(self, data: bytes) -> None:
        last, self.key, self._packed_cells, envelopes, pasts = cbor.decode(data)
        self._envelopes = dict(envelopes)
        self.last = last and Stamp.from_bytes(last)
        for kind, agent, verdict, charges in pasts:
            self._number(Past(kind, agent, verdict, tuple(map(Charge.from_bytes, charges))))

    def _number(self, past: Past) -> int:
        number = self._numbers.setdefault(past, len(self._distinct))
        if number == len(self._distinct):
            self._distinct.append(past)
        return number

    def _row(self, name: bytes) -> bytes:
        return blake2s(self._prefix + name).digest()


class Runs:
    def __init__(self, trust: Trust) -> None:
        self._trust, self._table = trust, _Table()
        self._awake: OrderedDict[str, _PackedState] = OrderedDict()
        self._asleep: dict[str, bytes] = {}  # the number of a primer, then the compressed state
        self._primers = [b""]  # runs mostly repeat a few plans, so earlier states are zlib's dictionary

    def state(self, run: str) -> State:
        """The run's state, which is empty if it has not begun. Ask again after touching other runs."""
        if run in self._awake:
            self._awake.move_to_end(run)
            return self._awake[run]
        if len(self._awake) >= AWAKE_RUNS:
            self._put_to_sleep(self._awake.popitem(last=False)[1])
        state = self._awake[run] = _PackedState(run, self._trust, self._table)
        if packed := self._asleep.pop(run, None):
            state.unpack(zlib.decompressobj(zdict=self._primers[packed[0]]).decompress(packed[1:]))
        return state

    def _put_to_sleep(self, state: _PackedState) -> None:
        data, primer = state.pack(), self._primers[-1]
        compressor = zlib.compressobj(zdict=primer)
        packed = bytes((len(self._primers) - 1,)) + compressor.compress(data) + compressor.flush()
        self._asleep[state.run] = packed
        if 4 * len(packed) > len(data) and len(self._primers) < _MAX_PRIMERS:
            self._primers.append((primer + data)[-_ZLIB_WINDOW:])
