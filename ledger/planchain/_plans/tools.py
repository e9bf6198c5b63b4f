"""Contracts: what each tool's arguments do, from a root plan's `tools` and the shipped sets that it names in `use`."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

from planchain_schemas.scope import Argument, Contract

from .document import read_document
from .node import Node, code, suggest

ROLES: tuple[str, ...] = get_args(Argument.model_fields["role"].annotation)
_FILTERS: tuple[str, ...] = get_args(get_args(Argument.model_fields["filter"].annotation)[0])
_SWITCHES = ("recursive", "optional", "decoded")
_SHIPPED = Path(__file__).with_name("contracts")


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def read_contracts(use: Node | None, tools: Node | None, implied: str | None = None) -> dict[str, Contract]:
    contracts = dict(shipped(implied)) if implied else {}
    for item in use.items() if use else ():
        for tool, contract in shipped(_shipped_name(item)).items():
            contracts[tool] = _either(contracts.get(tool, contract), contract)
    contracts |= _read_tools(tools) if tools else {}
    return {tool: contract for tool, contract in contracts.items() if contract.gives_effects or contract.secret}


def repeats_contracts(use: Node, contracts: Mapping[str, Contract]) -> bool:
    """Whether the run has one of these sets already, so that a plan written for a root can serve for its child."""
    return any(shipped(_shipped_name(item)).keys() <= contracts.keys() for item in use.items())


def _shipped_name(item: Node) -> str:
    written, known = item.text("the name of a set of contracts"), shipped_names()
    if (name := written.lower().replace("_", "-").replace(" ", "-")) not in known:
        raise item.error(f"no contracts named {code(written)} are shipped", suggest(name, known))
    return name


@cache
def shipped(name: str) -> dict[str, Contract]:
    return _read_tools(read_document(_SHIPPED / f"{name}.yaml").entries()["tools"])


def _either(first: Contract, second: Contract) -> Contract:
    """Two runtimes have a tool of one name: whichever of their arguments is sent counts."""
    if first == second:
        return first
    arguments = (
        argument
        if argument.default is not None or (argument in first.arguments and argument in second.arguments)
        else argument.model_copy(update={"optional": True})
        for argument in (*first.arguments, *second.arguments)
    )
    return Contract(arguments=tuple(dict.fromkeys(arguments)))


def _read_tools(node: Node) -> dict[str, Contract]:
    return {tool: _contract(tool, item) for tool, item in node.entries("a map of tool names to contracts").items()}


def _contract(tool: str, node: Node) -> Contract:
    if "*" in tool:
        raise node.key_error(f"{code(tool)} is a pattern", "a contract names one tool exactly")
    if node.blank:
        raise node.expected("a contract such as {read: path}")
    fields = node.fields((*ROLES, "secret", "harmless"), "a contract such as {read: path}")
    for key, field in fields.items():
        if field.blank:
            raise field.error(f"`{key}` has no value")
    arguments = tuple(_argument(role, item) for role in ROLES if role in fields for item in fields[role].items())
    secret = tuple(item.text("an argument's name") for item in fields["secret"].items()) if "secret" in fields else ()
    harmless = "harmless" in fields and fields["harmless"].flag()
    if harmless and arguments:
        raise fields["harmless"].error(f"{code(tool)} has effects, so it is not harmless", "remove `harmless`")
    directories = sum(argument.role == "directory" for argument in arguments)
    if directories > 1 or 0 < directories == len(arguments):
        raise fields["directory"].error("`directory` names one argument, beside a `read`, `write`, `patch` or `shell`")
    for argument in arguments:
        if argument.name in secret:
            problem = f"{code(argument.name)} cannot be secret, because its `{argument.role}` effect is recorded"
            raise fields["secret"].error(problem, "remove it from `secret`")
    return Contract(arguments=arguments, secret=secret, harmless=harmless)


def _argument(role: str, node: Node) -> Argument:
    keys = ("arg", *_SWITCHES, "default", "filter")
    fields = node.fields(keys) if isinstance(node.value, dict) else {"arg": node}
    if "arg" not in fields:
        raise node.error("the argument has no name", f"write {{{role}: {{arg: NAME}}}}")
    name = fields["arg"].text("an argument's name")
    if "," in name:
        raise node.error(f"{code(name)} holds a comma", "put [brackets] around a list")
    stated: dict[str, Any] = {key: fields[key].flag() for key in _SWITCHES if key in fields}
    if stated.get("recursive") and role not in ("read", "write"):
        raise fields["recursive"].error("only a `read` or a `write` can be recursive")
    if "filter" in fields:
        stated["filter"] = fields["filter"].text("an agent's name")
        if stated["filter"] not in _FILTERS or role != "read" or not stated.get("recursive"):
            raise fields["filter"].error(f"`filter` is {' or '.join(map(code, _FILTERS))}, on a recursive `read`")
    if "default" in fields:
        stated["default"] = fields["default"].text()
    elif role == "directory":
        stated.setdefault("optional", True)
    return Argument.checked({"name": name, "role": role, **stated})
