"""Templates in which every text stays text, under a policy that lets a page load nothing."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from planchain._views.history.entries import SHORT_ID, counted, dollars, span
from planchain._views.history.report import SHARES_SHOWN
from planchain._views.history.timeline import CODES
from planchain_verifier.explain import moment, printable

from . import drawing
from .text import prose, text


def environment(*packages: str) -> Environment:
    """With the templates of this package and of the others named."""
    pages = Environment(
        loader=ChoiceLoader([PackageLoader(package) for package in (*packages, __package__)]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    pages.filters.update(
        cut=printable,
        text=text,
        prose=prose,
        counted=counted,
        dollars=dollars,
        moment=lambda millis: moment(millis).replace("T", " ").replace("Z", " UTC"),
        clock=lambda millis: moment(millis)[11:19],
        day=lambda millis: moment(millis)[:10],
        number="{:,}".format,
        short=lambda record_id: record_id[:SHORT_ID],
        span=lambda millis: "none" if millis is None else span(millis),
    )
    pages.globals.update(drawing=drawing, linked=False, CODES=CODES, SHARES_SHOWN=SHARES_SHOWN)
    return pages


def asset(package: str, name: str) -> Markup:
    """A style sheet or script of our own, to go inside the page."""
    return Markup((files(package) / "templates" / name).read_text(encoding="utf-8"))


def content_policy(style: str, *more: str) -> str:
    return "; ".join(
        ("default-src 'none'", f"style-src {hash_source(style)}", "img-src data:", "base-uri 'none'", *more)
    )


def hash_source(content: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(content.encode()).digest()).decode()}'"


def _visible(value: object) -> object:
    """Escaping stops markup. This stops the characters that would hide or reorder what a person reads."""
    return printable(value, len(value)) if isinstance(value, str) and not isinstance(value, Markup) else value
