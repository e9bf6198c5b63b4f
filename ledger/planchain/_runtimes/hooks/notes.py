"""What a conversation's hooks tell each other, in a file beside the ledger. It holds no limit, and salts digests."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from planchain._errors import LedgerError
from planchain._files import wait_for_lock, write_whole
from planchain._home import hooks_folder
from planchain._runtimes.delegates import first_name

from .exchange import DEADLINE_SECONDS, Reply
from .subagents import Lineages


class OpenCall(BaseModel):
    """Allowed and not yet over or, with `prompt`, waiting at the runtime's own prompt."""

    call_id: str
    digest: str
    agent: str  # the runtime's id
    record: str
    run: int = 0  # which of the conversation's runs it is in
    prompt: str | None = None  # what the log will say of whoever answers
    counted: bool = False  # a step will be charged for it once it has run
    original: str | None = None  # the digest that it had before it was rewritten
    ticket: str | None = None  # with which it runs in the sandbox
    reported: bool = False  # its result has come, though perhaps not its status
    note: str = ""  # for the model, with the result


class Asked(BaseModel):
    """A question that the user's next message may answer."""

    record: str
    remark: str = ""
    rule: str = ""  # the digest of the lasting rule that was offered with it


class Write(BaseModel):
    """A file that a call of this turn may change. Its name is in the ledger."""

    record: str
    effect: int
    inside: bool  # the task
    before: tuple[int, ...] | None


class Transcript(BaseModel):
    agent: str
    offset: int = 0
    response: str | None = None  # the last one, and how many of its tokens are logged
    tokens: int = 0


class Answered(BaseModel):
    event: str  # its digest
    time: float
    heard_by: list[str]  # see `Options.command`
    blocked: bool
    reply: Reply | None


class Notes(BaseModel):
    salt: str = Field(default_factory=secrets.token_hex)
    commands: list[str] = []  # the hooks that have been heard
    answered: list[Answered] = []
    plan_path: str = ""  # empty until the run has started
    workspace: str = ""
    delegates: dict[str, str] = {}  # a plan file for each type of sub-agent
    successors: int = 0  # the runs after the first
    plan_digest: str = ""  # of the text that the latest run began with
    narrowed_to: list[str] = []  # and of those that it has been refined with
    delegates_narrowed_to: list[str] = []
    began: float = 0
    confirmed: float = 0  # the time of the owner's last confirmation that was acted on
    announced: str = ""  # the last advice to the user
    calls_since_tokens: int = 0
    briefed: bool = False
    rewrites: bool = True  # false where another hook's rewrite could take the place of ours
    lost_rewrite: bool = False  # because that has happened
    model: str | None = None
    agents: Lineages = {}
    finished: list[str] = []  # sub-agents, until they are given new work
    gets_prompts: bool = False  # settings that were written by hand may lack that event
    scheduled: list[str] = []  # digests of the prompts that timers will send
    asked: list[Asked] = []
    writes: list[Write] = []
    calls: list[OpenCall] = []
    transcripts: dict[str, Transcript] = {}


def plan_of(ledger: str, run: str) -> str | None:
    """The plan file of the conversation that a run belongs to."""
    try:
        return Notes.model_validate_json((hooks_folder(ledger) / f"{first_name(run)}.json").read_bytes()).plan_path
    except (OSError, ValidationError):
        return None


@contextlib.contextmanager
def held_notes(folder: Path, run: str) -> Iterator[Notes]:
    """One hook of a conversation at a time. What it has noted is kept even when it then fails."""
    for private in (folder.parent, folder):  # a ledger on a server may have no folder here yet
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / f"{run}.json"
    with open(folder / f"{run}.lock", "w") as lock:
        if not wait_for_lock(lock.fileno(), DEADLINE_SECONDS - 10):
            raise LedgerError("another hook of this conversation has not finished")
        try:
            notes = Notes.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):  # the ledger has all that matters, should a power cut tear this
            notes = Notes()
        before = notes.model_dump_json()
        try:
            yield notes
        finally:
            if (after := notes.model_dump_json()) != before:
                write_whole(path, [after.encode()], sync=False)
