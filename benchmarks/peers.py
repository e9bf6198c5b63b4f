"""Planchain against Tenuo, Cedar and the floors that the disk and Ed25519 set, all in one run.

    python benchmarks/peers.py [--rounds N] [--folder DIR]

Times are CPU time, except where a row waits for the disk or uses more than one core.
"""

import argparse
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import cedarpy
import tenuo_core as tenuo
from nacl import bindings as sodium
from timing import HEADER, compare
from workload import TOOL, agent, calls, ceiling, folder, micros, proven, signed_and_stored

from planchain import Ledger
from planchain._writer.stores import Query
from planchain_verifier import Trust, audit, check_chain

MESSAGE = bytes(300)
PUBLIC, SECRET = sodium.crypto_sign_keypair()
SIGNED = sodium.crypto_sign(MESSAGE, SECRET)


class Tenuo:
    def __init__(self, depth):
        keys = [tenuo.SigningKey.generate() for _ in range(depth + 1)]
        scopes = [
            {TOOL: {"path": tenuo.Subpath(folder(level)), "limit": tenuo.Range(0, ceiling(level))}}
            for level in range(depth)
        ]
        self.chain = [tenuo.Warrant.issue(keys[0], scopes[0], 86400, keys[1].public_key)]
        for level in range(1, depth):
            self.chain.append(self.chain[-1].attenuate(scopes[level], keys[level], None, keys[level + 1].public_key))
        self.key, self.authorizer = keys[-1], tenuo.Authorizer(trusted_roots=[keys[0].public_key])
        self.wire = tenuo.encode_warrant_stack(self.chain)

    def sign(self, args):
        return bytes(self.chain[-1].sign(self.key, TOOL, args, int(time.time())))

    def allows(self, chain, args, proof):
        try:
            self.authorizer.check_chain(chain, TOOL, args, proof)
        except Exception:
            return False
        return True

    def warm(self, args):
        return self.allows(self.chain, args, self.sign(args))

    def cold(self, count):
        """The caller's signature is made beforehand, and only checked on the clock."""
        batch = [(args, self.sign(args)) for args in calls(count)]
        began = time.process_time()
        assert all(self.allows(tenuo.decode_warrant_stack_base64(self.wire), *call) for call in batch)
        return (time.process_time() - began) / count * 1e6


def cedar(depth):
    """Cedar has no tokens, so a chain is one permit and a forbid-unless for each further link."""
    within = [
        f'{{ context.path like "{folder(level)}/*" && context.limit >= 0 && context.limit <= {ceiling(level)} }};'
        for level in range(depth)
    ]
    text = f'permit(principal, action == Action::"{TOOL}", resource) when {within[0]}'
    text += "".join(f"forbid(principal, action, resource) unless {link}" for link in within[1:])
    policies, entities = cedarpy.PolicySet.from_str(text), cedarpy.Entities.from_json_str("[]")
    who = {
        "principal": {"type": "Agent", "id": "a"},
        "action": {"type": "Action", "id": TOOL},
        "resource": {"type": "Tool", "id": "files"},
    }
    return lambda args: cedarpy.is_authorized({**who, "context": args}, policies, entities).allowed


def synced_commit_and_signature(path):
    database = sqlite3.connect(path, isolation_level=None)
    database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE log (body BLOB)")
    return lambda args: database.execute("INSERT INTO log VALUES (?)", (sodium.crypto_sign(MESSAGE, SECRET),))


def asking(run, method="authorize"):
    ask = getattr(run, method)
    return proven(lambda args: ask(TOOL, args))


def batches(allows, count, clock=time.process_time):
    return lambda: micros(allows, count, clock)


