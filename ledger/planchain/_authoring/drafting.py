"""What drafts are written with. Text from a tool or a call is quoted as a value, or held to one line of a comment."""

import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

from planchain._plans.render import WIDTH, yaml_flow
from planchain_verifier.explain import printable

from .stacks import LANGUAGES

Template: TypeAlias = Literal["first", "coding", "read-only"]


def read_template(name: Template, traits: Collection[str] = (*LANGUAGES, "outside")) -> str:
    """A line that ends in `#: a b,c` is for projects with the trait `a`, and with `b` or `c`."""
    lines = (Path(__file__).with_name("templates") / f"{name}.yaml").read_text(encoding="utf-8").splitlines()
    marked = (line.partition("  #: ") for line in lines)
    text = as_text(
        line for line, _, needs in marked if all(set(need.split(",")) & set(traits) for need in needs.split())
    )
    return re.sub(r",\n +\]", "]", text)  # a list's last line is not known until here


def comment(text: str, indent: str = "") -> str:
    return f"{indent}# {printable(text, 2 * WIDTH)}"


def tool_lines(tool: str, arguments: Mapping[str, Any] | str, notes: Mapping[str, str]) -> list[str]:
    """One tool under `call`, with a line for each argument."""
    if isinstance(arguments, str) or not arguments:
        return [f"    {yaml_flow(tool)}: {yaml_flow(arguments)}"]
    lines = [f"    {yaml_flow(tool)}:"]
    for name, constraint in arguments.items():
        note = comment(notes[name], "  ") if notes.get(name) else ""
        lines.append(f"      {yaml_flow(name)}: {yaml_flow(constraint)}{note}")
    return lines


def as_text(lines: Iterable[str]) -> str:
    return "".join(line + "\n" for line in lines)
