"""Applies a tool's contract to one call."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from planchain_schemas import Malformed, TooLarge
from planchain_schemas.details import Call
from planchain_schemas.effects import Effect, Fault, FetchEffect, PathEffect
from planchain_schemas.records import RULES_VERSION
from planchain_schemas.scope import Argument, Contract
from planchain_verifier.rules import CONNECT_TOOL

from .confined import in_sandbox
from .disk import Disk
from .files import Files
from .findings import Findings, Unreadable, shown
from .limits import MAX_EFFECTS
from .patch import read_patch
from .resolve import absolute
from .searches.filters import EVERYTHING, AllNames, Filter
from .searches.globs import globbed
from .searches.tools import TOOL_FILTERS
from .urls import read_url

_JAVASCRIPT_SPACE = "\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(
    map(chr, range(0x2000, 0x200B))
)


class Derived(NamedTuple):
    effects: tuple[Effect, ...]  # with a fault: those that are known all the same
    fault: Fault | None
    paths: dict[str, PathEffect]
    urls: dict[str, FetchEffect]


def read_call(
    call: Call,
    contract: Contract | None,
    disk: Disk,
    *,
    workspace: str,
    home: str | None,
    paths: Iterable[str] = (),
    urls: Iterable[str] = (),
    rules_version: int = RULES_VERSION,
    confines: bool = False,
) -> Derived:
    """Derive a call's effects, and read the texts that `{path}` and `{url}` constraints ask about.

    Nothing in the call makes this raise: what cannot be read becomes the fault.
    """
    if call.fault:
        return Derived((), call.fault, {}, {})
    findings = Findings(rules_version, workspace if confines else None)
    arguments = contract.arguments if contract else ()
    read_paths: dict[str, PathEffect] = {}
    try:
        with findings.attempt(in_shell=False):
            files = Files(disk, findings)
            directories = _directories(call, arguments, files, workspace)
            read_paths = _read_paths(paths, directories, Files(disk, findings))
            _read_arguments(call, arguments, directories, files, home)
    except TooLarge as error:
        findings.fault = Fault(code="too_large", message=str(error))
    effects = sorted(findings.effects, key=lambda effect: effect.part)
    if confines and (inside := [in_sandbox(effect, workspace) for effect in effects]) != effects and disk.is_confined():
        effects = inside
    return Derived(tuple(effects), findings.fault, read_paths, _read_urls(urls))


def _directories(call: Call, arguments: Iterable[Argument], files: Files, workspace: str) -> list[str]:
    """Where relative paths start: one place, unless tools disagree on what the given one means."""
    start = workspace if files.disk.directory is None else absolute(files.disk.directory, workspace)
    given = [text for argument in arguments if argument.role == "directory" for text in _texts(call, argument)]
    if len(given) > 1:
        raise Unreadable("the call names several working directories; give one")
    return files.spellings(given[0] or ".", start) if given else [start]


def _read_arguments(
    call: Call, arguments: Iterable[Argument], directories: list[str], files: Files, home: str | None
) -> None:
    lines: list[str] = []
    for argument in arguments:
        with files.findings.attempt(in_shell=False):
            texts = _texts(call, argument)
            if argument.role == "shell":
                lines += texts
                continue
            for text in texts:
                with files.findings.attempt(in_shell=False):
                    _read_text(text, call, argument, directories, files)
    if lines:
        from .shell import read_lines

        read_lines(lines, directories, files, home)


def _read_text(text: str, call: Call, argument: Argument, directories: list[str], files: Files) -> None:
    if argument.role == "fetch":
        url = read_url(text)
        files.findings.add(url.model_copy(update={"every_path": True}) if call.tool == CONNECT_TOOL else url)
    for directory in directories:
        if argument.role == "patch":
            read_patch(text, directory, files)
        elif argument.filter == "globs":
            files.use("read", directory, recursive=True, through_links=True, by=globbed(text, directory))
        elif argument.role == "read" or argument.role == "write":
            texts = _with_trimmed(text) if files.findings.rules_version > 1 else [text]
            for path in (path for text in texts for path in files.spellings(text, directory)):
                files.use(argument.role, path, recursive=argument.recursive, by=_filter(call, argument))


def _with_trimmed(text: str) -> list[str]:
    """Some tools trim a path after Planchain has seen it, so both texts count."""
    trimmed = text.strip(_JAVASCRIPT_SPACE)
    return [text] if trimmed == text else [text, trimmed or "."]


def _filter(call: Call, argument: Argument) -> Filter:
    if argument.filter:
        return TOOL_FILTERS[argument.filter](call.args)
    return EVERYTHING if argument.role == "write" else AllNames()


def _texts(call: Call, argument: Argument) -> list[str]:
    value = call.args.get(argument.name)
    values = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
    if len(values) > MAX_EFFECTS:
        raise TooLarge(f"the argument {shown(argument.name)} lists more than {MAX_EFFECTS:,} items; split the call")
    if not values and argument.default is not None:
        return [argument.default]
    if not values and not argument.optional:
        raise Unreadable(f"the argument {shown(argument.name)} is missing or empty; give it as text")
    if not all(isinstance(item, str) for item in values):
        raise Unreadable(f"the argument {shown(argument.name)} must be text, or a list of texts")
    return values


def _read_paths(texts: Iterable[str], directories: list[str], files: Files) -> dict[str, PathEffect]:
    found = {}
    for text in sorted(set(texts)):
        with suppress(Malformed):
            spellings = [path for directory in directories for path in files.spellings(text, directory)]
            if len(spellings) == 1:
                place = files.locate(spellings[0])
                found[text] = PathEffect(kind="read", path=place.real, written=place.written)
    return found


def _read_urls(texts: Iterable[str]) -> dict[str, FetchEffect]:
    found = {}
    for text in texts:
        with suppress(Malformed):
            found[text] = read_url(text)
    return found
