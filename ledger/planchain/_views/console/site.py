"""What every route needs: pages under one policy, redirects, and a form's fields."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from planchain._errors import PlanchainError
from planchain._views import pages as shared
from planchain._views.pages.rendering import asset, content_policy, environment, hash_source
from planchain_verifier.explain import describe_call

from .login import Login


class Site:
    def __init__(self, url: str, viewer: str) -> None:
        style = asset(shared.__name__, "page.css") + asset(__package__, "console.css")
        script = asset(__package__, "live.js") + asset(__package__, "keys.js")
        rules = ("connect-src 'self'", "form-action 'self'", "frame-ancestors 'none'")
        self.login = Login(url, content_policy(style, f"script-src {hash_source(script)}", *rules))
        self._pages = environment(__package__)
        self._pages.globals.update(
            style=style,
            script=script,
            linked=True,
            home=self.login.path,
            token=self.login.form_token,
            viewer=viewer,
            describe_call=describe_call,
            address=self.address,
        )

    def address(self, name: str, **query: object) -> str:
        stated = urlencode({key: value for key, value in query.items() if value})
        return f"{self.login.path}/{name}" + (f"?{stated}" if stated else "")

    def page(self, name: str, status: int = 200, /, **values: Any) -> Response:
        return HTMLResponse(self._pages.get_template(f"{name}.html").render(page=name, **values), status)

    def see(self, name: str, **query: object) -> Response:
        return RedirectResponse(self.address(name, **query), 303)


def fields(request: Request, *names: str) -> list[str]:
    if missing := [name for name in names if name not in request.state.form]:
        raise PlanchainError(f"the form has no {missing[0]}")
    return [request.state.form[name] for name in names]


def typed(request: Request, name: str) -> str:
    """A field that may be left empty. Browsers send its line breaks as CRLF."""
    return str(request.state.form.get(name, "")).replace("\r\n", "\n").strip()
