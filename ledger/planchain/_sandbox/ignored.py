"""Which changed files git ignored before the command, which may have rewritten the rules and the index since."""

import os
import stat
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from planchain._effects.worktrees import upwards

from .git import Repository, run_git

_MOST_BYTES = 1 << 20


def read_rules(path: str) -> bytes:
    """Like git, this follows no symlink."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(_MOST_BYTES)
    return b""


class Ignored:
    """Made before the command. `rules` has the text of each `.gitignore`, by its folder."""

    def __init__(self, top: str, repository: Repository | None, rules: Mapping[str, bytes], of_user: str) -> None:
        self._top, self._rules, self._index = top, dict(rules), -1
        self._excluded = os.fsencode(of_user)
        if repository:
            self._excluded += b"\n" + read_rules(f"{repository.shared}/info/exclude")
            with suppress(OSError):  # git replaces its index, so this one stays as it was
                self._index = os.open(f"{repository.own_files}/index", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)

    def among(self, paths: Iterable[str], scratch: Path) -> set[str]:
        """Git itself decides, in a repository of our own that holds nothing but the earlier rules."""
        names = {os.fsencode(it.removeprefix(f"{self._top}/")): it for it in paths if it.startswith(f"{self._top}/")}
        parents = {os.path.dirname(path) for path in names.values()}
        folders = {self._top}.union(*(upwards(parent, below=self._top) for parent in parents)) & self._rules.keys()
        if not names or not (folders or self._excluded.strip()):
            return set()
        with tempfile.TemporaryDirectory(dir=scratch) as copy:
            for name in ("objects", "refs", "info"):
                os.makedirs(f"{copy}/git/{name}")
            os.mkdir(f"{copy}/tree")
            Path(copy, "git/HEAD").write_text("ref: refs/heads/main\n")
            Path(copy, "git/info/exclude").write_bytes(self._excluded)
            for folder in folders:
                os.makedirs(place := f"{copy}/tree{folder.removeprefix(self._top)}", exist_ok=True)
                Path(place, ".gitignore").write_bytes(self._rules[folder])
            git, environment = ["-C", f"{copy}/tree", "--git-dir=../git"], {"GIT_CONFIG_NOSYSTEM": "1"}
            given = b"".join(b"./" + name + b"\0" for name in names)  # so that no name is taken for a pathspec
            found = run_git([*git, "check-ignore", "--no-index", "-z", "--stdin"], environment, given) or b""
            ignored = {name[2:] for name in found.split(b"\0") if name}
            if ignored and self._index >= 0 and self._may_track(ignored):
                environment["GIT_INDEX_FILE"] = f"/dev/fd/{self._index}"
                tracked = run_git([*git, "ls-files", "-z"], environment, files=[self._index])
                ignored = set() if tracked is None else ignored.difference(tracked.split(b"\0"))
        return {names[name] for name in ignored if name in names}

    def close(self) -> None:
        if self._index >= 0:
            os.close(self._index)

    def _may_track(self, names: set[bytes]) -> bool:
        """An index of version 2 or 3 spells out each name, which spares asking git about a few."""
        if len(names) > 8 or not stat.S_ISREG((status := os.fstat(self._index)).st_mode):
            return True
        data = os.pread(self._index, status.st_size, 0)
        return data[7:8] not in (b"\2", b"\3") or any(name + b"\0" in data for name in names)
