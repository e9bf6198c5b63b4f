import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the public data and vectors in ../shared")
    return SHARED


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test may touch the user's own ledger."""
    monkeypatch.setenv("PLANCHAIN_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("PLANCHAIN_HOOK_IDLE", "0")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", ()) if reporter else ()
    if os.environ.get("PLANCHAIN_NO_SKIPS") and any("has no wheel" not in str(each.longrepr) for each in skipped):
        reporter.write_line("\nPLANCHAIN_NO_SKIPS is set, so a skipped test fails the run")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
