"""Which plan a runtime's sub-agent gets. A name that misses must never leave a sub-agent its parent's scope."""

import difflib
import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from planchain._errors import PlanchainError, Refused
from planchain._plans import PlanSource
from planchain_schemas.limits import MAX_NAME
from planchain_verifier.explain import printable

Delegates = Mapping[str, PlanSource]

DEFAULT = "*"  # the key for every sub-agent that has none of its own
INHERIT = "inherit"  # in place of a plan: the parent's scope


@dataclass(frozen=True)
class DelegatePlans:
    plans: Delegates
    checked: bool = False  # each key is known to name a sub-agent, so none was meant for one that is not listed

    def __post_init__(self) -> None:
        for name, plan in self.plans.items():
            if not isinstance(name, str) or plan is None:
                raise PlanchainError(f'`delegates` must give each name a plan or "{INHERIT}", not {name!r}: {plan!r}')

    def __or__(self, other: Self) -> "DelegatePlans":
        return DelegatePlans({**self.plans, **other.plans}, other.checked and self.plans.keys() <= other.plans.keys())

    def listed(self, name: str | None) -> str | None:
        """A sub-agent's own key. People type those, so `code_reviewer` stands for `Code-Reviewer` too."""
        if name is None or name in self.plans:
            return name
        return next((key for key in self.plans if _unstyled(key) == _unstyled(name)), None)

    def narrowing(self, name: str | None) -> str | None:
        """The key of the plan that a sub-agent gets, which may be the default. None if it gets none."""
        key = self.listed(name) or DEFAULT
        return None if self.plans.get(key, INHERIT) == INHERIT else key

    def resembles(self, name: str) -> bool:
        """Whether a key may have been meant for this agent."""
        keys = [_unstyled(key).replace("agent", "") for key in self.plans]
        return bool(difflib.get_close_matches(_unstyled(name[:MAX_NAME]).replace("agent", ""), keys, cutoff=0.83))

    def plan_for(self, name: str) -> PlanSource | None:
        """None is the parent's scope."""
        if self.plans and not (self.checked or self.listed(name) or DEFAULT in self.plans):
            raise Refused(
                "out_of_scope",
                f"`delegates` names only {printable(', '.join(self.plans), 300)}. The user must add "
                f'"{printable(name, 100)}", or "{DEFAULT}" for all others, with a plan or with "{INHERIT}".',
            )
        return self.plans[key] if (key := self.narrowing(name)) else None

    def check(self, names: Collection[str]) -> Self:
        """For a runtime that knows all its sub-agents."""
        if unknown := self.plans.keys() - {DEFAULT, *map(self.listed, names)}:
            known = ", ".join(sorted(names)) or "none"
            raise PlanchainError(
                f"`delegates` names {min(unknown)!r}, which is no sub-agent; the sub-agents are: {known}"
            )
        return replace(self, checked=True)


def agent_name(name: str) -> str:
    """A runtime's names are free text. Two of them must never become one agent."""
    plain = re.sub(r"[/\x00-\x1f\x7f-\x9f\ud800-\udfff]", "-", name)
    if plain == name and 0 < len(name) <= MAX_NAME:
        return name
    return f"{plain[: MAX_NAME - 13]}-{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:12]}"


def _unstyled(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()
