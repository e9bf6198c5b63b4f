import pytest

from support.forge import Forge, scope


@pytest.fixture
def forge():
    return Forge()


@pytest.fixture
def agent(forge):
    """It may take notes, must ask before mailing, and can delegate twice over."""
    return forge.start("a", scope("note", ask=scope("email").allow, delegate=2))
