"""Looks through a plan that has been read for restrictions that cannot bite. Every loader refuses those."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from planchain._errors import PlanError
from planchain_schemas.scope import Contract, PathRule, Rule, Scope
from planchain_verifier.explain import describe_rule

from . import lookalikes
from .dead_rules import dead_rules, dead_steps
from .kinds import NOTATIONS
from .node import Mistake, Node, code
from .slips import Names, Slip, program_slips, restrictions
from .spelling import spelled

_LIMITING = ("max_total", "once_per", "after", "reset_by", "until", "secret")


def refuse(mistakes: Iterable[Mistake]) -> None:
    for mistake in mistakes:
        if mistake.restricts:
            raise mistake.error


def in_text(document: Node) -> Iterator[Mistake]:
    """What was typed in a way that hides its meaning."""
    top = document.keywords()
    steps, tools = (list(_entries(top.get(key)).values()) for key in ("steps", "tools"))
    restricting = [*filter(None, (top.get("ask"), top.get("deny"), _entries(top.get("task")).get("covers"))), *steps]
    granting = [*filter(None, [top.get("allow")]), *_entries(top.get("otherwise")).values()]
    for restricts, sections in ((True, restricting), (False, granting)):
        for section in sections:
            yield from lookalikes.joined_lines(section, restricts)
            for kind, node in section.keywords().items():
                for item in node.items() if kind in NOTATIONS and node.value is not None else ():
                    yield from _in_item(kind, item, restricts)
    for section in tools:
        yield from lookalikes.joined_lines(section, True)
    for section in (*restricting, *tools, *filter(None, [top.get("budget")])):
        for key, node in section.keywords().items():
            # A list of patterns may be left blank, as when all of it is commented out.
            says_nothing = node.value is None and not (node.blank and key in NOTATIONS)
            if says_nothing or (key in _LIMITING and node.value in ([], {})):
                hint = 'put quotes around "~"' if node.plain == "~" else "give it one, or leave it out"
                yield Mistake(node.key_error(f"`{key}` has no value, so it restricts nothing", hint), "no_value")


def in_rules(document: Node, scope: Scope, contracts: Mapping[str, Contract], names: Names) -> Iterator[Mistake]:
    """`scope` holds only what the document states."""
    for slip in (
        *names.slips(scope),
        *program_slips(scope),
        *(names.contract_slips() if "tools" in document.keywords() else ()),
    ):
        yield Mistake(_placed(document, slip), "slip")
    for keys, rules in restrictions(scope):
        for rule, cause, hint in dead_rules(rules, contracts):
            error = _error(document.file, rule, f"{describe(keys, rule)} can never apply: {cause}", hint)
            yield Mistake(error, "never_applies")
    for name, problem, hint in dead_steps(scope.steps or {}):
        yield Mistake(document.keywords()["steps"].entries()[name].key_error(problem, hint), "never_applies")


def on_disk(scope: Scope, workspace: str, file: str | None) -> Iterator[Mistake]:
    """Paths written as in .gitignore, which only the workspace can tell from those that are meant."""
    for keys, rules in restrictions(scope):
        paths = [rule for rule in rules if isinstance(rule, PathRule) and not re.search(r"\{[^,]*\}", rule.glob)]
        trees = {
            (rule.kind, name)
            for rule in paths
            for name in spelled(rule.glob.removesuffix("/**"))
            if rule.glob.endswith("/**")
        }
        for rule in (rule for rule in paths if not rule.exception):
            top = rule.glob.startswith("/") and rule.glob.split("/")[1]
            names = (name for name in spelled(rule.glob) if name and (rule.kind, name) not in trees)
            if folder := next((name for name in names if os.path.isdir(os.path.join(workspace, name))), None):
                problem = f"matches the folder {code(folder)}, and nothing in it"
                hint = "end it with `/**`, or put braces around its name to mean the folder alone"
            elif top and not os.path.lexists(f"/{top}") and os.path.lexists(Path(workspace, top)):
                problem = f"starts at the root of the disk, and {code(top)} is in the workspace"
                hint = f"leave the first `/` out, or write {code('/{' + top + '}')} to mean the root"
            else:
                continue
            yield Mistake(_error(file, rule, f"{describe(keys, rule)} {problem}", hint), "too_literal")


def describe(keys: Sequence[str], rule: Rule) -> str:
    return f"{code('.'.join((*keys, rule.kind))).strip('`')} {code(describe_rule(rule))}"


def _error(file: str | None, rule: Rule, problem: str, hint: str) -> PlanError:
    return PlanError(problem, file=file, line=rule.line, hint=hint)


def _in_item(kind: str, node: Node, restricts: bool) -> Iterator[Mistake]:
    known = NOTATIONS[kind].lookalikes
    if not isinstance(node.value, dict):
        yield from lookalikes.in_pattern(node, node.text(), known, restricts)
        return
    for name, value in node.value.items():
        if kind == "call":
            yield from lookalikes.in_pattern(value.at_key(), name, known, restricts)
        for item in value.items():
            yield from lookalikes.in_arguments(item, restricts) if kind == "call" else _in_item(kind, item, restricts)


def _entries(node: Node | None) -> dict[str, Node]:
    return node.value if node and isinstance(node.value, dict) else {}


def _placed(document: Node, slip: Slip) -> PlanError:
    """A rule knows the line on which it begins, and the name may stand further down."""
    section: Node | None = document.keywords().get(slip.keys[0])
    for key in slip.keys[1:]:
        section = _entries(section).get(key)
    mentions = _mentions(section, slip.name) if section else ()
    place = next((node for node in mentions if (node.line or 0) >= (slip.line or 0)), None)
    return place.error(slip.problem, slip.hint) if place else slip.error(document.file)


def _mentions(node: Node, name: str) -> Iterator[Node]:
    if node.value == name:
        yield node
    if name in _entries(node):
        yield _entries(node)[name].at_key()
    for child in node.children():
        yield from _mentions(child, name)
