"""Answering reads, each through the caller's `View`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from planchain._effects import Disk
from planchain._effects.attempts import derive
from planchain._errors import LedgerError, PlanchainError
from planchain._http.wire import Entry, Page, Previewed, Snapshot, Trial
from planchain._writer.drafts import check_name
from planchain._writer.stores import Query, Row
from planchain_schemas.details import Detail
from planchain_schemas.stamps import Stamp
from planchain_verifier.rules import (
    MARKS_KEY,
    TURN_KEY,
    Attempt,
    State,
    agent_key,
    own_digest,
    questions_key,
    spent_key,
    stopped_key,
)

from .access import Refusal, View, find_agent, shown_tallies

PAGE_ROWS, PAGE_BYTES = 512, 8 * 2**20


def snapshot(view: View, agent: str, cell: str | None, *, records: bool, names: bool) -> Snapshot:
    _require_agent(view, agent)
    if cell is not None and not view.sees_cell(agent, cell):
        raise Refusal(403, "forbidden", "an agent sees only the counters that bind it")
    whole = view.sees_run(agent.partition("/")[0])

    def look(state: State) -> Snapshot:
        lineage = state.lineage(agent)
        keys = [agent_key(agent), questions_key(agent), *(step.key for step in lineage.steps)]
        keys += (spent_key(plan.id) for plan in lineage.budgeted)
        keys += shown_tallies(state, agent)
        keys += [stopped_key(lineage.root.issued.id)] if lineage.root.issued else []
        if lineage.version.has_tasks:
            keys += (TURN_KEY, MARKS_KEY, *state.task_keys(lineage.agent).values())
        links = dict.fromkeys(link for judge in lineage.agent.judges for link in (judge.plan, *judge.grants))
        assert state.last is not None
        # The latest entry may be a sibling's. Only its place and time matter here.
        last = Stamp(index=state.last.index, seq=state.last.seq, time=state.last.time, verdict="allow", code="ok")
        cells = {key: state.storage.cell(key) for key in ([cell] if cell is not None else keys)}
        return Snapshot(
            last=last.to_bytes(),
            cells=cells,
            records=[state.record(link).envelope for link in links] if records else [],
            trust=state.trust.text(names=names) if records else None,
            params=Detail(salt=bytes(16), params=dict(lineage.params)).to_bytes() if lineage.params else None,
            own_params=(list(_own_params(state, links)) or None) if lineage.params else None,
            key=state.key if whole else None,
        )

    return view.keeper.inspect(agent, look)


def _own_params(state: State, links: Iterable[bytes]) -> Iterator[bytes]:
    for link in links:
        if (digest := own_digest(state.record(link).record)) and (own := state.storage.own_params(link, digest)):
            yield own.to_bytes()


def preview(view: View, trial: Trial) -> Previewed:
    _require_agent(view, trial.agent)
    detail = Detail.from_bytes(trial.detail)
    if (call := detail.call) is None:
        raise PlanchainError("the detail has no call")
    reading = derive(view.keeper.lineage(trial.agent), call, Disk(detail.facts))
    attempt = Attempt(call.tool, call.args, call.fault, detail.facts, reading)
    decision = view.keeper.preview(trial.agent, attempt, trial.lineage)
    return Previewed(verdict=decision.verdict, code=decision.code, message=decision.message, observed=decision.observed)


def find(view: View, record_id: str) -> Row:
    try:
        row = view.shown(view.keeper.find(record_id))
    except LedgerError:
        raise
    except PlanchainError:
        row = None
    if row is None:
        raise Refusal(
            404, "not_found", f"no record has the id {record_id}" + ", or several have" * (len(record_id) < 64)
        )
    return row


def page(view: View, query: Query) -> Page:
    """One request looks at a bounded number of entries, however few of them the caller may see."""
    own_run = view.caller.name.partition("/")[0] if view.caller.role == "agent" else None
    if query.agent is not None:
        _require_agent(view, query.agent)
    if query.run not in (None, own_run):
        _require_agent(view, query.run or "")
    if own_run is not None:
        query = query._replace(run=own_run)
    tool, entries, size = query.tool, [], 0
    if not view.sees_agent(query.agent or query.run or ""):
        query = query._replace(tool=None)  # or where a page ends would tell which tools others called
    for count, row in enumerate(view.keeper.rows(query), 1):
        if (shown := view.shown(row)) and tool in (None, row.tool):
            entries.append(entry(shown))
        size += len(row.envelope) + len(row.detail or b"") + len(row.reading or b"")
        if count == PAGE_ROWS or size > PAGE_BYTES:
            return Page(entries=entries, last=row.number)
    return Page(entries=entries)


def entry(row: Row) -> Entry:
    return Entry.model_validate(row._asdict())


def receipt(view: View, record_id: str) -> bytes:
    return view.keeper.receipt(find(view, record_id).id.hex())


def export(view: View, run: str | None, since: Sequence[int], after: int) -> Iterator[bytes]:
    if run is not None:
        _require_agent(view, check_name(run, "a run"))
    chunks = view.keeper.export(run, since, after)
    first = next(chunks)  # this fixes the export's size, so that no run can start between the check and the export
    if run is None:
        require_whole_log(view, "export one run, or use an auditor's token")
    return _gathered(itertools.chain([first], chunks))


def require_whole_log(view: View, advice: str = "use an auditor's token") -> None:
    plans = view.keeper.rows(Query(kinds=("plan",)))
    if view.caller.role != "auditor" and not all(view.sees_run(row.run) for row in plans):
        raise Refusal(403, "forbidden", f"the log holds runs of other owners: {advice}")


def _gathered(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Each piece of a streamed response costs a change of thread."""
    gathered = bytearray()
    for chunk in chunks:
        gathered += chunk
        if len(gathered) >= 2**18:
            yield bytes(gathered)
            gathered.clear()
    yield bytes(gathered)


def _require_agent(view: View, agent: str) -> None:
    if not view.sees_agent(agent) or find_agent(view.keeper, agent) is None:
        raise Refusal(404, "not_found", f"there is no run {agent!r} in this ledger")
