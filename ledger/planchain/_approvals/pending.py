"""What waits for a person, with all that they need in order to decide."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from planchain._writer.backend import Backend, T
from planchain._writer.stores import Query, Row
from planchain_schemas.records import Request
from planchain_schemas.scope import Grant
from planchain_verifier.explain import cause, describe_effect, describe_rule, moment, printable, spending
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import (
    Lineage,
    Question,
    State,
    amend,
    attempt_of,
    bind,
    decide,
    limits,
    open_details,
    unused_approval,
    waiting_question,
    with_detail,
)

from .answered import when
from .people import People


@dataclass(frozen=True, slots=True)
class Pending:
    """A call that needs approval, or a request for more scope."""

    id: str
    kind: Literal["call", "request"]
    agent: str
    lapses: datetime.datetime
    lineage: tuple[str, ...]  # the goal of each plan that judges the agent, the owner's first
    spent: tuple[str, ...]
    why: str | None  # the agent's own words, which nothing has verified
    tool: str | None = None
    args: dict[str, Any] | None = None
    directory: str | None = None
    effects: tuple[str, ...] = ()
    rule: str | None = None  # which rule of which plan asks
    denial: str | None = None  # why the call would now be denied even if approved, such as a limit since reached
    changes: tuple[str, ...] = ()  # what granting a request would do
    approvals: int = 0
    quorum: int = 1
    asked: datetime.datetime | None = None
    owner: str | None = None  # each person is a key, after their name if they have one
    approvers: tuple[str, ...] = ()  # who may approve, if not the owner
    approved_by: tuple[str, ...] = ()


def list_pending(backend: Backend, *, approved: bool = False) -> list[Pending]:
    return each_open(backend, describe_question, approved=approved)


def each_open(backend: Backend, look: Callable[[State, Row, Question, int], T], *, approved: bool = False) -> list[T]:
    """What `look` makes of each question that waits, or of each that is `approved` and unused. Oldest first."""
    now, by_agent, found = backend.now(), defaultdict[str, list[Row]](list), dict[int, T]()
    for row in backend.rows(
        Query(verdict="ask", approved_at=now) if approved else Query(verdict="ask", waiting_at=now)
    ):
        by_agent[row.agent].append(row)

    def look_at_each(rows: list[Row], state: State) -> None:
        for row in rows:
            if question := (unused_approval if approved else waiting_question)(state, row.agent, row.id, now):
                found[row.number] = look(state, row, question, now)

    for agent, rows in by_agent.items():
        backend.inspect(agent, partial(look_at_each, rows))
    return [found[number] for number in sorted(found)]


def describe_pending(backend: Backend, row: Row, *, approved: bool = False) -> Pending | None:
    """None once it no longer waits. With `approved`, None unless it has an approval that is yet to be used."""

    def look(state: State) -> Pending | None:
        question = (unused_approval if approved else waiting_question)(state, row.agent, row.id, backend.now())
        return describe_question(state, row, question, backend.now()) if question else None

    return backend.inspect(row.agent, look)


def grant_changes(lineage: Lineage, grant: Grant) -> Iterator[str]:
    """The computed difference: each new pattern, and each limit that moves, in each plan."""
    grant = bind(grant, lineage.params)
    for rule in grant.allow:
        yield f"allow {rule.kind}: {describe_rule(rule, limit=2**20)}"
    for plan in lineage.plans:
        amended, where = amend(plan.scope, grant), f'in "{printable(plan.scope.goal, 100)}"'
        raised = dict(limits(amended))
        for place, limit in limits(plan.scope):
            if raised[place] != limit:
                yield f"raise {'.'.join(place)} from {limit} to {raised[place]} {where}"
        if plan.scope.expires is not None and amended.expires is not None and amended.expires != plan.scope.expires:
            yield f"extend expires from {moment(plan.scope.expires)} to {moment(amended.expires)} {where}"


def describe_question(state: State, row: Row, question: Question, clock: int) -> Pending:
    lineage, asked = state.lineage(row.agent), unsafe_reopen(row.envelope)
    details = open_details(asked.record, row.detail, row.reading)
    record = with_detail(asked, details.detail if lineage.params else None).record
    people = People.of(state.trust, lineage)
    fields: dict[str, Any] = {}
    if isinstance(record, Request):
        fields = {"changes": tuple(grant_changes(lineage, record.grant))}
    elif details.detail:
        attempt = attempt_of(details)
        rule = row.message  # a server gives no agent the run's key, without which the call cannot be judged again
        denial = None
        if state.key is not None:
            verdict = decide(state, lineage, attempt, parent=lineage.agent.head, clock=clock)
            rule = cause(verdict.finding) if verdict.finding else None
            if verdict.name == "deny":
                rule, denial = None, rule
        effects = attempt.reading.effects if attempt.reading else ()
        fields = {
            "tool": attempt.tool,
            "args": attempt.args,
            "directory": attempt.facts.directory if attempt.facts else None,
            "effects": tuple(describe_effect(effect, lineage.root.workspace, 2**20) for effect in effects),
            "rule": rule,
            "denial": denial,
            "approvals": len(question.approvers),
            "quorum": lineage.root.quorum,
            "approvers": tuple(map(people.label, lineage.root.approvers)),
            "approved_by": tuple(map(people.label, question.approvers)),
        }
    return Pending(
        id=row.id.hex(),
        kind="request" if isinstance(record, Request) else "call",
        agent=row.agent,
        asked=when(row.time),
        lapses=when(question.lapses),
        owner=people.label(lineage.owner),
        lineage=tuple(plan.scope.goal for plan in lineage.plans),
        spent=tuple(spending(state, lineage, clock)),
        why=details.detail.why if details.detail else None,
        **fields,
    )
