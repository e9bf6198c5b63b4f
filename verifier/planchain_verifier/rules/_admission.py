"""Who may sign what. A record that fails here is never logged, so finding one in a log fails the audit."""

from planchain_schemas.details import Detail
from planchain_schemas.errors import Malformed
from planchain_schemas.limits import DEFAULT_WAIT, MAX_ENVELOPE_BYTES
from planchain_schemas.records import Plan, Reanchor, Record, Request
from planchain_schemas.scope import SUBJECT, USER, Scope

from .._versions import VERSIONS, RulesVersion
from ..kinds._call import Calls
from ..kinds._rule_set import RuleSet
from ..log import Invalid, Signed
from ..patterns._globs import parse_glob
from ._counting import is_tallied
from ._issued import admit_issue, admit_issuer, admit_start
from ._lineage import Lineage, granting, has_memory
from ._own_params import own_digest, with_detail
from ._params import Params, bind, check_params
from ._questions import is_owner, may_answer_call
from ._state import SCOPED_KINDS, Past, State


def admit_plan(state: State, signed: Signed[Record], plan: Plan, detail: Detail | None, clock: int, index: int) -> None:
    if plan.issued:
        admit_start(state, signed.signer, plan, clock, index)
    elif state.trust.owner(signed.signer, index) is None:
        raise Invalid("untrusted_owner", f"the plan is signed by {signed.signer}, who is not a trusted owner")
    if plan.log != state.trust.origin:
        raise Invalid("wrong_log", f"the plan belongs to the log {plan.log!r}")
    if state.last is not None:
        what = "an issued plan or a run" if plan.starters else "a run"
        raise Invalid("name_taken", f"there is already {what} {plan.agent!r}")
    if plan.starters:
        admit_issue(plan)
    elif plan.holder in plan.approvers or state.trust.name_of(plan.holder) is not None:
        raise Invalid("malformed", "the agent's key is an owner's or an approver's, so it could approve its own calls")
    if plan.scope.own_params:
        raise Invalid("malformed", "a root plan has `params`, and no `own_params`")
    if plan.quorum > max(1, len(set(plan.approvers))):
        raise Invalid("malformed", "the quorum is larger than the number of approvers")
    _check_patterns(state, signed, plan.workspace, VERSIONS[plan.rules], _given_params(plan, detail))


def _given_params(plan: Plan, detail: Detail | None) -> Params | None:
    """None if the detail that has them is absent, or the plan is an issued one."""
    if plan.params and (plan.starters or (plan.detail and detail is None)):
        return None
    given = (detail and detail.params) or {}
    try:
        check_params(plan.params or {}, given)
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None
    return given


