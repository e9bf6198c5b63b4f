"""What a confined line changed on disk, whatever it committed meanwhile."""

import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from planchain._effects.worktrees import upwards
from planchain_verifier.explain import printable

from .git import could_run
from .ignored import Ignored
from .levels import Level, Levels
from .listing import Changes
from .mounts import Mounts

_KEPT_OF_A_NAME = 50  # characters


def add_changes(earlier: Changes, later: Changes) -> None:
    for path, (before, now) in later.items():
        earlier[path] = earlier[path][0] if path in earlier else before, now


def changed_files(changes: Changes, mounts: Mounts) -> list[str]:
    """Those that a command with these mounts could have changed. The rest are other programs' work."""
    files = (
        path
        for path, entries in changes.items()
        if entries[0] != entries[1] and any(entry and entry.kind in ("file", "link", "unlisted") for entry in entries)
    )
    return sorted(path for path in files if mounts.around(path)[1].level == Level.WRITE)


def reopen(changes: Changes, of_commands: Sequence[Mounts]) -> bool:
    """A command could hide what it made by closing the folder to its own user, so such a folder is opened again."""
    opened = False
    for path in (path for path, (_, now) in changes.items() if now and now.kind == "unlisted"):
        if any(mounts.around(path)[1].level == Level.WRITE for mounts in of_commands):
            folder = path if os.access(os.path.dirname(path), os.X_OK) else os.path.dirname(path)
            with suppress(OSError):
                if os.path.realpath(folder) == folder and (mode := os.stat(folder).st_mode) & 0o500 != 0o500:
                    os.chmod(folder, mode | 0o500)
                    opened = True
    return opened


def to_report(paths: Sequence[str], levels: Levels, ignored: Ignored, scratch: Path) -> list[str]:
    """Without git's own files and what it ignored, unless a rule restricts them."""
    paths = [path for path in paths if not levels.is_in_git(path)]
    groups = levels.access.alike("write", paths)
    free = [path for group in groups if not levels.access.is_restricted(group[0]) for path in group]
    left_out = ignored.among(free, scratch) | {path for path in free if "/.git/" in path}
    # The log holds only text, and such a name is only ever matched against patterns.
    return [os.fsencode(path).decode(errors="replace") for path in paths if path not in left_out]


def set_aside(paths: Iterable[str], levels: Levels, folder: Path) -> Iterator[tuple[str, str]]:
    """No mount can stop a new file, so one that could switch the plan off or run outside is moved away afterwards.

    Yields each path, with a sentence about it.
    """
    git_folders = {folder for repository in levels.repositories for folder in repository.folders}
    present = [path for path in paths if os.path.lexists(path)]
    groups = levels.access.alike("write", present)
    protected = {
        path
        for group in groups
        if (it := levels.access.objection("write", group[0])) and it.protected
        for path in group
    }
    for path in present:
        if path in protected or (os.path.lexists(path) and could_run(path, git_folders)):
            if os.path.realpath(parent := os.path.dirname(path)) != parent:
                continue
            try:
                result = f"so it was moved to {printable(str(move_aside(path, folder)), 400)}"
            except OSError as error:  # which must not spare the others
                result = f"but it could not be moved away ({error.strerror or 'it is no plain file'}). Remove it"
            yield path, f"No confined command may make {printable(path, 200)}, {result}."


def move_aside(path: str, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    parent, name = os.path.split(path)
    for above in reversed([*upwards(parent)]):  # the command may have closed them
        if not os.access(above, os.X_OK | (os.W_OK if above == parent else 0)):
            os.chmod(above, 0o755)
    if stat.S_ISREG(mode := os.lstat(path).st_mode):
        os.chmod(path, stat.S_IMODE(mode) | stat.S_IRUSR)  # to another disk it is copied
    return Path(shutil.move(path, folder / f"{secrets.token_hex(4)}-{name[:_KEPT_OF_A_NAME]}"))
