"""Steps and budgets: what a call would charge, and whether the run's history has room for it."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

from planchain_schemas.limits import MAX_ONCE_VALUES
from planchain_schemas.stamps import Charge, Code
from planchain_schemas.values import Number, add, is_amount, subtract

from ..kinds._kind import Subject
from ._attempt import Attempt
from ._cells import EVERY_STEP, once_key
from ._digests import keyed, one_spelling
from ._lineage import CompiledStep, Lineage, Referred
from ._state import State
from ._verdicts import Finding


class Uses(NamedTuple):
    """How one call uses one step."""

    times: int
    repeats: bool  # it may be any number of times more
    completes: bool  # the call's success would make the step done


def steps_used(lineage: Lineage, attempt: Attempt) -> dict[str, Uses]:
    """By the step's key. Charging is loose, and completing is strict."""
    found, effects = {}, attempt.effects(lineage)
    named: tuple[Subject, ...] = (attempt.by_name,) if lineage.tool(attempt.tool).has_effects else ()
    for step in lineage.steps:
        counts = [attempt.count_reached(effect, step.rules.loose) for effect in effects]
        matching = list(compress(effects, counts))
        by_name = [call for call in named if step.rules.loose(call)]
        if matching or by_name:
            exact = lineage.version.counts_every_use
            certain = (effect for effect in (*by_name, *matching) if effect.kind == "call" or effect.vouched)
            found[step.key] = Uses(
                times=(sum(counts) if exact else len(matching)) or 1,  # beside its effects, the name is no further use
                repeats=exact and any(effect.kind != "call" and effect.repeats for effect in matching),
                completes=not attempt.any_fault and any(map(step.rules.strict, certain)),
            )
    return found


def charge_steps(
    state: State, lineage: Lineage, attempt: Attempt, recalled: Sequence[str], *, might_be_any: bool
) -> tuple[tuple[Charge, ...], list[Finding]]:
    """The charge to each step that the call matches, or with `might_be_any` to all, and what the steps object to."""
    if not lineage.steps:
        return (), []
    used = steps_used(lineage, attempt)
    checks = [
        _StepCheck(state, lineage, used, recalled, step, attempt.args) for step in lineage.steps if step.key in used
    ]
    unseen = (step for step in lineage.steps if might_be_any and step.key not in used)
    charges = (*(check.charge for check in checks), *(Charge(plan=it.plan.id, step=it.name, calls=1) for it in unseen))
    return charges, [objection for check in checks for objection in check.objections]


def is_done(state: State, step: Referred) -> bool:
    return state.step_use(step.key).done == sum(state.step_use(reset).calls for reset in step.reset_by)


def is_recalled(state: State, lineage: Lineage, step: Referred, loading: Sequence[str] = ()) -> bool:
    """Whether the run has loaded, or is `loading`, an item that was stored after a step of that name."""
    return lineage.remembers and not {step.name, EVERY_STEP}.isdisjoint((*state.marks().recalled, *loading))


def exhausted_budgets(state: State, lineage: Lineage, *, reserved: int = 0) -> Iterator[Finding]:
    """`reserved` calls count as made."""
    for plan in lineage.budgeted:
        spent = state.spent(plan.id)
        for name, limit in plan.budget.items():
            if getattr(spent, name) >= (limit - reserved if name == "calls" else limit):
                yield Finding("over_limit", f"The budget of {limit} {name} is used up", plan)


