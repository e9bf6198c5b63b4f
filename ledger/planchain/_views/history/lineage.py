"""The records that give, narrow and end authority, and their layout as a tree."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

from planchain._approvals.pending import grant_changes
from planchain._authoring.changes import Change
from planchain._authoring.compare import compare_scopes
from planchain_schemas.records import Delegation, Plan, Reanchor, Refinement, Request
from planchain_schemas.scope import Rule, Scope
from planchain_verifier.explain import cause, describe_rule, flow, may_match_under, place
from planchain_verifier.rules import Lineage, Params, filled

from .answers import Answers
from .entries import LogEntry, as_bound
from .fold import Fold

SAID = ("hearing", "task")
KINDS = ("plan", "refinement", "delegation", "request", "reanchor", *SAID, "revocation", "close")

_NOTHING = Scope(goal="", delegate=0)
_NAMES = {
    "reanchor": "re-anchoring",
    "close": "closed",
    "revocation": "revoked",
    "hearing": "the user said",
    "task": "the agent declared",
}


class Term(NamedTuple):
    """One pattern or limit. `effect` is that of a `Change`, or `keeps`, or `grants`."""

    effect: str
    key: str
    text: str


@dataclass
class Node:
    entry: LogEntry
    before: Scope = _NOTHING  # the agent's scope just before it
    workspace: str = "/"
    granted: tuple[str, ...] = ()
    refusal: str | None = None
    example: dict[str, Any] | None = None
    answers: Answers | None = None  # of a request
    asking: tuple[Rule, ...] = ()  # the `ask` rules of the plans above it
    params: Params | None = None  # the run's
    signer: str | None = None  # if that is a person

    @classmethod
    def of(cls, entry: LogEntry, fold: Fold) -> Self:
        """Call it before the fold has advanced past the entry."""
        record = entry.record
        if isinstance(record, Plan):
            return cls(entry, workspace=record.workspace, params=entry.params)
        lineage = fold.lineage(entry)
        node = cls(entry, lineage.head.scope, lineage.root.workspace, params=lineage.params)
        if lineage.params is None:  # it would seem to allow nothing
            node.before = getattr(fold.state.record(lineage.head.id).record, "scope", node.before)
        if isinstance(record, Refinement | Delegation):
            node.asking = tuple(rule for plan in lineage.asking for rule in plan.scope.ask)
        if isinstance(record, Request | Reanchor):
            node.granted = tuple(grant_changes(lineage, record.grant))
        if node.refused and (finding := fold.finding(entry)):
            node.refusal, node.example = cause(finding), finding.example
            if finding.example and not finding.note:
                node.refusal = f"It would allow {flow(finding.example, 200)}, which {place(finding)} does not."
        return node

    @property
    def refused(self) -> bool:
        return self.entry.stamp.verdict == "deny"

    @property
    def name(self) -> str:
        kind = self.entry.record.kind
        if self.refused:
            return f"refused {'re-anchoring' if kind == 'reanchor' else kind}"
        return _NAMES.get(kind, kind)

    @property
    def agent(self) -> str:
        """The agent whose authority it concerns."""
        record = self.entry.record
        return f"{record.agent}/{record.name}" if isinstance(record, Delegation) and not self.refused else record.agent

    @property
    def title(self) -> str:
        record = self.entry.record
        if isinstance(record, Plan | Refinement | Delegation):
            return filled(record.scope.goal, self.params)
        if record.kind in SAID:
            return self.entry.task.goal if self.entry.task else self.entry.heard or self.entry.summary()
        return filled(record.disposition, self.params) if record.kind == "close" else ""

    @cached_property
    def terms(self) -> list[Term]:
        """What it drops, keeps and adds. This takes proofs, so it waits until the record is shown."""
        record = self.entry.record
        if task := self.entry.task:
            return [Term("keeps", f"allow.{rule.kind}", describe_rule(rule)) for rule in task.allow]
        if not isinstance(record, Plan | Refinement | Delegation):
            return [Term("grants", "", text) for text in self.granted]
        scope = as_bound(record.scope, self.params)
        if isinstance(record, Plan):
            return list(_root_terms(scope, self.workspace))
        changes = [change for change in compare_scopes(self.before, scope, self.workspace) if _notable(change)]
        if self.refused:
            return [Term(*change[:3]) for change in changes if change.loosens]
        inherited = {rule.identity() for rule in self.before.allow}
        kept = [
            Term("keeps", f"allow.{rule.kind}", describe_rule(rule))
            for rule in scope.allow
            if rule.identity() in inherited
        ]
        # A record that was accepted adds only what the plans above it had left to a person's approval.
        terms = kept + [Term("narrows" if c.action == "widens" else c.action, c.key, c.text) for c in changes]
        asks = (
            rule
            for rule in self.asking
            if all(may_match_under(it, rule, self.workspace) for it in (self.before, scope))
        )
        inherited_asks = dict.fromkeys(Term("restricts", f"ask.{rule.kind}", describe_rule(rule)) for rule in asks)
        terms += [term for term in inherited_asks if term not in terms]
        keys = [f"allow.{rule.kind}" for rule in (*self.before.allow, *scope.allow)] + [term.key for term in terms]
        order = {key: position for position, key in enumerate(dict.fromkeys(keys))}
        return sorted(terms, key=lambda term: (order[term.key], term.effect != "keeps", term.effect != "dropped"))

    def plain(self, now: int) -> dict[str, Any]:
        fields = {
            "changes": [{"effect": effect, "key": key or None, "text": text} for effect, key, text in self.terms],
            "refusal": self.refusal,
            "example": self.example,
            "answer": self.answers and self.answers.status(now).text,
        }
        return self.entry.plain() | {name: value for name, value in fields.items() if value is not None}


class Narrowing(NamedTuple):
    """What a later plan of an ancestor has taken from a delegate."""

    plan: Node
    terms: list[Term]


def narrowings(lineage: Lineage, nodes: Mapping[bytes, Node]) -> Iterator[Narrowing]:
    own, workspace = lineage.head.scope, lineage.root.workspace
    for later in lineage.plans[lineage.plans.index(lineage.head) + 1 :]:
        changes = [it for it in compare_scopes(own, later.scope, workspace) if it.action in ("dropped", "restricts")]
        terms = [
            Term(*change[:3])
            for change in changes
            if change.action == "dropped" or change.key.startswith(("deny", "ask"))
        ]
        lost = [rule for rule in own.allow if Term("dropped", f"allow.{rule.kind}", describe_rule(rule)) in terms]
        for rule in later.scope.allow:
            alone = Scope(goal="", delegate=0, allow=(rule,))
            if any(may_match_under(alone, old, workspace) for old in lost):
                terms.append(Term("narrows", f"allow.{rule.kind}", describe_rule(rule)))
        if terms:
            yield Narrowing(nodes[later.id], sorted(terms, key=lambda term: term.key))


def _notable(change: Change) -> bool:
    """Every delegation uses up a level."""
    return change.key != "delegate" or change.action == "widens"


def _root_terms(scope: Scope, workspace: str) -> Iterator[Term]:
    yield from (Term("keeps", f"allow.{rule.kind}", describe_rule(rule)) for rule in scope.allow)
    if scope.otherwise == "ask":
        yield Term("restricts", "otherwise", "ask")
    else:
        yield from (Term("restricts", f"otherwise.ask.{rule.kind}", describe_rule(rule)) for rule in scope.otherwise)
    empty = Scope(goal="", delegate=scope.delegate)
    erased = {".".join(place): name for name, places in (scope.limit_params or {}).items() for place in places}
    for action, key, text, *_ in compare_scopes(empty, scope.model_copy(update={"allow": ()}), workspace):
        yield Term(action, key, flow({"param": erased[key]}) if key in erased else text)


class Placed(NamedTuple):
    """A node in the tree. Each agent is a rail, and a delegate's rail branches to the right of its parent's."""

    node: Node
    rails: tuple[bool, ...]  # for each agent above it: whether that rail goes on below this node
    first: bool
    last: bool


def tree(nodes: Sequence[Node]) -> Iterator[Placed]:
    """Depth first, without recursion: a lineage may be hundreds of records deep."""
    lanes: dict[str, list[Node]] = {}
    for node in nodes:
        lanes.setdefault(node.entry.record.agent, []).append(node)
        if node.agent != node.entry.record.agent:
            lanes[node.agent] = [node]
    waiting: list[tuple[str, int, tuple[bool, ...]]] = [(nodes[0].agent, 0, ())] if nodes else []
    while waiting:
        agent, position, rails = waiting.pop()
        node, more = lanes[agent][position], position + 1 < len(lanes[agent])
        if more:
            waiting.append((agent, position + 1, rails))
        if node.agent == agent:
            yield Placed(node, rails, position == 0, not more)
        else:
            waiting.append((node.agent, 0, (*rails, more)))
