"""One audit, with a part of it in a process on each core."""

import contextlib
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from ctypes import c_int64
from pathlib import Path
from typing import NamedTuple

from planchain._errors import PlanchainError
from planchain._scratch import Scratch
from planchain_verifier.auditing import Audit, CheckedPart, Part, Saved, check_part, conclude, first_fault
from planchain_verifier.log import Invalid, Trust

from . import state_file

_WORTH_A_PROCESS = 2 * 2**20  # bytes of export; with less, starting one takes longer than its part
_NO_FAULT = 2**62

Progress = Callable[[int, int], object]


class _Work(NamedTuple):
    export: Path
    trust: Trust
    checkpoints: Sequence[str]
    state: Path | None
    saved: Saved | None
    layers: Sequence[Path | None]  # by part: where it leaves its state, if that is to be saved


class _OvertakenError(Exception):
    """Another part has found a fault at an earlier entry."""


def audit_file(
    export: Path,
    trust: Trust,
    *,
    checkpoints: Sequence[str] = (),
    allow_missing: bool = False,
    jobs: int | None = None,
    state: Path | None = None,
    progress: Progress | None = None,
) -> Audit:
    """As `audit`. It begins from `state` if that holds an earlier audit, and saves its own there if it passes."""
    if (real := export.resolve()).is_file() and not real.is_relative_to("/dev"):
        export, jobs = real, jobs or max(1, min(_cores(), real.stat().st_size // _WORTH_A_PROCESS))
    else:  # a pipe can be read only once, and another process has other descriptors
        jobs = 1
    saved = state_file.read_saved(state) if state else None
    with tempfile.TemporaryDirectory() as folder:
        layers = [Path(folder, str(number)) for number in range(jobs)]
        work = _Work(export, trust, checkpoints, state, saved, layers if state else [None] * jobs)
        parts = _in_processes(work, jobs, progress) if jobs > 1 else [_check(work, Part(), progress)]
        passed, to_save = conclude(parts, trust, allow_missing=allow_missing, saved=saved)
        if state and passed.run is not None:
            raise PlanchainError("only the audit of a whole log can be saved, and this export is of one run")
        if state:
            state_file.save(state, layers, saved, to_save)
    return passed


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _check(work: _Work, part: Part, progress: Progress | None) -> CheckedPart:
    with (
        work.export.open("rb") as stream,
        Scratch(file=work.layers[part.number]) as own,
        state_file.layered(own, work.state, work.saved) as scratch,
    ):
        checked = check_part(
            stream, work.trust, part, checkpoints=work.checkpoints, progress=progress, scratch=scratch, saved=work.saved
        )
        if work.state:
            own.keep()
    return checked


def _in_processes(work: _Work, jobs: int, progress: Progress | None) -> list[CheckedPart]:
    context = multiprocessing.get_context("spawn")
    fault_at = context.RawValue(c_int64, _NO_FAULT)
    with ProcessPoolExecutor(jobs - 1, context, _begin_process, (fault_at,)) as pool:
        try:
            with _interrupts_held():  # the new processes inherit that for life, and the first stops them
                others = [pool.submit(_check_in_process, work, Part(number, jobs)) for number in range(1, jobs)]
            results = [_check_until_overtaken(work, Part(0, jobs), fault_at, progress), *(it.result() for it in others)]
        except BrokenExecutor:
            raise PlanchainError("a process of the audit was killed; try again with fewer --jobs") from None
        finally:
            fault_at.value = -1
    if faults := [result for result in results if isinstance(result, Invalid)]:
        raise first_fault(faults)
    return [result for result in results if isinstance(result, CheckedPart)]


@contextlib.contextmanager
def _interrupts_held() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


_shared_fault_at: list[c_int64] = []  # shared memory can be handed to a process only as it starts


def _begin_process(fault_at: c_int64) -> None:
    _shared_fault_at.append(fault_at)


def _check_in_process(work: _Work, part: Part) -> CheckedPart | Invalid | None:
    return _check_until_overtaken(work, part, _shared_fault_at[0], None)


def _check_until_overtaken(
    work: _Work, part: Part, fault_at: c_int64, progress: Progress | None
) -> CheckedPart | Invalid | None:
    def watch(entries: int, read: int) -> None:
        parent = multiprocessing.parent_process()
        if entries > fault_at.value or (parent and not parent.is_alive()):
            raise _OvertakenError
        if progress:
            progress(entries, read)

    try:
        return _check(work, part, watch)
    except _OvertakenError:
        return None
    except Invalid as fault:
        fault_at.value = min(fault_at.value, _NO_FAULT if fault.index is None else fault.index)
        return fault
