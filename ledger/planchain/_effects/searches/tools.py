"""The filters of the coding agents' own search tools, by the name that a contract's `filter` gives them."""

import re
from collections.abc import Callable, Mapping

from .filters import Rule, Rules
from .programs import git_search, rg_filter
from .wildcards import Wildcard, choices

_NOT_VERSION_CONTROL = "!{.git,.svn,.hg,.bzr,.jj,.sl}/"
_CLAUDE_GLOB = re.compile(r"(?:\{[^{} ]*\}|[^{}, ])+")


def _claude_code(args: Mapping[str, object]) -> Rules:
    """`Grep` runs `rg` in the folder. Spaces, and commas outside braces, separate its globs."""
    options: list[tuple[str, str | None]] = [("glob", _NOT_VERSION_CONTROL)]
    glob, kind = args.get("glob") or "", args.get("type")
    if not isinstance(glob, str) or not glob.isprintable() or _CLAUDE_GLOB.sub("", glob).strip(", "):
        return Rules()
    options += (("glob", text) for text in _CLAUDE_GLOB.findall(glob))
    if kind:
        options.append(("type", kind if isinstance(kind, str) else None))
    return rg_filter(options, ".")


def _gemini(args: Mapping[str, object]) -> Rules:
    """`grep_search` gives one glob to `rg`, `git grep`, `grep` or node-glob, whichever it finds first."""
    pattern, glob = args.get("pattern"), args.get("include_pattern")
    # `git grep` and `grep` would take such a pattern for a flag.
    if not isinstance(pattern, str) or pattern.startswith("-") or not isinstance(glob, str) or not glob:
        return Rules()
    text = glob.removeprefix("./").removesuffix("/").replace("**/", "*")
    if re.search(r"[()]|(^|/)\.{0,2}(/|$)", text) or not choices(text):
        return Rules()
    ends = ("",) if "*" in text else ("", "/*")  # to git, a folder's name stands for all that is in it
    paths = (f"{start}{each}{end}" for each in (text, *choices(text)) for start in ("", "*/") for end in ends)
    plain = Rule(True, Wildcard(tuple(paths), any_case="[" not in text), "")  # node-glob ignores case on macOS
    # Only one of them knows each way to leave files out. To the others it is a glob like any other.
    if not glob.startswith(":"):
        special = rg_filter([("glob", glob)], "/")
    elif (search := git_search([glob])) and search[0] == ".":
        special = search[1]
    else:
        return Rules()
    return Rules((*special.files, plain), special.folders, special.takes_others)


TOOL_FILTERS: dict[str, Callable[[Mapping[str, object]], Rules]] = {"claude-code": _claude_code, "gemini": _gemini}
