"""The only way out of the sandbox: an HTTP proxy that connects where the ledger allows."""

import base64
import ipaddress
import re
import socket
import threading
from contextlib import suppress
from io import BufferedReader
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from planchain._effects import read_url
from planchain._home import is_loopback
from planchain_schemas.errors import Malformed
from planchain_verifier.patterns import DEFAULT_PORTS

from .connections import Connections
from .streams import CHUNK, copy, join

_REQUEST = re.compile(r"([A-Z]+) ([!-~]+) HTTP/1\.[01]\r\n((?:[\w.-]+:[^\r\n]*\r\n)*)\r\n")
_OF_ONE_HOP = ("host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "upgrade")
_READ_IN_TWO_WAYS = re.compile(r"#|^[^?]*/(\.|%2e){1,2}(/|\?|$)", re.IGNORECASE)
_SECONDS = 30
_FIRST_WORD_SECONDS = 0.5  # in some protocols the server speaks first


class _Refusal(Exception):
    def __init__(self, status: str, reason: str) -> None:
        self.status, self.reason = status, reason


class _Request(NamedTuple):
    method: str
    target: str
    headers: list[tuple[str, str]]


class Proxy:
    def __init__(self, connections: Connections) -> None:
        self._connections = connections
        self._proxies = getproxies()  # the machine's own, which commands must go on using

    def serve(self, client: socket.socket, port: int | None = None) -> None:
        """With `port`, the client has connected to that port of the machine's loopback, and knows of no proxy."""
        try:
            if port is None:
                self._proxied(client, _read_request(client))
            elif self._connections.would_allow("127.0.0.1", port, ("http", "https")) or not _speaks_http(client):
                if self._connections.connect("127.0.0.1", port, ("http", "https")):
                    with self._open("localhost", port) as server:
                        join(client, server)
            else:
                self._forward(client, _read_request(client), "127.0.0.1", port)
        except Malformed as error:
            _refuse(client, _Refusal("400 Bad Request", str(error)))
        except _Refusal as refusal:
            _refuse(client, refusal)

    def _proxied(self, client: socket.socket, request: _Request) -> None:
        if request.method != "CONNECT":
            if not (found := re.fullmatch(r"(http://[^/?#]+)(/.*)?", request.target)):
                raise Malformed("this is a proxy: ask for a whole http:// URL, or use CONNECT")
            origin = read_url(found[1])
            self._forward(client, request._replace(target=found[2] or "/"), origin.host, origin.port or 80)
            return
        origin = read_url(f"https://{request.target}")
        host, port = origin.host, origin.port or 443
        # Some clients tunnel plain HTTP too.
        schemes = [name for name in ("https", "http") if DEFAULT_PORTS[name] == port] or ["https", "http"]
        if not (decision := self._connections.connect(host, port, schemes)):
            raise _Refusal("403 Forbidden", decision.message)
        upstream = self._upstream("https", host)
        with self._reach(upstream) if upstream else self._open(host, port) as server:
            if upstream:
                server.sendall(_head(f"CONNECT {host}:{port}", [("Host", f"{host}:{port}"), *_login(upstream)]))
                # After a refusal it may wait for another request, which would be the client's to choose.
                if not re.match(r"HTTP/1\.[01] 2", answer := _read_head(server)):
                    raise _Refusal("502 Bad Gateway", f"the machine's proxy refused: {' '.join(answer.split()[1:2])}")
            client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
            join(client, server)

    def _forward(self, client: socket.socket, request: _Request, host: str, port: int) -> None:
        """One request and no more, since the next could be for anything."""
        if not request.target.startswith("/"):
            raise Malformed("the request's path must start with a slash")
        if _READ_IN_TWO_WAYS.search(request.target):
            raise Malformed("servers differ on a path with `#`, `.` or `..`; spell it out")
        if not (decision := self._connections.request(host, port, request.target)):
            raise _Refusal("403 Forbidden", decision.message)
        authority, upstream = host if port == 80 else f"{host}:{port}", self._upstream("http", host)
        kept = [(name, value) for name, value in request.headers if name.lower() not in _OF_ONE_HOP]
        headers = [("Host", authority), *kept, ("Connection", "close"), *(_login(upstream) if upstream else ())]
        length = _body_length(request)
        with self._reach(upstream) if upstream else self._open(host, port) as server:
            target = f"http://{authority}{request.target}" if upstream else request.target
            server.sendall(_head(f"{request.method} {target}", headers))
            answer = threading.Thread(target=copy, args=(server, client), daemon=True)
            answer.start()
            with client.makefile("rb") as body, suppress(OSError, ValueError):
                _send_chunks(body, server) if length is None else _send(body, server, length)
            answer.join()

    def _upstream(self, scheme: str, host: str) -> SplitResult | None:
        url = self._proxies.get(scheme)
        if not url or is_loopback(host.strip("[]")) or proxy_bypass(host):
            return None
        return urlsplit(url if "://" in url else f"http://{url}")

    def _reach(self, upstream: SplitResult) -> socket.socket:
        return _connected([upstream.hostname or ""], upstream.port or 80)

    def _open(self, host: str, port: int) -> socket.socket:
        """Whoever owns a name decides where it leads, so a name may not lead to this machine or to its link."""
        name = host.strip("[]")
        if name == "localhost":
            return _connected(["127.0.0.1", "::1"], port)
        with suppress(ValueError):
            return _connected([str(ipaddress.ip_address(name))], port)
        try:
            found = [str(item[4][0]) for item in socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)]
        except (OSError, UnicodeError) as error:
            raise _Refusal("502 Bad Gateway", f"{host} was not found: {error}") from None
        if not (addresses := [address for address in found if not _is_local(address)]):
            raise _Refusal("403 Forbidden", f"{host} leads to {found[0]}, which a plan must allow by that address")
        server = _connected(addresses, port)
        if (address := server.getpeername()[0]) == server.getsockname()[0]:  # another address of this machine
            server.close()
            raise _Refusal("403 Forbidden", f"{host} leads to {address}, which a plan must allow by that address")
        return server


