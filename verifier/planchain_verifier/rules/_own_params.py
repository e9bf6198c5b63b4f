"""In a run with a subject, a record below the root keeps its goal and its values in its own detail.

They are put back before the root's parameters are bound, and count as erased as soon as those do.
"""

from typing import Any, TypeVar, cast

from planchain_schemas.details import Detail, OwnParams
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_ENVELOPE_BYTES
from planchain_schemas.records import Record
from planchain_schemas.scope import Constraint, Grant, Scope

from ..log import Invalid, Signed
from ._params import OWN_MARK, Terms, with_constraints, with_rules, with_texts

_Record = TypeVar("_Record", bound=Record)
_FIELDS = {"plan": "scope", "refinement": "scope", "delegation": "scope", "request": "grant", "reanchor": "grant"}


def own_digest(record: Record) -> bytes | None:
    """Of the parameters that have yet to be put back in the record."""
    terms: Scope | Grant | None = getattr(record, _FIELDS[record.kind]) if record.kind in _FIELDS else None
    return terms.own_params if terms else None


def with_detail(signed: Signed[_Record], detail: Detail | None) -> Signed[_Record]:
    """The record with its own parameters put back, or as it is if its detail is absent. Raises `Invalid`."""
    if detail is None or own_digest(signed.record) is None:
        return signed
    if detail.own_params is None:
        raise Invalid("malformed", f"the {signed.record.kind}'s detail lacks its own parameters")
    return restored(signed, detail.own_params)


def restored(signed: Signed[_Record], own: OwnParams) -> Signed[_Record]:
    field = _FIELDS[signed.record.kind]
    try:
        terms = put_back(getattr(signed.record, field), own)
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None
    return signed._replace(record=cast("_Record", signed.record.model_copy(update={field: terms})))


def put_back(terms: Terms, own: OwnParams) -> Terms:
    """Raises `Malformed`. Each value stands in one place, so the result is about as small as any signed plan."""
    if own.digest != terms.own_params:
        raise Malformed("these are not the parameters that the record commits to")
    if len(own.to_bytes()) > MAX_ENVELOPE_BYTES:
        raise Malformed(f"a record's own parameters may take {MAX_ENVELOPE_BYTES:,} bytes")
    unused = dict(own.values)

    def text(written: str) -> str:
        if (found := OWN_MARK.fullmatch(written)) is None:
            return written
        if not isinstance(value := unused.pop(found[1], None), str):
            raise Malformed(f"the record has no text `{found[1]}` of its own, or uses it twice")
        return value

    def constraint(it: Constraint, _: bool) -> Constraint:
        values: dict[Any, Any] = {key: unused.pop(name) for key, name in (it.params or {}).items() if name in unused}
        if any(getattr(it, key) is not None or isinstance(value, bool) for key, value in values.items()):
            raise Malformed("a record's own parameter must be a text or a number, in a place that has no other")
        others = {key: name for key, name in (it.params or {}).items() if key not in values}
        return it.model_copy(update={"params": others or None, **values}) if values else it

    terms = with_rules(terms, lambda rule: with_constraints(with_texts(rule, text), constraint))
    goal: dict[str, str] = {"goal": text(terms.goal)} if isinstance(terms, Scope) else {}
    return terms.model_copy(update={"own_params": None, **goal})
