"""The shipped sets of rules that a plan names in `use`.

They hold only grants and questions with no exceptions, so their order means nothing. Their rules are signed as the
plan's own, and each has the line on which the plan names its set.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from .document import read_document
from .node import Node

SECTIONS = ("allow", "ask")
_SHIPPED = Path(__file__).with_name("shipped_rules")


@cache
def rule_set_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def set_name(written: str) -> str:
    return written.lower().replace("_", "-").replace(" ", "-")


def used_sections(use: Node | None, section: str) -> Iterator[Node]:
    """That section of each set of rules among the names."""
    for item in use.items() if use else ():
        name = set_name(item.text("the name of a shipped set"))
        if name in rule_set_names() and section in _shipped(name):
            yield _moved(_shipped(name)[section], item)


@cache
def _shipped(name: str) -> dict[str, Node]:
    return read_document(_SHIPPED / f"{name}.yaml").fields(SECTIONS)


def _moved(node: Node, place: Node) -> Node:
    value = node.value
    if isinstance(value, dict):
        value = {key: _moved(child, place) for key, child in value.items()}
    elif isinstance(value, list):
        value = [_moved(child, place) for child in value]
    return replace(node, value=value, file=place.file, line=place.line, key_line=place.line, keys=place.keys)
