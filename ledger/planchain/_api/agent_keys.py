"""The keys that runs make for themselves: each is saved before the record that names it, and deleted after its run."""

import contextlib
from collections.abc import Iterator
from itertools import islice

from planchain._errors import LedgerError, PlanchainError
from planchain._keys.folder import KeyFolder, LocalKey
from planchain._keys.runs import Note, RunKeys
from planchain._writer.backend import Backend
from planchain_schemas.records import Issued, Plan
from planchain_verifier.rules import State, is_stopped_with_plan

_MINUTE, _HOUR, _DAY = 60_000, 3_600_000, 86_400_000
_MOST_AT_ONCE = 32  # so that no start waits long


class AgentKeys:
    def __init__(self, backend: Backend, keys: KeyFolder) -> None:
        self._backend, self._keys, self._next_sweep = backend, keys, 0

    @contextlib.contextmanager
    def new(self, agent: str, log: str, expires: int | None, issued: Issued | None) -> Iterator[LocalKey]:
        """The key is dropped at once only if its record is known to be refused."""
        key, runs = LocalKey(), RunKeys(self._keys, log)
        try:
            note = runs.note(agent, key.key_id, max(self._next_look(issued, expires), self._backend.now() + _HOUR))
        except OSError as error:
            raise LedgerError(f"cannot write a key in {self._keys.folder}: {error.strerror}") from None
        self._keys.save_agent(key)
        try:
            yield key
        except PlanchainError as error:
            if not isinstance(error, LedgerError):
                runs.discard(note)
            raise

    def discard_run(self, root: Plan) -> None:
        """Its delegates' too. What cannot be deleted now is left to a sweep."""
        runs = RunKeys(self._keys, root.log)
        with contextlib.suppress(OSError):
            for note in runs.notes(root.run):
                runs.discard(note)

    def sweep_soon(self, root: Plan) -> None:
        """A revoked agent keeps its key a little longer, so that its last outcomes and attempts are logged."""
        with contextlib.suppress(OSError):
            for note in RunKeys(self._keys, root.log).notes(root.run):
                note.put_off(self._backend.now() + _MINUTE)

    def sweep(self, log: str) -> None:
        """Delete the keys of runs that ended elsewhere, ran out of time or never began."""
        if (now := self._backend.now()) < self._next_sweep:
            return
        runs = RunKeys(self._keys, log)
        with contextlib.suppress(OSError, LedgerError):  # another process may be at it too, and the next one goes on
            due = list(islice((note for note in runs.notes() if note.due <= now), _MOST_AT_ONCE))
            self._next_sweep = now + _MINUTE * (len(due) < _MOST_AT_ONCE)
            for note in due:
                if (later := self._needed_until(note, now)) > now:
                    note.put_off(later)
                else:
                    runs.discard(note)

    def _needed_until(self, note: Note, now: int) -> int:
        def look(state: State) -> int:
            lineage = state.lineage(agent)
            if lineage.agent.key != note.key_id or lineage.agent.ended or is_stopped_with_plan(state, lineage):
                return 0
            asked = (question.lapses for question in state.questions(agent, now))  # perhaps for more time
            return max([self._next_look(lineage.root.issued, lineage.deadline), *asked])

        agent = note.agent()
        try:
            if (key := self._keys.agent(note.key_id)) is None:
                return 0
            self._backend.hold(agent, key)
            return self._backend.inspect(agent, look)
        except LedgerError:
            raise
        except PlanchainError:  # the log knows no such agent
            return 0

    def _next_look(self, issued: Issued | None, deadline: int | None) -> int:
        """A run whose time is up may still ask for more: a worker's soon or never, a person's when they are back."""
        if deadline is None:
            return self._backend.now() + _DAY
        return deadline + (_HOUR if issued else 7 * _DAY)
