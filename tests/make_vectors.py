"""Writes the conformance vectors: `python tests/make_vectors.py`. The same code gives the same bytes.

Each expectation is stated here, never taken from our verifier.
"""

import json
import shutil
from pathlib import Path

import cbor2

from planchain_schemas.effects import PathEffect, Reading, ShellEffect
from planchain_schemas.envelope import seal, split
from planchain_schemas.records import Close, Issued
from planchain_schemas.scope import Argument, Budget, Contract, Grant, PathRule, ShellRule, Step
from planchain_verifier.auditing import build_receipt
from planchain_verifier.auditing._receipts import Receipt
from planchain_verifier.log import WITNESS_KEY, cosign, export_chunks, run_export_chunks, verifier_key
from planchain_verifier.rules import verdict_name
from support.forge import (
    ALLOW,
    LOG_KEY,
    NOW,
    ORIGIN,
    OWNER,
    TRUST_TEXT,
    Forge,
    Key,
    entries_of,
    refunds,
    rule,
    scope,
    story,
)
from support.versions import DIFFERENCES

FOLDER = Path(__file__).parents[1] / "schemas/vectors"
STRANGER = Key("stranger")
WITNESSED = [
    *(f"witness {verifier_key(name, Key(name).key_id, WITNESS_KEY)}" for name in ("w1", "w2", "w3")),
    "quorum 2",
]
REFUND = {"tool": "refund", "args": {"order": 1, "amount": 12.5}}
GROUP_ORDER = 2**252 + 27742317777372353535851937790883648493  # of Ed25519


def case(name, data, expect, entry=None, trust=(), **more):
    stated = {"entry": entry, "trust": TRUST_TEXT + "".join(f"{line}\n" for line in trust), **more}
    return name, data, {"expect": expect, **{key: value for key, value in stated.items() if value is not None}}


def passes(name, data, entries, calls, **more):
    return case(
        name, data, "ok", entries=entries, calls=dict(zip(("allow", "ask", "deny"), calls, strict=True)), **more
    )


def begun(plan=None, **fields):
    forge = Forge(rules=1)
    return forge, forge.start("a", plan or scope("note", "refund", delegate=1), **fields)


def notes(*texts):
    forge, agent = begun()
    for text in texts:
        agent.act("note", {"text": text})
    return forge


def witnessed(note, *names):
    return note + "".join(cosign(note, name, Key(name), time=NOW) for name in names)


def flipped(data, position):
    return data[:position] + bytes((data[position] ^ 1,)) + data[position + 1 :]


def records():
    forge, agent = story("a", rules=1)
    agent.erase()
    examples = {cbor2.loads(split(it.envelope).payload)["kind"]: split(it.envelope) for it in forge.entries[::-1]}
    for kind, envelope in sorted(examples.items()):
        yield kind, envelope.data, {"expect": "ok", "kind": kind, "id": envelope.id.hex(), "signer": envelope.signer}
    good = examples["usage"]
    fields = cbor2.loads(good.payload)

    def signed(payload):
        return seal(payload, agent.key).data

    def changed(**more):
        return signed(cbor2.dumps(fields | more, canonical=True))

    high_s = (int.from_bytes(good.signature[32:], "little") + GROUP_ORDER).to_bytes(32, "little")
    for name, data, code in [
        ("changed-signature", flipped(good.data, len(good.data) - 40), "bad_signature"),
        ("another-signer-named", good.data.replace(good.signer.encode(), STRANGER.key_id.encode()), "bad_signature"),
        ("s-not-reduced", good.data[:-32] + high_s, "bad_signature"),
        ("algorithm-minus-8", good.data.replace(b"\xa2\x01\x32", b"\xa2\x01\x27", 1), "malformed"),
        ("untagged", good.data[1:], "malformed"),
        ("trailing-byte", good.data + b"\0", "malformed"),
        ("trailing-byte-in-payload", signed(good.payload + b"\0"), "malformed"),
        ("keys-out-of-order", signed(cbor2.dumps(dict(reversed(fields.items())))), "malformed"),
        ("long-integer", signed(good.payload.replace(b"version\x01", b"version\x18\x01")), "malformed"),
        ("decimal-ending-in-zero", changed(usd=cbor2.CBORTag(4, [-3, 30])), "malformed"),
        ("float", changed(usd=0.5), "malformed"),
        ("negative-usage", changed(tokens=-1), "malformed"),
        ("unknown-field", changed(note="x"), "malformed"),
        ("unknown-kind", changed(kind="refund"), "malformed"),
        ("version-2", changed(version=2), "malformed"),
    ]:
        yield name, data, {"expect": code}


