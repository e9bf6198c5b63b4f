"""One agent's sandbox: the lines that it runs there share a network, a temporary folder and a listing of the disk."""

import atexit
import fcntl
import hashlib
import os
import shutil
import socket
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from planchain._decision import Decision
from planchain._effects.running import marked_as_running
from planchain._effects.worktrees import MadeByAgent, upwards, worktrees_reached
from planchain._errors import PlanchainError
from planchain._writer.backend import Backend
from planchain_schemas.details import Worktree
from planchain_schemas.effects import Reading
from planchain_verifier.explain import printable
from planchain_verifier.rules import Access, Lineage, State, named_variables, stopped

from . import availability
from .bubblewrap import Bubblewrap
from .command import Command, Report
from .comparison import add_changes, reopen, set_aside
from .connections import Asker, Connections
from .covered import Covered
from .engine import DiskChanged, Engine, Launch
from .environment import through_proxy, without_credentials
from .git import Repository, git_environment, repository_around, user_settings
from .ignored import Ignored, read_rules
from .levels import Level
from .listing import Changes
from .ports import Ports, socket_files
from .provided import CACHES
from .proxy import Proxy
from .sandbox_runtime import SandboxRuntime
from .streams import Listeners
from .view import View

_RETRIES = 8
_POLL_SECONDS = 0.2
_POLLS_FOR_A_CHECK = 10  # of whether the run has ended, or its plan has become narrower
_SECONDS_TO_LOCK = 60


class Agent(Asker, Protocol):
    _backend: Backend

    @property
    def id(self) -> str: ...


class _Stopped(PlanchainError):
    pass


class Line(NamedTuple):
    """A line that has been judged as confined, and how to start it."""

    text: str
    reading: Reading | None
    directory: str
    environment: Mapping[str, str]
    files: Sequence[int]  # standard input, output and error
    umask: int


