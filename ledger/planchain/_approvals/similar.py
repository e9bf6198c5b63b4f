"""Calls like this, for the rest of the run: the least re-anchoring that covers one call and its near kin."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from planchain._errors import PlanchainError, Refused
from planchain._plans.generalise import call_constraints, effect_rules
from planchain._writer.backend import Backend
from planchain._writer.drafts import send
from planchain_schemas.keys import Signer
from planchain_schemas.records import Action, Reanchor
from planchain_schemas.scope import OTHER_ARGUMENTS, CallRule, Constraint, Grant, Rule
from planchain_verifier.explain import cause, rules_for_tool
from planchain_verifier.kinds import RuleSet
from planchain_verifier.log import unsafe_reopen
from planchain_verifier.patterns import CallEffect, escape_glob
from planchain_verifier.rules import Attempt, Lineage, State, allowed_throughout, attempt_of, decide, open_details

from .pending import grant_changes

_LIMITS = (
    "A grant of calls lifts no `deny`, `ask`, order or limit; approve the one call, or have the agent request more."
)

_IDENTIFIER = re.compile(r"(?i:(.*_)?(id|number|account|port))|.*[a-z]I[dD]")


class Offer(NamedTuple):
    """A re-anchoring that has been worked out and not yet signed, so that what is signed is what was shown."""

    agent: str
    parent: bytes
    action: bytes
    grant: Grant
    changes: tuple[str, ...]

    def sign(self, backend: Backend, owner: Signer) -> None:
        send(backend, Reanchor, owner, agent=self.agent, parent=self.parent, grant=self.grant, answers=self.action)


def offer_similar(backend: Backend, action_id: str) -> Offer:
    """Raises `Refused` if the call would still be stopped after the grant."""
    row = backend.find(action_id)
    record = unsafe_reopen(row.envelope).record
    if not isinstance(record, Action) or row.verdict == "allow":
        raise PlanchainError(f"{row.id.hex()[:12]} is not a waiting or refused call")
    if row.detail is None:
        raise PlanchainError(f"the call {row.id.hex()[:12]} has been erased")
    attempt = attempt_of(open_details(record, row.detail, row.reading))

    def look(state: State) -> Offer:
        lineage = state.lineage(row.agent)
        grant = Grant(allow=tuple(_rules(lineage, attempt)))
        amended = state.lineage_of(lineage.agent, grant)
        verdict = decide(state, amended, attempt, parent=lineage.agent.head, clock=backend.now())
        finding = verdict.finding if verdict.code != "ok" or verdict.question else None
        if finding:
            raise Refused(finding.code, f"Not granted. {cause(finding)} {_LIMITS}")
        if not grant.allow:
            raise PlanchainError("the plan already allows this call")
        return Offer(row.agent, lineage.agent.head, row.id, grant, tuple(grant_changes(lineage, grant)))

    return backend.inspect(row.agent, look)


def _rules(lineage: Lineage, attempt: Attempt) -> Iterator[Rule]:
    root, view = lineage.root, lineage.tool(attempt.tool)
    if not view.has_effects:
        if not attempt.fault and lineage.not_allowing(attempt.by_name):
            yield _call_rule(lineage, attempt.by_name, view.secret)
        return
    missing = [
        effect
        for effect in (attempt.reading.effects if attempt.reading else ())
        if getattr(effect, "beneath", None) or lineage.not_allowing(effect)
    ]
    yield from effect_rules(missing, root.workspace, root.home)


def _call_rule(lineage: Lineage, call: CallEffect, secret: Sequence[str]) -> CallRule:
    """Keep what the plan already says of each argument that fits, and open the others only as far as this call."""
    own = {name: _from_zero(name, constraint) for name, constraint in call_constraints([call.args], secret).items()}

    def fits(name: str, constraint: Constraint) -> bool:
        rule = CallRule(kind="call", tool="*", args={name: constraint})
        return RuleSet([rule], lineage.root.workspace, open_args=True).strict(call) is not None

    def kept(rule: CallRule) -> dict[str, Constraint]:
        stated = rule.args or {}
        return {name: item for name, item in stated.items() if name != OTHER_ARGUMENTS and fits(name, item)}

    rules = rules_for_tool(lineage.head.scope.allow, call.tool)
    # An agent may `allow` what its owner only asks about, and must not set the width of the owner's grant by that.
    known = [kept(rule) for rule in rules if allowed_throughout(lineage, rule)]
    return CallRule(kind="call", tool=escape_glob(call.tool), args=own | max(known, key=len, default={}))


def _from_zero(name: str, constraint: Constraint) -> Constraint:
    """Whoever grants an amount of 120 means up to 120. Whoever grants the account 120 does not."""
    low: Any = None if _IDENTIFIER.fullmatch(name) else constraint.min
    return constraint.model_copy(update={"min": 0}) if low is not None and low > 0 else constraint
