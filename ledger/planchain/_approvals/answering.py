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
_named_in_callback: ContextVar[list[Person]] = ContextVar("planchain_named_in_callback")


@contextlib.contextmanager
def answered_by(name: str | None, *, why: str | None = None) -> Iterator[None]:
    """Log this person and reason with an answer. Use it around resuming an agent, or in the callback that answers."""
    token = _answering.set(person := Person(name or answering().name, why or answering().why))
    _named_in_callback.get([]).append(person)
    try:
        yield
    finally:
        _answering.reset(token)


@contextlib.contextmanager
def one_answer() -> Iterator[None]:
    """Around a callback and the logging of its answer, which comes after the callback's `answered_by` has ended."""
    token = _named_in_callback.set([])
    try:
        yield
    finally:
        _named_in_callback.reset(token)


def answering() -> Person:
    """Hooks and the gateway run no code of the user's, so they are told through the environment."""
    if named := _named_in_callback.get([]):
        return named[-1]
    return _answering.get(Person(os.environ.get("PLANCHAIN_ANSWERED_BY")))
