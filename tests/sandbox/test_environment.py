"""Which variables a confined command does without."""

import pytest

from planchain._sandbox.environment import is_credential


@pytest.mark.parametrize(
    "variable",
    [
        *("GITHUB_TOKEN=a", "openai_api_key=a", "PGPASSWORD=a", "MYSQL_PWD=a", "SSH_AUTH_SOCK=/a", "SENTRY_DSN=a"),
        *("PLANCHAIN_PASSPHRASE=a", "CLAUDE_CODE_MESSAGING_SOCKET=/a", "DOCKER_HOST=tcp://a", "https_proxy=http://a"),
        *("A=https://me:pw@index.example/simple", "A=Server=db;Password=pw", "A=-----BEGIN PRIVATE KEY-----"),
        *("A=ghp_" + "a" * 20, "A=" + "aB3" * 10, "A=" + "0f" * 16),
    ],
)
def test_a_credential_is_known_by_its_name_or_its_shape(variable):
    assert is_credential(*variable.split("=", 1))


@pytest.mark.parametrize(
    "variable",
    [
        *("PATH=/Users/Ann/Library/Python3/bin", "PWD=/a", "GOPROXY=direct", "GIT_AUTHOR_NAME=Ann", "NODE_ENV=test"),
        *("TOKENIZERS_PARALLELISM=false", "DATABASE_URL=sqlite:///a.db", "GITHUB_SHA=" + "0f" * 20),
        *("PLANCHAIN_AGENT_SHELL=1", "CODEX_THREAD_ID=0199a213-81c0-7800-8aa1-bbab2a035a53", "GEMINI_CLI=1"),
    ],
)
def test_settings_are_kept(variable):
    assert not is_credential(*variable.split("=", 1))
