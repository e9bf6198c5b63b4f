"""Receipts: proof, for a tool's host, that one exact call was allowed and logged a moment ago.

The host judges the call by its lineage again. For history, such as limits and tasks, it takes the ledger's word.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal, cast

from pydantic import Field

from planchain_schemas import cbor
from planchain_schemas.details import Call, OwnParams
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import MAX_DETAIL_BYTES, MAX_ENVELOPE_BYTES, MAX_LINEAGE
from planchain_schemas.model import Digest, Many, Model
from planchain_schemas.records import Action, Delegation, Plan, Reanchor, Record, Refinement
from planchain_schemas.stamps import Stamp

from ..log import (
    Checkpoint,
    Hashes,
    Invalid,
    Stored,
    Trust,
    check_inclusion,
    prove_inclusion,
    unsafe_read_checkpoint,
    unsafe_reopen,
)
from ..rules._hiding import argument_values, digest, is_long, secret_arguments
from ..rules._judge import Details, judge
from ..rules._lineage import Lineage
from ..rules._own_params import own_digest
from ..rules._state import State
from ..rules._stops import MAX_CLOCK_LAG
from ..rules._verdicts import Finding
from ._chain import ToolCall, follow, milliseconds, split_call, without_history
from ._entry import Entry, at_entry
from ._judge_again import disagreement

MAX_RECEIPT_ENTRIES = 16 * MAX_LINEAGE  # the agents above have records that do not judge this one
MAX_RECEIPT_BYTES = 2 * MAX_DETAIL_BYTES + 2 * MAX_LINEAGE * MAX_ENVELOPE_BYTES


class Proved(Model):
    envelope: bytes
    stamp: bytes
    proof: Many[Digest] = ()


class Receipt(Model):
    receipt: Literal[1]  # the format's version
    lineage: Annotated[Many[Proved], Field(min_length=1, max_length=MAX_RECEIPT_ENTRIES)]
    action: Proved
    detail: bytes
    reading: bytes | None = None
    checkpoint: str
    root_detail: bytes | None = None  # of a root plan that has parameters
    issued: Proved | None = None  # the plan that the run was started from
    own_params: Annotated[Many[OwnParams], Field(max_length=MAX_RECEIPT_ENTRIES)] = ()  # of records in its lineage


def build_receipt(
    action: Stored, plans: Iterable[Stored], checkpoint: str, hashes: Hashes, *, trust: Trust | None = None
) -> bytes:
    """`plans` are entries in the log's order, among them all the plans and re-anchorings of the action's run,
    and the issued plan that it was started from.

    Those that are not of the action's lineage are left out, as is every detail but the action's own and the one
    that has the run's parameters. With `trust`, those and the lineage's own are left out too where the call can be
    judged without them.
    """
    record, stamp = unsafe_reopen(action.envelope).record, Entry(action).stamp
    if not isinstance(record, Action):
        raise Invalid("wrong_call", f"only an action has a receipt, and this is a {record.kind}", stamp.index)
    if action.detail is None or (stamp.reading is not None and action.reading is None):
        raise Invalid("missing_detail", "the action's detail is gone, so no receipt can show its call", stamp.index)
    size = unsafe_read_checkpoint(checkpoint).size

    def proved(stored: Stored, index: int) -> Proved:
        proof = prove_inclusion(hashes, index=index, size=size)
        return Proved(envelope=stored.envelope, stamp=stored.stamp, proof=tuple(proof))

    lineage, root_detail, issued = [], None, None
    own: dict[bytes, OwnParams] = {}  # by the id of their record
    for stored in plans:
        earlier = Entry(stored).stamp
        accepted = earlier.index < stamp.index and earlier.verdict == "allow"
        if isinstance(link := unsafe_reopen(stored.envelope).record, Plan) and link.starters:
            issued = proved(stored, earlier.index)
        elif accepted and _leads_to(link, record.agent):
            if isinstance(link, Plan) and link.params and (root_detail := stored.detail) is None:
                raise Invalid(
                    "missing_detail", "the run's parameters are gone, so nothing can judge its call", stamp.index
                )
            if own_digest(link) and (detail := (entry := Entry(stored)).details.detail) and detail.own_params:
                own[entry.signed.id] = detail.own_params
            lineage.append(proved(stored, earlier.index))
    if len(lineage) > MAX_RECEIPT_ENTRIES:
        raise Invalid("too_large", f"a receipt has room for {MAX_RECEIPT_ENTRIES} plans and re-anchorings", stamp.index)
    receipt = Receipt(
        receipt=1,
        lineage=tuple(lineage),
        action=proved(action, stamp.index),
        detail=action.detail,
        reading=action.reading,
        checkpoint=checkpoint,
        root_detail=root_detail,
        issued=issued,
        own_params=tuple(own.values()),
    )
    return (_sparing(receipt, Entry(action), own, trust) if root_detail and trust else receipt).to_bytes()


def _sparing(receipt: Receipt, action: Entry, own: Mapping[bytes, OwnParams], trust: Trust) -> Receipt:
    """Without the parameters that its host can do without."""
    checkpoint = unsafe_read_checkpoint(receipt.checkpoint)
    if own:
        with suppress(Invalid):
            judges = _judged_again(receipt, action, checkpoint, trust, accept_observed=True).agent.judges
            links = {link for judge in judges for link in (judge.plan, *judge.grants)}
            receipt = receipt.model_copy(update={"own_params": tuple(own[link] for link in own if link in links)})
    for name, nothing in (("root_detail", None), ("own_params", ())):
        if getattr(receipt, name):
            with suppress(Invalid):
                fewer = receipt.model_copy(update={name: nothing})
                _judged_again(fewer, action, checkpoint, trust, accept_observed=False)
                receipt = fewer
    return receipt


def check_receipt(
    receipt: bytes, call: ToolCall, trust: Trust, now: float, *, max_age: float = 60, accept_observed: bool = False
) -> str:
    """Return the action's id if this exact call was allowed in the last `max_age` seconds, or raise `Invalid`.

    `now` is in Unix seconds. To refuse a second use, keep each id until `max_age` and one more minute have passed.
    A call that ran only because its run is in `mode: observe` is refused, unless `accept_observed` is true.
    """
    tool, args = split_call(call)
    contents = _decoded(receipt)
    checkpoint, _ = trust.for_receipts().open_checkpoint(contents.checkpoint)
    entry = _included(contents.action, checkpoint, contents.detail, contents.reading)
    signed, stamp = entry.signed, entry.stamp
    if not isinstance(signed.record, Action):
        raise Invalid("wrong_call", f"the receipt is for a {signed.record.kind}, not for an action", stamp.index)
    if (stamp.verdict, stamp.code) != ("allow", "ok"):
        raise Invalid("not_allowed", f"the call was not allowed: {stamp.code}", stamp.index)
    if stamp.observed and not accept_observed:
        raise Invalid("not_allowed", f"the call was only observed, and is not allowed: {stamp.observed}", stamp.index)
    age = milliseconds(now) - stamp.time
    if not -MAX_CLOCK_LAG <= age <= max_age * 1000:
        when = f"{age // 1000} seconds ago" if age > 0 else f"{-age // 1000} seconds from now; check the clocks"
        raise Invalid("stale", f"the call was allowed {when}", stamp.index)
    lineage = _judged_again(contents, entry, checkpoint, trust, accept_observed=accept_observed)
    _compare(lineage, entry.details, tool, args)
    return signed.id.hex()


def _judged_again(
    contents: Receipt, entry: Entry, checkpoint: Checkpoint, trust: Trust, *, accept_observed: bool
) -> Lineage:
    """The action's lineage, if it could have allowed the call."""
    signed, stamp = entry.signed, entry.stamp
    state = _followed(contents, cast("Action", signed.record), stamp, checkpoint, trust)
    with at_entry(stamp.index):
        if entry.lacks_reading:
            raise Invalid("wrong_detail", "the receipt lacks the reading that its stamp commits to")
        ours, finding = judge(state, signed, entry.details, clock=stamp.time, index=stamp.index)
    if not _history_could_allow(ours.code if accept_observed else ours.observed or ours.code, finding, stamp):
        raise disagreement(signed.record, stamp, ours, finding)
    return state.lineage(signed.record.agent)


