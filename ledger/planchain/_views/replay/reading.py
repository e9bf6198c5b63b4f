"""A logged call as a candidate plan would read it, if the log holds enough to tell."""

from planchain._effects import Disk
from planchain._effects.attempts import derive
from planchain._views.history.entries import LogEntry
from planchain_schemas.details import Call
from planchain_schemas.records import Plan
from planchain_schemas.scope import USER
from planchain_verifier.explain import printable
from planchain_verifier.rules import Details, Lineage

ERASED = "their details, or the words, tasks or parameters that they turn on, have been erased"


class Unjudged(Exception):
    """Says why, of any number of calls."""


def read_again(entry: LogEntry, old: Plan, lineage: Lineage) -> Details:
    if (detail := entry.details.detail) is None or (call := detail.call) is None or lineage.params is None:
        raise Unjudged(ERASED)
    _check_values(call, old, lineage)
    if detail.facts and detail.facts.counts:
        raise Unjudged("the log has only a sample of a large folder's names, taken for the old plan's rules")
    view, logged = lineage.tool(call.tool), entry.details.reading
    runs_lines = view.contract and any(argument.role == "shell" for argument in view.contract.arguments)
    if runs_lines and old.scope.confines != lineage.root.scope.confines:
        raise Unjudged("only one of the two plans confines commands, and the log does not say where they would run")
    is_same = (old.contracts or {}).get(call.tool) == (lineage.root.contracts or {}).get(
        call.tool
    ) and old.rules == lineage.root.rules
    if is_same and not view.texts_to_read(call.args):
        return Details(detail, logged if view.has_effects else None)
    reading = derive(lineage, call, disk := Disk(detail.facts))
    if disk.lacked_answer and not (logged and reading and logged.fault and logged.fault == reading.fault):
        raise Unjudged(f"the candidate reads paths of `{printable(call.tool)}` that nobody looked up at the time")
    return Details(detail, reading)


def _check_values(call: Call, old: Plan, lineage: Lineage) -> None:
    view = lineage.tool(call.tool)
    for name in view.arguments_read.difference(view.secret):
        if isinstance(call.args.get(name), bytes):
            raise Unjudged(f"the log has only a digest of `{printable(name)}`, which the candidate reads")
    if not view.asks_origins:
        return
    tests = (rule.args for rules in lineage.rule_sets for rule in rules.calls.for_tool(call.tool))
    for origin in sorted(
        {name for test in tests for part in test.walk() if part.kind == "origins" for name in part.data}
    ):
        if origin == USER and old.rules == 1:
            raise Unjudged("their runs began before the user's words were logged")
        if (old.sources or {}).get(origin) != (lineage.root.sources or {}).get(origin):
            raise Unjudged(f"the source `{printable(origin)}` is new or has changed, and results are not logged")
