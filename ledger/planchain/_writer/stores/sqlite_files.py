"""The files beneath a SQLite connection, which goes on writing to them when they have been moved or deleted."""

import errno
import os
from pathlib import Path

from planchain._errors import LedgerError
from planchain._files import exists


class OpenFiles:
    """What the paths held when a connection was made. Without `shared` memory, it cannot follow another writer."""

    def __init__(self, database: Path, *, shared: bool) -> None:
        self._database, self._shared = database, shared
        self._paths = [f"{database}{suffix}" for suffix in ("", "-wal", "-shm")]
        self._opened = [_status(path) for path in self._paths]
        self.size = self._opened[0].st_size if self._opened[0] else 0

    def check(self) -> int:
        """Returns the database's size."""
        found = [_status(path) for path in self._paths]
        for now, then in zip(found, self._opened, strict=True):
            if then and not (now and os.path.samestat(now, then)):
                raise replaced(self._database)
            if not self._shared and (now and now.st_mtime_ns) != (then and then.st_mtime_ns):
                raise LedgerError(f"{self._database} was written while it was being read; try again")
        return found[0].st_size if found[0] else 0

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


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
