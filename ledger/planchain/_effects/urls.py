"""URLs, as WHATWG reads them. Spellings on which clients or servers disagree with that reading are refused."""

import re

from planchain_schemas import TooLarge
from planchain_schemas.effects import FetchEffect

from .findings import Unreadable, shown
from .limits import MAX_AUTHORITY, MAX_URL

_PARTS = re.compile(r" *[A-Za-z][A-Za-z0-9+.-]*://(?P<authority>[^/?#]+)(?P<path>[^?#]*)")
_FORBIDDEN = re.compile(r"[\\\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_ENCODED_SLASH = re.compile(r"%2f|%5c", re.IGNORECASE)
_DOTS_WITH_PARAMETER = re.compile(r"/(?:\.|%2e){1,2}(?:;|%3b)", re.IGNORECASE)  # servlet containers read `..;` as `..`


def read_url(text: str) -> FetchEffect:
    """Raises `Malformed` with the cause if the text is not a URL with one certain host and path."""
    import ada_url

    if len(text) > MAX_URL:
        raise TooLarge(f"a URL is longer than {MAX_URL:,} characters")
    if _FORBIDDEN.search(text):
        raise _refusal(text, "has a backslash or a control character; remove or percent-encode it")
    if not (parts := _PARTS.match(text)):
        raise _refusal(text, "does not start with a scheme and a host; write it as https://host/path")
    if "@" in parts["authority"]:
        raise _refusal(text, "has credentials before its host; leave out the part up to `@`")
    if len(parts["authority"]) > MAX_AUTHORITY:
        raise _refusal(text, "has a host that is too long to exist")
    if _ENCODED_SLASH.search(parts["path"]) or _DOTS_WITH_PARAMETER.search(parts["path"]):
        raise _refusal(text, "has an encoded slash or `..;` in its path, which servers read differently; spell it out")
    try:
        url = ada_url.URL(text)
    except ValueError:
        raise _refusal(text, "is not valid; check its host and port") from None
    scheme, host = url.protocol.removesuffix(":"), url.hostname
    if scheme == "file":
        raise _refusal(text, "names a file; read it by its path")
    # WHATWG normalises the host of web schemes only.
    if not host or "%" in host or host != host.lower():
        raise _refusal(text, "needs its host in lower-case ASCII")
    port = int(url.port) if url.port else None
    return FetchEffect(kind="fetch", scheme=scheme, host=host, port=port, path=url.pathname or "/")


def _refusal(text: str, reason: str) -> Unreadable:
    return Unreadable(f"the URL {shown(text)} {reason}")
