"""Sets of texts. Every kind of glob becomes a `Pattern`, so matching and containment read the same thing."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any, TypeAlias

from planchain_schemas.errors import Malformed, TooLarge

MAX_PATTERN = 8192  # characters in a regex, or in a glob with wildcards
MAX_SPELLED = 4 * MAX_PATTERN  # the same, once its braces are multiplied out
_FEW_SPELLINGS = 8
_REGEX_MEMORY = 8 * 2**20
_GLOB_MEMORY = 32 * 2**20  # enough for any glob within the limits, since they are compiled on first use


class Char:
    """One character: any but `listed`, or with `only`, one of them."""

    __slots__ = ("listed", "only")

    def __init__(self, listed: str, *, only: bool = False) -> None:
        self.listed, self.only = listed, only


class Repeat:
    """Its body any number of times, none included."""

    __slots__ = ("body",)

    def __init__(self, *body: "Node") -> None:
        self.body = body


class Choice:
    __slots__ = ("options",)

    def __init__(self, *options: "Pattern") -> None:
        self.options = options


Node: TypeAlias = str | Char | Repeat | Choice
Pattern: TypeAlias = tuple[Node, ...]
Matcher: TypeAlias = Callable[[str], bool]

ONE = Char("")
STAR = Repeat(ONE)
STARS = Repeat(ONE)  # `**`: the same as `*`, except in a path
NAME_ONE = Char("/")
NAME_STAR = Repeat(NAME_ONE)
SEGMENTS = Repeat("/", NAME_STAR)


def joined(nodes: Iterable[Node]) -> Pattern:
    """Make a pattern in which no two literals are neighbours."""
    pattern: list[Node] = []
    for node in nodes:
        if isinstance(node, str) and pattern and isinstance(pattern[-1], str):
            pattern[-1] += node
        elif node != "":
            pattern.append(node)
    return tuple(pattern)


def either(options: list[Pattern]) -> Pattern:
    return options[0] if len(options) == 1 else (Choice(*options),)


def rewrite(pattern: Pattern, change: Callable[[Node], Node]) -> Pattern:
    """Change each literal and wildcard, inside choices too."""
    return tuple(
        Choice(*(rewrite(option, change) for option in node.options)) if isinstance(node, Choice) else change(node)
        for node in pattern
    )


def respell(pattern: Pattern, change: Callable[[str], str]) -> Pattern:
    return rewrite(pattern, lambda node: change(node) if isinstance(node, str) else node)


def spellings(pattern: Pattern, most: int, opens: Callable[[Choice], bool] = bool) -> list[Pattern] | None:
    """Multiply out the choices that `opens` picks. None if that makes more than `most` patterns, or too much."""
    spelled: list[list[Node]] = [[]]
    for node in pattern:
        if isinstance(node, Choice) and opens(node):
            endings: list[Pattern] = []
            for option in node.options:
                more = spellings(option, most, opens)
                if more is None or len(spelled) * (len(endings) + len(more)) > most:
                    return None
                endings += more
        else:
            endings = [(node,)]
        if len(endings) == 1:
            for start in spelled:
                start += endings[0]
        else:
            spelled = [[*start, *ending] for start in spelled for ending in endings]
        if len(spelled) * len(spelled[0]) > MAX_SPELLED:
            return None
    return [joined(nodes) for nodes in spelled]


def literal(pattern: Pattern) -> str | None:
    """The pattern's one text, if it has no wildcard or choice."""
    if not pattern:
        return ""
    return pattern[0] if len(pattern) == 1 and isinstance(pattern[0], str) else None


def head(pattern: Pattern) -> str:
    """What every match starts with."""
    return pattern[0] if pattern and isinstance(pattern[0], str) else ""


def tail(pattern: Pattern) -> str:
    return head(pattern[-1:])


def matcher(pattern: Pattern) -> Matcher:
    """Compile a test of whole texts. The usual shapes need only string methods; the others go to RE2."""
    if (quick := _quick(pattern)) is not None:
        return quick
    few = spellings(pattern, _FEW_SPELLINGS)
    if few is None:
        return _general(pattern)
    tests = [_quick(spelling) or _general(spelling) for spelling in few]
    return tests[0] if len(tests) == 1 else lambda text: any(test(text) for test in tests)


