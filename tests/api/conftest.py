import pytest

from planchain_verifier import Trust
from support.audits import audit
from support.ledgers import Clock, open_ledger


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def ledger(tmp_path, clock):
    """Whatever a test does with it must pass the audit afterwards, whole and in parts."""
    with open_ledger(tmp_path / "ledger", clock) as opened:
        yield opened
        audit(b"".join(opened._backend.export()), Trust.parse(opened.trust()), parts=[2])


@pytest.fixture
def workspace(tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    return folder.resolve()


@pytest.fixture
def start(ledger, workspace):
    def start(**plan):
        return ledger.start({"goal": "Test", **plan}, workspace=workspace)

    return start
