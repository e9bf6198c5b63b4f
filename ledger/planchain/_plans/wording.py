"""A plan as a model words it, put into the notation of plan files. What could mean two things is refused with a hint.

Nothing here grants anything: the result is loaded, proved or approved like any other plan.
"""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from planchain._errors import PlanError
from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, Contract
from planchain_verifier.explain import plain_arguments, printable
from planchain_verifier.rules import Lineage, can_ever_run

from .kinds import NOTATIONS
from .node import code, suggest

Purpose = Literal["refine", "task", "request", "deny"]

_KINDS = {kind: kind for kind in NOTATIONS} | {
    word: kind
    for kind, words in {
        "call": ("calls", "tool", "tools", "allowed_tools", "functions"),
        "shell": ("command", "commands", "bash"),
        "fetch": ("url", "urls", "domains", "hosts"),
        "read": ("reads", "read_paths"),
        "write": ("writes", "write_paths"),
    }.items()
    for word in words
}
_PATHS = ("path", "paths", "file", "files")
_ARGUMENTS = ("args", "arguments")
_CONSTRAINTS = {"minimum": "min", "gte": "min", "maximum": "max", "lte": "max", "enum": "any_of", "const": "equals"}
_TOOL_NAME = re.compile(r"[\w:.*-]+")

ALLOW_KEYS = frozenset((*_KINDS, *_PATHS, *_ARGUMENTS))  # those that a model puts beside `allow`, meaning under it


def unpacked(value: object) -> Any:
    """Models often send a map or a list as JSON text. A glob in braces is no JSON, and stays."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def by_kind(stated: object, lineage: Lineage, purpose: Purpose) -> Any:
    """An `allow` or a `deny`."""
    if stated == "inherit":
        return stated
    kinds: dict[str, list[Any]] = {}
    for kind, pattern in _Wording(lineage, purpose).patterns(unpacked(stated)):
        kinds.setdefault(kind, []).append(pattern)
    return kinds


class _Wording:
    def __init__(self, lineage: Lineage, purpose: Purpose) -> None:
        self._lineage, self._purpose = lineage, purpose
        self._whole_kinds: list[str] = []  # of tools with contracts that a refinement keeps
        self._whole_tools: list[tuple[str, set[str]]] = []  # with contracts, that a task names, and their kinds

    def patterns(self, stated: object) -> list[tuple[str, Any]]:
        found = [pair for item in _items(stated) for pair in self._entry(item)]
        said = {kind for kind, _ in found}
        # In a task a tool's name stands for all of its effects, which would undo the patterns beside it.
        found += (("call", {tool: "any"}) for tool, kinds in self._whole_tools if not kinds & said)
        return found + [(kind, "inherit") for kind in self._whole_kinds if kind not in said]

    def _entry(self, item: object) -> Iterator[tuple[str, Any]]:
        if not isinstance(item, Mapping):
            yield from self._tool(self._bare_name(item), "any")
        elif named := _named_call(item):
            yield from self._tool(*named)
        else:
            for key, value in item.items():
                self._refuse_stray_limits(str(key), unpacked(value), item)
                yield from self._keyed(str(key), unpacked(value))

    def _refuse_stray_limits(self, key: str, value: object, item: Mapping[str, Any]) -> None:
        """Taken for another tool's name, they would leave the tool that they belong to with no limits."""
        if not isinstance(value, Mapping) or key.lower() in _KINDS or key in self._tools():
            return
        if key in _ARGUMENTS or any(_KINDS.get(str(other).lower()) == "call" for other in item):
            raise PlanError(
                f"{code(key)} is no tool of the plan",
                hint='put limits under the name of their tool: {"call": {"TOOL": {"ARGUMENT": …}}}',
            )

    def _keyed(self, key: str, value: Any) -> Iterator[tuple[str, Any]]:
        kind, contract = _KINDS.get(key.lower()), self._lineage.contract(key)
        says_tool = isinstance(value, Mapping) or value is True or value in ("any", "inherit")
        if value is None:
            return
        if value is False:
            raise PlanError(f"{code(key)} is false", hint="leave it out of `allow`, or name it under `deny`")
        if kind == "call":
            for item in _items(value):
                yield from self._entry_under_call(item)
        elif kind and (key in NOTATIONS or not (contract and says_tool)):
            yield from ((kind, pattern) for pattern in _items(value))
        elif key.lower() in _PATHS and self._purpose == "deny":
            yield from ((kind, pattern) for kind in ("read", "write") for pattern in _items(value))
        elif key.lower() in _PATHS:
            raise PlanError(f"{code(key)} does not say whether to read or to write", hint=_by_kind_hint(value))
        elif says_tool:
            yield from self._tool(key, value)
        elif contract and len(kinds := set(_kinds_of(contract).values())) == 1:
            yield from ((kind, pattern) for kind in kinds for pattern in _items(value))
        else:
            close = suggest(key, NOTATIONS)
            hint = close if close.startswith("did") else _by_kind_hint(value)
            raise PlanError(f"{code(key)} is no kind of pattern", hint=hint)

    def _entry_under_call(self, item: object) -> Iterator[tuple[str, Any]]:
        if item == "inherit" or not isinstance(item, str | Mapping):
            yield "call", item
        elif isinstance(item, str):
            yield from self._tool(item, "any")
        else:
            for tool, maps in [named] if (named := _named_call(item)) else item.items():
                for args in _items(unpacked(maps)) or [maps]:
                    yield from self._tool(str(tool), args)

    def _tool(self, tool: str, args: Any) -> Iterator[tuple[str, Any]]:
        purpose, contract = self._purpose, self._lineage.contract(tool)
        whole = args is True or args in ("any", {}) or (args == "inherit" and purpose in ("refine", "task"))
        if contract and contract.gives_effects and purpose != "deny":
            kinds = _kinds_of(contract)
            if whole and purpose == "refine":
                self._whole_kinds += kinds.values()
                return
            if whole and purpose == "task":
                self._whole_tools.append((tool, set(kinds.values())))
                return
            if isinstance(args, Mapping) and args and args.keys() <= kinds.keys():
                yield from ((kinds[name], it) for name, value in args.items() for it in _items(_bare_pattern(value)))
                return
        if whole:  # to a refinement, a tool that it names is one to keep as it is
            keeps = purpose == "refine" and (args == "inherit" or ("*" not in tool and self._can_run(tool)))
            yield "call", {tool: "inherit" if keeps else "any"}
        elif isinstance(args, Mapping):
            stated = {name: _constraint(value) for name, value in args.items()}
            yield "call", {tool: stated if purpose in ("task", "deny") else self._completed(tool, stated)}
        else:
            yield "call", {tool: args}

    def _completed(self, tool: str, stated: dict[str, Any]) -> list[dict[str, Any]]:
        """What goes unsaid stays as the plan has it, in those of its maps that agree best with what is said."""
        maps = [plain_arguments(call.rule.args) for call in self._lineage.head.allow.calls.for_tool(tool)]
        maps = [{OTHER_ARGUMENTS: "any"} if theirs == "any" else theirs for theirs in maps or ["any"]]
        agreed = [sum(theirs.get(name) == value for name, value in stated.items()) for theirs in maps]
        nearest = [theirs for theirs, count in zip(maps, agreed, strict=True) if count == max(agreed)]
        return [
            (theirs if self._purpose == "request" else {})  # a refinement inherits the other arguments as it is loaded
            | {name: _with_bounds(value, theirs.get(name)) for name, value in stated.items()}
            for theirs in nearest
        ]

    def _bare_name(self, item: object) -> str:
        """With no kind, it may be a path or a command. A refinement or a task that missed could not be taken back."""
        if isinstance(item, str) and _TOOL_NAME.fullmatch(item):
            is_known = item in self._tools() or (self._can_run(item) and not re.search(r"[.*]", item))
            if is_known or (self._purpose == "request" and not re.search(r"[.*]", item)):
                return item
            if (close := suggest(item, self._tools())).startswith("did"):
                raise PlanError(f"the plan has no tool {code(item)}", hint=close)
        raise PlanError(f"{code(str(item))} is no tool of the plan", hint=_by_kind_hint(item))

    def _can_run(self, tool: str) -> bool:
        return can_ever_run(self._lineage, tool)

    def _tools(self) -> set[str]:
        rules = (rule for plan in self._lineage.plans for rule in (*plan.scope.allow, *plan.scope.ask))
        return {*(rule.tool for rule in rules if isinstance(rule, CallRule)), *(self._lineage.root.contracts or ())}


