"""One difference between two plans."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from planchain_schemas.scope import Rule, Scope


class Change(NamedTuple):
    """`dropped`: a pattern of the parent's that is no longer wholly in scope. `narrows`: a new one within the parent's.

    `restricts`: a new denial, question or step, or a lower number. `widens` and `unprovable` may allow more.
    """

    action: Literal["dropped", "narrows", "restricts", "widens", "unprovable"]
    key: str  # its place in a plan file, such as `allow.write` or `budget.usd`
    text: str  # safe to print
    example: dict[str, Any] | None = None  # of what is lost or gained
    line: int | None = None  # in the child's file

    @property
    def loosens(self) -> bool:
        return self.action in ("widens", "unprovable")


def otherwise_rules(scope: Scope) -> tuple[Rule, ...]:
    return () if scope.otherwise == "ask" else scope.otherwise


def not_in(rules: Sequence[Rule], others: Sequence[Rule]) -> list[Rule]:
    known = {rule.identity() for rule in others}
    return [rule for rule in rules if rule.identity() not in known]
