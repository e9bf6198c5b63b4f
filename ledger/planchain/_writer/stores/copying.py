"""Moving a log between stores. Two copies that both take entries would be a fork, so each step guards against one."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from planchain._errors import LedgerError, PlanchainError
from planchain._files import exists, sync_folder, write_whole
from planchain._keys.folder import KeyFolder, public_half_of
from planchain_verifier.log import Frontier, Invalid, Trust, unsafe_read_checkpoint

from . import Query, known_keys
from .sql import SqlStore
from .sqlite import SqliteStore

_LOCAL = ("sealed",)  # settings that describe one copy, not the log


def migrate(source: SqliteStore, target: SqlStore, name: str) -> int:
    """The source is sealed before the target commits, so at no moment can both be written."""
    with target.writing(durable=True), source.writing(durable=True):
        if (moved := source.setting("sealed")) not in (None, f"it has moved to {name}"):
            raise PlanchainError(f"{source.path} cannot be migrated: {moved}")
        size = _copy(source, target)
        target.size()  # a store that holds entries back sends them now, while a failure still changes nothing
        _seal(source, f"it has moved to {name}")
    return size


def backup(source: SqlStore, keys: KeyFolder, path: Path, *, all_keys: bool) -> tuple[int, list[str]]:
    """Write one moment of the log as a SQLite file. Returns its size, and the key files that it holds."""
    files = sorted(keys.folder.rglob("*") if all_keys else keys.folder.glob("log*.pem"))
    names = [str(file.relative_to(keys.folder)) for file in files if file.is_file()]
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".{path.name[:64]}.") as scratch:
        copy = SqliteStore(Path(scratch), durable=False)
        try:
            with source.snapshot(), copy.writing():
                size = _copy(source, copy)
                copy.execute("CREATE TABLE key_files (name TEXT PRIMARY KEY, content BLOB NOT NULL)")
                for name in names:
                    copy.execute("INSERT INTO key_files VALUES (?, ?)", (name, (keys.folder / name).read_bytes()))
                _seal(copy, "it is a backup; use `planchain restore`")
        finally:
            copy.disconnect()
        with copy.path.open("rb") as file:
            os.fsync(file.fileno())
        os.replace(copy.path, path)
    sync_folder(path.parent)
    known_keys.remember(_trust_of(source), source.name)
    return size, names


class Restored(NamedTuple):
    entries: int
    trust: Trust
    distrusted_since: list[str]
    revoked_tokens: bool


def restore(
    path: Path,
    target: SqlStore,
    keys: KeyFolder,
    checkpoints: Sequence[str],
    latest: Trust | None = None,
    *,
    unsafe_trust_backup: bool = False,
) -> Restored:
    """Into a place that has no entries. The backup must hold all that `checkpoints` cover.

    Keys that have changed since the backup are taken from the `latest` trust file, and from what this machine knows.
    """
    with _opened(path) as source, target.writing(durable=True):
        then = _trust_of(source)
        if latest and latest.origin != then.origin:
            raise PlanchainError(f"the trust file is of the log {latest.origin}, and the backup of {then.origin}")
        later = [*known_keys.recall(then.origin), *([latest] if latest else [])]
        if not (later or unsafe_trust_backup):
            raise PlanchainError(
                "this machine cannot tell whether a key was replaced after the backup; give the log's latest trust "
                "file with --trust FILE or, if no key has changed, add --unsafe-trust-backup"
            )
        trust = functools.reduce(known_keys.with_keys_of, later, then)
        size = _copy(source, target, checkpoints, trust)
        trust = Trust.parse(trust.text() + known_keys.distrust_lines(trust, size))
        target.set_setting("trust", trust.text())
        target.set_setting("tokens", "{}")  # nothing says which of them were revoked since
        _restore_keys(source.execute("SELECT name, content FROM key_files"), keys, trust)
        since = [key for key in trust.distrusted if key not in then.distrusted]
        return Restored(size, trust, since, source.setting("tokens") not in (None, "{}"))


def _restore_keys(named: Iterable[tuple[str, bytes]], keys: KeyFolder, trust: Trust) -> None:
    files = {}
    for name, content in named:
        if not (file := keys.folder / name).resolve().is_relative_to(keys.folder.resolve()):
            raise PlanchainError("the backup names a key outside the key folder")
        if not exists(file):
            files[file] = content
        elif file.read_bytes() != content and public_half_of(content, file) not in trust.distrusted:
            raise PlanchainError(f"{file} is another key than the backup's; move it away, or restore elsewhere")
    keys.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file, content in files.items():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(file, [content])


def _trust_of(store: SqlStore) -> Trust:
    if (text := store.setting("trust")) is None:
        raise PlanchainError("there is no ledger to copy")
    return Trust.parse(text)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[SqliteStore]:
    """On a scratch copy, since opening a store writes to it."""
    with tempfile.TemporaryDirectory() as scratch, path.open("rb") as file:
        store = SqliteStore(Path(scratch), durable=False)
        write_whole(store.path, iter(lambda: file.read(2**20), b""), sync=False)
        try:
            try:
                store.execute("SELECT 1 FROM key_files LIMIT 1")
                whole = store.execute("PRAGMA quick_check") == [("ok",)]
            except LedgerError:
                whole = False
            if not whole:
                raise PlanchainError(f"{path} is not a whole file from `planchain backup`")
            yield store
        finally:
            store.disconnect()


def _copy(source: SqlStore, target: SqlStore, checkpoints: Iterable[str] = (), trust: Trust | None = None) -> int:
    """Within a transaction of the target. The tree is built anew on the way, and held against each checkpoint."""
    if held := target.size():
        raise PlanchainError(
            f"the destination already holds {held} entries, and replacing them would fork its log; name an empty one"
        )
    trust, latest = trust or _trust_of(source), source.setting("checkpoint")
    notes = [note.replace("\r\n", "\n").strip() + "\n" for note in checkpoints]
    heads = [trust.open_checkpoint(note, witnessed=False)[0] for note in notes]
    heads += [unsafe_read_checkpoint(latest)] if latest else []
    tree = Frontier()
    for row in source.all_rows(Query()):
        hashes = b"".join(tree.append(row.stored.leaf))
        if (row.number, row.hashes) != (tree.size - 1, hashes):
            raise Invalid("damaged", "it is missing, or is not the entry that the tree holds", tree.size - 1)
        if any(head.size == tree.size and head.root != tree.root() for head in heads):
            raise Invalid("forked", f"the first {tree.size} entries are not those of the checkpoint")
        target.append(row, ())
    if (largest := max((head.size for head in heads), default=0)) > tree.size:
        raise Invalid(
            "rolled_back", f"there are {tree.size} entries, but the log once signed a checkpoint of {largest}"
        )
    for run, key, value in source.stream("SELECT run, key, value FROM cells", ()):
        target.set_cells(run, [(key, value)])
    target.execute("DELETE FROM settings")
    for name, value in source.execute("SELECT name, value FROM settings"):
        if name not in _LOCAL:
            target.set_setting(name, value)
    return tree.size


def _seal(store: SqliteStore, reason: str) -> None:
    """With triggers, which also stop a process that has the file open. It can still be read and exported."""
    if store.setting("sealed") is not None:
        return
    store.set_setting("sealed", reason)
    refusal = "SELECT RAISE(ABORT, '" + reason.replace("'", "''") + "')"
    store.execute(f"CREATE TRIGGER sealed_entries BEFORE INSERT ON entries BEGIN {refusal}; END")
    store.execute(
        f"CREATE TRIGGER sealed_settings BEFORE INSERT ON settings WHEN new.name IN ('trust', 'tokens') "
        f"BEGIN {refusal}; END"
    )
