"""Keeps git working in the sandbox, where some files are hidden and git's own settings cannot be changed."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from planchain._effects.system_programs import system_program
from planchain._effects.worktrees import git_folder, repository_of, upwards

from .listing import may_be_unlisted

# What makes git, run later and outside, start a program or read another repository; and `exclude`, which would hide a
# change from the comparison.
_SETTING = re.compile(r"/(hooks(/.*)?|config|config\.worktree|commondir|info/(exclude|alternates))\Z", re.DOTALL)
_INERT_KEY = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf)"
    r"|user\.(name|email)|remote\..+\.(url|fetch|tagopt)|extensions\.(objectformat|refstorage)"
    r"|branch\..+\.(remote|pushremote|merge|rebase|description|[\w-]*merge-base|github-pr-[\w-]+)|remote\..+\.gh-resolved"
)
_HARMLESS = r"^(user\.(name|email)|init\.defaultbranch|safe\.directory|core\.(autocrlf|excludesfile)|pull\.|alias\.)"


class Repository(NamedTuple):
    top: str
    own_files: str  # `.git`, or where that leads in a linked worktree
    shared: str

    @property
    def folders(self) -> set[str]:
        return {self.own_files, self.shared}


def repository_around(folder: str) -> Repository | None:
    top = next((above for above in upwards(folder) if os.path.lexists(f"{above}/.git")), None)
    if top is None or (own_files := git_folder(top)) is None:
        return None
    if own_files == f"{top}/.git":
        return Repository(top, own_files, own_files)  # whatever a `commondir` in it says
    # A `.git` file could name any folder, so that folder must name this one in turn, as git arranges it.
    named = _text(f"{own_files}/gitdir").strip() == f"{top}/.git"
    if named and (shared := repository_of(top)) == os.path.dirname(os.path.dirname(own_files)):
        return Repository(top, own_files, shared)
    back = re.search(r"^\s*worktree = (.+)$", _text(f"{own_files}/config"), re.MULTILINE)
    is_submodule = back and os.path.realpath(os.path.join(own_files, back[1])) == top
    return Repository(top, own_files, own_files) if is_submodule else None


def is_setting(path: str, git_folders: Iterable[str] = ()) -> bool:
    if path.endswith("/.git"):  # a file that says where the repository is
        return True
    inside = [path.removeprefix(folder) for folder in git_folders if path.startswith(f"{folder}/")]
    if "/.git/" in path:
        inside.append("/" + path.partition("/.git/")[2])
    return any(map(_SETTING.search, inside))


def is_in_bare(path: str) -> bool:
    """Whether it helps to make its folder a repository of its own, which git would take up with no `.git`."""
    folder, name = os.path.split(path)
    if name not in ("HEAD", "config", "commondir") or "/.git/" in path or not os.path.lexists(f"{folder}/HEAD"):
        return False
    return any(os.path.lexists(f"{folder}/{other}") for other in ("objects", "commondir"))


def could_run(path: str, git_folders: Iterable[str]) -> bool:
    """Whether a new file of git's could make it start a program, as those of `git init` and `git clone` cannot."""
    if os.path.islink(path) and ("/.git/" in path or any(path.startswith(f"{it}/") for it in git_folders)):
        return True  # git would write through it
    if not (is_setting(path, git_folders) or is_in_bare(path)) or path.endswith((".sample", "/info/exclude")):
        return False
    if path.endswith("/HEAD"):
        beside = (f"{os.path.dirname(path)}/{name}" for name in ("config", "commondir"))
        return any(os.path.lexists(other) and could_run(other, git_folders) for other in beside)
    if os.path.islink(path) or (os.path.isfile(path) and os.stat(path).st_nlink > 1):
        return True  # it could be changed unseen, under its other name
    if path.endswith("/.git"):
        own_files = git_folder(os.path.dirname(path)) or "/.git/"
        return "/.git/" not in own_files or may_be_unlisted(own_files)
    if path.endswith("/commondir"):
        return _text(path).strip() != "../.." or os.path.basename(os.path.dirname(os.path.dirname(path))) != "worktrees"
    if "/hooks/" in path or path.endswith("/alternates"):
        return True
    keys = run_git(["config", "--file", path, "--no-includes", "--name-only", "--list"], {}) if _text(path) else None
    return keys is None or not all(map(_INERT_KEY.fullmatch, os.fsdecode(keys).splitlines()))


