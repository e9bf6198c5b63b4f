import pytest

from support.postgres import new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def new_location(request, tmp_path_factory):
    return new_database if request.param == "postgresql" else lambda: str(tmp_path_factory.mktemp("ledger"))


@pytest.fixture
def location(new_location):
    return new_location()
