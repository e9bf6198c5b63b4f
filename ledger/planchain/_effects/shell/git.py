"""The files that git's subcommands name, or plainly reach.

Which files git tracks is not known here. So a folder counts for all that is beneath it where git may change that, or
read what it does not track. Putting the whole tree back to its own commit names no file, as `git stash` names none.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

from planchain._effects.files import Kind
from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import Work
from planchain._effects.searches.filters import AllNames

from .arguments import Arguments, check_single, sort_arguments, split
from .invocation import Context, Site
from .named_files import exists
from .routes import Route
from .search_programs import search_repository
from .words import Found, Unordered, Value, as_word, known

_STEERING_SETTING = re.compile(r"alias\.|include(if)?\.|core\.worktree", re.IGNORECASE)
_MAGIC = re.compile(r":(?:\((?P<words>[^)]*)\)|(?P<signs>[/!^]*):?)")
_WILDCARD = re.compile(r"[*?\[\\]")
_LOOKS_LIKE_A_FILE = re.compile(r"\A(\.(?!\.\.?\w)|/)|[^.]\.(?!x\Z)[A-Za-z]\w*\Z|[*]")  # `1.x` is a branch
_FILE_IN_A_COMMIT = re.compile(r"(?::[0-3]|(?:[^:{]|\{[^}]*\})*):(?!/)(.+)", re.DOTALL)
_CONFIG_READERS = ("get", "list")


def git_site(route: Route, site: Site) -> Site:
    """Where the subcommand runs, after git's own flags."""
    git, values = route[0]
    end = next((given.end - 1 for given in split(git, values) if not given.names), len(values))
    arguments = sort_arguments(git, values[:end], site.files.findings)
    for setting in map(as_word, arguments.values("setting")):
        start = setting if isinstance(setting, str) else setting.prefix
        if _STEERING_SETTING.match(start) or not (isinstance(setting, str) or "=" in start):
            site.files.findings.refuse("this `git -c` may change what the subcommand means; do without it")
    for directory in filter(None, arguments.values("directory")):
        site = Site(site.files, site.files.locate(site.path(directory)).real)
    if arguments.has("directory"):
        site.use("read", ".")
    if values[end:]:  # the subcommand is not known, or may not be the one that follows
        with site.files.possibly():
            site.use("read", _top(site), recursive=True, by=AllNames())
            site.use("write", _top(site), recursive=True, by=AllNames())
    return site


def _top(site: Site) -> str:
    """Of the working tree."""
    start = folder = site.files.locate(site.directory).real
    while not exists(posixpath.join(folder, ".git"), site.files):
        if folder == "/":
            return start
        folder = posixpath.dirname(folder)
    return folder


class _Pathspec(NamedTuple):
    path: str
    pattern: str = ""  # for the names beneath that path; its `*` matches a slash too


def _pathspecs(values: list[Value], site: Site) -> Iterator[_Pathspec]:
    excludes = includes = False
    for value in values:
        text, folder = value if isinstance(value, Unordered) else known(value, "the file"), site.directory
        if magic := _MAGIC.match(text):
            words, signs = set((magic["words"] or "").split(",")), magic["signs"] or ""
            if "exclude" in words or "!" in signs or "^" in signs:
                excludes = True
                continue
            if not words <= {"", "top", "literal"}:
                raise Unreadable(f"the pathspec {shown(text)} is not understood; name the files")
            text, folder = text[magic.end() :], _top(site) if "top" in words or "/" in signs else folder
        includes = True
        yield _Pathspec(Site(site.files, folder).path(text or "."))
        if wildcard := _WILDCARD.search(text):
            start = text[: wildcard.start()].rfind("/") + 1
            yield _Pathspec(Site(site.files, folder).path(text[:start] or "."), text[start:])
    if excludes and not includes:
        yield _Pathspec(site.directory)


