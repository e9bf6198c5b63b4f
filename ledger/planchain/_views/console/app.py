"""The console as a web application. Reading is GET and signing is POST, and `Login` checks every request."""

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from planchain._errors import LedgerError, PlanchainError, Refused, Unauthorized
from planchain._http.server.routes import NO_TELEMETRY
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Invalid

from . import answering, granting, watching
from .session import Session
from .site import Site

_NEW_TOKEN = "Ask the server's operator for a new token, put it in $PLANCHAIN_TOKEN, and start the console again."
_FAILURES = (
    (Refused, 409, "Not done", ""),
    (Unauthorized, 403, "The server no longer lets you in", _NEW_TOKEN),
    (LedgerError, 503, "The ledger cannot be used", "The console goes on when the ledger is back."),
    (Invalid, 502, "Bad entry", ""),
    (Exception, 400, "Not understood", ""),
)


def build_console(session: Session, url: str) -> tuple[FastAPI, str]:
    """The application, and the one-time link that logs a browser in."""
    site = Site(url, session.viewer)

    def failed(request: Request, error: Exception) -> Response:
        _, status, title, advice = next(row for row in _FAILURES if isinstance(error, row[0]))
        cause = str(error) if isinstance(error, PlanchainError | Invalid | Malformed) else "There is no such page"
        return site.page(
            "failure",
            getattr(error, "status_code", status),
            title=title,
            message=f"{cause.rstrip('.')}. {advice}".strip(),
            about=getattr(request.state, "form", {}).get("id"),
            unsure=isinstance(error, LedgerError),
            retries=request.method == "GET" and isinstance(error, LedgerError | Unauthorized),
        )

    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=NO_TELEMETRY)
    for kind in (PlanchainError, Invalid, Malformed, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, failed)
    app.middleware("http")(site.login.guard)
    routes = APIRouter(prefix=site.login.path)
    for part in (answering, granting, watching):
        part.add_routes(routes, site, session)
    app.include_router(routes)
    return app, site.login.link
