"""Changing the lists in a plan file's text. Comments, layout and line endings stay as their author left them."""

import difflib
import json
import re
import stat
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain_schemas.scope import Rule
from planchain_verifier.explain import printable

from .document import event_kind, parse_document
from .node import Node
from .render import render_rules, yaml_flow
from .yaml import events

MARK = "\ufeff"  # some editors start a file with it


class _Span(NamedTuple):
    kind: str  # of the parser's event that opens it
    start: int
    end: int
    text: str = ""  # of a scalar
    bracketed: bool = False
    children: Sequence["_Span"] = ()  # of a map: each key, then its value


def with_rules(text: str, section: str, rules: Sequence[Rule]) -> str:
    """An anchor can make one list stand for several, so the caller must check what the new text means."""
    for rule in rules:
        ((kind, written),) = render_rules([rule]).items()
        keys, item = ((kind, *written), *written.values()) if isinstance(written, dict) else ((kind,), *written)
        text = with_item(text, (section, *keys), item)
    return text


def with_item(text: str, keys: Sequence[str], item: object) -> str:
    return _Editor(text, keys, item).added()


def without_item(text: str, key: str, place: int) -> str:
    """Takes one name from the list under a top-level key. A comment on its own line goes with it."""
    root = _root(text)
    pairs = zip(root.children[::2], root.children[1::2], strict=True)
    listed = next(value for name, value in pairs if name.text.lower() == key)
    items = listed.children
    if len(items) < 2:
        return text[: listed.start] + " []" + text[listed.end :]
    start, end = items[place].start, items[place].end
    if listed.bracketed:
        start, end = (items[place - 1].end, end) if place else (start, items[1].start)
    else:
        start, end = text.rindex("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text)
    return text[:start] + text[end:]


def changed_lines(old: str, new: str) -> list[str]:
    changed = difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm="", n=1)
    return [printable(line, 2**20) for line in changed][2:]


def save_edit(path: str, old: str, new: str) -> None:
    real = Path(path).resolve()
    if real.read_bytes().decode() != old:
        raise PlanchainError(f"{path} has just changed, and is left as it is; try again")
    mode = stat.S_IMODE(real.stat().st_mode)
    write_whole(real, [new.encode()])
    real.chmod(mode)


def _root(text: str) -> _Span:
    stream = events(text)
    return _span(next(event for event in stream if event_kind(event) == "MappingStart"), stream)


class _Editor:
    """Adds one item to the list that some keys lead to."""

    def __init__(self, text: str, keys: Sequence[str], item: object) -> None:
        self._text, self._keys, self._item = text, keys, item
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._root = _root(text)

    def added(self) -> str:
        return self._add(self._root, parse_document(self._text), 0)

    def _add(self, span: _Span, node: Node, depth: int) -> str:
        keys, item = self._keys[depth:], self._item
        if keys and span.kind == "MappingStart":
            for key, value in zip(span.children[::2], span.children[1::2], strict=True):
                if _is_key(key.text, keys, depth):
                    if value.start == value.end:  # nothing follows the colon
                        colon = self._text.index(":", key.end) + 1
                        return self._put(colon, colon, f" {self._flow(_merged(None, keys[1:], item, depth + 1))}")
                    return self._add(value, node.entries()[key.text], depth + 1)
            return self._append(span, self._flow(_merged(None, keys, item, depth))[1:-1])
        if span.kind == "SequenceStart" and span.children:
            return self._append(span, self._flow({keys[0]: item} if keys else item))
        if span.kind == "MappingStart" and not span.bracketed:  # it becomes the first item of a list
            first = self._text[span.start : span.end].replace("\n", "\n  ")
            return _Editor(self._put(span.start, span.end, f"- {first}"), self._keys, item).added()
        return self._put(span.start, span.end, self._flow(_merged(node.data(), keys, item, depth)))

    def _append(self, span: _Span, entry: str) -> str:
        if span.bracketed:
            end = span.children[-1].end if span.children else span.end - 1
            return self._put(end, end, f", {entry}" if span.children else entry)
        before = self._text[: span.children[0].start]
        if span.kind == "SequenceStart":
            *_, dash = re.finditer(r"^ *-(?=\s|\Z)", before, re.MULTILINE)
            lead = f"{dash[0]} "
        else:
            lead = " " * len(before.rpartition("\n")[2])
        end = len(self._text[: span.end].rstrip())
        end += len(re.split(r"[\r\n]", self._text[end:], maxsplit=1)[0])  # past a comment on the same line
        return self._put(end, end, self._newline + lead + entry)

    def _put(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]

    def _flow(self, value: object) -> str:
        return _json(value) if self._root.bracketed else yaml_flow(value)


def _is_key(written: str, keys: Sequence[str], depth: int) -> bool:
    """A section and a kind may be in any letter case, and a tool may not."""
    return (written.lower() if depth < 2 else written) == keys[0]


def _merged(data: Any, keys: Sequence[str], item: object, depth: int) -> Any:
    if keys and (data is None or isinstance(data, dict)):
        key = next((key for key in data or () if _is_key(key, keys, depth)), keys[0])
        return {**(data or {}), key: _merged((data or {}).get(key), keys[1:], item, depth + 1)}
    if data == [] and keys:
        return _merged(None, keys, item, depth)
    listed = [] if data is None else data if isinstance(data, list) else [data]
    return [*listed, {keys[0]: item} if keys else item]


def _json(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_json(key)}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _span(event: Any, stream: Iterator[Any]) -> _Span:
    kind, start = event_kind(event), event.start_mark.index
    if not kind.endswith("Start"):
        return _Span(kind, start, event.end_mark.index, getattr(event, "value", ""))
    children = []
    while not event_kind(inner := next(stream)).endswith("End"):
        children.append(_span(inner, stream))
    end = inner.end_mark.index if event.flow_style else children[-1].end
    return _Span(kind, start, end, bracketed=bool(event.flow_style), children=children)
