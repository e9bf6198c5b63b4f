"""Details: what a record commits to by a salted digest, so that it can be erased without breaking a proof."""

from hashlib import sha256
from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, Field

from .effects import Fault
from .limits import MAX_HEARD, MAX_NAME, MAX_TOOL_NAME, MAX_WHY
from .model import Count, Digest, Many, Model, Name, Salt
from .scope import ParamValue, TaskScope
from .values import check_value

Offered: TypeAlias = Annotated[bytes, Field(min_length=64, max_length=64)]  # two digests of one value


class Call(Model):
    tool: Annotated[str, Field(max_length=MAX_TOOL_NAME)]
    args: Annotated[dict[str, Any], AfterValidator(check_value)]
    fault: Fault | None = None  # the arguments could not be written down; any in `args` only restrict


class Worktree(Model):
    """Another worktree of the workspace's repository."""

    path: str
    like: str  # the top of the workspace's own worktree
    granted: bool = False  # no command of an agent made it, so grants hold there as restrictions do


class Facts(Model):
    """What only the agent's machine knows, as answers to the questions that deriving the effects asks."""

    directory: str | None = None  # where the call starts, if not in the workspace
    resolved: dict[str, Many[str]] | None = None  # entry of a real folder → its target if it is a symlink, else empty
    folders: dict[str, bool] | None = None  # real path → whether it is a folder
    beneath: dict[str, Many[str]] | None = None  # real folder, or a filter's key → the relative names under it
    expanded: dict[str, Many[str]] | None = None  # absolute shell glob → the names that its last segment matches
    links: dict[str, Many[str]] | None = None  # real folder → the symlinks among the names under it
    crowded: Many[str] = ()  # folders and globs with too many names to list
    # For a key of `beneath` that lists only a sample: how many names each one stands for, which all rules treat alike.
    counts: dict[str, Many[Count]] | None = None
    sampled_under: Count | None = None  # the length of the lineage whose rules those were
    worktrees: Many[Worktree] = ()  # those that the call reaches
    confined: bool = False  # the runtime will run the call's shell lines in the sandbox
    candidates: dict[str, Many[str]] | None = None  # a program's name → where PATH looks, up to where it is found
    git_extras: dict[str, Many[str]] | None = None  # real folder → the hooks and foreign settings that git uses there


class Source(Model):
    uri: str
    digest: str | None = None
    date: str | None = None


class OwnParams(Model):
    """They have a salt and a digest of their own, so that they can be shown without the rest of their detail."""

    salt: Salt
    values: dict[Name, ParamValue]

    @property
    def digest(self) -> bytes:
        return commitment(self.to_bytes())


class Detail(Model):
    salt: Salt
    call: Call | None = None
    facts: Facts | None = None
    why: Annotated[str, Field(max_length=MAX_WHY)] | None = None
    evidence: Many[Digest | Source] = ()  # earlier actions by id, and outside sources
    result: Digest | None = None  # of an outcome
    offered: dict[Name, Many[Offered]] | None = None  # of an outcome: by source, the values that its paths selected
    changed: Many[
        Annotated[str, Field(pattern="^/[^\\x00]+$")]
    ] = ()  # of an outcome: the real paths of files that it changed
    heard: Annotated[str, Field(max_length=MAX_HEARD)] | None = None
    task: TaskScope | None = None
    by: Annotated[str, Field(max_length=MAX_NAME)] | None = None  # of an answer: the person for whom its key signed
    params: dict[Name, ParamValue] | None = None  # of a root plan
    own_params: OwnParams | None = None  # of a refinement, delegation, request or re-anchoring


def commitment(data: bytes) -> bytes:
    """The digest by which a record commits to its detail, and a stamp to its reading."""
    return sha256(data).digest()
