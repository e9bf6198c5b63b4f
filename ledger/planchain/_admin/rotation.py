"""Changing whose keys a ledger trusts. Every step leaves a ledger that works, and can be taken again.

A rotation goes: make the successor, trust it, put it in the old key's place, distrust the old key. Two files in
`rotating/` say how far it has come: `NAME.new.pem` until the switch, and `NAME.old.pem` from then to the end.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, cast

from planchain._errors import PlanchainError
from planchain._files import exists, sync_folder, wait_for_lock, write_whole
from planchain._keys.folder import KeyFolder, LocalKey, public_half
from planchain._writer.keeper import Keeper
from planchain._writer.stores import Query
from planchain._writer.trusting import amend_trust
from planchain_schemas.envelope import split
from planchain_schemas.records import Plan
from planchain_verifier.log import Trust, unsafe_reopen, verifier_key


class Disowned(NamedTuple):
    """The entries that a key signed after the point from which it is distrusted."""

    entries: int
    first: int | None
    runs: list[str]


def is_log_key(trust: Trust, key_id: str) -> bool:
    return any(key.key_id == key_id for key in trust.logs)


def succeeds(trust: Trust, new: str, old: str) -> bool:
    """Whether `new` is trusted in the same role as `old`."""
    if new in trust.distrusted:
        return False
    if is_log_key(trust, old):
        return is_log_key(trust, new)
    return trust.name_of(old) is not None and trust.name_of(old) == trust.name_of(new)


def add_owner(keeper: Keeper, key_id: str, name: str | None) -> None:
    def line(trust: Trust) -> str:
        if (
            trust.name_of(key_id) is not None
            and name in (None, trust.name_of(key_id))
            and key_id not in trust.distrusted
        ):
            return ""
        _check_unknown(trust, key_id)
        if name in trust.owners.values():
            raise PlanchainError(f"there is already an owner {name}; to give them another key, use --replaces")
        return f"owner {key_id} {name or ''}"

    if name is not None and not (name.isprintable() and name.split(" ") == name.split() and "#" not in name):
        raise PlanchainError(f"{name!r} cannot name an owner: use words with single spaces, and no `#`")
    _check_no_agent(keeper, key_id)
    amend_trust(keeper, line)


def add_successor(keeper: Keeper, new: str, old: str) -> None:
    def line(trust: Trust) -> str:
        if new != old and succeeds(trust, new, old):
            return ""
        _check_unknown(trust, new)
        if is_log_key(trust, old):
            return f"log {verifier_key(trust.origin, new)}"
        if (name := trust.name_of(old)) is None:
            raise PlanchainError(f"{old} is neither an owner's key nor a log key of this ledger")
        return f"owner {new} {name}" + (f"\nname {new} {trust.names[old]}" if old in trust.names else "")

    _check_no_agent(keeper, new)
    amend_trust(keeper, line)


def distrust(keeper: Keeper, key_id: str, start: int | None = None) -> int:
    """From the entry `start`, or else from the next one. Returns the first entry for which the key does not count."""

    def line(trust: Trust) -> str:
        size = keeper.store.size()  # under the write lock, so that nothing which the key signed in time is disowned
        if start is not None and start > size:
            raise PlanchainError(f"the log's next entry is number {size}, and a key cannot be distrusted from later")
        if {key.key_id for key in trust.logs}.difference(trust.distrusted) == {key_id}:
            raise PlanchainError("no other key could sign checkpoints; run `planchain keys rotate log` first")
        return f"distrust {key_id} from {size if start is None else start}"

    amend_trust(keeper, line)
    return keeper.trust().distrusted[key_id]


def disowned(keeper: Keeper, key_id: str, start: int) -> Disowned:
    count, first, runs = 0, None, set()
    for row in keeper.rows(Query(start=start)):
        if split(row.envelope).signer == key_id:
            count, first = count + 1, row.number if first is None else first
            runs.add(row.run)
    return Disowned(count, first, sorted(runs))


class Rotation:
    """The files of one key's rotation. Use it within `changing`."""

    def __init__(self, keys: KeyFolder, name: str) -> None:
        self._keys, self._name = keys, name
        self._new, self._old = (keys.folder / "rotating" / f"{name}.{age}.pem" for age in ("new", "old"))
        self._switched = exists(self._old) and not exists(self._new)
        self.old = identity(self._old if self._switched else keys.path(name))

    def successor(self, passphrase: Callable[[], bytes | None]) -> Path:
        """The new key's file, made if this rotation has none yet."""
        if self._switched:
            return self._keys.path(self._name)
        if not exists(self._new):
            self._keys.save(LocalKey(), self._new, passphrase())
            sync_folder(self._keys.folder)
        return self._new

    def switch(self) -> None:
        """Only once every ledger trusts the successor."""
        if not self._switched:
            write_whole(self._old, [self._keys.path(self._name).read_bytes()])
            _move(self._new, self._keys.path(self._name))
            self._switched = True

    def finish(self) -> Path:
        """The old key is put aside, not deleted: a ledger that was left out may still know no other."""
        retired = self._keys.folder / "retired" / f"{self._name}-{self.old.removeprefix('did:key:')}.pem"
        retired.parent.mkdir(mode=0o700, exist_ok=True)
        sync_folder(self._keys.folder)
        for draft in self._old.parent.glob(".*"):  # copies of keys that a crash has left
            draft.unlink()
        _move(self._old, retired)
        return retired


@contextlib.contextmanager
def changing(keys: KeyFolder) -> Iterator[None]:
    """One change of a folder's keys at a time."""
    folder = os.open(keys.folder, os.O_RDONLY)
    try:
        if not wait_for_lock(folder, 0):
            raise PlanchainError(f"another process is changing the keys in {keys.folder}")
        yield
    finally:
        os.close(folder)


def unfinished(keys: KeyFolder) -> list[str]:
    """The names of the keys whose rotation has begun and not ended."""
    return sorted({path.name.partition(".")[0] for path in keys.folder.glob("rotating/[!.]*.pem")})


def identity(path: Path) -> str:
    return public_half(path) or LocalKey.load(path).key_id


def _check_unknown(trust: Trust, key_id: str) -> None:
    if key_id in trust.distrusted:
        raise PlanchainError(f"{key_id} is distrusted for good; make a new key")
    if (name := trust.name_of(key_id)) is not None:
        raise PlanchainError(f"{key_id} already belongs to the owner {name}")
    if is_log_key(trust, key_id):
        raise PlanchainError(f"{key_id} is already a key of the log")


def _check_no_agent(keeper: Keeper, key_id: str) -> None:
    """An audit refuses a plan whose agent holds an owner's key, however much later it became one."""
    for row in keeper.rows(Query(kinds=("plan",))):
        if cast("Plan", unsafe_reopen(row.envelope).record).holder == key_id:
            raise PlanchainError(f"{key_id} is the key of the agent {row.run}; make a new key")


def _move(source: Path, target: Path) -> None:
    os.replace(source, target)
    sync_folder(target.parent)
    sync_folder(source.parent)
