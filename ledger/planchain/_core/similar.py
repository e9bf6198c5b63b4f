"""Calls like this, for the rest of the run: the least re-anchoring that covers one call and its near kin."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from planchain_schemas._effects import FetchEffect, PathEffect, ShellEffect
from planchain_schemas._keys import Signer
from planchain_schemas._records import Action, Reanchor
from planchain_schemas._scope import OTHER_ARGUMENTS, CallRule, Constraint, Grant, Rule, ShellRule
from planchain_verifier._contain import Unprovable, Work, find_widening
from planchain_verifier._decide import decide
from planchain_verifier._hiding import LONG_TEXT
from planchain_verifier._judge import attempt_of, open_details
from planchain_verifier._match import CallEffect, RuleSet, escape_glob
from planchain_verifier._messages import cause, rules_for_tool
from planchain_verifier._signatures import unsafe_reopen
from planchain_verifier._standing import Standing
from planchain_verifier._state import State
from planchain_verifier._survey import Attempt

from .._errors import PlanchainError, Refused
from .._plans._constraints import ANY
from .._plans._generalise import MAX_COMMAND, MAX_LITERALS, argument_constraints, fetch_rule, path_rules, shell_rule
from .backend import Backend
from .drafts import send
from .pending import grant_changes

_LIMITS = (
    "A grant of calls lifts no `deny`, `ask`, order or limit; approve the one call, or have the agent request more."
)

# Each runs whatever it is given, in an argument or in a file that the agent can write.
INTERPRETERS = (
    *("python", "python2", "python3", "pypy3", "node", "deno", "bun", "ruby", "perl", "php", "lua", "Rscript", "java"),
    *("awk", "gawk", "bash", "sh", "zsh", "dash", "ksh", "fish", "pwsh", "osascript", "npx", "bunx", "uvx", "ssh"),
)
_LAUNCHES = re.compile("|".join((*INTERPRETERS, r"python[\d.]+", "run", "run-script", "exec", "dlx", "eval", "api")))
# These name a host, a database or a container first, and what to do there afterwards.
_ELSEWHERE = re.compile(r"(ssh|su|psql|mysql|sqlite3|mongosh|redis-cli|(docker\S*|podman|kubectl) (.* )?(run|exec)) ")
_ONLY_PRETENDS = re.compile(r"--?(h|help|check|noop|dry-?run)(=.*)?")
_CODE_NAME = re.compile(r"(.*_)?(command|cmd|script|code|sql)", re.IGNORECASE)
_SQL = re.compile(r"\s*(select\s|insert\s+into\s|update\s+\S+\s+set\s|delete\s+from\s)", re.IGNORECASE)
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
        standing = state.standing(row.agent)
        grant = Grant(allow=tuple(_rules(standing, attempt)))
        amended = state.standing_with(standing, grant)
        ruling = decide(state, amended, attempt, parent=standing.agent.head, clock=backend.now())
        finding = ruling.finding if ruling.code != "ok" or ruling.question else None
        if finding:
            raise Refused(finding.code, f"Not granted. {cause(finding)} {_LIMITS}")
        if not grant.allow:
            raise PlanchainError("the plan already allows this call")
        return Offer(row.agent, standing.agent.head, row.id, grant, tuple(grant_changes(standing, grant)))

    return backend.inspect(row.agent, look)


def command_rule(effect: ShellEffect) -> ShellRule | None:
    """The command up to its subcommand, or all of it where the further words say what runs, or that nothing does."""
    rule = shell_rule(effect)
    if rule is None or rule.exact:
        return rule
    assignments, kept = rule.words[: len(effect.assignments)], rule.words[len(effect.assignments) :]
    known = [word for word in effect.words if isinstance(word, str)]
    if len(kept) == 1 or not (_runs_the_rest(kept) or any(map(_ONLY_PRETENDS.fullmatch, known[len(kept) :]))):
        return rule
    if len(known) < len(effect.words) or sum(map(len, known)) > MAX_COMMAND:
        return None
    return ShellRule(kind="shell", words=(*assignments, *map(escape_glob, known)), exact=True)


def _runs_the_rest(words: Sequence[str]) -> bool:
    names = [posixpath.basename(word) for word in words]
    if _ELSEWHERE.match(" ".join(names) + " ") or _LAUNCHES.fullmatch(names[-1]):
        return True
    return words[-2].startswith("-") and any(map(_LAUNCHES.fullmatch, names))  # the last may be a flag's value


def call_constraints(seen: Sequence[dict[str, Any]], secret: Collection[str]) -> dict[str, Constraint]:
    """Code and long addresses are no prose, whatever their length: they stay as they were seen."""
    constraints = argument_constraints(seen, secret)
    for name, constraint in constraints.items():
        values = [args[name] for args in seen if name in args]
        if constraint != ANY or name in secret or name == OTHER_ARGUMENTS:
            continue
        texts = sorted({value for value in values if _can_be_quoted(value)})
        words = all(_can_be_quoted(value) and len(value.split()) < 2 for value in values) and len(texts) <= MAX_LITERALS
        if words or any(_is_code(name, value) for value in values):
            choices = tuple(Constraint(equals=text) for text in texts)
            constraints[name] = Constraint(any_of=choices, optional=len(values) < len(seen))
    return constraints


def holds_long_code(args: dict[str, Any], secret: Collection[str]) -> bool:
    """Only `any` would allow such a call."""
    return any(
        _is_code(name, value) and not _can_be_quoted(value) for name, value in args.items() if name not in secret
    )


def _is_code(name: str, value: Any) -> bool:
    if isinstance(value, str) and _SQL.match(value):
        return True
    return isinstance(value, str | bytes) and _CODE_NAME.fullmatch(name) is not None


def _can_be_quoted(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= LONG_TEXT


def _rules(standing: Standing, attempt: Attempt) -> Iterator[Rule]:
    reading, root, contract = attempt.reading, standing.root, standing.contract(attempt.tool)
    if not (contract and contract.gives_effects):
        call = CallEffect(
            attempt.tool, attempt.args, (reading and reading.paths) or {}, (reading and reading.urls) or {}
        )
        if not attempt.fault and not all(plan.allow.strict(call) for plan in standing.plans):
            yield _call_rule(standing, call, contract.secret if contract else ())
        return
    missing = [
        effect
        for effect in (reading.effects if reading else ())
        if getattr(effect, "beneath", None) or not all(plan.allow.strict(effect) for plan in standing.plans)
    ]
    for kind in ("read", "write"):
        if paths := [effect for effect in missing if isinstance(effect, PathEffect) and effect.kind == kind]:
            yield from path_rules(paths, root.workspace, root.home)
    urls = (fetch_rule(effect) for effect in missing if isinstance(effect, FetchEffect))
    commands = (command_rule(effect) for effect in missing if isinstance(effect, ShellEffect))
    yield from dict.fromkeys(rule for rule in (*urls, *commands) if rule)


def _call_rule(standing: Standing, call: CallEffect, secret: Sequence[str]) -> CallRule:
    """Keep what the plan already says of each argument that fits, and open the others only as far as this call."""
    own = {name: _from_zero(name, constraint) for name, constraint in call_constraints([call.args], secret).items()}

    def fits(name: str, constraint: Constraint) -> bool:
        rule = CallRule(kind="call", tool="*", args={name: constraint})
        return RuleSet([rule], standing.root.workspace, open_args=True).strict(call) is not None

    def kept(rule: CallRule) -> dict[str, Constraint]:
        stated = rule.args or {}
        return {name: item for name, item in stated.items() if name != OTHER_ARGUMENTS and fits(name, item)}

    rules = rules_for_tool(standing.head.scope.allow, call.tool)
    known = [kept(rule) for rule in rules if _every_plan_allows(standing, rule)]
    return CallRule(kind="call", tool=escape_glob(call.tool), args=own | max(known, key=len, default={}))


def _every_plan_allows(standing: Standing, rule: CallRule) -> bool:
    """An agent may `allow` what its owner only asks about, and must not set the width of the owner's grant by that."""
    others, work = (plan for plan in standing.plans if rule.identity() not in plan.allowed), Work()
    try:
        return all(find_widening([rule], [plan.allow], standing.root.workspace, work) is None for plan in others)
    except Unprovable:
        return False


def _from_zero(name: str, constraint: Constraint) -> Constraint:
    """Whoever grants an amount of 120 means up to 120. Whoever grants the account 120 does not."""
    low: Any = None if _IDENTIFIER.fullmatch(name) else constraint.min
    return constraint.model_copy(update={"min": 0}) if low is not None and low > 0 else constraint
