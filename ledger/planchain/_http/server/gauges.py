"""Metrics that are read from the store at each scrape. No label holds an argument or a parameter."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple, cast

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from planchain._approvals.pending import each_open
from planchain._publishing.backend import LocalBackend
from planchain._writer.stores import Query, Row
from planchain_schemas.records import Plan
from planchain_schemas.stamps import Charge
from planchain_verifier.log import Signed, unsafe_reopen
from planchain_verifier.rules import LimitUse, State, limit_uses

_OLD_PLANS_A_SCRAPE = 1000
_RECENT_VALUES, _FULLEST_KEPT = 1024, 16
_NO_VALUE = bytes(32)


class WaitingQuestions(Collector):
    def __init__(self, reader: Callable[[], LocalBackend]) -> None:
        self._reader = reader

    def collect(self) -> Iterator[GaugeMetricFamily]:
        now = (reader := self._reader()).now()
        asked = each_open(reader, lambda state, row, question, clock: row.time)
        yield GaugeMetricFamily("planchain_questions_waiting", "Calls and requests that wait for a person.", len(asked))
        age = max(0, now - min(asked, default=now)) / 1000
        yield GaugeMetricFamily("planchain_oldest_question_seconds", "How long the oldest of them has waited.", age)


class _Limit(NamedTuple):
    owner: str
    name: str


class _Stated(NamedTuple):
    """Where a shared limit was last stated."""

    number: int
    run: str
    step: str


class SharedLimits(Collector):
    """Each is read by the numbers and window of the latest plan that states it.

    One with `per` may have millions of counts, so it shows the fullest among those that this replica has charged.
    """

    def __init__(self, reader: Callable[[], LocalBackend]) -> None:
        self._reader, self._lock = reader, threading.Lock()
        self._limits: dict[_Limit, _Stated] = {}
        self._read: range | None = None  # the entries among which plans have been looked for
        self._charged: deque[Charge] = deque(maxlen=_RECENT_VALUES)
        self._fullest: dict[_Limit, set[bytes]] = {}

    def note(self, charges: Iterable[Charge]) -> None:
        self._charged.extend(charge for charge in charges if charge.per)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = ("owner", "limit", "of")
        used = GaugeMetricFamily("planchain_shared_limit_used", "How much of a shared limit is used.", labels=labels)
        most = GaugeMetricFamily("planchain_shared_limit_max", "What its latest plan allows.", labels=labels)
        with self._lock:
            self._find_limits(reader := self._reader())
            charged = [self._charged.popleft() for _ in range(len(self._charged))]
            for limit, stated in self._limits.items():
                values = {digest for charge in charged if charge.step == stated.step for digest in charge.per}
                for use in reader.inspect(stated.run, partial(self._uses, limit, values, reader.now())):
                    of = "calls" if use.what is None else f"total {use.what}"
                    used.add_metric((*limit, of), float(use.used or 0))
                    if use.limit:  # otherwise it is switched off, or was a parameter that has been erased
                        most.add_metric((*limit, of), float(use.limit))
        yield from (used, most)

    def _find_limits(self, reader: LocalBackend) -> None:
        """New plans, and a share of the older ones, so that the first scrape of a long log is quick too."""
        with reader.lock:
            size = reader.store.size()
        read, plans = range(size, size) if self._read is None else self._read, Query(kinds=("plan",), newest_first=True)
        older = list(islice(reader.rows(plans._replace(stop=read.start)), _OLD_PLANS_A_SCRAPE))
        owner_of = reader.trust().first_key
        for row in chain(reader.rows(plans._replace(start=read.stop, stop=size)), older):
            self._take_limits(row, owner_of)
        self._read = range(older[-1].number if len(older) == _OLD_PLANS_A_SCRAPE else 0, size)

    def _take_limits(self, row: Row, owner_of: Callable[[str], str]) -> None:
        signed = cast("Signed[Plan]", unsafe_reopen(row.envelope))
        for name, step in (signed.record.scope.steps or {}).items():
            if step.shared:
                limit = _Limit(owner_of(signed.record.owner(signed.signer)), step.shared)
                stated = _Stated(row.number, row.run, name)
                self._limits[limit] = max(stated, self._limits.get(limit, stated))

    def _uses(self, limit: _Limit, charged: set[bytes], now: int, state: State) -> list[LimitUse]:
        lineage = state.lineage(state.run)
        step = lineage.step(lineage.plans[0].id, self._limits[limit].step)
        if step.step.per is None:
            return list(limit_uses(state, lineage, step, now))
        values = {_NO_VALUE, *charged, *self._fullest.get(limit, ())}
        by_value = [[(use, value) for use in limit_uses(state, lineage, step, now, value)] for value in values]
        ranked = [sorted(uses, key=lambda pair: -(pair[0].used or 0)) for uses in zip(*by_value, strict=True)]
        self._fullest[limit] = {value for uses in ranked for _, value in uses[:_FULLEST_KEPT]}
        return [uses[0][0] for uses in ranked]
