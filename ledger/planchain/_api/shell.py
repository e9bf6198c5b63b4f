"""`Run.shell`: a line is judged, run where the plan says, and its outcome logged."""

import os
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol

from planchain._decision import Decision
from planchain._errors import ApprovalNeeded, Denied, PlanchainError
from planchain._sandbox.availability import bash, obstacle
from planchain._sandbox.sandbox import Agent, Line, Sandbox
from planchain._sandbox.tickets import sandbox_folder
from planchain_schemas.effects import Reading
from planchain_verifier.rules import SHELL_TOOL, Lineage

from .guard import POLL_SECONDS
from .session import Session
from .worktrees import made_by_agent

_MOST_IDLE = 4  # sandboxes, of one ledger in one process
_making = threading.Lock()


class Shell(Agent, Protocol):
    """What a line needs of its `Run`."""

    _session: Session

    def authorize(
        self,
        tool: str,
        args: dict[str, Any],
        /,
        *,
        why: str | None = None,
        directory: str | os.PathLike[str] | None = None,
        can_confine: bool = False,
    ) -> Decision: ...
    def wait(self, waiting: Decision, timeout: float, /) -> bool: ...
    def _lineage(self) -> Lineage: ...
    def _report(
        self, tool: str, decision: Decision, ok: bool | None, result: object, /, *, changed: Sequence[str] = ()
    ) -> None: ...


class Stop:
    """Ends a line from another thread."""

    def __init__(self) -> None:
        self.is_set = False
        self._kill: Callable[[], object] = lambda: None

    def set(self) -> None:
        self.is_set = True
        with suppress(OSError):
            self._kill()

    def watch(self, kill: Callable[[], object]) -> None:
        self._kill = kill
        if self.is_set:
            self.set()


def judge_line(run: Shell, line: str, directory: str | os.PathLike[str] | None, why: str | None) -> Decision:
    """Where a missing sandbox may be the cause of a refusal, the decision says so."""
    lineage = run._backend.lineage(run.id, recent=True)
    if not lineage.version.has_sandbox:
        raise PlanchainError(f"{run.id} began under rules version 1, which cannot run a line itself; start a new run")
    missing = obstacle() if lineage.confines else None
    can_confine = lineage.confines and missing is None
    decision = run.authorize(SHELL_TOOL, {"command": line}, why=why, directory=directory, can_confine=can_confine)
    if missing and decision.code in ("out_of_scope", "unreadable", "needs_approval"):
        return replace(decision, message=f"{decision.message} {missing}")
    return decision


def run_shell(
    run: Shell,
    line: str,
    directory: str | os.PathLike[str] | None,
    given: str | None,
    timeout: float | None,
    wait: float,
    why: str | None,
    stop: Stop,
) -> subprocess.CompletedProcess[str]:
    if not isinstance(line, str):
        raise PlanchainError(f"a shell line must be text, not {type(line).__name__}")
    start = os.path.join(run._backend.lineage(run.id, recent=True).root.workspace, directory or "")
    if not os.path.isdir(start):
        raise PlanchainError(f"the directory {start} does not exist")
    deadline, decision = time.monotonic() + wait, judge_line(run, line, directory, why)
    while decision.verdict == "ask" and not stop.is_set and (left := deadline - time.monotonic()) > 0:
        if run.wait(decision, min(left, POLL_SECONDS)):
            decision = judge_line(run, line, directory, why)
    if not decision:
        raise (ApprovalNeeded if decision.verdict == "ask" else Denied)(decision)
    return _run(run, decision, line, start, given, timeout, stop)


def _run(
    run: Shell,
    decision: Decision,
    line: str,
    directory: str,
    given: str | None,
    timeout: float | None,
    stop: Stop,
) -> subprocess.CompletedProcess[str]:
    """Output goes to files, which a background process may keep open without holding anyone up."""
    status: int | None = None
    changed: Sequence[str] = ()
    said = ""
    with ExitStack() as closing:
        closing.callback(lambda: run._report(SHELL_TOOL, decision, status == 0, None, changed=changed))
        files = [closing.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
        files[0].write((given or "").encode(errors="replace"))
        files[0].seek(0)
        if timeout is not None:
            timer = threading.Timer(timeout, stop.set)
            timer.start()
            closing.callback(timer.cancel)
        numbers = [file.fileno() for file in files]
        if decision.confined:
            sandbox = sandbox_of(run)
            command = sandbox.start(Line(line, reading_of(run, decision.id), directory, os.environ, numbers, _umask()))
            stop.watch(lambda: command.signal(signal.SIGKILL))
            try:
                command.wait()
            finally:  # an interrupt ends the line too, and what it changed still counts
                command.signal(signal.SIGKILL)
                report = sandbox.finish(command)
                status, changed, said = report.status, report.changed, report.text
        else:
            status = _run_outside(line, directory, numbers, stop)
        output, errors = _text(files[1]), _text(files[2]) + said
    if timeout is not None and stop.is_set and status != 0:
        raise subprocess.TimeoutExpired(line, timeout, output, errors)
    return subprocess.CompletedProcess(line, status, output, errors)


def sandbox_of(run: Shell) -> Sandbox:
    session = run._session
    with _making:
        sandbox: Sandbox | None = session.sandboxes.pop(run.id, None)
        if sandbox is None or sandbox.is_closed:
            for agent in [agent for agent, other in session.sandboxes.items() if other.is_idle][:-_MOST_IDLE]:
                session.sandboxes.pop(agent).close()
            lineage = run._lineage()
            made = partial(made_by_agent, run._backend, lineage.plans[0].id)
            sandbox = Sandbox(run, lineage, sandbox_folder(session.keys.folder.parent / "hooks"), made)
        session.sandboxes[run.id] = sandbox
        return sandbox


def reading_of(run: Shell, action: str) -> Reading | None:
    reading = run._backend.find(action).reading
    return Reading.from_bytes(reading) if reading else None


def _run_outside(line: str, directory: str, files: Sequence[int], stop: Stop) -> int:
    given, output, errors = files
    with subprocess.Popen(
        bash(line), cwd=directory, stdin=given, stdout=output, stderr=errors, start_new_session=True
    ) as process:
        stop.watch(lambda: os.killpg(process.pid, signal.SIGKILL) if process.poll() is None else None)
        try:
            status = process.wait()
        except BaseException:
            stop.set()
            raise
    return 128 - status if status < 0 else status


def _text(file: IO[bytes]) -> str:
    """Without moving the position, which a background process may share."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def _umask() -> int:
    """The call that reads it also sets it, for every thread."""
    with tempfile.TemporaryDirectory() as folder:
        (made := Path(folder, "made")).mkdir()
        return ~made.stat().st_mode & 0o777
