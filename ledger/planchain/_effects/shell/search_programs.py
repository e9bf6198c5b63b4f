"""The programs that search files' contents."""

import posixpath
import re
from collections.abc import Callable

from planchain._effects.searches.filters import AllNames, Filter
from planchain._effects.searches.programs import Options, git_search, grep_filter, rg_filter

from .arguments import Arguments, check_single
from .invocation import Context, Site
from .named_files import exists
from .words import Value


def _grep(arguments: Arguments, site: Site, context: Context) -> None:
    """Claude Code's `grep` is ugrep. That reads a folder's own files unasked, and takes `-3` for a depth."""
    options, follows = _options(arguments), arguments.has("follow")
    told = arguments.has("recursive", "follow")
    paths = any(role == "include" and (text is None or "/" in text) for role, text in options)
    deep = told or (site.files.selects and (paths or arguments.has("count")))
    for operand in _searched(arguments, site, here_by_default=deep):
        by = grep_filter(options, _root(operand), depth=None if deep else 1, follows=follows)
        site.use("read", operand, recursive=deep or site.files.selects, through_links=follows, by=_if_sure(by, context))


def _rg(arguments: Arguments, site: Site, context: Context) -> None:
    if arguments.has("names"):
        for operand in arguments.operands or ["."]:
            site.use("read", operand)
        return
    searches_input = context.piped and not arguments.has("pattern_file")  # which may use the input up
    follows = arguments.has("follow")
    for operand in _searched(arguments, site, here_by_default=not searches_input):
        by = rg_filter(_options(arguments), _root(operand), follows=follows)
        site.use("read", operand, recursive=True, through_links=follows, by=_if_sure(by, context))


def search_repository(arguments: Arguments, operands: list[Value], site: Site, context: Context, top: str) -> None:
    """`git grep`, whose operands after the pattern are revisions and then pathspecs."""
    if arguments.separator is None:
        first = next((index for index, value in enumerate(operands) if _is_pathspec(value, site)), len(operands))
    else:
        first = max(0, arguments.separator - (len(arguments.operands) - len(operands)))
    revisions, pathspecs = operands[:first], [value if isinstance(value, str) else None for value in operands[first:]]
    # What a revision holds is not known, nor what an earlier git command adds. The files on disk stand for both.
    earlier = (effect for effect in site.files.findings.effects if effect.kind == "shell")
    after_git = any(_is_git(effect.words[0]) and "grep" not in effect.words for effect in earlier if effect.words)
    only_tracked = not (revisions or after_git or arguments.has("untracked", "submodules"))
    search = git_search(pathspecs, only_tracked=only_tracked)
    if search is None or context.assignments or any(not isinstance(value, str) or ":" in value for value in revisions):
        site.use("read", top, recursive=True, by=AllNames())
    else:
        site.use("read", search[0], recursive=True, by=search[1])


def _is_pathspec(value: Value, site: Site) -> bool:
    return not isinstance(value, str) or bool(re.search(r"^:[!^(]|[*?]", value) or exists(site.path(value), site.files))


def _is_git(program: Value) -> bool:
    return isinstance(program, str) and posixpath.basename(program) == "git"


def _searched(arguments: Arguments, site: Site, *, here_by_default: bool) -> list[Value]:
    operands = arguments.operands
    for patterns in (*arguments.values("pattern_file"), *arguments.values("exclude_from")):
        if patterns != "-":
            site.use("read", patterns)
    if not arguments.has("pattern", "pattern_file"):
        if not operands:
            return []
        check_single(operands[0])
        operands = operands[1:]
    return [operand for operand in operands or (["."] if here_by_default else []) if operand != "-"]


def _options(arguments: Arguments) -> Options:
    return [(role, value if type(value) is str else None) for role, value in arguments.in_order]


def _root(operand: Value) -> str:
    return str(operand) if isinstance(operand, str) else "/"


def _if_sure(by: Filter, context: Context) -> Filter:
    """A variable such as `POSIXLY_CORRECT` changes which words are flags."""
    return AllNames() if context.assignments else by


SEARCH_ACTS: dict[str, Callable[[Arguments, Site, Context], None]] = {"grep": _grep, "rg": _rg}