def admit(state: State, signed: Signed[Record], lineage: Lineage, index: int, detail: Detail | None = None) -> None:
    record, signer, agent = signed.record, signed.signer, lineage.agent
    if state.trust.distrusts(signer, index):
        raise Invalid("distrusted_key", f"the record is signed by {signer}, which is no longer trusted")
    by_owner = is_owner(state.trust, lineage, signer, index)
    if record.kind in ("hearing", "task", "clearing") and not lineage.version.has_tasks:
        raise Invalid(
            "malformed", f"a run under rules version {lineage.version.number} has no {record.kind}; start a new run"
        )
    if lineage.root.starters and record.kind not in ("close", "revocation", "erasure", "clearing"):
        raise Invalid("malformed", f"{agent.id!r} is an issued plan, which has no {record.kind}; start a run from it")
    if record.kind == "outcome" and record.changed and not (lineage.version.has_sandbox and record.detail):
        raise Invalid("malformed", "an outcome's changed files need a detail, and a run that can have a sandbox")
    if record.kind == "outcome" and record.changed and record.undone:
        raise Invalid("malformed", "a call that changed files cannot be undone")
    match record.kind:
        case "close" if lineage.root.starters:
            rightful, linked = by_owner, record.parent == agent.first
        case "hearing":  # a sub-agent's prompt is a model's words
            rightful, linked = signer == agent.key and agent.id == state.run, record.parent in lineage.own
        case "clearing":
            if not lineage.remembers:  # an audit in parts follows only the runs that can change what others read
                raise Invalid("malformed", "only a run with a tool that stores or loads can clear a mark")
            rightful, linked = by_owner, record.parent == lineage.plans[0].id and agent.id == state.run
        case "approval":
            if record.withdraws and (record.approved or not lineage.version.has_people):
                raise Invalid("malformed", "a withdrawal cannot approve, and needs rules version 2")
            waiting = _past(state, record.parent, agent.id)
            linked = waiting is not None and waiting.verdict == "ask"
            if waiting and waiting.kind == "request":
                rightful = by_owner and not record.approved  # only a re-anchoring can grant it
            else:
                rightful = may_answer_call(state.trust, lineage, signer, index, approved=record.approved)
        case "reanchor":
            rightful, linked = by_owner, _answers_rightly(state, lineage, record)
        case "revocation":
            rightful = by_owner or _holds_above(state, agent.id, signer)
            linked = record.parent == agent.first
        case "erasure":
            rightful, linked = by_owner, record.parent == lineage.plans[0].id
            if record.agent != state.run or record.before > state.next_seq:
                raise Invalid("malformed", "an erasure must name a run, and only entries that it already has")
            if record.key and not agent.ended:
                raise Invalid("malformed", "a run's key can be erased only once the run has ended")
        case "outcome":
            if record.undone and (record.ok is not False or not lineage.version.has_tallies):
                raise Invalid("malformed", "only a call that failed can be undone, and not under rules version 1")
            action = _past(state, record.parent, agent.id)
            rightful = signer == agent.key or (by_owner and owner_may_report(lineage))
            linked = bool(action and action.kind == "action" and action.verdict == "allow")
        case "usage":
            rightful = signer == agent.key or (by_owner and owner_may_report(lineage))
            linked = record.parent in lineage.own
        case _:
            rightful, linked = signer == agent.key, getattr(record, "parent", None) in lineage.own
    if not rightful:
        raise Invalid("wrong_signer", f"{signer} has no right to sign this {record.kind} for {agent.id!r}")
    if not linked:
        raise Invalid("missing_parent", f"the {record.kind} names no earlier record of {agent.id!r} that it can follow")
    if record.kind in SCOPED_KINDS:
        if own_digest(record) and not (record.detail and SUBJECT in (lineage.root.params or ())):
            raise Invalid("malformed", "a record's own parameters need a detail, and a run that has a subject")
        signed = with_detail(signed, detail)
        _check_patterns(state, signed, lineage.root.workspace, lineage.version, lineage.params, lineage)


def owner_may_report(lineage: Lineage) -> bool:
    """A call can end after its agent has, and by then the agent's key may be deleted."""
    return lineage.version.has_late_reports and bool(lineage.agent.ended)


def outlasts_erasure(state: State, record: Record) -> bool:
    """Whether its detail could name a subject who has been erased, in a run that nothing can find by them any more."""
    if record.kind in ("plan", "erasure", "clearing", "revocation") or record.detail is None:
        return False
    lineage = state.lineage(record.agent)
    if not lineage.agent.ended or (record.kind == "outcome" and not record.changed):
        return False
    return SUBJECT in (lineage.root.params or ()) and state.key is None


def admit_lineage(state: State, agent_id: str) -> None:
    """A key can be distrusted from an earlier entry. What it signed since fails an audit, and grants nothing."""
    if not state.trust.distrusted:
        return
    admit_issuer(state, state.lineage(agent_id).root)
    links = {link for ref in state.lineage(agent_id).agent.judges for link in (ref.plan, *ref.grants)}
    for link in links - state.trusted_links:
        signed, index = state.record(link), state.storage.index(link)
        if index is None or state.trust.distrusts(signed.signer, index):
            cause = f"a {signed.record.kind} of its lineage is signed by {signed.signer}, which is no longer trusted"
            raise Invalid("distrusted_key", cause)
        state.trusted_links.add(link)


