"""One command about to run, and the state of the shell around it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from planchain._effects.files import Files, Kind
from planchain._effects.limits import MAX_DIRECTORIES
from planchain._effects.resolve import absolute, tidy
from planchain._effects.searches.filters import EVERYTHING, Filter
from planchain_schemas import TooLarge
from planchain_schemas.effects import Word

from .words import Found, Stream, Unordered, Value, known

# The redirections that opened these have been counted, and only in this direction.
_NO_EFFECT = {
    "read": ("/dev/null", "/dev/stdin", "/dev/fd/0"),
    "write": ("/dev/null", "/dev/stdout", "/dev/stderr", "/dev/fd/1", "/dev/fd/2"),
}


class Spot(NamedTuple):
    """A directory that the shell may be in, as `pwd` would print it."""

    directory: str
    previous: str | None = None
    stack: tuple[str, ...] = ()


Spots = tuple[Spot, ...]


class Outcome(NamedTuple):
    """Where the shell may be after a command."""

    succeeded: Spots
    failed: Spots

    @property
    def either(self) -> Spots:
        return union(self.succeeded, self.failed)


def union(*groups: Iterable[Spot]) -> Spots:
    spots = tuple(dict.fromkeys(spot for group in groups for spot in group))
    if len(spots) > MAX_DIRECTORIES:
        raise TooLarge(f"the line may be in more than {MAX_DIRECTORIES} directories; follow each `cd` with `&&`")
    return spots


@dataclass(frozen=True)
class Context:
    spots: Spots
    home: str | None
    vouched: bool
    posix: bool = False
    depth: int = 0
    assignments: tuple[Word, ...] = ()
    piped: bool = False  # standard input is certainly a pipe
    heredoc: Word | None = None
    builtins: bool = True  # false where a program, not the shell, starts the command
    repeats: bool = False  # the command may run any number of times
    possible: bool = False  # the command is one that another program may start, such as `uv run`
    effect: int = 0  # the command's place among the effects

    @property
    def directories(self) -> list[str]:
        return list(dict.fromkeys(spot.directory for spot in self.spots))

    @property
    def unmoved(self) -> Outcome:
        return Outcome(self.spots, self.spots)


class Runner(Protocol):
    """What wrappers and builtins need from the walk."""

    files: Files
    may_have_ended: bool  # with status 0, so that success no longer vouches for what follows

    def run(self, values: list[Value], context: Context) -> Outcome: ...

    def script(self, text: str, context: Context) -> Outcome: ...

    def launch(self, values: list[Value], context: Context) -> None: ...

    def imply(self, flag: str, context: Context) -> None: ...


@dataclass(frozen=True)
class Site:
    """A command's view of the files from one directory."""

    files: Files
    directory: str

    def path(self, value: Value) -> str:
        return absolute(value if isinstance(value, Unordered) else known(value, "the file"), self.directory)

    def use(
        self, kind: Kind, value: Value, *, recursive: bool = False, through_links: bool = False, by: Filter = EVERYTHING
    ) -> None:
        with self.files.findings.attempt():
            if isinstance(value, Found):
                for root, selection in value.selections(whole_folders=recursive):
                    self.files.use(kind, root, recursive=True, through_links=True, by=selection)
            elif not isinstance(value, Stream):
                path = self.path(value)
                if ".." in path or tidy(path) not in _NO_EFFECT[kind]:
                    self.files.use(kind, path, recursive=recursive, through_links=through_links, by=by)

    def remove(self, value: Value, *, recursive: bool) -> None:
        with self.files.findings.attempt():
            if not isinstance(value, Found):
                self.files.remove(self.path(value), recursive=recursive)
                return
            if value.through_links:
                self.use("write", value)
            for root, selection in value.selections(whole_folders=recursive):
                self.files.remove(root, recursive=True, by=selection)
