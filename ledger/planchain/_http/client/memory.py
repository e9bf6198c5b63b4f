"""Caches that threads share without a lock, and that stay small in a process that runs for months."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


def keep(memory: dict[Key, Value], key: Key, value: Value, *, limit: int = 1024) -> None:
    """At the limit, the oldest quarter is forgotten."""
    if len(memory) >= limit:
        for old in list(memory)[: limit // 4]:
            memory.pop(old, None)
    memory[key] = value
