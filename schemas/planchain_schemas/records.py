"""The signed records. Each names the agent that it concerns and, but for a root plan, its parent."""

from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field

from . import cbor
from .errors import Malformed
from .limits import DEFAULT_WAIT, MAX_PARAMS, MAX_WAIT
from .model import AgentId, Amount, Count, Digest, Key, Many, Millis, Model, Name, Salt
from .scope import Contract, Grant, ParamType, Rule, Scope

FORMAT_VERSION = 1
RULES_VERSION = 2

Label: TypeAlias = Annotated[str, Field(max_length=1024)]
Context: TypeAlias = Annotated[dict[Name, Label], Field(max_length=32)]


class _Record(Model):
    version: Annotated[int, Field(ge=1, le=FORMAT_VERSION)]
    nonce: Salt
    agent: AgentId  # the run's id, then the name of each delegation: PR-42/tester
    detail: Digest | None = None
    context: Context | None = None  # model, prompt_version, task_class, trace_id and the like

    @property
    def run(self) -> str:
        return self.agent.partition("/")[0]


class Issued(Model):
    """Names the issued plan that a run was started from."""

    name: Name
    id: Digest
    owner: Key  # who signed it


class Plan(_Record):
    kind: Literal["plan"]
    agent: Name
    scope: Scope
    holder: Key
    log: str  # the origin of the log that it belongs to
    rules: Annotated[int, Field(ge=1, le=RULES_VERSION)]
    workspace: Annotated[str, Field(pattern="^/")]  # with symlinks resolved
    home: str | None = None  # what `~` means in a shell line
    contracts: dict[str, Contract] | None = None
    protected: Many[Rule] = ()  # denied even when observing
    approvers: Many[Key] = ()  # none: the owner
    quorum: Annotated[Count, Field(ge=1)] = 1
    names: dict[Key, Name] | None = (
        None  # of approvers. Like `owner_name`, it is the signer's word and no rule reads it
    )
    owner_name: Name | None = None
    wait: Annotated[int, Field(ge=1, le=MAX_WAIT)] = DEFAULT_WAIT
    ask_unreadable: bool = False
    observe: bool = False
    sources: dict[Name, dict[str, Many[str]]] | None = None  # by name and then by a tool's glob: RFC 9535 paths
    params: Annotated[dict[Name, ParamType], Field(max_length=MAX_PARAMS)] | None = None  # its detail has their values
    starters: Many[Key] = ()  # with any, it is an issued plan: it makes no calls, and these keys start runs from it
    issued: Issued | None = None  # of such a run, which its starter signs

    def owner(self, signer: str) -> str:
        return self.issued.owner if self.issued else signer

    def as_issued(self, record_id: bytes, signer: str) -> Issued:
        return Issued(name=self.agent, id=record_id, owner=signer)


class _Child(_Record):
    parent: Digest  # the agent's latest plan, refinement or delegation, unless said otherwise


class Refinement(_Child):
    kind: Literal["refinement"]
    scope: Scope
    keep: Many[AgentId] = ()  # delegates that it does not judge, named from this agent


class Delegation(_Child):
    kind: Literal["delegation"]
    scope: Scope
    name: Name
    holder: Key


class Request(_Child):
    kind: Literal["request"]
    grant: Grant


class Reanchor(_Child):
    kind: Literal["reanchor"]
    grant: Grant
    answers: Digest  # the request, or the waiting or refused action, that led to it


class Action(_Child):
    kind: Literal["action"]
    detail: Digest


class Hearing(_Child):
    """The user has spoken, which ends the task in force. Its detail has their words, unless a model wrote them."""

    kind: Literal["hearing"]
    detail: Digest


class Task(_Child):
    """Its detail has what the agent declares."""

    kind: Literal["task"]
    detail: Digest


class Outcome(_Child):
    """Its parent is the action."""

    kind: Literal["outcome"]
    ok: bool | None = None  # None: unknown, which is not success
    duration: Millis | None = None
    changed: bool = False  # its detail lists files that a confined line changed, and had not named
    undone: bool = False  # the call failed and had no effect, so its steps have its charges back


class Usage(_Child):
    kind: Literal["usage"]
    tokens: Count = 0
    usd: Amount = 0


class Close(_Child):
    kind: Literal["close"]
    disposition: Label


class Approval(_Child):
    """Its parent is the waiting action or request."""

    kind: Literal["approval"]
    approved: bool
    via: Label | None = None  # who answered, when the key signed for them: a runtime's own prompt, say
    once: bool = False  # a rejection that the next retry uses up, so that the person may be asked again
    withdraws: bool = False  # no rejection: the signer takes their approval back, and the question waits again

    @property
    def answer(self) -> Literal["approved", "rejected", "withdrawn"]:
        return "withdrawn" if self.withdraws else "approved" if self.approved else "rejected"


class Revocation(_Child):
    """Its parent is the record that began the agent, which no refinement can outrun."""

    kind: Literal["revocation"]


class Erasure(_Child):
    """Its parent is the root plan."""

    kind: Literal["erasure"]
    before: Count  # the details of the run's entries with a lower `seq` are deleted
    key: bool = False  # and so is the key of the run's digests, which only an ended run can spare
    subject: Digest | None = None  # a keyed digest of it, by which the owner finds a run that goes on


class Clearing(_Child):
    """Takes the marks off one remembered item, for every run of the owner. Its parent is a root plan of theirs."""

    kind: Literal["clearing"]
    item: Digest


Link: TypeAlias = Plan | Refinement | Delegation
Record: TypeAlias = (
    Link | Request | Reanchor | Hearing | Task | Action | Outcome | Usage | Close | Approval | Revocation | Erasure
    | Clearing
)  # fmt: skip

_KINDS: dict[str, type[Record]] = {model.__name__.lower(): model for model in get_args(Record)}


def parse_record(payload: bytes) -> Record:
    fields = cbor.decode(payload)
    if type(fields) is not dict:
        raise Malformed("a record must be a map")
    version, kind = fields.get("version"), fields.get("kind")
    if type(version) is int and version > FORMAT_VERSION:
        raise Malformed(f"the record has format version {version}, which needs a later Planchain")
    if type(kind) is not str or kind not in _KINDS:
        raise Malformed("the record's kind is not known")
    return _KINDS[kind].checked(fields)
