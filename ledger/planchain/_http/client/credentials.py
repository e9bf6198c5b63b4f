"""Which of this machine's keys and tokens to show a server, likeliest first."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain._keys.folder import KeyFolder
from planchain._keys.passphrases import Locked
from planchain_schemas.keys import Signer

from .memory import keep

# Keys to try when nothing says whose a run or a record is. One that a run made has nearly always been noted.
_GUESSES, _UNNOTED_GUESSES = 256, 16


class Holder(NamedTuple):
    signer: Signer
    agent: str = ""  # empty for an owner


Credential = Holder | str  # a key, or a token
# What a read needs: the agent's own view; as much of its run as is at hand; or the key of the run's digests too.
Sight = Literal["agent", "run", "key"]


class Credentials:
    def __init__(self, keys: KeyFolder, owner: Signer | None) -> None:
        self._keys, self._owner = keys, owner
        self._token = os.environ.get("PLANCHAIN_TOKEN", "").strip()
        if not re.fullmatch(r"[\w-]*", self._token, re.ASCII):
            raise PlanchainError("$PLANCHAIN_TOKEN is not a token from `planchain token create`")
        self._held: dict[str, dict[str, Signer]] = {}  # by agent, then by key: `resume` may be given a wrong one

    def hold(self, agent: str, signer: Signer) -> None:
        keep(self._held, agent, {**self._held.get(agent, {}), signer.key_id: signer}, limit=65_536)

    def learn(self, log: str, holder: Holder) -> None:
        """The server has accepted this key as this agent's."""
        if holder.signer.key_id not in self._held.get(holder.agent, {}):
            self.hold(holder.agent, holder.signer)
            if self._noted(self._note_path(log, holder.agent)) is None:
                self.note(log, holder.agent, holder.signer.key_id)

    def note(self, log: str, agent: str, key_id: str) -> None:
        """A later process cannot ask the server whose key to use, since only that key may ask."""
        if self._keys.agent(key_id) is not None:
            with contextlib.suppress(OSError):  # without the note, the newest keys are tried
                (path := self._note_path(log, agent)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                write_whole(path, [f"{key_id} {agent}".encode()], sync=False)

    def for_reading(self, log: str, agent: str | None, sight: Sight) -> Iterator[Credential]:
        """`agent` is what the request concerns, if known."""
        if sight != "agent":
            yield from self.wide(load=agent is None or sight == "key")
        yield from self._known(log, agent or "")
        yield from self.wide()
        yield from self._guesses(log, agent)

    def for_writing(self, log: str, agent: str, key_id: str) -> Iterator[Credential]:
        """The record's own signer if it is here. An answer that was signed elsewhere is passed on by someone else."""
        yield from (holder for holder in self._known(log, agent) if holder.signer.key_id == key_id)
        yield from reversed(list(self.wide()))

    def wide(self, *, load: bool = True) -> Iterator[Credential]:
        """Those that see whole runs. An agent that only reads its own branch never makes the owner's key be opened."""
        if self._token:
            yield self._token
        if self._owner is not None:
            yield Holder(self._owner)
        elif load and self._keys.path("owner").exists():
            with contextlib.suppress(Locked):  # an agent's own key may do
                yield Holder(self._keys.named("owner", create=False))  # read each time, since it may be rotated

    def _known(self, log: str, agent: str) -> Iterator[Holder]:
        """The keys of the agent and of those above it."""
        while agent:
            yield from (Holder(signer, agent) for signer in self._held.get(agent, {}).values())
            if holder := self._noted(self._note_path(log, agent)):
                yield holder
            agent = agent.rpartition("/")[0]

    def _guesses(self, log: str, agent: str | None) -> Iterator[Holder]:
        run = agent and agent.partition("/")[0]
        for name in [name for name in list(self._held) if run in (None, name.partition("/")[0])][: -_GUESSES - 1 : -1]:
            yield from (Holder(signer, name) for signer in self._held.get(name, {}).values())
        if agent is None:
            yield from filter(None, map(self._noted, _newest(self._note_path(log, "").parent, "*")))
            return
        named = [path for path in _newest(self._keys.folder, "*.pem") if path.stem not in ("owner", "log")]
        for path in (*named, *_newest(self._keys.folder / "agents", "*.pem")[:_UNNOTED_GUESSES]):
            with contextlib.suppress(PlanchainError):
                name = str(path.relative_to(self._keys.folder).with_suffix(""))
                yield Holder(self._keys.named(name, create=False), agent)

    def _noted(self, path: Path) -> Holder | None:
        try:
            key_id, _, agent = path.read_bytes().decode().partition(" ")
        except (OSError, UnicodeError):
            return None
        key = self._keys.agent(key_id)
        return None if key is None else Holder(key, agent)

    def _note_path(self, log: str, agent: str) -> Path:
        folder, name = (hashlib.sha256(part.encode(errors="replace")).hexdigest()[:32] for part in (log, agent))
        return self._keys.folder / "holders" / folder / name


def _newest(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True)[:_GUESSES]
    except OSError:
        return []
