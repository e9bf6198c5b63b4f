"""What git would run or obey in a folder beyond the user's own settings. It never runs git."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .git_index import submodules
from .tree import file_mode
from .worktrees import git_folder, repository_of, upwards

_LEADS_ELSEWHERE = re.compile(
    rb"^\s*(?:\[[^]]*\]\s*)?(hookspath|path)\s*=\s*\"?[^\s\"/~]", re.IGNORECASE | re.MULTILINE
)
_RUNS_A_PROGRAM = re.compile(
    rb"^\s*(?:\[[^]]*\]\s*)?(fsmonitor|clean|smudge|process|textconv|external|driver)\s*="
    rb"(?!\s*(true|false)\s*$|[\s\\\"]*git-(lfs|crypt)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_NOT_WRITTEN_BY_NAME = ("objects", "lfs", "hooks", "modules", "worktrees", "annex")


def git_extras(folder: str, workspace: str) -> Iterator[str]:
    """Hooks by their names, and other things in words."""
    own = next((top for top in upwards(workspace) if file_mode(f"{top}/.git")), None)
    for above in upwards(folder, below=own or ""):
        if file_mode(f"{above}/.git") or file_mode(f"{above}/HEAD"):  # the latter may be a bare repository
            yield f"the settings of another repository, in {above}"
            return
    if own is None or not f"{folder}/".startswith(f"{own}/"):
        return
    own_files, repository = git_folder(own), repository_of(own)
    if own_files is None or repository is None or not file_mode(f"{own_files}/HEAD") or file_mode(f"{own}/HEAD"):
        yield "a repository that may not be the workspace's own"
        return
    if stat.S_ISDIR(file_mode(f"{own}/.git")) and repository != own_files:
        yield ".git/commondir"
    for settings in (f"{repository}/config", f"{own_files}/config.worktree"):
        text = Path(settings).read_bytes() if stat.S_ISREG(file_mode(settings)) else b""
        if found := _LEADS_ELSEWHERE.search(text):
            yield "core.hooksPath" if found[1].lower() == b"hookspath" else "include.path"
        if found := _RUNS_A_PROGRAM.search(text):  # which may be, or load, a file of the project
            yield f"the program in its setting {found[1].decode()}"
    for name in ("remotes", "branches"):
        if stat.S_ISDIR(file_mode(f"{repository}/{name}")) and os.listdir(f"{repository}/{name}"):
            yield f"the addresses in .git/{name}"
    for link in (link for top in {repository, own_files} for link in _links(top)):
        yield f"the symlink {link}"
        break
    if stat.S_ISDIR(file_mode(hooks := f"{repository}/hooks")):
        yield from sorted(
            name for name in os.listdir(hooks) if "." not in name and os.access(f"{hooks}/{name}", os.X_OK)
        )
    if (linked := submodules(own_files)) is None:
        yield "an index that may name other repositories"
    yield from (f"the settings of the repository in {name}" for name in linked or () if file_mode(f"{own}/{name}/.git"))


def _links(own_files: str) -> Iterator[str]:
    """Git writes through these, such as a commit's message."""
    waiting = [own_files]
    while waiting:
        with suppress(FileNotFoundError), os.scandir(folder := waiting.pop()) as entries:
            for entry in entries:
                if folder == own_files and entry.name in _NOT_WRITTEN_BY_NAME:
                    continue
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir():
                    waiting.append(entry.path)
