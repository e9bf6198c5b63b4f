"""Upkeep of a log's own trust file, which names its keys and its owners."""

import hashlib
import os
from collections.abc import Callable

from planchain._errors import damaged
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Trust, verifier_key

from .heads import LogKey
from .open_log import OpenLog
from .stores import known_keys


def begin_log(log: OpenLog, log_key: LogKey) -> None:
    if log.store.setting("trust") is None:
        with log.transaction(durable=True):
            if log.store.setting("trust") is None:
                if log.store.size():
                    raise damaged("it has entries but no trust file")
                key_id = log_key(True).key_id
                origin = f"planchain/{hashlib.sha256(key_id.encode() + os.urandom(16)).hexdigest()[:32]}"
                log.store.set_setting("trust", f"log {verifier_key(origin, key_id)}\n")


def amend_trust(log: OpenLog, lines: Callable[[Trust], str]) -> None:
    with log.transaction(durable=True):
        trust = log.current_trust()
        trust = Trust.parse(f"{trust.text()}\n{lines(trust)}\n")
        log.store.set_setting("trust", trust.text())
        log.forget()
    if trust.distrusted:
        known_keys.remember(trust, log.store.name)
    log.check_store()


def distrust_again(log: OpenLog) -> None:
    """A copy of the folder from before a key was distrusted may have been put in its place."""
    try:
        trust = log.trust()
    except Malformed:  # for the doctor to report
        return
    (known,) = known_keys.recall(trust.origin, log.store.name) or [trust]
    if known.distrusted.keys() - trust.distrusted.keys() and not log.store.reads_only():
        amend_trust(log, lambda _: known_keys.distrust_lines(known, log.store.size()))
