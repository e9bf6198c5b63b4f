"""The filters of `grep`, `rg` and `git grep`. Each is held against the real programs by a test."""

import posixpath
import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from .filters import Rule, Rules, TrackedRules
from .wildcards import UNKNOWN, Wildcard, choices

Options = Sequence[tuple[str, str | None]]  # each flag's role and value, in order. None is a value that is not known

_ENDING = re.compile(r"\*[^*?\[/]*")
_PATHSPEC = re.compile(r"(?::([!^]):?|:\(([a-z,]*)\)|(?!:))(.*)", re.DOTALL)
_WILDCARD_ONWARDS = re.compile(r"[^/]*[*?\[\\].*", re.DOTALL)
_TAKE_ANY = Rule(True, UNKNOWN)


def grep_filter(options: Options, root: str, *, depth: int | None, follows: bool) -> Rules:
    """What GNU grep, BSD grep or ugrep may read. Only GNU grep takes other files when an `--exclude` comes first."""
    globs = [(role, text) for role, text in options if role in ("include", "exclude", "exclude_dir", "exclude_from")]
    # To ugrep, a `!` takes back what was left out, also in a file of globs.
    if any(text is None or text.startswith(("!", "^")) or role == "exclude_from" for role, text in globs):
        return Rules(depth=depth, follows=follows)
    files, folders = [], []
    for role, text in ((role, text or "") for role, text in globs):
        wildcard = UNKNOWN if "/" in text else Wildcard((text,))
        if role == "exclude_dir":
            folders.append(Rule(False, wildcard))
            continue
        files.append(Rule(role == "include", wildcard))
        if role == "include" and not _ENDING.fullmatch(text) and re.search(r"[*?\[]", text):
            files.append(Rule(True, wildcard, root.removesuffix("/") + "/"))  # BSD grep tries the whole path too
    return Rules(tuple(files), tuple(folders), not (files and files[0].takes), depth, follows)


def rg_filter(options: Options, root: str, *, follows: bool = False) -> Rules:
    """Ignore files, and the skipping of hidden ones, narrow nothing: a `!` in any ignore file undoes both."""
    given = dict(options)
    globs = [(text, "any_case" in given) for role, text in options if role == "glob"]
    globs += [(text, True) for role, text in options if role == "iglob"]  # these come last, wherever they stand
    types = [] if "new_type" in given else [_types().get(text or "") for role, text in options if role == "type"]
    files, folders = [], []
    by_type = bool(types) and None not in types
    if by_type:
        files.append(Rule(True, Wildcard(tuple(glob for listed in types for glob in (listed or "").split()))))
    for text, any_case in globs:
        rule, folders_only = _rg_rule(text, root, any_case=any_case)
        folders.append(rule)
        files += () if folders_only else (rule,)
    depth = given.get("depth") or ""
    return Rules(
        tuple(files),
        tuple(folders),
        takes_others=not by_type and not any(rule.takes for rule in folders),
        depth=int(depth) if re.fullmatch(r"[0-9]{1,4}", depth) else None,
        follows=follows,
    )


def _rg_rule(text: str | None, root: str, *, any_case: bool) -> tuple[Rule, bool]:
    """One line in the syntax of `.gitignore`, and whether it fits only folders."""
    if not text or text != text.strip() or text.startswith("#"):
        return _TAKE_ANY, False
    takes, folders_only = not text.startswith("!"), text.endswith("/")
    glob = text.removeprefix("!").removesuffix("/")
    if "/" not in (name := glob.removeprefix("**/")):
        return Rule(takes, Wildcard(choices(name), by_segment=True, any_case=any_case)), folders_only
    # The path is matched as it is printed, which is only certain for a plain one below the working directory.
    base = "" if root in (".", "./") else root.removeprefix("./").removesuffix("/") + "/"
    if not _is_plain(base):
        if takes:
            return Rule(True, Wildcard(choices(glob.rpartition("/")[2]), True, any_case)), folders_only
        if not glob.startswith("**/"):
            return Rule(False, UNKNOWN), folders_only
        base = ""
    return Rule(takes, Wildcard(choices(glob.removeprefix("/")), True, any_case), base), folders_only


def git_search(pathspecs: Sequence[str | None], *, only_tracked: bool = False) -> tuple[str, Rules] | None:
    """The path that holds all that the pathspecs pick, and its filter. None if they may leave the working directory."""
    taking: list[Rule] = []
    leaving: list[Rule] = []
    starts = []
    for pathspec in pathspecs:
        if pathspec is None or not (parts := _PATHSPEC.fullmatch(pathspec)):
            return None
        magic, text = set(filter(None, (parts[2] or "").split(","))), parts[3].removeprefix("./")
        excludes = bool(parts[1]) or "exclude" in magic
        if not magic <= {"exclude", "glob", "literal", "icase"} or (parts[1] and text.startswith(("/", "!", "^"))):
            return None
        if not excludes:
            starts.append("" if "icase" in magic else _WILDCARD_ONWARDS.sub("", text))
        if text in (".", ""):
            taking += () if excludes else (_TAKE_ANY,)
        elif _is_plain(text.removesuffix("/") + "/"):
            (leaving if excludes else taking).extend(_git_rules(text, magic, takes=not excludes))
        elif not excludes:
            return None
    root = posixpath.commonpath(starts or [""])
    rules = tuple(rule._replace(base=root and f"{root}/") for rule in (*taking, *leaving))
    return root or ".", (TrackedRules if only_tracked else Rules)(rules, takes_others=not taking)


def _git_rules(text: str, magic: set[str], *, takes: bool) -> Iterator[Rule]:
    if "icase" in magic:
        yield Rule(takes, UNKNOWN)
        return
    # With wildcards or without, it is first tried as the plain name of a file or a folder.
    yield Rule(takes, Wildcard((text,), plain=True), "")
    if "literal" not in magic:
        yield Rule(takes, Wildcard((text,), by_segment="glob" in magic), "")


def _is_plain(folder: str) -> bool:
    return not {"", ".", ".."}.intersection(folder.split("/")[:-1])


@cache
def _types() -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name("rg_types.toml").read_text(encoding="utf-8"))
