"""What is known about a call so far. Reading goes on after a fault, so that deny rules see all that is known."""

from collections.abc import Iterator
from contextlib import contextmanager

from planchain_schemas import Malformed
from planchain_schemas.effects import Effect, Fault

from .limits import Meter, Work


class Unreadable(Malformed):
    """The effects cannot be worked out. The message says what to write instead."""


def shown(text: str) -> str:
    """Quote the caller's text in a message: short, on one line and free of control characters."""
    clipped = text if len(text) <= 80 else text[:79] + "…"
    return "`" + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in clipped) + "`"


class Findings:
    def __init__(self, rules_version: int, confining: str | None = None) -> None:
        self.confining = confining  # the workspace, if a plan of the lineage has a `confined` rule
        self.rules_version = rules_version  # a verifier of version 1 knows none of the fields that came later
        self.effects: list[Effect] = []
        self.fault: Fault | None = None
        self.meter = Meter()
        self._paths: set[Effect] = set()

    def add(self, effect: Effect) -> None:
        self.meter.spend(Work.EFFECTS)
        if effect.kind in ("read", "write"):  # a command uses a file once, but each request counts
            if effect in self._paths:
                return
            self._paths.add(effect)
        self.effects.append(effect)

    def refuse(self, message: str, *, in_shell: bool = True) -> None:
        # A person may approve a shell line that was not understood, so such a fault must not hide another kind.
        if self.fault is None or (self.fault.in_shell and not in_shell):
            self.fault = Fault(code="unreadable", message=message, in_shell=in_shell)

    @contextmanager
    def attempt(self, *, in_shell: bool = True) -> Iterator[None]:
        try:
            yield
        except Unreadable as error:
            self.refuse(str(error), in_shell=in_shell)
