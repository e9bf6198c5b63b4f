"""What a shell line does to the disk while it runs. Facts describe the disk before it, so they can go out of date.

New names are tracked. A symlink that the line makes, moves or removes is not: a path through one is unreadable.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from .findings import Unreadable, shown


class Stale(Unreadable):
    """The line itself changes what a path leads to."""


class Changes:
    def __init__(self) -> None:
        self._made: dict[str, set[str]] = {}  # folder → entries that may be new
        self._folders: set[str] = set()  # new ones that may still be empty
        self._filled: set[str] = set()  # folders that received another folder's contents
        self._removed: set[str] = set()
        self._relinked: set[str] = set()
        self._above_relinked: set[str] = set()
        self._entered: set[str] = set()
        self._overlapping = 0
        self._outlasted = False
        self._early_lookups: set[str] = set()  # by commands that may still be running
        self._early_transfer = False

    def make(self, path: str) -> None:
        self._check_order()
        for entry in _upwards(path):
            folder, _, name = entry.rpartition("/")
            if name in self._made.setdefault(folder or "/", set()):
                break
            self._made[folder or "/"].add(name)

    def make_folder(self, path: str) -> None:
        self._folders.add(path)

    def fill(self, folder: str) -> None:
        self._filled.add(folder)

    def remove(self, path: str) -> None:
        self._check_order()
        self._removed.add(path)

    def move(self, path: str) -> None:
        if path in self._entered:  # `..` now leads somewhere else
            self.relink(path)

    def relink(self, path: str) -> None:
        if path in self._early_lookups:
            raise _stale(path)
        self._relinked.add(path)
        self._above_relinked.update(_upwards(path), "/")

    def enter(self, directory: str) -> None:
        self._entered.update(_upwards(directory))

    def check_passage(self, entry: str, *, is_link: bool) -> None:
        if entry in self._relinked or (is_link and self.may_be_gone(entry)):
            raise _stale(entry)
        if self._overlapping:
            self._early_lookups.add(entry)

    def check_links_beneath(self, folder: str) -> None:
        if folder in self._above_relinked:
            raise _stale(folder)

    def check_contents(self, path: str) -> None:
        """Raises unless the facts still list everything beneath the path."""
        if path in self._made or path in self._relinked or not self._filled.isdisjoint(_upwards(path)):
            raise _stale(path)

    def new_names(self, folder: str) -> set[str]:
        if not self._filled.isdisjoint(_upwards(folder)):
            raise _stale(folder)
        return self._made.get(folder, set())

    def may_be_new_folder(self, path: str) -> bool:
        return path in self._folders or path in self._made or not self._filled.isdisjoint(_upwards(path))

    def may_be_new(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self._made.get(folder or "/", ()) or self.may_be_new_folder(path)

    def may_be_gone(self, path: str) -> bool:
        return not self._removed.isdisjoint(_upwards(path))

    def transferred(self) -> None:
        """Where a copy or move lands depends on the disk, so nothing may change that while it could be running."""
        self._early_transfer |= self._overlapping > 0

    @contextmanager
    def overlapping(self, *, outlasts: bool = False) -> Iterator[None]:
        """Commands that run alongside one another, or with `outlasts`, alongside all that follows."""
        self._overlapping += 1
        self._outlasted |= outlasts
        try:
            yield
        finally:
            self._overlapping -= 1
            if not self._overlapping and not self._outlasted:
                self._early_lookups.clear()
                self._early_transfer = False

    def _check_order(self) -> None:
        if self._early_transfer:
            raise Unreadable("the line changes files while its `cp`, `mv` or `ln` may be running; join them with `&&`")


def _upwards(path: str) -> Iterator[str]:
    while len(path) > 1:
        yield path
        path = path.rpartition("/")[0]


def _stale(path: str) -> Stale:
    return Stale(f"the line changes {shown(path)} and also uses it; make the change in a call of its own")