def honest_exports():
    yield passes("empty-log", Forge(rules=1).export(), 0, (0, 0, 0))
    forge, agent = story("a", rules=1)
    yield passes("steps-approvals-and-grants", forge.export(), 18, (4, 1, 2))
    agent.erase(key=True)
    yield passes("erased-run", forge.export(), 19, (4, 1, 2))
    forge, earlier = notes("x", "y"), [notes("x").checkpoint()]
    yield passes("extends-a-checkpoint", forge.export(), 3, (2, 0, 0), checkpoints=earlier)
    export = forge.export(checkpoint=witnessed(forge.checkpoint(), "w1", "w3", "unknown"))
    yield passes("two-of-three-witnesses", export, 3, (2, 0, 0), trust=WITNESSED)
    forge.start("b", scope("note"))
    yield passes("one-run", forge.export_run("a", since=[2]), 3, (2, 0, 0), checkpoints=earlier)
    forge, agent = begun(observe=True)
    agent.act("wire")
    yield passes("observed-run", forge.export(), 2, (1, 0, 0))
    forge, agent = begun()
    agent.refine(scope("note"), lie={"verdict": "deny", "code": "unprovable"})
    yield passes("refused-as-unprovable", forge.export(), 2, (0, 0, 0))

    roles = {"cat": Argument(name="path", role="read"), "bash": Argument(name="command", role="shell")}
    plan = scope(PathRule(kind="read", glob="docs/**"), ShellRule(kind="shell", words=("git", "status")))
    forge, agent = begun(plan, contracts={tool: Contract(arguments=(role,)) for tool, role in roles.items()})

    def act(tool, text, effect, **fields):
        reading = Reading(salt=forge.salt(), effects=(effect,)).to_bytes()
        agent.act(tool, {roles[tool].name: text}, reading=reading, **fields)

    act("cat", "docs/a", PathEffect(kind="read", path="/work/docs/a"))
    for line in ("git status -s", "git push"):
        act("bash", line, ShellEffect(kind="shell", words=tuple(line.split()), part=1))
    yield passes("recorded-effects", forge.export(), 4, (2, 0, 1))
    act("cat", "docs/../.env", PathEffect(kind="read", path="/work/.env"), lie=ALLOW)
    yield case("allowed-path-outside-the-plan", forge.export(), "wrong_verdict", 4)


def versioned_exports():
    """The same records under each rules version, and then with the other version's last verdict."""
    for name, (play, *codes) in DIFFERENCES.items():
        for rules, (code, other) in enumerate((codes, codes[::-1]), 1):
            forge = Forge(rules=rules)
            play(forge)
            verdicts = [
                entry.stamp.verdict for entry in entries_of(forge.export())[:-1] if entry.signed.record.kind == "action"
            ]
            calls = [[*verdicts, verdict_name(code)].count(verdict) for verdict in ("allow", "ask", "deny")]
            yield passes(f"rules-{rules}-{name}", forge.export(), len(forge.entries), calls)
            forge = Forge(rules=rules)
            last = play(forge, lie={"verdict": verdict_name(other), "code": other})
            yield case(f"rules-{rules}-{name}-misjudged", forge.export(), "wrong_verdict", last.index)


def shared_exports():
    """Two runs, one count for each order, and a window of an hour."""
    step = Step(rules=(rule("refund"),), max_calls=1, per="order", window=3_600_000, shared="refunds")
    forge, plan = Forge(rules=2), scope("refund", steps={"cap": step})
    first, second = forge.start("a", plan), forge.start("b", plan)
    first.finish(first.act("refund", {"order": "X-1"}), ok=False, undone=True)
    first.act("refund", {"order": "X-1"})
    forge.clock += 3_600_000
    second.act("refund", {"order": " x-1"})
    forge.clock += 1
    second.act("refund", {"order": "x-1"})
    yield passes("shared-count", forge.export(), 7, (3, 0, 1))
    yield passes("shared-count-in-one-run", forge.export_run("b"), 3, (1, 0, 1))
    tail = b"".join(export_chunks(ORIGIN, forge.entries[2:], forge.checkpoint(), start=2))
    yield case("first-entries-left-out", tail, "needs_state")
    first.act("refund", {"order": "X-1"}, lie=ALLOW)
    yield case("shared-count-passed", forge.export(), "wrong_verdict", 7)


