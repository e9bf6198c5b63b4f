import pytest

from support.ledgers import Clock, audited, open_ledger


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(tmp_path, clock):
    """Whatever a test does with it must pass the audit afterwards."""
    with open_ledger(tmp_path / "ledger", clock) as opened:
        yield opened
        audited(opened)


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder.resolve()


@pytest.fixture
def start(ledger, workspace):
    def start(**plan):
        return ledger.start({"goal": "Test", **plan}, workspace=workspace)

    return start
