"""What a call would do, as the ledger worked it out. An audit judges these and parses no shell line or URL."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from .model import Count, Many, Model, Salt


class _Effect(Model):
    part: Count = 0  # which command of a shell line, from 1; 0 outside one
    vouched: bool = True  # the call's success proves that this happened and succeeded
    repeats: bool = False  # it happens an unknown number of times
    possible: bool = False  # a program whose effects are not known may do this: it is restricted, and needs no grant


class PathEffect(_Effect):
    kind: Literal["read", "write"]
    path: str  # absolute, with `..` and symlinks resolved
    written: Many[str] = ()  # other absolute names that lead there, such as the path as written; for loose matching
    beneath: str | None = None  # a key of `Facts.beneath`: each name listed there counts too, joined to this path
    makes_folder: bool = False  # the write only makes an empty folder


class FetchEffect(_Effect):
    kind: Literal["fetch"]
    scheme: str
    host: str
    port: Count | None = None  # None for the scheme's default
    path: str
    every_path: bool = False  # a connection, whose requests cannot be seen


class Unknown(Model):
    """A shell word that is not known until it runs: a variable, a substitution or a glob."""

    text: str  # as written; for messages only
    prefix: str = ""  # what it certainly starts and ends with, if it stays one word
    suffix: str = ""
    splits: bool = False  # it may become no word or several
    is_default: bool = False  # it is not written at all, and stands for a name such as the present branch's


Word: TypeAlias = str | Unknown


class CommandArgument(Model):
    """A flag, a flag with its value, or an operand."""

    names: Many[str] = ()  # each name of the flag, such as `-f` and `--force`
    value: Word | None = None
    optional: bool = False  # the flag may stand without it, or it may be the next operand
    abbreviated: bool = False  # the flag may be any whose name starts like one of these


class Meaning(Model):
    """One way to understand a command, from what the ledger knows of its program. Only restrictions look at it."""

    programs: Many[str]  # the names of one program, such as `pip3` and `pip`
    subcommands: Many[Many[str]] = ()  # each way to write the subcommand, such as `rm` and `container rm`
    arguments: Many[CommandArgument] = ()  # in order, and then those that they imply
    namesakes: Many[str] = ()  # its words that also name another subcommand, as `push` does in `git stash push`


class ShellEffect(_Effect):
    kind: Literal["shell"]
    assignments: Many[Word] = ()  # NAME=VALUE, before the program
    words: Many[Word]  # the program, then its arguments, with quoting removed
    variables: Many[Word] = ()  # NAME=VALUE, set by this or an earlier command of the line; for restrictions
    plain_words: Many[Word] = ()  # the same without harmless flags before the subcommand; a grant may match either
    meanings: Many[Meaning] = ()  # a restriction holds if it fits any of them
    # These three are worked out only under a plan with a `confined` rule.
    steered: str | None = None  # the flag or file, in words, that chooses what it runs
    program_files: Many[str] = ()  # real paths of its program and that program's helpers
    dry_run: bool = False  # it only shows what it would publish or deploy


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
    hosts: dict[str, Many[str]] | None = None  # for `{host}`, the same: its one host
    links: dict[str, Many[str]] | None = None  # for `{links}`: the host of each link, unless one cannot be read
