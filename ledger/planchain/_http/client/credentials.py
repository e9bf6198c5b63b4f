"""Which of this machine's keys and tokens to show a server, likeliest first."""

import contextlib
import functools
import os
import re
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from planchain._errors import PlanchainError
from planchain._files import write_whole
from planchain._keys.folder import KeyFolder
from planchain._keys.passphrases import Locked
from planchain_schemas.keys import Signer

# Keys to try when nothing says whose a run or a record is. One that a run made has nearly always been noted.
_GUESSES, _UNNOTED_GUESSES = 256, 16
_AGENTS_KEPT = 65_536


@dataclass(frozen=True)
class Holder:
    signer: Signer = field(compare=False)
    agent: str  # empty for an owner
    key_id: str


def _holder(signer: Signer, agent: str = "") -> Holder:
    return Holder(signer, agent, signer.key_id)


Credential = Holder | str  # a key, or a token
# What a read needs: the agent's own view; as much of its run as is at hand; or the key of the run's digests too.
Sight = Literal["agent", "run", "key"]


class Credentials:
    def __init__(self, keys: KeyFolder, owner: Signer | None) -> None:
        self._keys, self._owner = keys, owner
        self._token = os.environ.get("PLANCHAIN_TOKEN", "").strip()
        if not re.fullmatch(r"[\w-]*", self._token, re.ASCII):
            raise PlanchainError("$PLANCHAIN_TOKEN is not a token from `planchain token create`")
        # An agent may have several, since `resume` may be given a wrong key.
        self._held: Callable[[str], list[Holder]] = functools.lru_cache(_AGENTS_KEPT)(lambda _: [])
        self._in_order: deque[Holder] = deque(maxlen=_AGENTS_KEPT)

    def hold(self, agent: str, signer: Signer) -> None:
        if (holder := _holder(signer, agent)) not in (held := self._held(agent)):
            held.append(holder)
            self._in_order.append(holder)

    def learn(self, log: str, holder: Holder) -> None:
        """The server has accepted this key as this agent's."""
        if holder not in self._held(holder.agent):
            self.hold(holder.agent, holder.signer)
            if self._noted(self._keys.holder_path(log, holder.agent)) is None:
                self.note(log, holder.agent, holder.key_id)

    def note(self, log: str, agent: str, key_id: str) -> None:
        """A later process cannot ask the server whose key to use, since only that key may ask."""
        if self._keys.agent(key_id) is not None:
            with contextlib.suppress(OSError):  # without the note, the newest keys are tried
                (path := self._keys.holder_path(log, agent)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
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
        yield from (holder for holder in self._known(log, agent) if holder.key_id == key_id)
        yield from reversed(list(self.wide()))

    def wide(self, *, load: bool = True) -> Iterator[Credential]:
        """Those that see whole runs. An agent that only reads its own branch never makes the owner's key be opened."""
        if self._token:
            yield self._token
        if self._owner is not None:
            yield _holder(self._owner)
        elif load and self._keys.path("owner").exists():
            with contextlib.suppress(Locked):  # an agent's own key may do
                yield _holder(self._keys.named("owner", create=False))  # read each time, since it may be rotated

    def _known(self, log: str, agent: str) -> Iterator[Holder]:
        """The keys of the agent and of those above it."""
        while agent:
            yield from self._held(agent)
            if holder := self._noted(self._keys.holder_path(log, agent)):
                yield holder
            agent = agent.rpartition("/")[0]

    def _guesses(self, log: str, agent: str | None) -> Iterator[Holder]:
        run = agent and agent.partition("/")[0]
        in_run = [holder for holder in self._in_order.copy() if run in (None, holder.agent.partition("/")[0])]
        yield from reversed(in_run[-_GUESSES:])
        if agent is None:
            yield from filter(None, map(self._noted, _newest(self._keys.holder_path(log, "").parent, "*")))
            return
        named = [path for path in _newest(self._keys.folder, "*.pem") if path.stem not in ("owner", "log")]
        for path in (*named, *_newest(self._keys.folder / "agents", "*.pem")[:_UNNOTED_GUESSES]):
            with contextlib.suppress(PlanchainError):
                name = str(path.relative_to(self._keys.folder).with_suffix(""))
                yield _holder(self._keys.named(name, create=False), agent)

    def _noted(self, path: Path) -> Holder | None:
        try:
            key_id, _, agent = path.read_bytes().decode().partition(" ")
        except (OSError, UnicodeError):
            return None
        key = self._keys.agent(key_id)
        return None if key is None else _holder(key, agent)


def _newest(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern), key=lambda path: path.stat().st_mtime, reverse=True)[:_GUESSES]
    except OSError:
        return []
