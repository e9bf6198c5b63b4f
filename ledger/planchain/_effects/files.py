"""Turns uses of absolute paths into effects."""

import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from planchain_schemas.effects import PathEffect

from .changes import Changes
from .disk import Disk
from .findings import Findings, Unreadable, shown
from .limits import Work
from .resolve import Place, absolute, resolve, tidy
from .searches.filters import EVERYTHING, Filter

Kind = Literal["read", "write"]


class Files:
    def __init__(self, disk: Disk, findings: Findings) -> None:
        self.selects = findings.rules_version > 1  # or else a recursive use ignores filters, and facts list every name
        self.disk = disk
        self.findings = findings
        self.changes = Changes()
        self.part = 0  # these describe the command whose effects are being added
        self.vouched = True
        self.repeats = False
        self.possible = False

    def marks(self) -> dict[str, Any]:
        marks = {"part": self.part, "vouched": self.vouched and not self.possible}
        if self.findings.rules_version > 1:
            marks |= {"repeats": self.repeats, "possible": self.possible}
        return marks

    @contextmanager
    def possibly(self) -> Iterator[None]:
        """The effects that are added within may happen, and need not."""
        before, self.possible = self.possible, True
        try:
            yield
        finally:
            self.possible = before

    def locate(self, path: str, *, follow: bool = True) -> Place:
        follow = follow or path.endswith(("/", "/."))
        return resolve(path, self.disk, self.changes, self.findings.meter, follow=follow)

    def spellings(self, text: str, directory: str) -> list[str]:
        """The absolute paths that a tool may open for this text. Some drop `link/..` before the kernel sees it."""
        if text.startswith("~"):
            raise Unreadable(f"only a shell expands the `~` of {shown(text)}; write the full path")
        path = absolute(text, directory)
        if ".." in path and self.locate(tidy(path)).real != self.locate(path).real:
            return [path, tidy(path)]
        return [path]

    def use(
        self, kind: Kind, path: str, *, recursive: bool = False, through_links: bool = False, by: Filter = EVERYTHING
    ) -> None:
        """Open what the path leads to. `through_links` also follows the symlinks that the filter takes beneath it."""
        waiting = [(self.locate(path), by)]
        if kind == "write":
            self.changes.make(waiting[0][0].real)
        seen = set()
        while waiting:
            place, by = waiting.pop()
            listing = self.add(kind, place, contents_of=place.real if recursive else None, by=by)
            if through_links and (place.real, by) not in seen:
                seen.add((place.real, by))
                self.changes.check_links_beneath(place.real)
                for name in self.links(listing, by) if listing else ():
                    link = place.child(name)
                    target = self.locate(link.real)
                    waiting.append((Place(target.real, (*target.written, *link.written)), by.past_links()))

    def make_folder(self, path: str) -> None:
        place = self.locate(path)
        marks: dict[str, Any] = self.marks() | {"makes_folder": self.findings.rules_version > 1}
        self.changes.make(place.real)
        self.findings.add(PathEffect(kind="write", path=place.real, written=place.written, **marks))
        self.changes.make_folder(place.real)

    def remove(self, path: str, *, recursive: bool = False, by: Filter = EVERYTHING) -> None:
        """Take a name out of its folder. A symlink goes and its target stays, unless a slash follows it."""
        entry = self.locate(path, follow=False)
        is_link = self.disk.target(entry.real) is not None
        self.add("write", entry, contents_of=entry.real if recursive and not is_link else None, by=by)
        self.changes.remove(entry.real)

    def replace(self, path: str) -> None:
        """Write a file, either through a symlink or in its place."""
        entry, place = self.locate(path, follow=False), self.locate(path)
        self.add("write", place)
        self.changes.make(place.real)
        if entry.real != place.real:
            self.remove(path)

    def add(self, kind: Kind, place: Place, *, contents_of: str | None = None, by: Filter = EVERYTHING) -> str | None:
        """Add one effect, which also covers the names under `contents_of` if that is a folder. Returns that folder."""
        listing = None
        if contents_of is not None and self.disk.is_confined():  # the sandbox itself guards what lies beneath
            if kind == "write" and by != EVERYTHING and self.disk.is_folder(contents_of):
                return None  # only files in it can change, and those are compared afterwards
            contents_of = None
        try:
            if contents_of is not None and self.disk.is_folder(contents_of):
                selects = self.selects and by != EVERYTHING  # what is removed or copied whole is logged whole
                count = self.disk.selected(contents_of, by) if selects else len(self.disk.beneath(contents_of))
                self.findings.meter.spend(Work.NAMES, count * (1 + len(place.written)))
                listing = by.key(contents_of) if selects else contents_of
        finally:  # the path itself is known even if its contents are not
            self.findings.add(
                PathEffect(
                    kind=kind,
                    path=place.real,
                    written=place.written,
                    beneath=listing,
                    **self.marks(),
                )
            )
        return contents_of if listing else None

    def links(self, folder: str, by: Filter = EVERYTHING) -> tuple[str, ...]:
        names = self.disk.selected_links(folder, by) if self.selects and by != EVERYTHING else self.disk.links(folder)
        self.findings.meter.spend(Work.NAMES, len(names))
        return names

    def landings(self, source: str, destination: str, *, into: bool | None) -> list[str]:
        """Where `cp`, `mv` or `ln` may put the source. Unless `into` says, that depends on what the destination is."""
        name = posixpath.basename(source.rstrip("/"))
        inside = posixpath.join(destination, "." if name == ".." else name)
        if into is not None:
            return [inside if into else destination]
        real = self.locate(destination).real
        if self.disk.is_folder(real):
            return [inside, destination] if self.changes.may_be_gone(real) else [inside]
        return [inside, destination] if self.changes.may_be_new_folder(real) else [destination]
