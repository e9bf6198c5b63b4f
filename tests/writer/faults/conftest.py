import pytest

from support.faults import shop


@pytest.fixture
def folder(tmp_path):
    return tmp_path.resolve() / "ledger"


@pytest.fixture
def earlier(folder):
    return shop(folder)
