"""A list of rules of any kinds, compiled once and asked often. Each question goes to the kind that it concerns."""

from collections.abc import Sequence
from typing import Any, cast

from planchain_schemas.scope import Rule

from .._text import printable
from .._versions import LATEST, RulesVersion
from ..narrowing._comparison import Comparison
from ..narrowing._work import Unprovable, Work
from ._call import Calls
from ._fetch import Fetch
from ._files import Read, Write
from ._kind import Example, Kind, Subject
from ._shell import Shell

_ALL: tuple[type[Kind[Any, Any]], ...] = (Read, Write, Fetch, Shell, Calls)
KINDS = {kind.name: kind for kind in _ALL}
_EMPTY = {kind.name: kind((), "/", LATEST, False) for kind in _ALL}


class RuleSet:
    """With `open_args`, as under `ask` and `otherwise`, a `call` rule leaves the arguments that it does not name free.

    Raises `Malformed` or `TooLarge` if a pattern is invalid.
    """

    def __init__(
        self, rules: Sequence[Rule], workspace: str, version: RulesVersion = LATEST, *, open_args: bool = False
    ) -> None:
        self.rules = tuple(rules)
        listed: dict[str, list[Rule]] = {}
        for rule in self.rules:
            listed.setdefault(rule.kind, []).append(rule)
        self.kinds = {name: KINDS[name](own, workspace, version, open_args) for name, own in listed.items()}
        self.calls = cast("Calls", self.of_kind("call"))

    def of_kind(self, name: str) -> Kind[Any, Any]:
        return self.kinds.get(name) or _EMPTY[name]

    def strict(self, effect: Subject) -> Rule | None:
        """The first rule that certainly fits."""
        return kind.strict(effect) if (kind := self.kinds.get(effect.kind)) else None

    def loose(self, effect: Subject) -> Rule | None:
        """The first rule that might fit."""
        return kind.loose(effect) if (kind := self.kinds.get(effect.kind)) else None


def check_rule(rule: Rule) -> None:
    """Raise `Malformed` or `TooLarge` if one of the rule's patterns is invalid. No workspace can change that."""
    RuleSet([rule], "/")


def find_widening(
    rules: Sequence[Rule] | RuleSet, within: Sequence[RuleSet], workspace: str, work: Work
) -> Example | None:
    """Return an effect that `rules` match strictly and none of `within` does, or None if there is no such effect.

    Raises `Unprovable` if that cannot be decided and no other rule gives an example.
    """
    child = rules if isinstance(rules, RuleSet) else RuleSet(rules, workspace)
    work.spend(4 * (len(child.rules) + sum(call.args.size for call in child.calls.compiled)))
    comparison = Comparison(workspace, work)
    for kind in sorted(child.kinds.values(), key=lambda kind: kind.proof_order):
        if example := next(kind.widenings([outer.of_kind(kind.name) for outer in within], comparison), None):
            return example
    if comparison.doubt:
        raise Unprovable(comparison.doubt)
    return None


def describe_rule(rule: Rule, limit: int = 300) -> str:
    """The pattern, without its kind."""
    return printable(KINDS[rule.kind].describe_rule(rule, limit), limit)


def describe_effect(effect: Subject, workspace: str, limit: int = 200) -> str:
    return printable(KINDS[effect.kind].describe_effect(effect, workspace, limit), limit)
