"""More than one call: a grant for the rest of the run, which the owner may edit, or a rule in the plan file."""

from collections.abc import Callable
from typing import NamedTuple

from fastapi import APIRouter, Request, Response

from planchain._approvals.answered import answers_to
from planchain._approvals.similar import Offer, offer_grant
from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._plans import PlanText, load_grant, render
from planchain._plans.render import yaml_lines
from planchain._views.history.entries import LogEntry
from planchain._views.history.explanation import explain
from planchain_schemas.errors import Malformed

from .session import LastingRule, Session
from .shown import arguments_of, check_shown, fingerprint
from .site import Site, fields, typed


class Ways(NamedTuple):
    """For each: None if the viewer cannot allow the call so, and otherwise whether it takes similar calls too."""

    grant: bool | None = None
    always: bool | None = None


class Draft(NamedTuple):
    text: str
    time: int  # from which a duration in the text counts
    offer: Offer | None
    problem: str | None = None

    @property
    def fingerprint(self) -> str:
        offer = self.offer
        return (
            fingerprint(offer.agent, offer.parent, offer.action, offer.grant.to_bytes(), offer.changes) if offer else ""
        )


def ways_to_allow(session: Session, entry: LogEntry) -> Ways:
    if entry.call is None or entry.stamp.verdict == "allow":
        return Ways()
    if not session.rights.may_grant(entry.record.agent, entry.signed.id):
        return Ways()
    return Ways(
        _narrowest(lambda wide: offer_grant(session.backend, entry.id, similar=wide)),
        _narrowest(lambda wide: _lasting_rule(session, entry, wide)),
    )


def add_routes(routes: APIRouter, site: Site, session: Session) -> None:
    def page(name: str, entry: LogEntry, status: int = 200, **values: object) -> Response:
        explanation, now = explain(session.source, entry), session.source.now()
        return site.page(name, status, explanation=explanation, arguments=arguments_of(entry), now=now, **values)

    def go_on(entry: LogEntry, run: str, **notice: object) -> Response:
        if onward := session.questions.first_waiting(session.questions.glance(run).following(entry.id)):
            return site.see("entry", id=onward, run=run, **notice)
        return site.see("run", id=entry.record.run, **notice)

    @routes.get("/similar")
    def similar(id: str, wide: bool = False, run: str = "") -> Response:
        entry = _owners_call(session, id)
        draft = _drafted(session, entry, wide, None, session.source.now())
        return page("similar", entry, draft=draft, wide=wide, run=run, edited=False)

    @routes.post("/similar")
    def grant(request: Request, wide: bool = False, run: str = "") -> Response:
        id, time = fields(request, "id", "time")
        if not (time.isascii() and time.isdigit() and len(time) < 16):
            raise PlanchainError("the form's time is not a number")
        entry, form = _owners_call(session, id), request.state.form
        with session.signing:
            try:
                draft = _drafted(session, entry, wide, typed(request, "grant") if "grant" in form else None, int(time))
            except Refused as refusal:
                if refusal.code != "repeated":
                    raise
                return go_on(entry, run, done=_grant_of(session, entry), again=True)
            if draft.offer and "check" not in form and draft.fingerprint == form.get("shown"):
                draft.offer.sign(session.backend, session.signer)
                return go_on(entry, run, done=_grant_of(session, entry))
        status = 200 if "check" in form else 409
        return page("similar", entry, status, draft=draft, wide=wide, run=run, edited="check" not in form)

    @routes.get("/always")
    def always(id: str, wide: bool = False, run: str = "") -> Response:
        entry = _owners_call(session, id)
        return page("always", entry, rule=_lasting_rule(session, entry, wide), wide=wide, run=run)

    saved: dict[tuple[str, str], LastingRule] = {}  # a plan file keeps no record of who changed it

    @routes.post("/always")
    def save_rule(request: Request, wide: bool = False, run: str = "") -> Response:
        id, shown = fields(request, "id", "shown")
        entry = _owners_call(session, id)
        with session.signing:
            if (entry.id, shown) not in saved:
                rule = _lasting_rule(session, entry, wide)
                check_shown(shown, rule.digest)
                rule.save()
                saved[entry.id, shown] = rule
            if session.plan_files:
                session.plan_files.close_question(session.ledger, entry.id)
        return site.page("saved", rule=saved[entry.id, shown], inbox=session.questions.glance(run), entry=entry)


def _owners_call(session: Session, record_id: str) -> LogEntry:
    entry = session.source.find(record_id)
    if entry.record.kind != "action" or entry.stamp.verdict == "allow":
        raise PlanchainError(f"{entry.id[:12]} is not a waiting or refused call")
    if not session.rights.may_grant(entry.record.agent, entry.signed.id):
        raise Refused("wrong_signer", "Only the run's owner can allow more calls, and this console has another key.")
    return entry


def _drafted(session: Session, entry: LogEntry, wide: bool, text: str | None, time: int) -> Draft:
    """The grant that is suggested, unless `text` is another."""
    offer = offer_grant(session.backend, entry.id, similar=wide)
    suggested = "\n".join(yaml_lines(render(offer.grant)))
    if text is None or text == suggested:
        return Draft(suggested, time, offer)
    try:
        written = load_grant(PlanText(text, "the grant"), session.backend.lineage(offer.agent), time)
        return Draft(text, time, offer_grant(session.backend, entry.id, written=written))
    except LedgerError:
        raise
    except (PlanchainError, Malformed) as error:
        return Draft(text, time, None, str(error))


def _grant_of(session: Session, entry: LogEntry) -> str:
    return [
        given.id for given in answers_to(session.backend, session.backend.find(entry.id)) if given.answer == "granted"
    ][-1]


def _lasting_rule(session: Session, entry: LogEntry, wide: bool) -> LastingRule:
    if session.plan_files is None:
        raise PlanchainError("this console has no plan file at hand")
    return session.plan_files.offer_rule(session.ledger, entry.id, similar=wide)


def _narrowest(offer: Callable[[bool], object]) -> bool | None:
    for wide in (False, True):
        try:
            offer(wide)
        except LedgerError:
            raise
        except (PlanchainError, Malformed, OSError):
            continue
        return wide
    return None
