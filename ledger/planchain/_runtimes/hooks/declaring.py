"""`planchain task`, as a model runs it. The hook records it and the line never runs, so it needs no PATH or prompt."""

import re
import shlex

from planchain._api.run import Run
from planchain._decision import Decision
from planchain._errors import LedgerError, PlanchainError
from planchain._plans.task_options import OPTIONS, read_task_options
from planchain_verifier.explain import describe_task, printable
from planchain_verifier.rules import Lineage

from .runtime import HookInput

STAND_IN = {"command": "echo Task declared."}
_MENTION = re.compile(r"\bplanchain\s+task\b")
_ALONE = (
    "To declare a task, run `planchain task` as the whole line: with no path, `cd`, `&&`, pipe or redirect, "
    "and with any `$`, `~` or backtick in single quotes."
)


class NotDeclared(PlanchainError):
    """Its text is for the model."""


def words_of(run: Run, event: HookInput) -> list[str] | None:
    """What follows `planchain task`, if the call is that and nothing more. Any other is judged like every call."""
    if not _MENTION.search(line := _line(event)):
        return None
    from planchain._effects.shell.plain import plain_words  # most calls need no shell reader

    words = plain_words(line, run._lineage().version.number)
    return words[2:] if words and words[:2] == ["planchain", "task"] else None


def declare(run: Run, words: list[str], context: dict[str, str | None], for_user: list[str]) -> str:
    """Gives what to tell the model."""
    if not run._lineage().version.has_tasks:
        raise NotDeclared("This conversation began before Planchain had tasks, and needs none. Go on with the work.")
    try:
        beyond = run.task(read_task_options(words), context=context)
    except LedgerError:
        raise
    except PlanchainError as error:
        raise NotDeclared(f"No task was declared: {printable(str(error), 1000)}") from None
    *earlier, task = run._lineage().tasks
    for_user.append(f"{'A sub-agent declared' if '/' in run.id else 'Task:'} {describe_task(task)}.")
    sentences = ["The task is declared. Go on with the work."]
    if earlier:
        sentences.append(f"It cannot widen {describe_task(earlier[-1])}, which holds until the user speaks again.")
    if beyond:
        sentences.append(f"The plan does not give all of {printable(', '.join(beyond), 1000)}.")
    return " ".join(sentences)


def instruction(lineage: Lineage) -> str:
    """How to declare, for an agent that has to."""
    rules = [plan.scope.task for plan in lineage.needing_task if plan.scope.task]
    if not rules or lineage.tasks:
        return ""
    covered = {pattern.kind for rule in rules if rule.covers != "any" for pattern in rule.covers}
    kinds = list(OPTIONS) if any(rule.covers == "any" for rule in rules) else [it for it in OPTIONS if it in covered]
    options = " ".join(f"--{kind} '{OPTIONS[kind]}'…" for kind in kinds)
    return (
        f"Before your first {' or '.join(kinds)} for this request, declare your task by running, alone in your shell "
        f"tool: planchain task 'GOAL' {options} . It needs no installation. Name all that the request needs and no "
        "more, since only the user can add to it later. "
        f"Paths start at {shlex.quote(lineage.root.workspace)}. 'src/**' is a folder with its contents."
    )


def advice(run: Run, event: HookInput, decision: Decision) -> str:
    """What to add to a refusal."""
    if decision.code == "no_task":
        return f" {instruction(run._lineage())} Then make this call again."
    return f" {_ALONE}" if decision.code == "denied" and _MENTION.search(_line(event)) else ""


def _line(event: HookInput) -> str:
    is_shell = event.text("tool_name") in ("Bash", "run_shell_command") and isinstance(event.args, dict)
    return line if is_shell and isinstance(line := event.args.get("command"), str) else ""