class _StepCheck:
    """One call against one step."""

    def __init__(
        self,
        state: State,
        lineage: Lineage,
        used: dict[str, Uses],
        recalled: Sequence[str],
        step: CompiledStep,
        args: dict[str, Any],
    ) -> None:
        self._state, self._lineage, self._used, self._step = state, lineage, used, step
        self.objections: list[Finding] = []
        self._check_order(recalled)
        self.charge = Charge(
            plan=step.plan.id,
            step=step.name,
            calls=self._calls(),
            totals=self._totals(args) or None,
            once=self._once(args),
            done=self._done() if used[step.key].completes else None,
        )

    def _fail(self, code: Code, note: str) -> None:
        step = self._step
        finding = Finding(code, f"Step `{step.name}` {note}", step.plan, step=step)
        # No approval can make an amount readable, so none can let one go uncounted.
        if step.step.ask and code != "unreadable":
            finding = finding._replace(code="needs_approval", asks=f"{code} {step.key}".encode())
        self.objections.append(finding)

    def _check_order(self, recalled: Sequence[str]) -> None:
        for before in self._step.after:
            if any(reset in self._used for reset in before.reset_by):
                self._fail("out_of_order", f"comes after `{before.name}`, which this same call would undo")
            elif not is_done(self._state, before):
                note = f"comes after `{before.name}`, which has not succeeded"
                if self._state.step_use(before.key).done is not None:
                    note += " since it was last reset"
                resets = [self._state.step_use(reset) for reset in before.reset_by]
                if any(use.running for use in resets):
                    note += "; a call that resets it has yet to report its outcome"
                if waited_for := next((call.hex()[:12] for use in resets for call in use.open), None):
                    note += f" (if {waited_for} is over, a person can say so: `planchain finish {waited_for} --failed`)"
                self._fail("out_of_order", note)
        for closer in self._step.until:
            if closer.key in self._used or self._state.step_use(closer.key).calls:
                self._fail("closed", f"is open only until `{closer.name}` is first used")
            elif is_recalled(self._state, self._lineage, closer, recalled):
                self._fail(
                    "closed", f"is open only until `{closer.name}`, which came before something that this run recalled"
                )

    def _calls(self) -> int:
        calls, limit = self._used[self._step.key].times, self._step.step.max_calls
        used = self._state.step_use(self._step.key).calls
        if limit is not None and self._used[self._step.key].repeats:
            advice = "write out each use as a command of its own"
            self._fail("unreadable", f"allows {limit} in all, and nothing says how many this would add; {advice}")
        elif limit is not None and used + calls > limit:
            self._fail("over_limit", f"allows {limit} in all, {used} are used, and this would add {calls}")
        return calls

    def _totals(self, args: dict[str, Any]) -> dict[str, Number]:
        totals, used = {}, self._state.step_use(self._step.key).totals or {}
        for name, limit in sorted((self._step.step.max_total or {}).items()):
            amount = args.get(name)
            if not isinstance(amount, int | Decimal) or isinstance(amount, bool) or not is_amount(amount):
                self._fail("unreadable", f"adds up `{name}`, which must be a number of zero or more")
                continue
            totals[name] = amount
            if add(used.get(name, 0), amount) > limit:
                left = max(0, subtract(limit, used.get(name, 0)))
                self._fail("over_limit", f"allows a total `{name}` of {limit}, and {left} is left")
        return totals

    def _once(self, args: dict[str, Any]) -> tuple[bytes, ...]:
        if (name := self._step.step.once_per) is None:
            return ()
        value = args.get(name)
        values = value if isinstance(value, list) else [value]
        # A runtime could pass off a used value as a new one by sending its digest, which a receipt accepts for it.
        if not 0 < len(values) <= MAX_ONCE_VALUES or any(isinstance(item, list | bytes | None) for item in values):
            wanted = f"a value or up to {MAX_ONCE_VALUES} values, and not binary"
            self._fail("unreadable", f"counts once per `{name}`, which must be {wanted}")
            return ()
        step, spelled = self._step, (one_spelling(value, self._lineage.version) for value in values)
        digests = sorted({keyed(self._state.key, "once", step.plan.id, step.name, value) for value in spelled})
        if len(digests) < len(values) or any(self._state.is_used(once_key(digest)) for digest in digests):
            self._fail("over_limit", f"allows one call for each `{name}`, and this one has had its call")
        return tuple(digests)

    def _done(self) -> int | None:
        """Success counts only if the call begins after every call that resets the step has finished."""
        resets = [self._state.step_use(reset.key) for reset in self._step.reset_by]
        if any(reset.key in self._used for reset in self._step.reset_by) or any(use.running for use in resets):
            return None
        return sum(use.calls for use in resets)