def decisions(scratch, rounds):
    with Ledger(scratch / "process", durability="process") as ledger:
        run, deep, peer = agent(ledger, 4), agent(ledger, 16), Tenuo(4)
        compare(
            "check, depth 4 / Cedar", batches(asking(run, "check"), 200), batches(proven(cedar(4)), 100), rounds, 0.5
        )
        store = ledger._backend.store
        pair = batches(lambda _: not store.changed(), 200), batches(cedar(4), 100)
        compare("floor: only asking the store whether it has changed or moved / Cedar", *pair, 1 + rounds // 4)
        row = next(ledger._backend.rows(Query(newest_first=True)))
        floor = signed_and_stored(scratch / "floor", row, durable=False)
        for name, ours, theirs, target in (("4", run, peer, 0.6), ("16", deep, Tenuo(16), 0.3)):
            against = batches(proven(theirs.warm), 25)
            compare(
                f"authorize, depth {name} / Tenuo warm, signing", batches(asking(ours), 25), against, rounds, target
            )
            compare(
                "floor: only its signature and transaction / the same", batches(floor, 25), against, 1 + rounds // 4
            )
        pair = (batches(allows, 2000, time.perf_counter) for allows in (asking(run), peer.warm))
        compare("authorize, depth 4, sustained: wall clock, WAL checkpoints included", *pair, max(3, rounds // 20))

        links = ledger._backend.rows(Query(run=run.id.partition("/")[0], kinds=("plan", "delegation")))
        chain, trust = [row.envelope for row in links], Trust.parse(ledger.trust())
        cold = proven(lambda args: check_chain(chain, (TOOL, args), trust, time.time()))
        compare("depth-4 chain from bytes / Tenuo cold", batches(cold, 8), lambda: peer.cold(8), rounds, 2)
    with Ledger(scratch / "full") as ledger:
        sides = asking(agent(ledger, 4)), synced_commit_and_signature(scratch / "floor.db")
        floor = signed_and_stored(scratch / "synced", row, durable=True)
        for side in (*sides, floor):  # a WAL that is still growing syncs more slowly
            micros(side, 1200)
        pair = (batches(side, 1, time.perf_counter) for side in sides)
        compare("authorize, full durability / synced commit and signature, wall clock", *pair, 10 * rounds, 1.5)
        pair = (batches(side, 1, time.perf_counter) for side in (floor, sides[1]))
        compare("floor: only its signature and transaction / the same", *pair, 5 * rounds)


def audits(scratch, rounds, entries=20_000):
    with Ledger(scratch / "audited", durability="process") as ledger:
        micros(asking(agent(ledger, 4)), entries)
        ledger.export(scratch / "export")
        trust = Trust.parse(ledger.trust())
    export = (scratch / "export").read_bytes()

    def verify(clock):
        began = clock()
        checked = audit(export, trust).entries
        return (clock() - began) / checked * 1e6

    raw = batches(lambda _: sodium.crypto_sign_open(SIGNED, PUBLIC), entries // 2)
    compare("verify, each entry / Ed25519 alone", lambda: verify(time.process_time), raw, rounds, 1 / 0.6)
    stored = (scratch / "audited" / "ledger.db").stat().st_size
    return f"An action takes {stored / entries:.0f} bytes in SQLite and {len(export) / entries:.0f} in an export."


def real_calls(scratch, rounds):
    (scratch / "work" / "src" / "app").mkdir(parents=True)
    tools = {"edit": {"write": "path"}, "bash": {"shell": "command"}}
    allow = {"read": "**", "write": "src/**", "shell": ["cd", "pytest", "tail"]}
    with Ledger(scratch / "real", durability="process") as ledger:
        run = ledger.start({"goal": "Fix it", "tools": tools, "allow": allow}, workspace=scratch / "work")
        for name, tool, argument, text in (
            ("a file path", "edit", "path", "src/app/{}"),
            ("a shell line", "bash", "command", "cd src && pytest -q app/{} 2>&1 | tail -n 20"),
        ):

            def allows(args, tool=tool, argument=argument, text=text):
                return run.authorize(tool, {argument: text.format(args["path"].rpartition("/")[2])})

            yield f"Authorizing {name} takes {statistics.median(micros(allows, 20) for _ in range(rounds)):.0f} µs."


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--folder", help="where the ledgers go; it must be on a real disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as name:
        scratch = Path(name)
        print(HEADER.format("Ours", "Theirs"))
        decisions(scratch, options.rounds)
        sizes = audits(scratch, max(1, options.rounds // 40))
        print("", sizes, *real_calls(scratch, options.rounds), sep="\n")


if __name__ == "__main__":
    main()
