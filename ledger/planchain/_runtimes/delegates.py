"""Which plan a runtime's sub-agent gets. A name that misses must never leave a sub-agent its parent's scope."""

import copy
import difflib
import hashlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from planchain._errors import PlanchainError, Refused
from planchain._plans import PlanSource, PlanText
from planchain._plans.document import read_document, read_text
from planchain._plans.node import Node
from planchain_schemas.limits import MAX_NAME
from planchain_verifier.explain import printable
from planchain_verifier.rules import State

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

    def fixed(self, files: dict[str, PlanText]) -> Self:
        """As the plans are now, since an agent may be able to write their files. `files` has those read earlier."""
        plans: dict[str, PlanSource] = {}
        for name, plan in self.plans.items():
            if isinstance(plan, str | os.PathLike) and plan != INHERIT and not isinstance(plan, PlanText):
                path = os.path.abspath(plan)
                plan = files[path] = files.get(path) or PlanText(read_text(Path(plan)), os.fspath(plan))
            plans[name] = copy.deepcopy(plan) if isinstance(plan, dict) else plan
        fixed = replace(self, plans=plans)
        _ = fixed._documents  # one that is no YAML raises now
        return fixed

    @cached_property
    def _documents(self) -> list[Node]:
        return [read_document(plan) for plan in self.plans.values() if plan != INHERIT]

    @property
    def need_task(self) -> bool:
        return any("task" in document.keywords() for document in self._documents)

    @property
    def need_words(self) -> bool:
        """Whether a plan may read or quote what the user said."""
        return self.need_task or any(map(_names_origins, self._documents))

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


def present_name(state: State, parent: str, name: str) -> str:
    """A delegate that was made during a task stays under it. For later work it has a successor: `clerk+1`, and so on.

    One that has ended has none, and neither have those that followed it.
    """
    above = state.agent(parent)
    turn = state.turn().number if above is None or above.turn is None else above.turn
    present, count = name, 0
    while (agent := state.agent(f"{parent}/{agent_name(present)}")) and not agent.ended:
        if agent.turn in (None, turn):
            break
        present = f"{name}+{(count := count + 1)}"
    return present


def first_name(name: str) -> str:
    return re.sub(r"\+[0-9]+$", "", name)


def names_so_far(name: str) -> list[str]:
    first = first_name(name)
    return [first, *(f"{first}+{count}" for count in range(1, int(name.removeprefix(first) or 0) + 1))]


def _names_origins(node: Node) -> bool:
    return "from" in node.keywords() or any(map(_names_origins, node.children()))


def _unstyled(name: str) -> str:
    return re.sub(r"[-_ ]", "", name).casefold()