def _is_local(text: str) -> bool:
    address = ipaddress.ip_address(text)
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_link_local or address.is_unspecified or address.is_multicast


def _connected(addresses: list[str], port: int) -> socket.socket:
    errors = []
    for address in addresses:
        try:
            server = socket.create_connection((address, port), _SECONDS)
        except OSError as error:
            errors.append(error)
        else:
            server.settimeout(None)
            return server
    raise _Refusal("502 Bad Gateway", f"{addresses[0]}, port {port}, did not answer: {errors[0]}")


def _speaks_http(client: socket.socket) -> bool:
    client.settimeout(_FIRST_WORD_SECONDS)
    try:
        return re.match(rb"[A-Z]{3,7} /", client.recv(16, socket.MSG_PEEK)) is not None
    except TimeoutError:
        return False


def _read_head(client: socket.socket) -> str:
    """It takes nothing of what follows the headers."""
    client.settimeout(_SECONDS)
    head = b""
    while not head.endswith(b"\r\n\r\n") and len(head) < CHUNK and (waiting := client.recv(CHUNK, socket.MSG_PEEK)):
        end = (head + waiting).find(b"\r\n\r\n")
        head += client.recv(len(waiting) if end < 0 else end + 4 - len(head))
    client.settimeout(None)
    return head.decode("latin-1")


def _read_request(client: socket.socket) -> _Request:
    if not (found := _REQUEST.fullmatch(_read_head(client))):
        raise Malformed("the request is not HTTP/1")
    pairs = (line.partition(":") for line in found[3].split("\r\n")[:-1])
    return _Request(found[1], found[2], [(name, value.strip(" \t")) for name, _, value in pairs])


def _body_length(request: _Request) -> int | None:
    """None if it comes in chunks. Where a server could read it otherwise, the rest would be a request of its own."""
    framing = [(name.lower(), value.lower()) for name, value in request.headers]
    match [item for item in framing if item[0] in ("content-length", "transfer-encoding")]:
        case []:
            return 0
        case [("transfer-encoding", "chunked")]:
            return None
        case [("content-length", digits)] if re.fullmatch(r"[0-9]{1,18}", digits):
            return int(digits)
    raise Malformed("the length of the request's body is not clear")


def _send(body: BufferedReader, server: socket.socket, length: int) -> None:
    while length > 0 and (data := body.read1(min(length, CHUNK))):
        server.sendall(data)
        length -= len(data)


def _send_chunks(body: BufferedReader, server: socket.socket) -> None:
    while (size := int(body.readline(256).partition(b";")[0], 16)) > 0:
        server.sendall(b"%x\r\n" % size)
        _send(body, server, size)
        body.readline(2)
        server.sendall(b"\r\n")
    server.sendall(b"0\r\n\r\n")


def _head(request: str, headers: list[tuple[str, str]]) -> bytes:
    return "".join([f"{request} HTTP/1.1\r\n", *(f"{name}: {value}\r\n" for name, value in headers), "\r\n"]).encode(
        "latin-1"
    )


def _login(upstream: SplitResult) -> list[tuple[str, str]]:
    if upstream.username is None:
        return []
    secret = f"{unquote(upstream.username)}:{unquote(upstream.password or '')}".encode()
    return [("Proxy-Authorization", f"Basic {base64.b64encode(secret).decode()}")]


def _refuse(client: socket.socket, refusal: _Refusal) -> None:
    body = f"planchain: {refusal.reason}\n".encode()
    head = f"HTTP/1.1 {refusal.status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {len(body)}\r\n"
    client.sendall(f"{head}Connection: close\r\n\r\n".encode() + body)
    client.shutdown(socket.SHUT_WR)
    client.settimeout(_FIRST_WORD_SECONDS)
    client.recv(CHUNK)  # closing with a body unread would reset the connection before the answer is read
