"""Whether an agent's own command may have made a worktree. Only the log can tell."""

import posixpath
import time
from collections.abc import Iterator

from planchain._effects import runs_project_code
from planchain._errors import PlanchainError
from planchain._writer.backend import Backend
from planchain._writer.stores import Query, Row
from planchain_schemas.effects import Reading, ShellEffect
from planchain_schemas.records import Outcome
from planchain_schemas.stamps import Stamp
from planchain_verifier.log import unsafe_reopen

_LONGEST_COMMAND = 3_600_000  # ms for which a command with no known end counts as running
_FILE_TIME_LAG = 10  # ms; the clock that dates files ticks slowly
_REMEMBERED = 1024

_answers: dict[tuple[bytes, str, int], bool] = {}


def made_by_agent(backend: Backend, root: bytes, worktree: str, made: int) -> bool:
    """`made` is by this machine's clock. The answer is kept for the run whose root plan is `root`."""
    if (answer := _answers.get(key := (root, worktree, made))) is None:
        try:
            answer = any(_makers(backend, worktree, made + _clock_lead(backend)))
        except PlanchainError:
            return True
        if len(_answers) >= _REMEMBERED:
            _answers.clear()
        _answers[key] = answer
    return answer


def _clock_lead(backend: Backend) -> int:
    """How far the ledger's clock is ahead of this machine's, at the least."""
    before, now, after = int(time.time() * 1000), backend.now(), int(time.time() * 1000)
    return now - min(max(now, before), after)


def _makers(backend: Backend, worktree: str, made: int) -> Iterator[Row]:
    """The calls, of any run, that named it to `git worktree`, or ran code of their own when it was made."""
    asked: dict[bytes, int] = {}
    running: dict[bytes, Row] = {}
    near = Query(kinds=("action", "outcome"), since=max(0, made - _LONGEST_COMMAND), until=made + _LONGEST_COMMAND)
    for row in backend.rows(near):
        record = unsafe_reopen(row.envelope).record
        if isinstance(record, Outcome):
            if row.time < made and record.ok is not None:
                running.pop(record.parent, None)
        elif row.verdict == "ask":
            asked[row.id] = row.time
        elif row.verdict == "allow":
            if any(_names(command, worktree) for command in _commands(row)):
                yield row
            # A call that a person allowed at the runtime's own prompt is logged only once it has run.
            question = Stamp.from_bytes(row.stamp).question if "ran" in (record.context or {}) else None
            if asked.get(question or b"", row.time) <= made + _FILE_TIME_LAG:
                running[row.id] = row
    for row in running.values():
        unread = row.detail is None or (row.reading and Reading.from_bytes(row.reading).fault)
        if unread or any(runs_project_code(command) or "worktree" in command.words for command in _commands(row)):
            yield row


def _commands(row: Row) -> list[ShellEffect]:
    effects = Reading.from_bytes(row.reading).effects if row.reading else ()
    return [effect for effect in effects if isinstance(effect, ShellEffect)]


def _names(command: ShellEffect, worktree: str) -> bool:
    if "worktree" not in command.words or not {"add", "move", "repair"}.intersection(command.words):
        return False
    name = posixpath.basename(worktree)
    return any(not isinstance(word, str) or posixpath.basename(word.rstrip("/")) == name for word in command.words)
