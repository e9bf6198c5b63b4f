"""Whether a limit still has room for a waiting call once the calls that are already approved have run.

The verifier judges those calls in turn on a copy of the state. Nothing is logged.
"""

from typing import Any, cast

from planchain._views.history.entries import LogEntry
from planchain._writer.backend import Backend
from planchain._writer.stores import Query
from planchain_verifier.explain import cause
from planchain_verifier.rules import State, Storage, apply, home_of, judge


class _Overlay:
    """A run's storage, under cells that only the forecast has changed."""

    def __init__(self, state: State, changed: dict[tuple[str, str], bytes]) -> None:
        self._run, self._storage, self._changed = state.run, state.storage, changed

    def cell(self, key: str) -> bytes | None:
        place = (home_of(self._run, key), key)
        return self._changed[place] if place in self._changed else self._storage.cell(key)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._storage, name)


def denial_after_approved(backend: Backend, call: LogEntry) -> str | None:
    """Why the call would be denied then, if it would. Where a limit is shared, other runs count too."""
    lineage = backend.lineage(call.record.agent)
    if not (lineage.steps or lineage.budgeted):
        return None
    changed: dict[tuple[str, str], bytes] = {}

    def retry(entry: LogEntry) -> str | None:
        def look(real: State) -> str | None:
            state = State(real.run, real.trust, cast("Storage", _Overlay(real, changed)))
            if entry.call is None or state.key is None or state.last is None:  # erased, so it cannot be judged
                return None
            again = entry.record.model_copy(update={"parent": state.lineage(entry.record.agent).agent.head})
            signed = entry.signed._replace(record=again)
            stamp, finding = judge(state, signed, entry.details, clock=backend.now(), index=state.last.index + 1)
            if stamp.verdict == "allow":
                cells = apply(state, signed, stamp).items()
                changed.update({(home_of(state.run, key), key): cell.to_bytes() for key, cell in cells})
            return cause(finding) if finding and stamp.verdict == "deny" else None

        return backend.inspect(entry.record.agent, look)

    run = None if any(step.step.shared for step in lineage.steps) else call.record.run
    for approved in backend.rows(Query(run=run, verdict="ask", approved_at=backend.now())):
        if approved.id != call.signed.id:
            retry(LogEntry(approved.stored))
    return retry(call) if changed else None