def _matches(spec: _Pathspec, site: Site) -> list[str]:
    files = site.files
    folder = files.locate(spec.path).real
    if "\\" in spec.pattern or "[:" in spec.pattern or ".." in spec.pattern.split("/"):
        raise Unreadable(f"the pathspec {shown(spec.pattern)} is not understood; name the files")
    names = files.disk.beneath(folder) if files.disk.is_folder(folder) else ()
    files.findings.meter.spend(Work.NAMES, len(names))
    pattern = spec.pattern.replace("[^", "[!")
    return [posixpath.join(spec.path, name) for name in names if fnmatchcase(name, pattern) and not _is_gits(name)]


def _is_gits(name: str) -> bool:
    return ".git" in name.split("/")


def _use(kind: Kind, values: list[Value], site: Site, *, beneath: bool, spares_top: bool = False) -> None:
    """git follows no symlink beneath a folder, and replaces one that it is given."""
    for value in values:
        if isinstance(value, Found):
            site.use(kind, value, recursive=beneath)
    for spec in _pathspecs([value for value in values if not isinstance(value, Found)], site):
        if spec.pattern:
            paths, recursive = _matches(spec, site) if beneath else [], False
        else:
            paths, recursive = (
                [spec.path],
                beneath and not (spares_top and site.files.locate(spec.path).real == _top(site)),
            )
        for path in paths:
            if kind == "read":
                site.use("read", path, recursive=recursive, by=AllNames())
            else:
                entry = site.files.locate(path, follow=False)
                is_link = site.files.disk.target(entry.real) is not None
                site.files.add(
                    "write", entry, contents_of=entry.real if recursive and not is_link else None, by=AllNames()
                )
                site.files.changes.make(entry.real)


def _is_file(value: Value, site: Site) -> bool:
    """Whether an operand before `--` may be a file, rather than a revision."""
    if not isinstance(value, str) or value.startswith(":"):
        return True
    return bool(value) and (_LOOKS_LIKE_A_FILE.search(value) is not None or exists(site.path(value), site.files))


def _files(arguments: Arguments, site: Site, start: int = 0) -> list[Value]:
    """Reads the files that revisions name, as `HEAD:.env` does, and returns the operands that may be paths."""
    end = len(arguments.operands) if arguments.separator is None else max(arguments.separator, start)
    paths: list[Value] = []
    for value in arguments.operands[start:end]:
        if (
            isinstance(value, str)
            and (named := _FILE_IN_A_COMMIT.fullmatch(value))
            and value[:2] not in (":!", ":^", ":(")
        ):
            Site(site.files, site.directory if named[1].startswith(("./", "../")) else _top(site)).use("read", named[1])
            paths += [value] if exists(site.path(value), site.files) else []
        elif _is_file(value, site):
            paths.append(value)
    return [*paths, *arguments.operands[end:]]


def _read(arguments: Arguments, site: Site, context: Context) -> None:
    _use("read", _files(arguments, site), site, beneath=arguments.has("untracked"))
    for lines in arguments.values("lines"):
        if name := known(lines, "the file").rpartition(":")[2]:
            site.use("read", name)


def _diff(arguments: Arguments, site: Site, context: Context) -> None:
    """It compares any two paths as `diff -r` does, if one is outside the working tree or there is none."""
    paths = _files(arguments, site)
    if arguments.has("untracked") or (len(paths) == 2 and not all(_is_inside(path, site) for path in paths)):
        for operand in arguments.operands:
            site.use("read", operand, recursive=True, by=AllNames())
    else:
        _use("read", paths, site, beneath=False)


def _is_inside(path: Value, site: Site) -> bool:
    """Whether it is certainly in a working tree."""
    top = _top(site)
    is_beneath = isinstance(path, str) and f"{posixpath.normpath(site.path(path))}/".startswith(f"{top}/")
    return is_beneath and exists(posixpath.join(top, ".git"), site.files)


