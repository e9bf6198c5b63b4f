"""What a confined line sees: a level for each of some paths, which holds for all beneath it up to the next."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from planchain._effects.worktrees import upwards
from planchain._errors import PlanchainError

from .levels import Level

MAX_MOUNTS = 1000


class Mount(NamedTuple):
    level: Level
    is_folder: bool = True
    private: str | None = None  # a folder of the sandbox's own that takes the place of the real one


class Mounts(dict[str, Mount]):
    """By path, with a folder before what it holds."""

    def around(self, path: str) -> tuple[str, Mount]:
        """The mount that decides for a path."""
        found = next((above for above in upwards(path) if above in self), "/")
        return found, self[found]

    def is_wider_than(self, other: "Mounts") -> bool:
        return any(self.around(path)[1].level > other.around(path)[1].level for path in self.keys() | other.keys())

    def add_way_to(self, folder: str) -> None:
        """A command must be able to start in a folder of which it may see nothing."""
        mount = self.around(folder)[1]
        if (mount.level == Level.HIDDEN or mount.private) and not any(it.startswith(f"{folder}/") for it in self):
            self.setdefault(folder, Mount(Level.HIDDEN))


def arranged(wanted: Mapping[str, Mount]) -> Mounts:
    """Only those that change something, and those that keep a folder above a restricted path from being renamed."""
    mounts = Mounts({"/": wanted["/"]})
    on_the_way = {above for path, mount in wanted.items() if mount.private for above in upwards(path)}
    for path in sorted(wanted.keys() - {"/"}, key=lambda path: path.split("/")):
        mount, (top, outer) = wanted[path], mounts.around(path)
        between = [*upwards(os.path.dirname(path), below=top)][::-1]
        if outer.private:
            if mount.level == Level.HIDDEN and path not in on_the_way:
                continue
            mounts.update(dict.fromkeys(between[:1], Mount(Level.HIDDEN)))  # or the way there would be writable
        elif mount.level == Level.HIDDEN == outer.level and path in on_the_way:
            pass  # such as the ledger's folder, which could otherwise be listed
        elif not outer.is_folder or (mount.level == outer.level and not mount.private):
            continue
        elif outer.level == Level.WRITE:
            mounts.update(dict.fromkeys(between, outer))
        mounts[path] = mount
    if len(mounts) > MAX_MOUNTS:
        raise PlanchainError(
            f"the plan treats {len(mounts):,} files apart from their folders, and a sandbox can mount {MAX_MOUNTS:,}; "
            "write its patterns for whole folders, such as `src/**`"
        )
    return mounts