def adds_programs(path: str, earlier: bytes) -> bool:
    """Whether a file of settings has one that could start a program, and that its earlier text had not."""
    if os.path.islink(path) or not os.path.isfile(path):
        return True
    listing = ["config", "--file", "-", "--no-includes", "-z", "--list"]
    before, now = (run_git(listing, {}, text) for text in (earlier, Path(path).read_bytes()))
    added = set((now or b"").split(b"\0")).difference((before or b"").split(b"\0"), [b""])
    return now is None or not all(_INERT_KEY.fullmatch(os.fsdecode(item).partition("\n")[0]) for item in added)


def run_git(
    arguments: Sequence[str], environment: Mapping[str, str], given: bytes = b"", files: Sequence[int] = ()
) -> bytes | None:
    """Outside the sandbox, so never in a repository that a command could write. None if it fails."""
    if (git := system_program("git")) is None:
        return None
    done = subprocess.run([git, *arguments], input=given, capture_output=True, cwd="/", env=environment, pass_fds=files)
    return done.stdout if done.returncode in (0, 1) else None


class UserSettings(NamedTuple):
    """The user's own file may hold a token, so a command gets only these."""

    text: str
    ignored: str


def user_settings(repository: Repository | None) -> UserSettings:
    environment = {name: value for name, value in os.environ.items() if name in ("HOME", "XDG_CONFIG_HOME")}
    environment |= {"GIT_DIR": repository.own_files} if repository else {}  # for `includeIf`
    listed = run_git(["config", "--global", "--includes", "-z", "--get-regexp", _HARMLESS], environment) or b""
    lines, ignores = [], os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    for item in filter(None, os.fsdecode(listed).split("\0")):
        key, _, value = item.partition("\n")
        section, _, name = key.partition(".")
        if key == "core.excludesfile":
            ignores = value
        elif "." not in name:
            lines.append(f"[{section}]\n{name} = {_quoted(value)}\n")
    return UserSettings("".join(lines), _text(os.path.expanduser(ignores)))


def git_environment(
    folder: Path, settings: UserSettings, repository: Repository | None, unseen: Iterable[str], path: str
) -> dict[str, str]:
    """Variables under which git leaves the `unseen` paths alone. The files that they name are written to `folder`."""
    top = repository.top if repository else None
    names = sorted(it.removeprefix(f"{top}/") for it in unseen if top and it.startswith(f"{top}/") and "\n" not in it)
    own = folder / hashlib.sha256(repr((settings, repository, names)).encode()).hexdigest()[:16]
    if not (own / "config").exists():
        (own / "bin").mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("git.sh"), own / "bin/git")
        (own / "bin/git").chmod(0o755)
        patterns = "".join("\n/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in names)
        # A branch's upstream is a setting, and a checkout that cannot write it stops half way.
        config = (
            f"{settings.text}[branch]\nautoSetupMerge = false\n[core]\nexcludesFile = {_quoted(f'{own}/ignored')}\n"
        )
        if repository:
            condition = "gitdir:" + re.sub(r"[\\*?\[]", r"\\\g<0>", repository.own_files)
            config += f"[includeIf {_quoted(condition)}]\npath = here\n"
        files = {
            "ignored": settings.ignored,
            "ignored-here": settings.ignored + patterns,
            "here": f"[core]\nexcludesFile = {_quoted(f'{own}/ignored-here')}\n",
            "unseen": "".join(f"{name}\0" for name in names),
            "config": config,
        }
        for name, text in files.items():
            (own / name).write_bytes(os.fsencode(text))
    variables = {"GIT_CONFIG_GLOBAL": f"{own}/config"}
    if repository and names and (git := shutil.which("git", path=path)):
        variables |= {"PATH": f"{own}/bin:{path}", "PLANCHAIN_GIT": git, "PLANCHAIN_GIT_TOP": repository.top}
        variables |= {"PLANCHAIN_GIT_UNSEEN": f"{own}/unseen", "PLANCHAIN_GIT_FOLDER": repository.own_files}
    return variables


def _quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _text(path: str) -> str:
    with suppress(OSError):
        if os.path.isfile(path):
            return os.fsdecode(Path(path).read_bytes())
    return ""
