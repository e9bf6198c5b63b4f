"""Drafts a plan that allows what a run was seen to do. What its owner had restricted stays restricted."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from planchain._errors import PlanchainError
from planchain._plans import render
from planchain._plans.generalise import Breadth, effect_rules
from planchain._plans.kinds import NOTATIONS
from planchain._plans.literals import literal_arguments, unquotable
from planchain._plans.render import render_contract, render_rules, yaml_flow, yaml_lines
from planchain._plans.tools import shipped, shipped_names
from planchain_schemas.details import Call
from planchain_schemas.effects import Effect, PathEffect, Reading
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import DEFAULT_WAIT
from planchain_schemas.records import Plan
from planchain_schemas.scope import SUBJECT, Contract, Rule
from planchain_verifier.explain import describe_call, describe_effect, plain_arguments
from planchain_verifier.kinds import RuleSet, Subject, check_rule
from planchain_verifier.patterns import CallEffect, escape_glob

from .drafting import as_text, comment, tool_lines

MAX_NOTES = 30
MAX_QUOTED_BYTES = 40_000  # of arguments' values: with the rest of the plan, they must fit a record
_TOO_WIDE = "Left out, because only a much wider pattern would allow them:"


def draft_from_calls(root: Plan, observed: Iterable[tuple[Call, Reading | None, bool]], breadth: Breadth) -> str:
    """With each call comes whether a plan that only observed it would have denied it."""
    seen = _Seen(root, breadth)
    for call, reading, denied in observed:
        seen.add(call, reading, denied)
    allow = list(seen.allow_lines())
    kept = {key: value for key, value in render(root.scope).items() if key not in ("goal", "expires", "allow")}
    lines = [
        comment(
            "A draft that allows the calls that were seen, and others like them. Read every line before you use it."
        ),
        *yaml_lines(_ground_rules(root)),
        "",
        "allow:" if allow else "allow: {}",
        *allow,
        "",
        comment("As in the plan that the calls were made under."),
        *yaml_lines(kept),
    ]
    for heading, texts in seen.notes.items():
        lines += ["", comment(heading), *(comment(f"  {text}") for text in list(texts)[:MAX_NOTES])]
        if len(texts) > MAX_NOTES:
            lines.append(comment(f"  and {len(texts) - MAX_NOTES} more"))
    return as_text(lines)


def check_kept(first: Plan, other: Plan, first_name: str, other_name: str) -> None:
    """A draft has the restrictions of the first run, so no other run may have more."""
    if first.contracts != other.contracts:
        raise PlanchainError(
            f"{first_name} and {other_name} have different contracts for their tools; learn from each alone"
        )
    kept, stated = (render(root.scope) | _ground_rules(root) for root in (first, other))
    keys = ("deny", "ask", "steps", "budget", "task", "sources", "approvers", "quorum")
    if lost := [key for key in keys if stated.get(key) not in (None, kept.get(key))]:
        raise PlanchainError(
            f"the draft would lose the {', '.join(lost)} of {other_name}, as it keeps those of {first_name}; "
            "name the stricter run first, or learn from each alone"
        )


def relocated(reading: Reading, workspace: str, to: str) -> Reading:
    """The reading as if its run had had another workspace, so that runs in several checkouts teach one plan."""

    def moved(effect: Effect) -> Effect:
        if not isinstance(effect, PathEffect) or not (path := PurePosixPath(effect.path)).is_relative_to(workspace):
            return effect
        return effect.model_copy(update={"path": str(to / path.relative_to(workspace))})

    return reading.model_copy(update={"effects": tuple(map(moved, reading.effects))})


class _Seen:
    def __init__(self, root: Plan, breadth: Breadth) -> None:
        self.root, self.breadth, self.room = root, breadth, MAX_QUOTED_BYTES
        self.quoted: set[tuple[str, str, bytes]] = set()
        self.deny = RuleSet((*root.scope.deny, *root.protected), root.workspace)
        self.ask = RuleSet(root.scope.ask, root.workspace, open_args=True)
        self.effects: list[Effect] = []
        self.calls: dict[str, list[dict[str, Any]]] = {}
        self.notes: dict[str, dict[str, None]] = {}

    def add(self, call: Call, reading: Reading | None, denied_then: bool) -> None:
        contract = self.contract(call.tool)
        effects = reading.effects if reading else ()
        whole = CallEffect(call.tool, call.args, (reading and reading.paths) or {}, (reading and reading.urls) or {})
        subjects: Sequence[Subject] = (whole, *effects)
        if call.fault or (reading and reading.fault) or not call.tool:
            self.note("Left out, because they could not be read:", describe_call(call.tool, call.args))
        elif denied := next(filter(self.deny.loose, subjects), None):
            self.note("Left out, because the plan denies them:", self.describe(denied))
        elif denied_then:
            self.note("Left out, because the plan denies them:", describe_call(call.tool, call.args))
        elif not contract.gives_effects and not self.quote(call, contract):
            self.note(_TOO_WIDE, describe_call(call.tool, call.args))
        else:
            for asked in filter(self.ask.loose, subjects):
                self.note("These still need approval, because the plan asks about them:", self.describe(asked))
            self.effects += (effect for effect in effects if not effect.possible)
            if not contract.gives_effects:
                self.calls.setdefault(call.tool, []).append(call.args)

    def quote(self, call: Call, contract: Contract) -> bool:
        """Whether the draft can hold the call's values."""
        if unquotable(call.args, contract.secret):
            return False
        own = {(call.tool, name, it.to_bytes()) for name, it in literal_arguments([call.args], contract.secret).items()}
        if (size := sum(len(value) for *_, value in own - self.quoted)) > self.room:
            return False
        self.quoted, self.room = self.quoted | own, self.room - size
        return True

    def contract(self, tool: str) -> Contract:
        return (self.root.contracts or {}).get(tool, Contract())

    def describe(self, subject: Subject) -> str:
        return describe_effect(subject, self.root.workspace)

    def note(self, heading: str, text: str) -> None:
        self.notes.setdefault(heading, {})[text] = None

    def allow_lines(self) -> Iterator[str]:
        for kind in NOTATIONS:
            effects = [effect for effect in self.effects if effect.kind == kind]
            drafted = effect_rules(effects, self.root.workspace, self.root.home, self.breadth)
            rules = RuleSet(
                list(filter(_is_valid, drafted)), self.root.workspace
            )  # one that another covers gets no use
            uses: Counter[Rule] = Counter()
            for effect in effects:
                if rule := rules.strict(effect):
                    uses[rule] += 1
                else:
                    self.note(_TOO_WIDE, self.describe(effect))
            if uses:
                yield f"  {kind}:"
            for rule in filter(uses.get, rules.rules):
                yield f"    - {yaml_flow(render_rules([rule])[kind][0])}{comment(_times(uses[rule]), '  ')}"
        if self.calls:
            yield comment(
                "Only the values that were seen. Write `any` for free text, and {min, max} for an amount.", "  "
            )
            yield "  call:"
        for tool, calls in sorted(self.calls.items()):
            arguments = plain_arguments(literal_arguments(calls, self.contract(tool).secret))
            notes = {name: "a secret, which no rule can read" for name, value in arguments.items() if value == "any"}
            yield comment(_times(len(calls)), "    ")
            yield from tool_lines(escape_glob(tool), arguments, notes)


