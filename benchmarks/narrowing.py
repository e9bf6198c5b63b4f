"""What it costs to refine a plan of 200 rules, against one of 10, for each kind of rule.

    python benchmarks/narrowing.py

Each refinement changes every rule and shuffles their order, and no pattern is used twice, so that no cache helps.
Exits with 1 if a ratio is 100 or more.
"""

import itertools
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from planchain import Ledger

SMALL, LARGE, TARGET, ROUNDS = 10, 200, 100, 5


def ranged(low, high):
    return {"min": low, "max": high}


def maps(rules):
    return {"call": {"pay": rules}}


def tools(rules):
    return {"call": dict(rules)}


def listed(kind):
    return lambda rules: {kind: rules}


# For each kind: how its rules make an `allow`, then the parent's rule and the child's for a name and a number.
KINDS = {
    "paths": (listed("read"), lambda name, _: f"{name}/**", lambda name, _: f"{name}/**/*.py"),
    "paths, by automaton": (listed("read"), lambda name, _: f"**/*.{name}", lambda name, _: f"{{a,b}}/**/*.{name}"),
    "URLs": (listed("fetch"), lambda name, _: f"*.{name}.example", lambda name, _: f"https://a.{name}.example/b/*"),
    "commands": (listed("shell"), lambda name, _: f"{name} test-*", lambda name, _: f"{name} test-a* -q"),
    "commands, by automaton": (listed("shell"), lambda name, _: f"{name} {{a,b}}*", lambda name, _: f"{name} a?"),
    "tools": (tools, lambda name, _: (name, {"n": ranged(0, 99)}), lambda name, _: (name, {"n": ranged(0, 9)})),
    "tool globs": (tools, lambda name, _: (f"{name}_*", "any"), lambda name, _: (f"{name}_get*", {"n": ranged(0, 9)})),
    "maps of one tool": (
        maps,
        lambda name, _: {"to": name, "n": ranged(0, 99)},
        lambda name, _: {"to": name, "n": ranged(0, 9)},
    ),
    "unions of ranges": (
        maps,
        lambda _, number: {"n": ranged(10 * number, 10 * number + 10)},
        lambda _, number: {"n": ranged(max(0, 10 * number - 5), 10 * number + 5)},
    ),
    "dates": (
        maps,
        lambda _, number: {"day": ranged(f"{2000 + number}-01-01", f"{2000 + number}-12-31")},
        lambda _, number: {"day": ranged(f"{2000 + number}-02-01", f"{2000 + number}-02-28")},
    ),
    "path arguments": (
        maps,
        lambda name, _: {"file": {"path": f"{name}/**"}},
        lambda name, _: {"file": {"path": f"{name}/*.py"}},
    ),
    "addresses": (
        maps,
        lambda name, _: {"to": {"each": {"email": f"*@{name}.example"}}},
        lambda name, _: {"to": {"each": {"email": f"a*@{name}.example"}}},
    ),
}

_serial = itertools.count()


def seconds_to_refine(ledger, workspace, kind, size):
    allow, wide, narrow = KINDS[kind]
    names = [(f"n{next(_serial):05}", number) for number in range(size)]
    run = ledger.start({"goal": kind, "allow": allow([wide(*name) for name in names])}, workspace=workspace)
    random.Random(size).shuffle(names)
    child = {"allow": allow([narrow(*name) for name in names])}
    started = time.process_time()
    run.refine(child)
    return time.process_time() - started


def main():
    worst = 0
    print(f"{'kind of rule':24}{SMALL:>6} rules{LARGE:>6} rules   ratio")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as workspace:
        ledger = Ledger(Path(folder) / "ledger", durability="process")
        for kind in KINDS:
            rounds = [
                [seconds_to_refine(ledger, workspace, kind, size) for size in (SMALL, LARGE)] for _ in range(ROUNDS)
            ]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            worst = max(worst, large / small)
            print(f"{kind:24}{small * 1000:9.1f} ms{large * 1000:9.1f} ms{large / small:8.1f}", flush=True)
        ledger.close()
    return int(worst >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
