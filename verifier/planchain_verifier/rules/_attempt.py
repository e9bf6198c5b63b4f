"""A call that an agent attempts, and the effects by which plans judge it."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat
from typing import Any, NamedTuple

from planchain_schemas.details import Facts, Worktree
from planchain_schemas.effects import Fault, PathEffect, Reading

from ..kinds._kind import Subject
from ..log import Invalid
from ..patterns._constraints import CallEffect, Origins
from ._confinement import placed
from ._lineage import Lineage
from ._places import beneath, twinned


class Attempt(NamedTuple):
    tool: str
    args: dict[str, Any]
    fault: Fault | None = None  # the runtime's: the arguments could not be written down
    facts: Facts | None = None
    reading: Reading | None = None
    origins: Origins | None = None  # the run's, once it is being decided

    @property
    def any_fault(self) -> Fault | None:
        """The runtime's fault, or else that of the ledger's reading."""
        return self.fault or (self.reading.fault if self.reading else None)

    @property
    def confined(self) -> bool:
        return self.facts is not None and self.facts.confined

    @property
    def by_name(self) -> CallEffect:
        if (reading := self.reading) is None:
            return CallEffect(self.tool, self.args, {}, {}, None, None, self.origins)
        paths = reading.paths
        if paths and self._worktrees:
            paths = {text: twinned(path, self._worktrees) for text, path in paths.items()}
        return CallEffect(
            self.tool, self.args, paths or {}, reading.urls or {}, reading.hosts, reading.links, self.origins
        )

    def effects(self, lineage: Lineage) -> tuple[Subject, ...]:
        """What plans must grant: the effects that the tool's contract gives, or else the call itself."""
        if not lineage.tool(self.tool).has_effects:
            return (self.by_name,)
        if self.reading is None and not self.fault:
            raise Invalid("missing_detail", "the tool has a contract, but the action has no effects")
        effects = self.reading.effects if self.reading else ()
        if lineage.confines or self.confined:
            effects = tuple(placed(lineage, effect, confined=self.confined) for effect in effects)
        if not (worktrees := self._worktrees):
            return effects
        return tuple(twinned(effect, worktrees) if isinstance(effect, PathEffect) else effect for effect in effects)

    def reached_by(self, effect: Subject) -> Iterable[Subject]:
        """A recursive effect counts for its path and for what exists beneath it."""
        if (effect.kind != "read" and effect.kind != "write") or effect.beneath is None:
            return (effect,)
        return self._with_contents(effect, effect.beneath)

    def _with_contents(self, effect: PathEffect, listing: str) -> Iterator[Subject]:
        yield effect
        names = self.facts.beneath.get(listing) if self.facts and self.facts.beneath else None
        if names is None:
            raise Invalid("missing_detail", "an effect counts for a folder's contents, which the facts do not list")
        for name in names:
            yield beneath(effect, name, self._worktrees)

    def count_reached(self, effect: Subject, fits: Callable[[Subject], object]) -> int:
        """How many of those fit. In a sample, one name stands for several."""
        if effect.kind != "read" and effect.kind != "write":
            return 1 if fits(effect) else 0
        counts = self.facts.counts if self.facts and self.facts.counts else {}
        sample = counts.get(effect.beneath or "", ())
        sizes = chain([1], sample, repeat(1))
        return sum(size for reached, size in zip(self.reached_by(effect), sizes, strict=False) if fits(reached))

    @property
    def _worktrees(self) -> tuple[Worktree, ...]:
        return self.facts.worktrees if self.facts else ()
