"""Drafts a plan from tool schemas: tools that only look are allowed, and the others ask."""

import re
import textwrap
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from planchain._plans.constraints import ANY
from planchain._plans.document import read_document
from planchain._plans.lookalikes import is_one_argument, tool_glob
from planchain._plans.node import Node, code
from planchain._plans.render import yaml_flow, yaml_lines
from planchain._plans.spelling import TRUSTED, Ranked
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.scope import OTHER_ARGUMENTS, Constraint
from planchain_verifier.explain import plain_constraint

from .drafting import as_text, comment, tool_lines

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")  # MCP, Anthropic, OpenAI
_LOOKS = re.compile("count|describe|find|get|list|lookup|read|search|show|view")
_ACTS = re.compile(
    "add|and|clear|create|delete|drop|edit|exec|execute|kill|or|out|purge|remove|replace|reset|run|send|set|then|"
    "update|write"
)
_ROLE_BY_NAME = {
    "shell": re.compile(r"(\w+_)?(command|cmd)"),
    "fetch": re.compile(r"(\w+_)?(urls?|uris?)"),
    "path": re.compile(r"(\w+_)?(paths?|filename)"),
}
_MAX_REFERENCES = 8


class Tool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool | None  # as it says of itself


def draft_from_tools(path: Path) -> str:
    tools = _read_tools(read_document(path))
    lines = [
        comment(f"A draft from the tools in {path.name}. Read every line before you use it."),
        "goal: Say here what the run is for",
        "expires: 8h",
        *_suggested_contracts(tools),
        *_alike(tools),
    ]
    sections = (
        ("allow", True, "These seem only to look, going by their names and by what they say of themselves."),
        ("ask", False, "A person approves each call to these. Move one to `allow` once its arguments are constrained."),
    )
    for section, looks, note in sections:
        if chosen := [tool for tool in tools if _only_looks(tool) == looks]:
            lines += ["", comment(note), f"{section}:", "  call:"]
            lines += (line for tool in chosen for line in _tool(tool))
    return as_text(lines)


def real_tools(path: Path) -> dict[str, list[str] | None]:
    """Each tool with its arguments, or None if its schema leaves them open."""

    def arguments(schema: dict[str, Any]) -> list[str] | None:
        others = ("additionalProperties", "patternProperties", "allOf", "anyOf", "oneOf", "$ref")
        is_open = "properties" not in schema or any(schema.get(key, False) is not False for key in others)
        return None if is_open else list(_map(schema["properties"]))

    return {tool.name: arguments(tool.schema) for tool in _read_tools(read_document(path))}


def _read_tools(document: Node) -> list[Tool]:
    for wrapper in ("result", "tools"):
        if isinstance(document.value, dict) and wrapper in document.value:
            document = document.value[wrapper]
    tools: dict[str, Tool] = {}
    for node in document.items():
        tool = _read_tool(node)
        if tool.name in tools:
            raise node.error(f"two tools are named {code(tool.name)}")
        tools[tool.name] = tool
    if not tools:
        raise document.error("the file lists no tools")
    return list(tools.values())


def _read_tool(node: Node) -> Tool:
    entries = node.entries("a tool's schema")
    if "function" in entries:
        entries = entries["function"].entries("a tool's schema")
    if not (name := entries["name"].text("a tool's name") if "name" in entries else ""):
        hint = "give MCP's answer to tools/list, or OpenAI's or Anthropic's `tools` without those the provider runs"
        raise node.error("this tool has no name", hint)
    fields = {key: item.data() for key, item in entries.items()}
    schema = next((_map(fields[key]) for key in _SCHEMA_KEYS if key in fields), {})
    hints = _map(fields.get("annotations"))
    read_only = hints.get("readOnlyHint", False if hints.get("destructiveHint") is True else None)
    return Tool(name, _summary(fields), schema, read_only if isinstance(read_only, bool) else None)


def _only_looks(tool: Tool) -> bool:
    if {"shell", "fetch"} & _roles(tool).keys():  # a fetch sends data out, whatever the tool says of itself
        return False
    if tool.read_only is not None:
        return tool.read_only
    words = _words(tool.name)
    return bool(words and _LOOKS.fullmatch(words[0])) and not any(map(_ACTS.fullmatch, words))


