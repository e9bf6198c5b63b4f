"""From what a tool was asked to do, to what the verifier judges: call, facts, effects."""

import os
from collections.abc import Mapping
from typing import Any, cast

from planchain_schemas._details import Call, Facts
from planchain_schemas._effects import Fault, Reading
from planchain_schemas._errors import Malformed, TooLarge
from planchain_schemas._limits import MAX_TOOL_NAME
from planchain_schemas._values import normalise
from planchain_verifier._hiding import hide
from planchain_verifier._standing import Standing
from planchain_verifier._survey import Attempt
from planchain_verifier._wording import printable

from .._effects import Disk, LiveDisk, read_call


def observe(standing: Standing, tool: str, args: object, directory: str | os.PathLike[str] | None = None) -> Attempt:
    """Look at the call, and at this machine's disk. Whatever `args` is, this returns something to judge."""
    try:
        name = tool if type(tool) is str and tool.isascii() else normalise(tool)
        if type(name) is not str or not 0 < len(name) <= MAX_TOOL_NAME or "\0" in name:
            raise Malformed(f"a tool's name must be text of 1 to {MAX_TOOL_NAME} characters")
        tool = name  # a member of a `StrEnum` is its value
        if isinstance(args, Malformed):  # the runtime's text could not be parsed
            raise args
        if args is not None and type(args) is not dict and not isinstance(args, Mapping):
            raise Malformed(f"the arguments must be a map of names to values, not {type(args).__name__}")
        values = {} if args is None else hide(standing, tool, cast("dict[str, Any]", normalise(args)))
        if directory is not None:
            directory = os.path.join(standing.root.workspace, directory)
        if not standing.tool(tool).needs_reading(values):
            return Attempt(tool, values, facts=None if directory is None else Facts(directory=directory))
        disk = LiveDisk(directory)
        reading = derive(standing, Call(tool=tool, args=values), disk)
        return Attempt(tool, values, None, disk.facts(), reading)
    except Exception as error:  # a hostile mapping or model can raise anything while it is read
        return faulty(tool, error)


def faulty(tool: object, error: Exception) -> Attempt:
    cause = str(error) if isinstance(error, Malformed) else f"the call could not be read ({type(error).__name__})"
    code = "too_large" if isinstance(error, TooLarge | RecursionError | MemoryError) else "unreadable"
    fault = Fault.checked({"code": code, "message": printable(cause[:1].upper() + cause[1:], 600)})
    return Attempt(printable(tool if isinstance(tool, str) else "?")[:MAX_TOOL_NAME], {}, fault)


def derive(standing: Standing, call: Call, disk: Disk) -> Reading | None:
    view = standing.tool(call.tool)
    if call.fault or not view.needs_reading(call.args):
        return None
    root = standing.root
    paths, urls = view.texts_to_read(call.args)
    derived = read_call(
        call, view.contract, disk, workspace=root.workspace, home=root.home, paths=sorted(paths), urls=sorted(urls)
    )
    return Reading(
        salt=os.urandom(16),
        effects=derived.effects,
        fault=derived.fault,
        paths=derived.paths or None,
        urls=derived.urls or None,
    )
