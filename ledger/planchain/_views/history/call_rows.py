"""Found calls as rows, for a terminal's table or a spreadsheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal

from planchain_verifier.explain import describe_call, flow, moment, printable

from .calls import FoundCall
from .entries import SHORT_ID, timestamp

_WHOLE = 2**31
# A spreadsheet runs a cell that starts with one of these signs, and in some locales starts a new cell at a semicolon.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


def table_rows(calls: Iterable[FoundCall]) -> Iterator[list[str]]:
    yield ["time", "id", "agent", "call", "verdict", "outcome", "approved by"]
    for found in calls:
        entry, approvals = found.entry, "; ".join(approval.who for approval in found.approvals)
        call = describe_call(entry.call.tool, entry.call.args, 100) if entry.call else ""
        place = [moment(entry.stamp.time), entry.id[:SHORT_ID], entry.record.agent]
        yield [*place, "? " * (not found.certain) + call, _verdict(found), found.outcome or "-", approvals or "-"]


def csv_rows(calls: Iterable[FoundCall], arguments: Sequence[str]) -> Iterator[list[object]]:
    """Each of `arguments` has a column of its own, in which a number stays a number."""
    heading = ["time", "id", "agent", "tool", *(f"args.{name}" for name in arguments), "args", "certain", "verdict"]
    yield list(map(_cell, [*heading, "outcome", "approved_by", "approver_keys", "approved_at", "reasons"]))
    for found in calls:
        entry, approvals = found.entry, found.approvals
        tool, args = (entry.call.tool, entry.call.args) if entry.call else ("", {})
        cells = (
            *(timestamp(entry.stamp.time), entry.id, entry.record.agent, tool, *map(args.get, arguments), args),
            *(found.certain, _verdict(found), found.outcome or ""),
            "; ".join(approval.who for approval in approvals),
            " ".join(approval.entry.signed.signer for approval in approvals),
            " ".join(timestamp(approval.entry.stamp.time) for approval in approvals),
            "; ".join(flow(approval.entry.why, _WHOLE) for approval in approvals if approval.entry.why),
        )
        yield list(map(_cell, cells))


def _verdict(found: FoundCall) -> str:
    stamp = found.entry.stamp
    if stamp.observed:
        return f"allow (observed: {stamp.observed})"
    return f"deny ({stamp.code})" if stamp.verdict == "deny" else stamp.verdict


def _cell(value: object) -> object:
    if type(value) in (int, Decimal):
        return value
    return _FORMULA.sub(r"\1'", printable(value, _WHOLE) if isinstance(value, str) else flow(value, _WHOLE))
