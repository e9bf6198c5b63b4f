"""Run the shared scenarios on PostgreSQL, and through HTTP on both stores.

python tests/http_api/cases_everywhere.py RUN_PY FILE.yaml ...
"""

import importlib.util
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ruamel.yaml import YAML

from planchain import Ledger
from planchain_verifier import Trust, audit
from support.postgres import new_database
from support.servers import ThreadServer

WAYS = ("postgresql", "http+sqlite", "http+postgresql")


def staged(runner, way, servers):
    class Stage(runner.Stage):
        location = None

        def open(self):
            if self.location is None:
                os.environ["PLANCHAIN_HOME"] = str(self.folder / "ledger")
                self.location = new_database() if "postgresql" in way else self.folder / "server"
                if "http" in way:
                    servers.append(ThreadServer(self.location, clock=lambda: self.now))
                    self.location = servers[-1].url
            return Ledger(self.location, clock=lambda: self.now)

        def audit(self):
            """In this process: the plain run of the cases has already tried `planchain verify` on each."""
            self.ledger.export(export := self.folder / "export")
            audit(export.read_bytes(), Trust.parse(self.ledger.trust()))
            self.ledger.close()
            return ""

    return Stage


def main(run_py, *files):
    failed = 0
    for way in WAYS:
        spec = importlib.util.spec_from_file_location("cases", run_py)
        spec.loader.exec_module(runner := importlib.util.module_from_spec(spec))
        servers, passed = [], 0
        runner.Stage = staged(runner, way, servers)
        scenarios = [scenario for file in files for scenario in YAML(typ="safe", pure=True).load(Path(file))]
        for scenario in scenarios:
            try:
                problems = list(runner.failures(scenario))
            except Exception as error:
                problems = [repr(error)]
            while servers:
                servers.pop().close()
            passed += not problems
            for problem in problems:
                print(f"{way}: {scenario['name']}: {problem}")
        print(f"{way}: {passed} of {len(scenarios)} scenarios pass", flush=True)
        failed += not scenarios or passed < len(scenarios)
    return 1 if failed else 0


if __name__ == "__main__":
    with tempfile.TemporaryFile("w") as sys.stderr:  # the servers' logs
        try:
            status = main(*sys.argv[1:])
        finally:
            sys.stderr = sys.__stderr__
    sys.exit(status)
