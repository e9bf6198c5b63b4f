"""Who calls, and what they may see. What is not theirs to see looks as if it did not exist."""

import functools
import re
from collections.abc import Callable
from typing import Literal, NamedTuple, cast

from planchain._http.wire import PASS_LIFETIME, Pass, submitter_of
from planchain._publishing.backend import LocalBackend
from planchain._writer.keeper import Keeper
from planchain._writer.stores import Row
from planchain_schemas.errors import Malformed
from planchain_schemas.records import Approval, Plan, Reanchor, Record
from planchain_verifier.log import Signed, Trust, unsafe_reopen
from planchain_verifier.rules import Agent, State, agent_key, home_of, owner_prefix, shown_tally

from .tokens import TokenRole, read_tokens, token_digest

Role = Literal["owner", "agent"] | TokenRole


class Refusal(Exception):
    """The answer to a request that is not carried out."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code, self.message = status, code, message


class Caller(NamedTuple):
    role: Role
    name: str  # of the agent, the owner or the token
    key: str | None = None
    expires: int | None = None


class _Parties(NamedTuple):
    owner: str
    approvers: tuple[str, ...]
    starters: tuple[str, ...]


class Access:
    """Each answer comes from the store as it is now, so a revoked token or a distrusted key fails at once."""

    def __init__(self, origin: str, reader: Callable[[], Keeper]) -> None:
        self.origin, self._reader = origin, reader
        self._parties = functools.lru_cache(65_536)(self._read_parties)  # a root plan never changes

    def identify(self, authorization: str, method: str, target: str) -> Caller:
        keeper = self._reader()
        scheme, _, credential = authorization.partition(" ")
        if scheme.lower() == "planchain":
            return self._key_holder(keeper, credential.strip(), method, target)
        if scheme.lower() != "bearer":
            raise Refusal(401, "no_credential", "this needs a token or a key's pass")
        with keeper.lock:
            token = read_tokens(keeper.store).get(token_digest(credential.strip()))
        if token is None or (token.expires is not None and token.expires <= keeper.now()):
            raise Refusal(401, "unknown_token", "the token is unknown, expired or revoked")
        if token.key in keeper.trust().distrusted:
            raise Refusal(401, "unknown_key", "the key that the token belongs to is distrusted")
        return Caller(token.role, token.name, token.key)

    def sees_run(self, trust: Trust, caller: Caller, run: str) -> bool:
        """The whole of it, with its details and the key of its digests."""
        if caller.role not in ("owner", "approver"):
            return caller.role == "auditor"
        try:
            parties = self._parties(run)
        except KeyError:
            return False
        owner = trust.name_of(parties.owner)
        return caller.key in parties.approvers or (owner is not None and owner == trust.name_of(caller.key or ""))

    def _read_parties(self, run: str) -> _Parties:
        if (root := find_agent(keeper := self._reader(), run)) is None:
            raise KeyError(run)  # which is not cached: the run may yet start
        plan = cast("Signed[Plan]", unsafe_reopen(keeper.find(root.first.hex()).envelope))
        return _Parties(plan.record.owner(plan.signer), plan.record.approvers, plan.record.starters)

    def _holds(self, key: str, agent: Agent) -> bool:
        """A key that starts runs from an issued plan goes as that plan's agent, which has no calls to see or make."""
        return agent.key == key or ("/" not in agent.id and key in self._parties(agent.id).starters)

    def _key_holder(self, keeper: Keeper, credential: str, method: str, target: str) -> Caller:
        try:
            shown = Pass.parse(credential)
            holds = shown.holds(self.origin, method, target)
        except (ValueError, Malformed):
            holds = False
        if not holds:
            raise Refusal(401, "bad_pass", "the pass is not signed for this request to this log")
        if not 0 < shown.expires - keeper.now() <= 2 * PASS_LIFETIME:
            raise Refusal(401, "expired_pass", "the pass has expired, or lasts too long")
        trust, caller = keeper.trust(), None
        if shown.agent:
            if (agent := find_agent(keeper, shown.agent)) and self._holds(shown.key, agent):
                caller = Caller("agent", shown.agent, shown.key, shown.expires)
        elif (name := trust.name_of(shown.key)) is not None:
            caller = Caller("owner", name, shown.key, shown.expires)
        if caller is None or shown.key in trust.distrusted:
            raise Refusal(401, "unknown_key", "its key is neither a trusted owner's nor the key of that agent")
        return caller


