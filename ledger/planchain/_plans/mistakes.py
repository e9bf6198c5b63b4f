"""Looks through a plan that has been read for restrictions that cannot bite. Every loader refuses those."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from planchain._errors import PlanError
from planchain_schemas.scope import Contract, PathRule, Rule, Scope, ShellRule
from planchain_verifier.explain import describe_rule
from planchain_verifier.patterns import glob_matcher

from . import lookalikes
from .command_slips import command_slips
from .dead_rules import dead_rules, dead_steps
from .kinds import NOTATIONS
from .node import Mistake, Node, code
from .slips import Names, Slip, restrictions
from .spelling import spelled

_LIMITING = ("max_total", "once_per", "per", "after", "reset_by", "until", "secret")
_MOST_NAMES = 5000  # that are looked at in the workspace, nearest first
_PACKAGES = ("node_modules", "site-packages")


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
        *command_slips(scope),
        *(names.contract_slips() if "tools" in document.keywords() else ()),
    ):
        yield Mistake(_placed(document, slip), "slip")
    for keys, rules in restrictions(scope):
        for rule, cause, hint in dead_rules(rules, contracts):
            error = _error(document.file, rule, f"{describe(keys, rule)} can never apply: {cause}", hint)
            yield Mistake(error, "never_applies")
    for keys, rules in restrictions(scope):
        for rule in rules if keys[0] != "ask" else ():
            if isinstance(rule, ShellRule) and rule.confined:
                hint = "write the command alone: a restriction holds in the sandbox and outside it"
                yield Mistake(_error(document.file, rule, "`confined` belongs under `allow` or `ask`", hint), "slip")
    for name, problem, hint in dead_steps(scope.steps or {}):
        yield Mistake(document.keywords()["steps"].entries()[name].key_error(problem, hint), "never_applies")


def on_disk(scope: Scope, workspace: str, file: str | None) -> Iterator[Mistake]:
    """Paths written as in .gitignore, which only the workspace can tell from those that are meant."""
    nested = cache(lambda: _nested(workspace))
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
            folder = next((name for name in names if os.path.isdir(os.path.join(workspace, name))), None)
            if re.fullmatch(r"\*\*/[\w-]+", rule.glob) and not any(f"{rule.glob}/**" == other.glob for other in paths):
                folder = next((path for path in nested() if f"/{path}".endswith(f"{rule.glob[2:]}/")), None)
            if folder:
                problem = f"matches the folder {code(folder)}, and nothing in it"
                hint = "end it with `/**`, or put braces around its name to mean the folder alone"
            elif top and not os.path.lexists(f"/{top}") and os.path.lexists(Path(workspace, top)):
                problem = f"starts at the root of the disk, and {code(top)} is in the workspace"
                hint = f"leave the first `/` out, or write {code('/{' + top + '}')} to mean the root"
            elif _is_for_any_folder(rule) and (missed := _only_deeper(rule, paths, nested())):
                problem = f"matches only at the top of the workspace, and so misses {code(missed)}"
                hint = "start it with `**/`, or put braces around a name in it to mean the top alone"
            else:
                continue
            yield Mistake(_error(file, rule, f"{describe(keys, rule)} {problem}", hint), "too_literal")


def _is_for_any_folder(rule: PathRule) -> bool:
    """To write one file at the top, such as `.mcp.json`, is often restricted before that file exists."""
    return "/" not in rule.glob and ("*" in rule.glob or rule.kind == "read")


def _nested(workspace: str) -> list[str]:
    """Paths in the workspace, with a slash after each folder. Hidden folders and packages are not entered."""
    paths = [""]
    for folder in paths:  # which grows meanwhile
        name = os.path.basename(folder[:-1])
        if folder[-1:] in ("", "/") and len(paths) < _MOST_NAMES and name[:1] != "." and name not in _PACKAGES:
            with suppress(OSError), os.scandir(os.path.join(workspace, folder)) as entries:
                paths += sorted(folder + entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
    return paths[1:]


def _only_deeper(rule: PathRule, beside: Sequence[PathRule], paths: Sequence[str]) -> str | None:
    """A path that .gitignore would match, if the rule matches nothing and no other rule speaks of that path."""
    matches = glob_matcher(rule.glob)
    found = [path for path in (path.removesuffix("/") for path in paths) if matches(os.path.basename(path))]
    if any("/" not in path for path in found):
        return None
    others = [glob_matcher(other.glob) for other in beside if other.kind == rule.kind and "/" in other.glob and found]
    return next((path for path in found if not any(other(path) for other in others)), None)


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
        if kind == "shell" and name == "env":
            continue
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
