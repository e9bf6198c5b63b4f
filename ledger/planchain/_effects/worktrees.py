"""Finds the other worktrees of the workspace's repository, from the files that git keeps. It never runs git."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator

from planchain_schemas.details import Worktree

from .limits import MAX_PATH
from .tree import file_mode

# Given a worktree, and when git last wrote down its place in Unix milliseconds.
MadeByAgent = Callable[[str, int], bool]


def worktrees_reached(
    workspace: str, paths: Iterable[str], folders: Iterable[str], made_by_agent: MadeByAgent | None
) -> tuple[Worktree, ...]:
    """Those that hold one of the paths, or lie beneath one of the folders."""
    own = next((folder for folder in upwards(workspace) if file_mode(f"{folder}/.git")), None)
    if own is None or (repository := repository_of(own)) is None:
        return ()
    above = {folder for path in paths for folder in upwards(path, below=own)}
    starts = tuple(folder.rstrip("/") + "/" for folder in folders)
    # Either of the two links between a worktree and its repository is enough to restrict it.
    found = {top for top in _registered(repository) if top in above or top.startswith(starts)}
    found.update(top for top in above if repository_of(top) == repository)
    return tuple(
        Worktree(path=top, like=own, granted=_is_granted(top, own, repository, made_by_agent))
        for top in sorted(found - {own})
    )


def _is_granted(top: str, own: str, repository: str, made_by_agent: MadeByAgent | None) -> bool:
    if not _is_linked(top, repository) or not _is_linked(own, repository):
        return False
    if (own_files := git_folder(top)) == repository:
        return bool(file_mode(f"{repository}/index"))  # the main worktree, unless the repository is bare
    written = os.stat(f"{own_files}/gitdir")
    times = {written.st_mtime_ns // 10**6, written.st_ctime_ns // 10**6}
    return made_by_agent is not None and not any(made_by_agent(top, time) for time in times)


def _is_linked(top: str, repository: str) -> bool:
    """Whether it and the repository name each other."""
    own_files = git_folder(top)
    if own_files == repository:
        return repository == f"{top}/.git"
    return (
        own_files is not None
        and os.path.dirname(own_files) == f"{repository}/worktrees"
        and _named_in(f"{own_files}/gitdir") == f"{top}/.git"
    )


def _registered(repository: str) -> Iterator[str]:
    names = os.listdir(f"{repository}/worktrees") if stat.S_ISDIR(file_mode(f"{repository}/worktrees")) else ()
    for link in (repository, *(_named_in(f"{repository}/worktrees/{name}/gitdir") for name in names)):
        if link and link.endswith("/.git") and (top := link.removesuffix("/.git")) and _is_text(top):
            yield top


def repository_of(top: str) -> str | None:
    """The folder that all worktrees of a repository share."""
    if (own_files := git_folder(top)) is None:
        return None
    parent, name = os.path.split(os.path.dirname(own_files))
    return _named_in(f"{own_files}/commondir") or (parent if name == "worktrees" else own_files)


def git_folder(top: str) -> str | None:
    if stat.S_ISDIR(mode := file_mode(link := f"{top}/.git")):
        return os.path.realpath(link)
    return _named_in(link, "gitdir: ") if mode else None


def _named_in(file: str, label: str = "") -> str | None:
    if not stat.S_ISREG(file_mode(file)) or not os.access(file, os.R_OK):
        return None
    with open(file, "rb") as opened:
        text = os.fsdecode(opened.read(MAX_PATH)).rstrip("\r\n")
    if not text.startswith(label) or "\0" in text:
        return None
    return os.path.realpath(os.path.join(os.path.dirname(file), text.removeprefix(label)))


def upwards(path: str, below: str = "") -> Iterator[str]:
    while len(path) > 1 and path != below:
        yield path
        path = path.rpartition("/")[0]


def _is_text(path: str) -> bool:
    return path.encode(errors="replace").decode() == path
