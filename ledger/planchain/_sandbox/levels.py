"""How far a confined line may use each path: the verifier's answers, in the terms that a mount can express."""

import os
from collections.abc import Container, Iterable, Mapping
from enum import IntEnum

from planchain._effects.worktrees import upwards
from planchain_schemas.effects import PathEffect
from planchain_verifier.rules import Access

from .git import Repository, is_setting
from .listing import Kind
from .provided import is_within

ANY_NAME = "\x1f\x1e\x1d\x1c\x1f\x1e\x1d"  # only a wildcard matches it
_FEW = 32


class Level(IntEnum):
    HIDDEN = 0
    READ = 1
    WRITE = 2


def new_name(folder: str) -> str:
    return os.path.join(folder, ANY_NAME)


class Levels:
    """A folder has the level of a new name in it. What exists in it may have another."""

    def __init__(
        self, access: Access, provided: frozenset[str], repositories: Iterable[Repository], *, approved: bool = False
    ) -> None:
        """`approved` is for paths that a person has let this line use, which may be git's settings."""
        self.access, self._provided, self._workspace = access, provided, access.lineage.root.workspace
        # History holds every file, so git works only where the tree as a whole may be read.
        self.repositories = [it for it in repositories if not access.objection("read", new_name(it.top))]
        self._git_folders = {folder for it in self.repositories for folder in it.folders}
        self._writes = all(any(rule.kind == "write" for rule in plan.scope.allow) for plan in access.lineage.plans)
        self._approved = approved

    def of(self, path: str, kind: Kind, *, is_new: bool = False) -> Level:
        if kind == "unlisted":
            return Level.HIDDEN
        name = new_name(path) if kind == "folder" else path
        level = self._of_git(name) if self.is_in_git(name) else self._of_name(name, is_new=is_new or name != path)
        if level == Level.WRITE and (self.is_setting(name) or self._is_fixed(path, kind)):
            return Level.READ
        return level

    def of_many(self, kinds: Mapping[str, Kind], new: Container[str]) -> dict[str, Level]:
        """The same for each, but it asks once for all that the rules treat alike."""
        if len(kinds) < _FEW:
            return {path: self.of(path, kind, is_new=path in new) for path, kind in kinds.items()}
        names = [*kinds, *(new_name(path) for path, kind in kinds.items() if kind == "folder")]
        reads, writes = (
            {name: number for number, group in enumerate(self.access.alike(use, names)) for name in group}
            for use in ("read", "write")
        )
        known: dict[object, Level] = {}
        levels, inside = {}, f"{self._workspace}/"
        for path, kind in kinds.items():
            name = new_name(path) if kind == "folder" else path
            is_ordinary = "/.git/" not in f"{path}/" and (path.startswith(inside) or not self._is_provided(path))
            key = (kind, reads[name], writes[name], writes[path], path in new) if is_ordinary else path
            if key not in known:
                known[key] = self.of(path, kind, is_new=path in new)
            levels[path] = known[key]
        return levels

    def named(self, effect: PathEffect) -> "Levels | None":
        if (wider := self.access.named(effect)) is None:
            return None
        return Levels(wider, self._provided, self.repositories, approved=effect.kind == "write")

    def is_setting(self, path: str) -> bool:
        return not self._approved and is_setting(path, self._git_folders)

    def is_in_git(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._git_folders)

    def _of_name(self, path: str, *, is_new: bool) -> Level:
        access = self.access
        writes = not access.objection("write", path)
        # What a command makes itself it may read back, unless a rule forbids that.
        if access.objection("read", path, needs_grant=not (self._is_provided(path) or (writes and is_new))):
            return Level.HIDDEN
        return Level.WRITE if writes else Level.READ

    def _is_provided(self, path: str) -> bool:
        """A workspace or a home folder may lie in a system folder, and is none."""
        above = upwards(path, below=self.access.lineage.root.home or "")
        return not is_within(path, self._workspace) and not self._provided.isdisjoint(above)

    def _of_git(self, path: str) -> Level:
        if self.access.objection("read", path, needs_grant=False):
            return Level.HIDDEN
        objection = self.access.objection("write", path, needs_grant=False)
        return Level.WRITE if self._writes and not (objection and objection.code == "denied") else Level.READ

    def _is_fixed(self, path: str, kind: Kind) -> bool:
        """A folder whose own name is restricted must take no new names either."""
        if kind != "folder" or self.is_in_git(path):
            return False
        return self.access.objection("write", path, needs_grant=False) is not None
