"""Signing the head of a log, which makes a checkpoint."""

import os
from collections.abc import Callable
from typing import TypeAlias

from planchain._errors import LedgerError
from planchain_schemas.keys import Signer
from planchain_verifier.log import sign_checkpoint, verifier_key

from .forks import check_no_fork
from .open_log import OpenLog

LogKey: TypeAlias = Callable[[bool], Signer]  # gives the key that signs checkpoints; with True, it may create one


def signed_head(log: OpenLog, log_key: LogKey) -> tuple[int, str]:
    """The log's size and checkpoint. It is synced first, or a power cut could fork the log."""
    with log.lock:
        if log.store.reads_only():
            log.catch_up()
            with log.store.snapshot():
                log.forget()
                return _sign_head(log, log_key)
    with log.transaction(durable=True):
        size, note = _sign_head(log, log_key)
        log.store.set_setting("checkpoint", note)
        log.store.set_setting("synced", os.urandom(8).hex())  # an unchanged note would write, and sync, nothing
        return size, note


def _sign_head(log: OpenLog, log_key: LogKey) -> tuple[int, str]:
    frontier, trust = log.current_frontier(), log.current_trust()
    check_no_fork(log.store, log.subtree, frontier)
    key = log_key(False)
    if verifier_key(trust.origin, key.key_id) not in trust.text():
        raise LedgerError(f"{key.key_id} is not a key of the log {trust.origin}")
    if key.key_id in trust.distrusted:
        raise LedgerError(f"the log key {key.key_id} is distrusted; put its successor in its place")
    return frontier.size, sign_checkpoint(trust.origin, frontier.size, frontier.root(), key)
