"""The resident process itself."""

import atexit
import contextlib
import gc
import importlib.util
import marshal
import os
import socket
import sys
import threading
import time
from functools import partial
from pathlib import Path

from planchain._background import listening
from planchain._relay import READY, receive, send

from .exchange import DEADLINE_SECONDS, Reply, failure
from .invocation import Invocation
from .resident import idle_seconds

_PACKAGES = ("planchain", "planchain_verifier", "planchain_schemas")
_POLL_SECONDS = 0.5


def _installed_files() -> list[str]:
    """Ours, and each folder into which a library is installed."""
    paths = list(filter(os.path.exists, sys.path))
    for spec in map(importlib.util.find_spec, _PACKAGES):
        for package in (spec and spec.submodule_search_locations) or ():
            for folder, folders, files in os.walk(package):
                folders[:] = (name for name in folders if name != "__pycache__")
                paths += (f"{folder}/{name}" for name in files)
    return paths


def _change_times(paths: list[str]) -> list[int]:
    try:
        return [os.stat(path).st_ctime_ns for path in paths]
    except OSError:  # an upgrade is under way
        return []


def _serve(path: Path, listener: socket.socket) -> None:
    running = _change_times(files := _installed_files())
    from .open_ledgers import OpenLedgers
    from .respond import respond
    from .warming import warm_up

    def answer(connection: socket.socket) -> None:
        with contextlib.suppress(OSError, EOFError), connection:
            connection.settimeout(DEADLINE_SECONDS)
            connection.sendall(READY)
            words, variables, *rest = marshal.loads(receive(connection))
            hook = Invocation(words, {os.fsdecode(key): os.fsdecode(value) for key, value in variables.items()}, *rest)
            options, reply, quiet_runs = None, Reply(), list[str]()
            try:
                if options := hook.options():
                    reply = hook.answer(options, partial(respond, opened=ledgers.lent, before_calls=quiet_runs.append))
            except Exception as error:
                reply = failure(error, hook.event)
            send(connection, (reply.status, reply.stdout, reply.stderr))
            if options and quiet_runs:
                warm_up(ledgers, options.ledger, quiet_runs[0])

    gc.freeze()  # or the first full collection would fall on some call
    ledgers, used, checked = OpenLedgers(), time.time(), time.monotonic()
    atexit.register(ledgers.close)
    listener.settimeout(_POLL_SECONDS)
    while running and path.exists() and time.time() - used < idle_seconds():
        with contextlib.suppress(TimeoutError):
            threading.Thread(target=answer, args=(listener.accept()[0],)).start()
            used = time.time()
        if time.monotonic() - checked >= _POLL_SECONDS:  # not before each hook, which would have to wait for it
            if _change_times(files) != running:
                break
            checked = time.monotonic()


if __name__ == "__main__":
    with listening(address := Path(sys.argv[1])) as own_socket:
        _serve(address, own_socket)