def _items(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _named_call(item: Mapping[str, Any]) -> tuple[str, Any] | None:
    """Such as {"tool": "refund", "args": {"amount": 5}}."""
    name, *others = [key for key in item if key not in _ARGUMENTS] or [""]
    if name not in ("tool", "name") or others or not isinstance(item[name], str):
        return None
    return item[name], next((unpacked(item[key]) for key in _ARGUMENTS if key in item), "any")


def _kinds_of(contract: Contract) -> dict[str, str]:
    """By argument: the kind of its effect."""
    return {each.name: each.role.replace("patch", "write") for each in contract.arguments if each.role != "directory"}


def _bare_pattern(value: object) -> object:
    if isinstance(value, Mapping) and len(value) == 1 and value.keys() <= {"path", "glob", "url"}:
        return next(iter(value.values()))
    return value


def _constraint(value: object) -> object:
    return {_CONSTRAINTS.get(key, key): it for key, it in value.items()} if isinstance(value, Mapping) else value


def _with_bounds(stated: object, theirs: object) -> object:
    """A new `max` is not meant to lift the `min`, nor the reverse."""
    if isinstance(stated, Mapping) and isinstance(theirs, Mapping) and stated and stated.keys() <= {"min", "max"}:
        return {key: theirs[key] for key in ("min", "max") if key in theirs} | dict(stated)
    return stated


def _by_kind_hint(value: object) -> str:
    shown = printable(json.dumps(_items(value), default=str, ensure_ascii=False), 200)
    return (
        f'under `allow`, say which it is: "read": {shown} or "write": {shown} for files, "shell": {shown} for '
        'commands, "fetch" for URLs, or "call" for tools'
    )
