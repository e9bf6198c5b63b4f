"""Turns a call that was stopped into a rule in the plan file, which its owner sees before it is written."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from planchain._api.ledger import Ledger
from planchain._api.scratch import scratch_run
from planchain._approvals.similar import covering_rules, stopped_call
from planchain._errors import PlanchainError, Refused
from planchain._plans import RootPlan, render
from planchain._plans.editing import MARK, changed_lines, save_edit, with_rules
from planchain._plans.render import render_rules, yaml_flow
from planchain_schemas.effects import PathEffect
from planchain_schemas.scope import PathRule, Rule
from planchain_verifier.explain import cause
from planchain_verifier.patterns import escape_glob
from planchain_verifier.rules import Attempt, Finding, Lineage, fault_objection, plan_objections

from .notes import plan_of
from .plan_file import PlanFile, text_digest
from .runs import accept_command


class RuleOffer(NamedTuple):
    path: str
    ledger: str
    old: str
    new: str
    rules: tuple[str, ...]  # each as `allow.shell: git fetch`

    @property
    def lines(self) -> list[str]:
        """The difference, to show first."""
        return changed_lines(self.old, self.new)

    @property
    def digest(self) -> str:
        return text_digest(self.new)

    def save(self) -> None:
        """Write the file and accept it. Open conversations follow from their next call."""
        save_edit(self.path, self.old, self.new)
        file = PlanFile(self.path, self.ledger)
        if file.accepted is None or file.text != self.new.removeprefix(MARK).replace("\r\n", "\n"):
            raise PlanchainError(f"{self.path} has the rule; run {accept_command(self.path, self.ledger)}")
        file.accept(file.accepted.runtime)


def offer_rule(
    ledger: Ledger,
    action_id: str,
    *,
    similar: bool = False,
    widen: Mapping[str, Any] | None = None,
    path: str | None = None,
) -> RuleOffer:
    """Raises `PlanchainError` with the reason where no rule would let the call go ahead."""
    row, attempt = stopped_call(ledger._backend, action_id)
    run_id, location = row.agent.partition("/")[0], str(ledger._folder)
    if not (path := path or plan_of(location, run_id)):
        raise PlanchainError(f"{run_id} is no coding agent's conversation on this machine, so it has no plan file")
    lineage, file = ledger._backend.lineage(run_id), PlanFile(path, location)
    runtime = file.accepted.runtime if file.accepted else None
    if file.required_text() != file.follow(runtime, lineage.root.workspace).text:
        raise PlanchainError(f"{path} has changes that are not in force; run {accept_command(path, location)} first")
    now, old = time.time(), Path(path).read_bytes().decode()
    before = file.load(file.required_text(), runtime, now)
    lineage = _alone(before, lineage)
    if not (findings := _objections(lineage, attempt)):
        raise PlanchainError(f"{path} has no rule against this call; a task, a step or another plan stopped it")
    files = (it.subject for it in findings if it.asks and it.rule and isinstance(it.subject, PathEffect))
    added: dict[str, Sequence[Rule]] = {
        "allow": list(covering_rules(lineage, attempt, similar, widen or {})),
        "ask": list(dict.fromkeys(_exception(effect, lineage) for effect in files)),
    }
    text = old.removeprefix(MARK)
    for section, rules in added.items():
        text = with_rules(text, section, rules)
    after = file.load(text, runtime, now)
    if left := _objections(_alone(after, lineage), attempt):
        raise Refused(left[0].code, f"No added rule lifts this. {cause(left[0])} Edit the plan, or approve one call.")
    if not _only_adds(before, after, added):
        raise PlanchainError(f"in {path} that list has an anchor, so a rule would land in several; add it by hand")
    names = (
        f"{section}.{kind}: {yaml_flow(written)}"
        for section, rules in added.items()
        for kind, written in render_rules(rules).items()
    )
    return RuleOffer(path, location, old, MARK * old.startswith(MARK) + text, tuple(names))


def close_question(ledger: Ledger, action_id: str) -> None:
    """Once the rule is saved, nobody should go on being asked about the call that led to it."""
    with contextlib.suppress(PlanchainError):  # it was refused outright, has lapsed, or needs another approver
        ledger.approve(action_id)


def _alone(plan: RootPlan, lineage: Lineage) -> Lineage:
    with scratch_run(plan, lineage.root.workspace) as run:
        return run._lineage()


def _objections(lineage: Lineage, attempt: Attempt) -> list[Finding]:
    return [*plan_objections(lineage, attempt), *filter(None, [fault_objection(lineage, attempt)])]


def _exception(effect: PathEffect, lineage: Lineage) -> PathRule:
    name = escape_glob(effect.path.removeprefix(f"{lineage.root.workspace}/"))
    return PathRule(kind=effect.kind, glob=name, exception=True)


def _only_adds(before: RootPlan, after: RootPlan, added: Mapping[str, Sequence[Rule]]) -> bool:
    wanted = {section: (*getattr(before.scope, section), *rules) for section, rules in added.items()}
    return render(before.scope.model_copy(update=wanted)) == render(after.scope)
