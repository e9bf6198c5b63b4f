"""What the facts keep of a search: every name if they are few, and otherwise one of each sort that rules tell apart."""

from collections.abc import Iterator, Sequence

from planchain_schemas.details import Facts, Worktree
from planchain_schemas.effects import Effect, PathEffect
from planchain_verifier.rules import Lineage, alike, beneath, effect_objections

from .disk import LiveDisk

_WHOLE_LISTINGS = 2000  # bytes of names in one call


def with_selections(lineage: Lineage, facts: Facts, effects: Sequence[Effect], disk: LiveDisk) -> Facts:
    listings, counts, room = dict(facts.beneath or {}), {}, _WHOLE_LISTINGS
    for key, names in disk.selections.items():
        users = [effect for effect in effects if isinstance(effect, PathEffect) and effect.beneath == key]
        size = len("/".join(names[: room + 2]).encode())
        if size <= room or not users or any(effect.kind != "read" for effect in users):
            listings[key], room = tuple(sorted(names)), max(0, room - size)
        else:
            groups = alike(lineage, users, names, facts.worktrees)
            listings[key], counts[key] = tuple(group[0] for group in groups), tuple(map(len, groups))
    sampled = {"counts": counts, "sampled_under": lineage.revision} if counts else {}
    return facts.model_copy(update={"beneath": listings, **sampled})


def denied_beneath(
    lineage: Lineage, effects: Sequence[Effect], disk: LiveDisk, worktrees: Sequence[Worktree]
) -> Iterator[tuple[Effect, set[str]]]:
    """Each effect that a plan denies, with the denied names of its selection. With none, it is itself denied."""

    def is_denied(effect: Effect) -> bool:
        return any(found.code == "denied" for found in effect_objections(lineage, effect, needs_grant=False))

    for effect in effects:
        if is_denied(beneath(effect, "", worktrees) if isinstance(effect, PathEffect) else effect):
            yield effect, set()
        elif isinstance(effect, PathEffect) and (names := disk.selections.get(effect.beneath or "")):
            groups = alike(lineage, [effect], names, worktrees)
            if denied := [group for group in groups if is_denied(beneath(effect, group[0], worktrees))]:
                yield effect, set().union(*denied)
