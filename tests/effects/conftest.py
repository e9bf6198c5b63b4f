import pytest

from support.effects import make_files

FILES = {
    "a.txt": "",
    "b.txt": "",
    "src/app.py": "",
    "src/.env": "",
    "secrets/key": "",
    "x/settings.json": "",
    "linked/key": "-> ../secrets/key",
    "deep/er/": "",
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
