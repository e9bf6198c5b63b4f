"""The patterns under `allow`, `ask`, `deny`, `otherwise` and a step."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, cast

from planchain_schemas.errors import Malformed
from planchain_schemas.scope import CallRule, Constraint, Contract, FetchRule, PathRule, Rule, ShellRule
from planchain_verifier.kinds import check_rule
from planchain_verifier.patterns import escape_glob, glob_matcher

from .constraints import ABSENT, ANY, read_arguments
from .node import Node, code
from .patterns import path_glob, shell_words, url_pattern

KINDS = ("read", "write", "fetch", "shell", "call")
MAX_RULES = 4096

_EVERYTHING = {"fetch": '"*" for any https URL', "shell": '"*" for any command'}
_BLIND = (ANY, ABSENT, Constraint())  # these ask only whether an argument is sent


class Inherit(NamedTuple):
    """Stands for the parent's patterns of one kind, or of some tools."""

    node: Node
    kind: str
    tool: str | None = None


class RuleReader:
    def __init__(self, contracts: Mapping[str, Contract], home: str | None) -> None:
        self.contracts, self.home, self.count = contracts, home, 0

    def restricting(self, node: Node | None) -> tuple[Rule, ...]:
        return self.of_kinds(self._kinds(node)) if node else ()

    def of_kinds(self, kinds: Mapping[str, Node]) -> tuple[Rule, ...]:
        rules: list[Rule] = []
        for place, rule in self._read(kinds):
            if isinstance(rule, Inherit):
                hint = "leave it out: the `deny`, `ask` and steps of earlier plans go on applying"
                raise place.error("`inherit` belongs under `allow`", hint)
            rules.append(rule)
        return tuple(rules)

    def allowing(self, node: Node) -> Iterator[Rule | Inherit]:
        named = {escape_glob(tool): contract for tool, contract in self.contracts.items() if contract.gives_effects}
        for place, rule in self._read(self._kinds(node)):
            if isinstance(rule, PathRule) and rule.exception:
                raise place.error("`allow` cannot hold a `!` exception", "put the pattern under `deny`, without `!`")
            if isinstance(rule, CallRule | Inherit) and rule.tool and (contract := named.get(rule.tool)):
                roles = dict.fromkeys(a.role.replace("patch", "write") for a in contract.arguments)
                kinds = " and ".join(f"`allow.{role}`" for role in roles if role != "directory")
                hint = f"say what it may do under {kinds}" if kinds else "remove it: a harmless tool needs no rule"
                raise place.key_error(f"{code(rule.tool)} has a contract, so it is judged by its effects", hint)
            yield rule

    def secrets(self, tools: str) -> Iterator[tuple[str, str]]:
        """Each tool that the glob matches, with each of its secret arguments."""
        for tool, contract in self.contracts.items():
            if contract.secret and glob_matcher(tools)(tool):
                yield from ((tool, name) for name in contract.secret)

    def _kinds(self, node: Node) -> dict[str, Node]:
        if node.value == []:
            return {}
        if not node.blank and not isinstance(node.value, dict):
            raise node.expected("patterns by kind", "write, say, {read: [src/**], shell: [git status], call: [lookup]}")
        return node.fields(KINDS)

    def _read(self, kinds: Mapping[str, Node]) -> Iterator[tuple[Node, Rule | Inherit]]:
        for kind, node in kinds.items():
            for item in node.items():
                for place, rule in self._item(kind, item):
                    self.count += 1
                    if self.count > MAX_RULES:
                        raise place.error(f"the plan has more than {MAX_RULES:,} patterns", "join some with `{a,b}`")
                    if not isinstance(rule, Inherit):
                        self._check(place, rule)
                    yield place, rule

    def _check(self, place: Node, rule: Rule) -> None:
        try:
            check_rule(rule)
        except Malformed as error:
            raise place.error(str(error)) from None
        if isinstance(rule, CallRule) and rule.args:
            for tool, name in self.secrets(rule.tool):
                if rule.args.get(name, ANY) not in _BLIND:
                    raise secret_error(place, tool, name)

    def _item(self, kind: str, node: Node) -> Iterator[tuple[Node, Rule | Inherit]]:
        if node.says("inherit"):
            yield node, Inherit(node, kind)
        elif kind == "call" and isinstance(node.value, dict):
            for tool, patterns in node.value.items():
                yield from self._tool(tool, patterns)
        elif kind == "shell" and isinstance(node.value, dict):
            if node.value.keys() != {"exact"} and any(" " in key for key in node.value):
                raise node.expected("a command", "put quotes around a command that holds `: `")
            if (exact := node.fields(("exact",)).get("exact")) is None or not exact.items():
                raise node.expected("a command, or {exact: COMMAND}")
            for item in exact.items():
                words = shell_words(item, _one_pattern(kind, item))
                yield item, ShellRule(kind="shell", words=words, exact=True, line=item.line)
        else:
            yield node, self._simple(kind, node, _one_pattern(kind, node))

    def _simple(self, kind: str, node: Node, text: str) -> Rule:
        if kind == "call":
            return CallRule(kind="call", tool=text, line=node.line)
        if kind == "shell":
            return ShellRule(kind="shell", words=shell_words(node, text), line=node.line)
        if kind == "fetch":
            return FetchRule(kind="fetch", url=url_pattern(node, text), line=node.line)
        glob = path_glob(node, text.removeprefix("!"), self.home)
        access = cast("Literal['read', 'write']", kind)
        return PathRule(kind=access, glob=glob, exception=text.startswith("!"), line=node.line)

    def _tool(self, tool: str, node: Node) -> Iterator[tuple[Node, Rule | Inherit]]:
        if node.value is None or node.value == []:  # under `deny`, an empty list would silently stop nothing
            raise node.error(f"{code(tool)} has no value", "write `any`, or a map of its arguments")
        for item in node.items():
            line = item.key_line or item.line
            if item.says("inherit"):
                self._check(item, CallRule(kind="call", tool=tool))
                yield item, Inherit(item, "call", tool)
            else:
                args = None if item.says("any") else read_arguments(item, self.home)
                yield item, CallRule(kind="call", tool=tool, args=args, line=line)


def secret_error(node: Node, tool: str, name: str) -> Exception:
    problem = f"{code(name)} of {code(tool)} is secret, so no rule can read it"
    return node.error(problem, "write `any` for it, or remove it from `secret`")


def _one_pattern(kind: str, node: Node) -> str:
    text = node.text("a pattern")
    if node.says("any"):
        everything = '"*": any' if kind == "call" else _EVERYTHING.get(kind, '"**" for the whole workspace')
        raise node.error(f"`any` is not a `{kind}` pattern", f"write {everything}")
    if node.plain and ", " in text:
        raise node.error(f"{code(text)} is read as one pattern", "put [brackets] around a list, or quotes around one")
    if text.startswith("!") and kind not in ("read", "write"):
        raise node.error("only `read` and `write` patterns have `!` exceptions")
    return text
