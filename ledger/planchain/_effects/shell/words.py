"""What a word becomes: braces, `~` and quoting are worked out, and the rest is marked unknown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from glob import escape
from typing import TypeAlias

from planchain._effects.findings import Unreadable, shown
from planchain._effects.limits import MAX_PATH, Meter, Work, check_nesting
from planchain._effects.searches.filters import AllNames, Filter
from planchain._effects.searches.find import Expression
from planchain_schemas.effects import Unknown, Word

from .quoting import merged
from .syntax import Command, Piece, Pipeline, Redirect, Spelling

ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)\+?=")
_WILDCARD = re.compile(r"(\*+|\?|\[!?[A-Za-z0-9_.-]+\])")
_BRACE_SYNTAX = re.compile(r"([{},])")
_RANGE = re.compile(r"[0-9]{1,9}\.\.[0-9]{1,9}|[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z]")
_MAY_BE_A_RANGE = re.compile(r"\{(?=[^{}]*\.\.)[^{}]*+\}")
_TILDE_IN_VALUE = re.compile(r"(?<=[=:])~[^/:]*")
_OPEN, _COMMA, _CLOSE = (Piece("bare", char) for char in "{,}")


@dataclass(frozen=True)
class Glob:
    word: Unknown
    text: str  # what it stays if nothing matches
    pattern: str  # for fnmatch


@dataclass(frozen=True)
class Stream:
    """`<(…)`: a file name that leads to a command."""

    word: Unknown


@dataclass(frozen=True)
class Found:
    """The `{}` of `find -exec`: its starting points, and what the expression may select beneath each."""

    word: Unknown
    roots: tuple[str, ...]
    through_links: bool
    expressions: tuple[Expression | None, ...]

    def selections(self, *, whole_folders: bool) -> Iterator[tuple[str, Filter]]:
        for root, expression in zip(self.roots, self.expressions, strict=True):
            yield root, expression.for_action(whole_folders=whole_folders) if expression else AllNames()


class Unordered(str):
    """One of several matches of a glob. Their order depends on the locale, so none may be told by its position."""


Value: TypeAlias = Word | Glob | Stream | Found


def as_word(value: Value) -> Word:
    return str(value) if isinstance(value, str) else value if isinstance(value, Unknown) else value.word


def as_written(value: Value) -> str:
    word = as_word(value)
    return shown(word if isinstance(word, str) else word.text)


def known(value: Value, what: str) -> str:
    if not isinstance(value, str) or isinstance(value, Unordered):
        raise Unreadable(f"{what} {as_written(value)} is not known until the line runs; write it out")
    return value


def may_be(value: Value, text: str) -> bool:
    word = as_word(value)
    if isinstance(word, str):
        return word == text
    return word.splits or (text.startswith(word.prefix) and text.endswith(word.suffix))


def is_assignment(spelling: Spelling) -> bool:
    first = spelling.pieces[0] if spelling.pieces else None
    return first is not None and first.kind == "bare" and ASSIGNMENT.match(first.text) is not None


def unsplit(spelling: Spelling) -> Word:
    """The value of a word where the shell neither splits nor globs, as in an assignment."""
    pieces = _tildes_unknown(spelling.pieces)
    if all(piece.kind in ("bare", "quoted") for piece in pieces):
        return "".join(piece.text for piece in pieces)
    return _unknown(spelling.source, pieces, splits=False)


def expand(spelling: Spelling, meter: Meter, *, home: str | None, posix: bool) -> list[Value]:
    pieces = spelling.pieces
    bare = "".join(piece.text for piece in pieces if piece.kind == "bare")
    braced = bare.partition("{")[2].rpartition("}")[0]
    if "," not in braced and not _MAY_BE_A_RANGE.search(bare):  # `HEAD@{1}..HEAD@{2}` is none
        return [_value(spelling, home)]
    if "$" in bare:  # `{$,}NAME` makes an expansion that was never scanned
        raise Unreadable(f"{shown(spelling.source)} mixes braces and `$`; write out each word")
    is_plain = not posix and len(bare) <= MAX_PATH and all(piece.kind in ("bare", "quoted") for piece in pieces)
    words = _Braces(pieces, meter).words() if is_plain else None
    if words is None:
        if re.search(r"[A-Z]\.\.[a-z]|[a-z]\.\.[A-Z]", braced):  # the range holds a backtick
            raise Unreadable(f"the range in {shown(spelling.source)} is not understood; write out each word")
        return [Unknown(text=spelling.source, splits=True)]
    return [_value(Spelling(spelling.source, merged(word)), home) for word in words if word]


class _Braces:
    def __init__(self, pieces: list[Piece], meter: Meter) -> None:
        self._meter = meter
        self._waiting: list[Piece] = []
        for piece in pieces:
            texts = _BRACE_SYNTAX.split(piece.text) if piece.kind == "bare" else None
            self._waiting += [piece] if texts is None else [Piece("bare", text) for text in texts if text]
        self._waiting.reverse()

    def words(self) -> list[list[Piece]] | None:
        """None unless every brace belongs to a list or to a range of numbers or letters."""
        try:
            return self._product(0)
        except Unreadable:
            return None

    def _product(self, depth: int) -> list[list[Piece]]:
        check_nesting(depth)
        words: list[list[Piece]] = [[]]
        while self._waiting and not (depth and self._waiting[-1] in (_COMMA, _CLOSE)):
            piece = self._waiting.pop()
            if piece == _CLOSE:
                raise Unreadable
            endings = self._choices(depth + 1) if piece == _OPEN else [[piece]]
            self._meter.spend(Work.WORDS, len(words) * (len(endings) - 1))
            for side, uses in ((words, len(endings)), (endings, len(words))):
                self._meter.spend(Work.PIECES, uses * sum(map(len, side)))
            words = [word + ending for word in words for ending in endings]
        self._meter.spend(Work.TEXT, sum(len(piece.text) for word in words for piece in word))
        return words

    def _choices(self, depth: int) -> list[list[Piece]]:
        is_alone = self._waiting[-2:-1] == [_CLOSE] and self._waiting[-1].kind == "bare"
        if is_alone and (bounds := _RANGE.fullmatch(self._waiting[-1].text)):
            del self._waiting[-2:]
            return [[Piece("bare", text)] for text in self._range(bounds[0].split(".."))]
        choices = self._product(depth)
        if self._waiting[-1:] != [_COMMA]:
            raise Unreadable
        while self._waiting:
            if self._waiting.pop() == _CLOSE:
                return choices
            choices += self._product(depth)
        raise Unreadable

    def _range(self, ends: list[str]) -> list[str]:
        are_letters = ends[0].isalpha()
        first, last = (ord(end) if are_letters else int(end) for end in ends)
        self._meter.spend(Work.WORDS, abs(last - first))
        step = 1 if first <= last else -1
        width = max(map(len, ends)) if any(end != "0" and end.startswith("0") for end in ends) else 0
        return [chr(code) if are_letters else str(code).zfill(width) for code in range(first, last + step, step)]


def _value(spelling: Spelling, home: str | None) -> Value:
    source, pieces = spelling
    if is_assignment(spelling):
        pieces = _tildes_unknown(pieces)
    elif pieces[0].kind == "bare" and pieces[0].text.startswith("~"):
        user, slash, rest = pieces[0].text.partition("/")
        if home is None or user != "~" or not (slash or len(pieces) == 1):
            return Unknown(text=source, splits=True)
        pieces = [Piece("quoted", home), Piece("bare", slash + rest), *pieces[1:]]
    if [piece.kind for piece in pieces] == ["stream"]:
        return Stream(Unknown(text=source, prefix="/"))
    text = "".join(piece.text for piece in pieces)
    bare = "".join(piece.text for piece in pieces if piece.kind == "bare")
    has_brackets = "[" in bare and "]" in text.partition("[")[2]
    is_glob = has_brackets or "*" in bare or "?" in bare
    if any(piece.kind not in ("bare", "quoted") for piece in pieces):
        if is_glob or "[" in bare or any(piece.kind == "many" for piece in pieces):
            return Unknown(text=source, splits=True)
        return _unknown(source, pieces, splits=False) if text else _substituted(source, pieces)
    if not is_glob:
        return text
    return _glob(source, text, pieces) if len(text) <= MAX_PATH else Unknown(text=source, splits=True)


def _substituted(source: str, pieces: list[Piece]) -> Unknown:
    """`"$(cat <<'EOF' … EOF)"` is how agents write a commit message. Its first line shows that it is no flag."""
    match [piece.script for piece in pieces if piece.kind != "quoted"]:
        case [Pipeline([Command([Spelling("cat")], [Redirect(None, "<<", Spelling(_, [Piece("quoted", body)]))])])]:
            return Unknown(text=source, prefix=body.partition("\n")[0])
    return Unknown(text=source)


def _glob(source: str, text: str, pieces: list[Piece]) -> Value:
    parts: list[Piece] = []
    for piece in pieces:
        texts = _WILDCARD.split(piece.text) if piece.kind == "bare" else [piece.text]
        parts += [Piece("many" if index % 2 else piece.kind, part) for index, part in enumerate(texts)]
    # Other bracket expressions depend on the locale, and `***` follows symlinks in zsh.
    if any(("[" if part.kind == "bare" else "***") in part.text for part in parts if part.kind != "quoted"):
        return Unknown(text=source, splits=True)
    pattern = "".join(part.text if part.kind == "many" else escape(part.text) for part in parts)
    word = _unknown(source, parts, splits=True)
    if "**" in pattern or "//" in pattern:  # a slash next to these may go
        word = word.model_copy(update={"prefix": word.prefix.rstrip("/"), "suffix": word.suffix.rpartition("/")[2]})
    return Glob(word, text, pattern)


def _tildes_unknown(pieces: list[Piece]) -> list[Piece]:
    result = []
    for piece in pieces:
        first, *others = _TILDE_IN_VALUE.split(piece.text) if piece.kind == "bare" else [piece.text]
        result.append(piece._replace(text=first))
        if others:
            result += [Piece("one"), Piece("bare", others[-1])]
    return result


def _unknown(source: str, pieces: list[Piece], *, splits: bool) -> Unknown:
    gaps = [index for index, piece in enumerate(pieces) if piece.kind not in ("bare", "quoted")]
    before, after = (pieces[: gaps[0]], pieces[gaps[-1] + 1 :]) if gaps else (pieces, pieces)
    prefix, suffix = ("".join(piece.text for piece in side) for side in (before, after))
    return Unknown(text=source, prefix=prefix, suffix=suffix, splits=splits)