class Sandbox:
    def __init__(self, run: Agent, lineage: Lineage, folder: Path, made_by_agent: MadeByAgent) -> None:
        """`folder` is for the sandboxes of one ledger, and closed to the agent."""
        if obstacle := availability.obstacle():
            raise PlanchainError(str(obstacle))
        self._run, self._made_by_agent, self._workspace = run, made_by_agent, lineage.root.workspace
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._commands: list[Command] = []
        self._ended: list[Command] = []  # whose background processes may still be running
        self._unreported: list[str] = []  # restricted files that those have made
        self._untold: list[str] = []  # and sentences on the ones that were set aside
        self._covered, self._running = Covered(), ExitStack()
        self._judges: object = None  # the plans under which the processes were started
        self._environment: Mapping[str, str] = {}

        (folder / "running").mkdir(parents=True, exist_ok=True)
        self._folder, self._aside = Path(tempfile.mkdtemp(dir=folder / "running")).resolve(), folder / "set-aside"
        self._folder_lock = os.open(self._folder, os.O_RDONLY)
        fcntl.flock(self._folder_lock, fcntl.LOCK_SH)
        _remove_abandoned(folder / "running")
        caches = folder.resolve() / "caches" / hashlib.sha256(os.fsencode(self._workspace)).hexdigest()[:16]
        self._own, self._state, program = self._folder / "own", self._folder / "state", availability.program() or ""
        self._engine: Engine = (
            SandboxRuntime(program, self._folder) if availability.uses_runtime() else Bubblewrap(program)
        )
        home = os.path.realpath(lineage.root.home or os.path.expanduser("~"))
        temporary = self._folder / "tmp"
        if self._engine.replaces_folders:
            private = {"/tmp": temporary, "/var/tmp": self._folder / "var-tmp"}
            private |= {os.path.join(home, name): caches / name.replace("/", "-") for name in CACHES}
            # The plan may share the real /tmp, and the way to a workspace there cannot be written.
            self._variables = {
                "TMPDIR": "/tmp" if self._workspace.startswith("/var/tmp/") else "/var/tmp",
                "XDG_CACHE_HOME": f"{home}/.cache",
            }
        else:
            private = {str(temporary): temporary, str(caches): caches}
            self._variables = {"TMPDIR": str(temporary), "XDG_CACHE_HOME": str(caches)}
            self._variables |= {"npm_config_cache": f"{caches}/npm", "GOMODCACHE": f"{caches}/go"}
        private[str(self._state)] = self._state
        for path in (self._own, *private.values()):
            path.mkdir(parents=True, exist_ok=True)
        self._view = View(home, {path: str(source) for path, source in private.items()}, str(self._own))
        self._git_settings = user_settings(repository_around(self._workspace))

        self._listeners, self._connections = Listeners(), Connections(run, self._tell)
        proxy, network = Proxy(self._connections), self._engine.network
        listener = self._listeners.add(network.socket() if network else socket.socket(), 0, proxy.serve)
        self._proxy_port: int = listener.getsockname()[1] if listener else 0
        self._ports = network and Ports(network, self._listeners, self._connections, proxy)
        threading.Thread(target=self._watch, daemon=True).start()
        self._maker = os.getpid()
        atexit.register(self.close)

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    @property
    def is_idle(self) -> bool:
        return not (self._commands or self._ended)

    def warm_up(self) -> None:
        """List the disk before the first line, which then waits only for what has changed."""
        with self._lock:
            self._view.follow(self._access(self._worktrees([f"{self._workspace}/"])), os.environ)
            self._refresh()

    def start(self, line: Line) -> Command:
        if any(stat.S_ISDIR(os.fstat(number).st_mode) for number in line.files):
            raise PlanchainError("a folder cannot be the input or output of a confined command")
        with self._lock:
            try:
                if self.is_idle:
                    self._running.enter_context(marked_as_running(self._workspace))
                for _ in range(_RETRIES):
                    with suppress(DiskChanged):
                        return self._start(line)
                return self._start(line)
            except BaseException:
                self._tidy()
                raise

    def finish(self, command: Command, is_watched: Callable[[], bool] = lambda: True) -> Report:
        """Wait for a command. Unless it `is_watched` to its end, other calls have been changing files beside it."""
        try:
            status = command.wait()
            with self._lock:
                if self.is_closed:
                    raise PlanchainError("the line was ended, because its run has ended")
                self._end_if_uncovered()
                self._refresh()
                if not is_watched():
                    self._claim([command], command.changes)
                    command.changes = {}
                    return command.report(status, (), self._run._backend, self._folder, self._aside)
                report = command.report(status, self._unreported, self._run._backend, self._folder, self._aside)
                untold, self._untold, self._unreported = self._untold, [], []
                return report._replace(notes=[*untold, *report.notes])
        finally:
            with self._lock:
                self._commands.remove(command)
                self._ended = [*(other for other in self._ended if not other.is_like(command)), command]
                self._tidy()

    def close(self) -> None:
        """End whatever still runs."""
        with self._lock:
            if self.is_closed or os.getpid() != self._maker:  # a forked child shares it
                return
            atexit.unregister(self.close)
            self._closed.set()
            self._engine.close()
            self._listeners.close()
            self._ended += self._commands
            with suppress(OSError, PlanchainError):
                for command in self._commands:
                    self._claim([command], command.changes)
                if self._ended:
                    self._claim(self._ended, self._view.refresh(by_command=False))
            self._view.close()
            self._covered.release()
            self._running.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            os.close(self._folder_lock)

    def _worktrees(self, reached: list[str]) -> Sequence[Worktree]:
        return worktrees_reached(self._workspace, reached, [self._workspace], self._made_by_agent)

    def _access(self, worktrees: Sequence[Worktree]) -> Access:
        backend, agent = self._run._backend, self._run.id

        def look(state: State) -> Access:
            if stop := stopped(state, lineage := state.lineage(agent), backend.now()):
                raise _Stopped(f"the line was not run. {stop.note}")
            return Access(state, lineage, worktrees, backend.now())

        return backend.inspect(agent, look)

    def _start(self, line: Line) -> Command:
        view, directory = self._view, os.path.realpath(line.directory)
        effects = line.reading.effects if line.reading else ()
        named = [effect for effect in effects if effect.kind == "read" or effect.kind == "write"]
        access = self._access(self._worktrees([f"{directory}/", *(effect.path for effect in named)]))
        self._end_if_uncovered()
        self._end_if_narrower(access)
        view.follow(access, line.environment)
        self._environment = line.environment
        view.hold_placeholders(named)
        self._refresh()
        mounts = view.mounts(named, socket_files())
        if not os.path.isdir(directory):
            raise PlanchainError(f"the directory {directory} does not exist")
        if isinstance(self._engine, Bubblewrap):  # the other's rules go by name
            self._covered.hold(mounts)
        mounts.add_way_to(directory)

        understood = line.reading is not None and line.reading.fault is None
        environment = without_credentials(
            line.environment, named_variables(access.lineage, effects, understood=understood)
        )
        environment |= {**self._variables, **through_proxy(self._proxy_port), "PWD": directory}
        # The line may begin with `git init`.
        repository = view.repository(directory) or Repository(self._workspace, *[f"{self._workspace}/.git"] * 2)
        unseen = [*(path for path, mount in mounts.items() if mount.level == Level.HIDDEN), *view.placeholders.folders]
        path = environment.setdefault("PATH", os.defpath)
        environment |= git_environment(self._own, self._git_settings, repository, unseen, path)

        own = view.repository(self._workspace)
        top = own.top if own else self._workspace
        above = {
            folder: read_rules(f"{folder}/.gitignore") for folder in upwards(self._workspace) if folder.startswith(top)
        }
        ignored = Ignored(top, own, view.ignore_rules | above, self._git_settings.ignored)
        self._connections.forget()
        if self._ports:
            self._ports.bring_in()
        command = Command(self._run.id, view.levels, mounts, named, ignored, directory, self._state)
        launch = Launch([], directory, environment, line.files, line.umask)
        command.start(line.text, launch, lambda launch: self._engine.start(mounts, launch, self._proxy_port))
        self._commands.append(command)
        return command

    def _refresh(self) -> None:
        changes = latest = self._view.refresh(by_command=bool(self._commands))
        while reopen(latest, [command.mounts for command in (*self._commands, *self._ended)]):
            add_changes(changes, latest := self._view.refresh(by_command=bool(self._commands)))
        for command in self._commands:
            add_changes(command.changes, changes)
        if not self._commands:
            self._claim(self._ended, changes)

    def _end_if_uncovered(self) -> None:
        if not (replaced := list(self._covered.replaced())):
            return
        self._end_processes(f"{printable(replaced[0], 200)} was replaced, and the sandbox no longer covered it")
        for path in replaced:
            is_approved = any(it.mounts.around(path)[1].level == Level.WRITE for it in self._commands)
            if path.endswith(("/config", "/config.worktree")) and self._view.levels.is_setting(path):
                self._untold += () if is_approved else self._covered.restore_settings(path, self._aside)
        self._covered.release()

    def _end_if_narrower(self, access: Access) -> None:
        if (judges := access.lineage.agent.judges) != self._judges and not self.is_idle:
            self._view.follow(access, self._environment)
            self._refresh()
            now = self._view.mounts((), ())
            if any(command.mounts.is_wider_than(now) for command in (*self._commands, *self._ended)):
                self._end_processes("the plan now allows less than when they started")
        self._judges = judges

    def _end_processes(self, reason: str) -> None:
        if self._engine.is_busy():
            self._engine.end_processes()
            self._untold.append(f"The sandbox's processes were ended, because {reason}. Start them again.")

    def _claim(self, commands: Sequence[Command], changes: Changes) -> None:
        if paths := sorted({path for command in commands for path in command.forbidden(changes)}):
            self._untold += (note for _, note in set_aside(paths, self._view.levels, self._aside))
            self._unreported += paths

    def _tell(self, refusal: Decision) -> None:
        for command in [*self._commands]:
            command.refusals[refusal.message] = refusal

    def _tidy(self) -> None:
        if self.is_closed or self._commands:
            return
        with suppress(OSError, PlanchainError):
            is_busy = self._engine.is_busy()
            if self._ports and (is_busy or self._ports.are_out):
                self._ports.bring_out(self._proxy_port)
            if is_busy:
                return
            self._end_if_uncovered()
            self._refresh()
        self._ended = []
        self._view.placeholders.release()
        self._covered.release()
        self._running.close()

    def _watch(self) -> None:
        """While anything runs: show its servers, undo what it may not make, and end it when its agent has ended."""
        polls = 0
        while not self._closed.wait(_POLL_SECONDS):
            with self._lock:
                if self.is_idle or self.is_closed:
                    continue
                polls += 1
                jobs = [self._end_if_uncovered, self._look_around]
                for job in [self._follow_run, *jobs] if polls % _POLLS_FOR_A_CHECK == 0 else jobs:
                    with suppress(OSError, PlanchainError):  # a command must not stop one by making another fail
                        if not self.is_closed:
                            job()

    def _look_around(self) -> None:
        if self._ports:
            self._ports.bring_out(self._proxy_port)
        if not self._commands:
            self._refresh()
            self._tidy()

    def _follow_run(self) -> None:
        try:
            self._end_if_narrower(self._access(self._view.levels.access.worktrees))
        except _Stopped:
            self.close()


def _remove_abandoned(running: Path) -> None:
    """The folders of sandboxes whose process was killed."""
    for folder in running.iterdir():
        with suppress(OSError), ExitStack() as closing:
            closing.callback(os.close, opened := os.open(folder, os.O_RDONLY))
            if os.fstat(opened).st_mtime < time.time() - _SECONDS_TO_LOCK:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(folder, ignore_errors=True)
