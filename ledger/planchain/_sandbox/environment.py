"""A confined command's environment: the caller's, without whatever looks like a credential."""

import re
from collections.abc import Container, Mapping

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|PRIVATE_?KEY|ACCESS_?KEY|CONNECTION_?STRING|WEBHOOK|ASKPASS"
    r"|AUTH(?!OR(_|$))|(^|_)(KEYS?|PASS|PW|PAT|DSN|JWT|COOKIES?|SESSION|BEARER|CREDS?|SAS|SOCK|SOCKET)(_|$)|_PWD$"
    r"|^(PLANCHAIN_(?!AGENT_SHELL$)|DBUS_|DOCKER_HOST$|KUBECONFIG$|GIT_CONFIG|TMUX$|XDG_RUNTIME_DIR$)|(^|_)PROXY$",
    re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*@|-----BEGIN |(password|pwd|token|secret|api_?key|sig)[\"']?\s*[=:]|\bbearer \S"
    r"|(?-i:\b(gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_(live|test)_|xox[a-z]-|hf_|npm_|pypi-|AKIA|ASIA|AIza|eyJ)[\w-]{12})",
    re.IGNORECASE,
)
# Many characters of one word, with digits and letters of both cases, or in hexadecimal.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+][\w+/=-]{23,}|[0-9a-fA-F]{32,}")
_IDENTIFIES = re.compile(r"(^|_)(SHA|COMMIT|REVISION|PATH|HOME|DIR)$")


def without_credentials(environment: Mapping[str, str], named: Container[str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if name in named or not is_credential(name, value)}


def is_credential(name: str, value: str) -> bool:
    if _SECRET_NAME.search(name) or _SECRET_VALUE.search(value):
        return True
    return bool(_RANDOM.fullmatch(value)) and not _IDENTIFIES.search(name)


def through_proxy(port: int) -> dict[str, str]:
    settings = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{port}")
    settings["NO_PROXY"] = "localhost,127.0.0.1,::1"
    return settings | {name.lower(): value for name, value in settings.items()} | {"NODE_USE_ENV_PROXY": "1"}
