"""The translation for macOS, run on Linux with the real sandbox-runtime."""

import os

import pytest

from planchain._sandbox.availability import RUNTIME_VARIABLE
from support.sandbox import SECRET, Server, get, python

SRT = os.environ.get("PLANCHAIN_TEST_SRT")
pytestmark = pytest.mark.skipif(not SRT, reason="needs the sandbox-runtime that .ci/setup/sandbox.sh installs")

TRIES = """
import os, sys
for path, mode in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        with open(path, mode) as file:
            print(mode != 'r' or bool(file.read()))
    except OSError:
        print(False)
"""


def test_it_holds_files_credentials_and_connections_to_the_plan(confined, project, home, server, monkeypatch):
    monkeypatch.setenv(RUNTIME_VARIABLE, SRT)
    monkeypatch.setenv("NPM_TOKEN", SECRET)
    run = confined(fetch=[server.url], task={"covers": {"write": "**"}})
    expected = {
        "src/app.py r": True,
        "src/new.py w": True,
        "deploy/prod/main.tf r": True,
        "deploy/prod/main.tf a": False,
        "config/prod/.env r": False,
        "plan.yaml a": False,
        ".git/config a": False,
        ".git/hooks/pre-commit w": False,
        ".claude/settings.json w": False,
        "$HOME/.ssh/id_ed25519 r": False,
        "$HOME/../ledger/ledger.db r": False,
        "$TMPDIR/scratch w": True,
    }
    done = run.shell(f"{python(TRIES)} $(echo {' '.join(expected)}); exit 4")
    assert (done.returncode, done.stdout.split()) == (4, [*map(str, expected.values())]), done.stderr
    assert "The command changed src/new.py" in done.stderr
    with Server() as other:
        done = run.shell(f"env; {get(server.url)}; {get(other.url)}")
    assert SECRET not in done.stdout
    assert (server.seen, other.seen) == (["/"], []), done.stderr
    assert f"blocked `fetch {other.url}/`" in done.stderr