def shown_tallies(state: State, agent: str) -> list[str]:
    lineage = state.lineage(agent)
    return [key for step in lineage.steps if (key := shown_tally(state, lineage, step))]


class View:
    """One caller's sight of the log, for the length of one request."""

    def __init__(self, access: Access, keeper: LocalBackend, caller: Caller) -> None:
        self.keeper, self.caller = keeper, caller
        self._access, self._trust = access, keeper.trust()
        agent = find_agent(keeper, caller.name) if caller.role == "agent" else None
        self._lineage = {link for judge in (agent.judges if agent else ()) for link in (judge.plan, *judge.grants)}

    def sees_run(self, run: str) -> bool:
        return self._access.sees_run(self._trust, self.caller, run)

    def sees_agent(self, agent: str) -> bool:
        if self.caller.role == "agent":
            return in_branch(agent, self.caller.name)
        return self.sees_run(agent.partition("/")[0])

    def sees_cell(self, agent: str, key: str) -> bool:
        """Beyond an agent's snapshot, which has all the counters that bind it."""
        if self.sees_run(run := agent.partition("/")[0]):
            owner = self._trust.first_key(self.keeper.lineage(run).owner)
            return home_of(run, key) == run or key.startswith(owner_prefix(owner))
        if delegate := re.fullmatch(r"delegate/\d+/(.+)", key):
            return self.sees_agent(delegate[1])
        if key.startswith("finished/"):  # only whoever may see an action knows its id
            return True
        return key.rpartition("/")[0] in self.keeper.inspect(agent, lambda state: shown_tallies(state, agent))

    def shown(self, row: Row) -> Row | None:
        if self.caller.role != "agent":
            return row if self.sees_run(row.run) else None
        if self.sees_agent(row.agent):
            return row._replace(reading=None) if row.kind == "plan" else row  # a plan's reading is its run's key
        if row.kind == "task" and any(task.id == row.id for task in self.keeper.lineage(self.caller.name).tasks):
            return row  # of an agent above, and it binds this one
        return row._replace(message=None, detail=None, reading=None) if row.id in self._lineage else None


def may_submit(caller: Caller, signed: Signed[Record]) -> bool:
    """Whether the record is rightly signed is the verifier's to say. This is about who may hear the answer.

    Even a refusal tells whether an agent exists, so owners and approvers must also be able to see the record's run.
    """
    if caller.role == "agent":
        return signed.signer == caller.key and in_branch(submitter_of(signed.record), caller.name)
    if caller.role in ("owner", "approver") and isinstance(signed.record, Approval | Reanchor):
        return True  # an answer may have been signed on a machine with no network
    return caller.role == "owner" and signed.signer == caller.key


def in_branch(agent: str, top: str) -> bool:
    return f"{agent}/".startswith(f"{top}/")


def not_theirs(caller: Caller, signed: Signed[Record]) -> Refusal:
    what = f"this {signed.record.kind} of {signed.record.agent!r}, signed by {signed.signer}"
    return Refusal(403, "wrong_signer", f"the {caller.role} {caller.name} has no right to submit {what}")


def find_agent(keeper: Keeper, agent: str) -> Agent | None:
    """Past the keeper's cache, which a stranger could otherwise flush by naming runs."""
    with keeper.lock:
        cell = keeper.store.cell(agent.partition("/")[0], agent_key(agent))
    return None if cell is None else Agent.from_bytes(cell)
