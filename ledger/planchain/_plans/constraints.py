"""Constraints on arguments."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from planchain._effects.links import host_of
from planchain_schemas.errors import Malformed
from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint

from .node import Node, code
from .params import reference
from .patterns import path_glob, url_pattern

ANY = Constraint(optional=True)
ABSENT = Constraint(any_of=(), optional=True)
KEYS = (
    "equals", "any_of", "min", "max", "glob", "regex", "path", "url", "email", "from", "host", "links", "not", "each",
    "fields", "optional", "param",
)  # fmt: skip

_QUOTED_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def read_arguments(node: Node, home: str | None) -> dict[str, Constraint]:
    entries = node.entries("`any`, or a map of arguments to constraints")
    arguments = {name: _constraint(item, home) for name, item in entries.items()}
    if arguments.get(OTHER_ARGUMENTS, ANY) != ANY:
        raise entries[OTHER_ARGUMENTS].error('`"*"` takes only `any`', "name each argument that needs a constraint")
    return arguments


def _constraint(node: Node, home: str | None) -> Constraint:
    if node.blank:
        raise node.error("a key has no value", "write `any` for any value, `null` for none, and numbers without commas")
    if isinstance(node.value, dict):
        return _keyed(node, home)
    if isinstance(node.value, list):
        return _choice(node, home)
    if node.value is None:
        return ABSENT
    if node.value == "any":
        return ANY
    if node.value == "inherit":
        hint = "leave the argument out to keep the parent's constraint, or write {equals: inherit} for that text"
        raise node.error("`inherit` cannot stand for an argument", hint)
    if node.plain and node.says("any"):
        raise node.error(f"{code(node.plain)} could be a keyword or text", "write `any`, or put quotes around text")
    return Constraint(equals=node.scalar())


def _choice(node: Node, home: str | None) -> Constraint:
    choices = [_constraint(item, home) for item in node.items()]
    present = tuple(choice for choice in choices if choice != ABSENT)
    return Constraint(any_of=present, optional=any(choice.optional for choice in choices))


def _keyed(node: Node, home: str | None) -> Constraint:
    stated: dict[str, Any] = {}
    fields = node.fields(KEYS)
    for key, item in fields.items():
        if (param := item.text("a parameter's name") if key == "param" else None) or (
            key in ("equals", "min", "max") and (param := reference(item))
        ):
            if {"param", "equals"} <= fields.keys():
                raise item.error("`param` and `equals` both give the value", "leave one out")
            stated.setdefault("params", {})["equals" if key == "param" else key] = param
        elif key == "any_of":
            choice = _choice(item, home)
            stated[key] = choice.any_of
            stated.setdefault("optional", choice.optional and len(fields) == 1)
        elif key == "not":
            stated["negated"] = _constraint(item, home)
        elif key == "each":
            stated[key] = _constraint(item, home)
        elif key == "from":
            if not (origins := tuple(dict.fromkeys(name.text("`user` or a source's name") for name in item.items()))):
                raise item.error("`from` names no origin", "write `user`, or the name of one of the root's `sources`")
            stated["origins"] = origins
        elif key in ("host", "links"):
            stated[key] = _of_hosts(item, home)
        elif key == "fields":
            stated[key] = read_arguments(item, home)
        elif key == "optional":
            stated[key] = item.flag()
        elif key == "equals":
            stated[key] = item.scalar()
        elif key in ("min", "max"):
            if isinstance(item.value, bool | dict | list):
                raise item.expected("a number, or an ISO date or time")
            bound = item.scalar()  # no date is written like a number, so quotes around one change nothing
            stated[key] = item.exact(bound) if isinstance(bound, str) and _QUOTED_NUMBER.fullmatch(bound) else bound
        else:
            stated[key] = _pattern(key, item, home)
    # Elsewhere null is the same as absent, but to drop one of these would allow more than was written.
    for key, item in node.entries().items():
        if item.value is None and (name := {"not": "negated", "each": "each"}.get(key.lower())):
            stated[name] = ABSENT
        elif item.value is None and key.lower() != "optional":
            raise item.error(f"{code(key)} has no value", "give it one, or leave it out")
    try:
        return Constraint.checked(stated)
    except Malformed as error:
        raise node.error(str(error)) from None


def _of_hosts(node: Node, home: str | None) -> Constraint:
    """Hosts are compared as a URL parser gives them, so a literal in another form would never fit."""

    def spelled(constraint: Constraint) -> Constraint:
        if {*constraint.model_fields_set, *(constraint.params or ())} & {
            "min",
            "max",
            "path",
            "url",
            "email",
            "host",
            "links",
            "each",
            "fields",
        }:
            raise node.error("a host is one name", 'write a host, a list of them, {glob: "*.example.com"} or {from: …}')
        stated = {
            "equals": None if constraint.equals is None else _host(node, str(constraint.equals)),
            "glob": constraint.glob and constraint.glob.lower(),
            "any_of": constraint.any_of and tuple(map(spelled, constraint.any_of)),
            "negated": constraint.negated and spelled(constraint.negated),
        }
        return constraint.model_copy(update=stated)

    return spelled(_constraint(node, home))


def _host(node: Node, text: str) -> str:
    with suppress(Malformed):
        if not re.search(r"[/*?#]|:\d*$", text):
            return host_of(text)[0]
    raise node.error(f"{code(text)} is not a host", 'write a name such as docs.example, or {glob: "*.example.com"}')


def named_origins(constraint: Constraint) -> Iterator[str]:
    return (origin for part in parts_of(constraint) for origin in part.origins or ())


def parts_of(constraint: Constraint) -> Iterator[Constraint]:
    """Itself, and those inside it at any depth."""
    yield constraint
    inner = (constraint.host, constraint.links, constraint.negated, constraint.each, *(constraint.any_of or ()))
    for part in filter(None, (*inner, *(constraint.fields or {}).values())):
        yield from parts_of(part)


def _pattern(key: str, node: Node, home: str | None) -> str:
    if isinstance(node.value, list):
        raise node.expected("one pattern", f"for a choice, write [{{{key}: …}}, {{{key}: …}}]")
    if reference(node):
        raise node.error("a parameter is a plain value, never a pattern", "write {param: NAME} for the argument")
    text = node.text("a pattern")
    if key == "path" and text.startswith("!"):
        raise node.error("a `path` constraint has no `!` exceptions", "write {not: {path: …}}")
    return path_glob(node, text, home) if key == "path" else url_pattern(node, text) if key == "url" else text
