"""The inbox, each entry's page, and the answers that are given there."""

from fastapi import APIRouter, Request, Response

from planchain._approvals.answered import Answered, Choice, answers_to
from planchain._approvals.answers import give_answer, question_row
from planchain._errors import PlanchainError, Refused
from planchain._views.history.answers import question_of
from planchain._views.history.entries import LogEntry
from planchain._views.history.explanation import explain
from planchain._writer.stores import Query

from .granting import ways_to_allow
from .question import read_question
from .session import Session
from .shown import check_shown
from .site import Site, fields, typed

INBOX_ROWS, INBOX_RUNS, ANSWERS = 200, 12, 50

_CHOICES: dict[str, Choice] = {"approve": "approved", "reject": "rejected", "withdraw": "withdrawn"}


def add_routes(routes: APIRouter, site: Site, session: Session) -> None:
    @routes.get("/inbox")
    def inbox(run: str = "", done: str = "", again: bool = False) -> Response:
        shown = {"inbox": session.questions.inbox(run.strip()), "done": session.notice(done, again=again)}
        return site.page("inbox", rows=INBOX_ROWS, runs=INBOX_RUNS, **shown)

    @routes.get("/answered")
    def answered() -> Response:
        answers = session.source.newest(Query(kinds=("approval", "reanchor")), ANSWERS, session.is_viewers)
        listed = [(session.done(answer), _status(session, answer)) for answer in reversed(answers)]
        return site.page("answered", inbox=session.questions.glance(), answers=listed, rows=ANSWERS)

    @routes.get("/entry")
    def entry_page(id: str, run: str = "", done: str = "", again: bool = False) -> Response:
        entry = session.source.find(id)
        asks = entry.first_question or (entry.stamp.verdict == "ask" and not entry.lacks_detail)
        shown = {
            "done": session.notice(done, again=again),
            "inbox": session.questions.glance(run),
            "explanation": explain(session.source, entry),
            "now": session.source.now(),
            "ways": ways_to_allow(session, entry),
            "may_reject": asks and session.rights.may_answer(entry.id, "rejected"),
        }
        if asks and (question := read_question(session.backend, entry.id)):
            return site.page(
                "question", question=question, waiting=session.questions.waiting(question.pending), **shown
            )
        unused = asks and session.questions.unused(question_row(session.backend, entry.id))
        return site.page("entry", unused=unused, **shown)

    @routes.post("/answer")
    def answer(request: Request, run: str = "") -> Response:
        id, word = fields(request, "id", "answer")
        if (choice := _CHOICES.get(word)) is None:
            raise PlanchainError("the answer must be approve, reject or withdraw")
        before = session.questions.glance(run)
        with session.signing:
            if choice == "approved":
                given, again = _approve(session, id, *fields(request, "shown"))
            else:
                why = typed(request, "why")
                given = give_answer(session.backend, id, session.signer, choice, why=why, via="console")
                again = given.repeated
        if choice == "withdrawn":
            return site.see("entry", id=given.question, run=run, done=given.id, again=again)
        onward = session.questions.first_waiting(before.following(given.question))
        return site.see("entry" if onward else "inbox", id=onward, run=run, done=given.id, again=again)


def _status(session: Session, answer: LogEntry) -> str:
    """What became of the question. A long run forgets those that were over long ago."""
    with session.story(answer.record.run) as story:
        answers = story.answers(question_of(answer) or b"")
        return answers.status(session.source.now()).text if answers else ""


def _approve(session: Session, record_id: str, shown: str) -> tuple[Answered, bool]:
    """The answer that stands, and whether it had been given before."""
    if question := read_question(session.backend, record_id):
        if question.obstacle:
            raise Refused("too_large", question.obstacle)
        check_shown(shown, question.fingerprint)
        given = give_answer(session.backend, question.pending.id, session.signer, "approved", via="console")
        return given, given.repeated
    earlier = answers_to(session.backend, question_row(session.backend, record_id))
    own = [given for given in earlier if given.signer == session.signer.key_id]
    if own and own[-1].answer in ("approved", "granted") and earlier[-1].answer != "rejected":
        return own[-1], True
    what = " ".join(given.sentence for given in earlier) or "It has lapsed, or its agent has stopped or moved on."
    raise Refused("expired", f"It no longer waits, so this approval was not signed. {what}")
