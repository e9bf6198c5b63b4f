"""One workload for us and our peers: read_file(path, limit), with a glob and a range that narrow at each link."""

import itertools
import os
import time

from planchain import Ledger
from planchain._keys.folder import LocalKey
from planchain._writer.stores.opening import open_store

TOOL, DEEPEST = "read_file", 16
REFUSED = ({"path": "/other/a", "limit": 100}, {"path": "/data" + "/d" * DEEPEST + "/a", "limit": 5000})
_serial = itertools.count()


def folder(level):
    return "/data" + "/d" * level


def ceiling(level):
    return 1000 - level


def calls(count):
    """No two are the same, so that nobody can answer from a cache of decisions."""
    return [{"path": f"{folder(DEEPEST)}/{n}.txt", "limit": n % 900} for n in itertools.islice(_serial, count)]


def plan(level):
    constraints = {"path": {"glob": f"{folder(level)}/*"}, "limit": {"min": 0, "max": ceiling(level)}}
    return {"goal": f"Read at level {level}", "expires": "1d", "allow": {"call": {TOOL: constraints}}}


def agent(ledger: Ledger, depth, **start):
    """The holder of a chain of `depth` links, the root included."""
    run = ledger.start({**plan(0), "delegate": DEEPEST}, **start)
    for level in range(1, depth):
        run = run.delegate("d", plan(level))
    return run


def proven(allows):
    """An authorizer is timed only once it has been seen to allow and to refuse."""
    assert allows(calls(1)[0]) and not any(allows(args) for args in REFUSED)
    return allows


def signed_and_stored(path, row, *, durable, also=lambda store: None):
    """What `authorize` must do if judging and encoding cost nothing: one signature, and our store's transaction."""
    store, key, numbers = open_store(str(path), durable=durable), LocalKey(), itertools.count()

    def write(args):
        signature = key.sign(row.envelope)
        with store.writing():
            store.changed()
            store.append(row._replace(number=next(numbers), id=os.urandom(32)), ())
            also(store)
        return signature

    return write


def micros(allows, count, clock=time.process_time):
    batch = calls(count)
    began = clock()
    allowed = all(map(allows, batch))
    elapsed = clock() - began
    assert allowed
    return elapsed / count * 1e6
