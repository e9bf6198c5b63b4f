"""Which store a location names."""

import contextlib
from collections.abc import Iterator

from planchain._errors import PlanchainError
from planchain._home import full_path

from .sql import SqlStore
from .sqlite import SqliteStore


def open_store(location: str, *, durable: bool = True) -> SqlStore:
    scheme, is_url, rest = location.partition("://")
    if not is_url:
        return SqliteStore(full_path(location), durable=durable)
    if scheme.lower() not in ("postgresql", "postgres"):
        raise PlanchainError(f"a log cannot be kept at {scheme[:40]}://…; name a folder or postgresql://…")
    with needs_extra("postgres"):
        from .postgres import PostgresStore
        from .postgres_pool import Database
    return PostgresStore(Database(f"postgresql://{rest}"))


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise PlanchainError(f"{error.name} is not installed; install Planchain with its `{extra}` extra") from None
