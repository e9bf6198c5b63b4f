"""Messages that let a model recover: what did not run, which rule of which plan stopped it, and what to do next."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from planchain_schemas.effects import Effect, PathEffect
from planchain_schemas.scope import USER, CallRule, Rule

from .._text import flow, printable
from ..kinds._call import describe_call
from ..kinds._kind import Subject
from ..kinds._rule_set import KINDS, describe_effect, describe_rule
from ..patterns._constraints import CallEffect, Test
from ..patterns._globs import glob_matcher
from ..rules._attempt import Attempt
from ..rules._lineage import CompiledTask, Lineage
from ..rules._verdicts import Finding

_SHOWN = 20
_NEAREST = 5
_WORD = re.compile(r"[^\W_]+")
_ASK_OWNER = "If the goal needs more, ask the owner for it."
_NEXT = {
    "revoked": "Stop, and report what is left undone.",
    "expired": "Stop, and report what is left undone.",
    "superseded": "Try again under the present plan.",
    "too_large": "Split it into smaller calls.",
    "closed": "It will not open again in this run.",
    "over_limit": _ASK_OWNER,
    "no_task": "Declare one with `plan_task` or `planchain task`: a goal, and only what the user's request needs.",
    "off_task": "Keep to the task. If this is needed too, say so: the user can ask for it in their next message.",
    "rejected": "Do not repeat it; find another way, or report that it is needed.",
}


def explain_call(lineage: Lineage, attempt: Attempt, finding: Finding, question: bytes | None = None) -> str:
    """`question` is the id that a person must approve, if the call waits."""
    subject, code = finding.subject, finding.code
    what = f"`{describe_call(attempt.tool, attempt.args)}`"
    parts = max((effect.part for effect in attempt.reading.effects), default=0) if attempt.reading else 0
    if subject is not None and not isinstance(subject, CallEffect):
        what = f"`{describe_effect(subject, lineage.root.workspace)}`"
        what += f" (part {subject.part} of {parts})" if subject.part and parts > 1 else ""
    sentences = [f"Not run: {what}.", cause(finding), _placement(lineage, attempt, finding), "Nothing was executed."]
    if lineage.params is None:
        sentences.append("The run's parameters have been erased, so it allows nothing that depends on them.")
    if code == "needs_approval":
        command = f" (`planchain approve {question.hex()[:12]}`)" if question else ""
        sentences.append(f"Once a person has approved it{command}, make exactly the same call again.")
    elif code in ("denied", "out_of_scope") and subject is not None:
        if finding.protected and not lineage.tool(attempt.tool).has_effects and subject.kind == "write":
            sentences.append("The tool has no contract under `tools`, so it is taken to write the paths it is given.")
        elif attempt.reading and _only_beneath(subject, attempt.reading.effects):
            sentences.append("It lies in a folder that the call takes whole: leave it out, or name narrower folders.")
        sentences.append(_alternatives(lineage, finding, subject))
        sentences.append(_ASK_OWNER if code == "out_of_scope" else "")
    elif code == "out_of_order" and finding.step:
        needed = {before.key for before in finding.step.after}
        rules = [rule for step in lineage.steps if step.key in needed for rule in step.step.rules]
        sentences.append(f"First do this, in a call of its own that succeeds: {_listed(rules)}.")
    else:
        sentences.append(_NEXT.get(code, ""))
    return " ".join(filter(None, sentences))


def _placement(lineage: Lineage, attempt: Attempt, finding: Finding) -> str:
    """Under a plan with a sandbox, whoever approves a line must know whether it would run there."""
    if not lineage.confines or finding.code not in ("needs_approval", "out_of_scope"):
        return ""
    commands = [effect for effect in attempt.effects(lineage) if effect.kind == "shell"]
    if attempt.confined or not commands:
        return "It would run in the sandbox, without credentials." if attempt.confined else ""
    steered = next((f", and {printable(command.steered, 300)}" for command in commands if command.steered), "")
    return f"It would run outside the sandbox{steered}."


def explain_refusal(lineage: Lineage, kind: str, finding: Finding) -> str:
    sentences = [f"The {kind} was refused."]
    if finding.code == "widens" and finding.example and not finding.note:
        example = finding.example
        sentences.append(f"It would allow {printable(flow(example, 200), 600)}, which {place(finding)} does not.")
        effect = next(name for name in KINDS if name in example)
        rules = [rule for rule in (finding.plan or lineage.head).scope.allow if rule.kind == effect]
        if effect == "call":
            rules = [*rules_for_tool(rules, example["call"])] or rules
        nearest = _nearest(rules, str(example[effect]))
        sentences.append(f"That plan lets you {KINDS[effect].verb}: {nearest}." if rules else "")
    else:
        sentences.append(cause(finding))
    if finding.code == "widens":
        sentences.append("Nothing has changed. Stay within that plan, or request more from the owner.")
    return " ".join(filter(None, sentences))


def cause(finding: Finding) -> str:
    """One sentence on which rule of which plan decided."""
    note = printable(finding.note.rstrip("."), 600)
    if finding.code == "rejected" and (finding.plan or finding.task):
        return f"A person rejected this call.{their_reason(finding.note)}"
    if finding.task:
        return _left_task(finding, finding.task) + _also(finding)
    if finding.code == "no_task":
        return f"No task has been declared since the user last spoke, and {place(finding)} needs one for this."
    if finding.code == "needs_approval":
        unlisted = ", which asks about what it does not allow" if finding.asks == b"otherwise" else ""
        required = f"Approval is required by {place(finding)}{unlisted}.{_origins(finding)}{_also(finding)}"
        return f"{note}. {required}" if note else required
    if finding.code == "out_of_scope":
        return f"Outside the scope of {place(finding)}.{_origins(finding)}"
    if finding.code == "denied":
        if finding.plan is None:
            return "Denied by every plan: it could reach the ledger, the plan or the hooks that enforce it."
        return f"Denied by {place(finding)}.{_origins(finding)}"
    return f"{note} ({place(finding)})." if finding.plan else f"{note}."


def their_reason(reason: str | None) -> str:
    """The sentence that follows the news of a rejection."""
    return f' Their reason: "{printable(" ".join(reason.split()), 2000)}".' if reason else ""


def place(finding: Finding) -> str:
    """The plan by its goal and its file, then the rule itself: whoever reads this may not have the file."""
    if finding.plan is None:
        return "the plan"
    scope = finding.plan.scope
    named = f'"{printable(scope.goal, 100)}"'
    line = finding.rule.line if finding.rule else finding.step.step.line if finding.step else None
    if scope.source and (line is not None or not finding.rule):
        named += f", {printable(scope.source)}" + ("" if line is None else f":{line}")
    return f"{named}, rule `{finding.rule.kind}: {describe_rule(finding.rule)}`" if finding.rule else named


def _left_task(finding: Finding, task: CompiledTask) -> str:
    said = f'The user said: "{printable(" ".join(finding.note.split()), 300)}". ' if finding.note else ""
    joins = " Approving adds this file to the task." if finding.file else ""
    return f"{said}The agent declared {describe_task(task)}. This goes beyond that.{joins}"


def describe_task(task: CompiledTask) -> str:
    rules = task.allow.rules if task.allow else ()
    kinds = (
        f"{kind}: {_listed([rule for rule in rules if rule.kind == kind])}"
        for kind in dict.fromkeys(rule.kind for rule in rules)
    )
    return f'"{printable(task.goal, 200)}" ({"; ".join(kinds) or "nothing more"})'


def _origins(finding: Finding) -> str:
    """Where each argument would have had to come from, of those that came from somewhere else."""
    call, plan, restricted = finding.subject, finding.plan, finding.rule is not None
    if not isinstance(call, CallEffect) or plan is None:
        return ""
    sentences: list[str] = []
    for rules in (plan.ask, plan.deny) if restricted else (plan.allow,):
        for compiled in rules.calls.for_tool(call.tool):
            for name, test in (
                compiled.args.data.named.items() if not restricted or compiled.rule is finding.rule else ()
            ):
                if restricted or not test.strict(call.args.get(name), call):
                    sentences += _needed_origins(test, f"`{printable(name, 100)}`", wanted=not restricted)
    return "".join(dict.fromkeys(sentences))


def _needed_origins(test: Test, what: str, *, wanted: bool) -> Iterator[str]:
    if test.kind == "origins" and wanted:
        names = ("the user's own words" if it == USER else f"the source `{printable(it)}`" for it in sorted(test.data))
        yield f" {what} would have had to come from {' or '.join(names)}."
    elif test.kind in ("host", "links"):
        part = "The host of" if test.kind == "host" else "Each link in"
        yield from _needed_origins(test.data, f"{part} {what}", wanted=wanted)
    for inner in test.parts:
        yield from _needed_origins(inner, what, wanted=wanted != (test.kind == "not"))


def _also(finding: Finding) -> str:
    """One yes lifts every reason to ask, so the question must name them all."""

    def named(reason: Finding) -> str:
        if reason.subject is None:
            return printable(reason.note.rstrip("."), 300)
        if reason.task:
            joins = ", and would join it" if reason.file else ""
            return f"`{describe_effect(reason.subject, reason.task.workspace)}`, which is outside the task{joins}"
        return f"`{describe_effect(reason.subject, reason.plan.workspace if reason.plan else '/')}`"

    # A step or a part that cannot be read comes first, so that no number of files pushes it out of sight.
    reasons = sorted(finding.also, key=lambda reason: reason.subject is not None)
    others = [text for text in dict.fromkeys(map(named, reasons)) if text != named(finding)]
    return f" An approval would also cover: {_first_few(others, '; ')}." if others else ""


def _only_beneath(subject: Subject, effects: Sequence[Effect]) -> bool:
    if not isinstance(subject, PathEffect):
        return False
    paths = [effect for effect in effects if isinstance(effect, PathEffect)]
    return any(effect.beneath for effect in paths) and all(effect.path != subject.path for effect in paths)


def _alternatives(lineage: Lineage, finding: Finding, subject: Subject) -> str:
    kind, wanted = subject.kind, _as_pattern(subject, lineage.root.workspace)
    # An ancestor's later refinement may be narrower than the agent's own plan.
    later = lineage.plans[lineage.plans.index(lineage.head) :]
    outside = finding.code == "out_of_scope"
    plan = finding.plan if outside and finding.plan and finding.plan in later else lineage.head
    rules = [rule for rule in plan.scope.allow if rule.kind == kind]
    asked = [rule for rule in (*plan.ask.rules, *plan.otherwise.rules) if rule.kind == kind and outside]
    if isinstance(subject, CallEffect):
        asked = [*rules_for_tool(asked, subject.tool)]
    approved = f" With a person's approval, you may {KINDS[kind].verb}: {_nearest(asked, wanted)}." if asked else ""
    if isinstance(subject, CallEffect) and (same_tool := rules_for_tool(rules, subject.tool)):
        if outside:
            return f"You may call it like this, with no other arguments: {_nearest(same_tool, wanted)}.{approved}"
    elif isinstance(subject, CallEffect):
        rules = [rule.model_copy(update={"args": None}) for rule in rules]
    if not rules:
        return approved.lstrip() or f"This plan lets you {KINDS[kind].verb} nothing."
    but = f", but not {describe_rule(finding.rule)}" if finding.rule and lineage.head.allow.strict(subject) else ""
    return f"You may {KINDS[kind].verb}: {_nearest(rules, wanted)}{but}.{approved}"


def rules_for_tool(rules: Sequence[Rule], tool: str) -> list[CallRule]:
    return [rule for rule in rules if isinstance(rule, CallRule) and glob_matcher(rule.tool)(tool)]


def _listed(rules: Sequence[Rule]) -> str:
    return _first_few(list(dict.fromkeys(map(describe_rule, rules))), ", ")


def nearest_allowed(finding: Finding) -> str:
    """Of a plan that an effect is outside: the few patterns that come closest to it."""
    subject, plan = finding.subject, finding.plan
    if subject is None or plan is None:
        return ""
    rules = [rule for rule in plan.scope.allow if rule.kind == subject.kind]
    if isinstance(subject, CallEffect):
        rules = [*rules_for_tool(rules, subject.tool)] or [rule.model_copy(update={"args": None}) for rule in rules]
    return f"It allows {subject.kind}: {_nearest(rules, _as_pattern(subject, plan.workspace)) or 'nothing'}."


def _as_pattern(subject: Subject, workspace: str) -> str:
    return describe_effect(subject, workspace).removeprefix(f"{subject.kind} ")


def _nearest(rules: Sequence[Rule], wanted: str) -> str:
    """By the words that they share with what was wanted, and then by how far they start alike."""
    texts = list(dict.fromkeys(map(describe_rule, rules)))
    if len(texts) > _NEAREST:
        words = set(_WORD.findall(wanted))
        texts.sort(key=lambda text: (-len(words.intersection(_WORD.findall(text))), -_same_start(text, wanted)))
    return _first_few(texts, ", ", _NEAREST)


def _same_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _first_few(texts: list[str], separator: str, shown: int = _SHOWN) -> str:
    return separator.join(texts[:shown]) + (f" and {len(texts) - shown} more" if len(texts) > shown else "")
