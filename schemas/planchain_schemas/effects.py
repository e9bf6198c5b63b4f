"""What a call would do, as the ledger worked it out. An audit judges these and parses no shell line or URL."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .model import Count, Many, Model, Salt


class _Effect(Model):
    part: Count = 0  # which command of a shell line, from 1; 0 outside one
    vouched: bool = True  # the call's success proves that this happened and succeeded
    repeats: bool = False  # it happens an unknown number of times


class PathEffect(_Effect):
    kind: Literal["read", "write"]
    path: str  # absolute, with `..` and symlinks resolved
    written: Many[str] = ()  # other absolute names that lead there, such as the path as written; for loose matching
    beneath: str | None = None  # a key of `Facts.beneath`: each name listed there counts too, joined to this path


class FetchEffect(_Effect):
    kind: Literal["fetch"]
    scheme: str
    host: str
    port: Count | None = None  # None for the scheme's default
    path: str


class Unknown(Model):
    """A shell word that is not known until it runs: a variable, a substitution or a glob."""

    text: str  # as written; for messages only
    prefix: str = ""  # what it certainly starts and ends with, if it stays one word
    suffix: str = ""
    splits: bool = False  # it may become no word or several


Word: TypeAlias = str | Unknown


class ShellEffect(_Effect):
    kind: Literal["shell"]
    assignments: Many[Word] = ()  # NAME=VALUE, before the program
    words: Many[Word]  # the program, then its arguments, with quoting removed


Effect: TypeAlias = Annotated[PathEffect | FetchEffect | ShellEffect, Field(discriminator="kind")]


class Fault(Model):
    """Why a call, or part of it, could not be read."""

    code: Literal["unreadable", "too_large"]
    message: str
    in_shell: bool = False  # a shell line that was not understood, about which a root plan may choose to ask


class Reading(Model):
    """The ledger's side of an action's detail. An action that is judged by name and arguments alone has none."""

    salt: Salt
    effects: Many[Effect] = ()  # with a fault: those that are known all the same. They restrict and never grant
    fault: Fault | None = None
    paths: dict[str, PathEffect] | None = None  # for `{path}` constraints, by the argument's text
    urls: dict[str, FetchEffect] | None = None  # for `{url}` constraints; text that is no URL is left out
