import pytest

from planchain._sandbox import tickets
from planchain._sandbox.availability import obstacle


@pytest.fixture
def sandbox(tmp_path):
    """A machine where one starts. Those of the test's ledger end with the test."""
    if missing := obstacle():
        pytest.skip(f"needs bubblewrap. {missing}")
    yield
    tickets.stop(str(tmp_path / "ledger"))
