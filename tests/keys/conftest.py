import os

import pytest

from support.postgres import new_database


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("PLANCHAIN_PASSPHRASE", "PLANCHAIN_PASSPHRASE_FILE", "PLANCHAIN_DB"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request):
    return new_database() if request.param == "postgresql" else os.environ["PLANCHAIN_HOME"]
