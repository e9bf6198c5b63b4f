"""Steps and budgets: what a call would charge, and whether the run's history has room for it."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import compress
from typing import Any, NamedTuple

from planchain_schemas.limits import MAX_ONCE_VALUES
from planchain_schemas.stamps import Charge, Code
from planchain_schemas.values import Number, Value, add, is_amount, subtract

from .._text import describe_counting, wait
from ..kinds._kind import Subject
from ._attempt import Attempt
from ._cells import CALLS, EVERY_STEP, Sums, once_key, total_of
from ._counting import is_tallied, once_is_tallied, sums_of, tally_key, value_digest
from ._digests import caseless, one_spelling
from ._lineage import CompiledStep, Lineage, Referred
from ._state import State
from ._stops import run_time
from ._tallies import Count
from ._verdicts import Finding


class Uses(NamedTuple):
    """How one call uses one step."""

    times: int
    repeats: bool  # it may be any number of times more
    completes: bool  # the call's success would make the step done


class Elsewhere(NamedTuple):
    """What other runs bring to a call."""

    recalled: Sequence[str]  # the marks on what it loads
    full: Sequence[str]  # shared steps that have no room, whatever the state shows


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
            if step.step.shared and attempt.reading:
                counts = _shared_uses(lineage, attempt, step)
            certain = (effect for effect in (*by_name, *matching) if effect.kind == "call" or effect.vouched)
            found[step.key] = Uses(
                times=(sum(counts) if exact else len(matching)) or 1,  # beside its effects, the name is no further use
                repeats=exact and any(effect.kind != "call" and effect.repeats for effect in matching),
                completes=not attempt.any_fault and any(map(step.rules.strict, certain)),
            )
    return found


def _shared_uses(lineage: Lineage, attempt: Attempt, step: CompiledStep) -> list[int]:
    """A call adds to a count once, so that must cover its effects on every step that has the count."""
    counting = (step.step.shared, step.step.per)
    alike = [other.rules for other in lineage.steps if (other.step.shared, other.step.per) == counting]
    return [
        attempt.count_reached(effect, lambda reached: any(rules.loose(reached) for rules in alike))
        for effect in attempt.effects(lineage)
    ]


def charge_steps(
    state: State, lineage: Lineage, attempt: Attempt, elsewhere: Elsewhere, clock: int, *, might_be_any: bool
) -> tuple[tuple[Charge, ...], list[Finding], tuple[str, ...]]:
    """The charge to each step that the call matches, or with `might_be_any` to all; what the steps object to; and the
    names of the shared ones that have no room.
    """
    used, now = steps_used(lineage, attempt), run_time(state, clock)
    charges, unseen, objections, full = [], [], [], []
    for step in lineage.steps:
        if step.key in used:
            check = _StepCheck(state, lineage, used, elsewhere, step, attempt.args, now)
            charges.append(check.charge)
            objections += check.objections
            if check.lacks and step.step.shared:
                full.append(step.name)
        elif might_be_any:
            unseen.append(Charge(plan=step.plan.id, step=step.name, calls=1))
    return (*charges, *unseen), objections, tuple(full)


def next_use_objection(state: State, lineage: Lineage, step: CompiledStep, clock: int) -> Finding | None:
    """What the step would say to one more use, by a call that has no arguments."""
    used = {step.key: Uses(1, repeats=False, completes=False)}
    check = _StepCheck(state, lineage, used, Elsewhere((), ()), step, {}, run_time(state, clock))
    return next(iter(check.objections), None)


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
        elsewhere: Elsewhere,
        step: CompiledStep,
        args: dict[str, Any],
        now: int,
    ) -> None:
        self._state, self._lineage, self._used, self.step, self._now = state, lineage, used, step, now
        self.objections: list[Finding] = []
        self.lacks: list[Finding] = []  # those that find no room
        self._check_order(elsewhere.recalled)
        per = self._per(args)
        self._counts = self._counts_of(per)
        self.charge = Charge(
            plan=step.plan.id,
            step=step.name,
            calls=self._calls(),
            totals=self._totals(args) or None,
            once=self._once(args),
            per=per,
            done=self._done() if used[step.key].completes else None,
        )
        if step.step.shared and step.name in elsewhere.full:  # this run's own charges do not tell how much was left
            self.objections = [it for it in self.objections if it not in self.lacks]
            self._fail("over_limit", "had no room left, by the ledger's count of all the runs that share it")

    def _fail(self, code: Code, note: str) -> None:
        step = self.step
        finding = Finding(code, f"Step `{step.name}` {note}", step.plan, step=step)
        # No approval can make an amount readable, so none can let one go uncounted.
        if step.step.ask and code != "unreadable":
            finding = finding._replace(code="needs_approval", asks=f"{code} {step.key}".encode())
        self.objections.append(finding)
        if code == "over_limit":
            self.lacks.append(finding)

    def _check_order(self, recalled: Sequence[str]) -> None:
        for before in self.step.after:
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
        for closer in self.step.until:
            if closer.key in self._used or self._state.step_use(closer.key).calls:
                self._fail("closed", f"is open only until `{closer.name}` is first used")
            elif is_recalled(self._state, self._lineage, closer, recalled):
                self._fail(
                    "closed", f"is open only until `{closer.name}`, which came before something that this run recalled"
                )

    def _per(self, args: dict[str, Any]) -> tuple[bytes, ...]:
        if (name := self.step.step.per) is None:
            return ()
        values = [caseless(value, self._lineage.version) for value in self._values(args, name, "counts for each")]
        if len(digests := self._digests("per", values)) < len(values) or "" in values:
            self._fail("unreadable", f"counts for each `{name}`, so none may be empty or given twice")
            return ()
        return digests

    def _counts_of(self, per: tuple[bytes, ...]) -> list[tuple[Count | None, Sums]]:
        """Each count that the call would add to, and what it holds."""
        step = self.step.step
        if not is_tallied(step):
            use = self._state.step_use(self.step.key)
            return [(None, sums_of(use.calls, use.totals))]
        counts = map(self._count, [None] if step.per is None else per)
        return [(count, count.used(self._now, step.window)) for count in counts]

    def _calls(self) -> int:
        calls, limit = self._used[self.step.key].times, self.step.step.max_calls
        if limit is not None and self._used[self.step.key].repeats:
            advice = "write out each use as a command of its own"
            self._fail("unreadable", f"allows {limit} in all, and nothing says how many this would add; {advice}")
        elif limit is not None and (lack := self._lack(CALLS, calls, limit)):
            used, when = lack
            counting = describe_counting(self.step.step) or " in all"
            self._fail("over_limit", f"allows {limit}{counting}, {used} are used, and this would add {calls}{when}")
        return calls

    def _totals(self, args: dict[str, Any]) -> dict[str, Number]:
        totals = {}
        for name, limit in sorted((self.step.step.max_total or {}).items()):
            amount = args.get(name)
            if not isinstance(amount, int | Decimal) or isinstance(amount, bool) or not is_amount(amount):
                self._fail("unreadable", f"adds up `{name}`, which must be a number of zero or more")
                continue
            totals[name] = amount
            if lack := self._lack(total_of(name), amount, limit):
                used, when = lack
                left, counting = max(0, subtract(limit, used)), describe_counting(self.step.step)
                self._fail("over_limit", f"allows a total `{name}` of {limit}{counting}, and {left} is left{when}")
        return totals

    def _lack(self, name: str, amount: Number, limit: Number) -> tuple[Number, str] | None:
        """If a count has no room for the amount: how much of it is used, and words on when it will have."""
        lacking = [(count, sums.get(name, 0)) for count, sums in self._counts if add(sums.get(name, 0), amount) > limit]
        if not lacking:
            return None
        return max(used for _, used in lacking), self._when([it for it, _ in lacking], name, subtract(limit, amount))

    def _when(self, counts: Sequence[Count | None], name: str, most: Number) -> str:
        window = self.step.step.window
        times = [count.falls_to(name, most, self._now, window) for count in counts if count and window]
        known = [time for time in times if time is not None]
        return f"; there will be room for this call in {wait(max(known) - self._now)}" if known else ""

    def _once(self, args: dict[str, Any]) -> tuple[bytes, ...]:
        step = self.step.step
        if (name := step.once_per) is None:
            return ()
        values = [one_spelling(value, self._lineage.version) for value in self._values(args, name, "counts once per")]
        digests, when = self._digests("once", values), ""
        if once_is_tallied(step):
            had = [count for count in map(self._count, digests) if count.used(self._now, step.window).get(CALLS)]
            is_used, when = bool(had), self._when(had, CALLS, 0)
        else:
            is_used = any(self._state.is_used(once_key(digest)) for digest in digests)
        if is_used or len(digests) < len(values):
            counting = describe_counting(step.model_copy(update={"per": None}))
            self._fail(
                "over_limit", f"allows one call for each `{name}`{counting}, and this one has had its call{when}"
            )
        return digests

    def _values(self, args: dict[str, Any], name: str, counts: str) -> list[Value]:
        value = args.get(name)
        values = value if isinstance(value, list) else [value]
        # A runtime could pass off a used value as a new one by sending its digest, which a receipt accepts for it.
        if not 0 < len(values) <= MAX_ONCE_VALUES or any(isinstance(item, list | bytes | None) for item in values):
            wanted = f"a value or up to {MAX_ONCE_VALUES} values, and not binary"
            self._fail("unreadable", f"{counts} `{name}`, which must be {wanted}")
            return []
        return values

    def _digests(self, purpose: str, values: list[Value]) -> tuple[bytes, ...]:
        return tuple(sorted({value_digest(self._state, self._lineage, self.step, purpose, it) for it in values}))

    def _count(self, digest: bytes | None) -> Count:
        return Count(self._state, tally_key(self._state, self._lineage, self.step, digest))

    def _done(self) -> int | None:
        """Success counts only if the call begins after every call that resets the step has finished."""
        resets = [self._state.step_use(reset.key) for reset in self.step.reset_by]
        if any(reset.key in self._used for reset in self.step.reset_by) or any(use.running for use in resets):
            return None
        return sum(use.calls for use in resets)
