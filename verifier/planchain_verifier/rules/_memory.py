"""What a run has seen travels with what it remembers.

A stored item is marked with the names of the steps that its run had used. Loading it, in any run of the same owner,
closes whatever is open only `until` a step of one of those names.
"""

import hashlib
from collections import Counter
from typing import Any

from planchain_schemas import cbor
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_MARKS, MAX_MEMORY_KEYS
from planchain_schemas.scope import SUBJECT
from planchain_schemas.stamps import Stamp
from planchain_schemas.values import Value

from ._cells import EVERY_STEP, MARKS_KEY, MarkCounts, Marks, RunMarks, memory_key
from ._digests import caseless, trimmed
from ._lineage import Lineage
from ._state import Changes, State


def item_digest(lineage: Lineage, key: Value) -> bytes:
    """Runs share no secret, so this is not keyed. None names the items that were stored with no key."""
    if key is not None and _keys(key) != [key]:
        raise Malformed("a key is a whole number or text with no `*`; what was stored under any other has no key")
    return hashlib.sha256(cbor.encode(("memory", lineage.root.log, caseless(key, lineage.version)))).digest()


def stored_items(lineage: Lineage, tool: str, args: dict[str, Any]) -> tuple[bytes, ...]:
    if (contract := lineage.contract(tool)) is None or contract.stores is None:
        return ()
    # A key may name the subject, and its digest would confirm a guess at them for ever.
    keys = [] if SUBJECT in (lineage.root.params or ()) else _keys(args.get(contract.stores))
    return tuple(sorted({item_digest(lineage, key) for key in keys or [None]}))


def recalled_marks(
    state: State, lineage: Lineage, tool: str, args: dict[str, Any], claimed: Stamp | None
) -> tuple[str, ...]:
    """A load that names no key may return any item, and an item that was stored with no key may answer any load."""
    if (contract := lineage.contract(tool)) is None or contract.loads is None:
        return ()
    if claimed is not None:
        return claimed.recalled
    if keys := _keys(args.get(contract.loads)):
        names = {name for key in (*keys, None) for name in _marks(state, lineage, item_digest(lineage, key))}
    else:
        names = set(_counts(state, lineage))
    return tuple(sorted(names))


def remember(state: State, lineage: Lineage, stamp: Stamp) -> Changes:
    """The marks that an allowed call adds to its run and to the items that it stores."""
    before = state.marks()
    recalled = {*before.recalled, *stamp.recalled}
    used = {*before.used, *recalled, *(charge.step for charge in stamp.charges)}
    after = RunMarks(used=tuple(sorted(used)), recalled=tuple(sorted(recalled)))
    changes: Changes = {} if after == before else {MARKS_KEY: after}
    if stamp.stored and used:
        counts = _counts(state, lineage)
        # An agent can invent steps without end. Past the limit, an item counts for every step.
        names = used if len(used | counts.keys()) <= MAX_MARKS else {EVERY_STEP}
        for item in stamp.stored:
            marks = set(_marks(state, lineage, item))
            counts.update(names - marks)
            changes[_key(state, lineage, item)] = Marks(names=tuple(sorted(marks | names)))
        changes[_key(state, lineage, None)] = MarkCounts(items=dict(counts))
    return changes


def clear(state: State, lineage: Lineage, item: bytes) -> Changes:
    counts = _counts(state, lineage) - Counter(_marks(state, lineage, item))
    return {_key(state, lineage, item): Marks(), _key(state, lineage, None): MarkCounts(items=dict(counts) or None)}


def _keys(value: Any) -> list[Value]:
    """Empty unless the value certainly names the items, as a pattern or a query does not."""
    keys = value if isinstance(value, list) else [value]
    named = all(type(key) is int or (type(key) is str and trimmed(key) and "*" not in key) for key in keys)
    return keys if named and len(keys) <= MAX_MEMORY_KEYS else []


def _marks(state: State, lineage: Lineage, item: bytes) -> tuple[str, ...]:
    return marks.names if (marks := state.cell(_key(state, lineage, item), Marks)) else ()


def _counts(state: State, lineage: Lineage) -> Counter[str]:
    return Counter(counts.items if (counts := state.cell(_key(state, lineage, None), MarkCounts)) else None)


def _key(state: State, lineage: Lineage, item: bytes | None) -> str:
    return memory_key(state.trust.first_key(lineage.owner), item)