def _words(name: str) -> list[str]:
    """In lower case, from snake, camel or upper case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", name).lower())


def _roles(tool: Tool) -> dict[str, list[str]]:
    names = {name: "_".join(_words(name)) for name in _map(tool.schema.get("properties"))}
    found = {role: [name for name in names if form.fullmatch(names[name])] for role, form in _ROLE_BY_NAME.items()}
    return {role: names for role, names in found.items() if names}


def _suggested_contracts(tools: list[Tool]) -> Iterator[str]:
    """Only suggested: a contract takes a tool's other arguments out of sight, and a `path` may not be on this disk."""
    guessed = [(tool, roles) for tool in tools if (roles := _roles(tool))]
    if guessed:
        yield ""
        yield comment(
            "These tools seem to take paths, URLs or commands. With a contract they are judged by their effects:"
        )
        yield comment("take them out of `call`, and say what they may `read`, `write`, `fetch` or run in the `shell`.")
        yield comment("tools:")
    for tool, roles in guessed:
        access = "read" if _only_looks(tool) else "write"
        contract = {access if role == "path" else role: names for role, names in roles.items()}
        yield comment(f"  {yaml_flow(tool.name)}: {yaml_flow(contract)}")


def _alike(tools: list[Tool]) -> Iterator[str]:
    allowed = Ranked()
    for tool in filter(_only_looks, tools):
        allowed.add(tool.name, TRUSTED)
    if alike := [tool.name for tool in tools if not _only_looks(tool) and allowed.near(tool.name)]:
        yield ""
        yield comment("These are tools of their own, though their names look like slips for those of others.")
        yield from yaml_lines({"tools": {name: {} for name in alike}})


def _tool(tool: Tool) -> Iterator[str]:
    if tool.description:
        yield comment(tool.description, "    ")
    properties, required = _map(tool.schema.get("properties")), tool.schema.get("required")
    arguments, notes, paths = {}, {}, _roles(tool).get("path", []) if _only_looks(tool) else []
    for name, declared in properties.items():
        schema, nullable = _resolved(declared, tool.schema)
        optional = nullable or not (isinstance(required, list) and name in required)
        constraint = _constraint(schema, optional)
        if constraint == ANY and name in paths:  # or a tool that only looks could read a key
            inside = Constraint(path="**")
            constraint = Constraint(each=inside) if schema.get("type") == "array" else inside
            constraint = constraint.model_copy(update={"optional": optional})
        arguments[name] = plain_constraint(constraint)
        notes[name] = _summary(_map(declared)) or (schema["type"] if isinstance(schema.get("type"), str) else "")
    if tool.schema.get("additionalProperties"):
        arguments[OTHER_ARGUMENTS] = "any"
    usable = "properties" in tool.schema and all(len(name) <= MAX_NAME and is_one_argument(name) for name in properties)
    usable &= arguments.get(OTHER_ARGUMENTS, "any") == "any"
    yield from tool_lines(tool_glob(tool.name), arguments if usable else "any", notes)


def _resolved(declared: Any, root: dict[str, Any]) -> tuple[dict[str, Any], bool]:
    """The schema behind local references and `anyOf: [X, null]`, and whether null fits."""
    schema, nullable = _map(declared), False
    for _ in range(_MAX_REFERENCES):
        reference, choices = schema.get("$ref"), schema.get("anyOf")
        if isinstance(reference, str) and reference.startswith("#/"):
            schema = root
            for key in reference.split("/")[1:]:
                schema = _map(schema.get(key))
        elif isinstance(choices, list) and len(others := [item for item in choices if item != {"type": "null"}]) == 1:
            schema, nullable = _map(others[0]), nullable or len(choices) > 1
    kind = schema.get("type")
    return schema, nullable or (isinstance(kind, list) and "null" in kind)


def _constraint(schema: dict[str, Any], optional: bool) -> Constraint:
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(choices, list) and choices and not any(isinstance(choice, dict | list) for choice in choices):
        literals = tuple(Constraint(equals=choice) for choice in choices if choice is not None)
        return Constraint(any_of=literals, optional=optional or None in choices)
    low, high = (value if type(value := schema.get(key)) in (int, Decimal) else None for key in ("minimum", "maximum"))
    return ANY if low is None and high is None else Constraint(min=low, max=high, optional=optional)


def _map(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _summary(fields: dict[str, Any]) -> str:
    text = fields.get("description")
    return textwrap.shorten(text[:1000], 100, placeholder="…") if isinstance(text, str) else ""
