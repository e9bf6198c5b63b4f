"""The part of the shell's syntax that is understood."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias


class Piece(NamedTuple):
    """Part of a word. `one` and `many` are expansions that stay one word or may split; a `stream` is `<(…)`."""

    kind: Literal["bare", "quoted", "one", "many", "stream"]
    text: str = ""
    script: "Node | None" = None
    variable: str = ""  # as written


class Spelling(NamedTuple):
    """A word as written."""

    source: str
    pieces: list[Piece]

    @property
    def bare(self) -> str | None:
        return self.pieces[0].text if len(self.pieces) == 1 and self.pieces[0].kind == "bare" else None


@dataclass
class Redirect:
    descriptor: int | None
    operator: str
    target: Spelling  # of a heredoc: its delimiter until the body has been read, then its body


@dataclass
class Command:
    words: list[Spelling] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


@dataclass
class Token:
    """An operator, a reserved word, or a whole simple command."""

    text: str
    command: Command = field(default_factory=Command)  # a closing token has the redirects that follow it
    negated: bool = False


@dataclass
class Sequence:
    steps: list["Node"]
    repeats: bool = False  # the commands of a line that was not understood, which may be in a loop


@dataclass
class Background:
    body: "Node"


@dataclass
class Chain:
    first: "Node"
    rest: list[tuple[str, "Node"]]  # each after its `&&` or `||`


@dataclass
class Pipeline:
    stages: list["Node"]
    negated: bool


@dataclass
class Group:
    body: "Node"
    redirects: list[Redirect]
    subshell: bool


@dataclass
class Conditional:
    branches: list[tuple["Node", "Node"]]
    otherwise: "Node"


Node: TypeAlias = Command | Sequence | Background | Chain | Pipeline | Group | Conditional

COMMAND = "c"  # stands for any simple command in the text that the grammar sees
