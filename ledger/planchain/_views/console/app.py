"""The console's pages. Reading is GET and signing is POST, and `Login` checks every request."""

from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException

from planchain._errors import LedgerError, PlanchainError, Refused
from planchain._http.server.routes import NO_TELEMETRY
from planchain._views import pages as _pages
from planchain._views.history.explanation import explain
from planchain._views.pages.rendering import asset, content_policy, environment, hash_source
from planchain_schemas.errors import Malformed
from planchain_verifier.explain import describe_call
from planchain_verifier.log import Invalid

from .login import Login
from .session import Session

INBOX_ROWS = 200

_FAILURES = ((Refused, 409, "Not done"), (LedgerError, 503, "The ledger cannot be used"), (Invalid, 502, "Bad entry"))


def build_console(session: Session, url: str) -> tuple[FastAPI, str]:
    """The application, and the one-time link that logs a browser in."""
    style = asset(_pages.__name__, "page.css") + asset(__package__, "console.css")
    script = asset(__package__, "live.js")
    rules = (f"script-src {hash_source(script)}", "connect-src 'self'", "form-action 'self'", "frame-ancestors 'none'")
    login, pages = Login(url, content_policy(style, *rules)), environment(__package__)
    pages.globals.update(
        style=style,
        script=script,
        linked=True,
        home=login.path,
        token=login.form_token,
        signer=session.signer.key_id,
        describe_call=describe_call,
    )

    def page(name: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(pages.get_template(f"{name}.html").render(page=name, **values), status)

    def failed(request: Request, error: Exception) -> Response:
        status, title = next((row[1:] for row in _FAILURES if isinstance(error, row[0])), (400, "Not understood"))
        message = str(error) if isinstance(error, PlanchainError | Invalid | Malformed) else "There is no such page."
        return page("failure", getattr(error, "status_code", status), title=title, message=message)

    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=NO_TELEMETRY)
    for kind in (PlanchainError, Invalid, Malformed, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, failed)
    app.middleware("http")(login.guard)
    routes = APIRouter(prefix=login.path)

    def see(name: str, **query: str) -> Response:
        return RedirectResponse(f"{login.path}/{name}?{urlencode(query)}", 303)

    @routes.get("/inbox")
    def inbox(answered: str | None = None) -> Response:
        waiting = session.ledger.pending()
        last = session.source.find(answered) if answered else None
        return page("inbox", waiting=waiting, rows=INBOX_ROWS, answered=last)

    @routes.get("/")
    def runs() -> Response:
        waiting = session.ledger.pending()
        with session.runs() as stories:
            return page("runs", waiting=waiting, stories=stories, now=session.source.now())

    @routes.get("/run")
    def run(id: str) -> Response:
        waiting = session.ledger.pending()
        with session.story(id.partition("/")[0]) as story:
            own = [item for item in waiting if item.agent.partition("/")[0] == story.run]
            return page("run", waiting=waiting, own=own[:INBOX_ROWS], story=story, now=session.source.now())

    @routes.get("/entry")
    def entry_page(id: str) -> Response:
        entry = session.source.find(id)
        if entry.stamp.verdict == "ask" and (question := session.question(entry.id)):
            return page("question", question=question, grantable=session.grantable(entry.id))
        return page("entry", explanation=explain(session.source, entry), grantable=session.grantable(entry.id))

    @routes.post("/answer")
    def answer(request: Request) -> Response:
        id, shown, choice = _fields(request, "id", "shown", "answer")
        if choice not in ("approve", "reject"):
            raise PlanchainError("the answer must be approve or reject")
        return see("inbox", answered=session.answer(id, shown, approved=choice == "approve"))

    @routes.get("/similar")
    def similar(id: str, wide: bool = False) -> Response:
        offer, fingerprint = session.offer(id, similar=wide)
        return page("similar", offer=offer, fingerprint=fingerprint, wide=wide)

    @routes.post("/similar")
    def grant_similar(request: Request) -> Response:
        id, shown = _fields(request, "id", "shown")
        session.grant(id, shown, similar="wide" in request.state.form)
        return see("run", id=session.source.find(id).record.run)

    @routes.get("/stop")
    def confirm_stop(id: str) -> Response:
        with session.story(id) as story:
            return page("stop", story=story)

    @routes.post("/stop")
    def stop(request: Request) -> Response:
        run = session.source.find(_fields(request, "id")[0]).record.run
        session.ledger.revoke(run, why=request.state.form.get("why"))
        return see("run", id=run)

    app.include_router(routes)
    return app, login.link


def _fields(request: Request, *names: str) -> list[str]:
    if missing := [name for name in names if name not in request.state.form]:
        raise PlanchainError(f"the form has no {missing[0]}")
    return [request.state.form[name] for name in names]
