"""The questions by which a child's unstated parts are filled in from its parent."""

from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from planchain_schemas._scope import OTHER_ARGUMENTS, Constraint

from .._match._constraints import compile_constraint
from .._match._globs import glob_matcher, parse_glob
from .._match._paths import path_glob
from .._match._patterns import Pattern, head, literal, tail
from .._match._times import WIDEST_ZONE, read_moment
from .._match._urls import url_glob
from ._evident import glob_within
from ._languages import shortest
from ._search import NOTHING
from ._values import Goal, Values
from ._work import MAX_WORK, Unprovable, Work

_WORK = MAX_WORK // 100  # these are asked of many pairs, and nothing is granted on their word
_NUMBERS = (int, Decimal)
_moment = lru_cache(maxsize=4096)(read_moment)


def maps_overlap(stated: Mapping[str, Constraint], parent: Mapping[str, Constraint] | None, workspace: str) -> bool:
    """Whether each stated argument could have a value that both maps admit. What cannot be decided counts as yes.

    The empty list does not count: it fits every `each`, so it would pull in maps that have nothing to do with this one.
    """
    if parent is None:
        return True
    pairs = []
    for name, ours in stated.items():
        if name != OTHER_ARGUMENTS and (name in parent or OTHER_ARGUMENTS not in parent):
            theirs = parent[name] if name in parent else Constraint(any_of=(), optional=True)
            if _plainly_apart(ours, theirs, workspace):
                return False
            pairs.append((ours, theirs))
    not_empty = Goal(compile_constraint(Constraint(each=Constraint(any_of=())), workspace), True, False)
    for pair in pairs:
        goals = [Goal(compile_constraint(constraint, workspace), True, True) for constraint in pair]
        try:
            if Values(workspace, Work(_WORK)).find([*goals, not_empty]) is NOTHING:
                return False
        except Unprovable:
            continue
    return True


def _plainly_apart(ours: Constraint, theirs: Constraint, workspace: str) -> bool:
    """Spares a search for most pairs, when one tool has a long list of maps. False proves nothing."""
    if ours.optional and theirs.optional:
        return False
    if ours.any_of is not None or theirs.any_of is not None:
        first, second = _listed(ours), _listed(theirs)
        return None not in first and None not in second and first.isdisjoint(second)
    if ours.equals is not None and theirs.equals is not None:
        return ours.equals != theirs.equals
    if ours.each is not None and theirs.each is not None:
        return ours.each.each is None and _plainly_apart(ours.each, theirs.each, workspace)
    if ours.glob is not None and theirs.glob is not None:
        return _ends_apart(parse_glob(ours.glob), parse_glob(theirs.glob))
    if ours.email is not None and theirs.email is not None:
        return _ends_apart(parse_glob(ours.email.lower()), parse_glob(theirs.email.lower()))
    if ours.path is not None and theirs.path is not None:
        return _ends_apart(path_glob(ours.path, workspace).pattern, path_glob(theirs.path, workspace).pattern)
    if ours.url is not None and theirs.url is not None:
        one, other = url_glob(ours.url), url_glob(theirs.url)
        return not (one.resembles(other.host) or other.resembles(one.host)) or _ends_apart(one.pattern, other.pattern)
    return _below(ours, theirs) or _below(theirs, ours)


def _listed(constraint: Constraint) -> set[object]:
    """Its literals, and None if it has any other option."""
    options = [constraint] if constraint.any_of is None else constraint.any_of
    return {None if option.optional else option.equals for option in options}


def _below(lower: Constraint, upper: Constraint) -> bool:
    if isinstance(lower.max, str) and isinstance(upper.min, str):
        last, first = _moment(lower.max), _moment(upper.min)
        if last is None or first is None:
            return False
        return last.last + (0 if last.offset is first.offset is None else 2 * WIDEST_ZONE) < first.first
    top: Any = lower.equals if lower.max is None else lower.max
    bottom: Any = upper.equals if upper.min is None else upper.min
    return type(top) in _NUMBERS and type(bottom) in _NUMBERS and top < bottom


def _ends_apart(first: Pattern, second: Pattern) -> bool:
    ours, theirs = head(first), head(second)
    if not (ours.startswith(theirs) or theirs.startswith(ours)):
        return True
    ours, theirs = tail(first), tail(second)
    return not (ours.endswith(theirs) or theirs.endswith(ours))


def names_within(inner: str, outer: str) -> bool:
    """Whether `outer` matches every tool name that `inner` does. What cannot be decided counts as no."""
    if glob_within(inner, outer):
        return True
    if literal(parse_glob(inner)) is not None or _ends_apart(parse_glob(inner), parse_glob(outer)):
        return False
    try:
        return shortest([parse_glob(inner), parse_glob("?*")], [parse_glob(outer)], Work(_WORK)) is None
    except Unprovable:
        return False


def names_overlap(first: str, second: str) -> bool:
    """Whether some tool name matches both globs. What cannot be decided counts as yes."""
    if first == second:
        return True
    if _ends_apart(parse_glob(first), parse_glob(second)):
        return False
    for ours, theirs in ((first, second), (second, first)):
        if (name := literal(parse_glob(ours))) is not None:
            return glob_matcher(theirs)(name)
    try:
        return shortest([parse_glob(first), parse_glob(second), parse_glob("?*")], [], Work(_WORK)) is not None
    except Unprovable:
        return True
