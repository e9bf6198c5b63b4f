"""Filters, which say what a walk takes from each folder and where it goes on."""

from dataclasses import dataclass
from hashlib import sha256
from typing import ClassVar, NamedTuple

from .wildcards import Wildcard


class Entries(NamedTuple):
    """The names in one folder."""

    files: list[str]  # all that is neither of the others
    folders: list[str]
    links: list[str]


@dataclass(frozen=True)
class Filter:
    """This one takes everything. A `prefix` is a folder's path from where the walk began, with its slash."""

    with_parents: ClassVar[bool] = False  # the folders on the way to a name count too
    only_tracked: ClassVar[bool] = False  # it looks at what git tracks, and not at the disk

    def take(self, prefix: str, entries: Entries) -> list[str]:
        return [*entries.files, *entries.folders, *entries.links]

    def inside(self, prefix: str, folder: str) -> "Filter | None":
        """The filter for what is in the folder, or None if that is not entered."""
        return self

    def past_links(self) -> "Filter":
        """The filter for a folder that a symlink leads to."""
        return EVERYTHING if self == EVERYTHING else AllNames()

    def key(self, folder: str) -> str:
        """Where facts keep what it takes from the folder. No real path has two slashes in a row."""
        return f"{folder}//{sha256(ascii(self).encode()).hexdigest()[:32]}"


EVERYTHING = Filter()


@dataclass(frozen=True)
class AllNames(Filter):
    """A search with no filter. Unlike `EVERYTHING`, it need not leave every name in the log."""


class Rule(NamedTuple):
    takes: bool
    wildcard: Wildcard
    base: str | None = None  # it is matched against this and the path. With None, against the last name alone

    def fitting(self, prefix: str, names: list[str]) -> list[str]:
        """A rule that takes fits what it might, and one that leaves out only what it must."""
        if self.base is None:
            return self.wildcard.fitting(names, in_doubt=self.takes)
        start = self.base + prefix
        paths = self.wildcard.fitting([start + name for name in names], in_doubt=self.takes)
        return [path[len(start) :] for path in paths]


@dataclass(frozen=True)
class Rules(Filter):
    """A search of files' contents. The last rule that fits a name decides."""

    with_parents: ClassVar[bool] = True

    files: tuple[Rule, ...] = ()
    folders: tuple[Rule, ...] = ()
    takes_others: bool = True  # files that no rule fits
    depth: int | None = None
    follows: bool = False  # any symlink may be a folder to it

    def take(self, prefix: str, entries: Entries) -> list[str]:
        if self.follows:
            return _decided(self.files, prefix, entries.files, self.takes_others) + entries.links
        return _decided(self.files, prefix, entries.files + entries.links, self.takes_others)

    def inside(self, prefix: str, folder: str) -> Filter | None:
        if self.depth is not None and prefix.count("/") + 1 >= self.depth:
            return None
        return self if not self.folders or _decided(self.folders, prefix, [folder], True) else None

    def past_links(self) -> Filter:
        by_name = all(rule.base is None for rule in (*self.files, *self.folders))
        return self if by_name else AllNames()


@dataclass(frozen=True)
class TrackedRules(Rules):
    only_tracked: ClassVar[bool] = True


def _decided(rules: tuple[Rule, ...], prefix: str, names: list[str], takes_others: bool) -> list[str]:
    taken: list[str] = []
    for rule in reversed(rules):
        if fitting := rule.fitting(prefix, names):
            taken += fitting if rule.takes else ()
            decided = set(fitting)
            names = [name for name in names if name not in decided]
    return taken + names if takes_others else taken
