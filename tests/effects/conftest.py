import pytest

from support.effects import make_files
from support.ledgers import audited, open_ledger

FILES = {
    "a.txt": "",
    "b.txt": "",
    "src/app.py": "",
    "src/.env": "",
    "secrets/key": "",
    "x/settings.json": "",
    "linked/key": "-> ../secrets/key",
    "deep/f": "",
    "deep/er/f": "",
    "deep/er/still/f": "",
    "short": "-> deep/er",
    "alias": "-> a.txt",
    "dangling": "-> secrets/new",
    "loop": "-> loop",
}


@pytest.fixture
def workspace(tmp_path):
    root = tmp_path.resolve() / "workspace"
    make_files(root, FILES)
    return root


@pytest.fixture
def start(tmp_path, workspace):
    """Starts runs in a real ledger, which must pass its audit afterwards."""
    tools = {"bash": {"shell": "command"}, "edit": {"write": "path"}, "get": {"fetch": "url"}}
    with open_ledger(tmp_path / "ledger") as ledger:
        yield lambda **plan: ledger.start({"goal": "Test", "tools": tools, **plan}, workspace=workspace)
        audited(ledger)