def _grep(arguments: Arguments, site: Site, context: Context) -> None:
    for patterns in arguments.values("pattern_file"):
        site.use("read", patterns)
    has_pattern = arguments.has("pattern", "pattern_file")
    for pattern in () if has_pattern else arguments.operands[:1]:
        check_single(pattern)
    paths = _files(arguments, site, start=0 if has_pattern else 1)
    named = [path for path in paths if not (isinstance(path, str) and path.startswith(":"))]  # the others are filters
    _use("read", named, site, beneath=False)
    search_repository(arguments, arguments.operands[0 if has_pattern else 1 :], site, context, _top(site))


def _add(arguments: Arguments, site: Site, context: Context) -> None:
    forced = arguments.has("force")  # which also takes the files that git is told to ignore
    _use("read", arguments.operands or ([":/"] if forced else []), site, beneath=forced)


def _remove(arguments: Arguments, site: Site, context: Context) -> None:
    if not arguments.spares_files:
        _use("write", arguments.operands, site, beneath=True)


def _restore(arguments: Arguments, site: Site, context: Context) -> None:
    if not arguments.spares_files:
        arguments.implied += ["--worktree", "-W"]
        is_elsewhere = any(source != "HEAD" for source in arguments.values("source"))
        _use("write", arguments.operands or [":/"], site, beneath=True, spares_top=not is_elsewhere)


def _checkout(arguments: Arguments, site: Site, context: Context) -> None:
    operands = arguments.operands
    if arguments.has("branch"):
        return
    has_source = bool(operands) and (
        arguments.separator > 0 if arguments.separator is not None else not _is_file(operands[0], site)
    )
    paths = operands[has_source:] or ([":/"] if arguments.has("patch") else [])
    if paths:
        arguments.implied.append("--")
        # What may be a file may be a revision too, if more follows.
        is_elsewhere = operands[:1] != ["HEAD"] and (has_source or (len(operands) > 1 and arguments.separator is None))
        _use("write", paths, site, beneath=True, spares_top=not is_elsewhere)


def _clean(arguments: Arguments, site: Site, context: Context) -> None:
    if not arguments.spares_files:
        _use("write", arguments.operands or ["."], site, beneath=True)


def _stash(arguments: Arguments, site: Site, context: Context) -> None:
    untracked = arguments.has("untracked")
    _use("write", arguments.operands or ([":/"] if untracked else []), site, beneath=True, spares_top=not untracked)


def _stash_all(arguments: Arguments, site: Site, context: Context) -> None:
    if arguments.has("untracked"):
        _use("write", [":/"], site, beneath=True)


def _sparse(arguments: Arguments, site: Site, context: Context) -> None:
    if arguments.operands != ["list"]:
        _use("write", [":/"], site, beneath=True)


def _apply(arguments: Arguments, site: Site, context: Context) -> None:
    for operand in arguments.operands:
        if operand != "-":
            site.use("read", operand)
    if not arguments.spares_files:
        raise Unreadable("the files that this patch changes are not known; edit them directly")


def _config(arguments: Arguments, site: Site, context: Context) -> None:
    operands = arguments.operands
    writes = arguments.has("touches") or not (
        arguments.has("spares")
        or not operands
        or operands[0] in _CONFIG_READERS
        or (len(operands) == 1 and operands != ["edit"])
    )
    for file in arguments.values("file"):
        site.use("write" if writes else "read", file)
    if not writes or arguments.has("file"):
        return
    if arguments.has("global") and context.home is None:
        raise Unreadable("the home folder is not known; name the file with `--file`")
    local = posixpath.join(_top(site), ".git/config")
    site.use(
        "write",
        f"{context.home}/.gitconfig"
        if arguments.has("global")
        else "/etc/gitconfig"
        if arguments.has("system")
        else local,
    )


GIT_ACTS: dict[str, Callable[[Arguments, Site, Context], None]] = {
    "git_read": _read,
    "git_diff": _diff,
    "git_grep": _grep,
    "git_add": _add,
    "git_remove": _remove,
    "git_restore": _restore,
    "git_checkout": _checkout,
    "git_clean": _clean,
    "git_stash": _stash,
    "git_stash_all": _stash_all,
    "git_sparse": _sparse,
    "git_apply": _apply,
    "git_config": _config,
}
