"""Which conversations a project's hooks are for. The hooks are in the user's settings, so they hear every project."""

import json
import os
from pathlib import Path

from planchain._home import hooks_folder

from .exchange import Options, short_digest


def is_in_project(folder: str, project: str) -> bool:
    """In the project's folder, or at its place in another worktree of its repository."""
    if folder == project:
        return True
    start, home = Path(os.path.realpath(folder)), Path(os.path.realpath(project))
    if start.is_relative_to(home):
        return True
    if not (own := _worktrees_above(home)):
        return False
    top, repository = own[0]
    return any(
        start == other or start.is_relative_to(other / home.relative_to(top))
        for other, its_repository in _worktrees_above(start)
        if its_repository == repository and other != top
    )


def is_guarded(options: Options, event: bytes) -> bool:
    """Once guarded, always: a git command can part a worktree from its repository."""
    if options.project is None or is_in_project(options.base, options.project):
        return True
    try:
        return guarded_mark(options, json.loads(event)["session_id"]).exists()
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return False


def guarded_mark(options: Options, session: str) -> Path:
    return hooks_folder(options.ledger) / f"{short_digest(f'{session} {options.project}')}.guarded"


def _worktrees_above(folder: Path) -> list[tuple[Path, Path]]:
    """The top of each, and its repository's common folder, nearest first. See gitrepository-layout(5)."""
    found = []
    for top in (folder, *folder.parents):
        if os.path.exists(git := top / ".git"):
            own = top / _line(git).removeprefix("gitdir: ") if os.path.isfile(git) else git
            found.append((top, Path(os.path.realpath(own / _line(own / "commondir")))))
    return found


def _line(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes()).rstrip("\r\n")
    except OSError:
        return ""
