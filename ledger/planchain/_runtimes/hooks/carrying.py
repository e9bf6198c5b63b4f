"""Carrying the user's words and the tasks into a successor run, so that a new plan is no way out of a task."""

from collections.abc import Iterable

from planchain._api.run import Run
from planchain._runtimes.delegates import agent_name
from planchain._runtimes.gate import Gate
from planchain._writer.drafts import labels
from planchain._writer.stores import Query
from planchain_schemas.details import Detail
from planchain_schemas.records import Delegation, Task
from planchain_schemas.scope import TaskScope
from planchain_verifier.log import unsafe_reopen

from . import subagents
from .notes import Notes

_ERASED = TaskScope(goal="(erased)")


def carry(earlier: Iterable[Run], successor: Gate, notes: Notes) -> None:
    """In their first order, which puts each sub-agent that is still at work under the task that it began under."""
    working = (lineage for agent, lineage in notes.agents.items() if agent not in notes.finished)
    above = (lineage[:depth] for lineage in ([], *working) for depth in range(len(lineage) + 1))
    places = {"".join(f"/{agent_name(name)}" for name, _ in lineage): lineage for lineage in above}
    for run in earlier:
        for row in list(run._backend.rows(Query(run=run.id, kinds=("hearing", "task", "delegation")))):
            record = unsafe_reopen(row.envelope).record
            place = row.agent.removeprefix(run.id) + (f"/{record.name}" if isinstance(record, Delegation) else "")
            if place not in places or row.verdict == "deny" or "carried_from" in (record.context or {}):
                continue
            gate = subagents.gate_of(successor, places, place)
            detail, context = row.detail and Detail.from_bytes(row.detail), {"carried_from": row.id.hex()}
            if row.kind == "hearing":
                gate.run.hear(detail.heard if detail else None, context=context)
            elif row.kind == "task" and gate.refusal is None:
                task = detail.task if detail else _ERASED
                gate.run._send(Task, gate.run._lineage(), {"task": task}, context=labels(context))
