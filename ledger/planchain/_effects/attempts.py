"""From what a tool was asked to do, to what the verifier judges: call, facts, effects."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, cast

from planchain_schemas.details import Call, Facts, Worktree
from planchain_schemas.effects import Effect, Fault, PathEffect, Reading
from planchain_schemas.errors import Malformed, TooLarge
from planchain_schemas.limits import MAX_TOOL_NAME
from planchain_schemas.scope import Contract
from planchain_schemas.values import normalise
from planchain_verifier.explain import printable
from planchain_verifier.rules import Attempt, Lineage, argument_values, hide, plan_objections, runs_outside

from . import Derived, Disk, LiveDisk, read_call
from .links import host_of, hosts_of_links
from .samples import with_selections
from .tree import one_look
from .worktrees import MadeByAgent, worktrees_reached


def observe(
    lineage: Lineage,
    tool: str,
    args: object,
    directory: str | os.PathLike[str] | None = None,
    made_by_agent: MadeByAgent | None = None,
    *,
    can_confine: bool = False,
) -> Attempt:
    """Look at the call, and at this machine's disk. Whatever `args` is, this returns something to judge.

    With `can_confine`, the caller will run a shell line in the sandbox if the attempt says so.
    """
    try:
        name = tool if type(tool) is str and tool.isascii() else normalise(tool)
        if type(name) is str and len(name) > MAX_TOOL_NAME:
            raise TooLarge(f"a tool's name is longer than {MAX_TOOL_NAME:,} characters")
        if type(name) is not str or not name or "\0" in name:
            raise Malformed(f"a tool's name must be text of 1 to {MAX_TOOL_NAME} characters")
        tool = name  # a member of a `StrEnum` is its value
        if isinstance(args, Malformed):  # the runtime's text could not be parsed
            raise args
        if args is not None and type(args) is not dict and not isinstance(args, Mapping):
            raise Malformed(f"the arguments must be a map of names to values, not {type(args).__name__}")
        values = {} if args is None else hide(lineage, tool, argument_values(lineage, tool, args))
        if directory is not None:
            directory = os.path.join(lineage.root.workspace, directory)
        if not lineage.tool(tool).needs_reading(values):
            return Attempt(tool, values, facts=None if directory is None else Facts(directory=directory))
        call = Call(tool=tool, args=values)
        confined = can_confine and lineage.confines and _runs_only_lines(lineage.contract(tool))
        seen = look(lineage, call, directory, made_by_agent, confined=confined)
        is_plain = confined and not seen.fault and runs_outside(lineage, seen.effects)
        if is_plain and (outside := _outside(lineage, call, seen, made_by_agent)):
            return outside
        return Attempt(tool, values, None, seen.facts(lineage), seen.reading)
    except Exception as error:  # a hostile mapping or model can raise anything while it is read
        attempt = faulty(tool, error)
        if lineage.root.observe:  # it will run all the same, so it must not hide a protected path behind a bad value
            with contextlib.suppress(Exception):
                return _salvaged(lineage, attempt, args, directory)
        return attempt


def _outside(lineage: Lineage, call: Call, inside: "Look", made_by_agent: MadeByAgent | None) -> Attempt | None:
    """A line of plain commands as it would run outside. None if it is better run in the sandbox."""
    from .kept_inside import may_be_overtaken, reaches_a_remote, uses_stored_files

    directory = inside.disk.directory
    if inside.disk.relied_on_sandbox:
        seen = look(lineage, call, directory, made_by_agent)
    else:
        seen = inside._replace(disk=inside.disk.unconfined())
    attempt = Attempt(call.tool, call.args, None, seen.facts(lineage), seen.reading)
    if seen.fault or _sandbox_spares(lineage, attempt, inside):
        return None
    if may_be_overtaken(lineage, seen.effects) and not any(plan_objections(lineage, attempt)):
        if not reaches_a_remote(seen.effects):
            return None
        # It would fail inside. Its plain rule gives way instead, so that a person can decide.
        seen = look(lineage, call, directory, made_by_agent, unsettled=True)
        attempt = attempt._replace(facts=seen.facts(lineage), reading=seen.reading)
    return None if uses_stored_files(lineage, seen.effects) else attempt


def _sandbox_spares(lineage: Lineage, outside: Attempt, inside: "Look") -> bool:
    """Whether a line of plain commands is stopped only by files that the sandbox would provide, or hide."""
    if not any(plan_objections(lineage, outside)):
        return False
    return not any(plan_objections(lineage, outside._replace(facts=inside.facts(lineage), reading=inside.reading)))


def _runs_only_lines(contract: Contract | None) -> bool:
    """Whatever else a tool did would be outside the sandbox."""
    return contract is not None and {argument.role for argument in contract.arguments} - {"directory"} == {"shell"}


class Look(NamedTuple):
    """A call's effects, and all that was learnt about the disk on the way."""

    reading: Reading | None
    disk: LiveDisk
    worktrees: tuple[Worktree, ...]

    @property
    def effects(self) -> tuple[Effect, ...]:
        return self.reading.effects if self.reading else ()

    @property
    def fault(self) -> Fault | None:
        return self.reading.fault if self.reading else None

    def selection(self, effect: PathEffect) -> list[str]:
        return self.disk.selections.get(effect.beneath or "", [])

    def facts(self, lineage: Lineage) -> Facts | None:
        facts = self.disk.facts()
        if self.worktrees:
            facts = (facts or Facts()).model_copy(update={"worktrees": self.worktrees})
        if self.disk.selections:
            facts = with_selections(lineage, facts or Facts(), self.effects, self.disk)
        return facts