def _quick(pattern: Pattern) -> Matcher | None:
    if (whole := literal(pattern)) is not None:
        return lambda text: text == whole
    start, end = head(pattern), tail(pattern)
    middle = pattern[bool(start) : len(pattern) - bool(end)]
    skip, keep = len(start), len(end)
    least = skip + keep
    if middle in ((STAR,), (STARS,)):
        if not end:
            return lambda text: text[:skip] == start
        return lambda text: text.startswith(start) and text.endswith(end) and len(text) >= least
    if middle == (SEGMENTS,) and not end:
        folder = start + "/"
        return lambda text: text.startswith(folder) or text == start
    if middle == (NAME_STAR,):
        return lambda text: (
            text.startswith(start)
            and text.endswith(end)
            and len(text) >= least
            and text.find("/", skip, len(text) - keep) < 0
        )
    return None


def _general(pattern: Pattern) -> Matcher:
    start, end = head(pattern), tail(pattern)
    needed = max((node for node in pattern[1:-1] if isinstance(node, str)), key=len, default="")
    compiled: Matcher | None = None

    def matches(text: str) -> bool:
        nonlocal compiled
        # Most texts fail here, so that most processes never load RE2.
        if not (text.startswith(start) and text.endswith(end) and needed in text):
            return False
        if compiled is None:
            compiled = _whole(_compile(_as_regex(pattern), _GLOB_MEMORY))
        return compiled(text)

    return matches


def _as_regex(pattern: Pattern) -> str:
    parts = []
    for node in pattern:
        if isinstance(node, str):
            parts.append(_quoted(node))
        elif isinstance(node, Char):
            parts.append(f"[{'' if node.only else '^'}{_quoted(node.listed)}]" if node.listed else ".")
        elif isinstance(node, Repeat):
            parts.append(f"(?:{_as_regex(node.body)})*")
        else:
            parts.append(f"(?:{'|'.join(map(_as_regex, node.options))})")
    return "".join(parts)


def _quoted(text: str) -> str:
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)


def _regex(source: str) -> Any:
    """Compile a plan's own regex, in which `.` matches a newline too."""
    if len(source) > MAX_PATTERN:
        raise TooLarge(f"a regex is longer than {MAX_PATTERN:,} characters")
    return _compile(source, _REGEX_MEMORY)


def regex_matcher(source: str) -> Matcher:
    return _whole(_regex(source))


def lines_holding(text: str, pieces: Iterable[str]) -> Iterator[str]:
    """The lines of an ASCII text that hold one of the lower-case pieces in any case. A NUL stands around each line."""
    search = _compile("|".join(map(_quoted, sorted(pieces))), _GLOB_MEMORY).search
    lowered, end = text.encode().lower(), 0
    while found := search(lowered, end):
        end = text.index("\0", found.start())
        yield text[text.rindex("\0", 0, found.start()) + 1 : end]


def regex_range(source: str) -> tuple[bytes, bytes] | None:
    """RE2's bounds on the UTF-8 of the texts that a regex matches, which are often matches themselves."""
    import re2

    try:
        low, high = _regex(source).possiblematchrange(64)
    except re2.error:
        return None
    return low, high


def _whole(compiled: Any) -> Matcher:
    fullmatch = compiled.fullmatch
    return lambda text: fullmatch(text.encode(errors="surrogatepass")) is not None


@lru_cache(maxsize=512)
def _compile(source: str, memory: int) -> Any:
    import re2

    try:
        return re2.compile(source.encode(errors="surrogatepass"), _options(memory))
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise Malformed(
            f"{shown(source)} is not an RE2 regex: {cause[:100]!r}. RE2 has no lookaround or backreferences"
        ) from None


@cache
def _options(memory: int) -> Any:
    import re2

    options = re2.Options()
    options.dot_nl, options.never_capture, options.log_errors, options.max_mem = True, True, False, memory
    return options


def shown(text: str) -> str:
    """A pattern as a message quotes it."""
    short = text if len(text) <= 80 else text[:80] + "…"
    return f"`{short}`" if short.isprintable() else repr(short)
