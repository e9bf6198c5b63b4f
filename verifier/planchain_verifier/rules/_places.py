"""The paths that rules are matched against: names beneath a folder, and their twins where that is another worktree."""

from collections.abc import Sequence

from planchain_schemas.details import Worktree
from planchain_schemas.effects import PathEffect

from ..patterns._paths import Twinned


def beneath(folder: PathEffect, name: str, worktrees: Sequence[Worktree]) -> PathEffect:
    """What a recursive effect does to one name. The empty name is the folder's own."""
    if not name:
        return twinned(folder, worktrees)
    real, *others = (f"{path.rstrip('/')}/{name}" for path in (folder.path, *folder.written))
    return twinned(PathEffect(kind=folder.kind, path=real, written=tuple(others), part=folder.part), worktrees)


def twinned(effect: PathEffect, worktrees: Sequence[Worktree]) -> PathEffect:
    """Every worktree around a path restricts it, so none can be hidden by another. Only the innermost can grant."""
    twins, granted_as = [], None
    for worktree in sorted(worktrees, key=lambda worktree: len(worktree.path)):
        real, *others = (_twin(path, worktree) for path in (effect.path, *effect.written))
        if real or any(others):
            twins.append(PathEffect(kind=effect.kind, path=real or effect.path, written=tuple(filter(None, others))))
        if real:
            granted_as = twins[-1] if worktree.granted else None
    return Twinned(**dict(effect), twins=tuple(twins), granted_as=granted_as) if twins else effect


def _twin(path: str, worktree: Worktree) -> str | None:
    # The workspace's own worktree may lie inside another.
    if not _within(path, worktree.path) or (_within(path, worktree.like) and _within(worktree.like, worktree.path)):
        return None
    return worktree.like + path.removeprefix(worktree.path)


def _within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + "/")
