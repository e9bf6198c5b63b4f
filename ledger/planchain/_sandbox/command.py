"""One confined line, from its start to the report of what it met and what it changed."""

import os
import re
import secrets
import shlex
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from planchain._decision import Decision
from planchain._effects.worktrees import upwards
from planchain._errors import PlanchainError
from planchain._writer.backend import Backend
from planchain_schemas.effects import PathEffect
from planchain_verifier.explain import cause, printable
from planchain_verifier.log import Absent
from planchain_verifier.rules import Finding, State, judge_changes

from .availability import bash
from .blocked import Complaints, explain_blocked
from .comparison import changed_files, set_aside, to_report
from .engine import Launch, Process
from .git import is_in_bare
from .ignored import Ignored, read_rules
from .levels import Levels
from .listing import Changes
from .mounts import Mounts
from .relay import Relay, piped

_MOVES = re.compile(r"\b(cd|pushd|popd)\b")
_NEEDS_CREDENTIALS = re.compile(r"\b(git (push|pull|fetch)|gh|kubectl|helm|aws|docker)(?= |$)")
_SHOWN = 8


class Report(NamedTuple):
    status: int
    directory: str  # where the line ended
    changed: list[str]  # the files that it changed, but for those that it was judged for
    blocked: list[str]  # sentences for the model
    notes: list[str]  # for the model and the user
    questions: list[str]  # the ids of connections that wait for a person

    @property
    def text(self) -> str:
        return "".join(f"planchain: {sentence}\n" for sentence in (*self.blocked, *self.notes))


class Command:
    _process: Process

    def __init__(
        self,
        agent: str,
        levels: Levels,
        mounts: Mounts,
        named: Sequence[PathEffect],
        ignored: Ignored,
        directory: str,
        state: Path,
    ) -> None:
        self._agent, self._levels, self.mounts, self._ignored = agent, levels, mounts, ignored
        self._named, self._directory = [effect for effect in named if effect.kind == "write"], directory
        self._last_directory = state / secrets.token_hex(8)
        self._relays: list[tuple[Relay, Complaints]] = []
        self._status: int | None = None
        self._line = ""
        self.changes: Changes = {}
        self.refusals: dict[str, Decision] = {}

    def start(self, line: str, launch: Launch, start: Callable[[Launch], Process]) -> None:
        self._line = line
        if _MOVES.search(line):  # only then, as a trap keeps the shell from turning into its one command
            line = f"trap {shlex.quote(f'pwd -P 2>/dev/null >{shlex.quote(str(self._last_directory))}')} EXIT; {line}"
        given, output, errors = launch.files
        status = os.fstat(given)
        passed_input = piped(given) if stat.S_ISREG(status.st_mode) and status.st_nlink else os.dup(given)
        passed_output = self._relayed(output)
        passed_errors = passed_output if os.path.sameopenfile(output, errors) else self._relayed(errors)
        command = bash(line)
        try:
            self._process = start(launch._replace(command=command, files=(passed_input, passed_output, passed_errors)))
        except BaseException:
            self._ignored.close()
            raise
        finally:
            os.close(passed_input)
            for relay, _ in self._relays:
                os.close(relay.pipe)

    def signal(self, number: int) -> None:
        if self._status is None:  # what it has left running is no longer its caller's
            self._process.signal(number)

    def wait(self) -> int:
        if self._status is None:
            self._status = self._process.wait()
        for relay, _ in self._relays:
            relay.flush()
        return self._status

    def report(self, status: int, earlier: Sequence[str], backend: Backend, scratch: Path, aside: Path) -> Report:
        """`earlier` are files that background processes have made, and that no outcome has yet."""
        directory = os.fsdecode(read_rules(str(self._last_directory))).removesuffix("\n")
        with suppress(OSError):
            self._last_directory.unlink()
        directory = directory if os.path.isabs(directory) and "\0" not in directory else self._directory
        paths = [*earlier, *(path for path in changed_files(self.changes, self.mounts) if not self._was_judged(path))]
        try:
            moved = dict(set_aside(paths, self._levels, aside))
            changed = to_report(sorted(set(paths)), self._levels, self._ignored, scratch) if paths else []
        finally:
            self._ignored.close()
        lines = [line for _, complaints in self._relays for line in complaints.lines]
        blocked = explain_blocked(lines, self._levels, self.mounts, [self._directory, directory], failed=status != 0)
        refusals = [*self.refusals.values()][:_SHOWN]
        blocked += (_of_connection(refusal) for refusal in refusals)
        if status != 0 and (found := _NEEDS_CREDENTIALS.search(self._line)) and re.search(r"[;&|>\n]", self._line):
            blocked.append(
                f"This line ran in the sandbox, with no credentials. If `{found[0]}` needs them, give it a line alone."
            )
        notes = [*moved.values(), *self._strays(changed, backend)]
        return Report(status, directory, changed, blocked, notes, [it.id for it in refusals if it.verdict == "ask"])

    def forbidden(self, changes: Changes) -> list[str]:
        """For changes made while other calls ran too: new files that no call may make, and that this one could."""
        new = [path for path in changed_files(changes, self.mounts) if changes[path][0] is None]
        levels = self._levels
        return [
            it
            for it in new
            if levels.is_setting(it) or is_in_bare(it) or levels.access.objection("write", it, needs_grant=False)
        ]

    def is_like(self, other: "Command") -> bool:
        return self.mounts == other.mounts

    def _relayed(self, target: int) -> int:
        """A terminal is passed on as it is, so that programs treat it as one."""
        if os.isatty(target):
            return target
        complaints = Complaints()
        self._relays.append((relay := Relay(target, complaints.watch), complaints))
        return relay.pipe

    def _was_judged(self, path: str) -> bool:
        """The line's own writes have been counted, and with a folder that a person approved, those beneath it."""
        for effect in self._named:
            if effect.path in upwards(path) and (levels := self._levels.named(effect)):
                if path == effect.path or not (
                    levels.access.objection("write", path) or levels.access.is_restricted(path)
                ):
                    return True
            elif effect.path == path and not self._levels.is_setting(path):
                return True
        return False

    def _strays(self, changed: list[str], backend: Backend) -> list[str]:
        def look(state: State) -> dict[str, Finding]:
            lineage = state.lineage(self._agent)
            return judge_changes(state, lineage, changed, self._levels.access.worktrees, backend.now()).strays

        strays: dict[str, Finding] = {}
        with suppress(Absent, PlanchainError):  # the outcome is judged all the same, and the next question names them
            strays = backend.inspect(self._agent, look) if changed else {}
        if not strays:
            return []
        workspace = self._levels.access.lineage.root.workspace
        names = [printable(path.removeprefix(f"{workspace}/"), 150) for path in sorted(strays)]
        listed = ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
        reason = cause(strays[min(strays)]._replace(file=None))
        return [f"The command changed {listed}, which was not allowed. {reason} The next covered call will ask."]


def _of_connection(refusal: Decision) -> str:
    message = refusal.message.replace("Not run: ", "The sandbox blocked ", 1).replace(" Nothing was executed.", "")
    return message.replace("make exactly the same call again", "run the command again")
