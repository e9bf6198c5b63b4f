"""Who is giving answers inside a runtime, whose own pause has no place for a name."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Person(NamedTuple):
    name: str | None
    why: str | None = None


_answering: ContextVar[Person] = ContextVar("planchain_answering")


@contextlib.contextmanager
def answered_by(name: str, *, why: str | None = None) -> Iterator[None]:
    """Around the resumption of a paused agent: the answers that are logged meanwhile name this person and reason."""
    token = _answering.set(Person(name, why))
    try:
        yield
    finally:
        _answering.reset(token)


def answering() -> Person:
    """Hooks and the gateway run no code of the user's, so they are told through the environment."""
    return _answering.get(Person(os.environ.get("PLANCHAIN_ANSWERED_BY")))
