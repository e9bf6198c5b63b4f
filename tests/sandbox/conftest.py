import json
import subprocess

import pytest

from planchain import Ledger
from planchain._sandbox.availability import obstacle
from support.effects import make_files
from support.sandbox import FILES, PLAN, Server


@pytest.fixture
def home(tmp_path, monkeypatch):
    settings = '[user]\nname = A Person\nemail = a@example.com\n[url "https://token@h.example/"]\ninsteadOf = h:\n'
    make_files(home := tmp_path / "home", {".ssh/id_ed25519": "hunter2", ".gitconfig": settings})
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return home


@pytest.fixture
def project(tmp_path, home):
    """A repository in which one secret is tracked, and one is neither tracked nor ignored."""
    make_files(work := tmp_path / "work", FILES)
    script = "git init -q -b main && git add . ':!.env' && git commit -qm First"
    subprocess.run(script, shell=True, cwd=work, check=True)
    return work


@pytest.fixture
def sandboxes(tmp_path):
    """A ledger, on a machine where a sandbox starts."""
    if missing := obstacle():
        pytest.skip(f"needs bubblewrap. {missing}")
    with Ledger(tmp_path / "ledger", durability="process") as ledger:
        yield ledger


@pytest.fixture
def confined(sandboxes, project):
    """Starts a run under a plan file in the project."""

    def start(fetch=(), **changes):
        plan = PLAN | {"allow": PLAN["allow"] | {"fetch": list(fetch)}} | changes
        (project / "plan.yaml").write_text(json.dumps(plan))
        return sandboxes.start(project / "plan.yaml", workspace=project)

    return start


@pytest.fixture
def server():
    with Server() as running:
        yield running
