"""Root plans, refinements and delegations, from a file or a mapping to the form that is signed."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Literal

from planchain_schemas.errors import Malformed
from planchain_schemas.limits import DEFAULT_WAIT, MAX_ENVELOPE_BYTES
from planchain_schemas.model import NAME_PATTERN, Model
from planchain_schemas.scope import Contract, ParamType, Rule, Scope, TaskScope
from planchain_verifier.explain import printable
from planchain_verifier.rules import OWN_CONTRACTS, SHELL_TOOL, Lineage, Terms, bind

from . import mistakes
from .document import PlanSource, read_document
from .expiry import Expiry, read_expiry
from .inherit import Granted, Parent, add_asks, distinct
from .kinds import NOTATIONS, Inherit
from .node import Mistake, Node, code
from .params import read_limit_params, read_params
from .people import read_approvers, read_name, read_quorum, read_wait
from .rule_sets import used_sections
from .rules import RuleReader
from .slips import Names, RealTools
from .steps import read_budget, read_steps
from .tasks import Sources, read_declared, read_sources, read_task_rule
from .tests import PlanTest, read_tests
from .tools import read_tools, repeats_contracts, tools_of

SCOPE_KEYS = ("goal", "expires", "delegate", "allow", "ask", "deny", "otherwise", "steps", "budget", "task")
ROOT_KEYS = ("tools", "use", "params", "sources", "approvers", "quorum", "owner", "wait", "unreadable", "mode")
KEYS = (*SCOPE_KEYS, *ROOT_KEYS, "keep", "tests", "$schema")
ROOT_LEVELS = 3
_INHERITED = {"allow": "{}", "otherwise": "deny", "delegate": "0"}  # each with the way to say none


@dataclass(frozen=True)
class RootPlan:
    scope: Scope
    contracts: dict[str, Contract]
    sources: Sources
    approvers: tuple[str, ...]
    quorum: int
    names: dict[str, str] | None
    owner_name: str | None
    wait: int
    ask_unreadable: bool
    observe: bool
    tests: tuple[PlanTest, ...]
    path: Path | None  # absolute
    protected: tuple[str | Rule, ...] = ()  # further rules to deny; a glob is of files that must not be written
    params: dict[str, ParamType] = field(default_factory=dict)


def load_root(
    source: PlanSource, now: int, *, use: str | None = None, own: Mapping[str, Contract] | None = None
) -> RootPlan:
    """A runtime knows its tools: `use` names shipped contracts that apply unasked, and `own` holds further ones."""
    plan, found = read_root(source, now, use=use, own=own)
    mistakes.refuse(found)
    return plan


def read_root(
    source: PlanSource,
    now: int,
    *,
    use: str | None = None,
    own: Mapping[str, Contract] | None = None,
    real: RealTools | None = None,
) -> tuple[RootPlan, Iterator[Mistake]]:
    """For `lint`, which lists every mistake. A plan that comes from here must not be signed."""
    document = read_document(source)
    fields = top_fields(document)
    if "keep" in fields:
        raise fields["keep"].key_error("only a refinement can have `keep`", "remove it")
    if "goal" not in fields:
        raise document.error("the plan has no `goal`", "add one that says what the run is for")
    tools = read_tools(fields.get("use"), fields.get("tools"), use)
    contracts = {**tools.contracts, **(own or {})}
    home = os.path.expanduser("~")
    sources = read_sources(fields.get("sources"))
    params = read_params(fields.get("params"))
    reader = RuleReader(contracts, None if home == "~" else home, sources, params)
    allowed = (rule for node in _sections(fields, "allow") for rule in stated_rules(reader, node, "a root plan"))
    granted = Granted(
        distinct(list(allowed)),
        _asks(fields, reader),
        _otherwise(fields["otherwise"], reader) if "otherwise" in fields else (),
    )
    expiry = read_expiry(fields["expires"], now) if "expires" in fields else Expiry()
    scope = _scope(document, reader, granted, expiry, levels=ROOT_LEVELS)
    if scope.confines:  # `Run.shell` needs no tool of the user's
        contracts[SHELL_TOOL] = OWN_CONTRACTS[SHELL_TOOL]
    check_size(document, scope, *contracts.values())
    approvers = read_approvers(fields.get("approvers"))
    plan = RootPlan(
        scope=scope,
        contracts=contracts,
        sources=sources,
        params=params,
        approvers=tuple(approvers),
        quorum=read_quorum(fields["quorum"], len(approvers)) if "quorum" in fields else 1,
        names={key: name for key, name in approvers.items() if name} or None,
        owner_name=read_name(fields["owner"]) if "owner" in fields else None,
        wait=read_wait(fields["wait"]) if "wait" in fields else DEFAULT_WAIT,
        ask_unreadable="unreadable" in fields and fields["unreadable"].choice("ask", "deny") == "ask",
        observe="mode" in fields and fields["mode"].choice("observe", "enforce") == "observe",
        tests=read_tests(fields.get("tests")),
        path=None if isinstance(source, Mapping) else Path(source).absolute(),
    )
    names = Names([scope], contracts, real or {}, built_in=tools.arguments)
    return plan, chain(mistakes.in_text(document), mistakes.in_rules(document, scope, contracts, names))


def load_child(
    source: PlanSource | None, lineage: Lineage, now: int, *, delegation: bool
) -> tuple[Scope, tuple[str, ...]]:
    """A refinement's or delegation's scope, filled in from its parent, and the delegates that it keeps."""
    document = read_document({} if source is None else source)
    fields = top_fields(document)
    for key in ROOT_KEYS:
        if key in fields and not (key == "use" and repeats_contracts(fields[key], lineage.root.contracts or {})):
            raise fields[key].key_error(f"only a root plan can have `{key}`", "remove it: the root's goes on applying")
    if delegation and "keep" in fields:
        raise fields["keep"].key_error("only a refinement can have `keep`", "remove it")
    read_tests(fields.get("tests"))
    reader = RuleReader.under(lineage)
    granted = _granted(fields, reader, Parent(lineage.head.scope, lineage.root.workspace, document))
    asks = _asks(fields, reader)
    granted = granted._replace(ask=add_asks(granted.ask, asks, ordered=lineage.version.ordered_exceptions))
    expiry = _child_expiry(fields.get("expires"), lineage, now)
    scope = _scope(document, reader, granted, expiry, levels=max(0, lineage.levels - delegation), above=lineage)
    scope = with_values(document, scope, lineage)
    check_size(document, scope)
    if lineage.root.rules > 1:  # an older run began before these were errors
        mistakes.refuse(_child_mistakes(document, scope.model_copy(update={"ask": asks}), lineage))
    return scope, tuple(map(_kept_delegate, fields["keep"].items())) if "keep" in fields else ()


def load_task(source: PlanSource, lineage: Lineage) -> TaskScope:
    document = read_document(source)
    fields = top_fields(document)
    for key in fields.keys() - {"goal", "allow", "$schema"}:
        raise fields[key].key_error(f"a task cannot have `{key}`", "it holds only `goal` and `allow`")
    if "goal" not in fields:
        raise document.error("the task has no `goal`", "add one that says what the user asked for")
    task = TaskScope(goal=_goal(fields["goal"]), allow=read_declared(fields.get("allow"), RuleReader.under(lineage)))
    check_size(document, task)
    return task


def needs_a_parent(source: PlanSource) -> bool:
    """Whether it can only be a refinement or a delegation."""

    def inherits(node: Node) -> bool:
        if isinstance(node.value, dict):
            return any(map(inherits, node.value.values()))
        return any(map(inherits, node.value)) if isinstance(node.value, list) else node.says("inherit")

    fields = top_fields(read_document(source))
    if fields.keys() & ROOT_KEYS:
        return False
    return (
        "goal" not in fields
        or "keep" in fields
        or any(inherits(fields[key]) for key in fields.keys() & {"allow", "expires"})
    )


def top_fields(document: Node) -> dict[str, Node]:
    for key, node in document.entries("a plan: a map with keys such as `goal` and `allow`").items():
        if key.lower() in NOTATIONS:
            raise node.key_error(code(key), "it belongs under `allow`, `ask` or `deny`: indent it")
    return document.fields(KEYS)


def stated_rules(reader: RuleReader, node: Node, what: str) -> tuple[Rule, ...]:
    rules = []
    for rule in reader.allowing(node):
        if isinstance(rule, Inherit):
            raise rule.node.error(f"{what} cannot `inherit`", "write the patterns out")
        rules.append(rule)
    return distinct(rules)


def with_values(document: Node, terms: Terms, lineage: Lineage) -> Terms:
    try:
        return bind(terms, lineage.params)
    except Malformed as error:
        raise document.error(str(error)) from None


def check_size(document: Node, *parts: Model) -> None:
    size = sum(len(part.to_bytes()) for part in parts)
    if size > MAX_ENVELOPE_BYTES:
        problem = f"the plan would take {size:,} bytes, and a signed record holds {MAX_ENVELOPE_BYTES:,}"
        share = 100 * MAX_ENVELOPE_BYTES // size
        raise document.error(f"{problem}, so about {share}% of it would fit", "join patterns with `*` or `{a,b}`")


def _scope(
    document: Node, reader: RuleReader, granted: Granted, expiry: Expiry, *, levels: int, above: Lineage | None = None
) -> Scope:
    fields = top_fields(document)
    return Scope(
        goal=above.head.scope.goal if above and "goal" not in fields else _goal(fields["goal"]),
        source=printable(Path(document.file).name) if document.file else None,
        deny=reader.restricting(fields.get("deny")),
        steps=read_steps(fields.get("steps"), reader, above.plans if above else ()),
        budget=read_budget(fields.get("budget")),
        limit_params=read_limit_params(fields, reader.params),
        task=read_task_rule(fields.get("task"), reader),
        delegate=fields["delegate"].count() if "delegate" in fields else levels,
        **granted._asdict(),
        **expiry._asdict(),
    )


def _sections(fields: Mapping[str, Node], section: str) -> list[Node]:
    """The plan's own comes first, so that a message names its rule where a shipped one fits too."""
    return [*filter(None, [fields.get(section)]), *used_sections(fields.get("use"), section)]


