"""Contracts: what each tool's arguments do, from a root plan's `tools` and the shipped sets that it names in `use`."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, get_args

from planchain_schemas.scope import Argument, Contract

from .document import read_document
from .node import Node, code, suggest
from .rule_sets import rule_set_names, set_name

ROLES: tuple[str, ...] = get_args(Argument.model_fields["role"].annotation)
_FILTERS: tuple[str, ...] = get_args(get_args(Argument.model_fields["filter"].annotation)[0])
_MEMORY = ("stores", "loads")
_SHIPPED = Path(__file__).with_name("contracts")


class Tools(NamedTuple):
    contracts: dict[str, Contract]  # an empty one says only that the tool exists
    arguments: dict[str, list[str]]  # all that a runtime's built-in tools take


def shipped_names() -> list[str]:
    return sorted(path.stem for path in _SHIPPED.glob("*.yaml"))


def read_tools(use: Node | None, tools: Node | None, implied: str | None = None) -> Tools:
    names = [implied] if implied else []
    names += _contract_names(use) if use else ()
    own, theirs = _read_tools(tools) if tools else {}, _overridden(names, {}).contracts
    for tool, contract in own.items():
        # Replacing the shipped contract would take the tool out of reach of every `read`, `write` and `shell` rule.
        if tools and contract.secret and not contract.gives_effects and theirs.get(tool, Contract()).arguments:
            effect = theirs[tool].arguments[0]
            hint = f"state them beside `secret`, as in `{effect.role}: {effect.name}`"
            raise tools.entries()[tool].key_error(f"{code(tool)} would lose the effects of its shipped contract", hint)
    return _overridden(names, own)


def tools_of(contracts: Mapping[str, Contract]) -> Tools:
    """From a signed plan, which does not say what it had under `use`."""
    names = [name for name in shipped_names() if shipped(name).keys() <= contracts.keys()]
    theirs = _overridden(names, {}).contracts
    return _overridden(names, {tool: contract for tool, contract in contracts.items() if theirs.get(tool) != contract})


def shipped(name: str) -> dict[str, Contract]:
    return _shipped(name).contracts


def repeats_contracts(use: Node, contracts: Mapping[str, Contract]) -> bool:
    """Whether the run has one of these sets already, so that a plan written for a root can serve for its child."""
    return any(shipped(name).keys() <= contracts.keys() for name in _contract_names(use))


def _contract_names(use: Node) -> list[str]:
    """Its other names are of sets of rules."""
    names, contracts = [], shipped_names()
    for item in use.items():
        written = item.text("the name of a shipped set")
        if (name := set_name(written)) in contracts:
            names.append(name)
        elif name not in rule_set_names():
            hint = suggest(name, [*contracts, *rule_set_names()])
            raise item.error(f"no rules or contracts named {code(written)} are shipped", hint)
    return names


@cache
def _shipped(name: str) -> Tools:
    entries = read_document(_SHIPPED / f"{name}.yaml").entries()
    return Tools(_read_tools(entries["tools"]), entries["arguments"].data())


def _overridden(names: Iterable[str], own: Mapping[str, Contract]) -> Tools:
    contracts: dict[str, Contract] = {}
    arguments: dict[str, list[str]] = {}
    for tools in map(_shipped, names):
        contracts |= {tool: _either(contracts.get(tool, new), new) for tool, new in tools.contracts.items()}
        arguments |= {tool: [*arguments.get(tool, ()), *new] for tool, new in tools.arguments.items()}
    return Tools({**contracts, **own}, {tool: names for tool, names in arguments.items() if tool not in own})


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
    fields = node.fields((*ROLES, "secret", "harmless", *_MEMORY), "a contract such as {read: path}")
    for key, field in fields.items():
        if field.blank:
            raise field.error(f"`{key}` has no value")
    arguments = tuple(_argument(role, item) for role in ROLES if role in fields for item in fields[role].items())
    secret = tuple(map(_name, fields["secret"].items())) if "secret" in fields else ()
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
    memory = {key: _memory_key(fields[key], secret) for key in _MEMORY if key in fields}
    return Contract(arguments=arguments, secret=secret, harmless=harmless, **memory)


def _memory_key(node: Node, secret: tuple[str, ...]) -> str:
    """It may always be absent, so `optional` adds nothing."""
    fields = node.fields(("arg", "optional")) if isinstance(node.value, dict) else {"arg": node}
    if "arg" not in fields:
        raise node.error("the argument has no name", "write {arg: NAME}")
    if (name := _name(fields["arg"])) in secret:
        raise node.error(f"{code(name)} names what is remembered, so it cannot be secret", "remove it from `secret`")
    return name


def _argument(role: str, node: Node) -> Argument:
    keys = ("arg", "recursive", "optional", "default", "filter")
    fields = node.fields(keys) if isinstance(node.value, dict) else {"arg": node}
    if "arg" not in fields:
        raise node.error("the argument has no name", f"write {{{role}: {{arg: NAME}}}}")
    name = _name(fields["arg"])
    stated: dict[str, Any] = {key: fields[key].flag() for key in ("recursive", "optional") if key in fields}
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


def _name(node: Node) -> str:
    name = node.text("an argument's name")
    if "," in name:
        raise node.error(f"{code(name)} holds a comma", "put [brackets] around a list")
    if not name or name != name.strip() or "*" in name:
        raise node.error(f"{code(name)} is not an argument's name", "write one name, with no `*` and no outer spaces")
    return name
