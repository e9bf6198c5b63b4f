"""Mutation testing of the verifier: `python tests/mutation/run.py [MODULE...]`, such as `rules._decide` or `patterns`.

No source file is changed. The quick tests run once under probes. Then, for each mutant, a fork runs the tests that
could notice it, likeliest first, until one fails. Results are kept in `--results`, and a later run with the same file
tries each survivor only against the tests that it has not met.
"""

import argparse
import contextlib
import functools
import gc
import importlib
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import mutants
import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parents[2]
PACKAGE = ROOT / "verifier" / "planchain_verifier"
WORDING = {"explain._messages", "explain._brief", "explain._dropped", "_text"}
SUITES = "verifier api plans frozen keys/test_rotation.py mutation/scenarios.py"
SLOW = "not test_go_sumdb and not test_races and not test_witnessed_ledgers"


class TooSlow(BaseException):
    pass


def too_slow(*_, **__):
    raise TooSlow


class Runner:
    """A pytest plugin that takes the place of the usual loop."""

    def __init__(self, options):
        self.options, self.failed, self.forked = options, False, False
        self.cost, self.sound, self.sees = {}, {}, defaultdict(list)
        self.killers = defaultdict(Counter)  # by function
        self.results = {}
        if options.results.exists():
            self.results = {row["name"]: row for row in map(json.loads, options.results.read_text().splitlines())}

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, call):
        if call.excinfo and self.forked:
            os._exit(1)
        self.failed |= bool(call.excinfo)

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            raise session.Interrupted("the tests could not be collected")
        modules = load(self.options.modules)
        self.caches = [
            it
            for it in gc.get_objects()
            if type(it) is functools._lru_cache_wrapper and it.__module__.startswith("planchain_verifier")
        ]
        with contextlib.ExitStack() as stack:
            for module in modules:
                stack.enter_context(module.probed())
            self.survey(session.items)
        gc.collect()
        gc.freeze()
        for module in modules:
            chosen = module.mutants
            if self.options.sample:
                chosen = random.Random(0).sample(chosen, min(len(chosen), self.options.sample))
            killed = sum(self.judge(module, mutant) for mutant in chosen)
            print(f"{module.name}: {killed} of {len(chosen)} killed", flush=True)
        return True

    def survey(self, items):
        signal.signal(signal.SIGPROF, too_slow)
        subprocess.Popen.__init__ = too_slow  # no mutant reaches another process
        for item, following in zip(items, [*items[1:], None], strict=True):
            kept = item.callspec.params.get("kept", "folder") if hasattr(item, "callspec") else "folder"
            if kept != "folder" or (hasattr(item.obj, "hypothesis") and not self.options.properties):
                item.session._setupstate.teardown_exact(following)
                continue
            self.failed, began = False, time.process_time()
            mutants.seen.clear()
            try:
                signal.setitimer(signal.ITIMER_PROF, 2 * self.options.seconds)
                runtestprotocol(item, log=False, nextitem=following)
            except TooSlow:
                self.failed = True
                item.session._setupstate.teardown_exact(following)
            signal.setitimer(signal.ITIMER_PROF, 0)
            for cache in self.caches:
                cache.cache_clear()
            if self.failed:
                print(f"left out, as it is slow, skips or fails: {item.nodeid}", flush=True)
                continue
            self.cost[item] = time.process_time() - began
            for trigger in mutants.seen:
                self.sees[trigger].append(item)
        print(f"{len(self.cost)} tests, {sum(self.cost.values()):.0f} seconds", flush=True)

    def judge(self, module, mutant):
        row = self.results.get(mutant.name, {"name": mutant.name, "killer": None, "passed": []})
        killers = self.killers[mutant.function]
        if not row["killer"]:
            tests = [item for item in self.sees[mutant.trigger] if item.nodeid not in row["passed"]]
            chosen = self.likeliest(tests, killers)
            while (failed := self.first_to_fail(chosen, lambda: module.mutate(mutant))) and not self.is_sound(failed):
                chosen.remove(failed)
            killer = failed and failed.nodeid
            passed = [] if killer else [*row["passed"], *(item.nodeid for item in chosen)]
            row |= {"line": mutant.line, "killer": killer, "passed": passed, "untried": len(tests) - len(chosen)}
            with self.options.results.open("a") as file:
                print(json.dumps(row), file=file)
        if row["killer"]:
            killers[row["killer"]] += 1
        else:
            print(f"  survived {len(row['passed'])} tests, {row['untried']} untried, line {mutant.line}: {mutant.name}")
        return bool(row["killer"])

    def is_sound(self, item):
        """A test that also fails in a fork without the fault has killed nothing."""
        if item not in self.sound:
            self.sound[item] = not self.first_to_fail([item], lambda: None)
        return self.sound[item]

    def likeliest(self, tests, killers):
        """Tests that killed a neighbour, then cheap ones; one case of each test function before a second of any."""
        rank, cases = {}, Counter()
        for item in sorted(tests, key=self.cost.get):
            cases[item.function] += 1
            rank[item] = self.cost[item] * cases[item.function] / (1 + 10 * killers[item.nodeid])
        chosen, left = [], self.options.seconds
        for item in sorted(tests, key=rank.get):
            if self.cost[item] <= left or not chosen:
                chosen.append(item)
                left -= self.cost[item]
        return chosen

    def first_to_fail(self, tests, prepare):
        """A test that crashes, or runs for ten times too long, has failed."""
        if not tests:
            return None
        reader, writer = os.pipe()
        scratch = Path(tempfile.mkdtemp()).resolve()
        if (child := os.fork()) == 0:
            try:
                self.forked, tests[0].config._tmp_path_factory._basetemp = True, scratch
                signal.signal(signal.SIGPROF, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
                prepare()
                for item, following in zip(tests, [*tests[1:], None], strict=True):
                    os.write(writer, b".")
                    signal.setitimer(signal.ITIMER_PROF, 1 + 10 * self.cost[item])
                    signal.alarm(300)
                    runtestprotocol(item, log=False, nextitem=following)
                os._exit(0)
            finally:
                os._exit(2)
        os.close(writer)
        with open(reader, "rb") as pipe:
            begun = len(pipe.read())
        _, status = os.waitpid(child, 0)
        shutil.rmtree(scratch, ignore_errors=True)
        if not begun:
            raise RuntimeError("a mutant could not be compiled")
        return tests[begun - 1] if status else None


def load(wanted):
    names = [".".join(path.relative_to(PACKAGE).with_suffix("").parts) for path in sorted(PACKAGE.rglob("_[a-z]*.py"))]
    imported = {name: importlib.import_module(f"planchain_verifier.{name}") for name in names if name not in WORDING}
    live = mutants.live_functions()
    chosen = [name for it in wanted for name in imported if it in (name, name.partition(".")[0])]
    return [mutants.Module(imported[name], name, live) for name in (chosen if wanted else imported)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*")
    parser.add_argument("--results", type=Path, default=Path(tempfile.mkdtemp()) / "mutants.jsonl")
    parser.add_argument("--tests", default=SUITES, help="paths beneath tests/, separated by spaces")
    parser.add_argument("--seconds", type=float, default=2, help="of processor time, for the tests of one mutant")
    parser.add_argument("--properties", action="store_true", help="use the Hypothesis tests too")
    parser.add_argument("--sample", type=int, help="try only this many mutants of each module")
    options = parser.parse_args()
    sys.path[:0] = [str(ROOT / folder) for folder in ("ledger", "verifier", "schemas")]
    paths = [str(ROOT / "tests" / path) for path in options.tests.split()]
    flags = ["-qs", "--tb=line", "--assert=plain", "-p", "no:cacheprovider", "-p", "no:logging", "-k", SLOW]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    return pytest.main([*flags, *paths], plugins=[Runner(options)])


if __name__ == "__main__":
    sys.exit(main())