def changed_exports():
    """By someone who has no key."""
    forge, other = notes("x", "y"), notes("x", "z")
    export, (plan, x, y) = forge.export(), forge.entries
    yield case("version-2", export.replace(b"export 1", b"export 2"), "not_an_export")
    yield case("changed-byte", flipped(export, export.index(x.envelope) + 99), "damaged", 1)
    yield case("cut-off", export[: export.index(y.envelope)], "cut_off", 2)
    yield case("byte-after-checkpoint", export + b"\n", "damaged")
    for name, entries, code, index in [
        ("dropped-entry", [plan, y], "missing_entry", 1),
        ("dropped-last-entry", [plan, x], "missing_entry", 2),
        ("repeated-entry", [plan, x, x, y], "repeated", 2),
        ("reordered-entries", [plan, y, x], "missing_entry", 1),
        (
            "changed-signature",
            [plan, x._replace(envelope=flipped(x.envelope, len(x.envelope) - 40)), y],
            "bad_signature",
            1,
        ),
        ("malformed-stamp", [plan, x._replace(stamp=x.stamp + b"\0"), y], "malformed", 1),
        ("another-detail", [plan, x._replace(detail=y.detail), y], "wrong_detail", 1),
        ("detail-removed", [plan, x._replace(detail=None), y], "missing_detail", 1),
        ("entry-of-another-history", other.entries, "wrong_root", None),
    ]:
        yield case(name, forge.export(entries), code, index)
    first, _, last = forge.of_run("a")
    yield case("one-run-with-an-action-hidden", forge.export_run("a", [first, last]), "missing_entry", 2)
    yield case("one-run-with-a-foreign-entry", forge.export_run("a", other.of_run("a")), "bad_proof", 2)
    yield case("one-run-under-another-name", forge.export_run("b", forge.of_run("a")), "wrong_run", 0)
    spliced = b"".join(run_export_chunks("a", forge.of_run("a"), other.checkpoint(), forge.tree))
    yield case("one-run-under-another-checkpoint", spliced, "wrong_root")
    forge.log_key = STRANGER
    yield case("checkpoint-of-a-stranger", forge.export(), "bad_checkpoint")


def start_after_withdrawal(forge):
    worker = Key("worker")
    issued = forge.start("fleet", scope("note"), holder=OWNER.key_id, starters=(worker.key_id,), rules=2).first.id
    forge.write(Close, "fleet", OWNER, parent=issued, disposition="withdrawn")
    forge.start(
        "b",
        scope("note"),
        rules=2,
        signer=worker,
        issued=Issued(name="fleet", id=issued, owner=OWNER.key_id),
        lie=ALLOW,
    )


def dishonest_exports():
    """By a ledger that holds the log's key. In each of the first, the last entry is at fault."""
    wire = Grant(allow=(rule("wire"),))
    for name, code, plan, *steps in [
        ("untrusted-owner", "untrusted_owner", None, lambda a: a.forge.start("b", scope(), signer=STRANGER, lie=ALLOW)),
        ("plan-of-another-log", "wrong_log", None, lambda a: a.forge.start("b", scope(), log="another", lie=ALLOW)),
        ("started-from-a-withdrawn-plan", "withdrawn", None, lambda a: start_after_withdrawal(a.forge)),
        ("run-begun-twice", "name_taken", None, lambda a: a.forge.start("a", scope("wire"), lie=ALLOW)),
        ("action-signed-by-the-log", "wrong_signer", None, lambda a: a.act("note", signer=LOG_KEY, lie=ALLOW)),
        ("self-granted", "wrong_signer", None, lambda a: a.reanchor(a.request(wire), wire, signer=a.key, lie=ALLOW)),
        ("self-approved", "wrong_signer", refunds(), lambda a: a.approve(a.act("email"), signer=a.key, lie=ALLOW)),
        ("no-such-parent", "missing_parent", None, lambda a: a.act("note", parent=bytes(32), lie=ALLOW)),
        ("accepted-widening", "wrong_verdict", None, lambda a: a.refine(scope("wire"), lie=ALLOW)),
        ("allowed-out-of-scope", "wrong_verdict", None, lambda a: a.act("wire", lie=ALLOW)),
        ("allowed-unapproved", "wrong_verdict", refunds(), lambda a: a.act("email", lie=ALLOW)),
        (
            "allowed-after-expiry",
            "wrong_verdict",
            scope("note", expires=NOW * 1000),
            lambda a: a.act("note", lie=ALLOW),
        ),
        ("allowed-after-revocation", "wrong_verdict", None, lambda a: a.revoke(), lambda a: a.act("note", lie=ALLOW)),
        (
            "allowed-when-superseded",
            "wrong_verdict",
            None,
            lambda a: a.refine(scope("note")),
            lambda a: a.act("note", parent=a.first.id, lie=ALLOW),
        ),
        (
            "allowed-past-the-budget",
            "wrong_verdict",
            scope("note", budget=Budget(calls=1)),
            lambda a: a.act("note"),
            lambda a: a.act("note", lie=ALLOW),
        ),
        (
            "denied-for-nothing",
            "wrong_verdict",
            None,
            lambda a: a.act("note", lie={"verdict": "deny", "code": "denied"}),
        ),
        ("step-not-charged", "wrong_stamp", refunds(), lambda a: a.act("lookup", lie={"charges": ()})),
        ("time-runs-backwards", "wrong_stamp", None, lambda a: a.act("note", lie={"time": NOW * 1000 - 1})),
    ]:
        forge, agent = begun(plan)
        for step in steps:
            step(agent)
        yield case(name, forge.export(), code, len(forge.entries) - 1)
    forge = notes("x", "y")
    export, note = forge.export(), forge.checkpoint()
    yield case("distrusted-agent", export, "distrusted_key", 2, [f"distrust {Key('a').key_id} from 2"])
    yield case("distrusted-log-key", export, "distrusted_key", None, [f"distrust {LOG_KEY.key_id} from 2"])
    yield case(
        "one-witness-twice", forge.export(checkpoint=witnessed(note, "w1", "w1")), "too_few_witnesses", None, WITNESSED
    )
    yield case("rolled-back", notes("x").export(), "rolled_back", 2, checkpoints=[note])
    yield case("forked", notes("x", "z", "more").export(), "forked", checkpoints=[note])
    longer = notes("x", "z", "more")
    yield case("one-run-forked", longer.export_run("a", since=[3]), "forked", checkpoints=[note])
    yield case("one-run-without-a-proof", longer.export_run("a"), "no_consistency_proof", checkpoints=[note])


