"""Who may use the console: one browser, which opened the one-time link, acting from the console's own pages.

Browsers send a host's cookies to every port of it, and an agent may well run a server on loopback. So the pages live
under a random path, and the cookie is good for that path alone. Its name is random too, or such a server could set
one that shadows it.
"""

import secrets
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, urlsplit

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from planchain._errors import PlanchainError
from planchain._home import is_loopback

MAX_FORM_BYTES = 256 * 1024  # an agent's id may be long

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_LOG_IN = "Open the link that `planchain console` printed. It works once; start the console again for a new one."


class Login:
    def __init__(self, url: str, policy: str) -> None:
        self.origin, self.path = origin_of(url), f"/{secrets.token_urlsafe(12)}"
        self.form_token, self._secret = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
        self._cookie = f"planchain_{secrets.token_hex(8)}"
        self._ticket: str | None = secrets.token_urlsafe(32)
        self.link = f"{self.origin}{self.path}/login?ticket={self._ticket}"
        self._headers = _HEADERS | {"Content-Security-Policy": policy}

    async def guard(self, request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await self._refusal(request) or await proceed(request)
        response.headers.update(self._headers)
        return response

    async def _refusal(self, request: Request) -> Response | None:
        headers = request.headers
        # After DNS rebinding a stranger's page is of the same origin as itself, and only its name gives it away.
        if headers.get("host", "").lower() != self.origin.partition("://")[2]:
            return PlainTextResponse("The console does not answer to this name. See --url.", 421)
        logged_in = _same(request.cookies.get(self._cookie), self._secret)
        if request.method == "GET" and request.url.path == f"{self.path}/login":
            return self._log_in(request.query_params.get("ticket"), logged_in)
        if not logged_in:
            return PlainTextResponse(_LOG_IN, 401)
        reads = request.method == "GET"
        foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
        if foreign or headers.get("origin", self.origin if reads else None) != self.origin:
            return PlainTextResponse("This request did not come from the console's own pages.", 403)
        return None if reads else await self._read_form(request)

    def _log_in(self, ticket: str | None, logged_in: bool) -> Response:
        if not logged_in and not _same(ticket, self._ticket):
            return PlainTextResponse(_LOG_IN, 401)
        self._ticket = None
        # Not a redirect: one that began on another site, such as a terminal in a browser, would carry no cookie.
        response = PlainTextResponse("Logged in.", headers={"Refresh": f"0; url={self.path}/inbox"})
        secure = self.origin.startswith("https:")
        response.set_cookie(self._cookie, self._secret, path=self.path, secure=secure, httponly=True, samesite="strict")
        return response

    async def _read_form(self, request: Request) -> Response | None:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_FORM_BYTES:
                return PlainTextResponse("The form is too large.", 413)
        request.state.form = form = dict(parse_qsl(body.decode(errors="replace")))
        if not _same(form.get("token"), self.form_token):
            return PlainTextResponse("This form is not from the console's own pages.", 403)
        return None


def origin_of(url: str) -> str:
    """As a browser writes it. Off this machine, the login and the calls' arguments need TLS."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or parts.scheme not in ("http", "https") or parts.path.strip("/") or parts.query:
        raise PlanchainError(f"{url!r} is not an address such as https://console.example.com, with no path")
    if parts.scheme == "http" and not is_loopback(host):
        raise PlanchainError(f"{host} is not loopback, so the console needs a TLS proxy and --url https://…")
    named = f"[{host}]" if ":" in host else host
    default = {"http": 80, "https": 443}[parts.scheme]
    return f"{parts.scheme}://{named}" + ("" if port in (None, default) else f":{port}")


def _same(given: str | None, secret: str | None) -> bool:
    return given is not None and secret is not None and secrets.compare_digest(given.encode(), secret.encode())
