"""Reads a file or a mapping into nodes. A model may have written it, so size and nesting are counted on the way."""

import datetime
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias, cast

from planchain._errors import PlanError
from planchain_schemas.errors import Malformed
from planchain_schemas.values import normalise
from planchain_verifier.explain import printable

from .node import Node, Scalar, code

PlanSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

MAX_BYTES = 2**20
MAX_VALUES = 50_000
MAX_DEPTH = 80

_NUMBER = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_CURLY_QUOTED = re.compile("[\u2018\u201c\u201e][^\u2018\u201c]*[\u2019\u201c\u201d]")
_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_QUOTE_IT = 'put quotes around a pattern that starts with `*`, `!` or `{`, as in "**/*.py"'


@dataclass(frozen=True)
class PlanText:
    """What a plan file held when it was read."""

    text: str
    file: str

    def __fspath__(self) -> str:
        return self.file


def read_document(source: PlanSource) -> Node:
    if isinstance(source, Mapping):
        return _Copier().copy(source, "", 0)
    if not isinstance(source, str | os.PathLike):
        raise PlanError(f"a plan is a path or a mapping, not {type(source).__name__}")
    return parse_document(source.text if isinstance(source, PlanText) else read_text(Path(source)), os.fspath(source))


def read_text(path: Path) -> str:
    file = printable(str(path))
    try:
        with path.open(encoding="utf-8-sig") as stream:
            return stream.read(MAX_BYTES + 1)
    except UnicodeDecodeError:
        raise PlanError("the file is not UTF-8 text", file=file, hint="save it as UTF-8") from None
    except (OSError, ValueError) as error:
        hint = "give the path of a plan file, or a mapping" if "\n" in str(path) else None
        raise PlanError(f"cannot be read ({getattr(error, 'strerror', error)})", file=file, hint=hint) from None


def parse_document(text: str, file: str | None = None) -> Node:
    """YAML 1.2, and so JSON. It is built from events, so no tag constructs anything and no number is a float."""
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    from .yaml import events

    if len(text) > MAX_BYTES:
        raise PlanError(f"the plan is larger than {MAX_BYTES // 2**20} MiB", file=file)
    composer = _Composer(events(text), file)
    try:
        return composer.document()
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise PlanError("the file holds a control character", file=file, line=line, hint="save it as UTF-8") from None
    except MarkedYAMLError as error:
        raise _syntax_error(error, [line[:1000] for line in text.split("\n")], file) from None
    except (AssertionError, OverflowError, ValueError) as error:  # ruamel's answer to a bad directive or escape
        raise PlanError(f"not valid YAML or JSON ({printable(str(error))})", file=file, line=composer.line) from None


def _syntax_error(error: Any, lines: list[str], file: str | None) -> PlanError:
    mark, problem, context = error.problem_mark or error.context_mark, error.problem or "", error.context or ""
    hint, nearby = None, "\n".join(lines[max(0, mark.line - 1) : mark.line + 1])
    if "end of stream" in problem or "stream end" in problem:
        mark, hint = error.context_mark or mark, "close the quote or bracket that opens here"
    elif "'\\t'" in problem:
        hint = "use spaces, not tabs"
    elif "\xa0" in nearby:
        hint = "type a plain space in place of each no-break space"
    elif re.search(r"^\s*(//|/\*)", nearby, re.MULTILINE):
        hint = "start a comment with #"
    elif nearby.startswith("```") or "\n```" in nearby:
        hint = "remove the Markdown fence around the plan"
    elif "escape" in problem:
        hint = "put 'single quotes' around text with backslashes"
    elif re.search(r"(^|[\[{,:-])\s*[*!]|\{[^:\"']*\}", lines[min(mark.line, len(lines) - 1)]):
        hint = _QUOTE_IT
    elif "flow" in context:
        hint = f"look for a missing comma, quote or bracket from line {error.context_mark.line + 1} on"
    elif "mapping values" in problem or "block" in context or "simple key" in context:
        hint = "check the indentation and colons, and put quotes around text that holds `: `"
    return PlanError(f"not valid YAML or JSON ({printable(problem)})", file=file, line=mark.line + 1, hint=hint)


