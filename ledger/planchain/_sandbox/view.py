"""One agent's view of the disk. It follows the disk and the lineage, and works out again only what has changed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from planchain._effects.worktrees import upwards
from planchain_schemas.effects import PathEffect
from planchain_verifier.rules import Access

from .git import Repository, repository_around
from .ignored import read_rules
from .levels import Level, Levels
from .listing import Changes, Kind, Listing, entry_at
from .mounts import Mount, Mounts, arranged
from .placeholders import Placeholders
from .places import Patterns
from .provided import is_within, readable, system_secrets

_NOT_ON_DISK = ("/proc", "/dev")


class View:
    levels: Levels
    _is_whole: bool  # every listed name has its level

    def __init__(self, home: str, private: Mapping[str, str], own: str) -> None:
        """`private` has the folders that the sandbox replaces, and with what. `own` is for commands to read."""
        self._home, self._private, self._own = home, private, own
        self.placeholders = Placeholders()
        self.ignore_rules: dict[str, bytes] = {}  # by folder
        self._key: object = None
        self._listings: dict[str, Listing] = {}
        self._paths: set[str] = set()  # that patterns name
        self._made: set[str] = set()  # files that commands have made
        self._clear()

    def follow(self, access: Access, environment: Mapping[str, str]) -> None:
        """Take on the present rules. Then call `refresh`."""
        workspace = access.lineage.root.workspace
        self._provided = readable(environment, workspace, self._home)
        tops = (workspace, *(worktree.path for worktree in access.worktrees if worktree.granted))
        repositories = tuple(filter(None, map(repository_around, tops)))
        if (key := (access.key, self._provided, repositories)) != self._key:
            self._key, self._patterns = key, Patterns(access, self._home)
            self.levels = Levels(access, self._provided, repositories)
            self._clear()
        self._paths, trees = self._patterns.places()
        self._paths.update(f"{it.shared}/hooks" for it in self.levels.repositories)
        for folder in sorted({folder for it in self.levels.repositories for folder in it.folders}):
            trees.update([folder] if trees.isdisjoint(upwards(folder)) else ())
        if trees != self._listings.keys():
            for root in self._listings.keys() - trees:
                self._listings.pop(root).close()
            self._listings |= {root: Listing(root) for root in trees - self._listings.keys()}
            self._clear()

    def refresh(self, *, by_command: bool) -> Changes:
        """What has changed on the disk since the last call."""
        changes: Changes = {}
        is_whole, self._is_whole = self._is_whole, False  # in case this fails half way
        for root, listing in self._listings.items():
            was_listed, found = listing.is_listed, listing.refresh()
            changes |= found if was_listed else {}
            self._folder_levels[root] = self._level(root, "folder")
        for path, (before, now) in changes.items():
            if now is None:
                self._made.discard(path)
            elif before is None and by_command and not self.levels.is_setting(path):
                self._made.add(path)
        if is_whole:
            self._take({path: now and now.kind for path, (_, now) in changes.items()})
        else:
            self._take({path: entry.kind for listing in self._listings.values() for path, entry in listing})
        self._is_whole = True
        return changes

    def hold_placeholders(self, named: Sequence[PathEffect]) -> None:
        access = self.levels.access
        workspace, parents = access.lineage.root.workspace, set(map(os.path.dirname, self._paths))
        hooks = {f"{it.shared}/hooks" for it in self.levels.repositories}
        for path in sorted(it for it in self._paths if it.startswith(f"{workspace}/") or it in hooks):
            if self._level(os.path.dirname(path), "folder") == Level.WRITE:
                holds_settings = path in parents and os.path.dirname(path) == workspace
                needed = path in hooks or (holds_settings and (it := access.objection("write", path)) and it.protected)
            else:
                needed = self._level(path, "folder") == Level.WRITE
            if needed:
                with suppress(OSError):  # where we cannot make it, no command can
                    self.placeholders.hold_folder(path)
        for effect in (it for it in named if it.kind == "write" and not os.path.lexists(it.path)):
            levels, folder = self.levels.named(effect) or self.levels, os.path.dirname(effect.path)
            may_make = levels.of(effect.path, "file", is_new=True) == Level.WRITE
            if may_make and self._level(folder, "folder") != Level.WRITE:
                self.placeholders.hold_file(effect.path)
                self._made.add(effect.path)

    def mounts(self, named: Sequence[PathEffect], sockets: Iterable[str]) -> Mounts:
        """`named` are the files of the judged line, and `sockets` are where programs outside are listening."""
        wanted, links = dict(self._exceptions), set(self._links)
        roots = (folder for it in self.levels.repositories for folder in it.folders)
        for path in {
            "/",
            self._home,
            *self._paths,
            *self._provided,
            *roots,
            *self._listings,
            *(it.path for it in named),
        }:
            if (kind := _real_kind(path)) == "link":
                links.add(path)
            elif kind and (kind == "folder" or path not in self._made):
                wanted[path] = _mount(self._level(path, kind), kind)
            elif kind:
                wanted[path] = _mount(self.levels.of(path, kind, is_new=True), kind)
        for effect in named:
            wanted.update(self._opened(effect))
        for link in links:
            wanted |= self._behind(link, wanted)
        foreign = (*sockets, *(self._sockets - self._made))
        for path in (*system_secrets(), "/run", *foreign):
            if (kind := _real_kind(real := os.path.realpath(path))) and kind != "link":
                wanted[real] = _mount(Level.HIDDEN, kind)
        for path, private in self._private.items():
            is_seen = (level := self._level(path, "folder")) != Level.HIDDEN
            if level != Level.WRITE and (not is_seen or _real_kind(path) == "folder"):
                wanted[path] = Mount(Level.WRITE, private=private)
        return arranged(wanted | {self._own: Mount(Level.READ)})

    def repository(self, directory: str) -> Repository | None:
        """That of a directory, if git works in it."""
        found = repository_around(directory)
        if found and any(found.shared == known.shared for known in self.levels.repositories):
            return found
        return next(iter(self.levels.repositories), None)

    def close(self) -> None:
        self.placeholders.release()
        for listing in self._listings.values():
            listing.close()

    def _clear(self) -> None:
        self._is_whole = False
        self._known: dict[tuple[str, Kind], Level] = {}
        self._folder_levels: dict[str, Level] = {}
        self._exceptions: dict[str, Mount] = {}  # what is not treated as its folder is
        self._links: set[str] = set()  # the same, for symlinks
        self._sockets: set[str] = set()

    def _level(self, path: str, kind: Kind) -> Level:
        if (path, kind) not in self._known:
            self._known[path, kind] = self.levels.of(path, kind)
        return self._known[path, kind]

    def _take(self, kinds: Mapping[str, Kind | None]) -> None:
        for path in kinds:
            self._exceptions.pop(path, None)
            self._folder_levels.pop(path, None)
            if path.endswith("/.gitignore"):
                self.ignore_rules[os.path.dirname(path)] = read_rules(path)
        self._links -= kinds.keys()
        self._sockets -= kinds.keys()
        present = {path: kind for path, kind in kinds.items() if kind}
        levels = self.levels.of_many(present, self._made)
        self._folder_levels.update((path, levels[path]) for path, kind in present.items() if kind == "folder")
        for path, kind in present.items():
            if kind == "socket":
                self._sockets.add(path)
            elif levels[path] != self._folder_levels[path.rpartition("/")[0] or "/"]:
                if kind == "link":
                    self._links.add(path)
                else:
                    self._exceptions[path] = _mount(levels[path], kind)

    def _opened(self, effect: PathEffect) -> Iterator[tuple[str, Mount]]:
        kind = _real_kind(effect.path)
        if kind not in ("file", "folder") or (levels := self.levels.named(effect)) is None:
            return
        kinds: dict[str, Kind] = {effect.path: kind}
        if kind == "folder":
            around = (listing for root, listing in self._listings.items() if is_within(effect.path, root))
            if (listing := next(around, None)) is None:
                return  # what lies beneath it is not known
            kinds |= {path: it.kind for path, it in listing if is_within(path, effect.path) and it.kind != "link"}
        for path, level in levels.of_many(kinds, self._made).items():
            yield path, _mount(level, kinds[path])

    def _behind(self, link: str, wanted: Mapping[str, Mount]) -> dict[str, Mount]:
        """A symlink cannot be mounted, so what restricts its name holds for where it leads."""
        access, target = self.levels.access, os.path.realpath(link)
        if target == "/" or (kind := _real_kind(target)) not in ("file", "folder"):
            return {}
        if access.objection("read", link, needs_grant=False):
            return {target: _mount(Level.HIDDEN, kind)}
        if access.objection("write", link, needs_grant=False) or self.levels.is_setting(link):
            level = wanted[target].level if target in wanted else self._level(target, kind)
            return {target: _mount(min(Level.READ, level), kind)}
        return {}


def _mount(level: Level, kind: Kind) -> Mount:
    return Mount(level, is_folder=kind in ("folder", "unlisted"))


def _real_kind(path: str) -> Kind | None:
    """None unless something is there, and no symlink is on the way to it."""
    try:
        entry = None if any(is_within(path, folder) for folder in _NOT_ON_DISK) else entry_at(path)
    except OSError:
        return None
    folder = os.path.dirname(path)
    return entry.kind if entry and os.path.realpath(folder) == folder else None
