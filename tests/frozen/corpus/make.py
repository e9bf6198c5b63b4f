"""Plays the scenarios beside this file into a new ledger and freezes it: `python make.py FOLDER [--unicode-only]`.

Run it with the release that is to be frozen. It writes nothing if a decision differs from the one a scenario states.
Shell lines in the scenarios are judged and never run.
"""

import argparse
import contextlib
import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
import tarfile
from decimal import Decimal
from itertools import count
from pathlib import Path
from unittest import mock

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

from planchain import Ledger, Refused

SCRATCH = Path("/tmp/planchain-corpus")  # plans record their folders
START = 1_800_000_000_000  # milliseconds
FILES = ("values", "places", "shell", "narrowing", "work", "steps", "authority", "unicode", "open")
SINGLE_RUNS = ("approvals", "erased", "unicode", "open")


class Tags(SafeConstructor):
    """`!join [a, [b, 3]]` is "abbb", `!range 3` is [0, 1, 2], numbers are exact and dates stay text."""

    def join(self, node):
        parts = self.construct_sequence(node, deep=True)
        return "".join(part if isinstance(part, str) else part[0] * part[1] for part in parts)


Tags.add_constructor("!join", Tags.join)
Tags.add_constructor("!range", lambda _, node: list(range(int(node.value))))
Tags.add_constructor("tag:yaml.org,2002:float", lambda _, node: Decimal(node.value))
Tags.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def scenarios(name):
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Tags
    return yaml.load(Path(__file__).with_name(f"{name}.yaml"))


