"""This machine's copy of a ledger's trust file, from its last backup or change of keys.

It lies outside the ledger's folder, so that putting an older ledger back does not undo a distrust.
"""

import contextlib
import hashlib
from dataclasses import replace
from pathlib import Path

import platformdirs

from planchain._errors import LedgerError
from planchain._files import write_whole
from planchain_schemas.errors import Malformed
from planchain_verifier.log import Trust


def remember(trust: Trust, location: str) -> None:
    with contextlib.suppress(OSError):  # with no copy, `restore` asks for a trust file
        (folder := _folder(trust.origin)).mkdir(mode=0o700, parents=True, exist_ok=True)
        known = replace(trust, witnesses={}, quorum=None)
        for earlier in recall(trust.origin, location):
            known = with_keys_of(known, earlier)
        write_whole(folder / _digest(location), [known.text().encode()])


def recall(origin: str, location: str | None = None) -> list[Trust]:
    """Of the log at one location, or at every one that it has had."""
    copies, folder = [], _folder(origin)
    for path in [folder / _digest(location)] if location else sorted(folder.glob("[!.]*")):
        try:
            copies.append(Trust.parse(path.read_bytes().decode(errors="replace")))
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        except (OSError, Malformed) as error:
            raise LedgerError(f"cannot read {path}, which says what keys this log distrusts: {error}") from None
    return copies


def with_keys_of(trust: Trust, later: Trust) -> Trust:
    distrusted = {key: min(start, trust.distrusted.get(key, start)) for key, start in later.distrusted.items()}
    logs = list(dict.fromkeys([*trust.logs, *later.logs]))
    owners, names = trust.owners | later.owners, trust.names | later.names
    return replace(trust, logs=logs, owners=owners, names=names, distrusted=trust.distrusted | distrusted)


def distrust_lines(trust: Trust, size: int) -> str:
    """For a log that was cut back to `size`: a key that was distrusted later on must not sign the entries between."""
    return "".join(f"distrust {key} from {min(start, size)}\n" for key, start in trust.distrusted.items())


def _folder(origin: str) -> Path:
    return platformdirs.user_state_path("planchain-trust") / _digest(origin)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:32]