def look(
    lineage: Lineage,
    call: Call,
    directory: str | None,
    made_by_agent: MadeByAgent | None = None,
    *,
    confined: bool = False,
    unsettled: bool = False,
) -> Look:
    """Without `made_by_agent`, grants extend to no worktree that was added to the repository."""
    with one_look():
        reading = derive(lineage, call, disk := LiveDisk(directory, confined=confined, unsettled=unsettled))
    if reading is None or not _has_later_facts(lineage):
        return Look(reading, disk, ())
    used = [effect for effect in (*reading.effects, *(reading.paths or {}).values()) if isinstance(effect, PathEffect)]
    paths = [path for effect in used for path in (effect.path, *effect.written)]
    folders = [effect.path for effect in used if effect.beneath]
    return Look(reading, disk, worktrees_reached(lineage.root.workspace, paths, folders, made_by_agent) if used else ())


def _has_later_facts(lineage: Lineage) -> bool:
    """The clients of rules version 1 know no filters and no worktrees, and must still write and read its runs."""
    return lineage.version.number > 1


def _salvaged(lineage: Lineage, attempt: Attempt, args: Any, directory: str | os.PathLike[str] | None) -> Attempt:
    if (contract := lineage.contract(attempt.tool)) is None:
        return attempt
    values = cast("dict[str, Any]", normalise(_texts_with_effects(contract, args)))
    start = None if directory is None else os.path.join(lineage.root.workspace, directory)
    seen = look(lineage, Call(tool=attempt.tool, args=values, fault=attempt.fault), start)
    return attempt._replace(args=values, facts=seen.facts(lineage), reading=seen.reading)


def _texts_with_effects(contract: Contract, args: Mapping[str, Any]) -> dict[str, list[str]]:
    texts = {}
    for argument in contract.arguments:
        value = args.get(argument.name)
        items = value if isinstance(value, list | tuple) else [value]
        named = (os.fspath(item) for item in items if isinstance(item, str | os.PathLike))
        if found := [text.encode(errors="replace").decode() for text in named]:
            texts[argument.name] = found
    return texts


def faulty(tool: object, error: Exception) -> Attempt:
    cause = str(error) if isinstance(error, Malformed) else f"the call could not be read ({type(error).__name__})"
    code = "too_large" if isinstance(error, TooLarge | RecursionError | MemoryError) else "unreadable"
    fault = Fault.checked({"code": code, "message": printable(cause[:1].upper() + cause[1:], 600)})
    return Attempt(printable(tool if isinstance(tool, str) else "?")[:MAX_TOOL_NAME], {}, fault)


def derive(lineage: Lineage, call: Call, disk: Disk) -> Reading | None:
    view = lineage.tool(call.tool)
    if (call.fault and not call.args) or not view.needs_reading(call.args):
        return None
    root = lineage.root
    texts = view.texts_to_read(call.args)

    def read(call: Call) -> Derived:
        return read_call(
            call,
            view.contract,
            disk,
            workspace=root.workspace,
            home=root.home,
            paths=texts.get("path", ()),
            urls=texts.get("url", ()),
            rules_version=lineage.version.number,
            confines=lineage.confines,
        )

    derived = read(call)
    if root.observe and view.contract and derived.fault and not derived.fault.in_shell:
        known = _texts_with_effects(view.contract, call.args)
        derived = derived._replace(effects=read(Call(tool=call.tool, args=known)).effects)
    return Reading(
        salt=os.urandom(16),
        effects=derived.effects,
        fault=derived.fault,
        paths=derived.paths or None,
        urls=derived.urls or None,
        hosts=_hosts(host_of, texts.get("host", ())),
        links=_hosts(hosts_of_links, texts.get("links", ())),
    )


def _hosts(read: Callable[[str], tuple[str, ...]], texts: Iterable[str]) -> dict[str, tuple[str, ...]] | None:
    """A text that cannot be read is left out, and so fits no grant."""
    found = {}
    for text in texts:
        with contextlib.suppress(Malformed):
            found[text] = read(text)
    return found or None
