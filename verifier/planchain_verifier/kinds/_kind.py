"""What every kind of effect must provide. A kind that leaves out any of it cannot be compiled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

from planchain_schemas.effects import Effect
from planchain_schemas.scope import Rule

from .._versions import RulesVersion
from ..narrowing._comparison import Comparison
from ..patterns._constraints import CallEffect

Subject: TypeAlias = Effect | CallEffect  # what a rule is matched against
Example: TypeAlias = dict[str, Any]  # an effect, as a plan file would name it

R = TypeVar("R", bound=Rule)
E = TypeVar("E", bound=Subject)


class Kind(ABC, Generic[R, E]):
    """The rules of one kind in one list, compiled. Building it raises `Malformed` or `TooLarge` for a bad pattern."""

    name: ClassVar[str]  # its key in a plan file, and the `kind` of its rules and effects
    verb: ClassVar[str]  # as in "You may …"
    proof_order: ClassVar[int]  # kinds that are cheap to compare go first

    @abstractmethod
    def __init__(self, rules: Sequence[R], workspace: str, version: RulesVersion, open_args: bool) -> None: ...

    @abstractmethod
    def strict(self, effect: E) -> R | None:
        """The first rule that certainly fits. This is how authority is granted."""

    @abstractmethod
    def loose(self, effect: E) -> R | None:
        """The first rule that might fit. This is how authority is restricted."""

    @abstractmethod
    def widenings(self, within: Sequence[Self], comparison: Comparison) -> Iterator[Example]:
        """Effects that these rules match strictly and none of `within` does. Yielding none claims that none exists."""

    @staticmethod
    @abstractmethod
    def describe_rule(rule: R, limit: int) -> str:
        """The pattern as a plan file writes it."""

    @staticmethod
    @abstractmethod
    def describe_effect(effect: E, workspace: str, limit: int) -> str: ...
