"""Issued plans: an owner signs a plan once, and the keys that it names start runs from it.

Each such run repeats the plan, and is admitted only if it says the same. So nothing else need look beyond the run.
"""

from hashlib import sha256

from planchain_schemas import cbor
from planchain_schemas.records import Plan, Record
from planchain_schemas.scope import SUBJECT, PathRule
from planchain_schemas.stamps import Stamp

from ..log import Invalid, Signed
from ._cells import ISSUING_KEY, USED, Issue, issue_key, stopped_key
from ._state import Changes, State
from ._stops import MAX_CLOCK_LAG


def repeats(run: Plan, issued: Signed[Plan]) -> bool:
    """Whether a root plan says that it was started from this issued plan, and has its terms."""
    plan, count = issued.record, len(issued.record.protected)
    return run.issued == plan.as_issued(issued.id, issued.signer) and _terms(run, count) == _terms(plan, count)


def admit_issue(plan: Plan) -> None:
    if plan.issued or SUBJECT in (plan.params or ()) or plan.scope.marked:
        raise Invalid("malformed", "an issued plan has no subject and no marks, and is not started from another")
    if not set(plan.starters).isdisjoint(plan.approvers):
        raise Invalid("malformed", "a key that starts runs is an approver's, so it could approve its own calls")


def admit_start(state: State, signer: str, plan: Plan, clock: int, index: int) -> None:
    named = plan.issued
    if named is None or (issue := state.cell(issue_key(named.id), Issue)) is None or issue.plan != named:
        raise Invalid("missing_parent", "the log has no such issued plan")
    admit_issuer(state, plan)
    if signer not in issue.starters:
        raise Invalid("wrong_signer", f"{signer} has no right to start runs from {named.name!r}")
    if state.trust.distrusts(signer, index):
        raise Invalid("distrusted_key", f"the run is started by {signer}, which is no longer trusted")
    if issue.withdrawn:
        raise Invalid("withdrawn", f"the plan {named.name!r} has been withdrawn; start from the one that replaces it")
    scope = plan.scope
    lasts_longer = scope.lifetime is not None and (
        scope.expires is None or scope.expires > clock + scope.lifetime + MAX_CLOCK_LAG
    )
    if lasts_longer or plan.starters or _terms(plan, issue.protected) != issue.terms:
        raise Invalid("widens", f"the run's plan is not the one that was issued as {named.name!r}")


def admit_issuer(state: State, plan: Plan) -> None:
    """What counts is when the owner signed, so a plan outlasts a rotation of their key, but not its theft."""
    if (named := plan.issued) is not None:
        issue = state.cell(issue_key(named.id), Issue)
        if issue is None or state.trust.owner(named.owner, issue.index) is None:
            raise Invalid("distrusted_key", f"{named.name!r} was issued by {named.owner}, which is no longer trusted")


def issued(signed: Signed[Record], plan: Plan, stamp: Stamp) -> Changes:
    issue = Issue(
        plan=plan.as_issued(signed.id, signed.signer),
        index=stamp.index,
        starters=plan.starters,
        protected=len(plan.protected),
        terms=_terms(plan, len(plan.protected)),
    )
    return {issue_key(signed.id): issue, ISSUING_KEY: USED}


def withdrawn(state: State, plan: bytes, *, stops_runs: bool) -> Changes:
    if (issue := state.cell(issue_key(plan), Issue)) is None:
        raise Invalid("missing_parent", "the issued plan is missing from the state")
    changes: Changes = {issue_key(plan): issue.model_copy(update={"withdrawn": True})}
    return changes | {stopped_key(plan): USED} if stops_runs else changes


def _terms(plan: Plan, protected: int) -> bytes:
    """A digest of all but what is each run's own, so that a field added later is held to the owner's word too."""
    scope = plan.scope if plan.scope.lifetime is None else plan.scope.model_copy(update={"expires": None})
    fields = plan.to_map() | {"scope": scope}
    for own in ("agent", "nonce", "holder", "detail", "context", "starters", "issued"):
        fields.pop(own, None)
    fields["params"] = {name: kind for name, kind in (plan.params or {}).items() if name != SUBJECT}
    # A worker adds its own keys and settings after the owner's rules. A `!` exception there would lift those.
    lifting = (rule for rule in plan.protected[protected:] if isinstance(rule, PathRule) and rule.exception)
    fields["protected"] = (*plan.protected[:protected], *lifting)
    return sha256(cbor.encode(fields)).digest()
