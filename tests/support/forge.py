"""A ledger in memory that holds the real log key, and signs whatever it is told to.

Left alone it is honest, since it stamps by the verifier's own rules. `lie` replaces fields of a stamp, and `rewrite`
numbers and signs any list of entries again. Keys and salts are derived, so the same steps give the same bytes.
"""

import hashlib
import itertools
from io import BytesIO
from typing import NamedTuple

from nacl.signing import SigningKey

from planchain_schemas.details import Call, Detail, commitment
from planchain_schemas.envelope import seal
from planchain_schemas.keys import did_key
from planchain_schemas.records import (
    RULES_VERSION,
    Action,
    Approval,
    Clearing,
    Close,
    Delegation,
    Erasure,
    Hearing,
    Outcome,
    Plan,
    Reanchor,
    Refinement,
    Request,
    Revocation,
    Task,
    Usage,
)
from planchain_schemas.scope import Budget, CallRule, Constraint, Contract, Grant, Scope, Step, StepRef, TaskScope
from planchain_schemas.stamps import Stamp, entry_bytes
from planchain_schemas.values import normalise
from planchain_verifier import Invalid, Trust, apply, judge
from planchain_verifier.auditing import Entry, build_receipt
from planchain_verifier.log import (
    Export,
    Frontier,
    Stored,
    export_chunks,
    leaf_hash,
    open_record,
    run_export_chunks,
    sign_checkpoint,
    verifier_key,
)
from planchain_verifier.rules import State, Storage, hide, open_details

ORIGIN = "example.org/log"
NOW = 1_800_000_000  # seconds
ALLOW = {"verdict": "allow", "code": "ok"}


class Key:
    def __init__(self, name):
        self._key = SigningKey(hashlib.sha256(name.encode()).digest())
        self.key_id = did_key(bytes(self._key.verify_key))

    def sign(self, payload):
        return self._key.sign(payload).signature


OWNER, LOG_KEY = Key("owner"), Key("log")
TRUST_TEXT = f"log {verifier_key(ORIGIN, LOG_KEY.key_id)}\nowner {OWNER.key_id} ops\n"


def trusting(*lines):
    return Trust.parse(TRUST_TEXT + "\n".join(lines))


def rule(tool, **args):
    return CallRule(kind="call", tool=tool, args={name: Constraint(**it) for name, it in args.items()} or None)


def scope(*allow, delegate=0, **fields):
    rules = tuple(rule(item) if isinstance(item, str) else item for item in allow)
    return Scope(goal="Settle the refunds", allow=rules, delegate=delegate, **fields)


class Tree:
    def __init__(self, leaves=()):
        self.frontier, self._rows = Frontier(), []
        for leaf in leaves:
            self.append(leaf)

    def append(self, leaf):
        self._rows.append(self.frontier.append(leaf))

    def __call__(self, level, index):
        return self._rows[((index + 1) << level) - 1][level]


class Logged(NamedTuple):
    id: bytes
    stamp: Stamp
    envelope: bytes

    @property
    def index(self):
        return self.stamp.index


class Shelf(Storage):
    """What a state does not hold itself: earlier details, and the cells that runs share."""

    def __init__(self, forge):
        self.forge = forge

    def cell(self, key):
        return self.forge.shared.get(key)

    def detail(self, record_id):
        return next(entry.details.detail for entry in map(Entry, self.forge.entries) if entry.signed.id == record_id)


