"""Constraints that a search cannot see into: `from` turns on a run's history, `host` and `links` on a URL parser, and
`param` on a value that is not known.

For a search, a child's are taken to fit every value, and a parent's to fit none, unless the child plainly repeats or
narrows them. So a search that finds no widening has still proved that there is none.
"""

from collections.abc import Mapping

from planchain_schemas.scope import Constraint

from ..patterns._constraints import Test, compile_constraint
from ._evident import constraint_within

_KEYS = ("origins", "host", "links", "params")
_KINDS = ("origins", "host", "links", "param")


def opaque_keys(test: Test) -> set[str]:
    return {part.kind for part in test.walk() if part.kind in _KINDS}


def at_most(constraint: Constraint) -> Constraint:
    """Fits every value that the constraint could fit."""
    return _settled(constraint, None, fits=True)


def at_least(constraint: Constraint, child: Constraint | None) -> Constraint:
    """Of the values that fit the child, fits only those that certainly fit the constraint."""
    return _settled(constraint, child, fits=False)


def _settled(ours: Constraint, child: Constraint | None, *, fits: bool) -> Constraint:
    fields: Mapping[str, Constraint] = (child and child.fields) or {}
    inner = {
        "negated": ours.negated and _settled(ours.negated, None, fits=not fits),
        "each": ours.each and _settled(ours.each, child and child.each, fits=fits),
        "fields": ours.fields and {key: _settled(it, fields.get(key), fits=fits) for key, it in ours.fields.items()},
        "any_of": ours.any_of and tuple(_settled(option, child, fits=fits) for option in ours.any_of),
    }
    opaque = Constraint(origins=ours.origins, host=ours.host, links=ours.links, params=ours.params)
    if not fits and opaque != Constraint() and not (child and _plainly_within(child, opaque)):
        return Constraint(any_of=(), optional=ours.optional)
    return ours.model_copy(update=inner | dict.fromkeys(_KEYS))


def _plainly_within(inner: Constraint, outer: Constraint) -> bool:
    return constraint_within(compile_constraint(inner, "/").present, compile_constraint(outer, "/"))
