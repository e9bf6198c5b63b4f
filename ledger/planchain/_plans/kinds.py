"""How each kind's patterns stand in a plan file. A test holds this table against the verifier's kinds."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from planchain_schemas.scope import CallRule, FetchRule, PathRule, Rule, ShellRule
from planchain_verifier.explain import plain_arguments

from .constraints import read_arguments
from .lookalikes import OF_COMMANDS, OF_PATHS, OF_TOOLS, OF_URLS, Lookalike
from .node import Node, code
from .patterns import path_glob, shell_words, url_pattern

_KEYWORDS = ("any", "inherit")


class Inherit(NamedTuple):
    """Stands for the parent's patterns of one kind, or of some tools."""

    node: Node
    kind: str
    tool: str | None = None


Placed: TypeAlias = Iterator[tuple[Node, Rule | Inherit]]


class Notation(NamedTuple):
    read: Callable[[Any, Node, str | None], Placed]  # the kind's name, one item of its list, and the home folder
    write: Callable[[Sequence[Any]], Any]  # the kind's rules, as plain data that reads back the same
    everything: tuple[str, ...]  # what `inherit` keeps of `otherwise: ask`
    instead_of_any: str
    lookalikes: tuple[Lookalike, ...]
    roles: tuple[str, ...] = ()  # of the arguments that can have such an effect; none if it needs no contract


def one_or_many(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _one_pattern(kind: str, node: Node, *, exceptions: bool = False) -> str:
    text = node.text("a pattern")
    if node.says("any"):
        raise node.error(f"`any` is not a `{kind}` pattern", f"write {NOTATIONS[kind].instead_of_any}")
    if node.plain and ", " in text:
        raise node.error(f"{code(text)} is read as one pattern", "put [brackets] around a list, or quotes around one")
    if text.startswith("!") and not exceptions:
        raise node.error("only `read` and `write` patterns have `!` exceptions")
    return text


def _read_path(kind: Any, node: Node, home: str | None) -> Placed:
    text = _one_pattern(kind, node, exceptions=True)
    glob = path_glob(node, text.removeprefix("!"), home)
    yield node, PathRule(kind=kind, glob=glob, exception=text.startswith("!"), line=node.line)


def _write_paths(rules: Sequence[PathRule]) -> list[str]:
    def means_more(glob: str) -> bool:
        return bool(re.match(r"[-!~^$\s]", glob)) or glob.lower() in _KEYWORDS

    return ["!" * rule.exception + "./" * means_more(rule.glob) + rule.glob for rule in rules]


def _read_url(kind: Any, node: Node, _: str | None) -> Placed:
    yield node, FetchRule(kind=kind, url=url_pattern(node, _one_pattern(kind, node)), line=node.line)


def _write_urls(rules: Sequence[FetchRule]) -> list[str]:
    return [rule.url for rule in rules]


def _read_command(kind: Any, node: Node, _: str | None) -> Placed:
    items, exact = [node], isinstance(node.value, dict)
    if exact:
        if any(" " in key for key in node.entries()):
            raise node.expected("a command", "put quotes around a command that holds `: `")
        fields = node.fields(("exact", "confined", "env"))
        if "confined" in fields:
            yield from _read_confined(kind, node, fields)
            return
        if fields.keys() != {"exact"} or not (items := fields["exact"].items()):
            raise node.expected("a command, {exact: COMMAND} or {confined: COMMAND}")
    for item in items:
        yield item, ShellRule(kind=kind, words=shell_words(item, _one_pattern(kind, item)), exact=exact, line=item.line)


def _read_confined(kind: Any, node: Node, fields: Mapping[str, Node]) -> Placed:
    if "exact" in fields or not (items := fields["confined"].items()):
        raise node.expected('{confined: "*"}, or {confined: [COMMAND, {exact: COMMAND}]}')
    names = []
    for variable in fields["env"].items() if "env" in fields else ():
        names.append(name := variable.text("a variable's name"))
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise variable.error(f"{code(name)} is not the name of a variable", "write each in full, with no `$`")
    for item in items:
        for place, rule in _read_command(kind, item, None):
            if isinstance(rule, ShellRule):
                yield place, rule.model_copy(update={"confined": True, "env": (*rule.env, *names)})


def _write_commands(rules: Sequence[ShellRule]) -> list[Any]:
    def written(rule: ShellRule) -> Any:
        command = {"exact": _command(rule.words)} if rule.exact else _command(rule.words)
        variables = {"env": list(rule.env)} if rule.env else {}
        return {"confined": command, **variables} if rule.confined else command

    return list(map(written, rules))


def _command(words: Sequence[str]) -> str:
    def quoted(word: str) -> str:
        return (
            word if word and not re.search(r"""[\s;&|<>'"\\]|^[!^]""", word) else "'" + word.replace("'", "'\\''") + "'"
        )

    text = " ".join(map(quoted, words))
    return f"'{text}'" if text.lower() in _KEYWORDS else text


def _read_call(kind: Any, node: Node, home: str | None) -> Placed:
    if not isinstance(node.value, dict):
        yield node, CallRule(kind=kind, tool=_one_pattern(kind, node), line=node.line)
        return
    for tool, maps in node.value.items():
        if maps.value is None or maps.value == []:  # under `deny`, an empty list would silently stop nothing
            raise maps.error(f"{code(tool)} has no value", "write `any`, or a map of its arguments")
        for item in maps.items():
            if item.says("inherit"):
                yield item, Inherit(item, kind, tool)
            else:
                args = None if item.says("any") else read_arguments(item, home)
                yield item, CallRule(kind=kind, tool=tool, args=args, line=item.key_line or item.line)


def _write_calls(rules: Sequence[CallRule]) -> dict[str, Any]:
    tools: dict[str, list[Any]] = {}
    for rule in rules:
        tools.setdefault(rule.tool, []).append(plain_arguments(rule.args))
    return {tool: one_or_many(maps) for tool, maps in tools.items()}


_ANY_PATH = '"**" for the whole workspace'
NOTATIONS = {
    "read": Notation(_read_path, _write_paths, ("/**",), _ANY_PATH, OF_PATHS, ("read", "shell", "patch")),
    "write": Notation(_read_path, _write_paths, ("/**",), _ANY_PATH, OF_PATHS, ("write", "shell", "patch")),
    "fetch": Notation(_read_url, _write_urls, ("*", "http://*"), '"*" for any https URL', OF_URLS, ("fetch", "shell")),
    "shell": Notation(_read_command, _write_commands, ("*",), '"*" for any command', OF_COMMANDS, ("shell",)),
    "call": Notation(_read_call, _write_calls, ("*",), '"*": any', OF_TOOLS),
}


def everything() -> list[Rule]:
    """`otherwise: ask`, as patterns from which one kind can be kept."""
    placed = (form.read(kind, Node(text), None) for kind, form in NOTATIONS.items() for text in form.everything)
    return [rule for rules in placed for _, rule in rules if not isinstance(rule, Inherit)]
