"""A plan file, as it would have been signed in the place of a logged root plan."""

from dataclasses import fields
from pathlib import Path

from planchain._plans import RootPlan, load_root
from planchain._plans.load import read_root
from planchain_schemas.records import RULES_VERSION, Plan
from planchain_schemas.scope import CallRule
from planchain_verifier.explain import printable
from planchain_verifier.rules import shares_state

_PLANS_KEPT = 64
_FROM_THE_FILE = Plan.model_fields.keys() & {field.name for field in fields(RootPlan)} - {"protected"}


class Candidate:
    def __init__(self, path: Path, now: int) -> None:
        self._path, self._now = path, now
        self.stated, _ = read_root(path, now)
        self._lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        self._loaded: dict[frozenset[tuple[str, bytes]], RootPlan] = {}

    def in_place_of(self, old: Plan, started: int) -> Plan:
        """It keeps the run's workspace and protections, and is judged for what it would enforce."""
        root = self._under_contracts_of(old)
        lifetime = root.scope.lifetime
        scope = root.scope.model_copy(update={"expires": started + lifetime}) if lifetime else root.scope
        stated = {name: getattr(root, name) for name in _FROM_THE_FILE}
        params = (old.params or {}) | root.params  # its child plans may refer to any that it had
        return old.model_copy(
            update=stated | {"scope": scope, "params": params, "observe": False, "rules": RULES_VERSION}
        )

    def resembles(self, old: Plan) -> bool:
        scope = self.stated.scope
        return old.scope.goal == scope.goal or old.scope.source == scope.source

    @property
    def shares_state(self) -> bool:
        """Whether what other runs did can bear on its verdicts."""
        return shares_state(Plan.model_construct(scope=self.stated.scope, contracts=self.stated.contracts))

    def quote(self, line: int) -> str:
        return f"{self.stated.scope.source}:{line} `{printable(self._lines[line - 1].strip(), 160)}`"

    def _under_contracts_of(self, old: Plan) -> RootPlan:
        """A runtime adds contracts that no file states. They stay, unless the candidate allows the tool by name."""
        stated = {*self.stated.contracts, *(it.tool for it in self.stated.scope.allow if isinstance(it, CallRule))}
        kept = {tool: contract for tool, contract in (old.contracts or {}).items() if tool not in stated}
        if (key := frozenset((tool, contract.to_bytes()) for tool, contract in kept.items())) not in self._loaded:
            if len(self._loaded) >= _PLANS_KEPT:
                self._loaded.clear()
            self._loaded[key] = load_root(self._path, self._now, own=kept)
        return self._loaded[key]
