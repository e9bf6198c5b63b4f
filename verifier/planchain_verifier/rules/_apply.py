"""`apply`: the cells that an entry changes. It reads no detail, so the fold survives erasure."""

from typing import cast

from planchain_schemas.records import (
    Approval,
    Clearing,
    Close,
    Delegation,
    Erasure,
    Hearing,
    Outcome,
    Reanchor,
    Record,
    Refinement,
    Request,
    Revocation,
    Task,
    Usage,
)
from planchain_schemas.stamps import Stamp
from planchain_schemas.values import Number, add, subtract

from ..log import Invalid, Signed
from . import _cells as cells
from ._cells import USED, Agent, Declarations, Delegate, DetailRef, PlanRef, Question, Questions, StepUse, Strays
from ._counting import counted
from ._issued import issued, withdrawn
from ._lineage import Lineage
from ._memory import clear, remember
from ._state import Changes, State


def apply(state: State, signed: Signed[Record], stamp: Stamp) -> Changes:
    """Pass the result to `State.advance`, once a store has it."""
    record = signed.record
    if record.kind == "plan":
        begun = _begin(record.agent, record.holder, signed.id, (), None)
        return begun | issued(signed, record, stamp) if record.starters else begun
    lineage = state.lineage(record.agent)
    if record.kind == "action":
        return _act(state, lineage, signed.id, stamp)
    if stamp.verdict == "deny":
        return {}
    agent = lineage.agent
    match record:
        case Refinement():
            return _refine(state, agent, signed.id, record)
        case Delegation():
            name = f"{agent.id}/{record.name}"
            turn = state.turn().number if lineage.tasks and agent.turn is None else agent.turn
            return _begin(name, record.holder, signed.id, agent.judges, turn) | {
                cells.delegate_key(agent.id, agent.delegates): Delegate(id=name),
                **_amended(agent, delegates=agent.delegates + 1),
            }
        case Request():
            question = Question(id=signed.id, time=stamp.time, head=agent.head, wait=lineage.root.wait)
            return _set_question(state, agent, stamp, signed.id, question)
        case Reanchor():
            judges = tuple(PlanRef(plan=judge.plan, grants=(*judge.grants, signed.id)) for judge in agent.judges)
            return _amended(agent, judges=judges) | _set_question(state, agent, stamp, record.answers, None)
        case Approval():
            return _answer(state, lineage, signed, record, stamp)
        case Outcome():
            changes = _finish(state, lineage, record) | {cells.taken_key(digest): USED for digest in stamp.taken}
            return changes | _changed(state, lineage, signed.id, stamp, changes) if record.changed else changes
        case Hearing():
            number = state.turn().number + 1
            return _turn(state, number=number) | {cells.hearing_key(number): DetailRef(id=signed.id, seq=stamp.seq)}
        case Task():
            earlier = state.cell(key := state.task_keys(agent)[agent.id], Declarations) or Declarations()
            declared = Declarations(items=(*earlier.items, DetailRef(id=signed.id, seq=stamp.seq)))
            return _turn(state, declared=signed.id) | {key: declared}
        case Erasure() if lineage.version.has_tasks:
            return _turn(state, erased=max(record.before, state.turn().erased))
        case Clearing():
            return clear(state, lineage, record.item)
        case Usage():
            return _spend(state, lineage, tokens=record.tokens, usd=record.usd)
        case Close() | Revocation():
            ended = "closed" if isinstance(record, Close) else "revoked"
            live = (member for member in state.branch(agent) if not member.ended)
            changes = {key: cell for member in live for key, cell in _amended(member, ended=ended).items()}
            if lineage.root.starters:
                changes |= withdrawn(state, agent.first, stops_runs=ended == "revoked")
            return changes
    return {}


def _begin(name: str, holder: str, link: bytes, above: tuple[PlanRef, ...], turn: int | None) -> Changes:
    agent = Agent(id=name, key=holder, first=link, head=link, judges=(*above, PlanRef(plan=link)), turn=turn)
    return {cells.agent_key(name): agent, cells.holder_key(holder): USED}


def _amended(agent: Agent, **fields: object) -> Changes:
    return {cells.agent_key(agent.id): agent.model_copy(update=fields)}


def _turn(state: State, **fields: object) -> Changes:
    return {cells.TURN_KEY: state.turn().model_copy(update=fields)}


def _refine(state: State, agent: Agent, link: bytes, record: Refinement) -> Changes:
    kept = tuple(f"{agent.id}/{name}/" for name in record.keep)
    changes: Changes = {}
    for member in state.branch(agent):
        if not member.ended and not f"{member.id}/".startswith(kept):
            head = link if member is agent else member.head
            changes |= _amended(member, head=head, judges=(*member.judges, PlanRef(plan=link)))
    return changes


