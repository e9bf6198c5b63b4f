"""Text in a plan that is valid, and means something other than what it looks like.

Braces around one character or name, as in `{$}`, change no glob. They are the way to say that it is meant as written.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from planchain_schemas.scope import OTHER_ARGUMENTS
from planchain_verifier.explain import looks_like_pattern, printable
from planchain_verifier.patterns import escape_glob

from .node import Mistake, Node, code

_MEANT = re.compile(r"\\[\\?{},!]|\\\*(?!\*)|(?<![${])\{[^{},]+\}")
_LONGEST = 2000  # characters that are looked at


class Lookalike(NamedTuple):
    form: str  # a regular expression
    problem: str
    hint: str
    sign: str = ""  # that braces would mark as meant


_LIST = "looks like several patterns", "make a list of them"
_EXPANDS = "has a variable, which nothing expands"
_SYNTAX = "is in another tool's syntax"
_EDGES = Lookalike(r"^\s|\s$", "has a space or a line break at one end", "remove it", " ")
_NO_SPACE = Lookalike(r"^-", "starts with a dash", "put a space after the dash of a list's item", "-")
_REGEX = Lookalike(r"^\^", "looks like a regular expression", "write a glob, with `*` and `{a,b}`", "^")
_BRACKETS = Lookalike(r"^!?\w+\((?!\d+\)).*\)$", _SYNTAX, "write only what is in the brackets, under its kind", "(")
_TYPOGRAPHY = Lookalike(
    "[\u2010-\u2015\u2212\u2018-\u201f\u2022\u2026\uff0a\uff0d]",
    "holds a typographic dash, quote or other sign",
    "type the plain one, such as `--` or `'`, or put braces around one that is meant",
)
_SPACED_CHOICE = Lookalike(r"\{[^{}]*, ", "has a space after a comma, which belongs to the name", "remove it", " ")
_ELLIPSIS = Lookalike(r"(^|/)\.\.\.$", "has `...`, which a glob takes as it stands", "write `**`", ".")
# A folder such as `app/[id]` is ordinary, so only brackets that hold a range or a few characters count.
_CLASS = Lookalike(
    r"\[([!^][^\]\[]+|[^\]\[]{0,20}(\d-\d|(?<![a-z])[a-z]-[a-z](?![a-z])|A-[A-Z])[^\]\[]{0,20}|(?!id)\w\w?|\d+)\]|[\w.*]\[\w+\]",
    "has `[…]`, which a glob takes as it stands",
    "write a choice as `{a,b}`, and any one character as `?`",
    "[",
)

OF_PATHS = (
    *(_EDGES, _NO_SPACE, _BRACKETS, _REGEX, _CLASS, _TYPOGRAPHY, _SPACED_CHOICE, _ELLIPSIS),
    Lookalike(r"^!?file://", "is a URL", "write the path alone", ":"),
    Lookalike(r"""^(['"`]).*\1$""", "has quotes, which belong to the name", "remove them"),
    Lookalike(
        r"^!?\$\w|/\$[A-Z_]{2,}(/|$)|\$[{(]|%[A-Z_]{2,}%|\{\{[^,]*\}\}",
        _EXPANDS,
        "write `~/` for the home folder, and start other paths at the workspace",
        "$",
    ),
    Lookalike(r"\\[\w.*]", "has a backslash between names", "write `/`, or `\\\\` for a backslash in a name"),
    Lookalike(r"\([^(]*\|[^(]*\)", "is an extended glob", "write a choice as `{a,b}`", "("),
    Lookalike(r"\*\*[\s;|]|[\s;|](\*\*|\*?\.\w|~?/)|^[^{]*(\*,|,\s*[*~./])", *_LIST, " "),
)
OF_URLS = (
    *(_NO_SPACE, _TYPOGRAPHY),
    Lookalike(r"\$[{(]|\{\{[^,]*\}\}|^(\w+://)?\$", _EXPANDS, "write the address out"),
    Lookalike(r"\s(\w+://|[\w*-]+\.[a-z]{2,}(/|$))", *_LIST),
    Lookalike(r"/\s*$", "matches that one page", "end it with `/**` for all beneath it, or `/{,}` for the page alone"),
)
OF_COMMANDS = (
    *(_NO_SPACE, _BRACKETS, _REGEX, _TYPOGRAPHY),
    Lookalike(
        r"^(?!.*\b(run|run-script|rake|rails|artisan) \S+$).*\S:\*$",
        "ends in `:*`, which here needs a colon in the command",
        "leave it out: further words are free",
        ":",
    ),
    Lookalike(
        r"\s\.\.\.$",
        "ends in what a glob takes as it stands",
        "leave it out: further words are free",
        ".",
    ),
    Lookalike(r"^[\w ./-]+, [a-z]", *_LIST, " "),
    Lookalike(r"\$\{?(HOME|PWD)\b", _EXPANDS, "write `~` for the home folder, or `*` for any", "$"),
    Lookalike(r"""^(\$\s|`|['"][^/'"]*\s[^/'"]*['"]$)""", "does not start with a program", "write the command alone"),
)
OF_TOOLS = (
    *(_EDGES, _NO_SPACE, _BRACKETS, _REGEX, _CLASS, _TYPOGRAPHY),
    Lookalike(r"\||^[^{]*,", *_LIST),
    _SPACED_CHOICE,
    Lookalike(r"^[a-z]+ [a-z-]", "looks like a command", "put it under `shell`", " "),
    Lookalike(r"^(\*\*|~)/", "looks like a path", "put it under `read` or `write`", "/"),
    Lookalike(r"^mcp__((?!__)[^*{])+$|__\.\*", _SYNTAX, "write `mcp__SERVER__*` for all of a server's tools"),
)
_OF_CONSTRAINTS = {
    "glob": (_REGEX, _CLASS, _TYPOGRAPHY),
    "regex": (
        Lookalike(
            r"^(\(\?\w+\))?([\w -]+$|\\b|\^.*(?<![$*+])$|(?![\^(]|\.[*+]).*(?<!\\)\$$)",
            "is written to search, but has to match the whole text",
            "put `.*` where other text may stand, or anchor it at both ends",
        ),
    ),
    "email": (_REGEX, _TYPOGRAPHY),
    "path": OF_PATHS,
    "url": OF_URLS,
}


def tool_glob(name: str) -> str:
    """For a real tool's name, whatever it looks like."""
    glob = escape_glob(name).replace(",", "\\,")
    if next(in_pattern(Node(glob), glob, OF_TOOLS, True), None) is None:
        return glob
    return re.sub(r"\\.|([^a-zA-Z0-9])", lambda found: f"{{{found[1]}}}" if found[1] else found[0], glob)


def is_one_argument(name: str) -> bool:
    return name == OTHER_ARGUMENTS or not re.search(r"[*{,|]|^\s|\s$", name)


def in_pattern(node: Node, text: str, lookalikes: tuple[Lookalike, ...], restricts: bool) -> Iterator[Mistake]:
    unmarked = _MEANT.sub("\u25a1", text[:_LONGEST])
    found = next((item for item in lookalikes if re.search(item.form, unmarked)), None)
    is_hidden = printable(unmarked, _LONGEST) != unmarked or re.search(r"[^\S ]", unmarked)
    if found is None and _EDGES in lookalikes and is_hidden:
        found = Lookalike("", "holds a line break or an invisible character", "type it again, one pattern to a line")
    if found:
        hint = found.hint + (f". If it is meant as written, write `{{{found.sign}}}`" if found.sign else "")
        yield Mistake(node.error(f"{code(text)} {found.problem}", hint), "too_literal", restricts)


def in_arguments(node: Node, restricts: bool) -> Iterator[Mistake]:
    for name, item in node.value.items() if isinstance(node.value, dict) else ():
        if not is_one_argument(name):
            error = item.key_error(f"{code(name)} is taken as the name of one argument", "write a rule for each")
            yield Mistake(error, "too_literal", restricts)
        yield from _in_constraint(item, restricts)


def _in_constraint(node: Node, restricts: bool) -> Iterator[Mistake]:
    if isinstance(node.value, list):
        for item in node.value:
            yield from _in_constraint(item, restricts)
    elif isinstance(node.value, dict):
        for key, item in node.keywords().items():
            if key == "fields":
                yield from in_arguments(item, restricts)
            elif key in ("any_of", "each", "not"):
                yield from _in_constraint(item, restricts or key == "not")
            elif key in _OF_CONSTRAINTS:
                yield from in_pattern(item, item.text(), _OF_CONSTRAINTS[key], restricts)
    elif isinstance(text := node.value, str):
        if looks_like_pattern(text):
            hint = "write {glob: …} or {min: …} for a pattern, or {equals: …} for exactly this text"
            yield Mistake(node.error(f"{code(text)} is compared letter for letter", hint), "too_literal", restricts)
        elif node.plain and (", " in text or (text.startswith("-") and node.line != (node.key_line or node.line))):
            hint = "put [brackets] around a list, or quotes around one value"
            yield Mistake(node.error(f"{code(text)} is read as one value", hint), "too_literal", restricts)


def joined_lines(node: Node, restricts: bool) -> Iterator[Mistake]:
    if node.folded:
        hint = "start each item with `- `, at the same indentation, or keep one item on one line"
        yield Mistake(node.error(f"YAML joins several lines into {code(node.text())}", hint), "joined", restricts)
    for child in node.children():
        yield from joined_lines(child, restricts)