def _is_valid(rule: Rule) -> bool:
    try:
        check_rule(rule)
    except Malformed:
        return False
    return True


def _ground_rules(root: Plan) -> dict[str, Any]:
    contracts, use = dict(root.contracts or {}), []
    for name in shipped_names():
        if shipped(name).items() <= (root.contracts or {}).items():
            use.append(name)
            contracts = {tool: contract for tool, contract in contracts.items() if tool not in shipped(name)}
    stated = {
        "goal": root.scope.goal,
        "expires": _duration(root.scope.lifetime) if root.scope.lifetime else render(root.scope).get("expires"),
        "params": {name: kind for name, kind in (root.params or {}).items() if name != SUBJECT},
        "use": use,
        "tools": {tool: render_contract(contract) for tool, contract in contracts.items()},
        "sources": {
            name: {tool: list(paths) for tool, paths in tools.items()} for name, tools in (root.sources or {}).items()
        },
        "approvers": [{root.names[key]: key} if root.names and key in root.names else key for key in root.approvers],
        "quorum": root.quorum if root.quorum > 1 else None,
        "owner": root.owner_name,
        "wait": _duration(root.wait) if root.wait != DEFAULT_WAIT else None,
        "unreadable": "ask" if root.ask_unreadable else None,
    }
    return {key: value for key, value in stated.items() if value}


def _duration(millis: int) -> str:
    for unit, length in (("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000)):
        if millis % length == 0:
            return f"{millis // length}{unit}"
    return f"{millis // 1000}.{millis % 1000:03}s"


def _times(count: int) -> str:
    return "seen once" if count == 1 else f"seen {count} times"
