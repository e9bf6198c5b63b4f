"""Moves a child plan's or a grant's free text to its detail, since any of it could name the run's subject."""

import os
from typing import Any

from planchain_schemas.details import OwnParams
from planchain_schemas.scope import Constraint, ParamValue, Scope
from planchain_verifier.rules import OWN_MARK, Terms, mark, with_constraints, with_rules, with_texts


def set_apart(terms: Terms, root: Scope) -> tuple[Terms, OwnParams | None]:
    """What the signed root plan states is in the log for good anyway, so it stays where it is."""
    stated = {value for value in _without(root, set())[1].values() if not OWN_MARK.fullmatch(str(value))}
    rest, values = _without(terms, stated)
    if not values:
        return terms, None
    own = OwnParams(salt=os.urandom(16), values=values)
    return rest.model_copy(update={"own_params": own.digest}), own


def _without(terms: Terms, kept: set[ParamValue]) -> tuple[Terms, dict[str, ParamValue]]:
    values: dict[str, ParamValue] = {}

    def moved(value: ParamValue | None, name: str | None = None) -> str | None:
        if value is None or isinstance(value, bool) or value in kept:
            return None
        values[name := name or f"@{len(values) + 1}"] = value
        return name

    def text(written: str, name: str | None = None) -> str:
        return mark(name) if (name := moved(written, name)) else written

    def constraint(it: Constraint, _: bool) -> Constraint:
        names: dict[Any, str] = {key: name for key in ("equals", "min", "max") if (name := moved(getattr(it, key)))}
        return it.model_copy(update={**dict.fromkeys(names), "params": (it.params or {}) | names}) if names else it

    terms = with_rules(terms, lambda rule: with_texts(with_constraints(rule, constraint), text))
    if isinstance(terms, Scope):
        return terms.model_copy(update={"goal": text(terms.goal, "@goal")}), values
    return terms, values