def cli(*words):
    command = [Path(sys.executable).with_name("planchain"), *words, "--ledger", "ledger"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Key:
    """A named key of the ledger's folder. It can let something else happen just before it signs."""

    def __init__(self, name):
        self.key_id, self.interruption = cli("keys", "new", name), None
        self._key = load_pem_private_key(Path(f"ledger/keys/{name}.pem").read_bytes(), None)

    def sign(self, payload):
        interruption, self.interruption = self.interruption, None
        if interruption:
            interruption()
        return self._key.sign(payload)


class Player:
    """Each line of a script is `[VERB, ARGUMENT…]` or `[CODE, VERB, ARGUMENT…]`, for the method `do_VERB`."""

    def __init__(self):
        self.now, self.last, self.children = START, None, count()
        self.keys, self.named, self.receipts, self.surprises = {}, {}, {}, []
        self.open()

    def open(self):
        self.ledger = Ledger("ledger", clock=lambda: (self.now + 0.5) / 1000, durability="process")

    def key(self, name):
        if name not in self.keys:
            self.keys[name] = Key(name)
        return self.keys[name]

    def play(self, name, scenario):
        plan = {"goal": name, **scenario.get("plan", {})}
        script = [*scenario.get("script", ())]
        if "approvers" in plan:
            plan["approvers"] = [self.key(approver).key_id for approver in plan["approvers"]]
        if grid := scenario.get("grid"):
            plan["steps"], calls = expand_grid(**grid)
            script = calls + script
        if pairs := scenario.get("pairs"):
            plan["allow"], children = expand_pairs(pairs)
            script = children + script
        self.root, self.run = name, self.ledger.start(plan, id=name, workspace="work")
        for line in script:
            self.line(line)

    def line(self, line):
        expected, verb, *arguments = (None, *line) if hasattr(self, f"do_{line[0]}") else line
        try:
            code = getattr(self, f"do_{verb}")(*arguments) or "ok"
        except Refused as refusal:
            code, expected = refusal.code, expected or "ok"
        if code == "unavailable" or expected not in (None, code):
            self.surprises.append(f"{self.run.id}: {code}, for {line!a:.200}")

    def do_call(self, tool, args=None, directory=None):
        self.last = self.run.authorize(tool, args, directory=directory)
        return self.last.observed or self.last.code

    def do_probe(self, tool, value):
        """A call that must be allowed: a refused one records no charges."""
        self.do_call(tool, {"v": value})
        return self.last.code

    def do_sh(self, command):
        return self.do_call("bash", {"command": command})

    def do_finish(self, ok=True, name=None):
        self.run.finish(self.named.get(name, self.last), ok=ok, result="a result")

    def do_name(self, name):
        self.named[name] = self.last

    def do_receipt(self, name):
        self.receipts[name] = (self.run.id, self.last)

    def do_as(self, agent=None, key=None):
        self.run = self.ledger.resume(f"{self.root}/{agent}" if agent else self.root, key=key and self.key(key))

    def do_wait(self, seconds):
        self.now += int(seconds * 1000)

    def do_times(self, repeats, line):
        for _ in range(repeats):
            self.line(line)

    def do_race(self, key, plan, line):
        """The agent refines between drafting this line's record and sending it."""
        self.key(key).interruption = lambda: self.run.refine(plan)
        # A folder drafts a stale call again and logs nothing. This sends it unmarked, as one signed elsewhere comes.
        backend = self.ledger._backend
        submit = backend.submit
        with mock.patch.object(backend, "submit", lambda submission: submit(submission._replace(lineage=None))):
            self.line(line)

    def do_refine(self, plan):
        self.run.refine(plan)

    def do_delegate(self, name, plan=None, key=None):
        self.run.delegate(name, plan, key and self.key(key).key_id)

    def do_child(self, allow):
        self.do_delegate(f"child-{next(self.children)}", {"allow": allow})

    def do_request(self, more):
        self.last = self.run.request(more)

    def do_approve(self, key=None, name=None):
        self.ledger.approve(self.named.get(name, self.last).id, approver=key and self.key(key))

    def do_reject(self, key=None, name=None):
        self.ledger.reject(self.named.get(name, self.last).id, approver=key and self.key(key))

    def do_grant(self):
        self.ledger.grant(self.last.id)

    def do_spend(self, amounts):
        self.run.spend(**amounts, context={"model": "scripted"})

    def do_dismiss(self, name):
        self.run.revoke(name, why="Not needed")

    def do_revoke(self):
        self.ledger.revoke(self.run.id)

    def do_close(self):
        self.run.close()

    def do_erase(self):
        self.ledger.erase(self.root, why="The customer asked")

    def do_rotate(self):
        Path("earlier.checkpoint").write_text(self.ledger.checkpoint())
        self.ledger.close()
        for role in ("log", "owner"):
            cli("keys", "rotate", role)
        self.open()
        self.do_as()


def expand_grid(kind, patterns, inputs):
    """A step for each pattern, and a call for each input. A stamp's charges then tell every loose and strict match."""
    steps = {
        f"p{number}": {"call": {"probe": {"v": pattern}}} if kind == "value" else {kind: pattern}
        for number, pattern in enumerate(patterns)
    }
    tool = "probe" if kind == "value" else kind
    return steps, [["ok", "probe", tool, item] for item in inputs]


def expand_pairs(pairs):
    """`[CODE, CHILD, PARENT…]`: constraints on one argument, each row for a tool of its own."""
    allow = {f"t{number}": [{"v": parent} for parent in parents] for number, (_, _, *parents) in enumerate(pairs)}
    lines = [[code, "child", {"call": {f"t{number}": {"v": child}}}] for number, (code, child, *_) in enumerate(pairs)]
    return {"call": allow}, lines


def lay_out_workspace():
    files = ("src/a.py", "src/deep/b.py", "secrets/key", "out/a.txt", "mixed/ok.txt", "mixed/.env")
    for name in (*files, "edge/" + "é" * 44, "over/" + "é" * 45):
        Path("work", name).parent.mkdir(parents=True, exist_ok=True)
        Path("work", name).touch()
    for link, target in {"alias": "secrets", "secrets/way-out": "../out", "blend": "mixed", "h" * 200: "."}.items():
        Path("work", link).symlink_to(target)


def anonymous(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    member.mtime = 0
    return member


def freeze(player, folder):
    ledger, packed = player.ledger, Path("packed")
    shutil.copytree("ledger/keys", packed / "ledger/keys", ignore=shutil.ignore_patterns("*.lock"))
    earlier = Path(shutil.copy("earlier.checkpoint", packed)).read_text()
    ledger.export(packed / "log.export")
    for run in SINGLE_RUNS:
        ledger.export(packed / f"{run}.export", run=run, checkpoints=[earlier])
    for name, (agent, decision) in player.receipts.items():
        (packed / f"{name}.receipt").write_bytes(ledger.resume(agent).receipt(decision))
    (folder / "trust.txt").write_text(ledger.trust())
    ledger.close()
    with contextlib.closing(sqlite3.connect("ledger/ledger.db")) as database:
        database.execute("VACUUM INTO ?", (str(packed / "ledger/ledger.db"),))
    # One archive, since the exports repeat the ledger's signatures and digests, which are most of its size.
    with tarfile.open(folder / "corpus.tar.xz", "w:xz", preset=6 | lzma.PRESET_EXTREME) as archive:
        for path in sorted(packed.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def main(folder, unicode_only):
    lay_out_workspace()
    player = Player()
    for file in ("unicode",) if unicode_only else FILES:
        for name, scenario in scenarios(file).items():
            player.play(name, scenario)
    if player.surprises:
        sys.exit("\n".join(player.surprises))
    folder.mkdir(parents=True, exist_ok=True)
    if unicode_only:
        stem = "made-on-{}.{}".format(*sys.version_info)
        player.ledger.export(folder / f"{stem}.export")
        (folder / f"{stem}.trust.txt").write_text(player.ledger.trust())
    else:
        freeze(player, folder)
    print(f"The clock stopped at {player.now / 1000:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--unicode-only", action="store_true", help="export only what depends on Python's Unicode data")
    options = parser.parse_args()
    SCRATCH.mkdir()
    try:
        with contextlib.chdir(SCRATCH):
            for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
                os.environ.pop(variable, None)
            os.environ.update(HOME=str(SCRATCH / "home"), PLANCHAIN_HOME=str(SCRATCH / "ledger"))
            main(options.folder, options.unicode_only)
    finally:
        shutil.rmtree(SCRATCH)
