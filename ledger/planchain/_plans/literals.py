"""Constraints that fit the values that were seen and no others.

Nothing tells an amount from an account's number, or a note from a recipient, so only a person widens one.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from planchain_schemas.limits import MAX_NAME
from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint
from planchain_verifier.rules import LONG_TEXT

from .constraints import ANY

MAX_DEPTH = 8


def literal_arguments(seen: Sequence[Mapping[str, Any]], secret: Collection[str] = ()) -> dict[str, Constraint]:
    """No constraint can read a secret, so it is free."""
    sent: dict[str, list[Any]] = {}
    for args in seen:
        for name, value in args.items():
            sent.setdefault(name, []).append(value)
    return {
        name: ANY if name in secret else _literals(values, optional=len(values) < len(seen))
        for name, values in sent.items()
    }


def unquotable(args: Mapping[str, Any], secret: Collection[str] = (), depth: int = 0) -> list[str]:
    """The arguments that a plan cannot hold as they are: long, binary, nested too deeply, or known only by a digest."""
    return [
        name
        for name, value in args.items()
        if name not in secret and (name == OTHER_ARGUMENTS or len(name) > MAX_NAME or not _is_quotable(value, depth))
    ]


def _is_quotable(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        return depth < MAX_DEPTH and not unquotable(value, (), depth + 1)
    if isinstance(value, list):
        return depth < MAX_DEPTH and all(_is_quotable(item, depth + 1) for item in value)
    return len(value) <= LONG_TEXT if isinstance(value, str) else not isinstance(value, bytes)


def _literals(values: Sequence[Any], *, optional: bool) -> Constraint:
    scalars = {(type(value).__name__, value) for value in values if not isinstance(value, list | dict | None)}
    choices = [Constraint(equals=value) for _, value in sorted(scalars)]
    if lists := [value for value in values if isinstance(value, list)]:
        choices.append(Constraint(each=_literals([item for items in lists for item in items], optional=False)))
    if maps := [value for value in values if isinstance(value, dict)]:
        choices.append(Constraint(fields=literal_arguments(maps)))
    optional |= any(value is None for value in values)
    if len(choices) == 1:
        return choices[0].model_copy(update={"optional": optional})
    return Constraint(any_of=tuple(choices), optional=optional or not choices)
