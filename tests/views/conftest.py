import pytest

from support import stories


def written_once(story):
    @pytest.fixture(scope="session", name=story.__name__)
    def fixture(tmp_path_factory):
        """Shared, so no test may write to it."""
        written = story(tmp_path_factory.mktemp(story.__name__))
        with written.ledger:
            written.live, written.exported = ("--ledger", written.folder), ("--export", written.export)
            written.audited = (*written.exported, "--trust", written.trust)
            yield written

    return fixture


drift, errand, fleet, hostile = map(written_once, (stories.drift, stories.errand, stories.fleet, stories.hostile))
