"""Tries calls against a plan, through a real ledger that is thrown away. No tool runs."""

import contextlib
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from planchain._api.run import Run
from planchain._api.scratch import scratch_run
from planchain._decision import Decision
from planchain._effects.attempts import observe
from planchain._errors import LedgerError, PlanError, Refused
from planchain._plans import PlanSource, PlanTest, RootPlan, load_child, load_root
from planchain._plans.params import run_params, typed
from planchain_schemas.records import Refinement
from planchain_schemas.scope import Rule
from planchain_verifier.explain import describe_call, describe_effect, describe_rule
from planchain_verifier.kinds import Subject
from planchain_verifier.rules import (
    Attempt,
    Lineage,
    State,
    fault_objection,
    plan_objections,
    steps_used,
    strictest,
    task_objections,
    verdict_name,
    with_origins,
)

from .changes import Change
from .compare import compare_scopes


class EffectVerdict(NamedTuple):
    effect: str
    verdict: str
    reason: str
    line: int | None
    steps: tuple[str, ...]  # those that it counts for


class TestResult(NamedTuple):
    test: PlanTest
    failure: str | None

    @property
    def title(self) -> str:
        return self.test.name or f"{self.test.verdict} {describe_call(self.test.tool, self.test.args)}"


def explain(
    plan: Path,
    tool: str,
    args: Mapping[str, Any],
    workspace: Path,
    heard: str | None,
    task: PlanSource | None,
    params: Mapping[str, str],
) -> tuple[Decision, list[EffectVerdict]]:
    """The answer to a run's first call, and what the plan's patterns and the task say of each of its effects."""
    with scratch_run(root := _loaded(plan), workspace, typed(root.params, params)) as run:
        if heard is not None:
            run.hear(heard)
        if task is not None:
            run.task(task)
        attempt = observe(run._lineage(), tool, args, can_confine=True)
        effects = run._backend.inspect(run.id, lambda state: list(_effects(state, state.lineage(run.id), attempt)))
        return _decided(run.check(tool, args, can_confine=True)), effects


def run_tests(plan: Path, workspace: Path, params: Mapping[str, str]) -> Iterator[TestResult]:
    """Each test has a run of its own, so none depends on another. Its own parameters replace those given here."""
    root = _loaded(plan)
    if not root.tests:
        raise PlanError("the plan has no `tests`", file=str(plan), hint="add one such as {deny: TOOL, args: {…}}")
    with contextlib.ExitStack() as runs:
        fresh: Run | None = None
        for test in root.tests:
            values = typed(root.params, params) | (test.params or {})
            try:
                run_params(root.params, values, None, None)
            except PlanError as error:
                hint = "give it under the test's `params`, or with --param"
                raise PlanError(error.problem, file=str(plan), line=test.line, hint=hint) from None
            if test.given or test.params:
                with scratch_run(plan, workspace, values) as run:
                    yield TestResult(test, _prepare(run, test) or _failure(run, test))
            else:
                fresh = fresh or runs.enter_context(scratch_run(plan, workspace, values))
                yield TestResult(test, _failure(fresh, test))


def try_child(
    parent: Path, child: Path, workspace: Path, params: Mapping[str, str], *, delegation: bool
) -> tuple[Refused | None, list[Change]]:
    """Why a ledger would refuse the child, if it would, and how it differs from its parent."""
    with scratch_run(root := _loaded(parent), workspace, typed(root.params, params)) as run:
        lineage, refusal = run._lineage(), None
        scope, _ = load_child(child, lineage, run._backend.now(), delegation=delegation)
        try:
            if delegation:
                run.delegate("child", child)
            else:
                run._send(Refinement, lineage, None, scope=scope)  # `refine` would want the delegates under `keep`
        except Refused as error:
            refusal = error
        return refusal, compare_scopes(lineage.head.scope, scope, lineage.root.workspace)


def _loaded(plan: Path) -> RootPlan:
    return load_root(plan, int(time.time() * 1000))


def _prepare(run: Run, test: PlanTest) -> str | None:
    for verb, what, args, result in test.given:
        if verb == "hear":
            run.hear(what)
        elif verb == "task":
            run.task(what)
        elif decision := _decided(run.authorize(what, args, can_confine=True)):
            run.finish(decision, result=result)
        else:
            return f"a call under `given` was not allowed. {decision.message}"
    return None


def _failure(run: Run, test: PlanTest) -> str | None:
    decision = _decided(run.check(test.tool, test.args, can_confine=True))
    # A plan that only observes is tested for what it would enforce.
    code = decision.observed or decision.code
    verdict = verdict_name(code)
    if verdict == test.verdict and test.code in (None, code):
        return None
    expected = test.verdict + (f" ({test.code})" if test.code else "")
    return f"expected {expected}, got {verdict} ({code}). {decision.message}"


def _decided(decision: Decision) -> Decision:
    """A broken ledger denies too, and that must not pass for the plan's answer."""
    if decision.code == "unavailable":
        raise LedgerError(decision.message)
    return decision


def _effects(state: State, lineage: Lineage, attempt: Attempt) -> Iterator[EffectVerdict]:
    attempt = with_origins(state, lineage, attempt)
    if attempt.reading and lineage.tool(attempt.tool).has_effects:
        for effect, judged in zip(attempt.reading.effects, attempt.effects(lineage), strict=True):
            alone = attempt.reading.model_copy(update={"effects": (effect,), "fault": None})
            yield _verdict(
                state, lineage, judged if effect.kind == "shell" else effect, attempt._replace(reading=alone)
            )
    elif not attempt.any_fault:
        yield _verdict(state, lineage, attempt.by_name, attempt)
    if attempt.any_fault and (finding := fault_objection(lineage, attempt)):
        yield EffectVerdict(attempt.any_fault.code, verdict_name(finding.code), finding.note, None, ())


def _verdict(state: State, lineage: Lineage, effect: Subject, attempt: Attempt) -> EffectVerdict:
    workspace = lineage.root.workspace
    objections = [*plan_objections(lineage, attempt), *task_objections(state, lineage, attempt)]
    finding = strictest(objections) if objections else None
    verdict = verdict_name(finding.code if finding else "ok")
    rule = finding.rule if finding else lineage.head.allow.strict(effect)
    if finding and finding.protected:
        reason = "every plan protects the ledger, the plan file and the hooks"
    elif finding is None and effect.kind != "call" and effect.possible:
        reason = "the program may do this, and nothing restricts it"
    elif finding and finding.code == "no_task":
        reason = "it needs a task: give one with --task"
    elif finding and finding.task:
        reason = "the task does not name it"
    elif rule is None:
        reason = "no pattern allows it" + (", and `otherwise` asks" if verdict == "ask" else "")
    else:
        reason = _named(verdict, rule)
    text = describe_effect(effect, workspace)
    if getattr(effect, "beneath", None):
        text += " and all beneath it"
    if finding and finding.subject and finding.subject != effect:
        reason = f"for {describe_effect(finding.subject, workspace)}, {reason}"
    used = steps_used(lineage, attempt)
    steps = tuple(step.name for step in lineage.steps if step.key in used)
    return EffectVerdict(text, verdict, reason, rule.line if rule else None, steps)


def _named(section: str, rule: Rule) -> str:
    return f"{section}.{rule.kind}: {describe_rule(rule)}"
