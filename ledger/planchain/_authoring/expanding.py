"""Copies shipped sets of rules into the plan file that names them, where its owner can change them."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from planchain._errors import PlanError
from planchain._plans import PlanText, RootPlan, load_root
from planchain._plans.document import parse_document, read_document
from planchain._plans.editing import MARK, changed_lines, save_edit, with_item, without_item
from planchain._plans.node import Node, code
from planchain._plans.rule_sets import SECTIONS, rule_set_names, set_name, used_sections


def expand_file(path: Path, names: Sequence[str]) -> list[str]:
    """Returns the lines that it changed."""
    read_document(path)  # which says why a file cannot be read
    old = path.read_bytes().decode()
    new = MARK * old.startswith(MARK) + expanded(old.removeprefix(MARK), str(path), names)
    if new != old:
        save_edit(str(path), old, new)
    return changed_lines(old, new)


def expanded(text: str, file: str, names: Sequence[str]) -> str:
    """With no names, every set of rules that the plan uses. The new text means what the old one did."""
    now = int(time.time() * 1000)
    before = load_root(PlanText(text, file), now)
    used = [name for name in _used(text) if name in rule_set_names()]
    for name in dict.fromkeys(map(set_name, names or used)):
        if name not in used:
            hint = f"it uses {', '.join(map(code, used)) or 'none'}"
            raise PlanError(f"the plan uses no set of rules named {code(name)}", file=file, hint=hint)
        for keys, item in _items(name):
            text = with_item(text, keys, item.data())
        while name in _used(text):
            text = without_item(text, "use", _used(text).index(name))
    if _rules(load_root(PlanText(text, file), now)) != _rules(before):
        hint = "write out the lists that share an anchor"
        raise PlanError("the copied rules would change what the plan means", file=file, hint=hint)
    return text


def _items(name: str) -> Iterator[tuple[tuple[str, ...], Node]]:
    """Each pattern as it is written, so that `~` stays, with the keys that lead to it."""
    for section in SECTIONS:
        for kinds in used_sections(Node(name), section):
            for kind, node in kinds.entries().items():
                if kind == "call":
                    yield from (((section, kind, tool), args) for tool, args in node.entries().items())
                else:
                    yield from (((section, kind), item) for item in node.items())


def _used(text: str) -> list[str]:
    use = parse_document(text).keywords().get("use")
    return [set_name(item.text()) for item in use.items()] if use and use.value else []


def _rules(plan: RootPlan) -> list[set[bytes]]:
    scope = plan.scope
    lists = [scope.allow, scope.ask, scope.deny, *(step.rules for step in (scope.steps or {}).values())]
    lists += [scope.task.covers] if scope.task and scope.task.covers != "any" else []
    lists += [] if scope.otherwise == "ask" else [scope.otherwise]
    return [{rule.identity() for rule in rules} for rules in lists]
