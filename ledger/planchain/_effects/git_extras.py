"""What git would run or obey in a folder beyond the user's own settings. It never runs git."""

import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from .git_index import submodules
from .tree import file_mode
from .worktrees import git_folder, repository_of, upwards

_LEADS_ELSEWHERE = re.compile(
    rb"^\s*(?:\[[^]]*\]\s*)?(hookspath|path)\s*=\s*\"?[^\s\"/~]", re.IGNORECASE | re.MULTILINE
)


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
        if stat.S_ISREG(file_mode(settings)) and (found := _LEADS_ELSEWHERE.search(Path(settings).read_bytes())):
            yield "core.hooksPath" if found[1].lower() == b"hookspath" else "include.path"
    if stat.S_ISDIR(file_mode(hooks := f"{repository}/hooks")):
        yield from sorted(
            name for name in os.listdir(hooks) if "." not in name and os.access(f"{hooks}/{name}", os.X_OK)
        )
    if (linked := submodules(own_files)) is None:
        yield "an index that may name other repositories"
    yield from (f"the settings of the repository in {name}" for name in linked or () if file_mode(f"{own}/{name}/.git"))