def _decoded(receipt: bytes) -> Receipt:
    if not isinstance(receipt, bytes | bytearray):
        raise Invalid("malformed", f"a receipt is bytes, not {type(receipt).__name__}")
    if len(receipt) > MAX_RECEIPT_BYTES:
        raise Invalid("too_large", f"the receipt is larger than {MAX_RECEIPT_BYTES // 2**20} MiB")
    try:
        return Receipt.from_bytes(bytes(receipt))
    except Malformed as error:
        raise Invalid("malformed", f"this is not a receipt: {error}") from None


def _included(proved: Proved, checkpoint: Checkpoint, *beside: bytes | None) -> Entry:
    entry = Entry(Stored(proved.envelope, proved.stamp, *beside))
    check_inclusion(
        proved.proof, leaf=entry.stored.leaf, index=entry.stamp.index, size=checkpoint.size, root=checkpoint.root
    )
    return entry


def _followed(contents: Receipt, action: Action, last: Stamp, checkpoint: Checkpoint, trust: Trust) -> State:
    root = _included(contents.lineage[0], checkpoint, contents.root_detail)
    shared: dict[str, Any] = {}
    previous = -1
    if contents.issued:
        entry = _included(contents.issued, checkpoint)
        issued, previous = without_history(entry.signed.record.run, trust, shared), entry.stamp.index
        with at_entry(previous):
            follow(issued, entry.signed, clock=entry.stamp.time, index=previous)
    state = without_history(action.run, trust, shared, root.details.detail, contents.own_params)
    state.trusts_history = True
    for proved in contents.lineage:
        entry = _included(proved, checkpoint)
        signed, stamp = entry.signed, entry.stamp
        if not (
            previous < stamp.index < last.index and stamp.verdict == "allow" and _leads_to(signed.record, action.agent)
        ):
            raise Invalid("missing_parent", "it has no place in the action's lineage", stamp.index)
        # The ledger may be of a later version that proves more, and each plan judges the call all the same.
        with at_entry(stamp.index):
            follow(state, signed, clock=stamp.time, index=stamp.index, proved=True)
        previous = stamp.index
    return state