class Forge:
    def __init__(self, trust=None, log_key=LOG_KEY, rules=RULES_VERSION):
        self.rules = rules
        self.trust, self.log_key = trust or trusting(), log_key
        self.clock = NOW * 1000
        self.entries, self.tree, self.states = [], Tree(), {}
        self.shared = {}
        self._counter = itertools.count()

    def salt(self):
        return hashlib.sha256(b"%d" % next(self._counter)).digest()[:16]

    def start(self, run, plan, *, signer=OWNER, log=ORIGIN, lie=None, **fields):
        fields = {"holder": Key(run).key_id, "log": log, "rules": self.rules, "workspace": "/work", **fields}
        key = self.salt() + self.salt()
        return Agent(self, run, self.write(Plan, run, signer, scope=plan, reading=key, lie=lie, **fields))

    def write(self, model, agent, signer, *, reading=None, lie=None, values=None, **fields):
        names = Detail.model_fields.keys() - {"params"}  # a plan has that field too, for their types
        parts = {name: value for name in names if (value := fields.pop(name, None)) is not None}
        parts |= {"params": values} if values else {}
        detail = Detail(salt=self.salt(), **parts).to_bytes() if parts else None
        fields = {"kind": model.__name__.lower(), "detail": detail and commitment(detail), **fields}
        record = model(version=1, nonce=self.salt(), agent=agent, **fields)
        return self.submit(seal(record.to_bytes(), signer).data, detail, reading, lie=lie)

    def submit(self, envelope, detail=None, reading=None, *, lie=None):
        signed, index = open_record(envelope), len(self.entries)
        state = self.states.setdefault(signed.record.run, State(signed.record.run, self.trust, Shelf(self)))
        details = open_details(signed.record, detail, reading)
        try:
            stamp = judge(state, signed, details, clock=self.clock, index=index).stamp.model_copy(update=lie)
            changes = apply(state, signed, stamp)
        except KeyError:  # a lie can charge a step that no plan has
            if lie is None:
                raise
            changes = {}
        except Invalid:
            if lie is None:
                raise
            seq = state.last.seq + 1 if state.last else 0
            stamp, changes = Stamp(index=index, seq=seq, time=self.clock, reading=details.reading_digest, **lie), {}
        state.advance(signed, stamp, changes, reading)
        self.shared |= {key: cell.to_bytes() for key, cell in changes.items() if key.startswith("owner/")}
        self._append(Stored(envelope, stamp.to_bytes(), detail, reading))
        return Logged(signed.id, stamp, envelope)

    def rewrite(self, entries):
        """Make these the whole log, numbered without a gap."""
        self.entries, self.tree, seqs = [], Tree(), {}
        for index, stored in enumerate(entries):
            seq = next(seqs.setdefault(open_record(stored.envelope).record.run, itertools.count()))
            stamp = Stamp.from_bytes(stored.stamp).model_copy(update={"index": index, "seq": seq})
            self._append(stored._replace(stamp=stamp.to_bytes()))

    def remove(self, index, *parts):
        self.entries[index] = self.entries[index]._replace(**dict.fromkeys(parts))

    def of_run(self, run):
        return [(index, it) for index, it in enumerate(self.entries) if open_record(it.envelope).record.run == run]

    def checkpoint(self):
        return sign_checkpoint(ORIGIN, self.tree.frontier.size, self.tree.frontier.root(), self.log_key)

    def export(self, entries=None, checkpoint=None):
        entries = self.entries if entries is None else entries
        return b"".join(export_chunks(ORIGIN, entries, checkpoint or self.checkpoint()))

    def export_run(self, run, entries=None, since=()):
        entries = self.of_run(run) if entries is None else entries
        return b"".join(run_export_chunks(run, entries, self.checkpoint(), self.tree, since=since))

    def receipt(self, action):
        run = open_record(action.envelope).record.run
        plans = [stored for _, stored in self.of_run(run)]
        return build_receipt(self.entries[action.index], plans, self.checkpoint(), self.tree)

    def _append(self, stored):
        self.entries.append(stored)
        self.tree.append(leaf_hash(entry_bytes(stored.envelope, stored.stamp)))


