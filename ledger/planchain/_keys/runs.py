"""Which run each agent's key is for, so that it can be deleted once that run is over.

A note is a file `runs/LOG/RUN.TIME.KEY` that holds the agent's id. `TIME` is when to ask next whether the run is over.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from planchain._files import write_whole

from .folder import KeyFolder, short_digest


class Note(NamedTuple):
    path: Path
    run: str  # a digest of its id
    due: int
    key_id: str

    def agent(self) -> str:
        return self.path.read_text(encoding="utf-8", errors="replace")

    def put_off(self, due: int) -> None:
        self.path.rename(self.path.with_name(_name(self.run, due, self.key_id)))


class RunKeys:
    """Those of one log, since several may share a key folder."""

    def __init__(self, keys: KeyFolder, log: str) -> None:
        self._keys, self._log, self._folder = keys, log, keys.folder / "runs" / short_digest(log)

    def note(self, agent: str, key_id: str, due: int) -> Note:
        run = short_digest(agent.partition("/")[0])
        self._keys.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path := self._folder / _name(run, due, key_id), [agent.encode(errors="replace")], sync=False)
        return Note(path, run, due, key_id)

    def notes(self, run: str | None = None) -> Iterator[Note]:
        start = "" if run is None else short_digest(run)
        for name in os.listdir(self._folder) if self._folder.is_dir() else ():
            if name.startswith(start) and len(parts := name.split(".")) == 3 and parts[1].isdecimal():
                yield Note(self._folder / name, parts[0], int(parts[1]), f"did:key:{parts[2]}")

    def discard(self, note: Note) -> None:
        """The note goes last, so that what is cut short is finished later."""
        with contextlib.suppress(FileNotFoundError):
            holder = self._keys.holder_path(self._log, note.agent())
            if holder.read_bytes().startswith(note.key_id.encode()):  # another key may have won the agent's name
                holder.unlink()
        self._keys.discard_agent(note.key_id)
        note.path.unlink(missing_ok=True)


def _name(run: str, due: int, key_id: str) -> str:
    return f"{run}.{due}.{key_id.removeprefix('did:key:')}"