def receipts():
    def use(name, data, expect, call=REFUND, now=NOW, **more):
        return case(name, data, expect, call=call, now=now, **more)

    forge, agent = begun(contracts={"note": Contract(secret=("pin",))})
    helper = agent.delegate("helper", scope("refund"))
    action = helper.act(REFUND["tool"], REFUND["args"])
    receipt = forge.receipt(action)
    yield use("of-a-delegate", receipt, "ok", now=NOW + 60, id=action.id.hex())
    cosigned = build_receipt(forge.entries[2], forge.entries, witnessed(forge.checkpoint(), "w1", "w2"), forge.tree)
    yield use("witnessed", cosigned, "ok", trust=WITNESSED, id=action.id.hex())
    yield use("not-witnessed", receipt, "too_few_witnesses", trust=WITNESSED)
    for name, more in [("another-amount", {"amount": 125}), ("true-for-1", {"order": True}), ("one-more", {"to": "x"})]:
        yield use(f"argument-{name}", receipt, "wrong_call", REFUND | {"args": REFUND["args"] | more})
    yield use("another-tool", receipt, "wrong_call", REFUND | {"tool": "note"})
    yield use("too-old", receipt, "stale", now=NOW + 61)
    yield use("from-the-future", receipt, "stale", now=NOW - 61)
    yield use("log-key-distrusted-later", receipt, "distrusted_key", trust=[f"distrust {LOG_KEY.key_id} from 1000"])
    yield use("owner-distrusted", receipt, "untrusted_owner", trust=[f"distrust {OWNER.key_id} from 0"])
    yield use("cut-off", receipt[:-1], "malformed")
    contents = Receipt.from_bytes(receipt)
    yield use("changed-proof", flipped(receipt, receipt.index(contents.action.proof[0])), "bad_proof")
    yield use(
        "link-left-out", contents.model_copy(update={"lineage": contents.lineage[:1]}).to_bytes(), "missing_parent"
    )
    secret = {"tool": "note", "args": {"pin": "0451", "text": "long " * 210}}
    action = agent.act(secret["tool"], secret["args"])
    yield use("hidden-arguments", forge.receipt(action), "ok", secret, id=action.id.hex())
    yield use("another-secret", forge.receipt(action), "wrong_call", secret | {"args": secret["args"] | {"pin": "1"}})
    wire = {"tool": "wire", "args": {}}
    yield use("of-a-denial", forge.receipt(agent.act("wire")), "not_allowed", wire)
    yield use("allowed-out-of-scope", forge.receipt(agent.act("wire", lie=ALLOW)), "wrong_verdict", wire)


def vector_files():
    """Each file's bytes, by its path. Cases that have the same bytes share a file."""
    kinds = {
        "records": records(),
        "exports": (
            *honest_exports(),
            *changed_exports(),
            *dishonest_exports(),
            *versioned_exports(),
            *shared_exports(),
        ),
        "receipts": receipts(),
    }
    paths, index = {}, {"version": 1}
    for kind, cases in kinds.items():
        index[kind] = [
            {"name": name, "file": paths.setdefault(data, f"{kind}/{name}.bin"), **fields}
            for name, data, fields in cases
        ]
    text = json.dumps(index, indent=1, ensure_ascii=False) + "\n"
    return {path: data for data, path in paths.items()} | {"index.json": text.encode()}


if __name__ == "__main__":
    files = vector_files()
    for kind in {path.partition("/")[0] for path in files if "/" in path}:
        shutil.rmtree(FOLDER / kind, ignore_errors=True)
        (FOLDER / kind).mkdir(parents=True)
    for path, data in files.items():
        (FOLDER / path).write_bytes(data)