class Agent:
    """Each method takes `signer`, `lie`, `why` and any field of its record."""

    def __init__(self, forge, name, first, above=()):
        self.forge, self.name, self.key = forge, name, Key(name)
        self.first, self.head, self.chain = first, first.id, [*above, first.envelope]

    def _write(self, model, signer=None, **fields):
        return self.forge.write(model, self.name, signer or self.key, **{"parent": self.head, **fields})

    def act(self, tool, args=None, **fields):
        state, args = self.forge.states[self.name.partition("/")[0]], normalise(args or {})
        if state.agent(self.name):
            args = hide(state.lineage(self.name), tool, args)
        return self._write(Action, call=Call(tool=tool, args=args), **fields)

    def refine(self, plan, **fields):
        logged = self._write(Refinement, scope=plan, **fields)
        if logged.stamp.verdict == "allow":
            self.head = logged.id
            self.chain.append(logged.envelope)
        return logged

    def delegate(self, name, plan, **fields):
        child = f"{self.name}/{name}"
        logged = self._write(Delegation, scope=plan, name=name, holder=Key(child).key_id, **fields)
        return Agent(self.forge, child, logged, self.chain)

    def request(self, grant, **fields):
        return self._write(Request, grant=grant, **fields)

    def reanchor(self, answers, grant, signer=OWNER, **fields):
        logged = self._write(Reanchor, signer, answers=answers.id, grant=grant, **fields)
        self.chain.append(logged.envelope)
        return logged

    def hear(self, words, **fields):
        return self._write(Hearing, heard=words, **fields)

    def declare(self, *allow, **fields):
        return self._write(Task, task=TaskScope(goal="A task", allow=scope(*allow).allow), **fields)

    def clear(self, item, signer=OWNER, **fields):
        return self._write(Clearing, signer, parent=self.first.id, item=item, **fields)

    def finish(self, action, ok=True, **fields):
        return self._write(Outcome, parent=action.id, ok=ok, **fields)

    def approve(self, action, approved=True, signer=OWNER, **fields):
        return self._write(Approval, signer, parent=action.id, approved=approved, **fields)

    def spend(self, **fields):
        return self._write(Usage, **fields)

    def close(self, **fields):
        return self._write(Close, disposition="done", **fields)

    def revoke(self, signer=OWNER, **fields):
        return self._write(Revocation, signer, parent=self.first.id, **fields)

    def erase(self, before=None, *, key=False, signer=OWNER, **fields):
        """Log the erasure, and delete what it covers."""
        earlier = self.forge.of_run(self.name)[:before]
        for position, (index, _) in enumerate(earlier):
            self.forge.remove(index, "detail", *(["reading"] if position or key else []))
        return self._write(Erasure, signer, parent=self.first.id, before=len(earlier), key=key, **fields)


def refunds(**fields):
    """A plan with steps, a budget and a question."""
    pay = Step(rules=(rule("refund"),), once_per="order", max_total={"amount": 100}, after=(StepRef(name="look"),))
    steps = {"look": Step(rules=(rule("lookup"),)), "pay": pay}
    fields = {"ask": (rule("email"),), "steps": steps, "budget": Budget(calls=50), "delegate": 1, **fields}
    return scope("lookup", "refund", "note", **fields)


def tell_story(forge, run):
    """Add a run with every kind of record but an erasure, and every verdict. Yields after each few entries."""
    agent = forge.start(run, refunds(), why="The customer wrote in", context={"model": "scripted"})
    yield agent
    agent.act("refund", {"order": 1, "amount": 5})
    lookup = agent.act("lookup", {"order": 1})
    yield agent
    agent.finish(lookup, duration=12)
    helper = agent.delegate("helper", scope("refund"))
    yield agent
    helper.act("refund", {"order": 1, "amount": 12.5})
    yield agent
    agent.act("refund", {"order": "1", "amount": 1})
    question = agent.act("email", {"to": "a@example.org"})
    yield agent
    agent.approve(question)
    yield agent
    agent.act("email", {"to": "a@example.org"})
    agent.refine(scope("lookup", "wire"), why="A wire would be quicker")
    agent.refine(scope("lookup"))
    grant = Grant(allow=(rule("wire"),))
    request = agent.request(grant, why="Only a wire reaches this bank")
    yield agent
    agent.reanchor(request, grant)
    yield agent
    agent.act("wire")
    agent.spend(tokens=1200, usd=normalise(0.03))
    helper.revoke()
    agent.close()
    yield agent


def add_later_kinds(agent):
    """The kinds of record that rules version 1 did not have."""
    agent.hear("Refund order 1")
    agent.declare("refund")
    agent.forge.start("memory", scope("recall"), contracts={"recall": Contract(loads="key")}).clear(bytes(32))


def story(*runs, rules=RULES_VERSION):
    """A forge with these runs interleaved, and their agents."""
    forge = Forge(rules=rules)
    *_, agents = zip(*(tell_story(forge, run) for run in runs), strict=True)
    return forge, *agents


def entries_of(export):
    return [Entry(stored) for stored, _ in Export(BytesIO(export)).entries()]