def admit_task(lineage: Lineage, detail: Detail) -> None:
    try:
        if detail.task is None or len(detail.task.to_bytes()) > MAX_ENVELOPE_BYTES:
            raise Malformed(f"a task's detail must declare one, in at most {MAX_ENVELOPE_BYTES:,} bytes")
        granting(detail.task.allow, lineage.root.workspace, lineage.version)
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None


def _check_version(calls: Calls, version: RulesVersion) -> None:
    if not version.has_tasks and any(call.opaque for call in calls.compiled):
        raise Malformed(f"a run under rules version {version.number} has no `from`, `host` or `links`; start a new run")


def _check_counting(scope: Scope, version: RulesVersion, *, is_root: bool) -> None:
    for step in (scope.steps or {}).values():
        if is_tallied(step) and not version.has_tallies:
            raise Malformed(f"rules version {version.number} has no `per`, `window` or `shared`; start a new run")
        if step.shared is not None and not is_root:  # or any agent could use up any count of its owner
            raise Malformed("only a root plan can share a count")


def _check_root(plan: Plan, version: RulesVersion) -> None:
    RuleSet(plan.protected, plan.workspace, version)
    if not version.has_tasks and (plan.sources or has_memory(plan)):
        raise Malformed(f"rules version {version.number} has no sources and no memory")
    if not version.has_people and (plan.names or plan.owner_name or plan.wait != DEFAULT_WAIT):
        raise Malformed(f"rules version {version.number} has no names and no `wait`")
    if (plan.params or plan.starters) and not version.has_tasks:
        raise Malformed(f"rules version {version.number} has no parameters and no issued plans")
    if USER in (plan.sources or ()):
        raise Malformed(f"`{USER}` cannot name a source")
    for glob in (glob for tools in (plan.sources or {}).values() for glob in tools):
        parse_glob(glob)


def _past(state: State, record_id: bytes, agent: str) -> Past | None:
    past = state.past(record_id)
    return past if past and past.agent == agent else None


def _holds_above(state: State, agent_id: str, signer: str) -> bool:
    while agent_id := agent_id.rpartition("/")[0]:
        if (above := state.agent(agent_id)) and above.key == signer:
            return True
    return False


def _answers_rightly(state: State, lineage: Lineage, record: Reanchor) -> bool:
    answered = _past(state, record.answers, record.agent)
    if answered is None or record.parent not in lineage.own:
        return False
    if answered.kind == "action":
        return answered.verdict != "allow"
    request = state.record(record.answers).record if answered.verdict == "ask" else None
    if not isinstance(request, Request):
        return False
    if request.grant.to_bytes() != record.grant.to_bytes():
        raise Invalid("malformed", "the re-anchoring does not grant exactly what was requested")
    return request.parent == record.parent


def _check_patterns(
    state: State,
    signed: Signed[Record],
    workspace: str,
    version: RulesVersion,
    params: Params | None,
    above: Lineage | None = None,
) -> None:
    """Once accepted, a pattern that cannot be compiled would stop the run for good."""
    record = signed.record
    try:
        if isinstance(record, Request | Reanchor):
            sets = [granting(bind(record.grant, params).allow, workspace, version)]
        else:
            plan = state.candidate(signed, above, params)
            sets = [plan.allow, plan.ask, plan.deny, plan.otherwise, *(step.rules for step in plan.steps)]
            if plan.scope.confines and not version.has_sandbox:
                raise Malformed(f"a run under rules version {version.number} has no `confined`; start a new run")
            if plan.scope.task and not version.has_tasks:
                raise Malformed(f"a run under rules version {version.number} has no `task`; start a new run")
            _check_counting(plan.scope, version, is_root=above is None)
        for rules in sets:
            _check_version(rules.calls, version)
        if isinstance(record, Plan):
            _check_root(record, version)
    except Malformed as error:
        raise Invalid("malformed", str(error)) from None
