"""The runs, each run's story, and stopping an agent."""

from fastapi import APIRouter, Request, Response

from planchain._errors import PlanchainError, Refused
from planchain._views.history.story import Story
from planchain._writer.stores import Query
from planchain_schemas.records import Delegation, Plan

from .session import Session
from .site import Site, fields, typed


def add_routes(routes: APIRouter, site: Site, session: Session) -> None:
    @routes.get("/")
    def runs() -> Response:
        inbox = session.questions.inbox()
        with session.runs() as stories:
            return site.page("runs", inbox=inbox, stories=stories, now=session.source.now())

    @routes.get("/run")
    def run(id: str, done: str = "", again: bool = False) -> Response:
        name = id.strip().partition("/")[0]
        shown = {"inbox": session.questions.glance(name, read_run=True), "done": session.notice(done, again=again)}
        with session.story(name) as story:
            stoppable = {agent: goal for agent, goal in _working(story, name).items() if session.rights.may_stop(agent)}
            return site.page("run", story=story, stoppable=stoppable, now=session.source.now(), **shown)

    @routes.get("/stop")
    def confirm_stop(id: str) -> Response:
        first = session.backend.lineage(id).agent.first
        if not session.rights.may_stop(id):
            raise Refused("wrong_signer", "Only the run's owner can stop it, and this console has another key.")
        with session.story(id.partition("/")[0]) as story:
            if not (stopping := _working(story, id)):
                raise Refused("revoked", f"{id} has already ended.")
            return site.page("stop", agent=id, first=first.hex(), story=story, stopping=stopping)

    @routes.post("/stop")
    def stop(request: Request) -> Response:
        record = session.source.find(*fields(request, "id")).record
        if not isinstance(record, Plan | Delegation):
            raise PlanchainError("the form names no run or sub-agent")
        agent = record.agent if isinstance(record, Plan) else f"{record.agent}/{record.name}"
        with session.signing:
            if not (ended := session.backend.lineage(agent).agent.ended):
                session.ledger.revoke(agent, why=typed(request, "why"))
        if not (stops := session.source.newest(Query(agent=agent, kinds=("revocation",), verdict="allow"), 1)):
            raise Refused("revoked", f"{agent} had already been {ended}, so there was nothing to stop.")
        return site.see("run", id=record.run, done=stops[0].id, again=bool(ended))


def _working(story: Story, top: str) -> dict[str, str]:
    """The goals of an agent and of all that it has delegated, without those that have ended."""
    if story.status(story.last_time) == "revoked":  # perhaps with the plan that it was started from
        return {}
    lineages = (story.fold.state.lineage(agent) for agent in story.agents if f"{agent}/".startswith(f"{top}/"))
    return {lineage.agent.id: lineage.head.scope.goal for lineage in lineages if not lineage.agent.ended}
