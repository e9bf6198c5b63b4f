"""The HTTP headers that cross the gateway, and those that must agree with the body."""

import base64
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from planchain._home import is_loopback

from .messages import HEADER_MISMATCH, JUDGED, READ, Json, Rejected, member

_ONE_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "expect")
_NOT_SENT = {*_ONE_HOP, "host", "origin", "accept-encoding", "proxy-authorization", "cookie"}
_NOT_RETURNED = {*_ONE_HOP, "date", "server", "location", "set-cookie"}
_ONCE = ("mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id")


def is_local(headers: Headers) -> bool:
    """A web page can reach loopback too. Its origin gives it away or, after DNS rebinding, the name that it used."""
    host = headers.get("host", "")
    try:
        named = urlsplit(f"//{host}").hostname
    except ValueError:
        return False
    return is_loopback(named or "") and headers.get("origin", f"http://{host}") == f"http://{host}"


def check_routing(headers: Headers, message: Json) -> None:
    """A load balancer behind the gateway may route by these, and never read the body that was judged."""
    if repeated := [name for name in _ONCE if len(headers.getlist(name)) > 1]:
        raise Rejected(f"the header {repeated[0]} appears twice", message, HEADER_MISMATCH)
    method = message.get("method")
    if headers.get("mcp-method", method) != method:
        raise Rejected("the header Mcp-Method disagrees with the body", message, HEADER_MISMATCH)
    if method in JUDGED and (stated := headers.get("mcp-name")) is not None:
        name = str(member(message, "params").get("uri" if method == READ else "name"))
        if stated not in (_header_value(name), _in_base64(name)):
            raise Rejected("the header Mcp-Name disagrees with the body", message, HEADER_MISMATCH)


def for_server(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers.raw if _crosses(name, _NOT_SENT)]


def for_client(headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower(), value) for name, value in headers if _crosses(name, _NOT_RETURNED)]


def mirrored_paths(received: Json, forwarded: Json, schemas: dict[str, Json]) -> dict[str, str]:
    """The `Mcp-Param-*` headers of the arguments whose paths were written out."""
    changed: dict[str, str] = {}

    def compare(old: object, new: object, schema: Json) -> None:
        if isinstance(new, dict):
            for name, inner in member(schema, "properties").items():
                compare(member(old).get(name), new.get(name), member(inner))
        elif isinstance(new, str) and new != old and isinstance(token := schema.get("x-mcp-header"), str):
            changed[f"mcp-param-{token}"] = _header_value(new)

    schema = schemas.get(str(member(forwarded, "params").get("name")), {})
    compare(member(received, "params", "arguments"), member(forwarded, "params", "arguments"), schema)
    return changed


def _crosses(name: bytes, barred: set[str]) -> bool:
    plain = name.decode("latin-1").lower()
    return plain not in barred and not plain.startswith("content-")


def _header_value(text: str) -> str:
    is_plain = text.isascii() and text.isprintable() and text == text.strip()
    return text if is_plain and not (text.startswith("=?base64?") and text.endswith("?=")) else _in_base64(text)


def _in_base64(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
