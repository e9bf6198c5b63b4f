"""The files that a confined line changed, judged afterwards as the writes that they were."""

from collections.abc import Sequence
from typing import NamedTuple

from planchain_schemas.details import Facts, Worktree
from planchain_schemas.effects import PathEffect, Reading
from planchain_schemas.stamps import Charge

from ._attempt import Attempt
from ._decide import effect_objections, strictest
from ._lineage import SHELL_TOOL, Lineage
from ._samples import alike_paths
from ._state import State
from ._steps import Elsewhere, charge_steps
from ._tasks import task_objections, tasks_left
from ._verdicts import Finding


class Changed(NamedTuple):
    charges: tuple[Charge, ...]
    strays: dict[str, Finding]  # by path: why it would not have been allowed


def judge_changes(
    state: State, lineage: Lineage, paths: Sequence[str], worktrees: Sequence[Worktree], clock: int
) -> Changed:
    every = _writing(paths, worktrees) if lineage.steps else _writing((), ())
    charges, of_steps, _ = charge_steps(state, lineage, every, Elsewhere((), ()), clock, might_be_any=False)
    # An audit of one run cannot see a shared count, so only later calls meet it.
    of_steps = [finding for finding in of_steps if finding.step and not finding.step.step.shared]
    strays: dict[str, Finding] = {}
    for group in alike_paths(lineage, "write", paths, worktrees):
        first = _writing(group[:1], worktrees)
        (write,) = first.effects(lineage)
        findings = [*effect_objections(lineage, write, needs_grant=True)]
        findings += (finding for finding in of_steps if finding.step and finding.step.rules.loose(write))
        if findings:
            strays |= dict.fromkeys(group, strictest(findings))
        elif _leaves_task(state, lineage, group[0], worktrees) or (len(group) > 1 and any(tasks_left(lineage, first))):
            # An approval adds single files to a task, so these need not be alike.
            strays |= {path: it for path in group if (it := _leaves_task(state, lineage, path, worktrees))}
    return Changed(charges, strays)


def _leaves_task(state: State, lineage: Lineage, path: str, worktrees: Sequence[Worktree]) -> Finding | None:
    return next(task_objections(state, lineage, _writing([path], worktrees)), None)


def _writing(paths: Sequence[str], worktrees: Sequence[Worktree]) -> Attempt:
    effects = tuple(PathEffect(kind="write", path=path, vouched=False) for path in paths)
    facts = Facts(worktrees=tuple(worktrees))
    return Attempt(SHELL_TOOL, {}, facts=facts, reading=Reading(salt=bytes(16), effects=effects))