def _act(state: State, lineage: Lineage, action: bytes, stamp: Stamp) -> Changes:
    changes: Changes = {}
    if lineage.budgeted and stamp.verdict != "ask":
        changes = _spend(state, lineage, **{"calls" if stamp.verdict == "allow" else "denials": 1})
    for charge in stamp.charges:
        use = state.step_use(key := cells.step_key(charge.plan, charge.step))
        totals = dict(use.totals or {})
        for name, amount in (charge.totals or {}).items():
            totals[name] = add(totals.get(name, 0), amount)
        calls = use.calls + charge.calls
        named = (*use.open, action)[: cells.NAMED_OPEN_CALLS] if lineage.version.names_open_calls else ()
        changes[key] = StepUse(calls=calls, running=use.running + 1, totals=totals or None, done=use.done, open=named)
    if stamp.charges:
        changes |= counted(state, lineage, stamp.charges, stamp.time)
    if stamp.verdict == "allow":
        changes |= {cells.sent_key(digest): USED for digest in stamp.sent}
        changes |= remember(state, lineage, stamp) if lineage.remembers else {}
    if stamp.settles:
        changes |= _turn(state, has_strays=False)
    if stamp.verdict == "ask" and stamp.question is None:
        question = Question(
            id=action, time=stamp.time, binding=stamp.binding, files=stamp.files, wait=lineage.root.wait
        )
        changes |= _set_question(state, lineage.agent, stamp, action, question)
    elif stamp.verdict != "ask" and stamp.question is not None:
        answered = state.question(lineage.agent.id, stamp.question, stamp.time)
        if answered and stamp.verdict == "allow":
            changes |= {cells.file_key(digest): USED for digest in answered.files}
        if not (answered and answered.lasts):
            changes |= _set_question(state, lineage.agent, stamp, stamp.question, None)
    return changes


def _finish(state: State, lineage: Lineage, outcome: Outcome) -> Changes:
    changes: Changes = {cells.finished_key(outcome.parent): USED}
    action = state.past(outcome.parent)
    for charge in action.charges if action else ():
        use = state.step_use(key := cells.step_key(charge.plan, charge.step))
        done = max(charge.done, use.done or 0) if outcome.ok and charge.done is not None else use.done
        still_open = tuple(other for other in use.open if other != outcome.parent)
        changes[key] = use.model_copy(update={"running": use.running - 1, "done": done, "open": still_open})
        if outcome.undone:
            totals = {name: subtract(it, (charge.totals or {}).get(name, 0)) for name, it in (use.totals or {}).items()}
            changes[key] = changes[key].model_copy(update={"calls": use.calls - charge.calls, "totals": totals or None})
    if action and outcome.undone:
        changes |= counted(state, lineage, action.charges, action.time, undone=True)
    return changes


def _changed(state: State, lineage: Lineage, outcome: bytes, stamp: Stamp, finished: Changes) -> Changes:
    """The files that a confined line changed are uses that have already ended."""
    changes = counted(state, lineage, stamp.charges, stamp.time)
    for charge in stamp.charges:
        use = cast("StepUse", finished.get(key := cells.step_key(charge.plan, charge.step)) or state.step_use(key))
        changes[key] = use.model_copy(update={"calls": use.calls + charge.calls})
    if stamp.strays:
        changes[cells.STRAYS_KEY] = Strays(outcome=DetailRef(id=outcome, seq=stamp.seq), places=stamp.strays)
        changes |= _turn(state, has_strays=True)
    return changes | remember(state, lineage, stamp) if lineage.remembers else changes


def _spend(state: State, lineage: Lineage, **amounts: Number) -> Changes:
    changes: Changes = {}
    for plan in lineage.budgeted:
        spent = state.spent(plan.id)
        more = {name: add(getattr(spent, name), amount) for name, amount in amounts.items()}
        changes[cells.spent_key(plan.id)] = spent.model_copy(update=more)
    return changes


def _answer(state: State, lineage: Lineage, signed: Signed[Record], approval: Approval, stamp: Stamp) -> Changes:
    if (question := state.question(approval.agent, approval.parent, stamp.time)) is None:
        raise Invalid("missing_parent", "the approval answers no question that waits")
    if approval.withdraws:
        return _set_question(state, lineage.agent, stamp, question.id, question.withdrawn(signed.signer))
    question = question.answered(signed.signer, stamp.time, lineage.root.quorum, approved=approval.approved)
    if lineage.version.rejections_hold and not (approval.approved or approval.once):
        question = question.model_copy(update={"lasts": True})
    if lineage.version.has_people and approval.detail and not approval.approved:
        question = question.model_copy(update={"reason": DetailRef(id=signed.id, seq=stamp.seq)})
    return _set_question(state, lineage.agent, stamp, question.id, question)


def _set_question(state: State, agent: Agent, stamp: Stamp, question_id: bytes, question: Question | None) -> Changes:
    """Add, replace or drop one question, and let the lapsed ones go."""
    others = [item for item in state.questions(agent.id, stamp.time) if item.id != question_id]
    return {cells.questions_key(agent.id): Questions(items=(*others, question) if question else tuple(others))}
