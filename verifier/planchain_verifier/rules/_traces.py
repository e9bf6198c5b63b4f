"""What a call leaves in its stamp for later verdicts, beside its charges. It outlives the call's detail."""

from collections.abc import Sequence
from itertools import islice

from planchain_schemas.limits import MAX_SOURCE_VALUES

from ._attempt import Attempt
from ._lineage import Lineage
from ._memory import stored_items
from ._origins import plain_values, sent_digests
from ._state import State
from ._verdicts import Finding, Verdict

TRACES = ("files", "sent", "feeds", "taken", "stored", "recalled", "full", "settles")


def too_many_values(lineage: Lineage, attempt: Attempt) -> Finding | None:
    if not lineage.root.sources:
        return None
    if next(islice(plain_values([*attempt.args.values()]), MAX_SOURCE_VALUES, None), None) is not None:
        return Finding("too_large", f"In a run with sources, a call may send {MAX_SOURCE_VALUES:,} values")
    return None


def with_traces(state: State, lineage: Lineage, attempt: Attempt, verdict: Verdict, recalled: Sequence[str]) -> Verdict:
    if not (lineage.root.sources or lineage.remembers):
        return verdict
    traces = {**verdict.traces, "recalled": recalled}
    if verdict.code == "ok":
        traces["stored"] = stored_items(lineage, attempt.tool, attempt.args)
        if lineage.root.sources:
            traces |= {
                "sent": sent_digests(state, lineage, attempt.args),
                "feeds": [*lineage.tool(attempt.tool).feeds],
            }
    return verdict._replace(traces=traces)
