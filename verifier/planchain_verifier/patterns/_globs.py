r"""The glob syntax: `*`, `**`, `?` and `{a,b}`, which may nest.

A backslash makes the next `\ * ? { } , !` literal, and is itself literal before anything else. So are `[` and `{}`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.limits import MAX_ENVELOPE_BYTES

from ._patterns import (
    MAX_PATTERN,
    MAX_SPELLED,
    NAME_ONE,
    NAME_STAR,
    ONE,
    SEGMENTS,
    STAR,
    STARS,
    Choice,
    Matcher,
    Node,
    Pattern,
    joined,
    literal,
    matcher,
    rewrite,
    shown,
    spellings,
)

MAX_BRACE_NESTING = 16
MAX_SPELLINGS = 256  # of the braces that change a path's shape; other braces are never multiplied out
_TOO_LONG = f"a glob is longer than {MAX_PATTERN:,} characters"

_SPECIAL = re.compile(r"[\\*?{}]")
_TOKEN = re.compile(r"(\\[\\*?{},!]|\{\}|\*+|[?{},])")
_ESCAPED = re.compile(r"[\\*?{}]|^!")


def escape_glob(text: str) -> str:
    """Return the glob that matches exactly this text."""
    return _ESCAPED.sub(r"\\\g<0>", text)


@lru_cache(maxsize=4096)
def parse_glob(glob: str) -> Pattern:
    """Read a glob in which wildcards match every character."""
    if len(glob) > MAX_ENVELOPE_BYTES:
        raise TooLarge(_TOO_LONG)
    if not _SPECIAL.search(glob):
        return (glob,) if glob else ()
    nodes: list[Node] = []
    groups: list[tuple[list[Node], list[Pattern]]] = []  # for each open brace: what precedes it, and its options
    for index, token in enumerate(_TOKEN.split(glob)):
        if index % 2 == 0 or token == "{}" or (token == "," and not groups):
            nodes.append(token)
        elif token[0] == "\\":
            nodes.append(token[1])
        elif token[0] in "*?":
            nodes.append(ONE if token == "?" else STAR if token == "*" else STARS)
        elif token == "{":
            if len(groups) == MAX_BRACE_NESTING:
                raise TooLarge(f"{shown(glob)} nests braces more than {MAX_BRACE_NESTING} deep")
            groups.append((nodes, []))
            nodes = []
        elif not groups:
            raise Malformed(f"{shown(glob)} has a `}}` with no `{{`. Write `\\}}` for the character itself")
        else:
            groups[-1][1].append(joined(nodes))
            nodes = []
            if token == "}":
                nodes, options = groups.pop()
                nodes.append(Choice(*options))
    if groups:
        raise Malformed(f"{shown(glob)} has a `{{` with no `}}`. Write `\\{{` for the character itself")
    if len(glob) > MAX_PATTERN and not all(isinstance(node, str) for node in nodes):
        raise TooLarge(_TOO_LONG)
    return joined(nodes)


@lru_cache(maxsize=4096)
def glob_matcher(glob: str) -> Matcher:
    return matcher(parse_glob(glob))


def literal_of(glob: str) -> str | None:
    """The one text that the glob matches, if it has no wildcard or choice."""
    return literal(parse_glob(glob))


def split_glob(glob: str, separator: str) -> Iterator[list[Pattern]]:
    """Yield the parts between separators, once for each way that the glob's braces can lay them out."""
    layouts = spellings(parse_glob(glob), MAX_SPELLINGS, lambda choice: _shapes(choice, separator))
    if layouts is None or (len(layouts) > 1 and sum(map(_size, layouts)) > MAX_SPELLED):
        raise TooLarge(f"the braces in {shown(glob)} make too many patterns. Write it as several shorter ones")
    for spelling in layouts:
        parts: list[list[Node]] = [[]]
        for node in spelling:
            if isinstance(node, str):
                first, *others = node.split(separator)
                parts[-1].append(first)
                parts.extend([other] for other in others)
            else:
                parts[-1].append(node)
        yield [joined(part) for part in parts]


def _size(pattern: Pattern) -> int:
    return sum(
        len(node) if isinstance(node, str) else sum(map(_size, node.options)) + 1 if isinstance(node, Choice) else 1
        for node in pattern
    )


def _shapes(choice: Choice, separator: str) -> bool:
    """Whether an option could add a part, or make one that is empty, `.`, `..` or `**`."""
    return any(
        option in ((), (".",), ("..",))
        or any(
            node is STARS
            or (isinstance(node, str) and separator in node)
            or (isinstance(node, Choice) and _shapes(node, separator))
            for node in option
        )
        for option in choice.options
    )


def from_segments(segments: list[Pattern], *, loose: bool = False) -> Pattern:
    """Join a path's segments, with a slash before each. Inside a name, `**` is strictly `*` and loosely any text."""
    within: dict[Node, Node] = {ONE: NAME_ONE, STAR: NAME_STAR, STARS: STAR if loose else NAME_STAR}
    nodes: list[Node] = []
    for segment in segments:
        if segment != (STARS,):
            nodes += ("/", *rewrite(segment, lambda node: within.get(node, node)))
        elif nodes[-1:] != [SEGMENTS]:
            nodes.append(SEGMENTS)
    return joined(nodes)
