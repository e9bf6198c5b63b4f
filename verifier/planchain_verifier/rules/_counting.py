"""What a step's limits count: each value of `per` apart, within a `window`, over all runs if it is `shared`."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from planchain_schemas import cbor
from planchain_schemas.records import Plan
from planchain_schemas.scope import CallRule, Step
from planchain_schemas.stamps import Charge
from planchain_schemas.values import Number, Value

from . import _cells as cells
from ._cells import CALLS, GIVEN_BACK, USED, Sums, total_of
from ._digests import caseless, keyed
from ._lineage import CompiledStep, Lineage, has_memory
from ._state import Changes, State
from ._stops import run_time
from ._tallies import Count


class LimitUse(NamedTuple):
    """How much of one of a step's numbers is used."""

    what: str | None  # the argument that is added up; None for calls
    used: Number | None  # None if there is a count for each value, and the plans do not say which value
    limit: Number
    value: Value = None  # of `per`
    frees_at: int | None = None  # when a window next lets a charge go


def is_tallied(step: Step) -> bool:
    """Otherwise its limits read the step's own cell."""
    return step.per is not None or once_is_tallied(step)


def once_is_tallied(step: Step) -> bool:
    return step.window is not None or step.shared is not None


def value_digest(state: State, lineage: Lineage, step: CompiledStep, purpose: str, value: Value) -> bytes:
    """Runs share no secret, and a count must outlast erasure, so the digest of a shared step's value is not keyed."""
    if step.step.shared is None:
        return keyed(state.key, purpose, step.plan.id, step.name, value)
    return hashlib.sha256(cbor.encode((purpose, lineage.root.log, step.step.shared, value))).digest()


def tally_key(state: State, lineage: Lineage, step: CompiledStep, digest: bytes | None) -> str:
    if step.step.shared is None:
        return cells.tally_key(step.key, digest)
    return cells.tally_key(cells.shared_key(state.trust.first_key(lineage.owner), step.step.shared), digest)


def numbers(step: Step) -> Iterator[tuple[str | None, str, Number]]:
    """Each limit: the argument that it adds up, its name in a tally, and its number."""
    if step.max_calls is not None:
        yield None, CALLS, step.max_calls
    yield from ((name, total_of(name), limit) for name, limit in sorted((step.max_total or {}).items()))


def sums_of(calls: int, totals: dict[str, Number] | None) -> Sums:
    return {CALLS: calls} | {total_of(name): amount for name, amount in (totals or {}).items()}


def counted(state: State, lineage: Lineage, charges: Iterable[Charge], time: int, *, undone: bool = False) -> Changes:
    """The tallies and `once_per` values after a call at `time` is charged, or with `undone` has its charges back."""
    changes: Changes = {}
    tallies: dict[str, tuple[Sums, int | None]] = {}
    for charge in charges:
        step = lineage.step(charge.plan, charge.step)
        charged: list[tuple[bytes | None, Sums]] = []
        if is_tallied(step.step):
            charged += ((digest, sums_of(charge.calls, charge.totals)) for digest in charge.per or [None])
        if once_is_tallied(step.step):
            charged += ((digest, {CALLS: 1}) for digest in charge.once)
        else:
            changes |= {cells.once_key(digest): GIVEN_BACK if undone else USED for digest in charge.once}
        for digest, sums in charged:  # two steps may share one count, which the call then adds to once
            other, _ = tallies.get(key := tally_key(state, lineage, step, digest), ({}, None))
            tallies[key] = other | {name: max(it, other.get(name, 0)) for name, it in sums.items()}, step.step.window
    for key, (sums, window) in tallies.items():
        count = Count(state, key)
        changes |= count.given_back(sums, time) if undone else count.charged(sums, time, window)
    return changes


def limit_uses(
    state: State, lineage: Lineage, step: CompiledStep, clock: int, per: bytes | None = None
) -> Iterator[LimitUse]:
    """`per` is the digest of a value, as a charge has it, in place of the one that the plans name."""
    now, window, value = run_time(state, clock), step.step.window, None if per else _pinned(lineage, step)
    key = tally_key(state, lineage, step, per) if per else shown_tally(state, lineage, step)
    count = Count(state, key) if key else None
    own = state.step_use(step.key)
    used = count.used(now, window) if count else sums_of(own.calls, own.totals)
    for what, name, limit in numbers(step.step):
        if is_tallied(step.step) and not count:
            yield LimitUse(what, None, limit)
        else:
            frees_at = count.falls_to(name, limit, now, window) if count and window else None
            yield LimitUse(what, used.get(name, 0), limit, value, frees_at)


def shown_tally(state: State, lineage: Lineage, step: CompiledStep) -> str | None:
    """The key of the step's one count that concerns this agent. The counts for other values are other people's."""
    if step.step.per is None:
        return tally_key(state, lineage, step, None) if is_tallied(step.step) else None
    if (value := _pinned(lineage, step)) is None or (step.step.shared is None and state.key is None):
        return None
    return tally_key(state, lineage, step, value_digest(state, lineage, step, "per", caseless(value, lineage.version)))


def _pinned(lineage: Lineage, step: CompiledStep) -> Value:
    """The only value of `per` that some plan allows in the step's calls, as a parameter does."""
    tools = [rule.tool for rule in step.step.rules if isinstance(rule, CallRule)]
    for plan in lineage.plans if step.step.per else ():
        rules = (call.rule for tool in tools for call in plan.allow.calls.for_tool(tool))
        stated = [(rule.args or {}).get(step.step.per or "") for rule in rules]
        if (
            len(values := {constraint.equals if constraint else None for constraint in stated}) == 1
            and None not in values
        ):
            return values.pop()
    return None


def shares_state(plan: Plan) -> bool:
    """Whether the run can change cells that other runs read. One that was started from an issued plan only reads."""
    return has_memory(plan) or bool(plan.starters) or any(step.shared for step in (plan.scope.steps or {}).values())
