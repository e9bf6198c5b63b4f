"""SQLite says "disk I/O error" for a full, a failing and a read-only disk alike, and Python cannot get its errno."""

import errno
import os
import sqlite3
import tempfile
from pathlib import Path

_VAGUE = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
_PAGE = 4096


def why_read_only(database: Path) -> str:
    return os.strerror(errno.EROFS if os.statvfs(database).f_flag & os.ST_RDONLY else errno.EACCES)


def cause(error: Exception, database: Path) -> str:
    """What the system says to a like write, where that fails too."""
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if not isinstance(error, sqlite3.Error) or getattr(error, "sqlite_errorcode", 0) & 0xFF not in _VAGUE:
        return str(error)
    try:
        end = max((file.stat().st_size for file in database.parent.glob(f"{database.name}*")), default=0)
        with tempfile.TemporaryFile(dir=database.parent, buffering=0) as probe:
            os.pwrite(probe.fileno(), bytes(_PAGE), end)  # the rest is a hole
    except OSError as refusal:
        return f"{error}: {refusal.strerror}"
    return f"{error} ({error.sqlite_errorname})"