def _leads_to(record: Record, agent: str) -> bool:
    if isinstance(record, Delegation):
        return f"{agent}/".startswith(f"{record.agent}/{record.name}/")
    return isinstance(record, Plan | Refinement | Reanchor) and f"{agent}/".startswith(f"{record.agent}/")


def _history_could_allow(code: str, finding: Finding | None, claimed: Stamp) -> bool:
    if code == "needs_approval":
        return claimed.question is not None or (finding is not None and finding.step is not None)
    return code in ("ok", "out_of_order")


def _compare(lineage: Lineage, details: Details, tool: str, given: Mapping[str, Any]) -> None:
    logged: Call | None = details.detail.call if details.detail else None
    if logged is None or logged.fault or logged.tool != tool:
        raise Invalid("wrong_call", f"the receipt is not for a call of {tool!r:.200}")
    try:
        args = argument_values(lineage, tool, given)
    except Malformed as error:
        raise Invalid("wrong_call", f"the arguments cannot be compared: {error}") from None
    secrets = secret_arguments(lineage, tool, args)
    for name in sorted(args.keys() | logged.args.keys()):
        value, stored = args.get(name), logged.args.get(name)
        secret = name in secrets
        # Only what a ledger would hide: a digest that an approver could not read must not stand for a short value.
        if type(stored) is bytes and value not in (None, stored) and (secret or is_long(value)):
            value = digest(lineage.plans[0].id, value, secret=secret)
        if cbor.encode(value) != cbor.encode(stored):  # `==` takes `true` for `1`
            raise Invalid("wrong_call", f"the receipt is for another value of the argument {name!r:.200}")
