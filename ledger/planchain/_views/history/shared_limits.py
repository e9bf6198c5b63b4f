"""What the runs of a report charged to each limit that they share, and how often it had no room."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from planchain_schemas.records import Outcome, Plan
from planchain_schemas.scope import Step
from planchain_schemas.stamps import Charge
from planchain_schemas.values import Number, add, subtract
from planchain_verifier.explain import describe_counting, printable

from .entries import LogEntry, as_bound

_TERMS = 8  # wordings of one limit


@dataclass
class SharedLimit:
    name: str
    terms: list[str] = field(default_factory=list)  # each run holds it to its own numbers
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
        return vars(self)


@dataclass(slots=True)
class SharedSteps:
    """Of one run."""

    root: bytes
    names: dict[str, str]  # by step: the name under which it is shared
    running: dict[bytes, dict[str, Charge]] = field(default_factory=dict)  # until the outcome, which may undo them


class SharedLimits:
    def __init__(self) -> None:
        self.by_name: dict[str, SharedLimit] = {}

    def of(self, root: LogEntry, plan: Plan) -> SharedSteps:
        names = {name: step.shared for name, step in (plan.scope.steps or {}).items() if step.shared}
        steps = (as_bound(plan.scope, root.params).steps or {}) if names else {}
        for step, name in names.items():
            limit = self.by_name.setdefault(name, SharedLimit(name))
            is_erased = root.params is None and any(
                place[1] == step for places in (plan.scope.limit_params or {}).values() for place in places
            )
            if not is_erased and len(limit.terms) < _TERMS and (terms := _terms(steps[step])) not in limit.terms:
                limit.terms.append(terms)
        return SharedSteps(root.signed.id, names)

    def add(self, entry: LogEntry, steps: SharedSteps) -> Iterator[str]:
        """Yields the name of each limit that had no room for the entry."""
        stamp, record, names = entry.stamp, entry.record, steps.names
        for name in {names[step] for step in stamp.full if step in names}:
            self.by_name[name].full += 1
            yield name
        if stamp.verdict != "allow":
            return
        if isinstance(record, Outcome):
            for name, charge in steps.running.pop(record.parent, {}).items():
                if record.undone:
                    self.by_name[name].charge(charge, undone=True)
        # Two steps may share one count, which a call then adds to once.
        if charged := {names[it.step]: it for it in stamp.charges if it.plan == steps.root and it.step in names}:
            steps.running[entry.signed.id] = charged
            for name, charge in charged.items():
                self.by_name[name].charge(charge)


def _terms(step: Step) -> str:
    numbers = {"calls": step.max_calls, **(step.max_total or {})}
    stated = ", ".join(f"{limit:,} {printable(what)}" for what, limit in numbers.items() if limit is not None)
    return (stated or f"one call for each `{step.once_per}`") + describe_counting(step)