def _asks(fields: Mapping[str, Node], reader: RuleReader) -> tuple[Rule, ...]:
    return tuple(rule for node in _sections(fields, "ask") for rule in reader.restricting(node))


def _granted(fields: Mapping[str, Node], reader: RuleReader, parent: Parent) -> Granted:
    allow = fields.get("allow")
    stated = (rule for node in _sections(fields, "allow") for rule in reader.allowing(node))
    granted = parent.granted if allow is None or allow.says("inherit") else parent.fill(stated)
    otherwise = _otherwise(fields["otherwise"], reader) if "otherwise" in fields else granted.otherwise
    return granted._replace(otherwise=otherwise)


def _child_mistakes(document: Node, stated: Scope, lineage: Lineage) -> Iterator[Mistake]:
    for key, nothing in _INHERITED.items():
        if (node := document.keywords().get(key)) and node.value is None and not node.blank:
            hint = f"write `{key}: {nothing}` for none, or leave it out to keep the parent's"
            yield Mistake(node.key_error(f"`{key}` is null, which could mean none or the parent's", hint), "no_value")
    yield from mistakes.in_text(document)
    contracts, arguments = tools_of(lineage.root.contracts or {})
    names = Names([stated], contracts, {}, built_in=arguments, above=[plan.scope for plan in lineage.plans])
    yield from mistakes.in_rules(document, stated, contracts, names)
    yield from mistakes.on_disk(stated, lineage.root.workspace, document.file)


