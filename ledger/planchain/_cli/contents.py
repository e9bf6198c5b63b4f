"""Which commands there are, read from the modules' source: importing them all would take ten times as long.

A module has commands if it sets `PANEL`, their heading in the help, and lists its own functions in `commands`, or
in `groups` as `{name: (summary or function, [functions])}`. A command's summary is its docstring's first sentence.
"""

import ast
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_ORDER = (
    "demo",
    "authoring",
    "hooks",
    "gateway",
    "agent",
    "confining",
    "approvals",
    "reading",
    "auditing",
)  # the others follow


class Listed(NamedTuple):
    name: str
    module: str
    panel: str
    summary: str


def listed_commands() -> Iterator[Listed]:
    modules = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py"))
    for module in dict.fromkeys((*_ORDER, *modules)):
        yield from _listed_in(module)


def command_name(function: str) -> str:
    return function.strip("_").replace("_", "-")


def first_sentence(text: str) -> str:
    return re.split(r"(?<=\.) ", " ".join(text.split()))[0]


@functools.cache
def _listed_in(module: str) -> list[Listed]:
    source = Path(__file__).with_name(f"{module}.py").read_bytes()
    if b"\nPANEL = " not in source:
        return []
    texts: dict[str, str] = {}
    values: dict[str, ast.expr] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.FunctionDef(name=name):
                texts[name] = ast.get_docstring(statement, clean=False) or ""
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), value=ast.expr() as value):
                values[name] = value

    def summary(node: ast.expr) -> str:
        return first_sentence(texts[node.id] if isinstance(node, ast.Name) else ast.literal_eval(node))

    summaries: dict[str, str] = {}
    if isinstance(commands := values.get("commands"), ast.List):
        summaries |= {command_name(ast.unparse(function)): summary(function) for function in commands.elts}
    if isinstance(groups := values.get("groups"), ast.Dict):
        for key, group in zip(groups.keys, groups.values, strict=True):
            assert key and isinstance(group, ast.Tuple)
            summaries[ast.literal_eval(key)] = summary(group.elts[0])
    return [Listed(name, module, ast.literal_eval(values["PANEL"]), text) for name, text in summaries.items()]
