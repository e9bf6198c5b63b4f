"""The files beneath a SQLite connection, which goes on writing to them when they have been moved or deleted."""

import errno
import os
import stat
from collections.abc import Iterable
from pathlib import Path

from planchain._errors import LedgerError
from planchain._files import exists

_IDENTITY = slice(stat.ST_INO, stat.ST_DEV + 1)


class OpenFiles:
    """What the paths held when a connection was made. Without `shared` memory, it cannot follow another writer."""

    def __init__(self, database: Path, *, shared: bool) -> None:
        self._database, self._shared = database, shared
        self._paths = [f"{database}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._opened = [_status(path) for path in self._paths]
        present = ((path, then) for path, then in zip(self._paths, self._opened, strict=True) if then)
        self._identities = [(os.fsencode(path), then[_IDENTITY]) for path, then in present][::-1]  # the database last
        self.size = self._opened[0].st_size if self._opened[0] else 0

    def check(self) -> int:
        """Returns the database's size."""
        now = None
        try:
            for path, identity in self._identities:
                if (now := os.stat(path))[_IDENTITY] != identity:
                    raise replaced(self._database)
        except (FileNotFoundError, NotADirectoryError):
            raise replaced(self._database) from None
        if not self._shared and _written(map(_status, self._paths)) != _written(self._opened):
            raise LedgerError(f"{self._database} was written while it was being read; try again")
        return now.st_size if now and self._opened[0] else 0

    def check_same_database(self) -> None:
        """Before connecting again. The other two files come and go with connections."""
        now, then = _status(self._paths[0]), self._opened[0]
        if not (now and then and os.path.samestat(now, then)):
            raise replaced(self._database)

    def sync(self) -> None:
        """What another process has committed and not yet synced is in the write-ahead log."""
        if self._opened[1]:
            with open(self._paths[1], "rb") as file:
                try:
                    os.fsync(file.fileno())
                except OSError as error:
                    if error.errno != errno.EINVAL:  # a file system that nobody can write
                        raise


def replaced(database: Path) -> LedgerError:
    return LedgerError(
        f"{database} was moved, replaced or deleted while it was open; put it back, or restart this process to use "
        "what is there now"
    )


def is_read_only(database: Path) -> bool:
    return not all(os.access(path, os.W_OK) for path in (database, database.parent)) and exists(database)


def read_only_options(database: Path) -> str:
    """SQLite needs a write-ahead log and shared memory to follow other writers, and cannot make them here."""
    if not exists(Path(f"{database}-wal")):
        return "immutable=1"
    return "mode=ro" if exists(Path(f"{database}-shm")) else "mode=ro&vfs=unix-none"


def _written(files: Iterable[os.stat_result | None]) -> list[int | None]:
    return [file.st_mtime_ns if file else None for file in files]


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
