"""A plan's `task` and `sources`, and the task that an agent declares."""

import re

from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_NAME
from planchain_schemas.model import NAME_PATTERN
from planchain_schemas.scope import USER, CallRule, PathRule, Rule, TaskRule
from planchain_verifier.kinds import check_rule

from .node import Node, code
from .rules import RuleReader

Sources = dict[str, dict[str, tuple[str, ...]]]

_COVERS = '`any` for every call, or patterns such as {write: "**"}'


def read_task_rule(node: Node | None, reader: RuleReader) -> TaskRule | None:
    if node is None:
        return None
    fields = node.fields(("covers", "otherwise"), "a map with `covers`")
    if "covers" not in fields:
        raise node.key_error("`task` does not say what it covers", f"add `covers`: {_COVERS}")
    covers = () if fields["covers"].says("any") else reader.restricting(fields["covers"])
    if not covers and not fields["covers"].says("any"):
        raise fields["covers"].key_error("`covers` is empty, so no task would ever judge a call", f"write {_COVERS}")
    deny = "otherwise" in fields and fields["otherwise"].choice("ask", "deny") == "deny"
    return TaskRule(covers=covers or "any", deny=deny, line=node.key_line)


def read_declared(node: Node | None, reader: RuleReader) -> tuple[Rule, ...]:
    """A task may name a tool that has a contract, which stands for all that the tool does."""
    rules = reader.stated(node) if node else ()
    if node and any(isinstance(rule, PathRule) and rule.exception for rule in rules):
        raise node.error("a task cannot hold a `!` exception", "name only what it needs")
    return rules


def read_sources(node: Node | None) -> Sources:
    sources: Sources = {}
    for name, tools in node.entries("a map of names to tools and paths").items() if node else ():
        if name.lower() == USER or len(name) > MAX_NAME or not re.fullmatch(NAME_PATTERN, name):
            raise tools.key_error(f"{code(name)} cannot name a source", "choose a word such as `payees`")
        if not (entries := tools.entries('a map of tools to paths, such as {list_payees: "$[*].iban"}')):
            raise tools.key_error(f"the source {code(name)} names no tool", 'write, say, {list_payees: "$[*].iban"}')
        sources[name] = {tool: _paths(tool, paths) for tool, paths in entries.items()}
    return sources


def _paths(tool: str, node: Node) -> tuple[str, ...]:
    import jsonpath_rfc9535  # slow to import, and only a plan with sources needs it

    try:
        check_rule(CallRule(kind="call", tool=tool))
    except Malformed as error:
        raise node.key_error(str(error)) from None
    hint = 'write a path such as "$[*].iban", or "$" for the whole result'
    if not node.items():
        raise node.key_error(f"{code(tool)} has no path", hint)
    for item in node.items():
        try:
            jsonpath_rfc9535.compile(item.text("a JSONPath"))
        except (jsonpath_rfc9535.JSONPathError, RecursionError) as error:
            raise item.error(f"{code(item.text())} is not a JSONPath: {error}", hint) from None
    return tuple(item.text() for item in node.items())