def _otherwise(node: Node, reader: RuleReader) -> tuple[Rule, ...] | Literal["ask"]:
    if isinstance(node.value, dict):
        return reader.restricting(node.fields(("ask",)).get("ask"))
    return "ask" if node.choice("ask", "deny") == "ask" else ()


def _child_expiry(node: Node | None, lineage: Lineage, now: int) -> Expiry:
    timed = [plan.scope for plan in (*lineage.plans, lineage.head) if plan.scope.expires is not None]
    parent = Expiry(lineage.deadline, timed[-1].lifetime if timed else None)
    if node is None or node.says("inherit"):
        return parent
    stated = read_expiry(node, now)
    if stated.expires and stated.lifetime and parent.expires and parent.lifetime and stated.lifetime <= parent.lifetime:
        return Expiry(min(stated.expires, parent.expires), stated.lifetime)
    return stated


def _goal(node: Node) -> str:
    if not (goal := node.text("a sentence").strip()):
        raise node.error("the goal is empty", "say what the run is for")
    return goal


def _kept_delegate(node: Node) -> str:
    if not re.fullmatch(f"{NAME_PATTERN}(/{NAME_PATTERN})*", name := node.text("a delegate's name")):
        raise node.error(f"{code(name)} is not a delegate's name", "write it as in `tester` or `tester/helper`")
    return name
