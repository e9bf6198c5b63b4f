"""The questions by which a child's unstated parts are filled in from its parent."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from planchain_schemas._scope import OTHER_ARGUMENTS, Constraint

from .._match._constraints import compile_constraint
from .._match._globs import glob_matcher, parse_glob
from .._match._patterns import head, literal
from ._evident import glob_within
from ._languages import shortest
from ._search import NOTHING
from ._values import Goal, Values
from ._work import MAX_WORK, Unprovable, Work

_WORK = MAX_WORK // 100  # these are asked of many pairs, and nothing is granted on their word
_ABSENT = Constraint(any_of=(), optional=True)


def maps_overlap(stated: Mapping[str, Constraint], parent: Mapping[str, Constraint] | None, workspace: str) -> bool:
    """Whether each stated argument could have a value that both maps admit. What cannot be decided counts as yes."""
    if parent is None:
        return True
    pairs = []
    for name, ours in stated.items():
        if name != OTHER_ARGUMENTS and (name in parent or OTHER_ARGUMENTS not in parent):
            theirs = parent.get(name, _ABSENT)
            if _plainly_apart(ours, theirs):
                return False
            pairs.append((ours, theirs))
    for pair in pairs:
        goals = [Goal(compile_constraint(constraint, workspace), True, True) for constraint in pair]
        try:
            if Values(workspace, Work(_WORK)).find(goals) is NOTHING:
                return False
        except Unprovable:
            continue
    return True


def _plainly_apart(ours: Constraint, theirs: Constraint) -> bool:
    """Spares a search for most pairs, when one tool has a long list of maps."""
    if ours.optional and theirs.optional:
        return False
    if ours.equals is not None and theirs.equals is not None:
        return ours.equals != theirs.equals
    if ours.glob is not None and theirs.glob is not None:
        return _start_apart(ours.glob, theirs.glob)
    return _below(ours, theirs) or _below(theirs, ours)


def _below(lower: Constraint, upper: Constraint) -> bool:
    top: Any = lower.equals if lower.max is None else lower.max
    bottom: Any = upper.equals if upper.min is None else upper.min
    return type(top) in (int, Decimal) and type(bottom) in (int, Decimal) and top < bottom


def _start_apart(first: str, second: str) -> bool:
    ours, theirs = head(parse_glob(first)), head(parse_glob(second))
    return not (ours.startswith(theirs) or theirs.startswith(ours))


def names_within(inner: str, outer: str) -> bool:
    """Whether `outer` matches every tool name that `inner` does. What cannot be decided counts as no."""
    if glob_within(inner, outer):
        return True
    if literal(parse_glob(inner)) is not None or _start_apart(inner, outer):
        return False
    try:
        return shortest([parse_glob(inner), parse_glob("?*")], [parse_glob(outer)], Work(_WORK)) is None
    except Unprovable:
        return False


def names_overlap(first: str, second: str) -> bool:
    """Whether some tool name matches both globs. What cannot be decided counts as yes."""
    if _start_apart(first, second):
        return False
    for ours, theirs in ((first, second), (second, first)):
        if (name := literal(parse_glob(ours))) is not None:
            return glob_matcher(theirs)(name)
    try:
        return shortest([parse_glob(first), parse_glob(second), parse_glob("?*")], [], Work(_WORK)) is not None
    except Unprovable:
        return True
