"""Which files a confined line may use without asking. A sandbox translates this, and holds no rule of its own."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Literal, NamedTuple

from planchain_schemas.details import Worktree
from planchain_schemas.effects import PathEffect

from ..kinds._files import Files
from ..kinds._rule_set import RuleSet
from ..patterns._paths import Route
from ._decide import effect_objections
from ._lineage import CompiledStep, Lineage
from ._places import twinned
from ._samples import alike_paths
from ._state import State
from ._steps import next_use_objection
from ._verdicts import Finding

Use = Literal["read", "write"]


class Pattern(NamedTuple):
    route: Route
    role: Literal["allow", "restrict", "step", "protect"]


class Access:
    """As of one moment of the run. Tasks play no part: the files that changed are held against them afterwards."""

    def __init__(self, state: State, lineage: Lineage, worktrees: Sequence[Worktree], clock: int) -> None:
        self.lineage, self.worktrees = lineage, tuple(worktrees)
        self._lifted: set[object] = set()
        self._shut: dict[Use, list[tuple[CompiledStep, Finding]]] = {"read": [], "write": []}
        for step in lineage.steps:
            if step.rules.kinds.keys() & self._shut:
                objection = next_use_objection(state, lineage, step, clock)
                self._shut["write"] += [(step, objection)] if objection else []
                if objection := objection or _if_read_unseen(state, lineage, step):
                    self._shut["read"].append((step, objection))
        shut = tuple((use, step.key) for use, steps in self._shut.items() for step, _ in steps)
        self.key = (lineage.agent.judges, shut, self.worktrees)  # those with equal keys give equal answers

    def objection(self, use: Use, path: str, *, needs_grant: bool = True) -> Finding | None:
        findings = (it for it in self._findings(use, path, needs_grant) if _reason(it) not in self._lifted)
        return min(findings, key=lambda finding: (not finding.protected, finding.code != "denied"), default=None)

    def named(self, effect: PathEffect) -> "Access | None":
        """What holds at and beneath a path that an allowed line names, if that is more than this gives.

        Whatever would have stopped the path has been approved or counted by now, and nothing else has.
        """
        findings = self._findings(effect.kind, effect.path, not effect.possible)
        if not (lifted := {_reason(finding) for finding in findings if finding.code != "denied"}):
            return None
        wider = copy(self)
        wider._lifted = lifted
        return wider

    def _findings(self, use: Use, path: str, needs_grant: bool) -> Iterator[Finding]:
        effect = twinned(PathEffect(kind=use, path=path), self.worktrees)
        yield from effect_objections(self.lineage, effect, needs_grant=needs_grant)
        yield from (finding for step, finding in self._shut[use] if step.rules.loose(effect))

    def is_restricted(self, path: str) -> bool:
        """Whether some rule other than a grant has a say in writing it."""
        effect = twinned(PathEffect(kind="write", path=path), self.worktrees)
        in_step = any(step.rules.loose(effect) for step in self.lineage.steps)
        return in_step or self.objection("write", path, needs_grant=False) is not None

    def alike(self, use: Use, paths: Sequence[str]) -> list[list[str]]:
        """Groups of paths of which each gets the same answer."""
        return list(alike_paths(self.lineage, use, paths, self.worktrees))

    def patterns(self) -> Iterator[Pattern]:
        """Every path pattern that has a say. Answers differ only where one of these leads."""
        lineage = self.lineage
        yield from (Pattern(route, "protect") for route in _routes(lineage.protected))
        for plan in lineage.plans:
            yield from (Pattern(route, "allow") for route in _routes(plan.allow))
            yield from (Pattern(route, "restrict") for rules in (plan.ask, plan.deny) for route in _routes(rules))
        yield from (Pattern(route, "step") for step in lineage.steps for route in _routes(step.rules))


def _reason(finding: Finding) -> object:
    return finding.code, id(finding.plan), id(finding.rule), finding.step and finding.step.key


def _routes(rules: RuleSet) -> Iterator[Route]:
    lists = (kind for kind in rules.kinds.values() if isinstance(kind, Files))
    return (route for kind in lists for glob in kind.globs for route in glob.routes)


def _if_read_unseen(state: State, lineage: Lineage, step: CompiledStep) -> Finding | None:
    """Nothing sees a read in the sandbox, so none may happen there that would have to be counted."""
    closes = (other for other in lineage.steps if any(closer.key == step.key for closer in other.until))
    if not state.step_use(step.key).calls and (closed := next(closes, None)):
        note = f"Reading it would close step `{closed.name}`, so a command must name it to read it"
    elif step.step.max_calls is not None:
        note = f"Step `{step.name}` counts each read of it, so a command must name it to read it"
    else:
        return None
    return Finding("closed", note, step.plan, step=step)
