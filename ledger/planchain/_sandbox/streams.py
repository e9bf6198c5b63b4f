"""Accepting connections, and copying between two of them."""

import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

CHUNK = 1 << 16
_MOST_CONNECTIONS = 512

Handler = Callable[[socket.socket], None]


class Listeners:
    """One thread waits on them all, and each connection gets a thread of its own."""

    def __init__(self) -> None:
        self._selector, self._lock = selectors.DefaultSelector(), threading.Lock()
        self._room = threading.Semaphore(_MOST_CONNECTIONS)
        self._stop, self._stopped = socket.socketpair()
        self._selector.register(self._stopped, selectors.EVENT_READ)
        threading.Thread(target=self._serve, daemon=True).start()

    def add(self, listener: socket.socket, port: int, handle: Handler) -> socket.socket | None:
        """None if the port is taken."""
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(("127.0.0.1", port))
            listener.listen(128)
        except OSError:
            listener.close()
            return None
        listener.setblocking(False)
        self._selector.register(listener, selectors.EVENT_READ, (listener, handle))
        return listener

    def remove(self, listener: socket.socket) -> None:
        with self._lock, listener:
            self._selector.unregister(listener)

    def close(self) -> None:
        self._stop.close()

    def _serve(self) -> None:
        with self._selector, self._stopped:
            while (ready := self._selector.select()) is not None and all(key.data for key, _ in ready):
                for key, _ in ready:
                    listener, handle = key.data
                    self._room.acquire()
                    try:
                        with self._lock:
                            connection = listener.accept()[0]
                    except OSError:
                        self._room.release()
                    else:
                        threading.Thread(target=self._handle, args=(handle, connection), daemon=True).start()
            for key in [*self._selector.get_map().values()]:
                if key.data:
                    self.remove(key.data[0])

    def _handle(self, handle: Handler, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):
                connection.setblocking(True)
                handle(connection)
        finally:
            self._room.release()


def copy(source: socket.socket, target: socket.socket) -> None:
    """Until the source ends."""
    try:
        while data := source.recv(CHUNK):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


def join(one: socket.socket, other: socket.socket) -> None:
    for end in (one, other):
        end.settimeout(None)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    back = threading.Thread(target=copy, args=(other, one), daemon=True)
    back.start()
    copy(one, other)
    back.join()
