"""What the runs of a report charged to each limit that they share, and how often it had no room."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planchain_schemas.records import Outcome, Plan
from planchain_schemas.stamps import Charge
from planchain_schemas.values import Number, add, subtract
from planchain_verifier.explain import describe_counting, printable

from .entries import LogEntry, as_bound

_TERMS = 8  # wordings of one limit


@dataclass
class SharedLimit:
    name: str
    terms: Counter[str] = field(default_factory=Counter)  # each run holds it to its own numbers
    calls: int = 0
    totals: dict[str, Number] = field(default_factory=dict)
    full: int = 0  # calls that found no room

    def charge(self, charge: Charge, *, undone: bool = False) -> None:
        self.calls += -charge.calls if undone else charge.calls
        for name, amount in (charge.totals or {}).items():
            self.totals[name] = (subtract if undone else add)(self.totals.get(name, 0), amount)

    @property
    def charged(self) -> str:
        totals = (f"{amount:,} {printable(name)}" for name, amount in self.totals.items())
        return ", ".join((f"{self.calls:,} call{'s' * (self.calls != 1)}", *totals))

    def plain(self) -> dict[str, Any]:
        return {**vars(self), "terms": list(self.terms)}


class SharedLimits:
    def __init__(self) -> None:
        self.by_name: dict[str, SharedLimit] = {}
        self._running: dict[bytes, list[tuple[SharedLimit, Charge]]] = {}  # until the outcome, which may undo them

    def of(self, root: LogEntry, plan: Plan) -> dict[str, SharedLimit]:
        """A run's, by the name of the step."""
        found = {}
        for name, step in (as_bound(plan.scope, root.params).steps or {}).items():
            if step.shared:
                found[name] = limit = self.by_name.setdefault(step.shared, SharedLimit(step.shared))
                numbers = {"calls": step.max_calls, **(step.max_total or {})}
                stated = ", ".join(f"{top:,} {printable(what)}" for what, top in numbers.items() if top is not None)
                terms = (stated or f"one call for each `{step.once_per}`") + describe_counting(step)
                if terms in limit.terms or len(limit.terms) < _TERMS:
                    limit.terms[terms] += 1
        return found

    def add(self, entry: LogEntry, root: bytes, steps: dict[str, SharedLimit]) -> Iterator[str]:
        """Yields the name of each limit that had no room for the entry."""
        stamp, record = entry.stamp, entry.record
        for name in {steps[step].name for step in stamp.full if step in steps}:
            self.by_name[name].full += 1
            yield name
        # Two steps may share one count, which a call then adds to once.
        charged = {steps[it.step].name: it for it in stamp.charges if it.plan == root and it.step in steps}
        if charged and stamp.verdict == "allow":
            self._running[entry.signed.id] = [(self.by_name[name], charge) for name, charge in charged.items()]
            for limit, charge in self._running[entry.signed.id]:
                limit.charge(charge)
        elif isinstance(record, Outcome) and stamp.verdict == "allow":
            for limit, charge in self._running.pop(record.parent, ()):
                if record.undone:
                    limit.charge(charge, undone=True)
