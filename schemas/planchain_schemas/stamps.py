"""The ledger's stamp on a record. It holds the whole change of state, so the fold survives erased details."""

from typing import Literal, TypeAlias

from .model import Amount, Count, Digest, Many, Millis, Model, Name

VerdictName: TypeAlias = Literal["allow", "ask", "deny"]
Code: TypeAlias = Literal[
    "ok",
    "needs_approval",
    "revoked",
    "expired",
    "superseded",
    "too_large",
    "unreadable",
    "denied",
    "out_of_scope",
    "out_of_order",
    "closed",
    "over_limit",
    "no_task",
    "off_task",
    "rejected",
    "name_taken",
    "too_deep",
    "widens",
    "unprovable",
]


class Charge(Model):
    """One call's use of one step."""

    plan: Digest
    step: Name
    calls: Count
    totals: dict[str, Amount] | None = None
    once: Many[Digest] = ()  # a digest of each `once_per` value; keyed, unless the step is shared
    per: Many[Digest] = ()  # and of each value of `per`
    # If the call succeeds, the step is done, for as long as its `reset_by` steps have had this many calls in all.
    done: Count | None = None


class Stamp(Model):
    index: Count  # in the log
    seq: Count  # among the entries of its run
    time: Millis
    verdict: VerdictName
    code: Code
    clock: Millis | None = None  # what the clock said, when that was too far behind the run
    observed: Code | None = None  # under `mode: observe`, the code that it would have had
    reading: Digest | None = None  # commits to an action's reading, or to the key of a root plan's run
    charges: Many[Charge] = ()
    binding: Digest | None = None  # keyed digest of the exact call that waits, was approved or was rejected
    question: Digest | None = None  # the first action that asked, if this is a retry
    files: Many[Digest] = ()  # of a question: keyed digests of the files that its approval adds to the task
    sent: Many[Digest] = ()  # of an allowed call in a run with sources: keyed digests of its values
    feeds: Many[Name] = ()  # and the sources that take from its result
    taken: Many[Digest] = ()  # of an outcome: keyed digests of the values that those sources took
    stored: Many[Digest] = ()  # the items that an allowed call remembers
    strays: Many[Count] = ()  # of an outcome: the places of the first few changed files that nobody had allowed
    settles: bool = False  # a person approved this call knowing of such files, so they make no later call ask
    recalled: Many[str] = ()  # the marks on the items that a call would load
    full: Many[Name] = ()  # the shared steps that had no room for a call


def entry_bytes(envelope: bytes, stamp: bytes) -> bytes:
    """A leaf of the log: the CBOR array of an envelope and its stamp."""
    return b"\x82" + envelope + stamp
