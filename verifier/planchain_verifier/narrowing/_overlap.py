"""The questions by which a child's unstated parts are filled in from its parent."""

from collections.abc import Mapping

from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint

from ..patterns._constraints import compile_constraint
from ..patterns._globs import glob_matcher, parse_glob
from ..patterns._patterns import Pattern, head, literal, tail
from ._evident import glob_within
from ._languages import shortest
from ._opaque import at_most
from ._search import NOTHING
from ._values import Goal, Values
from ._work import MAX_WORK, Unprovable, Work

_WORK = MAX_WORK // 100  # these are asked of many pairs, and nothing is granted on their word


def maps_overlap(
    stated: Mapping[str, Constraint], parent: Mapping[str, Constraint] | None, workspace: str
) -> bool | None:
    """Whether each stated argument could have a value that both maps admit, or None if that cannot be decided.

    The empty list does not count: it fits every `each`, so it would pull in maps that have nothing to do with this one.
    """
    if parent is None:
        return True
    pairs = []
    for name, ours in stated.items():
        if name != OTHER_ARGUMENTS and (name in parent or OTHER_ARGUMENTS not in parent):
            theirs = parent[name] if name in parent else Constraint(any_of=(), optional=True)
            if _plainly_apart(ours, theirs):
                return False
            if ours.to_bytes() != theirs.to_bytes():
                pairs.append((ours, theirs))
    decided = True
    not_empty = Goal(compile_constraint(Constraint(each=Constraint(any_of=())), workspace), True, False)
    for pair in pairs:
        goals = [Goal(compile_constraint(at_most(constraint), workspace), True, True) for constraint in pair]
        try:
            if Values(workspace, Work(_WORK)).find([*goals, not_empty]) is NOTHING:
                return False
        except Unprovable:
            decided = False
    return decided or None


def _plainly_apart(ours: Constraint, theirs: Constraint) -> bool:
    """Spares a search where `CallIndex` is of no help: for lists of literals, and an argument that must be absent."""
    if ours.optional and theirs.optional:
        return False
    first, second = _listed(ours), _listed(theirs)
    return not second or (None not in first and None not in second and first.isdisjoint(second))


def _listed(constraint: Constraint) -> set[object]:
    """Its literals, and None if it has any other option."""
    options = [constraint] if constraint.any_of is None else constraint.any_of
    return {None if option.optional else option.equals for option in options}


def _ends_apart(first: Pattern, second: Pattern) -> bool:
    ours, theirs = head(first), head(second)
    if not (ours.startswith(theirs) or theirs.startswith(ours)):
        return True
    ours, theirs = tail(first), tail(second)
    return not (ours.endswith(theirs) or theirs.endswith(ours))


def names_within(inner: str, *outers: str) -> bool:
    """Whether the `outers` together match every tool name that `inner` does. What cannot be decided counts as no."""
    if any(glob_within(inner, outer) for outer in outers):
        return True
    pattern = parse_glob(inner)
    near = [theirs for theirs in map(parse_glob, outers) if not _ends_apart(pattern, theirs)]
    if literal(pattern) is not None or not near:
        return False
    try:
        return shortest([pattern, parse_glob("?*")], near, Work(_WORK)) is None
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
