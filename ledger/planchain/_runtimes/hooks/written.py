"""The files that a turn has changed, inside its task and outside it.

A call that was allowed may still be declined or fail, so each file is compared with what it was before the call.
"""

import os
from collections.abc import Iterator, Sequence

from planchain._api.run import Run
from planchain_schemas.effects import PathEffect
from planchain_verifier.explain import printable
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.rules import Attempt, attempt_of, covered_writes, open_details

from .notes import OpenCall, Write

_SHOWN = 8


def writes_of(run: Run, call: OpenCall, tool: str) -> Iterator[Write]:
    lineage = run._lineage()
    contract = lineage.contract(tool)
    may_write = contract and any(argument.role in ("write", "shell", "patch") for argument in contract.arguments)
    if may_write and (lineage.tasks or lineage.needing_task) and (attempt := _attempt(run, call.record)):
        for number, effect, inside in covered_writes(lineage, attempt):
            # A change deep in a folder does not show on the folder.
            before = None if effect.beneath and call.prompt is None else _state(effect.path)
            yield Write(record=call.record, effect=number, inside=inside, before=before)


def summary(run: Run, writes: Sequence[Write]) -> list[str]:
    workspace = run._lineage().root.workspace
    attempts = {record: _attempt(run, record) for record in {write.record for write in writes}}
    inside: dict[str, None] = {}
    outside: dict[str, None] = {}
    for write in writes:
        if (attempt := attempts[write.record]) and attempt.reading:
            effect = attempt.reading.effects[write.effect]
            if isinstance(effect, PathEffect) and _state(effect.path) != write.before:
                name = effect.path.removeprefix(f"{workspace}/") + ("/" if effect.beneath else "")
                (inside if write.inside else outside)[name] = None
    lists = (("inside", list(inside)), ("outside", list(outside)))
    return [f"Changed {where} the task: {_listed(names)}." for where, names in lists if names]


def _attempt(run: Run, record: str) -> Attempt | None:
    row = run._backend.find(record)
    details = open_details(unsafe_reopen(row.envelope).record, row.detail, row.reading)
    return attempt_of(details) if details.detail and details.reading else None


def _state(path: str) -> tuple[int, ...]:
    try:
        status = os.lstat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else ""
    return ", ".join(printable(name, 150) for name in names[:_SHOWN]) + more
