"""Details: what a record commits to by a salted digest, so that it can be erased without breaking a proof."""

from hashlib import sha256
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from .effects import Fault
from .limits import MAX_TOOL_NAME, MAX_WHY
from .model import Digest, Many, Model, Salt
from .values import check_value


class Call(Model):
    tool: Annotated[str, Field(max_length=MAX_TOOL_NAME)]
    args: Annotated[dict[str, Any], AfterValidator(check_value)]
    fault: Fault | None = None  # the arguments could not be written down; any in `args` only restrict


class Facts(Model):
    """What only the agent's machine knows, as answers to the questions that deriving the effects asks."""

    directory: str | None = None  # where the call starts, if not in the workspace
    resolved: dict[str, Many[str]] | None = None  # entry of a real folder → its target if it is a symlink, else empty
    folders: dict[str, bool] | None = None  # real path → whether it is a folder
    beneath: dict[str, Many[str]] | None = None  # real folder → every relative name under it
    expanded: dict[str, Many[str]] | None = None  # absolute shell glob → the names that its last segment matches
    links: dict[str, Many[str]] | None = None  # real folder → the symlinks among the names under it
    crowded: Many[str] = ()  # folders and globs with too many names to list


class Source(Model):
    uri: str
    digest: str | None = None
    date: str | None = None


class Detail(Model):
    salt: Salt
    call: Call | None = None
    facts: Facts | None = None
    why: Annotated[str, Field(max_length=MAX_WHY)] | None = None
    evidence: Many[Digest | Source] = ()  # earlier actions by id, and outside sources
    result: Digest | None = None  # of an outcome


def commitment(data: bytes) -> bytes:
    """The digest by which a record commits to its detail, and a stamp to its reading."""
    return sha256(data).digest()
