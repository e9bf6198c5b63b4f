"""One call for the rest of the run: the least re-anchoring that covers it, or as much more as the owner asks for."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from planchain._errors import PlanchainError, Refused
from planchain._plans.constraints import read_arguments
from planchain._plans.document import read_document
from planchain._plans.generalise import effect_rules
from planchain._plans.literals import literal_arguments, unquotable
from planchain._plans.masks import masked_terms
from planchain._plans.slips import check_grant
from planchain._writer.backend import Backend
from planchain._writer.drafts import send_once
from planchain._writer.stores import Row
from planchain_schemas.details import OwnParams
from planchain_schemas.keys import Signer
from planchain_schemas.records import Action, Reanchor
from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, Constraint, Grant, Rule
from planchain_verifier.explain import cause, flow, rules_for_tool
from planchain_verifier.kinds import RuleSet
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.patterns import CallEffect, escape_glob
from planchain_verifier.rules import (
    Attempt,
    Lineage,
    State,
    allowed_throughout,
    attempt_of,
    decide,
    open_details,
    put_back,
)

from .answered import answers_to
from .pending import grant_changes

_NO_PATTERN = "What is widened must still fit the call, and a word that is not known, such as `$X`, needs `--similar`."
_MUST_FIT = "The grant has to let this call through."
_LIMITS = (
    "A grant of calls lifts no `deny`, `ask`, order or limit; approve the one call, or have the agent request more."
)


class Offer(NamedTuple):
    """A re-anchoring that has been worked out and not yet signed, so that what is signed is what was shown."""

    agent: str
    parent: bytes
    action: bytes
    terms: Grant  # as they are signed
    detail: dict[str, OwnParams]
    changes: tuple[str, ...]

    @property
    def grant(self) -> Grant:
        return put_back(self.terms, self.detail["own_params"]) if self.detail else self.terms

    def sign(self, backend: Backend, owner: Signer) -> None:
        fields = {"agent": self.agent, "parent": self.parent, "grant": self.terms, "answers": self.action}
        send_once(backend, Reanchor, owner, self.detail, **fields)


def offer_grant(
    backend: Backend,
    action_id: str,
    *,
    similar: bool = False,
    widen: Mapping[str, Any] | None = None,
    written: Grant | None = None,
) -> Offer:
    """Raises `Refused` if the call would still be stopped after the grant. `written` is one in the owner's words."""
    row, attempt = stopped_call(backend, action_id)

    def look(state: State) -> Offer:
        lineage = state.lineage(row.agent)
        grant = written or Grant(allow=tuple(covering_rules(lineage, attempt, similar, widen or {})))
        check_grant(lineage, grant.allow)
        amended = state.lineage_of(lineage.agent, grant)
        verdict = decide(state, amended, attempt, parent=lineage.agent.head, clock=backend.now())
        finding = verdict.finding if verdict.code != "ok" or verdict.question else None
        if finding:
            advice = _NO_PATTERN if finding.code == "out_of_scope" or finding.asks == b"otherwise" else _LIMITS
            raise Refused(finding.code, f"Not granted. {cause(finding)} {_MUST_FIT if written else advice}")
        terms, detail = masked_terms(lineage, grant)
        return Offer(row.agent, lineage.agent.head, row.id, terms, detail, tuple(grant_changes(lineage, grant)))

    offer = backend.inspect(row.agent, look)
    if written or offer.grant.allow:
        return offer
    if grants := [given for given in answers_to(backend, row) if given.answer == "granted"]:
        raise Refused("repeated", replace(grants[-1], repeated=True).sentence)
    raise PlanchainError("the plan already allows this call")


def stopped_call(backend: Backend, action_id: str) -> tuple[Row, Attempt]:
    row = backend.find(action_id)
    record = unsafe_reopen(row.envelope).record
    if not isinstance(record, Action) or row.verdict == "allow":
        raise PlanchainError(f"{row.id.hex()[:12]} is not a waiting or refused call")
    if row.detail is None:
        raise PlanchainError(f"the call {row.id.hex()[:12]} has been erased")
    return row, attempt_of(open_details(record, row.detail, row.reading))


def covering_rules(lineage: Lineage, attempt: Attempt, similar: bool, widen: Mapping[str, Any]) -> Iterator[Rule]:
    root = lineage.root
    if not lineage.tool(attempt.tool).has_effects:
        if not attempt.fault and lineage.not_allowing(attempt.by_name):
            yield _call_rule(lineage, attempt.by_name, similar, widen)
        return
    if widen:
        raise PlanchainError("this tool is judged by its effects, not by its arguments; widen those with `--similar`")
    missing = [
        effect
        for effect in attempt.effects(lineage)
        if effect.kind != "call"
        and not effect.possible
        and (getattr(effect, "beneath", None) or lineage.not_allowing(effect))
    ]
    for rule in effect_rules(missing, root.workspace, root.home, "similar" if similar else "exact"):
        yield rule.model_copy(update={"confined": True}) if rule.kind == "shell" and attempt.confined else rule


def _call_rule(lineage: Lineage, call: CallEffect, similar: bool, widen: Mapping[str, Any]) -> CallRule:
    stated, secret = read_arguments(read_document(widen), lineage.root.home), lineage.tool(call.tool).secret
    if odd := next((name for name in stated if name not in (*call.args, OTHER_ARGUMENTS)), None):
        raise PlanchainError(f"the call has no argument {flow(odd)} to widen; it has {flow(list(call.args))}")
    wider = (_already_allowed(lineage, call) if similar else {}) | stated
    exact = {name: value for name, value in call.args.items() if name not in wider}
    for name in unquotable(exact, secret):
        problem = f"Not granted. A grant cannot hold the value of {flow(name)}, which is too long or too deep."
        raise Refused("too_large", f"{problem} To allow every value, widen that argument to `any`.")
    return CallRule(kind="call", tool=escape_glob(call.tool), args=literal_arguments([exact], secret) | wider)


def _already_allowed(lineage: Lineage, call: CallEffect) -> dict[str, Constraint]:
    """What the plan says of each argument that fits it."""

    def fits(name: str, constraint: Constraint) -> bool:
        rule = CallRule(kind="call", tool="*", args={name: constraint})
        return RuleSet([rule], lineage.root.workspace, open_args=True).strict(call) is not None

    def kept(rule: CallRule) -> dict[str, Constraint]:
        stated = rule.args or {}
        return {name: item for name, item in stated.items() if name != OTHER_ARGUMENTS and fits(name, item)}

    rules = rules_for_tool(lineage.head.scope.allow, call.tool)
    # An agent may `allow` what its owner only asks about, and must not set the width of the owner's grant by that.
    known = [kept(rule) for rule in rules if allowed_throughout(lineage, rule)]
    return max(known, key=len, default={})