class _Counter:
    values = characters = 0

    def count(self, place: Node, depth: int) -> None:
        self.values += 1
        if self.values > MAX_VALUES:
            raise place.error(f"the plan holds more than {MAX_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise place.error(f"the plan is nested more than {MAX_DEPTH} levels deep")

    def measure(self, place: Node, value: object, how: str = "") -> None:
        self.characters += len(value) if isinstance(value, str) else 0
        if self.characters > MAX_BYTES:
            raise place.error(f"{how}the plan is larger than {MAX_BYTES // 2**20} MiB")


class _Copier(_Counter):
    def copy(self, value: Any, keys: str, depth: int) -> Node:
        place = Node(None, keys=keys)
        self.count(place, depth)
        if isinstance(value, Mapping):
            entries = {}
            for key, item in value.items():
                if not isinstance(key, str):
                    raise place.error(f"a key must be text, not {type(key).__name__}", "put quotes around it")
                name = cast("str", self.scalar(key, place))
                entries[name] = self.copy(item, f"{keys}.{name[:80]}" if keys else name[:80], depth + 1)
            return Node(entries, keys=keys)
        if isinstance(value, list | tuple | set | frozenset):
            items = enumerate(value if isinstance(value, list | tuple) else sorted(value, key=repr))
            return Node([self.copy(item, f"{keys}[{index}]", depth + 1) for index, item in items], keys=keys)
        return Node(self.scalar(value, place), keys=keys)

    def scalar(self, value: Any, place: Node) -> Scalar:
        try:
            copied = f"{value.total_seconds():f}s" if isinstance(value, datetime.timedelta) else normalise(value)
        except Malformed as error:
            raise place.error(str(error)) from None
        if not (copied is None or isinstance(copied, int | Decimal | str)):
            raise place.error(f"a plan cannot hold a value of type {type(value).__name__}")
        self.measure(place, copied)
        return copied


class _Composer(_Counter):
    def __init__(self, events: Iterator[Any], file: str | None) -> None:
        self.events, self.file, self.line = events, file, 1
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        roots = (self.node(next(self.events), 0) for event in self.events if event_kind(event) == "DocumentStart")
        stated = (root for root in roots if not root.blank)
        if (root := next(stated, None)) is None:
            raise PlanError("the file is empty", file=self.file, hint="`planchain init` writes a first plan")
        if second := next(stated, None):
            raise second.error("a second YAML document starts here", "keep one plan in a file")
        return root

    def node(self, event: Any, depth: int) -> Node:
        self.line = event.start_mark.line + 1
        place, kind = Node(None, self.file, self.line), event_kind(event)
        if kind == "Alias":
            if event.anchor not in self.anchors:
                raise place.error(f"YAML reads {code('*' + event.anchor)} as an alias", _QUOTE_IT)
            self.recount(self.anchors[event.anchor], place, depth)
            return self.anchors[event.anchor]
        self.count(place, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise place.error(f"YAML reads {code(event.tag)} as a tag", _QUOTE_IT)
        if kind == "Scalar":
            node = self.scalar(event, place)
        elif kind == "SequenceStart":
            node = replace(place, value=[self.node(item, depth + 1) for item in self.until("SequenceEnd")])
        else:
            node = replace(place, value=self.entries(depth + 1))
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def until(self, end: str) -> Iterator[Any]:
        while event_kind(event := next(self.events)) != end:
            yield event

    def recount(self, node: Node, place: Node, depth: int) -> None:
        """An alias counts as all that it stands for, so a small file cannot unfold into a huge plan."""
        self.count(place, depth)
        self.measure(place, node.value, "with its aliases written out, ")
        for child in node.children():
            self.recount(child, place, depth + 1)

    def entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for event in self.until("MappingEnd"):
            key = self.node(event, depth)
            if isinstance(key.value, dict | list) or key.blank:
                raise key.error("a key must be text", _QUOTE_IT)
            name, node = key.plain or key.text(), self.node(next(self.events), depth)
            if key.plain == "<<":
                for other in node.items():
                    merged = other.entries("a map to merge") | merged
            elif name in entries:
                first = entries[name].key_line
                raise key.error(f"{code(name)} appears twice", f"join it with the one on line {first}")
            else:
                entries[name] = replace(node, key_line=key.line, line=key.line if node.blank else node.line)
        return merged | entries

    def scalar(self, event: Any, place: Node) -> Node:
        try:
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")  # JSON escapes an emoji as a pair
        except UnicodeError:
            raise place.error("text holds a lone surrogate") from None
        lines = event.end_mark.line - event.start_mark.line
        if (lines and not event.style and text) or (event.style == ">" and lines > 2):
            place = replace(place, folded=True)
        if event.style or event.tag:
            return replace(place, value=text)
        if _CURLY_QUOTED.fullmatch(text):
            raise place.error(f"{code(text)} has curly quotes, which YAML takes as part of it", "type straight ones")
        if _NOT_FINITE.fullmatch(text):
            raise place.error(f"{code(text)} is not a number that a plan can judge", "for no limit, leave the key out")
        return replace(
            place, value=place.exact(text) if _NUMBER.fullmatch(text) else _WORDS.get(text, text), plain=text
        )


def event_kind(event: object) -> str:
    return type(event).__name__.removesuffix("Event")
