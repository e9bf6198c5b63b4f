"""Joins the sandbox's loopback to the machine's, port by port, since programs use no proxy for `localhost`."""

import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from .connections import Connections
from .engine import Network
from .proxy import Proxy
from .streams import Listeners, join

_LISTENING = "0A"
_ANY_OR_LOOPBACK = ("0" * 8, "0100007F", "0" * 32, "0" * 24 + "01000000")  # as /proc/net writes them
_MOST_PORTS = 256


class Ports:
    """A server outside shows inside, where each connection to it is judged. One inside shows where the plan says."""

    def __init__(self, network: Network, listeners: Listeners, connections: Connections, proxy: Proxy) -> None:
        self._network, self._listeners, self._connections, self._proxy = network, listeners, connections, proxy
        self._inside: dict[int, socket.socket | None] = {}  # our listeners, for servers on the other side
        self._outside: dict[int, socket.socket | None] = {}

    @property
    def are_out(self) -> bool:
        return bool(self._outside)

    def bring_in(self) -> None:
        ports = _listening(_own_table) - {port for port, listener in self._outside.items() if listener}
        self._keep(self._inside, set(sorted(ports)[:_MOST_PORTS]))
        for port in sorted(ports)[:_MOST_PORTS]:
            if not self._inside.get(port):
                serve = partial(self._proxy.serve, port=port)
                self._inside[port] = self._listeners.add(self._network.socket(), port, serve)

    def bring_out(self, proxy_port: int) -> None:
        ours = {proxy_port, *(port for port, listener in self._inside.items() if listener)}
        ports = set(sorted(_listening(self._network.table) - ours)[:_MOST_PORTS])
        self._keep(self._outside, ports)
        for port in ports - self._outside.keys():
            allowed = self._connections.would_allow("127.0.0.1", port, ("http", "https"))
            lead_in = partial(self._lead_in, port)
            self._outside[port] = self._listeners.add(socket.socket(), port, lead_in) if allowed else None

    def _keep(self, listeners: dict[int, socket.socket | None], ports: set[int]) -> None:
        for port in listeners.keys() - ports:
            if listener := listeners.pop(port):
                self._listeners.remove(listener)

    def _lead_in(self, port: int, client: socket.socket) -> None:
        for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            with self._network.socket(family) as server:
                if server.connect_ex((address, port)) == 0:
                    join(client, server)
                    return


def socket_files() -> Iterator[str]:
    """Where programs outside listen. Connecting needs no leave to write, so a sandbox must hide these."""
    with suppress(OSError):
        for line in _own_table("unix").splitlines()[1:]:
            if (path := line.split(None, 7)[-1]).startswith("/"):
                yield path


def _own_table(name: str) -> str:
    return Path("/proc/net", name).read_text(errors="surrogateescape")


def _listening(table: Callable[[str], str]) -> set[int]:
    ports = set()
    for name in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in table(name).splitlines()[1:]:
                _, local, _, state = line.split(None, 4)[:4]
                address, _, port = local.partition(":")
                if state == _LISTENING and address in _ANY_OR_LOOPBACK:
                    ports.add(int(port, 16))
    return ports
