import os
from pathlib import Path

import pytest

from adapters.conftest import spans  # noqa: F401
from runtimes.mcp.wire import Wire
from support.stage import PLAN, Stage


@pytest.fixture
def staged(tmp_path, scratch_home):
    """Makes a stage whose plan has these parts replaced. Its log must pass an audit afterwards."""
    stages = []

    def make(**parts):
        stages.append(Stage(tmp_path, Path(os.environ["PLANCHAIN_HOME"]), PLAN | parts))
        return stages[0]

    yield make
    for stage in stages:
        with stage.ledger:
            assert not stage.rows("plan") or stage.verify().entries


@pytest.fixture
def wire(staged):
    return lambda **plan: Wire(staged(**plan))
