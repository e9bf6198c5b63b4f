"""Tasks: what an agent declared that it would do for the user's last words. A task only takes away."""

from collections.abc import Iterator
from typing import cast

from planchain_schemas.effects import PathEffect
from planchain_schemas.scope import CallRule, Rule

from ..kinds._files import Files
from ..kinds._kind import Subject
from ..kinds._rule_set import RuleSet, find_widening
from ..log import Absent
from ..narrowing._work import Unprovable, Work
from ..patterns._globs import literal_of
from ._attempt import Attempt
from ._cells import file_key
from ._digests import keyed
from ._lineage import CompiledTask, Lineage
from ._origins import last_words
from ._reach import can_ever_run
from ._state import State
from ._verdicts import Finding

MAX_DECLARATIONS = 32  # by one agent before the user speaks again


def task_objections(state: State, lineage: Lineage, attempt: Attempt) -> Iterator[Finding]:
    if not lineage.tasks:
        if lineage.needing_task and not state.trusts_history:
            yield from _undeclared(lineage, attempt)
        return
    for task, effect, reached, denies in tasks_left(lineage, attempt):
        finding = Finding("off_task", last_words(state, lineage), subject=reached, task=task)
        if denies:
            yield finding
        elif not ((file := _file_digest(state, task, effect)) and state.is_used(file_key(file))):
            yield finding._replace(code="needs_approval", asks=b"task/" + task.id, file=file)


def tasks_left(lineage: Lineage, attempt: Attempt) -> Iterator[tuple[CompiledTask, Subject, Subject, bool]]:
    """Each task that does not admit something that an effect reaches, and whether a plan denies that or asks."""
    call = attempt.by_name
    # A call with no effects is judged by its name, unless they could not be read.
    for effect in attempt.effects(lineage) or (() if attempt.any_fault else (call,)):
        for reached in attempt.reached_by(effect):
            rules = [plan.scope.task for plan in lineage.needing_task if plan.covers(reached) or plan.covers(call)]
            if not rules and lineage.root.scope.task:  # with no `task` key in the root, everything is covered
                continue
            for task in lineage.tasks:
                if task.allow is None:
                    raise Absent("the task's detail is missing")
                if not (task.allow.strict(reached) or task.allow.strict(call) or _is_on_the_way(task.allow, reached)):
                    yield task, effect, reached, any(rule and rule.deny for rule in rules)


def _is_on_the_way(allow: RuleSet, effect: Subject) -> bool:
    """Declaring a file declares making the folders that it lies in."""
    if not isinstance(effect, PathEffect) or not effect.makes_folder:
        return False
    return any(glob.leads_through(effect.path) for glob in cast("Files", allow.of_kind("write")).globs)


def covered_writes(lineage: Lineage, attempt: Attempt) -> Iterator[tuple[int, PathEffect, bool]]:
    """Each write that needs a task: its place among the effects, and whether it lies inside what was declared."""
    outside = {effect for _, effect, _, _ in tasks_left(lineage, attempt) if isinstance(effect, PathEffect)}
    for number, effect in enumerate(attempt.effects(lineage)):
        if isinstance(effect, PathEffect) and effect.kind == "write":
            covered = not lineage.root.scope.task or any(plan.covers(effect) for plan in lineage.needing_task)
            if covered or effect in outside:
                yield number, effect, bool(lineage.tasks) and effect not in outside


def beyond_lineage(lineage: Lineage, rules: tuple[Rule, ...]) -> Iterator[Rule]:
    """A task's rules that name something which some plan neither allows nor asks about."""
    workspace, work = lineage.root.workspace, Work()
    for rule in rules:
        if isinstance(rule, CallRule):  # its arguments are free, so only the tool can be beyond a plan
            if (tool := literal_of(rule.tool)) is not None and not can_ever_run(lineage, tool):
                yield rule
            continue
        named = RuleSet([rule], workspace, lineage.version)
        bounds = ((plan.allow, plan.ask, plan.otherwise) for plan in lineage.plans if plan.scope.otherwise != "ask")
        try:
            if any(find_widening(named, within, workspace, work) for within in bounds):
                yield rule
        except Unprovable:
            return


def _undeclared(lineage: Lineage, attempt: Attempt) -> Iterator[Finding]:
    subjects = [reached for effect in attempt.effects(lineage) for reached in attempt.reached_by(effect)]
    for plan in lineage.needing_task:
        if (covered := next(filter(plan.covers, (*subjects, attempt.by_name)), None)) is not None:
            yield Finding("no_task", plan=plan, subject=covered)


def _file_digest(state: State, task: CompiledTask, effect: Subject) -> bytes | None:
    """The name under which one file can join a task. A folder with its contents cannot."""
    if not isinstance(effect, PathEffect) or effect.beneath is not None:
        return None
    return keyed(state.key, "file", task.id, effect.kind, effect.path)
