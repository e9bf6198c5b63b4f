"""The programs that search files' contents."""

from collections.abc import Callable

from planchain._effects.searches.filters import AllNames, Filter
from planchain._effects.searches.programs import Options, grep_filter, rg_filter

from .arguments import Arguments, check_single
from .invocation import Context, Site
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
