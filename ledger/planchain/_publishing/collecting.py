"""A checkpoint with its quorum of cosignatures. No lock of the log is held while a witness is asked.

A witness only moves forward, so of two processes that ask at once, one may come too late. It then takes the other's
checkpoint, which the store keeps, or signs a later one.
"""

import contextlib
import os
import random
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator

from planchain._errors import Refused
from planchain._writer.keeper import Keeper
from planchain_verifier.log import Invalid, Trust, prove_consistency, unsafe_read_checkpoint

from .asking import Round, line_to

_LATEST = "witnessed"  # the setting that holds the largest checkpoint that had its quorum
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # by log


def cosigned_head(keeper: Keeper) -> tuple[int, str]:
    """The log's present size and checkpoint. Every witness is asked anew, since an auditor may want any of them."""
    return _collect(keeper, keeper.trust(), None, _deadline(keeper.trust()))


def cosigned_over(keeper: Keeper, index: int) -> str:
    """Any checkpoint that has its quorum and includes this entry. Threads take turns, so one round serves many."""
    trust = keeper.trust().for_receipts()
    deadline = _deadline(trust)
    with _turn(trust.origin, deadline):
        return (_kept(keeper, trust, index + 1) or _collect(keeper, trust, index + 1, deadline))[1]


def _collect(keeper: Keeper, trust: Trust, least: int | None, deadline: float) -> tuple[int, str]:
    needed = trust.needed_witnesses
    while True:
        size, note = keeper.signed_head()
        asked = _round(keeper, trust, size, note)
        asked.ask(_size_of(_latest(keeper)), enough=None if least is None else needed, deadline=deadline)
        with keeper.lock:
            grown = keeper.store.size()
        for name, seen in asked.ahead.items():
            if seen > grown and name in asked.failures:
                asked.failures[name] = f"has cosigned {seen} entries, but the log has {grown}: it was rolled back"
        failures = "; ".join(f"{name} {why}" for name, why in asked.failures.items())
        if len(asked.witnesses) >= needed:
            if failures:
                warnings.warn(f"the checkpoint lacks a witness: {failures}", stacklevel=2)
            _keep(keeper, size, asked.note)
            return size, asked.note
        overtaken = any(seen <= grown for seen in asked.ahead.values())
        if overtaken and (kept := _kept(keeper, trust, size + 1 if least is None else least)):
            return kept
        if not overtaken or time.monotonic() + (pause := random.uniform(0, 0.05)) >= deadline:
            count = f"{len(asked.witnesses)} of the {needed} required witnesses cosigned the checkpoint"
            raise Refused("too_few_witnesses", f"{count}: {failures}")
        time.sleep(pause)


def _round(keeper: Keeper, trust: Trust, size: int, note: str) -> Round:
    return Round(trust, size, note, lambda old_size: prove_consistency(keeper.subtree, old_size=old_size, size=size))


def _deadline(trust: Trust) -> float:
    return time.monotonic() + max((line_to(url).timeout for url in trust.witnesses.values() if url), default=0)


@contextlib.contextmanager
def _turn(origin: str, deadline: float) -> Iterator[None]:
    lock = _turns[origin]
    if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
        raise Refused("too_few_witnesses", "the witnesses did not answer in time")
    try:
        yield
    finally:
        lock.release()


def _latest(keeper: Keeper) -> str | None:
    with keeper.lock:
        return keeper.store.setting(_LATEST)


def _size_of(note: str | None) -> int:
    return unsafe_read_checkpoint(note).size if note else 0


def _kept(keeper: Keeper, trust: Trust, least: int) -> tuple[int, str] | None:
    with contextlib.suppress(Invalid):  # the keys or the quorum have changed since
        if (note := _latest(keeper)) and (size := trust.open_checkpoint(note)[0].size) >= least:
            return size, note
    return None


def _keep(keeper: Keeper, size: int, note: str) -> None:
    with keeper.lock:
        if keeper.store.reads_only():
            return
    with keeper.transaction():
        if size >= _size_of(_latest(keeper)):
            keeper.store.set_setting(_LATEST, note)


def _after_fork() -> None:
    """The threads that held a turn or a line do not exist in the child."""
    _turns.clear()
    line_to.cache_clear()


os.register_at_fork(after_in_child=_after_fork)
